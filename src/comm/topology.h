/* Cartesian, graph and distributed-graph topologies. Ranks are never reordered. */
#pragma once

#include "comm/comm.h"

struct neighbors {
    int count;
    int *ranks;
    int *weights; /* only in a weighted distributed graph */
};

/* Never changes, so duplicates share it. */
struct virtual_topology {
    struct object object;
    int kind; /* MPI_CART, MPI_GRAPH or MPI_DIST_GRAPH */
    /* In the order of a neighbourhood collective's blocks. In a grid both have, for each dimension,
     * the lower and then the upper neighbour, which may be MPI_PROC_NULL. */
    struct neighbors sources, destinations;
    union {
        struct {
            int dimensions;
            int *sizes, *periodic;
        } grid;
        struct {
            int *index, *edges;
        } graph;
        bool weighted;
    };
    int storage[];
};

int topology_test(struct comm *comm, int *kind);

int cart_choose_dimensions(int nodes, int dimensions, int *sizes);
int cart_create(struct comm *comm, int dimensions, const int *sizes, const int *periodic,
                int reorder, struct comm **result);
int cart_map(struct comm *comm, int dimensions, const int *sizes, const int *periodic, int *rank);
int cart_get_dimensions(struct comm *comm, int *dimensions);
int cart_get(struct comm *comm, int capacity, int *sizes, int *periodic, int *coordinates);
int cart_rank(struct comm *comm, const int *coordinates, int *rank);
int cart_coordinates(struct comm *comm, int rank, int capacity, int *coordinates);
int cart_shift(struct comm *comm, int direction, int displacement, int *source, int *destination);
/* If no dimension remains, each rank gets a communicator of its own; but with `one_point`, as in
 * MPICH, only rank 0 does. */
int cart_sub(struct comm *comm, const int *remain, struct comm **result, bool one_point);

int graph_create(struct comm *comm, int nodes, const int *index, const int *edges, int reorder,
                 struct comm **result);
int graph_map(struct comm *comm, int nodes, const int *index, const int *edges, int *rank);
int graph_get_sizes(struct comm *comm, int *nodes, int *edges);
int graph_get(struct comm *comm, int index_capacity, int edge_capacity, int *index, int *edges);
int graph_count_neighbors(struct comm *comm, int rank, int *count);
int graph_get_neighbors(struct comm *comm, int rank, int capacity, int *neighbors);

/* Weights may be MPI_UNWEIGHTED or MPI_WEIGHTS_EMPTY. */
int dist_graph_create(struct comm *comm, int count, const int *sources, const int *degrees,
                      const int *destinations, const int *weights, struct info *info, int reorder,
                      struct comm **result);
int dist_graph_create_adjacent(struct comm *comm, int in_degree, const int *sources,
                               const int *source_weights, int out_degree, const int *destinations,
                               const int *destination_weights, struct info *info, int reorder,
                               struct comm **result);
int dist_graph_count_neighbors(struct comm *comm, int *in_degree, int *out_degree, int *weighted);
int dist_graph_get_neighbors(struct comm *comm, int source_capacity, int *sources,
                             int *source_weights, int destination_capacity, int *destinations,
                             int *destination_weights);
