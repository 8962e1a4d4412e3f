/* Right programs that look like wrong ones. */
// run: 3 WEFT_CHECK=on
// run: 4 WEFT_CHECK=on WEFT_TRANSPORTS=tcp WEFT_EAGER_LIMIT=64
// run: 3 WEFT_CHECK=on WEFT_CHECK_CONTINUE=on
// silent
#include "check.h"

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE

static int rank, size, next, previous;

static int count_in(MPI_Status *status, MPI_Datatype type)
{
    int count = -1;
    MPI_Get_count(status, type, &count);
    return count;
}

static void signatures_that_agree(void)
{
    int out[4] = {1, 2, 3, rank}, in[8] = {0};
    MPI_Datatype strided;
    MPI_Status status;
    MPI_Type_vector(2, 1, 3, MPI_INT, &strided);
    MPI_Type_commit(&strided);
    MPI_Sendrecv(out, 1, strided, next, 0, in, 8, MPI_INT, previous, 0, WORLD, &status);
    CHECK(count_in(&status, MPI_INT) == 2 && in[0] == 1 && in[1] == previous);
    MPI_Sendrecv(out, 1, MPI_2INT, next, 0, in, 2, strided, previous, 0, WORLD, IGNORE);
    CHECK_EQUAL(in[3], 2);
    MPI_Sendrecv(out, 0, MPI_DOUBLE, next, 0, in, 1, MPI_INT, previous, 0, WORLD, &status);
    CHECK_EQUAL(count_in(&status, MPI_INT), 0);
    MPI_Sendrecv(out, 4, MPI_INT, next, 0, in, sizeof in, MPI_PACKED, previous, 0, WORLD, &status);
    CHECK_EQUAL(count_in(&status, MPI_PACKED), sizeof out);
    MPI_Bcast(rank ? in : out, rank ? 2 : 1, rank ? MPI_INT : strided, 0, WORLD);
    CHECK(rank == 0 || (in[0] == 1 && in[1] == 0));
    MPI_Type_free(&strided);
}

static void probes_see_only_the_data(void)
{
    int out[3] = {rank, rank, rank}, in[3];
    MPI_Request request;
    MPI_Message message;
    MPI_Status status;
    MPI_Isend(out, 3, MPI_INT, next, 5, WORLD, &request);
    MPI_Probe(previous, MPI_ANY_TAG, WORLD, &status);
    CHECK_EQUAL(count_in(&status, MPI_INT), 3);
    MPI_Mprobe(previous, 5, WORLD, &message, &status);
    CHECK_EQUAL(count_in(&status, MPI_INT), 3);
    MPI_Mrecv(in, 3, MPI_INT, &message, &status);
    CHECK(count_in(&status, MPI_INT) == 3 && status.MPI_SOURCE == previous && in[2] == previous);
    MPI_Wait(&request, IGNORE);
    MPI_Mprobe(MPI_PROC_NULL, 5, WORLD, &message, &status);
    MPI_Mrecv(in, 3, MPI_INT, &message, &status);
    CHECK(count_in(&status, MPI_INT) == 0 && status.MPI_SOURCE == MPI_PROC_NULL);
}

static void buffered_sends_do_not_wait(void)
{
    char room[sizeof(int) + MPI_BSEND_OVERHEAD];
    int in = -1, bytes = 0;
    MPI_Buffer_attach(room, sizeof room);
    MPI_Bsend(&rank, 1, MPI_INT, next, 0, WORLD);
    MPI_Recv(&in, 1, MPI_INT, previous, 0, WORLD, IGNORE);
    CHECK_EQUAL(in, previous);
    MPI_Buffer_detach(&(void *){NULL}, &bytes);
}

static void arguments_that_do_not_matter(void)
{
    int all[16] = {0}, sum = rank;
    MPI_Gather(rank ? &rank : MPI_IN_PLACE, rank ? 1 : 9, MPI_INT, all, rank ? 7 : 1,
               rank ? MPI_DOUBLE : MPI_INT, 0, WORLD);
    CHECK(rank || all[size - 1] == size - 1);
    if (rank)
        MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, WORLD);
    else
        MPI_Allreduce_c(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, WORLD);
    CHECK_EQUAL(sum, size * (size - 1) / 2);
}

static void between_groups(void)
{
    MPI_Comm half, across;
    MPI_Comm_split(WORLD, rank % 2, 0, &half);
    MPI_Intercomm_create(half, 0, WORLD, 1 - rank % 2, 0, &across);
    int value = rank + 10, in[16];
    MPI_Bcast(&value, 1, MPI_INT, rank % 2 ? 1 : rank == 2 ? MPI_ROOT : MPI_PROC_NULL, across);
    CHECK_EQUAL(value, rank % 2 ? 12 : rank + 10);
    MPI_Allgather((int[]){7, 7}, 1 + rank % 2, MPI_INT, in, 2 - rank % 2, MPI_INT, across);
    CHECK_EQUAL(in[1], 7);
    MPI_Comm_free(&across);
    MPI_Comm_free(&half);
}

/* NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker) */
static void requests_that_are_not_waited_for(void)
{
    MPI_Request request;
    int in = -1;
    MPI_Irecv(&in, 1, MPI_INT, previous, 8, WORLD, &request);
    MPI_Cancel(&request);
    MPI_Request_free(&request);
    MPI_Isend(&rank, 1, MPI_INT, next, 9, WORLD, &request);
    MPI_Request_free(&request);
    MPI_Recv(&in, 1, MPI_INT, previous, 9, WORLD, IGNORE);
    CHECK_EQUAL(in, previous);
    /* Its receiver may be in MPI_Finalize by now. */
    MPI_Isend(&rank, 1, MPI_INT, next, 10, WORLD, &request);
    MPI_Cancel(&request);
    MPI_Wait(&request, IGNORE);
}
/* NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker) */

int main(void)
{
    MPI_Init(NULL, NULL);
    rank = rank_in(WORLD);
    size = size_of(WORLD);
    next = (rank + 1) % size;
    previous = (rank + size - 1) % size;
    signatures_that_agree();
    probes_see_only_the_data();
    buffered_sends_do_not_wait();
    arguments_that_do_not_matter();
    between_groups();
    requests_that_are_not_waited_for();
    return MPI_Finalize();
}
