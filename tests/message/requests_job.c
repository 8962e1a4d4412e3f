/* The wait and test family, cancelling, and persistent and generalized requests. */
// run: 2
// run: 2 WEFT_EAGER_LIMIT=64 WEFT_SPIN_MICROSECONDS=0
#include "message/support.h"

static int rank, peer;

#define CHECK_EMPTY(status) CHECK_STATUS(status, MPI_ANY_SOURCE, MPI_ANY_TAG, 0)

static void send_to_self(int tag)
{
    OK(MPI_Send(&tag, 1, MPI_INT, rank, tag, WORLD));
}

static void null_and_inactive_requests(void)
{
    MPI_Request requests[2] = {MPI_REQUEST_NULL};
    MPI_Status statuses[2];
    int flag = 0, index = 0, count = 0, indices[2];
    OK(MPI_Recv_init(&flag, 1, MPI_INT, peer, 0, WORLD, &requests[1]));
    for (int i = 0; i < 2; i++) {
        OK(MPI_Wait(&requests[i], statuses));
        CHECK_EMPTY(statuses[0]);
        OK(MPI_Request_get_status(requests[i], &flag, statuses));
        CHECK(flag);
    }
    OK(MPI_Waitany(2, requests, &index, statuses));
    CHECK_EQUAL(index, MPI_UNDEFINED);
    CHECK_EMPTY(statuses[0]);
    OK(MPI_Testany(2, requests, &index, &flag, statuses));
    CHECK(flag && index == MPI_UNDEFINED);
    OK(MPI_Waitsome(2, requests, &count, indices, statuses));
    CHECK_EQUAL(count, MPI_UNDEFINED);
    OK(MPI_Testsome(2, requests, &count, indices, statuses));
    CHECK_EQUAL(count, MPI_UNDEFINED);
    OK(MPI_Testall(2, requests, &flag, statuses));
    CHECK(flag);
    CHECK_EMPTY(statuses[1]);
    OK(MPI_Waitall(0, NULL, MPI_STATUSES_IGNORE));
    OK(MPI_Request_free(&requests[1]));
}

static void each_call_finishes_only_what_is_complete(void)
{
    enum { COUNT = 6 };
    MPI_Request requests[COUNT];
    MPI_Status statuses[COUNT];
    int values[COUNT], indices[COUNT], flag = 1, index = 0, count = 1;
    for (int i = 0; i < COUNT; i++)
        OK(MPI_Irecv(&values[i], 1, MPI_INT, rank, i, WORLD, &requests[i]));
    OK(MPI_Testany(COUNT, requests, &index, &flag, statuses));
    CHECK(!flag && index == MPI_UNDEFINED);
    OK(MPI_Testsome(COUNT, requests, &count, indices, statuses));
    CHECK_EQUAL(count, 0);

    send_to_self(4);
    while (!flag)
        OK(MPI_Request_get_status_any(COUNT, requests, &index, &flag, statuses));
    CHECK_EQUAL(index, 4);
    OK(MPI_Testall(COUNT, requests, &flag, statuses));
    CHECK(!flag && requests[4] != MPI_REQUEST_NULL);
    OK(MPI_Waitany(COUNT, requests, &index, statuses));
    CHECK(index == 4 && requests[4] == MPI_REQUEST_NULL);
    CHECK_STATUS(statuses[0], rank, 4, sizeof(int));

    send_to_self(3);
    send_to_self(1);
    while (count < 2)
        OK(MPI_Request_get_status_some(COUNT, requests, &count, indices, statuses));
    OK(MPI_Waitsome(COUNT, requests, &count, indices, statuses));
    CHECK(count == 2 && indices[0] * indices[1] == 3);
    CHECK_STATUS(statuses[1], rank, indices[1], sizeof(int));

    send_to_self(0);
    send_to_self(2);
    send_to_self(5);
    for (flag = 0; !flag;)
        OK(MPI_Request_get_status_all(COUNT, requests, &flag, statuses));
    CHECK(requests[5] != MPI_REQUEST_NULL);
    OK(MPI_Waitall(COUNT, requests, statuses));
    CHECK_STATUS(statuses[5], rank, 5, sizeof(int));
    CHECK_EMPTY(statuses[4]);
    for (int i = 0; i < COUNT; i++)
        CHECK(values[i] == i && requests[i] == MPI_REQUEST_NULL);
}

