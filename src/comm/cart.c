/* Cartesian topologies. Ranks are in row-major order. */
#include "base/allocate.h"
#include "base/report.h"
#include "comm/construct.h"
#include "comm/topology.h"

#include <stdlib.h>

static int check_grid(const struct comm *comm, int dimensions, const int *sizes,
                      const int *periodic, int *nodes)
{
    if (dimensions < 0)
        return FAIL(MPI_ERR_DIMS, "ndims is %d; it must not be negative", dimensions);
    int error = comm_require_intra(comm);
    if (error || (error = topology_check_array("ndims", dimensions, "dims", sizes)) ||
        (error = topology_check_array("ndims", dimensions, "periods", periodic)))
        return error;
    double product = 1;
    for (int i = 0; i < dimensions; i++) {
        if (sizes[i] < 0)
            return FAIL(MPI_ERR_DIMS, "dims[%d] is %d; it must be positive", i, sizes[i]);
        product *= sizes[i];
    }
    if (product > comm->members.size)
        return FAIL(MPI_ERR_ARG, "dims make a grid of %.0f ranks, but the communicator has only %d",
                    product, comm->members.size);
    *nodes = product >= 1 ? (int)product : 0;
    return MPI_SUCCESS;
}

/* The rank `steps` away along a dimension in which neighbours are `stride` ranks apart. */
static int rank_along(const struct virtual_topology *topology, int dimension, int stride, int rank,
                      int64_t steps)
{
    int size = topology->grid.sizes[dimension];
    int from = rank / stride % size;
    int64_t to = from + steps;
    if (topology->grid.periodic[dimension])
        to = (to % size + size) % size;
    return to < 0 || to >= size ? MPI_PROC_NULL : rank + ((int)to - from) * stride;
}

/* Keeps the dimensions for which `remain` is true, or all if it is NULL. */
static void attach_grid(struct comm *comm, int dimensions, const int *sizes, const int *periodic,
                        const int *remain)
{
    struct virtual_topology *topology = topology_new(MPI_CART, 4 * (size_t)dimensions);
    topology->grid.sizes = topology->storage;
    topology->grid.periodic = topology->grid.sizes + dimensions;
    int kept = 0;
    for (int i = 0; i < dimensions; i++) {
        if (!remain || remain[i]) {
            topology->grid.sizes[kept] = sizes[i];
            topology->grid.periodic[kept++] = periodic[i] != 0;
        }
    }
    topology->grid.dimensions = kept;
    int *next = topology->grid.periodic + dimensions;
    topology->sources = topology->destinations = (struct neighbors){2 * kept, next, NULL};
    for (int i = 0, stride = comm->members.size; i < kept; i++) {
        stride /= topology->grid.sizes[i];
        *next++ = rank_along(topology, i, stride, comm->team.rank, -1);
        *next++ = rank_along(topology, i, stride, comm->team.rank, 1);
    }
    comm->topology = topology;
}

int cart_create(struct comm *comm, int dimensions, const int *sizes, const int *periodic,
                int reorder, struct comm **result)
{
    (void)reorder;
    int nodes = 0;
    int error = check_grid(comm, dimensions, sizes, periodic, &nodes);
    *result = error ? NULL : topology_take_first(comm, nodes);
    if (*result)
        attach_grid(*result, dimensions, sizes, periodic, NULL);
    return error;
}

int cart_map(struct comm *comm, int dimensions, const int *sizes, const int *periodic, int *rank)
{
    int nodes = 0;
    int error = check_grid(comm, dimensions, sizes, periodic, &nodes);
    if (!error)
        *rank = comm->team.rank < nodes ? comm->team.rank : MPI_UNDEFINED;
    return error;
}

int cart_get_dimensions(struct comm *comm, int *dimensions)
{
    int error = topology_require(comm, MPI_CART);
    if (!error)
        *dimensions = comm->topology->grid.dimensions;
    return error;
}

static int check_one_per_dimension(const struct comm *comm, const char *name, const int *array)
{
    int error = topology_require(comm, MPI_CART);
    return error ? error
                 : topology_check_array("ndims", comm->topology->grid.dimensions, name, array);
}

