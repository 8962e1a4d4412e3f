// run: 2
// run: 2 WEFT_EAGER_LIMIT=64
#include "message/support.h"

static int rank, peer;

/* One side's view of some ints: in elements of `width`, each followed by a gap if `gapped`. */
struct side {
    int partitions, width;
    bool gapped;
};

static int place_of(struct side side, int index)
{
    return index + (side.gapped ? index / side.width : 0);
}

static MPI_Request make_request(bool sending, int *data, int total, struct side side, int partner,
                                int tag, MPI_Comm comm)
{
    MPI_Datatype block, type;
    MPI_Request request;
    int count = total / side.partitions / side.width;
    OK(MPI_Type_contiguous(side.width, MPI_INT, &block));
    OK(MPI_Type_create_resized(block, 0, (side.width + side.gapped) * (int)sizeof(int), &type));
    OK(MPI_Type_commit(&type));
    if (sending)
        OK(MPI_Psend_init(data, side.partitions, count, type, partner, tag, comm, MPI_INFO_NULL,
                          &request));
    else
        OK(MPI_Precv_init(data, side.partitions, count, type, partner, tag, comm, MPI_INFO_NULL,
                          &request));
    OK(MPI_Type_free(&block));
    OK(MPI_Type_free(&type));
    return request;
}

static bool has_arrived(MPI_Request request, int partition)
{
    int flag = -1;
    OK(MPI_Parrived(request, partition, &flag));
    return flag;
}

/* Marks the sender's partitions from the last to the first. After each, exactly those of the
 * receiver's that are covered must arrive. Both ranks play both parts. */
static void transfer(int total, struct side from, struct side to, int partner, MPI_Comm comm)
{
    int *out = untouched_bytes(2 * sizeof(int) * total),
        *in = untouched_bytes(2 * sizeof(int) * total);
    int sent_each = total / from.partitions, received_each = total / to.partitions;
    MPI_Request requests[] = {make_request(false, in, total, to, partner, 4, comm),
                              make_request(true, out, total, from, partner, 4, comm)};
    MPI_Status statuses[2];
    for (int round = 0; round < 3; round++) {
        int missing = to.partitions - 1;
        OK(MPI_Startall(2, requests));
        for (int ready = from.partitions - 1; ready >= 0; ready--) {
            CHECK(!has_arrived(requests[0], missing));
            OK(MPI_Barrier(WORLD));
            for (int i = ready * sent_each; i < (ready + 1) * sent_each; i++)
                out[place_of(from, i)] = i + round;
            OK(MPI_Pready(ready, requests[1]));
            for (; missing >= 0 && missing * received_each >= ready * sent_each; missing--) {
                while (!has_arrived(requests[0], missing))
                    continue;
                for (int i = missing * received_each; i < (missing + 1) * received_each; i++)
                    CHECK_EQUAL(in[place_of(to, i)], i + round);
            }
        }
        OK(MPI_Waitall(2, requests, statuses));
        CHECK_STATUS(statuses[0], partner, 4, total * sizeof(int));
        CHECK(!to.gapped || ((unsigned char *)&in[to.width])[0] == UNTOUCHED);
        CHECK(has_arrived(requests[0], 0));
    }
    OK(MPI_Request_free(&requests[0]));
    OK(MPI_Request_free(&requests[1]));
    free(out);
    free(in);
}

static void sides_may_divide_the_data_differently(void)
{
    static const struct side sides[] = {{1, 1, 0}, {4, 1, 0}, {4, 3, 1}, {6, 2, 1}, {3, 4, 0}};
    for (int from = 0; from < LENGTH(sides); from++)
        for (int to = 0; to < LENGTH(sides); to++)
            transfer(12, sides[from], sides[to], peer, WORLD);
    transfer(12 * 9001, sides[2], sides[3], peer, WORLD);
    transfer(12, sides[2], sides[3], rank, WORLD);
}

static void across_an_intercommunicator(void)
{
    MPI_Comm inter;
    OK(MPI_Intercomm_create(MPI_COMM_SELF, 0, WORLD, peer, 0, &inter));
    transfer(12, (struct side){2, 1, 0}, (struct side){3, 1, 0}, 0, inter);
    OK(MPI_Comm_free(&inter));
}

/* They pair in the order made, whatever the order of starting, and never with plain messages. */
static void requests_pair_only_with_their_own(void)
{
    enum { COUNT = 3 };
    int out[COUNT][2], in[COUNT][2], plain = -1;
    MPI_Request sends[COUNT], receives[COUNT], wildcard;
    OK(MPI_Irecv(&plain, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &wildcard));
    for (int i = 0; i < COUNT; i++) {
        out[i][0] = out[i][1] = i;
        sends[i] = make_request(true, out[i], 2, (struct side){2, 1, 0}, peer, 0, WORLD);
    }
    for (int i = 0; i < COUNT; i++)
        receives[i] = make_request(false, in[i], 2, (struct side){1, 1, 0}, peer, 0, WORLD);
    OK(MPI_Request_free(&sends[0]));
    OK(MPI_Request_free(&receives[0]));
    OK(MPI_Start(&sends[2]));
    OK(MPI_Pready_list(2, (int[]){1, 0}, sends[2]));
    OK(MPI_Start(&sends[1]));
    OK(MPI_Pready_range(0, 1, sends[1]));
    OK(MPI_Startall(2, &receives[1]));
    OK(MPI_Waitall(COUNT, receives, MPI_STATUSES_IGNORE));
    OK(MPI_Waitall(COUNT, sends, MPI_STATUSES_IGNORE));
    CHECK(stays_pending(wildcard));
    OK(MPI_Cancel(&wildcard));
    OK(MPI_Wait(&wildcard, MPI_STATUS_IGNORE));
    for (int i = 1; i < COUNT; i++) {
        CHECK(in[i][0] == i && in[i][1] == i);
        OK(MPI_Request_free(&sends[i]));
        OK(MPI_Request_free(&receives[i]));
    }
}

