/* What all topologies share, and the two kinds of graph. */
#include "comm/topology.h"

#include "base/allocate.h"
#include "base/report.h"
#include "comm/construct.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

static void destroy_topology(struct object *object)
{
    free(object);
}

struct virtual_topology *topology_new(int kind, size_t integers)
{
    struct virtual_topology *topology = allocate(1, sizeof *topology + integers * sizeof(int));
    /* No handle ever names it, so it needs no kind. */
    object_init(&topology->object, OBJECT_FREED, destroy_topology);
    topology->kind = kind;
    return topology;
}

int topology_require(const struct comm *comm, int kind)
{
    if (comm->topology && comm->topology->kind == kind)
        return MPI_SUCCESS;
    if (kind == MPI_CART)
        return FAIL(MPI_ERR_TOPOLOGY, "the communicator is not Cartesian; use one that came from "
                                      "MPI_Cart_create");
    return FAIL(MPI_ERR_TOPOLOGY, "the communicator is not a %s; use one that came from %s",
                kind == MPI_GRAPH ? "graph" : "distributed graph",
                kind == MPI_GRAPH ? "MPI_Graph_create" : "MPI_Dist_graph_create");
}

int topology_check_array(const char *count_name, int count, const char *name, const int *array)
{
    if (count < 0)
        return FAIL(MPI_ERR_ARG, "%s is %d; it must not be negative", count_name, count);
    if (count > 0 && !array)
        return FAIL(MPI_ERR_ARG, "%s is a null pointer, but %s is %d", name, count_name, count);
    return MPI_SUCCESS;
}

int topology_check_rank(const struct comm *comm, int rank)
{
    if (rank < 0 || rank >= comm->members.size)
        return FAIL(MPI_ERR_RANK, "rank is %d; it must be from 0 to %d", rank,
                    comm->members.size - 1);
    return MPI_SUCCESS;
}

struct comm *topology_take_first(struct comm *comm, int count)
{
    uint64_t context = comm_next_context(comm);
    if (comm->team.rank >= count)
        return NULL;
    struct rank_map first = comm->members;
    first.size = count;
    return comm_new(comm, context, comm->team.rank, &first, NULL);
}

int topology_test(struct comm *comm, int *kind)
{
    *kind = comm->topology ? comm->topology->kind : MPI_UNDEFINED;
    return MPI_SUCCESS;
}

static void copy_integers(int *to, const int *from, int64_t count)
{
    if (count > 0)
        memcpy(to, from, (size_t)count * sizeof *to);
}

static int check_ranks(const char *name, const int *ranks, int count, int size)
{
    for (int i = 0; i < count; i++)
        if (ranks[i] < 0 || ranks[i] >= size)
            return FAIL(MPI_ERR_RANK, "%s[%d] is %d; it must be from 0 to %d", name, i, ranks[i],
                        size - 1);
    return MPI_SUCCESS;
}

static int check_graph(const struct comm *comm, int nodes, const int *index, const int *edges)
{
    int error = comm_require_intra(comm);
    if (error || (error = topology_check_array("nnodes", nodes, "index", index)))
        return error;
    if (nodes > comm->members.size)
        return FAIL(MPI_ERR_ARG, "nnodes is %d, but the communicator has only %d ranks", nodes,
                    comm->members.size);
    int edge_count = 0;
    for (int node = 0; node < nodes; edge_count = index[node++])
        if (index[node] < edge_count)
            return FAIL(MPI_ERR_ARG, "index[%d] is %d; a running total of edges must be %d or more",
                        node, index[node], edge_count);
    error = topology_check_array("the last of index", edge_count, "edges", edges);
    return error ? error : check_ranks("edges", edges, edge_count, nodes);
}

static struct neighbors neighbors_in_graph(const struct virtual_topology *topology, int rank)
{
    int start = rank ? topology->graph.index[rank - 1] : 0;
    return (struct neighbors){.count = topology->graph.index[rank] - start,
                              .ranks = topology->graph.edges + start};
}