int cart_coordinates(struct comm *comm, int rank, int capacity, int *coordinates)
{
    int error = check_one_per_dimension(comm, "coords", coordinates);
    if (error || (error = topology_check_rank(comm, rank)))
        return error;
    const struct virtual_topology *topology = comm->topology;
    if (capacity < topology->grid.dimensions)
        return FAIL(MPI_ERR_ARG, "maxdims is %d, but the grid has %d dimensions", capacity,
                    topology->grid.dimensions);
    for (int i = topology->grid.dimensions - 1; i >= 0; rank /= topology->grid.sizes[i--])
        coordinates[i] = rank % topology->grid.sizes[i];
    return MPI_SUCCESS;
}

int cart_get(struct comm *comm, int capacity, int *sizes, int *periodic, int *coordinates)
{
    int error = check_one_per_dimension(comm, "dims", sizes);
    if (error || (error = check_one_per_dimension(comm, "periods", periodic)) ||
        (error = cart_coordinates(comm, comm->team.rank, capacity, coordinates)))
        return error;
    for (int i = 0; i < comm->topology->grid.dimensions; i++) {
        sizes[i] = comm->topology->grid.sizes[i];
        periodic[i] = comm->topology->grid.periodic[i];
    }
    return MPI_SUCCESS;
}

int cart_rank(struct comm *comm, const int *coordinates, int *rank)
{
    int error = check_one_per_dimension(comm, "coords", coordinates);
    if (error)
        return error;
    int found = 0;
    for (int i = 0; i < comm->topology->grid.dimensions; i++) {
        int size = comm->topology->grid.sizes[i];
        int place = rank_along(comm->topology, i, 1, 0, coordinates[i]);
        if (place == MPI_PROC_NULL)
            return FAIL(MPI_ERR_ARG,
                        "coords[%d] is %d; that dimension is not periodic, so it must be from 0 "
                        "to %d",
                        i, coordinates[i], size - 1);
        found = found * size + place;
    }
    *rank = found;
    return MPI_SUCCESS;
}

int cart_shift(struct comm *comm, int direction, int displacement, int *source, int *destination)
{
    int error = topology_require(comm, MPI_CART);
    if (error)
        return error;
    const struct virtual_topology *topology = comm->topology;
    if (direction < 0 || direction >= topology->grid.dimensions)
        return FAIL(MPI_ERR_ARG, "direction is %d, but the grid has %d dimensions", direction,
                    topology->grid.dimensions);
    int stride = 1;
    for (int i = direction + 1; i < topology->grid.dimensions; i++)
        stride *= topology->grid.sizes[i];
    *source = rank_along(topology, direction, stride, comm->team.rank, -(int64_t)displacement);
    *destination = rank_along(topology, direction, stride, comm->team.rank, displacement);
    return MPI_SUCCESS;
}

/* Lists in order the ranks that differ from `rank` only in the dimensions that remain. */
static int *list_subgrid(const struct virtual_topology *topology, int rank, const int *remain,
                         int *count)
{
    int *ranks = allocate(1, sizeof *ranks);
    *count = 1;
    for (int i = topology->grid.dimensions - 1, stride = 1; i >= 0;
         stride *= topology->grid.sizes[i--]) {
        int size = topology->grid.sizes[i];
        int inner = *count;
        if (remain[i]) {
            *count *= size;
            ranks = reallocate(ranks, (size_t)*count, sizeof *ranks);
        }
        for (int j = *count - 1; j >= 0; j--)
            ranks[j] = ranks[j % inner] + stride * (remain[i] ? j / inner : rank / stride % size);
    }
    return ranks;
}

int cart_sub(struct comm *comm, const int *remain, struct comm **result, bool one_point)
{
    int error = check_one_per_dimension(comm, "remain_dims", remain);
    if (error)
        return error;
    const struct virtual_topology *topology = comm->topology;
    for (int i = 0; i < topology->grid.dimensions; i++)
        one_point &= !remain[i];
    if (one_point)
        return cart_create(comm, 0, NULL, NULL, false, result);
    int count = 0;
    int *ranks = list_subgrid(topology, comm->team.rank, remain, &count);
    uint64_t context = context_derive(comm_next_context(comm), CONTEXT_PART, (uint64_t)ranks[0]);
    for (int i = 0; i < count; i++)
        ranks[i] = rank_map_index(&comm->members, ranks[i]);
    struct rank_map members = rank_map_from_indices(ranks, count);
    *result = comm_new(comm, context, rank_map_find(&members, job.rank), &members, NULL);
    attach_grid(*result, topology->grid.dimensions, topology->grid.sizes, topology->grid.periodic,
                remain);
    rank_map_release(&members);
    free(ranks);
    return MPI_SUCCESS;
}
