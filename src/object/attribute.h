/* Values that a program caches on communicators, datatypes and windows. Each `object` is any struct
 * that starts with `struct annotated`. */
#pragma once

#include "object/object.h"

/* How a language gives and takes a value. C reads what Fortran stored through a pointer to it. */
enum attribute_form {
    ATTRIBUTE_POINTER, /* C */
    ATTRIBUTE_ADDRESS, /* Fortran's INTEGER(KIND=MPI_ADDRESS_KIND) */
    ATTRIBUTE_INTEGER, /* Fortran's INTEGER, in the MPI-1 calls */
};

/* Values are in the keyval's form. The result is an error code in the core's terms. */
typedef int attribute_copy_trampoline(void (*function)(void), struct object *object, int keyval,
                                      void *extra_state, intptr_t value, intptr_t *copy, int *flag);
typedef int attribute_delete_trampoline(void (*function)(void), struct object *object, int keyval,
                                        intptr_t value, void *extra_state);

/* As a callback's function: NULL does nothing, and this one copies the value. */
#define ATTRIBUTE_DUPLICATE ((void (*)(void))1)

/* `kind` is OBJECT_COMM, OBJECT_DATATYPE or OBJECT_WINDOW. New keyvals are 1024 or more. */
int keyval_create(enum object_kind kind, enum attribute_form form, struct callback copy,
                  struct callback delete, int *keyval, void *extra_state);
int keyval_free(enum object_kind kind, int *keyval);

/* C's calls. `value` of a get is really a void **. */
int attribute_set(void *object, int keyval, void *value);
int attribute_get(void *object, int keyval, void *value, int *flag);
int attribute_delete(void *object, int keyval);

int attribute_set_as(enum attribute_form form, void *object, int keyval, intptr_t value);
int attribute_get_as(enum attribute_form form, void *object, int keyval, intptr_t *value,
                     int *flag);

/* Gives a predefined keyval its value on a window, or with NULL on all communicators. MPI_WIN_BASE
 * is a POINTER, MPI_WIN_SIZE an ADDRESS, and every other an INTEGER. */
void attribute_preset(void *object, int keyval, enum attribute_form form, intptr_t value);

/* Runs the copy callbacks for a duplicate. After a failure `to` has no attributes. */
int attributes_copy(void *from, void *to);

/* Runs the delete callbacks, newest first, when the program frees its handle. After a failure the
 * handle must stay valid. */
int attributes_delete_all(void *object);

/* Frees the name, the error handler and any attributes left, with no callback. Call it from the
 * object's destroy function. */
void annotated_clear(void *object);

/* Clears all predefined objects, when the process ends. */
void attributes_close(void);
