/* Threads that share a window and an epoch, and threads that each lock a target of their own. */
// run: 2
// run: 2 WEFT_DIRECT_WINDOWS=off
#include "window/windows.h"

#include <pthread.h>

enum { THREADS = 3, ROUNDS = 100, WORDS = 300 };

static struct window window;

static void *accumulate(void *argument)
{
    int64_t ones[WORDS], before[WORDS], latest = -1;
    for (int i = 0; i < WORDS; i++)
        ones[i] = 1;
    int target = (rank + 1) % size;
    for (int round = 0; round < ROUNDS; round++) {
        int count = (round + (intptr_t)argument) % 2 ? WORDS : 1;
        MPI_Accumulate(ones, count, MPI_INT64_T, 0, window.starts[0], count, MPI_INT64_T, MPI_SUM,
                       window.handle);
        MPI_Request request;
        MPI_Rget_accumulate(ones, count, MPI_INT64_T, before, count, MPI_INT64_T, target,
                            window.starts[target], count, MPI_INT64_T, MPI_SUM, window.handle,
                            &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK(before[0] > latest);
        latest = before[0];
        round % 2 ? MPI_Win_flush(0, window.handle) : MPI_Win_flush_all(window.handle);
    }
    return NULL;
}

static void *increment(void *argument)
{
    int target = (int)(intptr_t)argument;
    const int64_t one = 1;
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, window.handle);
        MPI_Accumulate(&one, 1, MPI_INT64_T, target, window.starts[target], 1, MPI_INT64_T, MPI_SUM,
                       window.handle);
        MPI_Win_unlock(target, window.handle);
    }
    return NULL;
}

static void run_threads(void *(*body)(void *), int count)
{
    pthread_t threads[MOST_RANKS];
    for (intptr_t i = 0; i < count; i++)
        pthread_create(&threads[i], NULL, body, (void *)i);
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
}

int main(void)
{
    const enum flavor flavors[] = {ALLOCATED, DYNAMIC};
    begin(MPI_THREAD_MULTIPLE);
    for (int i = 0; i < 2; i++) {
        window = open_window(flavors[i], 8 * WORDS);
        MPI_Win_lock_all(0, window.handle);
        run_threads(accumulate, THREADS);
        MPI_Win_unlock_all(window.handle);
        run_threads(increment, size);
        MPI_Barrier(MPI_COMM_WORLD);
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, window.handle);
        CHECK_EQUAL(*(int64_t *)window.memory, (THREADS * (rank ? 1 : 1 + size) + size) * ROUNDS);
        MPI_Win_unlock(rank, window.handle);
        close_window(&window);
    }
    return MPI_Finalize();
}