int graph_create(struct comm *comm, int nodes, const int *index, const int *edges, int reorder,
                 struct comm **result)
{
    (void)reorder;
    int error = check_graph(comm, nodes, index, edges);
    *result = error ? NULL : topology_take_first(comm, nodes);
    if (!*result)
        return error;
    struct virtual_topology *topology =
        topology_new(MPI_GRAPH, (size_t)nodes + (size_t)index[nodes - 1]);
    topology->graph.index = topology->storage;
    topology->graph.edges = topology->storage + nodes;
    copy_integers(topology->graph.index, index, nodes);
    copy_integers(topology->graph.edges, edges, index[nodes - 1]);
    topology->sources = topology->destinations = neighbors_in_graph(topology, comm->team.rank);
    (*result)->topology = topology;
    return MPI_SUCCESS;
}

int graph_map(struct comm *comm, int nodes, const int *index, const int *edges, int *rank)
{
    int error = check_graph(comm, nodes, index, edges);
    if (!error)
        *rank = comm->team.rank < nodes ? comm->team.rank : MPI_UNDEFINED;
    return error;
}

int graph_get_sizes(struct comm *comm, int *nodes, int *edges)
{
    int error = topology_require(comm, MPI_GRAPH);
    if (error)
        return error;
    *nodes = comm->members.size;
    *edges = comm->topology->graph.index[comm->members.size - 1];
    return MPI_SUCCESS;
}

int graph_get(struct comm *comm, int index_capacity, int edge_capacity, int *index, int *edges)
{
    int nodes = 0;
    int edge_count = 0;
    int error = graph_get_sizes(comm, &nodes, &edge_count);
    if (error || (error = topology_check_array("maxindex", index_capacity, "index", index)) ||
        (error = topology_check_array("maxedges", edge_capacity, "edges", edges)))
        return error;
    copy_integers(index, comm->topology->graph.index, smaller(nodes, index_capacity));
    copy_integers(edges, comm->topology->graph.edges, smaller(edge_count, edge_capacity));
    return MPI_SUCCESS;
}

int graph_count_neighbors(struct comm *comm, int rank, int *count)
{
    int error = topology_require(comm, MPI_GRAPH);
    if (error || (error = topology_check_rank(comm, rank)))
        return error;
    *count = neighbors_in_graph(comm->topology, rank).count;
    return MPI_SUCCESS;
}

int graph_get_neighbors(struct comm *comm, int rank, int capacity, int *neighbors)
{
    int count = 0;
    int error = graph_count_neighbors(comm, rank, &count);
    if (error || (error = topology_check_array("maxneighbors", capacity, "neighbors", neighbors)))
        return error;
    copy_integers(neighbors, neighbors_in_graph(comm->topology, rank).ranks,
                  smaller(count, capacity));
    return MPI_SUCCESS;
}

static struct virtual_topology *new_dist_graph(int in_degree, int out_degree, bool weighted)
{
    size_t ends = (size_t)in_degree + (size_t)out_degree;
    struct virtual_topology *topology = topology_new(MPI_DIST_GRAPH, weighted ? 2 * ends : ends);
    topology->weighted = weighted;
    topology->sources = (struct neighbors){in_degree, topology->storage, NULL};
    topology->destinations = (struct neighbors){out_degree, topology->storage + in_degree, NULL};
    if (weighted) {
        topology->sources.weights = topology->sources.ranks + ends;
        topology->destinations.weights = topology->destinations.ranks + ends;
    }
    return topology;
}

static int check_weights(const char *name, const int *weights, int count)
{
    if (weights == MPI_UNWEIGHTED || count == 0)
        return MPI_SUCCESS;
    if (!weights || weights == MPI_WEIGHTS_EMPTY)
        return FAIL(MPI_ERR_ARG,
                    "%s is empty, but there are %d edges; give weights or "
                    "MPI_UNWEIGHTED",
                    name, count);
    for (int i = 0; i < count; i++)
        if (weights[i] < 0)
            return FAIL(MPI_ERR_ARG, "%s[%d] is %d; it must not be negative", name, i, weights[i]);
    return MPI_SUCCESS;
}

/* Other libraries let MPI_PROC_NULL stand for a missing neighbour here, and programs rely on it. */
static int check_adjacent(const struct comm *comm, const char *count_name, int count,
                          const char *name, const int *ranks)
{
    int error = topology_check_array(count_name, count, name, ranks);
    for (int i = 0; !error && i < count; i++)
        if (ranks[i] != MPI_PROC_NULL && (ranks[i] < 0 || ranks[i] >= comm->members.size))
            error = FAIL(MPI_ERR_RANK, "%s[%d] is %d; it must be from 0 to %d", name, i, ranks[i],
                         comm->members.size - 1);
    return error;
}

