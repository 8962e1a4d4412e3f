/* Programs that hang, and others that only seem to. test_deadlock.py runs them by name, and finds
 * each line that a report must point to by the comment on it. */
#include <mpi.h>

#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LARGE = 1 << 20, PAUSE_SECONDS = 6 };

static int rank, size, next, value;
static char large[LARGE];

static void both_receive(void)
{
    MPI_Recv(&value, 1, MPI_INT, next, 7, MPI_COMM_WORLD, MPI_STATUS_IGNORE); /* both_receive */
}

static void both_send(void)
{
    MPI_Send(large, LARGE, MPI_CHAR, next, 0, MPI_COMM_WORLD);
}

static void synchronous_to_self(void)
{
    MPI_Ssend(&value, 1, MPI_INT, rank, 3, MPI_COMM_WORLD);
}

static void wrong_tag(void)
{
    MPI_Send(&value, 1, MPI_INT, next, 8, MPI_COMM_WORLD);
    both_receive();
}

static void wrong_source(void)
{
    if (rank == 2)
        MPI_Send(&value, 1, MPI_INT, 0, 7, MPI_COMM_WORLD);
    both_receive();
}

static void wrong_communicator(void)
{
    MPI_Comm copy;
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    MPI_Comm_set_name(copy, "halo\033[2J%s");
    MPI_Send(&value, 1, MPI_INT, next, 7, copy);
    both_receive();
}

static void skipped_barrier(void)
{
    for (int i = 0; i < 8; i++)
        MPI_Barrier(MPI_COMM_WORLD);
    if (rank == size - 1)
        both_receive();
    MPI_Barrier(MPI_COMM_WORLD); /* skipped_barrier */
}

static void crossed_collectives(void)
{
    MPI_Comm copy;
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, rank ? copy : MPI_COMM_WORLD);
}

static void sender_has_left(void)
{
    if (rank == 0)
        both_receive();
}

