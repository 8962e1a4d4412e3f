/* Neighbourhood collectives on grids of many shapes, against a naive model. Blocks are on either
 * side of what a board carries. And scans, which must give the same bits with a board as before it.
 */
// run: 2
// run: 6
#include "check.h"
#include "random.h"

#include <stdbool.h>
#include <string.h>

// NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): it knows few of the calls that make requests

enum { DIMENSIONS = 3, FACES = 2 * DIMENSIONS, ROOM = 6000, UNTOUCHED = -1, CALLS = 16 };

static int rank, size;
static int out[FACES * ROOM], in[FACES * ROOM];

static int draw_count(uint64_t seed)
{
    return (int)random_below(&seed, (int[]){3, 40, 600, ROOM}[random_below(&seed, 4)]);
}

static int word(uint64_t salt, int from, int face, int index)
{
    return (int)(salt % 1000) + 1000 * (from + size * (face + FACES * index));
}

static void exchange(MPI_Comm grid, const int neighbors[static FACES], uint64_t salt)
{
    bool personal = salt & 1, irregular = salt & 2, persistent = salt & 4;
    int sent[FACES], received[FACES], rooms[FACES], starts[FACES];
    for (int face = 0; face < FACES; face++) {
        int own = rank * FACES + (personal ? face : 0);
        int theirs = neighbors[face] * FACES + (personal ? face ^ 1 : 0);
        sent[face] = draw_count(salt + (uint64_t)(irregular ? own : 0));
        received[face] = draw_count(salt + (uint64_t)(irregular ? theirs : 0));
        rooms[face] = irregular && salt & 8 ? ROOM : received[face];
        starts[face] = face * (irregular ? ROOM : sent[0]);
    }
    MPI_Request request = MPI_REQUEST_NULL;
    if (personal && irregular && persistent)
        MPI_Neighbor_alltoallv_init(out, sent, starts, MPI_INT, in, rooms, starts, MPI_INT, grid,
                                    MPI_INFO_NULL, &request);
    for (int passes = request == MPI_REQUEST_NULL ? 1 : 6; passes--; salt++) {
        memset(in, UNTOUCHED, sizeof in);
        for (int face = 0; face < FACES; face++)
            for (int i = 0; i < sent[face]; i++)
                out[starts[face] + i] = word(salt, rank, face, i);
        if (request != MPI_REQUEST_NULL)
            MPI_Start(&request);
        else if (personal && irregular)
            MPI_Neighbor_alltoallv(out, sent, starts, MPI_INT, in, rooms, starts, MPI_INT, grid);
        else if (personal)
            MPI_Neighbor_alltoall(out, sent[0], MPI_INT, in, sent[0], MPI_INT, grid);
        else if (irregular)
            MPI_Ineighbor_allgatherv(out, sent[0], MPI_INT, in, rooms, starts, MPI_INT, grid,
                                     &request);
        else
            MPI_Ineighbor_allgather(out, sent[0], MPI_INT, in, sent[0], MPI_INT, grid, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        for (int face = 0; face < FACES; face++)
            for (int i = 0; i < rooms[face]; i++)
                CHECK_EQUAL(in[starts[face] + i],
                            neighbors[face] == MPI_PROC_NULL || i >= received[face]
                                ? UNTOUCHED
                                : word(salt, neighbors[face], personal ? face ^ 1 : 0, i));
    }
    if (request != MPI_REQUEST_NULL)
        MPI_Request_free(&request);
}

static void exchange_on_grid(int shape, uint64_t *seed)
{
    int extents[DIMENSIONS] = {0, shape % 2, 1}, neighbors[FACES];
    MPI_Comm grid;
    MPI_Dims_create(size, DIMENSIONS, extents);
    MPI_Cart_create(MPI_COMM_WORLD, DIMENSIONS, extents, (int[]){shape & 2, shape & 4, shape % 3},
                    false, &grid);
    for (int face = 0; face < FACES; face += 2)
        MPI_Cart_shift(grid, face / 2, 1, &neighbors[face], &neighbors[face + 1]);
    for (int call = 0; call < CALLS; call++)
        exchange(grid, neighbors, random_next(seed));
    MPI_Comm_free(&grid);
}

static void scans_have_the_same_bits_on_a_board(void)
{
    enum { TERMS = 50 };
    double terms[TERMS];
    uint64_t seed = (uint64_t)rank, sums[6][TERMS] = {0};
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    for (int i = 0; i < TERMS; i++)
        terms[i] = (double)(int64_t)random_next(&seed) / (double)(1 << random_below(&seed, 30)) / 3;
    for (int call = 0; call < 6; call++)
        (call % 2 ? MPI_Exscan : MPI_Scan)(terms, sums[call], TERMS, MPI_DOUBLE, MPI_SUM, comm);
    CHECK(!memcmp(sums, sums + 4, 2 * sizeof *sums));
    MPI_Comm_free(&comm);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    rank = rank_in(MPI_COMM_WORLD);
    size = size_of(MPI_COMM_WORLD);
    uint64_t seed = 1;
    for (int shape = 0; shape < 8; shape++)
        exchange_on_grid(shape, &seed);
    scans_have_the_same_bits_on_a_board();
    return MPI_Finalize();
}

// NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker)
