#include "comm/collectives.h"

#include "base/report.h"
#include "comm/devices.h"
#include "comm/topology.h"

#include <inttypes.h>

int (*comm_inspector)(struct comm *comm, const struct operation *operation, bool empty,
                      struct form form);

/* The standard's names for one side's arguments. */
struct names {
    const char *buffer, *count, *counts;
};

static const struct names send_names = {"sendbuf", "sendcount", "sendcounts"};
static const struct names receive_names = {"recvbuf", "recvcount", "recvcounts"};
static const struct names bcast_names = {"buffer", "count", NULL};

static COLD int refuse_data(const struct names *names, struct buffer data)
{
    if (data.count < 0)
        return FAIL(MPI_ERR_COUNT, "%s is %" PRId64 "; it must not be negative", names->count,
                    data.count);
    if (data.address == MPI_IN_PLACE)
        return FAIL(MPI_ERR_BUFFER, "%s is MPI_IN_PLACE, which this call does not allow there",
                    names->buffer);
    if (!data.address)
        return FAIL(MPI_ERR_BUFFER, "%s is NULL, but should hold %" PRId64 " of %s", names->buffer,
                    data.count, datatype_label(data.type));
    return FAIL(MPI_ERR_COUNT, "%s is %" PRId64 ", which is more bytes of %s than memory can hold",
                names->count, data.count, datatype_label(data.type));
}

/* MPI_BOTTOM suits only a type whose displacements are addresses. */
ALWAYS_INLINE int check_data(const struct names *names, struct buffer data)
{
    int64_t bytes;
    if (UNLIKELY(data.count < 0 || __builtin_mul_overflow(data.count, data.type->size, &bytes) ||
                 (bytes && (data.address == MPI_IN_PLACE ||
                            (!data.address && !data.type->true_lower_bound)))))
        return refuse_data(names, data);
    return MPI_SUCCESS;
}

static int check_counts(const struct names *names, struct numbers counts, int count)
{
    if (count && !counts.values)
        return FAIL(MPI_ERR_ARG, "%s is NULL; it needs %d entries", names->counts, count);
    for (int i = 0; i < count; i++)
        if (numbers_at(counts, i) < 0)
            return FAIL(MPI_ERR_COUNT, "%s[%d] is %" PRId64 "; it must not be negative",
                        names->counts, i, numbers_at(counts, i));
    return MPI_SUCCESS;
}

static int check_spread(const struct names *names, const struct blocks *blocks, int count)
{
    int error = check_counts(names, blocks->spread->counts, count);
    if (!error && count && !blocks->spread->displacements.values)
        return FAIL(MPI_ERR_ARG, "the displacements for %s are NULL; it needs %d of them",
                    names->buffer, count);
    for (int i = 0; i < count && !error; i++) {
        if (blocks->spread->types && !blocks->spread->types[i] &&
            numbers_at(blocks->spread->counts, i))
            return FAIL(MPI_ERR_TYPE,
                        "datatype %d for %s is MPI_DATATYPE_NULL, but %s[%d] is not 0", i,
                        names->buffer, names->counts, i);
        struct buffer block = blocks_at(blocks, i);
        /* With MPI_BOTTOM, the displacements may be the addresses. */
        block.address = blocks->data.address ? blocks->data.address : block.address;
        error = check_data(names, block);
    }
    return error;
}

ALWAYS_INLINE int check_blocks(const struct names *names, const struct blocks *blocks, int count)
{
    if (blocks->spread)
        return check_spread(names, blocks, count);
    return count ? check_data(names, blocks->data) : MPI_SUCCESS;
}

static COLD int refuse_alias(void)
{
    return FAIL(MPI_ERR_BUFFER,
                "sendbuf and recvbuf name the same memory; pass MPI_IN_PLACE for one of them");
}