/* Gives the receive's error. */
static int send_whole(int partner, int partitions, int count, int room, MPI_Status *status)
{
    int out[8] = {1, 2, 3, 4, 5, 6, 7, 8}, in[9] = {0};
    MPI_Request send, receive;
    OK(MPI_Psend_init(out, partitions, count, MPI_INT, partner, 1, WORLD, MPI_INFO_NULL, &send));
    OK(MPI_Precv_init(in, 1, room, MPI_INT, partner, 1, WORLD, MPI_INFO_NULL, &receive));
    OK(MPI_Start(&receive));
    OK(MPI_Start(&send));
    for (int i = 0; i < partitions; i++)
        OK(MPI_Pready(i, send));
    OK(MPI_Wait(&send, MPI_STATUS_IGNORE));
    int error = MPI_Wait(&receive, status);
    for (int i = 0; i < LENGTH(in); i++)
        CHECK_EQUAL(in[i], i < bytes_in(status) / (int)sizeof(int) ? i + 1 : 0);
    OK(MPI_Request_free(&send));
    OK(MPI_Request_free(&receive));
    return error;
}

static void empty_and_unequal_transfers(void)
{
    MPI_Status status;
    OK(send_whole(MPI_PROC_NULL, 2, 2, 4, &status));
    CHECK_STATUS(status, MPI_PROC_NULL, MPI_ANY_TAG, 0);
    OK(send_whole(peer, 3, 0, 0, &status));
    CHECK_STATUS(status, peer, 1, 0);
    OK(send_whole(peer, 0, 2, 0, &status));
    CHECK_STATUS(status, peer, 1, 0);
    CHECK_ERROR(send_whole(peer, 4, 2, 3, &status), MPI_ERR_TRUNCATE);
    CHECK_STATUS(status, peer, 1, 3 * sizeof(int));
    CHECK_ERROR(send_whole(peer, 2, 2, 0, &status), MPI_ERR_TRUNCATE);
    CHECK_ERROR(send_whole(peer, 2, 2, 5, &status), MPI_ERR_COUNT);
    CHECK_STATUS(status, peer, 1, 4 * sizeof(int));
    CHECK_ERROR(send_whole(peer, 0, 2, 5, &status), MPI_ERR_COUNT);
    CHECK_ERROR(send_whole(peer, 3, 0, 5, &status), MPI_ERR_COUNT);
}

static void a_partition_that_is_not_sent_never_arrives(void)
{
    int out[2] = {0}, in[4];
    MPI_Request both[2];
    OK(MPI_Psend_init(out, 1, 2, MPI_INT, peer, 1, WORLD, MPI_INFO_NULL, &both[0]));
    OK(MPI_Precv_init(in, 2, 2, MPI_INT, peer, 1, WORLD, MPI_INFO_NULL, &both[1]));
    for (int round = 0; round < 2; round++) {
        OK(MPI_Startall(2, both));
        OK(MPI_Pready(0, both[0]));
        int flag = 0, error = MPI_SUCCESS;
        while (!flag && !error)
            error = MPI_Parrived(both[1], 1, &flag);
        CHECK_ERROR(error, MPI_ERR_COUNT);
        CHECK_ERROR(MPI_Waitall(2, both, MPI_STATUSES_IGNORE), MPI_ERR_IN_STATUS);
    }
    OK(MPI_Request_free(&both[0]));
    OK(MPI_Request_free(&both[1]));
}

static void misuse_is_refused(void)
{
    int data[2] = {0}, flag = 0;
    MPI_Request send;
    CHECK_ERROR(MPI_Precv_init(data, 2, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, MPI_INFO_NULL, &send),
                MPI_ERR_RANK);
    CHECK_ERROR(MPI_Precv_init(data, 2, 1, MPI_INT, peer, MPI_ANY_TAG, WORLD, MPI_INFO_NULL, &send),
                MPI_ERR_TAG);
    OK(MPI_Psend_init(data, 2, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, MPI_INFO_NULL, &send));
    CHECK_ERROR(MPI_Pready(0, send), MPI_ERR_REQUEST);
    OK(MPI_Start(&send));
    CHECK_ERROR(MPI_Parrived(send, 0, &flag), MPI_ERR_REQUEST);
    CHECK_ERROR(MPI_Pready(2, send), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Pready_range(0, 2, send), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Pready_list(2, (int[]){0, -1}, send), MPI_ERR_ARG);
    OK(MPI_Pready(0, send));
    CHECK_ERROR(MPI_Pready(0, send), MPI_ERR_ARG);
    CHECK(stays_pending(send));
    OK(MPI_Pready(1, send));
    OK(MPI_Wait(&send, MPI_STATUS_IGNORE));
    OK(MPI_Request_free(&send));
    CHECK(has_arrived(MPI_REQUEST_NULL, 0));
}

int main(void)
{
    static void (*const cases[])(void) = {
        sides_may_divide_the_data_differently,      across_an_intercommunicator,
        requests_pair_only_with_their_own,          empty_and_unequal_transfers,
        a_partition_that_is_not_sent_never_arrives, misuse_is_refused,
    };
    rank = start_mpi(MPI_THREAD_SINGLE);
    peer = 1 - rank;
    run_cases(cases, LENGTH(cases));
    return MPI_Finalize();
}
