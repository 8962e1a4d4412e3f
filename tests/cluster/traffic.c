/* What the jobs on the test hosts do. The argument names a scene; rank 0 prints "passed" at its
 * end. A second, "serve" or "call", makes two jobs play it together. */
#include "check.h"

#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static MPI_Comm world;
static int rank, size, last;

static int *numbered(int count, int seed)
{
    int *values = malloc((size_t)count * sizeof *values);
    for (int i = 0; i < count; i++)
        values[i] = seed + i;
    return values;
}

static void check_numbered(const int *values, int count, int seed)
{
    for (int i = 0; i < count; i++)
        CHECK_EQUAL(values[i], seed + i);
}

static void exchange_with_everyone(int count)
{
    int *out = numbered(count, rank), *in = numbered(count, -1);
    for (int step = 1; step < size; step++) {
        int from = (rank + size - step) % size;
        MPI_Sendrecv(out, count, MPI_INT, (rank + step) % size, 0, in, count, MPI_INT, from, 0,
                     world, MPI_STATUS_IGNORE);
        check_numbered(in, count, from);
    }
    free(out);
    free(in);
}

static void run_collectives(int count)
{
    int *values = numbered(count, rank), *gathered = numbered(count * size, -1);
    MPI_Allgather(values, count, MPI_INT, gathered, count, MPI_INT, world);
    for (int other = 0; other < size; other++)
        check_numbered(gathered + (size_t)other * (size_t)count, count, other);
    MPI_Allreduce(values, gathered, count, MPI_INT, MPI_MAX, world);
    check_numbered(gathered, count, last);
    MPI_Bcast(values, count, MPI_INT, 1, world);
    check_numbered(values, count, 1);
    free(values);
    free(gathered);
}

/* Near and far ranks, and the owner itself, draw tickets from one word. */
static void draw_tickets(MPI_Win window)
{
    enum { TICKETS = 100 };
    long one = 1, ticket, sum = 0, all = (long)size * TICKETS;
    for (int i = 0; i < TICKETS; i++) {
        MPI_Fetch_and_op(&one, &ticket, MPI_LONG, 0, 0, MPI_SUM, window);
        MPI_Win_flush(0, window);
        sum += ticket;
    }
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_LONG, MPI_SUM, world);
    CHECK_EQUAL(sum, all * (all - 1) / 2);
}

static void use_window(bool allocated)
{
    enum { COUNT = 40000, BYTES = sizeof(long) + COUNT * sizeof(int) };
    char *own = calloc(1, BYTES), *base = own;
    int *values = numbered(COUNT, rank), next = (rank + 1) % size;
    MPI_Win window;
    if (allocated)
        MPI_Win_allocate(BYTES, 1, MPI_INFO_NULL, world, &base, &window);
    else
        MPI_Win_create(base, BYTES, 1, MPI_INFO_NULL, world, &window);
    memset(base, 0, BYTES);
    MPI_Barrier(world);
    MPI_Win_lock_all(0, window);
    draw_tickets(window);
    MPI_Put(values, COUNT, MPI_INT, next, sizeof(long), COUNT, MPI_INT, window);
    MPI_Win_flush(next, window);
    MPI_Barrier(world);
    MPI_Get(values, COUNT, MPI_INT, (next + 1) % size, sizeof(long), COUNT, MPI_INT, window);
    MPI_Win_unlock_all(window);
    check_numbered(values, COUNT, next);
    MPI_Win_free(&window);
    free(own);
    free(values);
}

/* Rank 1 floods rank 0 until rank 0 has talked with the last rank, which is on another host. */
static void talk_during_a_flood(void)
{
    int stop = 0, turns = 0;
    MPI_Status status;
    while (rank == 1 && !stop) {
        MPI_Send(NULL, 0, MPI_INT, 0, 1, world);
        MPI_Iprobe(0, 2, world, &stop, &status);
    }
    for (int i = 0; rank == last && i < 10; i++)
        MPI_Ssend(NULL, 0, MPI_INT, 0, 1, world);
    for (; rank == 0 && turns < 10; turns += status.MPI_SOURCE == last)
        MPI_Recv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 1, world, &status);
    if (rank < 2)
        MPI_Sendrecv(NULL, 0, MPI_INT, !rank, 2, NULL, 0, MPI_INT, !rank, 2, world, &status);
    for (int more = rank == 0; more;) {
        MPI_Iprobe(1, 1, world, &more, &status);
        if (more)
            MPI_Recv(NULL, 0, MPI_INT, 1, 1, world, &status);
    }
}