ALWAYS_INLINE bool are_aliased(struct buffer send, struct buffer receive)
{
    return UNLIKELY(send.address == receive.address) && send.type == receive.type && send.address &&
           buffer_bytes(send) && receive.count;
}

ALWAYS_INLINE int check_alias(struct buffer send, struct buffer receive, struct form form)
{
    return are_aliased(send, receive) && !form.may_alias ? refuse_alias() : MPI_SUCCESS;
}

static COLD int refuse_root(int root, const struct comm *comm)
{
    return FAIL(MPI_ERR_ROOT, "root is %d; it must be from 0 to %d%s", root,
                comm->team.map.size - 1, comm->inter ? ", MPI_ROOT or MPI_PROC_NULL" : "");
}

ALWAYS_INLINE int check_root(int root, const struct comm *comm)
{
    if (LIKELY((unsigned)root < (unsigned)comm->team.map.size) ||
        (comm->inter && (root == MPI_ROOT || root == MPI_PROC_NULL)))
        return MPI_SUCCESS;
    return refuse_root(root, comm);
}

static bool is_the_root(int root, const struct comm *comm)
{
    return root == (comm->inter ? MPI_ROOT : comm->team.rank);
}

ALWAYS_INLINE int perform(struct comm *comm, const struct operation *operation, bool empty,
                          struct form form)
{
    if (UNLIKELY(may_involve_device(operation)) && !empty)
        return comm_perform_anywhere(comm, operation, form);
    if (form.request)
        return collective_start(&comm->collective, empty ? NULL : operation, form.persistent,
                                form.request);
    return empty ? MPI_SUCCESS : collective_run(&comm->collective, operation);
}

int comm_perform(struct comm *comm, const struct operation *operation, bool empty, struct form form)
{
    return perform(comm, operation, empty, form);
}

/* `empty` says that no rank has anything to send. All must know it, which in an intercommunicator
 * they may not. */
ALWAYS_INLINE int launch(struct comm *comm, struct operation *operation, bool empty,
                         struct form form)
{
    operation->across = comm->inter;
    if (UNLIKELY(form.inspected))
        return comm_inspector(comm, operation, empty, form);
    return perform(comm, operation, empty, form);
}

int comm_barrier(struct comm *comm, struct form form)
{
    return launch(comm, &(struct operation){.kind = OPERATION_BARRIER}, false, form);
}

int comm_bcast(void *buffer, int64_t count, struct datatype *type, int root, struct comm *comm,
               struct form form)
{
    struct buffer data = {buffer, count, type};
    int error = check_root(root, comm);
    if (!error && root != MPI_PROC_NULL)
        error = check_data(&bcast_names, data);
    if (error)
        return error;
    struct operation operation = {OPERATION_BCAST, .root = root, .send.data = data,
                                  .receive.data = data};
    return launch(comm, &operation, !comm->inter && !buffer_bytes(data), form);
}

/* A gather or scatter, of which `all` is the root's side and `mine` the other. */
static int launch_rooted(struct comm *comm, struct operation *operation, struct form form)
{
    bool gathers = operation->kind == OPERATION_GATHER;
    struct blocks *all = gathers ? &operation->receive : &operation->send;
    struct buffer *mine = gathers ? &operation->send.data : &operation->receive.data;
    int root = operation->root, error = check_root(root, comm);
    bool is_root = is_the_root(root, comm);
    operation->irregular = all->spread;
    if (!error && is_root)
        error = check_blocks(gathers ? &receive_names : &send_names, all, comm->team.map.size);
    if (error)
        return error;
    if (is_root && !comm->inter && mine->address == MPI_IN_PLACE) {
        *mine = blocks_at(all, root);
    } else if (root >= 0) {
        if (mine->address == MPI_IN_PLACE)
            return FAIL(MPI_ERR_BUFFER, "%s is MPI_IN_PLACE, which only the root may pass",
                        gathers ? "sendbuf" : "recvbuf");
        error = check_data(gathers ? &send_names : &receive_names, *mine);
        if (!error && is_root)
            error = check_alias(*mine, blocks_at(all, root), form);
    }
    bool empty = !comm->inter && !all->spread && !error && !buffer_bytes(*mine);
    return error ? error : launch(comm, operation, empty, form);
}