static void fill_neighbors(const struct neighbors *neighbors, const int *ranks, const int *weights)
{
    copy_integers(neighbors->ranks, ranks, neighbors->count);
    if (neighbors->weights)
        copy_integers(neighbors->weights, weights, neighbors->count);
}

int dist_graph_create_adjacent(struct comm *comm, int in_degree, const int *sources,
                               const int *source_weights, int out_degree, const int *destinations,
                               const int *destination_weights, struct info *info, int reorder,
                               struct comm **result)
{
    (void)reorder;
    int error = comm_require_intra(comm);
    if (error || (error = check_adjacent(comm, "indegree", in_degree, "sources", sources)) ||
        (error = check_adjacent(comm, "outdegree", out_degree, "destinations", destinations)) ||
        (error = check_weights("sourceweights", source_weights, in_degree)) ||
        (error = check_weights("destweights", destination_weights, out_degree)))
        return error;
    bool weighted = source_weights != MPI_UNWEIGHTED || destination_weights != MPI_UNWEIGHTED;
    if (weighted && ((in_degree && source_weights == MPI_UNWEIGHTED) ||
                     (out_degree && destination_weights == MPI_UNWEIGHTED)))
        return FAIL(MPI_ERR_ARG, "only one of sourceweights and destweights is MPI_UNWEIGHTED; "
                                 "use it for both or neither");
    struct virtual_topology *topology = new_dist_graph(in_degree, out_degree, weighted);
    fill_neighbors(&topology->sources, sources, source_weights);
    fill_neighbors(&topology->destinations, destinations, destination_weights);
    *result = comm_private_copy(comm);
    (*result)->topology = topology;
    return comm_set_info(*result, info);
}

/* An edge, as one of its two ends is told of it. */
struct edge_end {
    int other, weight;
    int incoming;
};

/* The edges that this rank was given. */
struct edge_list {
    int count;
    const int *sources, *degrees, *destinations, *weights;
};

static int check_edges(const struct comm *comm, const struct edge_list *list)
{
    int error = comm_require_intra(comm);
    if (error || (error = topology_check_array("n", list->count, "sources", list->sources)) ||
        (error = topology_check_array("n", list->count, "degrees", list->degrees)) ||
        (error = check_ranks("sources", list->sources, list->count, comm->members.size)))
        return error;
    int total = 0;
    for (int i = 0; i < list->count; total += list->degrees[i++])
        if (list->degrees[i] < 0 || list->degrees[i] > INT_MAX - total)
            return FAIL(MPI_ERR_ARG, "degrees[%d] is %d; it must be from 0 to %d", i,
                        list->degrees[i], INT_MAX - total);
    error = topology_check_array("the sum of degrees", total, "destinations", list->destinations);
    if (error ||
        (error = check_ranks("destinations", list->destinations, total, comm->members.size)))
        return error;
    return check_weights("weights", list->weights, total);
}

/* Advances the places of both ends' ranks for each edge, and writes there unless `ends` is NULL. */
static void deal_edges(const struct edge_list *list, int64_t *places, char *ends)
{
    for (int i = 0, edge = 0; i < list->count; i++) {
        for (int j = 0; j < list->degrees[i]; j++, edge++) {
            int ranks[2] = {list->sources[i], list->destinations[edge]};
            int weight = list->weights == MPI_UNWEIGHTED ? 1 : list->weights[edge];
            for (int incoming = 0; incoming < 2; incoming++) {
                struct edge_end end = {ranks[!incoming], weight, incoming};
                if (ends)
                    memcpy(ends + places[ranks[incoming]], &end, sizeof end);
                places[ranks[incoming]] += (int64_t)sizeof end;
            }
        }
    }
}

/* Returns the total. */
static int64_t lay_out(const int64_t *sizes, int64_t *offsets, int count)
{
    int64_t total = 0;
    for (int i = 0; i < count; total += sizes[i++])
        offsets[i] = total;
    return total;
}

