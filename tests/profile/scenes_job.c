/* Plays the scene that its argument names, for the tests of mpiexec --profile. */
#include <mpi.h>

#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

enum { THREADS = 4, ROUNDS = 500, DELAY_MICROSECONDS = 400000 };

static char out[1000], in[1000];
static char *program;
static int rank, size;

static void pass_on(MPI_Comm comm, int bytes)
{
    MPI_Sendrecv(out, bytes, MPI_BYTE, (rank + 1) % size, 0, in, bytes, MPI_BYTE,
                 (rank + size - 1) % size, 0, comm, MPI_STATUS_IGNORE);
}

static void ring(void)
{
    pass_on(MPI_COMM_WORLD, 100);
}

/* Rank 0 starts its delay only when the others are about to wait: 1 in a call, 2 by testing. */
static void late(void)
{
    if (rank == 0) {
        for (int i = 1; i < size; i++)
            MPI_Recv(NULL, 0, MPI_BYTE, i, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        usleep(DELAY_MICROSECONDS);
        for (int i = 1; i < size; i++)
            MPI_Send(NULL, 0, MPI_BYTE, i, 1, MPI_COMM_WORLD);
        return;
    }
    MPI_Request request;
    MPI_Isendrecv(NULL, 0, MPI_BYTE, 0, 0, NULL, 0, MPI_BYTE, 0, 1, MPI_COMM_WORLD, &request);
    for (int done = rank == 1; !done;)
        MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static int dawdle(MPI_Comm comm, int key, void *value, void *state)
{
    (void)comm, (void)key, (void)value, (void)state;
    usleep(DELAY_MICROSECONDS);
    pass_on(MPI_COMM_WORLD, 100);
    return MPI_SUCCESS;
}

static void callback(void)
{
    int key;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, dawdle, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
    MPI_Comm_free_keyval(&key);
}

static void *exchange_often(void *unused)
{
    char received[8];
    for (int i = 0; i < ROUNDS; i++)
        MPI_Sendrecv(out, 8, MPI_BYTE, 1 - rank, 0, received, 8, MPI_BYTE, 1 - rank, 0,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return unused;
}

static void threads(void)
{
    pthread_t ids[THREADS];
    for (int i = 0; i < THREADS; i++)
        pthread_create(&ids[i], NULL, exchange_often, NULL);
    for (int i = 0; i < THREADS; i++)
        pthread_join(ids[i], NULL);
}

/* What MPI 4 added, and files. */
static void newer(void)
{
    MPI_Request requests[2];
    if (rank == 0)
        MPI_Psend_init(out, 4, 25, MPI_BYTE, 1, 0, MPI_COMM_WORLD, MPI_INFO_NULL, &requests[0]);
    else
        MPI_Precv_init(in, 4, 25, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_INFO_NULL, &requests[0]);
    MPI_Alltoall_init(out, 30, MPI_BYTE, in + 500, 30, MPI_BYTE, MPI_COMM_WORLD, MPI_INFO_NULL,
                      &requests[1]);
    for (int i = 0; i < 3; i++) {
        MPI_Start(&requests[0]);
        MPI_Start(&requests[1]);
        if (rank == 0)
            MPI_Pready_range(0, 3, requests[0]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    }
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
    MPI_Reduce_scatter_c(out, in, (MPI_Count[]){5, 6}, MPI_BYTE, MPI_BOR, MPI_COMM_WORLD);

    MPI_File file;
    MPI_File_open(MPI_COMM_WORLD, "data", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
    MPI_File_write_at_all(file, 40 * rank, out, 10, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
}

/* Two parents and three children. */
static void spawn(void)
{
    MPI_Comm others;
    MPI_Comm_get_parent(&others);
    if (others == MPI_COMM_NULL) {
        MPI_Comm_spawn(program, (char *[]){"spawn", NULL}, 3, MPI_INFO_NULL, 0, MPI_COMM_WORLD,
                       &others, MPI_ERRCODES_IGNORE);
        MPI_Scatter(out, 70, MPI_BYTE, NULL, 0, MPI_BYTE, rank ? MPI_ROOT : MPI_PROC_NULL, others);
    } else {
        MPI_Scatter(NULL, 0, MPI_BYTE, in, 70, MPI_BYTE, 1, others);
        ring();
    }
    MPI_Comm_disconnect(&others);
}

/* Rank 1 waits for ever, and rank 0 meets its end. */
static void strand(void)
{
    ring();
    if (rank == 1)
        MPI_Ssend(NULL, 0, MPI_BYTE, 0, 1, MPI_COMM_WORLD);
    MPI_Probe(1, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void crash(void)
{
    strand();
    raise(SIGKILL);
}

static void abort_job(void)
{
    strand();
    MPI_Abort(MPI_COMM_WORLD, 7);
}

static void deadlock(void)
{
    MPI_Comm_set_name(MPI_COMM_WORLD, "</script><b>");
    strand();
    MPI_Recv(NULL, 0, MPI_BYTE, 1, 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static int use_a_session(void)
{
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "scene", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    pass_on(comm, 100);
    MPI_Comm_free(&comm);
    MPI_Group_free(&group);
    return MPI_Session_finalize(&session);
}

static const struct {
    const char *name;
    void (*play)(void);
} SCENES[] = {{"ring", ring},       {"late", late},       {"callback", callback},
              {"threads", threads}, {"newer", newer},     {"spawn", spawn},
              {"crash", crash},     {"abort", abort_job}, {"deadlock", deadlock}};

int main(int count, char **arguments)
{
    const char *scene = count > 1 ? arguments[1] : "";
    if (strcmp(scene, "session") == 0)
        return use_a_session();
    program = arguments[0];
    int level = strcmp(scene, "threads") == 0 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE;
    MPI_Init_thread(NULL, NULL, level, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (size_t i = 0; i < sizeof SCENES / sizeof *SCENES; i++)
        if (strcmp(scene, SCENES[i].name) == 0)
            SCENES[i].play();
    return MPI_Finalize();
}