int comm_gather(const void *send, int64_t send_count, struct datatype *send_type, void *receive,
                int64_t receive_count, struct datatype *receive_type, int root, struct comm *comm,
                struct form form)
{
    struct operation operation = {OPERATION_GATHER, .root = root,
                                  .send.data = {(void *)send, send_count, send_type},
                                  .receive.data = {receive, receive_count, receive_type}};
    return launch_rooted(comm, &operation, form);
}

int comm_gatherv(const void *send, int64_t send_count, struct datatype *send_type, void *receive,
                 struct numbers receive_counts, struct numbers displacements,
                 struct datatype *receive_type, int root, struct comm *comm, struct form form)
{
    struct spread spread = {receive_counts, displacements, NULL};
    struct operation operation = {OPERATION_GATHER, .root = root,
                                  .send.data = {(void *)send, send_count, send_type},
                                  .receive = {{receive, 0, receive_type}, &spread}};
    return launch_rooted(comm, &operation, form);
}

int comm_scatter(const void *send, int64_t send_count, struct datatype *send_type, void *receive,
                 int64_t receive_count, struct datatype *receive_type, int root, struct comm *comm,
                 struct form form)
{
    struct operation operation = {OPERATION_SCATTER, .root = root,
                                  .send.data = {(void *)send, send_count, send_type},
                                  .receive.data = {receive, receive_count, receive_type}};
    return launch_rooted(comm, &operation, form);
}

int comm_scatterv(const void *send, struct numbers send_counts, struct numbers displacements,
                  struct datatype *send_type, void *receive, int64_t receive_count,
                  struct datatype *receive_type, int root, struct comm *comm, struct form form)
{
    struct spread spread = {send_counts, displacements, NULL};
    struct operation operation = {OPERATION_SCATTER, .root = root,
                                  .send = {{(void *)send, 0, send_type}, &spread},
                                  .receive.data = {receive, receive_count, receive_type}};
    return launch_rooted(comm, &operation, form);
}

int comm_neighbor_count(const struct comm *comm, bool sending)
{
    const struct virtual_topology *topology = comm->topology;
    return !topology ? 0 : sending ? topology->destinations.count : topology->sources.count;
}

static int launch_among_neighbors(struct comm *comm, struct operation *operation, struct form form)
{
    const struct virtual_topology *topology = comm->topology;
    if (!topology)
        return FAIL(MPI_ERR_TOPOLOGY, "comm has no topology, and so no neighbours; make it with "
                                      "MPI_Cart_create or MPI_Dist_graph_create");
    struct neighborhood neighborhood = {topology->sources.count, topology->destinations.count,
                                        topology->sources.ranks, topology->destinations.ranks,
                                        topology->kind == MPI_CART};
    int error = check_blocks(&send_names, &operation->send, neighborhood.destination_count);
    if (!error)
        error = check_blocks(&receive_names, &operation->receive, neighborhood.source_count);
    struct operation complete = *operation;
    complete.neighborhood = &neighborhood;
    return error ? error : launch(comm, &complete, false, form);
}

/* Whether an all-to-all would send a block from where that rank's block is to be received. */
static bool swaps_in_place(const struct operation *operation, int size)
{
    if (LIKELY(operation->send.data.address != operation->receive.data.address))
        return false;
    for (int i = 0; i < size; i++)
        if (are_aliased(blocks_at(&operation->send, i), blocks_at(&operation->receive, i)))
            return true;
    return false;
}