/* Tells every rank of the edges that start or end at it. The caller frees `*ends`. */
static int route_edges(struct comm *comm, const struct edge_list *list, struct edge_end **ends,
                       int64_t *count)
{
    int ranks = comm->members.size;
    int64_t *send_sizes = allocate(4 * (size_t)ranks, sizeof *send_sizes);
    int64_t *send_offsets = send_sizes + ranks;
    int64_t *receive_sizes = send_offsets + ranks;
    int64_t *receive_offsets = receive_sizes + ranks;
    deal_edges(list, send_sizes, NULL);
    char *outgoing = allocate_bytes((size_t)lay_out(send_sizes, send_offsets, ranks));
    deal_edges(list, send_offsets, outgoing);
    lay_out(send_sizes, send_offsets, ranks);

    int error = collective_alltoall(&comm->collective, send_sizes, sizeof(int64_t), receive_sizes);
    *count = error ? 0 : lay_out(receive_sizes, receive_offsets, ranks) / (int64_t)sizeof **ends;
    *ends = allocate((size_t)*count, sizeof **ends);
    if (!error)
        error = collective_alltoallv(&comm->collective, outgoing, send_sizes, send_offsets, *ends,
                                     receive_sizes, receive_offsets);
    free(outgoing);
    free(send_sizes);
    return error;
}

static struct virtual_topology *dist_graph_of_ends(const struct edge_end *ends, int count,
                                                   bool weighted)
{
    int in_degree = 0;
    for (int i = 0; i < count; i++)
        in_degree += ends[i].incoming;
    struct virtual_topology *topology = new_dist_graph(in_degree, count - in_degree, weighted);
    int filled[2] = {0, 0};
    for (int i = 0; i < count; i++) {
        struct neighbors *side = ends[i].incoming ? &topology->sources : &topology->destinations;
        int position = filled[ends[i].incoming]++;
        side->ranks[position] = ends[i].other;
        if (weighted)
            side->weights[position] = ends[i].weight;
    }
    return topology;
}

int dist_graph_create(struct comm *comm, int count, const int *sources, const int *degrees,
                      const int *destinations, const int *weights, struct info *info, int reorder,
                      struct comm **result)
{
    (void)reorder;
    const struct edge_list list = {count, sources, degrees, destinations, weights};
    int error = check_edges(comm, &list);
    if (error)
        return error;
    struct edge_end *ends = NULL;
    int64_t end_count = 0;
    error = route_edges(comm, &list, &ends, &end_count);
    if (!error && end_count > INT_MAX)
        error = FAIL(MPI_ERR_VALUE_TOO_LARGE, "this rank has more than %d edges", INT_MAX);
    if (!error) {
        *result = comm_private_copy(comm);
        (*result)->topology = dist_graph_of_ends(ends, (int)end_count, weights != MPI_UNWEIGHTED);
        comm_set_info(*result, info);
    }
    free(ends);
    return error;
}

int dist_graph_count_neighbors(struct comm *comm, int *in_degree, int *out_degree, int *weighted)
{
    int error = topology_require(comm, MPI_DIST_GRAPH);
    if (error)
        return error;
    *in_degree = comm->topology->sources.count;
    *out_degree = comm->topology->destinations.count;
    *weighted = comm->topology->weighted;
    return MPI_SUCCESS;
}

static void read_neighbors(const struct neighbors *neighbors, int capacity, int *ranks,
                           int *weights)
{
    int64_t count = smaller(neighbors->count, capacity);
    copy_integers(ranks, neighbors->ranks, count);
    if (neighbors->weights && weights && weights != MPI_UNWEIGHTED && weights != MPI_WEIGHTS_EMPTY)
        copy_integers(weights, neighbors->weights, count);
}

int dist_graph_get_neighbors(struct comm *comm, int source_capacity, int *sources,
                             int *source_weights, int destination_capacity, int *destinations,
                             int *destination_weights)
{
    int error = topology_require(comm, MPI_DIST_GRAPH);
    if (error ||
        (error = topology_check_array("maxindegree", source_capacity, "sources", sources)) ||
        (error = topology_check_array("maxoutdegree", destination_capacity, "destinations",
                                      destinations)))
        return error;
    read_neighbors(&comm->topology->sources, source_capacity, sources, source_weights);
    read_neighbors(&comm->topology->destinations, destination_capacity, destinations,
                   destination_weights);
    return MPI_SUCCESS;
}
