#include "memory/user_memory.h"

#include "base/report.h"
#include "memory/shareable.h"

#include <inttypes.h>
#include <string.h>

size_t memory_alignment_hint(struct info *info)
{
    int64_t alignment = info_number(info, "mpi_minimum_memory_alignment", 1);
    return alignment > 0 && !(alignment & (alignment - 1)) ? (size_t)alignment : 1;
}

int memory_allocate(int64_t size, struct info *info, void *base)
{
    if (size < 0)
        return FAIL(MPI_ERR_ARG, "size is %" PRId64 "; it must not be negative", size);
    void *memory = shareable_allocate((size_t)size, memory_alignment_hint(info));
    if (!memory)
        return FAIL(MPI_ERR_NO_MEM,
                    "%" PRId64 " bytes cannot be had. Ask for less, or raise the limit on address "
                    "space (ulimit -v)",
                    size);
    memcpy(base, &memory, sizeof memory);
    return MPI_SUCCESS;
}

int memory_free(void *base)
{
    if (base && !shareable_free(base))
        return FAIL(MPI_ERR_BASE,
                    "base is %p, which MPI_Alloc_mem did not give or is already freed", base);
    return MPI_SUCCESS;
}