ALWAYS_INLINE int launch_exchange(struct comm *comm, struct operation *operation,
                                  enum exchange exchange, struct form form)
{
    static const uint8_t kinds[] = {OPERATION_ALLGATHER, OPERATION_ALLTOALL,
                                    OPERATION_NEIGHBOR_ALLGATHER, OPERATION_NEIGHBOR_ALLTOALL};
    struct blocks *send = &operation->send, *receive = &operation->receive;
    operation->kind = kinds[exchange];
    operation->irregular = receive->spread;
    if (exchange >= NEIGHBOR_ALLGATHER)
        return launch_among_neighbors(comm, operation, form);
    int size = comm->team.map.size, error = check_blocks(&receive_names, receive, size);
    if (error)
        return error;
    if (send->data.address == MPI_IN_PLACE) {
        if (comm->inter)
            return FAIL(MPI_ERR_BUFFER,
                        "sendbuf is MPI_IN_PLACE, but comm is an intercommunicator");
        operation->in_place = exchange == ALLTOALL;
        *send = operation->in_place ? *receive
                                    : (struct blocks){blocks_at(receive, comm->team.rank), NULL};
    } else if (!(error = check_blocks(&send_names, send, size)) && !comm->inter) {
        if (exchange == ALLGATHER)
            error = check_alias(send->data, blocks_at(receive, comm->team.rank), form);
        else if ((operation->in_place = swaps_in_place(operation, size)) && !form.may_alias)
            error = refuse_alias();
    }
    bool empty = !error && !comm->inter && !receive->spread && !buffer_bytes(send->data);
    return error ? error : launch(comm, operation, empty, form);
}

int comm_exchange(const void *send, int64_t send_count, struct datatype *send_type, void *receive,
                  int64_t receive_count, struct datatype *receive_type, struct comm *comm,
                  enum exchange exchange, struct form form)
{
    struct operation operation = {.send.data = {(void *)send, send_count, send_type},
                                  .receive.data = {receive, receive_count, receive_type}};
    return launch_exchange(comm, &operation, exchange, form);
}

static int launch_irregular(struct comm *comm, struct blocks send, struct blocks receive,
                            enum exchange exchange, struct form form)
{
    return launch_exchange(comm, &(struct operation){.send = send, .receive = receive}, exchange,
                           form);
}

int comm_allgatherv(const void *send, int64_t send_count, struct datatype *send_type, void *receive,
                    struct numbers receive_counts, struct numbers displacements,
                    struct datatype *receive_type, struct comm *comm, enum exchange exchange,
                    struct form form)
{
    struct spread spread = {receive_counts, displacements, NULL};
    return launch_irregular(comm, (struct blocks){{(void *)send, send_count, send_type}, NULL},
                            (struct blocks){{receive, 0, receive_type}, &spread}, exchange, form);
}

int comm_alltoallv(const void *send, struct numbers send_counts, struct numbers send_displacements,
                   struct datatype *send_type, void *receive, struct numbers receive_counts,
                   struct numbers receive_displacements, struct datatype *receive_type,
                   struct comm *comm, enum exchange exchange, struct form form)
{
    struct spread sent = {send_counts, send_displacements, NULL};
    struct spread received = {receive_counts, receive_displacements, NULL};
    return launch_irregular(comm, (struct blocks){{(void *)send, 0, send_type}, &sent},
                            (struct blocks){{receive, 0, receive_type}, &received}, exchange, form);
}

int comm_alltoallw(const void *send, struct numbers send_counts, struct numbers send_displacements,
                   struct datatype *const *send_types, void *receive, struct numbers receive_counts,
                   struct numbers receive_displacements, struct datatype *const *receive_types,
                   struct comm *comm, enum exchange exchange, struct form form)
{
    struct spread sent = {send_counts, send_displacements, send_types};
    struct spread received = {receive_counts, receive_displacements, receive_types};
    return launch_irregular(comm, (struct blocks){{(void *)send, 0, NULL}, &sent},
                            (struct blocks){{receive, 0, NULL}, &received}, exchange, form);
}

