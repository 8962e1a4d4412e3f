/* Error handlers of communicators, windows, files and sessions. Each `object` starts with `struct
 * annotated`. An object whose `errhandler` is NULL has never had one set, and its errors are
 * fatal. */
#pragma once

#include "object/object.h"

/* `object` is NULL where there is none, as for MPI_FILE_NULL; `kind` says which null handle.
 * Returns the code as the handler left it, which is what the failed call returns. */
typedef int errhandler_trampoline(void (*function)(void), enum object_kind kind,
                                  struct object *object, int code);

struct errhandler {
    struct object object;
    enum object_kind serves; /* unused in the predefined ones, which serve all */
    struct callback callback;
};

INTERNAL struct errhandler errors_are_fatal, errors_abort, errors_return;

/* Holds MPI_FILE_NULL's handler, which starts as MPI_ERRORS_RETURN. Pass it in place of a null
 * file to any function here. */
INTERNAL struct annotated null_file;

int errhandler_create(enum object_kind serves, struct callback callback,
                      struct errhandler **errhandler);
int errhandler_free(struct errhandler **errhandler);
int errhandler_set(void *object, struct errhandler *errhandler);
int errhandler_get(void *object, struct errhandler **errhandler);

/* Fails unless the handler can serve objects of `kind`. */
int errhandler_check(const struct errhandler *errhandler, enum object_kind kind);

/* MPI_Comm_call_errhandler and its kin. */
int errhandler_call(void *object, int code);

/* Gives a new object the handler of the one that it was made from. */
void errhandler_inherit(void *object, void *parent);

/* What a binding does with a failure: runs the object's handler, and returns the code if that
 * returns. `call` is a name like "MPI_Send". A NULL object stands for MPI_COMM_SELF, or outside the
 * world model for the initial handler. */
COLD int errhandler_raise(void *object, int code, const char *call);

/* The same for a call that is given its handler because it has no object yet, such as
 * MPI_Session_init. A NULL `errhandler` is as a NULL object above. */
COLD int errhandler_raise_with(struct errhandler *errhandler, enum object_kind kind, int code,
                               const char *call);

/* Errors with no object go to MPI_COMM_WORLD's handler for as long as MPI_COMM_SELF's has never
 * been set. If an ABI sets this at load, so do those of any communicator or window with none set.
 */
INTERNAL bool unset_handlers_fall_back;

/* The handler in force before MPI_Init and after MPI_Finalize, and the first one of MPI_COMM_WORLD
 * and MPI_COMM_SELF. */
struct errhandler *errhandler_initial(void);
