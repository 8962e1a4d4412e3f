/* Four ranks whose calls and bytes test_traffic.py knows. It builds for every ABI. */
#include <mpi.h>

enum { SIZE = 4 };

static int rank, next, previous;
static int out[4096], in[4096];

static void send_round_a_ring(void)
{
    MPI_Request requests[2];
    for (int i = 0; i < 10; i++) {
        MPI_Irecv(in, 4096, MPI_INT, previous, 0, MPI_COMM_WORLD, &requests[0]);
        MPI_Send(out, 25 * (rank + 1), MPI_INT, next, 0, MPI_COMM_WORLD);
        MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
    }
    MPI_Send(out, 1000, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD);

    /* Made twice, so that the second pair may have the addresses of the first. */
    for (int starts = 1; starts <= 2; starts++) {
        MPI_Status statuses[2];
        MPI_Recv_init(in, 1000, MPI_INT, next, 0, MPI_COMM_WORLD, &requests[starts - 1]);
        MPI_Send_init(out, 1000, MPI_INT, previous, 0, MPI_COMM_WORLD, &requests[2 - starts]);
        for (int i = 0; i < starts; i++) {
            MPI_Startall(2, requests);
            MPI_Waitall(2, requests, statuses);
        }
        MPI_Request_free(&requests[0]);
        MPI_Request_free(&requests[1]);
    }
}

/* Rank 0 of `reversed` is the world's rank 3. The type holds 8 bytes in an extent of 24. */
static void send_in_another_order(MPI_Comm reversed)
{
    MPI_Datatype sparse;
    MPI_Type_vector(2, 1, 5, MPI_INT, &sparse);
    MPI_Type_commit(&sparse);
    MPI_Sendrecv(out, 1, sparse, rank == 1 ? 0 : MPI_PROC_NULL, 0, in, 2, MPI_INT,
                 rank == 3 ? 2 : MPI_PROC_NULL, 0, reversed, MPI_STATUS_IGNORE);
    MPI_Type_free(&sparse);

    MPI_Comm_set_errhandler(reversed, MPI_ERRORS_RETURN);
    MPI_Gather(out, 1, MPI_INT, in, 1, MPI_INT, SIZE, reversed);
    MPI_Gather(out, 3, MPI_INT, in, 3, MPI_INT, 0, reversed);
}

static void use_a_window(MPI_Comm reversed)
{
    MPI_Win window;
    int *base;
    MPI_Win_allocate(4096, sizeof *base, MPI_INFO_NULL, reversed, &base, &window);
    MPI_Win_fence(0, window);
    if (rank == 0) {
        MPI_Put(out, 16, MPI_INT, 0, 0, 16, MPI_INT, window);
        MPI_Get(in, 32, MPI_INT, 1, 0, 32, MPI_INT, window);
        MPI_Fetch_and_op(out, in + 100, MPI_INT, 2, 0, MPI_SUM, window);
        MPI_Fetch_and_op(out, in + 101, MPI_INT, 2, 1, MPI_NO_OP, window);
    }
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
}

static void run_collectives(void)
{
    MPI_Bcast(out, 100, MPI_INT, 2, MPI_COMM_WORLD);
    MPI_Allreduce(MPI_IN_PLACE, in, 5, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, in, 7, MPI_INT, MPI_COMM_WORLD);
    MPI_Alltoall(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, in, 250, MPI_INT, MPI_COMM_WORLD);

    const int counts[SIZE] = {9, 0, 10, 20};
    const int places[SIZE] = {0, 100, 200, 300};
    MPI_Scatterv(out, counts, places, MPI_INT, in, counts[rank], MPI_INT, 0, MPI_COMM_WORLD);

    MPI_Comm line;
    MPI_Request request;
    MPI_Cart_create(MPI_COMM_WORLD, 1, (int[]){SIZE}, (int[]){0}, 0, &line);
    MPI_Ineighbor_allgather(out, 50, MPI_INT, in, 50, MPI_INT, line, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Comm_free(&line);
}

int main(void)
{
    MPI_Comm reversed;
    MPI_Init(0, 0);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    next = (rank + 1) % SIZE;
    previous = (rank + SIZE - 1) % SIZE;
    MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &reversed);
    send_round_a_ring();
    send_in_another_order(reversed);
    use_a_window(reversed);
    run_collectives();
    MPI_Comm_free(&reversed);
    return MPI_Finalize();
}
