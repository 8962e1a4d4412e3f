/* Threads that the world's level did not announce: they make infos and open sessions of their own
 * while the main thread is in the middle of its calls. */
// run: 2
// run: 2 WEFT_TRANSPORTS=tcp
// silent
#include "message/support.h"

#include <pthread.h>
#include <stdatomic.h>

enum { ROUNDS = 3000 };

static atomic_bool main_is_busy, library_is_done;

static void swap(MPI_Comm comm, int64_t number, int64_t *wish)
{
    int other = !rank_in(comm);
    int64_t out[] = {number, *wish}, in[2];
    OK(MPI_Sendrecv(out, 2, MPI_INT64_T, other, 0, in, 2, MPI_INT64_T, other, 0, comm,
                    MPI_STATUS_IGNORE));
    CHECK_EQUAL(in[0], number);
    *wish = *wish && in[1];
}

static void *library(void *unused)
{
    MPI_Info info;
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    while (!main_is_busy)
        sched_yield();
    OK(MPI_Info_create(&info));
    OK(MPI_Info_set(info, "thread_level", "MPI_THREAD_SINGLE"));
    OK(MPI_Session_init(info, MPI_ERRORS_RETURN, &session));
    OK(MPI_Info_free(&info));
    OK(MPI_Group_from_session_pset(session, "mpi://WORLD", &group));
    OK(MPI_Comm_create_from_group(group, "library", MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm));
    for (int64_t round = 0; round < ROUNDS; round++)
        swap(comm, -round, &(int64_t){0});
    OK(MPI_Comm_free(&comm));
    OK(MPI_Group_free(&group));
    OK(MPI_Session_finalize(&session));
    library_is_done = true;
    return unused;
}

int main(void)
{
    pthread_t thread;
    start_mpi(MPI_THREAD_FUNNELED);
    CHECK_EQUAL(pthread_create(&thread, NULL, library, NULL), 0);
    for (int64_t round = 0, may_end = 0; !may_end; round++) {
        main_is_busy = round > 100;
        may_end = library_is_done;
        swap(WORLD, round, &may_end);
    }
    pthread_join(thread, NULL);
    return MPI_Finalize();
}
