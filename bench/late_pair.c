/* Do two ranks that become busy late get the fast path? In late_pair, all other ranks talk to
 * ranks 0 and 1 first. */
// job: early_pair 24 alone
// job: late_pair 24 alone
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "harness.h"

#include <sched.h>

enum { WINDOW = 256, GREETINGS = 100 };

static void take_own_core(void)
{
    cpu_set_t allowed, own;
    sched_getaffinity(0, sizeof allowed, &allowed);
    CPU_ZERO(&own);
    for (int core = 0, seen = 0; core < CPU_SETSIZE; core++)
        if (CPU_ISSET(core, &allowed) && seen++ == rank)
            CPU_SET(core, &own);
    sched_setaffinity(0, sizeof own, &own);
}

static double best_stream(void)
{
    long words[WINDOW] = {0};
    MPI_Request requests[WINDOW];
    double best = 1, deadline = MPI_Wtime() + 1;
    for (int more = 1; more;) {
        double started = MPI_Wtime();
        for (int i = 0; i < WINDOW; i++)
            if (rank)
                MPI_Irecv(&words[i], 1, MPI_LONG, 0, 1, WORLD, &requests[i]);
            else
                MPI_Isend(&words[i], 1, MPI_LONG, 1, 1, WORLD, &requests[i]);
        MPI_Waitall(WINDOW, requests, MPI_STATUSES_IGNORE);
        more = started < deadline;
        if (rank)
            MPI_Send(&more, 1, MPI_INT, 0, 2, WORLD);
        else
            MPI_Recv(&more, 1, MPI_INT, 1, 2, WORLD, MPI_STATUS_IGNORE);
        double seconds = (MPI_Wtime() - started) / WINDOW;
        best = seconds < best ? seconds : best;
    }
    return best;
}

int main(int argc, char **argv)
{
    begin(argc > 1 ? argv[1] : "early_pair", MPI_THREAD_SINGLE);
    int greeting = 0, is_late = strcmp(running, "late_pair") == 0;
    for (int i = 0; is_late && i < GREETINGS * (rank < 2 ? size - 2 : 2); i++)
        if (rank < 2)
            MPI_Recv(&greeting, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, MPI_STATUS_IGNORE);
        else
            MPI_Send(&greeting, 1, MPI_INT, i % 2, 0, WORLD);
    if (rank < 2) {
        take_own_core();
        double seconds = best_stream();
        if (rank == 0)
            printf("%s_stream_8B %.4f\n", running, seconds * 1e6);
    } else {
        sleep(2);
    }
    return end();
}
