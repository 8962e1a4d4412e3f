#include "message/status_counts.h"

#include "base/report.h"
#include "datatype/queries.h"

#include <inttypes.h>

static int refuse_ignored(void)
{
    return FAIL(MPI_ERR_ARG, "status is MPI_STATUS_IGNORE; give a real status");
}

int status_get_count(const struct status *status, struct datatype *type, int64_t *count)
{
    if (!status)
        return refuse_ignored();
    if (!type->size)
        *count = status->bytes ? MPI_UNDEFINED : 0;
    else
        *count = status->bytes % type->size ? MPI_UNDEFINED : status->bytes / type->size;
    return MPI_SUCCESS;
}

int status_get_elements(const struct status *status, struct datatype *type, int64_t *count)
{
    if (!status)
        return refuse_ignored();
    *count = datatype_elements_in(type, status->bytes);
    return MPI_SUCCESS;
}

int status_set_elements(struct status *status, struct datatype *type, int64_t count)
{
    if (!status)
        return refuse_ignored();
    int64_t bytes = count < 0 ? -1 : datatype_bytes_of(type, count);
    if (bytes < 0)
        return FAIL(MPI_ERR_COUNT,
                    "count is %" PRId64 "; it must not be negative, and its bytes must fit 64 bits",
                    count);
    status->bytes = bytes;
    return MPI_SUCCESS;
}
