/* The last rank fails in the way that its argument names, while the others call on it. */
#include "check.h"

#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static const char *way;
static volatile int zero;

static bool is(const char *name)
{
    return strcmp(way, name) == 0;
}

/* NOLINTBEGIN(clang-analyzer-*,misc-no-recursion): these are the faults to be shown */
static int recurse(int depth)
{
    volatile char room[512] = {1};
    return zero ? 0 : recurse(depth + 1) + room[0];
}

static inline __attribute__((always_inline)) void store(int *cells)
{
    cells[3] = 1; /* store */
}

static void go_wrong(void)
{
    int *volatile nowhere = NULL;
    void (*volatile nothing)(void) = NULL;
    if (is("overflow"))
        recurse(0);
    if (is("call"))
        nothing();
    if (is("assert"))
        abort();
    if (is("abort") || is("all_abort"))
        MPI_Abort(MPI_COMM_WORLD, 5);
    if (is("error") || is("early"))
        MPI_Send(NULL, 0, MPI_INT, -5, 0, MPI_COMM_WORLD); /* error */
    if (is("damage")) {
        memset(__builtin_frame_address(0), 0x5a, 16);
        raise(SIGBUS);
    }
    store(nowhere); /* inlined */
}
/* NOLINTEND(clang-analyzer-*,misc-no-recursion) */

static void *solve(void *unused)
{
    go_wrong();
    return unused;
}

static void own_handler(int signal)
{
    _exit(signal);
}

int main(int count, char **arguments)
{
    way = count > 1 ? arguments[1] : "";
    if (is("handled"))
        signal(SIGSEGV, own_handler);
    if (is("early"))
        solve(NULL);
    MPI_Init(&count, &arguments);
    int last = size_of(MPI_COMM_WORLD) - 1;
    if (is("fork")) {
        int status = 0;
        if (fork() == 0)
            solve(NULL);
        wait(&status);
        CHECK(WIFSIGNALED(status));
        return MPI_Finalize();
    }
    if (is("thread") && rank_in(MPI_COMM_WORLD) == last) {
        pthread_t thread;
        pthread_create(&thread, NULL, solve, NULL);
        pthread_join(thread, NULL);
    }
    if (is("abort")) {
        FILE *log = fopen("log", "a");
        fputs("kept\n", log);
    }
    if (is("all_abort") || rank_in(MPI_COMM_WORLD) == last)
        solve(NULL);
    usleep(100000);
    MPI_Ssend(NULL, 0, MPI_INT, last, 0, MPI_COMM_WORLD);
    return MPI_Finalize();
}
