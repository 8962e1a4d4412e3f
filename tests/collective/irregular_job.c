/* Gatherv and scatterv among so many ranks that blocks travel in headers and bundles. */
// run: 67
#include "check.h"
#include "random.h"

#include <string.h>

enum { MOST_RANKS = 300, ROOM = 2100, UNTOUCHED = -1 };

static int rank, size, counts[MOST_RANKS], rooms[MOST_RANKS], starts[MOST_RANKS];
static int all[MOST_RANKS * ROOM], mine[2 * ROOM];

static int value(int owner, int index, int pass)
{
    return index < counts[owner] ? (pass * MOST_RANKS + owner) * ROOM + index : UNTOUCHED;
}

/* A header holds 30 integers, and a bundle blocks of up to 2,047. Blocks lie in reverse order. */
static void draw_counts(uint64_t seed)
{
    static const int choices[] = {0, 1, 7, 29, 30, 31, 500, 2047, 2048, ROOM};
    for (int i = 0; i < size; i++) {
        counts[i] = choices[random_next(&seed) % (sizeof choices / sizeof *choices)];
        rooms[i] = random_next(&seed) % 2 ? counts[i] : ROOM; /* programs often offer more */
        starts[i] = (size - 1 - i) * ROOM;
    }
}

static void there_and_back(int root)
{
    MPI_Request gather, scatter;
    MPI_Datatype every_other, one;
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &every_other);
    MPI_Type_commit(&every_other);
    MPI_Type_dup(MPI_INT, &one);
    MPI_Gatherv_init(mine, counts[rank], every_other, all, rooms, starts, one, root, MPI_COMM_WORLD,
                     MPI_INFO_NULL, &gather);
    MPI_Scatterv_init(all, counts, starts, MPI_INT, mine, rooms[rank], every_other, root,
                      MPI_COMM_WORLD, MPI_INFO_NULL, &scatter);
    MPI_Type_free(&every_other); /* before the steps that use them are planned */
    MPI_Type_free(&one);
    for (int pass = 0; pass < 2; pass++) {
        memset(all, UNTOUCHED, sizeof all);
        for (int i = 0; i < 2 * ROOM; i++)
            mine[i] = value(rank, i / 2, pass);
        MPI_Start(&gather);
        MPI_Wait(&gather, MPI_STATUS_IGNORE); // NOLINT(clang-analyzer-optin.mpi.MPI-Checker)
        for (int i = 0; rank == root && i < size * ROOM; i++)
            CHECK_EQUAL(all[i], value(size - 1 - i / ROOM, i % ROOM, pass));
        memset(mine, UNTOUCHED, sizeof mine);
        MPI_Start(&scatter);
        MPI_Wait(&scatter, MPI_STATUS_IGNORE); // NOLINT(clang-analyzer-optin.mpi.MPI-Checker)
        for (int i = 0; i < 2 * ROOM; i++)
            CHECK_EQUAL(mine[i], i % 2 ? UNTOUCHED : value(rank, i / 2, pass));
    }
    MPI_Request_free(&gather);
    MPI_Request_free(&scatter);
}

static void too_little_room(int count)
{
    for (int i = 0; i < size; i++)
        counts[i] = count;
    int room = rank == 5 ? 1 : count;
    CHECK_ERROR(MPI_Scatterv(all, counts, starts, MPI_INT, mine, room, MPI_INT, 0, MPI_COMM_WORLD),
                rank == 5 ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
    counts[5] = 1;
    CHECK_ERROR(MPI_Gatherv(mine, count, MPI_INT, all, counts, starts, MPI_INT, 0, MPI_COMM_WORLD),
                rank == 0 ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int root = 0; root < size; root += size / 2) {
        draw_counts((uint64_t)root + 1);
        there_and_back(root);
    }
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    too_little_room(2);
    too_little_room(500);
    too_little_room(ROOM);
    return MPI_Finalize();
}
