/* Legal counts whose bytes pass 2^31 and 2^32. To need little memory, a buffer is one small file
 * mapped over and over, with private pages only around the sparse words that are checked. */
// run: 2
#include "message/support.h"

#include <sys/mman.h>
#include <unistd.h>

/* The step between marks is odd, so that an offset cut to 32 bits misses them all. */
static const int64_t WORDS = (INT64_C(1) << 29) + 1000, STEP = (INT64_C(1) << 23) + 1;

static int rank;
static int64_t *words;

static void map_buffer(void)
{
    enum { TILE = 2 * MIB };
    size_t bytes = (WORDS * 8 / TILE + 1) * TILE;
    int file = memfd_create("tile", 0);
    CHECK(file >= 0 && ftruncate(file, TILE) == 0);
    words = mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(words != MAP_FAILED);
    for (size_t offset = 0; offset < bytes; offset += TILE)
        CHECK(mmap((char *)words + offset, TILE, PROT_READ | PROT_WRITE,
                   MAP_SHARED | MAP_FIXED | MAP_POPULATE, file, 0) != MAP_FAILED);
    close(file);
}

static void set_apart(int64_t *word, int64_t value)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    CHECK(mmap((char *)word - (uintptr_t)word % page, page, PROT_READ | PROT_WRITE,
               MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED);
    *word = value;
}

/* The receiver's marks start as zeroes. */
static void mark(int64_t *first, int64_t count, int64_t seed)
{
    for (int64_t i = count - 1; i >= 0; i -= STEP)
        set_apart(&first[i], rank == 0 ? i + seed : 0);
}

static void check_marks(const int64_t *first, int64_t count, int64_t seed)
{
    for (int64_t i = count - 1; i >= 0; i -= STEP)
        CHECK_EQUAL(first[i], i + seed);
}

static void check_counts(const MPI_Status *status, int64_t count)
{
    int narrow = 0;
    CHECK_EQUAL(bytes_in(status), count * 8);
    OK(MPI_Get_count(status, MPI_INT64_T, &narrow));
    CHECK_EQUAL(narrow, count);
    OK(MPI_Get_count(status, MPI_BYTE, &narrow));
    CHECK_EQUAL(narrow, MPI_UNDEFINED);
}

/* An int count of wide elements on one side, and a large count of bytes on the other. */
static void past_four_gibibytes(void)
{
    MPI_Status status;
    mark(words, WORDS, 1);
    if (rank == 0) {
        OK(MPI_Send(words, (int)WORDS, MPI_INT64_T, 1, 0, WORLD));
        return;
    }
    OK(MPI_Probe(0, 0, WORLD, &status));
    check_counts(&status, WORDS);
    OK(MPI_Recv_c(words, WORDS * 8, MPI_BYTE, 0, 0, WORLD, &status));
    check_counts(&status, WORDS);
    check_marks(words, WORDS, 1);
}

/* The receiver's type swaps two parts, so that the message is unpacked at large offsets. */
static void past_two_gibibytes_with_a_layout(void)
{
    int64_t count = WORDS / 2;
    MPI_Request request;
    MPI_Status status;
    MPI_Datatype swapped;
    OK(MPI_Type_indexed_c(2, (MPI_Count[]){count - 1, 1}, (MPI_Count[]){1, 0}, MPI_INT64_T,
                          &swapped));
    OK(MPI_Type_commit(&swapped));
    set_apart(&words[rank == 0 ? count - 1 : 0], 0);
    mark(words + rank, count - 1, 2);
    if (rank == 0) {
        words[count - 1] = -1;
        OK(MPI_Isend_c(words, count * 8, MPI_BYTE, 1, 0, WORLD, &request));
    } else {
        OK(MPI_Irecv(words, 1, swapped, 0, 0, WORLD, &request));
    }
    OK(MPI_Wait(&request, &status));
    if (rank == 1) {
        check_counts(&status, count);
        CHECK_EQUAL(words[0], -1);
        check_marks(words + 1, count - 1, 2);
    }
    OK(MPI_Type_free(&swapped));
}

int main(void)
{
    rank = start_mpi(MPI_THREAD_SINGLE);
    map_buffer();
    past_four_gibibytes();
    past_two_gibibytes_with_a_layout();
    return MPI_Finalize();
}