/* `sends` and `receives` tell which buffers matter on this rank. */
ALWAYS_INLINE int launch_reduction(struct comm *comm, struct operation *operation, bool sends,
                                   bool receives, struct form form)
{
    struct buffer *send = &operation->send.data, *receive = &operation->receive.data;
    int error = sends || receives ? op_check(operation->op, send->type) : MPI_SUCCESS;
    if (!error && receives)
        error = check_data(&receive_names, *receive);
    if (error)
        return error;
    if (send->address == MPI_IN_PLACE && receives && !comm->inter) {
        send->address = receive->address;
        error = check_data(&receive_names, *send);
    } else if (sends && !(error = check_data(&send_names, *send)) && receives) {
        error = check_alias(*send, *receive, form);
    }
    return error ? error : launch(comm, operation, !comm->inter && !buffer_bytes(*send), form);
}

ALWAYS_INLINE struct operation reduction(enum operation_kind kind, const void *send, void *receive,
                                         int64_t count, struct datatype *type, struct op *op)
{
    return (struct operation){kind, .send.data = {(void *)send, count, type},
                              .receive.data = {receive, count, type}, .op = op};
}

int comm_reduce(const void *send, void *receive, int64_t count, struct datatype *type,
                struct op *op, int root, struct comm *comm, struct form form)
{
    struct operation operation = reduction(OPERATION_REDUCE, send, receive, count, type, op);
    operation.root = root;
    int error = check_root(root, comm);
    return error ? error
                 : launch_reduction(comm, &operation, root >= 0, is_the_root(root, comm), form);
}

int comm_allreduce(const void *send, void *receive, int64_t count, struct datatype *type,
                   struct op *op, struct comm *comm, struct form form)
{
    struct operation operation = reduction(OPERATION_ALLREDUCE, send, receive, count, type, op);
    return launch_reduction(comm, &operation, true, true, form);
}

int comm_reduce_scatter(const void *send, void *receive, struct numbers counts,
                        struct datatype *type, struct op *op, struct comm *comm, struct form form)
{
    int error = check_counts(&receive_names, counts, comm->members.size);
    if (error)
        return error;
    struct operation operation = reduction(OPERATION_REDUCE_SCATTER, send, receive, 0, type, op);
    struct spread spread = {.counts = counts};
    operation.irregular = true;
    operation.receive.spread = &spread;
    operation.receive.data.count = numbers_at(counts, comm->team.rank);
    for (int i = 0; i < comm->members.size; i++)
        operation.send.data.count += numbers_at(counts, i);
    return launch_reduction(comm, &operation, true, true, form);
}

int comm_reduce_scatter_block(const void *send, void *receive, int64_t count, struct datatype *type,
                              struct op *op, struct comm *comm, struct form form)
{
    struct operation operation =
        reduction(OPERATION_REDUCE_SCATTER, send, receive, count, type, op);
    if (__builtin_mul_overflow(count, comm->members.size, &operation.send.data.count))
        return FAIL(MPI_ERR_COUNT, "recvcount is %" PRId64 ", which is more than memory can hold",
                    count);
    return launch_reduction(comm, &operation, true, true, form);
}

int comm_scan(const void *send, void *receive, int64_t count, struct datatype *type, struct op *op,
              struct comm *comm, bool exclusive, struct form form)
{
    if (comm->inter)
        return FAIL(MPI_ERR_COMM, "comm is an intercommunicator, on which a scan has no meaning");
    struct operation operation =
        reduction(exclusive ? OPERATION_EXSCAN : OPERATION_SCAN, send, receive, count, type, op);
    /* Rank 0 gets no exclusive result, and so may pass NULL for it. */
    bool receives = !exclusive || comm->team.rank || receive || send == MPI_IN_PLACE;
    return launch_reduction(comm, &operation, true, receives, form);
}
