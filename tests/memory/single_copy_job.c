/* Messages and windows from every corner of the address space. With XPMEM they go through the
 * attach cache, and tests/cluster/on_xpmem.py checks that by the counters. */
// run: 2 WEFT_SINGLE_COPY=on
#include "check.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { ALIGNMENT = 2 << 20, LENGTH = 96 << 10, SPREAD = 6 };

static int rank;

static char *map_at(void *place, size_t length, int flags)
{
    return mmap(place, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
}

static void fill(char *bytes, size_t length, int seed)
{
    for (size_t i = 0; i < length; i++)
        bytes[i] = (char)(i / 251 + i + (size_t)seed);
}

/* From rank 0's `bytes`, as they are. */
static void pass(const char *bytes, size_t length, int seed)
{
    static char got[LENGTH], expected[LENGTH];
    if (rank == 0) {
        MPI_Send(bytes, (int)length, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
        return;
    }
    fill(expected, length, seed);
    MPI_Recv(got, (int)length, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CHECK(memcmp(got, expected, length) == 0);
}

static void fill_and_pass(char *bytes, int seed)
{
    fill(bytes, LENGTH, seed);
    pass(bytes, LENGTH, seed);
}

/* Nothing is mapped beside a buffer, though the range around it is attached. */
static void from_around_boundaries(void)
{
    char *area = map_at(NULL, (SPREAD + 2) * (size_t)ALIGNMENT, 0);
    CHECK(area != MAP_FAILED);
    munmap(area, (SPREAD + 2) * (size_t)ALIGNMENT);
    char *boundary = area + ALIGNMENT + -(uintptr_t)area % ALIGNMENT;
    static const int shifts[] = {-LENGTH, 0, -LENGTH / 3 * 2};
    for (int round = 0; round < 3 * SPREAD; round++) {
        char *place = boundary + (size_t)(round / 3) * ALIGNMENT + shifts[round % 3];
        char *bytes = map_at(place, LENGTH, MAP_FIXED_NOREPLACE);
        bytes = bytes == MAP_FAILED ? map_at(NULL, LENGTH, 0) : bytes;
        fill_and_pass(bytes, round);
        munmap(bytes, LENGTH);
    }
}

static void from_memory_that_is_replaced(void)
{
    char *bytes = map_at(NULL, LENGTH, 0);
    for (int round = 0; round < 4; round++) {
        fill_and_pass(bytes, 20 + round);
        if (round % 2)
            CHECK_EQUAL(madvise(bytes, LENGTH, MADV_DONTNEED), 0);
        else
            CHECK(map_at(bytes, LENGTH, MAP_FIXED) == bytes);
    }
    fill(bytes, LENGTH, 30);
    CHECK_EQUAL(mprotect(bytes, LENGTH, PROT_READ), 0);
    pass(bytes, LENGTH, 30);
    munmap(bytes, LENGTH);
    for (int round = 0; round < 3; round++) {
        bytes = malloc(ALIGNMENT);
        fill_and_pass(bytes + 1, 40 + round);
        free(bytes);
    }
}

/* Where the stack is not there itself. Elsewhere than on x86-64 this is just a high address. */
static void from_the_top_of_the_address_space(void)
{
    char on_stack[LENGTH];
    char *bytes =
        map_at((void *)((UINT64_C(1) << 47) - 4096 - LENGTH), LENGTH, MAP_FIXED_NOREPLACE);
    fill_and_pass(bytes == MAP_FAILED ? on_stack : bytes, 50);
    fill_and_pass(on_stack, 51);
    if (bytes != MAP_FAILED)
        munmap(bytes, LENGTH);
}

/* A fork leaves the parent's pages to be copied when written, by whichever process writes. */
static void window_across_a_fork(void)
{
    int *words = (int *)map_at(NULL, LENGTH, 0);
    MPI_Win window;
    MPI_Win_create(words, LENGTH, sizeof *words, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    for (int round = 1; round <= 3; round++) {
        int waiting[2], status = 0;
        CHECK_EQUAL(pipe(waiting), 0);
        pid_t child = fork();
        if (!child) {
            close(waiting[1]);
            _exit(read(waiting[0], &status, 1) != 0 || words[0] != round - 1);
        }
        words[1] = round;
        MPI_Win_fence(0, window);
        MPI_Put(&round, 1, MPI_INT, !rank, 0, 1, MPI_INT, window);
        MPI_Win_fence(0, window);
        CHECK_EQUAL(words[0], round);
        close(waiting[0]);
        close(waiting[1]);
        CHECK(waitpid(child, &status, 0) == child && status == 0);
    }
    /* The program could not pass such a mapping on, as it can shareable memory. */
    MPI_Aint size = 1;
    void *base = NULL;
    MPI_Win_shared_query(window, !rank, &size, &(int){0}, &base);
    CHECK_EQUAL(size, 0);
    MPI_Win_free(&window);
    munmap(words, LENGTH);
}

int main(void)
{
    MPI_Init(NULL, NULL);
    rank = rank_in(MPI_COMM_WORLD);
    from_around_boundaries();
    from_memory_that_is_replaced();
    from_the_top_of_the_address_space();
    window_across_a_fork();
    return MPI_Finalize();
}
