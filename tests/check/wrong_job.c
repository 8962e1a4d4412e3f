/* Wrong programs, of which the argument picks one. test_check.py runs them. */
#include "check.h"

#include <string.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE

/* NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker) */
static int rank, size, in[64], out[64];
static MPI_Request request;

static void kind(void)
{
    if (rank == 2)
        MPI_Barrier(WORLD); /* barrier */
    else
        MPI_Bcast(in, 1, MPI_INT, 0, WORLD); /* bcast */
}

static void blocking_and_not(void)
{
    if (rank)
        MPI_Ibarrier(WORLD, &request);
    else
        MPI_Barrier(WORLD);
    MPI_Wait(&request, IGNORE);
}

static void skipped_collective(void)
{
    if (rank == 0)
        MPI_Bcast(out, 1, MPI_INT, 0, WORLD);
}

static void skipped_constructor(void)
{
    MPI_Comm copy;
    if (rank == 0)
        MPI_Comm_dup(WORLD, &copy);
    MPI_Barrier(WORLD);
}

static void root(void)
{
    MPI_Comm reversed;
    MPI_Comm_split(WORLD, 0, -rank, &reversed); /* split */
    MPI_Bcast(in, 1, MPI_INT, rank, reversed);
}

static void root_across(void)
{
    MPI_Comm across;
    MPI_Intercomm_create(MPI_COMM_SELF, 0, WORLD, 1 - rank, 0, &across);
    MPI_Bcast(in, 1, MPI_INT, MPI_ROOT, across);
}

static void operation(void)
{
    MPI_Iallreduce(out, in, 1, MPI_INT, rank ? MPI_MAX : MPI_SUM, WORLD, &request);
    MPI_Wait(&request, IGNORE);
}

static void count(void)
{
    MPI_Allreduce_init(out, in, rank ? 3 : 4, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL, &request);
}

static void one_of_the_counts(void)
{
    MPI_Gatherv(out, 2, MPI_INT, in, (int[]){2, 2, 3}, (int[]){0, 2, 4}, MPI_INT, 0, WORLD);
}

static void collective_type(void)
{
    MPI_Bcast(in, 2, rank ? MPI_FLOAT : MPI_INT, 0, WORLD);
}

static void neighbor_count(void)
{
    MPI_Comm line;
    MPI_Cart_create(WORLD, 1, &size, (int[]){0}, 0, &line);
    MPI_Neighbor_allgather(out, 1 + rank, MPI_INT, in, 1 + rank, MPI_INT, line);
}

static void message_type(void)
{
    if (rank == 0)
        MPI_Send(out, 4, MPI_INT, 1, 7, WORLD); /* send */
    else
        MPI_Recv(in, 2, MPI_DOUBLE, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, IGNORE); /* receive */
}

static void field_order(void)
{
    MPI_Datatype fields[] = {MPI_INT, MPI_FLOAT, MPI_INT}, pair;
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 4}, fields + rank, &pair);
    MPI_Type_commit(&pair);
    if (rank == 0)
        MPI_Send_init(out, 1, pair, 1, 7, WORLD, &request);
    else
        MPI_Recv_init(in, 1, pair, 0, 7, WORLD, &request);
    MPI_Start(&request);
    MPI_Wait(&request, IGNORE);
}

static void truncation(void)
{
    if (rank == 0)
        MPI_Send(out, 4, MPI_INT, 1, 7, WORLD);
    else
        MPI_Recv(in, 3, MPI_INT, 0, 7, WORLD, IGNORE);
}

static void unreceived(void)
{
    for (int i = 0; rank && i < 3; i++)
        MPI_Send(out, 1, MPI_INT, 0, 7, WORLD); /* unreceived */
}

static void unreceived_buffered(void)
{
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    MPI_Bsend(out, 2, MPI_INT, 1 - rank, 7, WORLD);
}

static void unreceived_probed(void)
{
    MPI_Message message;
    if (rank == 0)
        MPI_Send(out, 1, MPI_INT, 1, 7, WORLD);
    else
        MPI_Mprobe(0, 7, WORLD, &message, IGNORE);
}

static void lost_request(void)
{
    if (rank == 0)
        MPI_Isend(out, 1, MPI_INT, 1, 7, WORLD, &request); /* lost */
    else
        MPI_Recv(in, 1, MPI_INT, 0, 7, WORLD, IGNORE);
}

static void open_file(void)
{
    MPI_File file;
    MPI_File_open(WORLD, "unclosed", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
}

static void leaks(void)
{
    MPI_Datatype type;
    MPI_Comm copy;
    for (int i = 0; i < 5; i++)
        MPI_Type_contiguous(2, MPI_INT, &type); /* leak */
    MPI_Comm_dup(WORLD, &copy);
}

static void bytes(void)
{
    MPI_Sendrecv(out, 1, MPI_INT, 0, 7, in, 4, MPI_BYTE, 0, 7, WORLD, IGNORE);
}

static void both_send(void)
{
    MPI_Send(out, 1, MPI_INT, 1 - rank, 7, WORLD); /* both */
    MPI_Recv(in, 1, MPI_INT, 1 - rank, 7, WORLD, IGNORE);
}

static void leaves_early(void)
{
    if (rank == 1)
        MPI_Recv(in, 1, MPI_INT, 0, 7, WORLD, IGNORE);
    MPI_Bcast(in, 1, MPI_INT, 0, WORLD);
    if (rank == 0)
        MPI_Send(out, 1, MPI_INT, 1, 7, WORLD);
}
/* NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker) */

int main(int argc, char **argv)
{
#define PROGRAM(name) \
    {                 \
#name, name   \
    }
    static const struct {
        const char *name;
        void (*run)(void);
    } programs[] = {
        PROGRAM(kind),
        PROGRAM(blocking_and_not),
        PROGRAM(skipped_collective),
        PROGRAM(skipped_constructor),
        PROGRAM(root),
        PROGRAM(root_across),
        PROGRAM(operation),
        PROGRAM(count),
        PROGRAM(one_of_the_counts),
        PROGRAM(collective_type),
        PROGRAM(neighbor_count),
        PROGRAM(message_type),
        PROGRAM(field_order),
        PROGRAM(truncation),
        PROGRAM(unreceived),
        PROGRAM(unreceived_buffered),
        PROGRAM(unreceived_probed),
        PROGRAM(lost_request),
        PROGRAM(open_file),
        PROGRAM(leaks),
        PROGRAM(bytes),
        PROGRAM(both_send),
        PROGRAM(leaves_early),
    };
    MPI_Init(&argc, &argv);
    rank = rank_in(WORLD);
    size = size_of(WORLD);
    request = MPI_REQUEST_NULL;
    for (size_t i = 0; i < sizeof programs / sizeof *programs; i++)
        if (strcmp(argv[1], programs[i].name) == 0)
            programs[i].run();
    return MPI_Finalize();
}