/* A registration that outlived its pages would send, or receive into, the earlier round's. */
static void send_from_memory_that_is_mapped_again(void)
{
    enum { COUNT = 1 << 17, BYTES = COUNT * sizeof(int) };
    int *values = NULL;
    for (int round = 0; round < 3; round++) {
        values = mmap(values, BYTES, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | (round ? MAP_FIXED : 0), -1, 0);
        CHECK(values != MAP_FAILED);
        for (int i = 0; rank == 0 && i < COUNT; i++)
            values[i] = round + i;
        if (rank == 0)
            MPI_Send(values, COUNT, MPI_INT, last, 0, world);
        if (rank == last) {
            MPI_Recv(values, COUNT, MPI_INT, 0, 0, world, MPI_STATUS_IGNORE);
            check_numbered(values, COUNT, round);
        }
    }
    munmap(values, BYTES);
}

static void everything(void)
{
    MPI_Comm host;
    MPI_Comm_split_type(world, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    int hosts = rank_in(host) == 0;
    MPI_Allreduce(MPI_IN_PLACE, &hosts, 1, MPI_INT, MPI_SUM, world);
    MPI_Comm_free(&host);
    if (rank == 0)
        printf("%d ranks on %d hosts\n", size, hosts);
    for (int count = 1; count < 200000; count *= 50) {
        exchange_with_everyone(count);
        run_collectives(count);
    }
    use_window(true);
    use_window(false);
    send_from_memory_that_is_mapped_again();
    if (size > 2)
        talk_during_a_flood();
}

/* Runs a shell command that the test gave in a variable. */
static void run_hook(const char *variable)
{
    // NOLINTNEXTLINE(cert-env33-c)
    CHECK_EQUAL(system(getenv(variable) ? getenv(variable) : "true"), 0);
}

/* Rank 0 sends more than the network holds. The test may have the receiver act first. */
static void transfer(int messages, int count)
{
    int *values = numbered(count, rank);
    exchange_with_everyone(1);
    if (rank == last)
        run_hook("RECEIVER_DOES");
    for (int i = 0; i < messages; i++) {
        if (rank == 0)
            MPI_Send(values, count, MPI_INT, last, 0, world);
        if (rank == last) {
            MPI_Recv(values, count, MPI_INT, 0, 0, world, MPI_STATUS_IGNORE);
            check_numbered(values, count, 0);
        }
    }
    free(values);
}

/* Connections are made on first use, by when the program may have closed a standard stream. */
static void connect_with_input_closed(void)
{
    close(STDIN_FILENO);
    exchange_with_everyone(1);
    exchange_with_everyone(1 << 18);
    MPI_Barrier(world);
    char path[64] = "";
    CHECK(readlink("/proc/self/fd/0", path, sizeof path - 1) < 0 || !strcmp(path, "/"));
}

/* Two jobs that were started apart become one. The port's name passes through a pipe. */
static MPI_Comm meet(bool serves)
{
    char port[MPI_MAX_PORT_NAME] = "";
    MPI_Comm across, both;
    if (rank_in(MPI_COMM_WORLD) == 0 && serves) {
        MPI_Info info;
        MPI_Info_create(&info);
        MPI_Info_set(info, "ip_address", "192.0.2.1");
        MPI_Open_port(info, port);
        MPI_Info_free(&info);
        CHECK(puts(port) >= 0 && !fflush(stdout));
    } else if (rank_in(MPI_COMM_WORLD) == 0) {
        CHECK(fgets(port, sizeof port, stdin));
        port[strcspn(port, "\n")] = '\0';
    }
    (serves ? MPI_Comm_accept : MPI_Comm_connect)(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &across);
    MPI_Intercomm_merge(across, serves, &both);
    MPI_Comm_free(&across);
    return both;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    CHECK(argc == 2 || argc == 3);
    world = argc == 3 ? meet(!strcmp(argv[2], "serve")) : MPI_COMM_WORLD;
    rank = rank_in(world);
    size = size_of(world);
    last = size - 1;
    if (!strcmp(argv[1], "everything"))
        everything();
    else if (!strcmp(argv[1], "large"))
        transfer(2, 4 << 20);
    else if (!strcmp(argv[1], "medium"))
        transfer(2, 1 << 17);
    else if (!strcmp(argv[1], "closed"))
        connect_with_input_closed();
    else if (!strcmp(argv[1], "many"))
        transfer(2000, 2000);
    else
        transfer(0, 1);
    MPI_Barrier(world);
    if (rank == 0)
        puts("passed");
    if (argc == 3)
        MPI_Comm_disconnect(&world);
    MPI_Finalize();
    if (rank == last)
        run_hook("FINALIZED_DOES");
    fflush(stdout);
    if (rank != last && getenv("FINALIZED_DOES"))
        _exit(0);
    return 0;
}
