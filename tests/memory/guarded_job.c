/* Ranks whose /proc/PID/fd is closed to each other still share memory. GUARD says how a rank closes
 * it after MPI_Init, and test_containers.py has the ways that apply from the start. */
// run: 3 GUARD=undumpable
// run: 3 GUARD=user
// silent
#include "message/support.h"

#include <sys/prctl.h>
#include <unistd.h>

enum { BYTES = MIB, NOBODY = 65534, SKIPPED = 77 };

static void guard(const char *how, int rank)
{
    bool drops_root = geteuid() == 0 && setuid(NOBODY - (strcmp(how, "user") ? 0 : rank)) == 0;
    if (!strcmp(how, "user") && !drops_root) {
        MPI_Finalize();
        exit(SKIPPED);
    }
    CHECK_EQUAL(prctl(PR_SET_DUMPABLE, 0), 0);
}

static void pass_round_the_ring(char *out, int rank, int size)
{
    static char in[BYTES];
    int before = (rank + size - 1) % size;
    write_pattern(out, BYTES, (uint64_t)rank);
    OK(MPI_Sendrecv(out, BYTES, MPI_BYTE, (rank + 1) % size, 0, in, BYTES, MPI_BYTE, before, 0,
                    WORLD, MPI_STATUS_IGNORE));
    CHECK_PATTERN(in, BYTES, (uint64_t)before);
}

int main(void)
{
    static char ordinary[BYTES];
    int rank = start_mpi(MPI_THREAD_SINGLE), size = size_of(WORLD);
    const char *how = getenv("GUARD");
    struct watch on_boards = watch_counter("collectives_shared");
    if (how)
        guard(how, rank);

    char *shared = NULL;
    MPI_Win window;
    pass_round_the_ring(ordinary, rank, size);
    OK(MPI_Win_allocate_shared(BYTES, 1, MPI_INFO_NULL, WORLD, (void *)&shared, &window));
    pass_round_the_ring(shared, rank, size);
    OK(MPI_Win_fence(0, window));
    CHECK_PATTERN(shared - (size_t)rank * BYTES, BYTES, 0);
    OK(MPI_Win_free(&window));
    for (int i = 0, sum = 0; i < 8; i++) {
        OK(MPI_Allreduce(&i, &sum, 1, MPI_INT, MPI_SUM, WORLD));
        CHECK_EQUAL(sum, i * size);
    }
    CHECK(end_watch(on_boards) > 0);
    OK(MPI_Finalize());
    _exit(0); /* a leak checker cannot trace a process that is not dumpable */
}
