/* Sessions alone, from several threads at once, and before, beside and after the world model. */
// run: 1
// run: 3
// run: 3 WITH_WORLD=1
// run: 2 WITH_WORLD=1 WEFT_PROGRESS_THREAD=on
// run: 3 WITH_WORLD=1 WEFT_TRANSPORTS=tcp
#include "check.h"

#include <pthread.h>
#include <string.h>

static MPI_Session open_session(void)
{
    MPI_Info info;
    MPI_Session session;
    MPI_Info_create(&info);
    MPI_Info_set(info, "thread_level", "MPI_THREAD_MULTIPLE");
    CHECK_EQUAL(MPI_Session_init(info, MPI_ERRORS_RETURN, &session), MPI_SUCCESS);
    MPI_Info_free(&info);
    return session;
}

static void use_and_close(MPI_Session session, const char *tag)
{
    char name[MPI_MAX_PSET_NAME_LEN];
    int length = 0;
    MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 0, &length, NULL);
    CHECK_EQUAL(length, sizeof "mpi://WORLD");
    MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 0, &length, name);
    MPI_Group group;
    CHECK_ERROR(MPI_Group_from_session_pset(session, "mpi://MOON", &group), MPI_ERR_ARG);
    MPI_Group_from_session_pset(session, name, &group);
    MPI_Comm comm;
    MPI_Comm reversed;
    MPI_Comm_create_from_group(group, tag, MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Group_free(&group);
    MPI_Comm_split(comm, 0, -rank_in(comm), &reversed);
    int sum = (unsigned char)*tag;
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, reversed);
    CHECK_EQUAL(sum, *tag * size_of(comm));
    MPI_Comm_free(&reversed);
    MPI_Comm_free(&comm);
    CHECK_EQUAL(MPI_Session_finalize(&session), MPI_SUCCESS);
    CHECK(session == MPI_SESSION_NULL);
}

static void *use_sessions(void *tag)
{
    for (int round = 0; round < 2; round++)
        use_and_close(open_session(), tag);
    return NULL;
}

int main(void)
{
    char *tags[] = {"a", "b", "c"};
    pthread_t threads[3];
    for (int i = 0; i < 3; i++)
        pthread_create(&threads[i], NULL, use_sessions, tags[i]);
    for (int i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);
    int flag = 1;
    MPI_Initialized(&flag);
    CHECK(!flag);
    if (getenv("WITH_WORLD")) {
        MPI_Init(NULL, NULL);
        use_sessions("beside");
        MPI_Session outliving = open_session();
        MPI_Finalize();
        use_and_close(outliving, "outliving");
    }
    use_sessions("last");
    return 0;
}
