/* Threads that share one file's pointers and its atomic mode. */
// run: 2
#include "scratch.h"

#include <pthread.h>

enum { THREADS = 3, RECORDS = 50 };

static MPI_File shared, individual;

static void *write_records(void *argument)
{
    int value = *(int *)argument;
    for (int i = 0; i < RECORDS; i++) {
        MPI_File_write_shared(shared, &value, 1, MPI_INT, MPI_STATUS_IGNORE);
        MPI_File_write(individual, &value, 1, MPI_INT, MPI_STATUS_IGNORE);
    }
    return NULL;
}

static void check_tallies(MPI_File file, int writers)
{
    int tallies[2 * THREADS] = {0}, value;
    MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
    for (int i = 0; i < writers * RECORDS; i++) {
        MPI_File_read(file, &value, 1, MPI_INT, MPI_STATUS_IGNORE);
        CHECK(value >= 0 && value < writers && ++tallies[value] <= RECORDS);
    }
}

int main(void)
{
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &(int){0});
    int rank = rank_in(MPI_COMM_WORLD), values[THREADS];
    scratch_enter();
    shared = scratch_file("shared");
    individual = scratch_file("individual");
    MPI_File_set_atomicity(individual, 1);
    MPI_File_seek(individual, (MPI_Offset)sizeof(int) * rank * THREADS * RECORDS, MPI_SEEK_SET);
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) {
        values[i] = rank * THREADS + i;
        CHECK_EQUAL(pthread_create(&threads[i], NULL, write_records, &values[i]), 0);
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    check_tallies(shared, 2 * THREADS);
    check_tallies(individual, 2 * THREADS);
    MPI_File_close(&shared);
    MPI_File_close(&individual);
    scratch_leave();
    return MPI_Finalize();
}
