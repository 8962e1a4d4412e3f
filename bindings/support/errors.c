/* Refusing arguments, and raising errors in the ABI's terms. */
#include "object/habits.h"
#include "runtime/runtime.h"
#include "support/binding.h"

#include <inttypes.h>
#include <stdio.h>

static const struct handle_kind {
    const char *noun;
    int error_class;
} handle_kinds[HANDLE_KINDS] = {
    {"a communicator", MPI_ERR_COMM},
    {"a group", MPI_ERR_GROUP},
    {"a datatype", MPI_ERR_TYPE},
    {"an operation", MPI_ERR_OP},
    {"a request", MPI_ERR_REQUEST},
    {"a message", MPI_ERR_REQUEST},
    {"an info object", MPI_ERR_INFO},
    {"an error handler", IS_STANDARD_ABI ? MPI_ERR_ERRHANDLER : MPI_ERR_ARG},
    {"a window", MPI_ERR_WIN},
    {"a file", MPI_ERR_FILE},
    {"a session", MPI_ERR_SESSION},
};

__attribute__((constructor)) static void adopt_habits_of_abi(void)
{
    habits = IS_STANDARD_ABI ? HABITS_OF_STANDARD
             : IS_MPICH_ABI  ? HABITS_OF_MPICH
                             : HABITS_OF_OPEN_MPI;
    unset_handlers_fall_back = IS_MPICH_ABI;
}

int error_in(int code)
{
    if (code > ABI_MPI_ERR_LASTCODE)
        return (int)((unsigned)code - ABI_MPI_ERR_LASTCODE + MPI_ERR_LASTCODE);
    return error_class_in(code);
}

int error_out(int code)
{
    if (code > MPI_ERR_LASTCODE)
        return (int)((unsigned)code - MPI_ERR_LASTCODE + ABI_MPI_ERR_LASTCODE);
    return error_class_out(code);
}

int refuse_null(const char *name)
{
    return FAIL(MPI_ERR_ARG, "%s is a null pointer", name);
}

int refuse_negative(const char *name, int64_t value, int error_class)
{
    return FAIL(error_class, "%s is %" PRId64 "; it must not be negative", name, value);
}

int refuse_rank(const char *name, int rank, const struct comm *comm)
{
    return FAIL(MPI_ERR_RANK, "%s is %d, but the %s has ranks 0 to %d", name, rank,
                comm->inter ? "remote group" : "communicator", comm->team.map.size - 1);
}

int refuse_uncommitted(const char *name)
{
    return FAIL(MPI_ERR_TYPE, "%s is not committed; call MPI_Type_commit first", name);
}

int refuse_buffer(const char *name, const void *buffer)
{
    return FAIL(MPI_ERR_BUFFER, "%s is %s", name,
                buffer ? "MPI_IN_PLACE, which this call does not take"
                       : "a null pointer, but its count is not 0");
}

int refuse_status(const char *name)
{
    return FAIL(MPI_ERR_ARG, "%s is MPI_STATUS_IGNORE or a null pointer; this call reads it", name);
}

static int refuse_as(const char *name, int64_t index, enum object_kind kind, const char *value,
                     const char *reason)
{
    char position[32] = "";
    if (index >= 0)
        snprintf(position, sizeof position, "[%" PRId64 "]", index);
    const struct handle_kind *wanted = &handle_kinds[kind - OBJECT_COMM];
    if (reason)
        return FAIL(wanted->error_class, "%s%s is %s, but %s", name, position, value, reason);
    return FAIL(wanted->error_class, "%s%s is %s; this call needs %s", name, position, value,
                wanted->noun);
}

int refuse_unknown(const char *name, int64_t index, uintptr_t value, enum object_kind kind)
{
    char text[96] = "0, or an integer that was freed, never set, or of another kind";
    if (value) /* one of Fortran's that names nothing is 0 by now */
        snprintf(text, sizeof text, "%#" PRIxPTR ", which was freed, never set, or of another kind",
                 value);
    return refuse_as(name, index, kind, text, NULL);
}

int refuse_handle(const char *name, int64_t index, uintptr_t handle, enum object_kind kind)
{
    int number = handle == null_handle(kind) ? null_number(kind) : predefined_number(handle, kind);
    if (!number)
        return refuse_unknown(name, index, handle, kind);
    bool is_absent = number != null_number(kind) && !first_numbered[number];
    return refuse_as(name, index, kind, predefined_names[number],
                     is_absent ? runtime_why_no_world() : NULL);
}

int raise_on(void *owner, int error, const char *call)
{
    object_release(request_take_failed_owner()); /* of a request inside this call */
    return error_out(errhandler_raise(owner, error, call));
}

int raise_with(struct errhandler *errhandler, enum object_kind kind, int error, const char *call)
{
    return error_out(errhandler_raise_with(errhandler, kind, error, call));
}

int raise_for_request(struct request *request, int error, const char *call)
{
    struct object *owner = request_take_failed_owner();
    error = errhandler_raise(!owner && request ? request->owner : owner, error, call);
    object_release(owner);
    return error_out(error);
}

int raise_missing(void *owner, const char *call)
{
    return raise_on(owner, FAIL(MPI_ERR_UNSUPPORTED_OPERATION, "Weft does not have this function"),
                    call);
}

int tool_error(int error)
{
    failure_take_explanation();
    return error_out(error < MPI_T_ERR_CANNOT_INIT ? MPI_T_ERR_INVALID : error);
}