static void very_many_requests_in_one_call(void)
{
    enum { COUNT = 20000 };
    static MPI_Request requests[2 * COUNT];
    static MPI_Status statuses[2 * COUNT];
    static int out[COUNT], in[COUNT];
    for (int i = 0; i < COUNT; i++) {
        out[i] = i;
        OK(MPI_Isend(&out[i], 1, MPI_INT, peer, i, WORLD, &requests[COUNT + i]));
    }
    for (int i = COUNT - 1; i >= 0; i--)
        OK(MPI_Irecv(&in[i], 1, MPI_INT, peer, i, WORLD, &requests[i]));
    OK(MPI_Waitall(2 * COUNT, requests, statuses));
    for (int i = 0; i < COUNT; i++)
        CHECK(in[i] == i && statuses[i].MPI_TAG == i);
}

static void one_failure_among_several(void)
{
    for (int some = 0; some < 2; some++) {
        int in[3], out[2] = {1, 2}, indices[3] = {0, 1, 2}, count = 3, flag = 0;
        MPI_Request requests[3];
        MPI_Status statuses[3];
        for (int i = 0; i < 3; i++)
            OK(MPI_Irecv(&in[i], 1, MPI_INT, peer, i, WORLD, &requests[i]));
        for (int i = 0; i < 3; i++)
            OK(MPI_Send(out, 1 + (i == 1), MPI_INT, peer, i, WORLD));
        while (!flag)
            MPI_Request_get_status_all(3, requests, &flag, statuses);
        CHECK_ERROR(some ? MPI_Waitsome(3, requests, &count, indices, statuses)
                         : MPI_Waitall(3, requests, statuses),
                    MPI_ERR_IN_STATUS);
        CHECK_EQUAL(count, 3);
        for (int i = 0; i < 3; i++) {
            CHECK_ERROR(statuses[i].MPI_ERROR, indices[i] == 1 ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
            CHECK(requests[i] == MPI_REQUEST_NULL);
        }
    }
}

static MPI_Comm blamed;

static void note_error(MPI_Comm *comm, int *error, ...)
{
    CHECK_ERROR(*error, MPI_ERR_TRUNCATE);
    blamed = *comm;
}

static void failure_goes_to_the_handler_of_its_communicator(void)
{
    MPI_Comm copy;
    MPI_Errhandler handler;
    MPI_Request request;
    int in = 0, out[2] = {0};
    OK(MPI_Comm_dup(WORLD, &copy));
    OK(MPI_Comm_create_errhandler(note_error, &handler));
    OK(MPI_Comm_set_errhandler(copy, handler));
    OK(MPI_Errhandler_free(&handler));
    OK(MPI_Irecv(&in, 1, MPI_INT, peer, 0, copy, &request));
    OK(MPI_Send(out, 2, MPI_INT, peer, 0, copy));
    CHECK_ERROR(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_TRUNCATE);
    CHECK(blamed == copy);
    OK(MPI_Comm_free(&copy));
}

static void cancelled_receive_leaves_the_message_for_the_next(void)
{
    for (int wild = 0; wild < 2; wild++) {
        int first = -1, second = -1;
        MPI_Request requests[2];
        MPI_Status status;
        OK(MPI_Irecv(&first, 1, MPI_INT, wild ? MPI_ANY_SOURCE : rank, 9, WORLD, &requests[0]));
        OK(MPI_Irecv(&second, 1, MPI_INT, rank, 9, WORLD, &requests[1]));
        OK(MPI_Cancel(&requests[0]));
        OK(MPI_Wait(&requests[0], &status));
        CHECK(was_cancelled(&status));
        send_to_self(9);
        while (stays_pending(requests[1]))
            continue;
        OK(MPI_Cancel(&requests[1])); /* too late */
        OK(MPI_Wait(&requests[1], &status));
        CHECK(!was_cancelled(&status) && first == -1 && second == 9);
    }
}

/* A send that cannot end without a receive must be withdrawn; any other may be. */
static void send_is_either_cancelled_or_delivered(void)
{
    static const int sizes[] = {0, 8, 50000, 3 * MIB};
    for (int i = 0; i < 2 * LENGTH(sizes); i++) {
        int bytes = sizes[i / 2], synchronous = i % 2, found = 0;
        void *out = patterned_bytes(bytes, i), *in = untouched_bytes(bytes);
        MPI_Request request;
        MPI_Status status;
        OK((synchronous ? MPI_Issend : MPI_Isend)(out, bytes, MPI_BYTE, peer, i, WORLD, &request));
        OK(MPI_Cancel(&request));
        OK(MPI_Wait(&request, &status));
        int cancelled[2] = {was_cancelled(&status), was_cancelled(&status)};
        CHECK(cancelled[rank] || !synchronous);
        OK(MPI_Allgather(MPI_IN_PLACE, 1, MPI_INT, cancelled, 1, MPI_INT, WORLD));
        if (cancelled[peer]) {
            OK(MPI_Iprobe(peer, i, WORLD, &found, MPI_STATUS_IGNORE));
            CHECK(!found);
        } else {
            OK(MPI_Recv(in, bytes, MPI_BYTE, peer, i, WORLD, MPI_STATUS_IGNORE));
            CHECK_PATTERN(in, bytes, i);
        }
        free(out);
        free(in);
    }
}

static void persistent_requests_run_again(void)
{
    enum { BYTES = 100000 };
    void *out = untouched_bytes(BYTES), *in = untouched_bytes(BYTES);
    MPI_Request requests[2];
    MPI_Status statuses[2];
    OK(MPI_Recv_init(in, BYTES, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &requests[0]));
    OK(MPI_Send_init(out, BYTES, MPI_BYTE, peer, 3, WORLD, &requests[1]));
    OK(MPI_Start(&requests[0]));
    CHECK_ERROR(MPI_Start(&requests[0]), MPI_ERR_REQUEST);
    OK(MPI_Cancel(&requests[0]));
    OK(MPI_Wait(&requests[0], statuses));
    CHECK(was_cancelled(statuses));
    OK(MPI_Barrier(WORLD));
    for (int round = 0; round < 5; round++) {
        write_pattern(out, BYTES, round);
        OK(MPI_Startall(2, requests));
        OK(MPI_Waitall(2, requests, statuses));
        CHECK_STATUS(statuses[0], peer, 3, BYTES);
        CHECK(!was_cancelled(statuses));
        CHECK_PATTERN(in, BYTES, round);
    }
    OK(MPI_Request_free(&requests[0]));
    OK(MPI_Request_free(&requests[1]));
    OK(MPI_Isend(out, 0, MPI_BYTE, MPI_PROC_NULL, 0, WORLD, &requests[0]));
    CHECK_ERROR(MPI_Start(&requests[0]), MPI_ERR_REQUEST);
    OK(MPI_Wait(&requests[0], MPI_STATUS_IGNORE));
    free(out);
    free(in);
}

struct task {
    int queries, frees, cancels, complete_when_cancelled;
    int query_error, free_error;
};

static int query_task(void *state, MPI_Status *status)
{
    struct task *task = state;
    task->queries++;
    status->MPI_SOURCE = 5;
    status->MPI_TAG = 6;
    MPI_Status_set_elements(status, MPI_BYTE, 7);
    MPI_Status_set_cancelled(status, task->cancels > 0);
    return task->query_error;
}

static int free_task(void *state)
{
    struct task *task = state;
    task->frees++;
    return task->free_error;
}

static int cancel_task(void *state, int complete)
{
    struct task *task = state;
    task->cancels++;
    task->complete_when_cancelled = complete;
    return MPI_SUCCESS;
}

static MPI_Request start_task(struct task *task)
{
    MPI_Request request;
    OK(MPI_Grequest_start(query_task, free_task, cancel_task, task, &request));
    return request;
}

static void generalized_request_calls_back_in_order(void)
{
    struct task task = {0};
    MPI_Status status;
    MPI_Request request = start_task(&task);
    CHECK(stays_pending(request));
    OK(MPI_Cancel(&request));
    CHECK(task.cancels == 1 && !task.complete_when_cancelled);
    OK(MPI_Grequest_complete(request));
    CHECK_ERROR(MPI_Grequest_complete(request), MPI_ERR_REQUEST);
    OK(MPI_Cancel(&request));
    CHECK(task.cancels == 2 && task.complete_when_cancelled && task.queries == 0);
    CHECK(!stays_pending(request) && task.queries == 1 && task.frees == 0);
    OK(MPI_Wait(&request, &status));
    CHECK(task.queries == 2 && task.frees == 1 && was_cancelled(&status));
    CHECK_STATUS(status, 5, 6, 7);
}

static void generalized_request_is_freed_by_the_later_call(void)
{
    struct task early = {0}, late = {0};
    MPI_Request request = start_task(&early), kept = request;
    OK(MPI_Request_free(&request));
    CHECK_EQUAL(early.frees, 0);
    OK(MPI_Grequest_complete(kept));
    CHECK(early.frees == 1 && early.queries == 0);
    request = start_task(&late);
    OK(MPI_Grequest_complete(request));
    OK(MPI_Request_free(&request));
    CHECK(late.frees == 1 && late.queries == 0);
}

static void generalized_request_reports_its_callbacks_errors(void)
{
    struct task tasks[] = {{.query_error = MPI_ERR_IO}, {.free_error = MPI_ERR_IO}};
    for (int i = 0; i < LENGTH(tasks); i++) {
        MPI_Request request = start_task(&tasks[i]);
        OK(MPI_Grequest_complete(request));
        CHECK_ERROR(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_IO);
        CHECK(tasks[i].frees == 1 && request == MPI_REQUEST_NULL);
    }
}

/* The sender reaches MPI_Finalize before the receive is posted. */
static void freed_send_outlasts_its_sender(void)
{
    static unsigned char data[4 * MIB];
    MPI_Request request;
    if (rank == 0) {
        write_pattern(data, sizeof data, 1);
        OK(MPI_Isend(data, sizeof data, MPI_BYTE, peer, 0, WORLD, &request));
        OK(MPI_Request_free(&request));
    }
    OK(MPI_Barrier(WORLD));
    if (rank == 1) {
        OK(MPI_Recv(data, sizeof data, MPI_BYTE, peer, 0, WORLD, MPI_STATUS_IGNORE));
        CHECK_PATTERN(data, sizeof data, 1);
    }
}

int main(void)
{
    static void (*const cases[])(void) = {
        null_and_inactive_requests,
        each_call_finishes_only_what_is_complete,
        very_many_requests_in_one_call,
        one_failure_among_several,
        failure_goes_to_the_handler_of_its_communicator,
        cancelled_receive_leaves_the_message_for_the_next,
        send_is_either_cancelled_or_delivered,
        persistent_requests_run_again,
        generalized_request_calls_back_in_order,
        generalized_request_is_freed_by_the_later_call,
        generalized_request_reports_its_callbacks_errors,
    };
    rank = start_mpi(MPI_THREAD_SINGLE);
    peer = 1 - rank;
    run_cases(cases, LENGTH(cases));
    freed_send_outlasts_its_sender();
    return MPI_Finalize();
}
