/* What generated entry points, and the table's expressions, may use. */
#pragma once

#include "base/numbers.h"
#include "check/check.h"
#include "comm/comm.h"
#include "comm/recovery.h"
#include "datatype/datatype.h"
#include "device/twin.h"
#include "object/attribute.h"
#include "profile/profile.h"
#include "runtime/lifetime.h"
#include "support/callbacks.h"
#include "support/statuses.h"

/* A profiler's definition of `name` takes the place of this one. */
#define WEAK_ALIAS(name, function) \
    EXPORT extern __typeof__(function) name __attribute__((weak, alias(#function)))

#define REFUSE_IF(wrong, refusal) \
    if (UNLIKELY(wrong)) {        \
        error = (refusal);        \
        goto refused;             \
    }

/* Each explains what is wrong with the argument `name`, and returns the error. */
COLD int refuse_null(const char *name);
COLD int refuse_negative(const char *name, int64_t value, int error_class);
COLD int refuse_rank(const char *name, int rank, const struct comm *comm);
COLD int refuse_uncommitted(const char *name);
COLD int refuse_buffer(const char *name, const void *buffer);
COLD int refuse_status(const char *name);
/* `index` is -1 unless the argument is an array. */
COLD int refuse_handle(const char *name, int64_t index, uintptr_t handle, enum object_kind kind);
COLD int refuse_unknown(const char *name, int64_t index, uintptr_t value, enum object_kind kind);

/* Each takes the core's code, runs an error handler, and returns the ABI's code. */
COLD int raise_on(void *owner, int error, const char *call);
COLD int raise_with(struct errhandler *errhandler, enum object_kind kind, int error,
                    const char *call);
/* On the owner of the request that failed, else on that of `request`, which may be NULL. */
COLD int raise_for_request(struct request *request, int error, const char *call);
COLD int raise_missing(void *owner, const char *call);
/* The tool interface has no handlers. */
COLD int tool_error(int error);

/* MPI_BOTTOM suits only a type whose displacements are addresses. */
ALWAYS_INLINE bool buffer_is_bad(const void *buffer, int64_t count, const struct datatype *type)
{
    if (LIKELY(buffer && (intptr_t)buffer != ABI_MPI_IN_PLACE))
        return false;
    return type->size && count && (buffer || !type->true_lower_bound);
}

static inline int narrow(int64_t value)
{
    return value == (int)value ? (int)value : MPI_UNDEFINED;
}

static inline int assign(int *output, int value)
{
    *output = value;
    return MPI_SUCCESS;
}

static inline void *file_or_null_file(void *file)
{
    return file ? file : &null_file;
}

static inline bool is_root(const struct comm *comm, int root)
{
    return root == (comm->inter ? MPI_ROOT : comm->team.rank);
}

/* Whether this process has a share of its own in a gather or scatter, at `buffer`. */
static inline bool has_share(const void *buffer, const struct comm *comm, int root)
{
    return buffer != MPI_IN_PLACE && (!comm->inter || root >= 0);
}

/* Constants that hide in arrays and behind pointers. */
void translate_each(int *values, int64_t count, int (*translate)(int value));
const int *translated_copy(struct scratch *room, int64_t count, const int *values,
                           int (*translate)(int value));
void buffer_address_out(void *address);
/* Passes on the `error` of datatype_get_contents(), which wrote `integers`. */
int contents_out(int error, struct datatype *type, int *integers);
/* attribute_get(), with the ABI's constants in the predefined attributes. */
int attribute_read(void *object, int keyval, void *value, int *flag);
/* The ABI's value for that of an attribute. */
intptr_t attribute_value_out(int keyval, intptr_t value);

int status_copy(const void *from, void *to);

static inline int abi_deny_version(int *major, int *minor)
{
    *major = *minor = -1;
    return MPI_SUCCESS;
}