static void probe_for_anything(void)
{
    MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void wait_for_any(void)
{
    MPI_Request requests[3];
    for (int i = 0; i < 3; i++)
        MPI_Irecv(large + i, 1, MPI_CHAR, next, i, MPI_COMM_WORLD, &requests[i]);
    MPI_Waitany(3, requests, &value, MPI_STATUS_IGNORE);
}

static void lone_nonblocking_barrier(void)
{
    MPI_Request request;
    if (rank)
        both_receive();
    MPI_Ibarrier(MPI_COMM_WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static MPI_Win make_window(void)
{
    MPI_Win window;
    void *base;
    MPI_Win_allocate(8, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &window);
    MPI_Win_set_name(window, "table");
    return window;
}

static void crossed_locks(void)
{
    MPI_Win window = make_window();
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, window);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, window);
}

static void skipped_fence(void)
{
    MPI_Win window = make_window();
    if (rank)
        both_receive();
    MPI_Win_fence(0, window);
}

static void unreceived_at_finalize(void)
{
    MPI_Request request;
    MPI_Isend(large, LARGE, MPI_CHAR, next, 0, MPI_COMM_WORLD, &request);
    MPI_Request_free(&request);
}

static char *program;

static void with_spawned_child(void)
{
    MPI_Comm other;
    MPI_Comm_get_parent(&other);
    if (other == MPI_COMM_NULL)
        MPI_Comm_spawn(program, (char *[]){"with_spawned_child", NULL}, 1, MPI_INFO_NULL, 0,
                       MPI_COMM_WORLD, &other, MPI_ERRCODES_IGNORE);
    MPI_Recv(&value, 1, MPI_INT, 0, 0, other, MPI_STATUS_IGNORE);
}

static void test_in_vain(void)
{
    for (int flag = 0; rank && !flag; usleep(100))
        MPI_Iprobe(0, 0, MPI_COMM_WORLD, &flag, MPI_STATUS_IGNORE);
    both_receive();
}

/* The rest can go on. */

static void slow_rank(void)
{
    if (rank == 1)
        sleep(PAUSE_SECONDS);
    MPI_Barrier(MPI_COMM_WORLD);
}

/* Each rank waits for most of the time, and all that ever happens is one message. */
static void slow_relay(void)
{
    for (int turn = 0; turn < 8; turn++) {
        if (turn % size == rank) {
            usleep(450000 + 100000 * (unsigned)turn);
            MPI_Send(&value, 1, MPI_INT, next, 0, MPI_COMM_WORLD);
        } else if ((turn + 1) % size == rank) {
            MPI_Recv(&value, 1, MPI_INT, turn % size, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        }
    }
}

static void await_input(void)
{
    if (getchar() == EOF)
        abort();
}

/* Rank 0 tests as fast as it can and rank 1 between pauses, until there is input. */
static void spin_until_input(void)
{
    int found = 0;
    while (rank == 0 && !poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 0))
        for (int i = 0; i < 1000; i++)
            MPI_Iprobe(1, 0, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
    if (rank == 0)
        MPI_Ssend(NULL, 0, MPI_INT, 1, 0, MPI_COMM_WORLD);
    for (; rank == 1 && !found; usleep(50000))
        MPI_Iprobe(0, 0, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
    if (rank == 1)
        MPI_Recv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Barrier(MPI_COMM_WORLD);
}

/* Each waits for a tag of its own, but for the last, which has gone another way. */
static void odd_one_out(void)
{
    if (rank == size - 1)
        both_send();
    MPI_Recv(&value, 1, MPI_INT, size - 1, 100 + rank, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void rank_reads_input(void)
{
    if (rank == 0)
        await_input();
    MPI_Barrier(MPI_COMM_WORLD);
}

static void *send_after_input(void *unused)
{
    await_input();
    for (int other = 0; other < size; other++)
        MPI_Send(&rank, 1, MPI_INT, other, 0, MPI_COMM_WORLD);
    return unused;
}

static void thread_reads_input(void)
{
    pthread_t thread;
    if (rank == 0)
        pthread_create(&thread, NULL, send_after_input, NULL);
    MPI_Recv(&value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank == 0)
        pthread_join(thread, NULL);
}

static void *receive_from_nobody(void *unused)
{
    int own;
    MPI_Recv(&own, 1, MPI_INT, next, 9, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return unused;
}

static void threads_all_wait(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, receive_from_nobody, NULL);
    both_receive();
}

static void await_caller(void)
{
    char port[MPI_MAX_PORT_NAME] = "";
    MPI_Comm caller;
    if (rank == 0) {
        MPI_Open_port(MPI_INFO_NULL, port);
        puts(port);
        fflush(stdout);
    }
    MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &caller);
    if (rank == 0)
        MPI_Recv(&value, 1, MPI_INT, 0, 0, caller, MPI_STATUS_IGNORE);
    MPI_Comm_disconnect(&caller);
}

static void call_and_read_input(void)
{
    MPI_Comm server;
    MPI_Comm_connect(getenv("PORT"), MPI_INFO_NULL, 0, MPI_COMM_WORLD, &server);
    await_input();
    MPI_Send(&value, 1, MPI_INT, 0, 0, server);
    MPI_Comm_disconnect(&server);
}

#define CASE(name)  \
    {               \
#name, name \
    }

static const struct {
    const char *name;
    void (*run)(void);
} CASES[] = {
    CASE(both_receive),       CASE(both_send),           CASE(synchronous_to_self),
    CASE(wrong_tag),          CASE(wrong_source),        CASE(wrong_communicator),
    CASE(skipped_barrier),    CASE(crossed_collectives), CASE(sender_has_left),
    CASE(probe_for_anything), CASE(wait_for_any),        CASE(lone_nonblocking_barrier),
    CASE(crossed_locks),      CASE(skipped_fence),       CASE(unreceived_at_finalize),
    CASE(with_spawned_child), CASE(test_in_vain),        CASE(slow_rank),
    CASE(slow_relay),         CASE(spin_until_input),    CASE(odd_one_out),
    CASE(rank_reads_input),   CASE(thread_reads_input),  CASE(threads_all_wait),
    CASE(await_caller),       CASE(call_and_read_input),
};

int main(int count, char **arguments)
{
    const char *name = count > 1 ? arguments[1] : "";
    int level;
    program = arguments[0];
    MPI_Init_thread(NULL, NULL, strstr(name, "thread") ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE,
                    &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    next = (rank + 1) % size;
    size_t index = 0;
    while (strcmp(CASES[index].name, name) != 0)
        if (++index == sizeof CASES / sizeof *CASES)
            return 2;
    CASES[index].run();
    return MPI_Finalize();
}
