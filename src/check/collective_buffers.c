/* Which memory a collective uses on this rank. */
#include "check/collective_buffers.h"

#include "check/check.h"

static void list_data(struct buffer data, unsigned flags)
{
    check_buffer(data.address, data.count, data.type, flags);
}

/* `ranks` are those of neighbours, or NULL. */
static void list_blocks(const struct blocks *blocks, int count, const int *ranks, unsigned flags)
{
    if (!blocks->spread && !ranks && count)
        list_data(buffer_slice(blocks->data, 0, count * blocks->data.count), flags);
    for (int i = 0; (blocks->spread || ranks) && i < count; i++)
        if (!ranks || ranks[i] != MPI_PROC_NULL)
            list_data(blocks_at(blocks, i), flags);
}

static void list_written(const struct comm *comm, const struct operation *operation, bool is_root,
                         unsigned flags)
{
    const struct blocks *receive = &operation->receive;
    switch (operation->kind) {
    case OPERATION_BCAST:
        if (!is_root && operation->root >= 0)
            list_data(receive->data, flags);
        break;
    case OPERATION_SCATTER: /* in place, the root's own block is only read */
        if (operation->root >= 0 &&
            (!is_root ||
             receive->data.address != blocks_at(&operation->send, comm->team.rank).address))
            list_data(receive->data, flags);
        break;
    case OPERATION_GATHER:
    case OPERATION_ALLGATHER:
    case OPERATION_ALLTOALL:
        if (operation->kind != OPERATION_GATHER || is_root)
            list_blocks(receive, comm->team.map.size, NULL, flags);
        break;
    case OPERATION_NEIGHBOR_ALLGATHER:
    case OPERATION_NEIGHBOR_ALLTOALL:
        list_blocks(receive, operation->neighborhood->source_count,
                    operation->neighborhood->sources, flags);
        break;
    default:
        if (operation->kind == OPERATION_REDUCE
                ? is_root
                : operation->kind != OPERATION_EXSCAN || comm->team.rank)
            list_data(receive->data, flags);
    }
}

static void list_read(const struct comm *comm, const struct operation *operation, bool is_root,
                      unsigned flags)
{
    const struct blocks *send = &operation->send;
    switch (operation->kind) {
    case OPERATION_BCAST:
        if (is_root)
            list_data(send->data, flags);
        break;
    case OPERATION_SCATTER:
    case OPERATION_ALLTOALL:
        if (operation->kind == OPERATION_SCATTER ? is_root : !operation->in_place)
            list_blocks(send, comm->team.map.size, NULL, flags);
        break;
    case OPERATION_NEIGHBOR_ALLTOALL:
        list_blocks(send, operation->neighborhood->destination_count,
                    operation->neighborhood->destinations, flags);
        break;
    default:
        if ((operation->kind != OPERATION_GATHER && operation->kind != OPERATION_REDUCE) ||
            operation->root >= 0)
            list_data(send->data, flags);
    }
}

void collective_list_buffers(const struct comm *comm, const struct operation *operation,
                             bool is_persistent)
{
    if (operation->kind == OPERATION_BARRIER)
        return;
    bool is_root = operation->root == (comm->inter ? MPI_ROOT : comm->team.rank);
    unsigned flags = is_persistent ? BUFFER_PERSISTENT : 0;
    list_written(comm, operation, is_root, flags | BUFFER_WRITTEN);
    list_read(comm, operation, is_root, flags | BUFFER_MAY_ALIAS);
}
