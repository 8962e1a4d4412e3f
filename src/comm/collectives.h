/* MPI's collectives. One function serves the blocking, nonblocking and persistent form of each.
 *
 * These check what depends on the root, on MPI_IN_PLACE or on the kind of communicator. A datatype
 * that does not matter on this rank may be NULL. */
#pragma once

#include "comm/comm.h"

struct form {
    struct request **request; /* NULL for the blocking form */
    bool persistent;
    /* The standard forbids sending from where the result goes, but some libraries let it pass as if
     * it were MPI_IN_PLACE, and their programs have come to rely on that. */
    bool may_alias;
    bool inspected; /* comm_inspector runs it */
};

/* For WEFT_CHECK: takes over a collective whose arguments are valid on this rank. `empty` says that
 * it has nothing to send. */
struct operation;
INTERNAL int (*comm_inspector)(struct comm *comm, const struct operation *operation, bool empty,
                               struct form form);

/* Runs or starts it, for the inspector. */
int comm_perform(struct comm *comm, const struct operation *operation, bool empty,
                 struct form form);

int comm_barrier(struct comm *comm, struct form form);
int comm_bcast(void *buffer, int64_t count, struct datatype *type, int root, struct comm *comm,
               struct form form);

int comm_gather(const void *send, int64_t send_count, struct datatype *send_type, void *receive,
                int64_t receive_count, struct datatype *receive_type, int root, struct comm *comm,
                struct form form);
int comm_gatherv(const void *send, int64_t send_count, struct datatype *send_type, void *receive,
                 struct numbers receive_counts, struct numbers displacements,
                 struct datatype *receive_type, int root, struct comm *comm, struct form form);
int comm_scatter(const void *send, int64_t send_count, struct datatype *send_type, void *receive,
                 int64_t receive_count, struct datatype *receive_type, int root, struct comm *comm,
                 struct form form);
int comm_scatterv(const void *send, struct numbers send_counts, struct numbers displacements,
                  struct datatype *send_type, void *receive, int64_t receive_count,
                  struct datatype *receive_type, int root, struct comm *comm, struct form form);

enum exchange { ALLGATHER, ALLTOALL, NEIGHBOR_ALLGATHER, NEIGHBOR_ALLTOALL };

int comm_exchange(const void *send, int64_t send_count, struct datatype *send_type, void *receive,
                  int64_t receive_count, struct datatype *receive_type, struct comm *comm,
                  enum exchange exchange, struct form form);
int comm_allgatherv(const void *send, int64_t send_count, struct datatype *send_type, void *receive,
                    struct numbers receive_counts, struct numbers displacements,
                    struct datatype *receive_type, struct comm *comm, enum exchange exchange,
                    struct form form);
int comm_alltoallv(const void *send, struct numbers send_counts, struct numbers send_displacements,
                   struct datatype *send_type, void *receive, struct numbers receive_counts,
                   struct numbers receive_displacements, struct datatype *receive_type,
                   struct comm *comm, enum exchange exchange, struct form form);
int comm_alltoallw(const void *send, struct numbers send_counts, struct numbers send_displacements,
                   struct datatype *const *send_types, void *receive, struct numbers receive_counts,
                   struct numbers receive_displacements, struct datatype *const *receive_types,
                   struct comm *comm, enum exchange exchange, struct form form);

/* How many neighbours this rank sends to or receives from; 0 if there is no topology. */
int comm_neighbor_count(const struct comm *comm, bool sending);

int comm_reduce(const void *send, void *receive, int64_t count, struct datatype *type,
                struct op *op, int root, struct comm *comm, struct form form);
int comm_allreduce(const void *send, void *receive, int64_t count, struct datatype *type,
                   struct op *op, struct comm *comm, struct form form);
int comm_reduce_scatter(const void *send, void *receive, struct numbers counts,
                        struct datatype *type, struct op *op, struct comm *comm, struct form form);
int comm_reduce_scatter_block(const void *send, void *receive, int64_t count, struct datatype *type,
                              struct op *op, struct comm *comm, struct form form);
int comm_scan(const void *send, void *receive, int64_t count, struct datatype *type, struct op *op,
              struct comm *comm, bool exclusive, struct form form);
