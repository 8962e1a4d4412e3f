#include "object/errhandler.h"

#include "base/allocate.h"
#include "base/stack.h"
#include "object/error.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

struct errhandler errors_are_fatal, errors_abort, errors_return;
struct annotated null_file = {.object.kind = OBJECT_FILE, .errhandler = &errors_return};
bool unset_handlers_fall_back;

/* Guards every object's `errhandler` between reading and retaining it. */
static struct lock handlers_lock;

__attribute__((constructor)) static void predefine_errhandlers(void)
{
    object_predefine(&errors_are_fatal.object, OBJECT_ERRHANDLER, NUMBER_MPI_ERRORS_ARE_FATAL);
    object_predefine(&errors_abort.object, OBJECT_ERRHANDLER, NUMBER_MPI_ERRORS_ABORT);
    object_predefine(&errors_return.object, OBJECT_ERRHANDLER, NUMBER_MPI_ERRORS_RETURN);
}

struct errhandler *errhandler_initial(void)
{
    const char *name = getenv("WEFT_JOB_ERRHANDLER");
    if (name && strcasecmp(name, "mpi_errors_return") == 0)
        return &errors_return;
    return name && strcasecmp(name, "mpi_errors_abort") == 0 ? &errors_abort : &errors_are_fatal;
}

static void destroy_errhandler(struct object *object)
{
    free(object);
}

int errhandler_create(enum object_kind serves, struct callback callback,
                      struct errhandler **errhandler)
{
    if (!callback.function)
        return FAIL(MPI_ERR_ARG, "the handler function is a null pointer");
    *errhandler = allocate(1, sizeof **errhandler);
    object_init(&(*errhandler)->object, OBJECT_ERRHANDLER, destroy_errhandler);
    (*errhandler)->serves = serves;
    (*errhandler)->callback = callback;
    return MPI_SUCCESS;
}

int errhandler_free(struct errhandler **errhandler)
{
    object_release(*errhandler);
    *errhandler = NULL;
    return MPI_SUCCESS;
}

static const char *creating_call(enum object_kind kind)
{
    switch (kind) {
    case OBJECT_WINDOW:
        return "MPI_Win_create_errhandler";
    case OBJECT_FILE:
        return "MPI_File_create_errhandler";
    case OBJECT_SESSION:
        return "MPI_Session_create_errhandler";
    default:
        return "MPI_Comm_create_errhandler";
    }
}

int errhandler_check(const struct errhandler *errhandler, enum object_kind kind)
{
    if (!errhandler)
        return FAIL(MPI_ERR_ERRHANDLER, "the error handler is MPI_ERRHANDLER_NULL");
    if (errhandler->callback.function && errhandler->serves != kind)
        return FAIL(MPI_ERR_ARG, "the error handler came from %s; use one from %s",
                    creating_call(errhandler->serves), creating_call(kind));
    return MPI_SUCCESS;
}

int errhandler_set(void *object, struct errhandler *errhandler)
{
    struct annotated *annotated = object;
    int error = errhandler_check(errhandler, annotated->object.kind);
    if (error)
        return error;
    object_retain(errhandler);
    lock_acquire(&handlers_lock);
    struct errhandler *old = annotated->errhandler;
    annotated->errhandler = errhandler;
    lock_release(&handlers_lock);
    object_release(old);
    return MPI_SUCCESS;
}

/* With a reference, or NULL. */
static struct errhandler *own_handler(const struct annotated *annotated)
{
    lock_acquire(&handlers_lock);
    struct errhandler *errhandler = annotated ? annotated->errhandler : NULL;
    if (errhandler)
        object_retain(errhandler);
    lock_release(&handlers_lock);
    return errhandler;
}

int errhandler_get(void *object, struct errhandler **errhandler)
{
    const struct annotated *annotated = object;
    *errhandler = own_handler(annotated);
    if (!*errhandler)
        *errhandler = !annotated || annotated->object.kind == OBJECT_COMM ? errhandler_initial()
                                                                          : &errors_are_fatal;
    return MPI_SUCCESS;
}

void errhandler_inherit(void *object, void *parent)
{
    struct annotated *annotated = object;
    annotated->errhandler = own_handler(parent);
}

/* Before MPI has started there is no job that would show the stack. A failure to start it is the
 * same in all ranks, and is not the program's. */
static _Noreturn void end_with_stack(const char *text)
{
    static struct trace_text trace;
    static struct trace_text frames;
    trace_add_callers(&trace);
    stack_describe(&frames, trace.bytes, "    ");
    report_warning("%s", text);
    fputs(frames.bytes, stderr);
    fflush(stdout);
    stack_show_to_debugger();
    _exit(1);
}

static int run_handler(const struct errhandler *errhandler, enum object_kind kind,
                       struct annotated *annotated, int code, const char *call)
{
    const char *text = error_record(code, call);
    if (errhandler->callback.function)
        return ((errhandler_trampoline *)errhandler->callback.trampoline)(
            errhandler->callback.function, kind,
            annotated == &null_file ? NULL : (struct object *)annotated, code);
    if (errhandler != &errors_return && !report_is_identified() && !strcasestr(call, "_init"))
        end_with_stack(text);
    if (errhandler != &errors_return)
        report_fatal("%s", text);
    return code;
}

static bool has_handler(const struct object *object)
{
    return object && (object->kind == OBJECT_COMM || object->kind == OBJECT_WINDOW ||
                      object->kind == OBJECT_FILE || object->kind == OBJECT_SESSION);
}

/* NULL if there is no object and no world model. */
static struct annotated *owner_of_error(void *object)
{
    bool given = has_handler(object);
    struct annotated *owner = given ? object : (void *)first_numbered[NUMBER_MPI_COMM_SELF];
    struct annotated *world = (void *)first_numbered[NUMBER_MPI_COMM_WORLD];
    if (world && (!given || unset_handlers_fall_back) &&
        (owner->object.kind == OBJECT_COMM || owner->object.kind == OBJECT_WINDOW) &&
        !owner->errhandler)
        return world;
    return owner;
}

int errhandler_raise(void *object, int code, const char *call)
{
    struct annotated *annotated = owner_of_error(object);
    struct errhandler *errhandler = NULL;
    errhandler_get(annotated, &errhandler);
    code = run_handler(errhandler, annotated ? annotated->object.kind : OBJECT_COMM, annotated,
                       code, call);
    object_release(errhandler);
    return code;
}

int errhandler_raise_with(struct errhandler *errhandler, enum object_kind kind, int code,
                          const char *call)
{
    if (!errhandler || (errhandler->callback.function && errhandler->serves != kind))
        return errhandler_raise(NULL, code, call);
    return run_handler(errhandler, kind, NULL, code, call);
}

int errhandler_call(void *object, int code)
{
    failure_take_explanation();
    errhandler_raise(object, code, "the program called the error handler");
    return MPI_SUCCESS;
}
