#include "support/extensions.h"

#include "comm/hardware.h"

#ifdef MPICH_ABI

int gpu_query_support(int gpu_type, int *is_supported)
{
    if (gpu_type < ABI_MPIX_GPU_SUPPORT_CUDA || gpu_type > ABI_MPIX_GPU_SUPPORT_HIP)
        return FAIL(MPI_ERR_ARG, "gpu_type is %d; it must be one of MPIX_GPU_SUPPORT_*", gpu_type);
    return assign(is_supported,
                  gpu_type == ABI_MPIX_GPU_SUPPORT_CUDA && driver_supports("cuda", true));
}

#elif defined OPENMPI_ABI

static const char *const localities[ABI_OMPI_COMM_TYPE_CLUSTER] = {
    [ABI_OMPI_COMM_TYPE_HWTHREAD] = "PU",     [ABI_OMPI_COMM_TYPE_CORE] = "Core",
    [ABI_OMPI_COMM_TYPE_L1CACHE] = "L1Cache", [ABI_OMPI_COMM_TYPE_L2CACHE] = "L2Cache",
    [ABI_OMPI_COMM_TYPE_L3CACHE] = "L3Cache", [ABI_OMPI_COMM_TYPE_SOCKET] = "Package",
    [ABI_OMPI_COMM_TYPE_NUMA] = "NUMANode",   [ABI_OMPI_COMM_TYPE_BOARD] = "Machine",
    [ABI_OMPI_COMM_TYPE_HOST] = "Machine",    [ABI_OMPI_COMM_TYPE_CU] = "Machine",
};

/* A rank that is not confined to one such part is alone, where the standard would leave it out. */
static int split_by_locality(struct comm *comm, const char *locality, int key, struct comm **result)
{
    struct info *resource = info_new();
    info_set(resource, "mpi_hw_resource_type", "Machine");
    struct comm *host = NULL;
    int error = comm_split_type(comm, MPI_COMM_TYPE_HW_GUIDED, key, resource, &host);
    info_free(&resource);
    if (!host)
        return error;
    int part = hardware_part(hardware_level_named(locality));
    error = comm_split(host, part == MPI_UNDEFINED ? INT32_MAX - comm->team.rank : part, 0, result);
    comm_free(&host);
    return error;
}

#endif

int split_by_type(struct comm *comm, int type, int key, struct info *info, struct comm **result)
{
#ifdef MPICH_ABI
    if (type == ABI_MPIX_COMM_TYPE_NEIGHBORHOOD) /* as MPICH answers a hint that it cannot meet */
        type = MPI_UNDEFINED;
#elif defined OPENMPI_ABI
    if (type >= ABI_OMPI_COMM_TYPE_HWTHREAD && type <= ABI_OMPI_COMM_TYPE_CLUSTER) {
        int error = type == ABI_OMPI_COMM_TYPE_CLUSTER
                        ? comm_split(comm, 0, key, result)
                        : split_by_locality(comm, localities[type], key, result);
        return *result ? comm_set_info(*result, info) : error;
    }
#endif
    return comm_split_type(comm, type, key, info, result);
}
