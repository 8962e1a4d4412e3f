/* Counts and displacements whose bytes pass 2^31 and 2^32. The everyday run checks displacements
 * and one broadcast; with an argument it moves such vectors through every kind of algorithm. */
// run: 2
#include "check.h"

#include <stdbool.h>
#include <sys/mman.h>
#include <unistd.h>

enum { TILE = 1 << 22, TILES = 1026, TILE_WORDS = TILE / 8 };
static const int64_t WORDS = (int64_t)TILES * TILE_WORDS;
static const int marked_tiles[] = {0, 511, 512, 1023, 1024, TILES - 1};
enum { MARKS = sizeof marked_tiles / sizeof *marked_tiles };

static int rank, size;

/* Over 4 GiB of addresses on little memory: all tiles but the marked ones are the same. */
static int64_t *map_vector(void)
{
    int file = memfd_create("tile", 0), mark = 0;
    CHECK(file >= 0 && !ftruncate(file, TILE));
    char *base = mmap(NULL, (size_t)WORDS * 8, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    CHECK(base != MAP_FAILED);
    for (int tile = 0; tile < TILES; tile++) {
        if (tile == marked_tiles[mark])
            mark++;
        else
            CHECK(mmap(base + (size_t)tile * TILE, TILE, PROT_READ | PROT_WRITE,
                       MAP_SHARED | MAP_FIXED | MAP_POPULATE, file, 0) != MAP_FAILED);
    }
    close(file);
    return (int64_t *)base;
}

/* Each marked word is its index times `factor`. */
static void visit_marks(int64_t *vector, int64_t factor, bool check)
{
    for (int mark = 0; mark < MARKS; mark++) {
        int64_t first = (int64_t)marked_tiles[mark] * TILE_WORDS;
        for (int64_t i = first; i < first + TILE_WORDS; i++) {
            if (check)
                CHECK_EQUAL(vector[i], i * factor);
            else
                vector[i] = i * factor;
        }
    }
}

static void gather_far_apart(int64_t *vector)
{
    int counts[MARKS], starts[MARKS];
    int64_t mine = rank + 1;
    for (int i = 0; i < size; i++) {
        counts[i] = 1;
        starts[i] = marked_tiles[MARKS - 1 - i] * TILE_WORDS;
    }
    MPI_Allgatherv(&mine, 1, MPI_INT64_T, vector, counts, starts, MPI_INT64_T, MPI_COMM_WORLD);
    for (int i = 0; i < size; i++)
        CHECK_EQUAL(vector[starts[i]], i + 1);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    rank = rank_in(MPI_COMM_WORLD);
    size = size_of(MPI_COMM_WORLD);
    CHECK(size <= MARKS);
    int64_t *vector = map_vector();
    for (int i = 0; i < 4; i++)
        gather_far_apart(vector);

    visit_marks(vector, rank + 1, false);
    MPI_Bcast_c(vector, WORDS * 8, MPI_BYTE, size - 1, MPI_COMM_WORLD);
    visit_marks(vector, size, true);
    if (argc > 1) {
        visit_marks(vector, rank + 1, false);
        MPI_Allreduce(MPI_IN_PLACE, vector, (int)WORDS, MPI_INT64_T, MPI_MIN, MPI_COMM_WORLD);
        visit_marks(vector, 1, true);

        int64_t block = WORDS / size, *other = map_vector();
        CHECK_EQUAL(block * size, WORDS);
        MPI_Allgather_c(vector + rank * block, block * 8, MPI_BYTE, other, block * 8, MPI_BYTE,
                        MPI_COMM_WORLD);
        visit_marks(other, 1, true);
    }
    return MPI_Finalize();
}
