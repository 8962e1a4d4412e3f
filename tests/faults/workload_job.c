/* A short job that uses messages, collectives and windows and checks each result. The rank that
 * VICTIM names takes that name for inject.c, and dies after KILL_MICROSECONDS if that is set. */
#include "check.h"

#include <signal.h>
#include <sys/prctl.h>
#include <time.h>

enum { LONG_COUNT = 100000 };

static int rank, size, next, previous;
static int sent[LONG_COUNT], received[LONG_COUNT];

static long variable(const char *name, long fallback)
{
    return getenv(name) ? strtol(getenv(name), NULL, 10) : fallback;
}

static void become_victim(void)
{
    prctl(PR_SET_NAME, "victim");
    long delay = variable("KILL_MICROSECONDS", 0);
    struct sigevent death = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    struct itimerspec when = {.it_value = {delay / 1000000, delay % 1000000 * 1000}};
    timer_t timer;
    if (delay)
        CHECK(!timer_create(CLOCK_MONOTONIC, &death, &timer) &&
              !timer_settime(timer, 0, &when, NULL));
}

/* For test_other_user.py, until the input ends. */
static void pause_once(void)
{
    if (rank != 0 || !getenv("PAUSE") || feof(stdin))
        return;
    puts(getenv("WEFT_JOB_SOCKET"));
    fflush(stdout);
    CHECK_EQUAL(getchar(), EOF);
}

static void expect(const int *values, int count, int factor, int offset)
{
    for (int i = 0; i < count; i++)
        CHECK_EQUAL(values[i], factor * i + offset);
}

static void use_messages(int count)
{
    MPI_Sendrecv(sent, count, MPI_INT, next, 0, received, count, MPI_INT, previous, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    expect(received, count, 1, previous);
}

static void use_collectives(int count)
{
    MPI_Comm reversed;
    MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &reversed);
    MPI_Allreduce(sent, received, count, MPI_INT, MPI_SUM, reversed);
    expect(received, count, size, size * (size - 1) / 2);
    MPI_Bcast(rank == size - 1 ? sent : received, count, MPI_INT, 0, reversed);
    expect(rank == size - 1 ? sent : received, count, 1, size - 1);
    MPI_Comm_free(&reversed);
}

static void use_window(MPI_Win window, const int *memory, int count)
{
    pause_once();
    MPI_Win_fence(0, window);
    MPI_Put(sent, count, MPI_INT, next, 0, count, MPI_INT, window);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    expect(memory, count, 1, previous);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
    MPI_Accumulate(sent, count, MPI_INT, 0, 0, count, MPI_INT, MPI_SUM, window);
    MPI_Win_unlock(0, window);
    MPI_Win_free(&window);
}

static void use_windows(int count)
{
    MPI_Win window;
    int *memory = NULL;
    MPI_Aint bytes = count * (MPI_Aint)sizeof(int);
    MPI_Win_allocate(bytes, sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &window);
    use_window(window, memory, count);
    MPI_Win_create(received, bytes, sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    use_window(window, received, count);
    if (rank == 0)
        expect(received, count, size + 1, (size + 2) * (size - 1) / 2);
}

int main(void)
{
    if (variable("VICTIM", -1) == variable("WEFT_JOB_RANK", 0))
        become_victim();
    MPI_Init(NULL, NULL);
    rank = rank_in(MPI_COMM_WORLD);
    size = size_of(MPI_COMM_WORLD);
    next = (rank + 1) % size;
    previous = (rank + size - 1) % size;
    for (int i = 0; i < LONG_COUNT; i++)
        sent[i] = i + rank;
    for (long step = 0; step < 2 * variable("ROUNDS", 1); step++) {
        int count = step % 2 ? LONG_COUNT : 1;
        use_messages(count);
        use_collectives(count);
        use_windows(count);
    }
    MPI_Finalize();
    if (rank == size - 1)
        puts("right");
    return 0;
}
