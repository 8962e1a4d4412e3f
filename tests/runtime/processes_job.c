/* Spawning, ports, joining and published names. The program spawns itself. */
// run: 1
// run: 3
// run: 2 WEFT_TRANSPORTS=tcp
#include "check.h"

#include <arpa/inet.h>
#include <stdbool.h>
#include <string.h>
#include <unistd.h>

enum { LARGE = 20000 };

static char *program;
static int rank, size;

/* Each rank of one side talks to each of the other. */
static void check_talk(MPI_Comm across)
{
    int remote_size = 0;
    int own = rank_in(across);
    MPI_Comm_remote_size(across, &remote_size);
    int *ranks = calloc((size_t)remote_size, sizeof *ranks);
    MPI_Allgather(&own, 1, MPI_INT, ranks, 1, MPI_INT, across);
    for (int i = 0; i < remote_size; i++)
        CHECK_EQUAL(ranks[i], i);
    free(ranks);
}

static void spawn_and_merge(MPI_Comm parents, MPI_Comm *merged, char *role)
{
    MPI_Comm across;
    MPI_Comm_spawn(program, (char *[]){role, NULL}, 1, MPI_INFO_NULL, 0, parents, &across,
                   MPI_ERRCODES_IGNORE);
    MPI_Intercomm_merge(across, 0, merged);
    MPI_Comm_disconnect(&across);
}

static bool has_value(const char *name, const char *expected)
{
    const char *value = getenv(name);
    return value && strcmp(value, expected) == 0;
}

static void be_child(MPI_Comm parent, char **arguments)
{
    char text[MPI_MAX_OBJECT_NAME];
    MPI_Comm_get_name(parent, text, &(int){0});
    CHECK(strcmp(text, "MPI_COMM_PARENT") == 0);
    if (strcmp(arguments[1], "leave") == 0) {
        static int numbers[LARGE] = {[LARGE - 1] = 7};
        MPI_Send(numbers, LARGE / 2, MPI_INT, 0, 0, parent);
        MPI_Send(numbers + LARGE / 2, LARGE / 2, MPI_INT, 0, 0, parent);
        return;
    }
    if (strcmp(arguments[1], "talk") == 0) {
        int *appnum = NULL;
        MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_APPNUM, &appnum, &(int){0});
        CHECK_EQUAL(size, 3);
        CHECK_EQUAL(*appnum, rank ? 2 : 0);
        CHECK(strcmp(arguments[2], rank ? "two words" : ":") == 0 ||
              strcmp(arguments[2], "x") == 0);
        CHECK(rank == 0 || strcmp(getcwd(text, sizeof text), "/") == 0);
        CHECK(rank ? has_value("COLOUR", "red=1") && has_value("SHADE", "dark")
                   : !getenv("COLOUR"));
        MPI_Errhandler handler;
        MPI_Comm_get_errhandler(MPI_COMM_WORLD, &handler);
        CHECK(handler == (rank ? MPI_ERRORS_RETURN : MPI_ERRORS_ARE_FATAL));
        check_talk(parent);
    } else {
        MPI_Comm merged;
        MPI_Comm grown;
        MPI_Intercomm_merge(parent, 1, &merged);
        MPI_Comm_disconnect(&parent);
        if (strcmp(arguments[1], "grow") == 0) {
            spawn_and_merge(merged, &grown, "last");
            MPI_Comm_disconnect(&merged);
            merged = grown;
        }
        MPI_Allreduce(MPI_IN_PLACE, &(int){1}, 1, MPI_INT, MPI_SUM, merged);
        MPI_Comm_disconnect(&merged);
        return;
    }
    MPI_Comm_disconnect(&parent);
    MPI_Comm_get_parent(&parent);
    CHECK(parent == MPI_COMM_NULL);
}

static void test_spawn_multiple(bool portable)
{
    MPI_Info infos[3] = {MPI_INFO_NULL, MPI_INFO_NULL};
    MPI_Info_create(&infos[2]);
    MPI_Info_set(infos[2], "wdir", "/");
    MPI_Info_set(infos[2], "env", "COLOUR=red=1\r\n\r\nSHADE=dark\n");
    MPI_Info_set(infos[2], "mpi_initial_errhandler", "mpi_errors_return");
    MPI_Info_set(infos[2], "soft", "0:8:2");
    char **arguments[] = {(char *[]){"talk", portable ? "x" : ":", NULL}, (char *[]){"never", NULL},
                          (char *[]){"talk", portable ? "x" : "two words", NULL}};
    int codes[] = {-1, -1, -1, -1};
    MPI_Comm across;
    MPI_Comm_spawn_multiple(3, (char *[]){program, program, program}, arguments, (int[]){1, 0, 3},
                            infos, size - 1, MPI_COMM_WORLD, &across, codes);
    CHECK(codes[0] == MPI_SUCCESS && codes[2] == MPI_SUCCESS && codes[3] == MPI_ERR_SPAWN);
    check_talk(across);
    MPI_Comm_disconnect(&across);
    MPI_Info_free(&infos[2]);
}

static void test_children_spawn_with_their_parents(void)
{
    MPI_Comm two_jobs;
    MPI_Comm three_jobs;
    spawn_and_merge(MPI_COMM_WORLD, &two_jobs, "grow");
    spawn_and_merge(two_jobs, &three_jobs, "last");
    MPI_Comm_disconnect(&two_jobs);
    int sum = 1;
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, three_jobs);
    CHECK_EQUAL(sum, size + 2);
    MPI_Comm_disconnect(&three_jobs);
}

static void test_a_child_may_send_and_end(void)
{
    static int numbers[LARGE];
    MPI_Comm across;
    MPI_Comm_spawn(program, (char *[]){"leave", NULL}, 1, MPI_INFO_NULL, 0, MPI_COMM_SELF, &across,
                   MPI_ERRCODES_IGNORE);
    usleep(100000);
    MPI_Recv(numbers, LARGE / 2, MPI_INT, 0, 0, across, MPI_STATUS_IGNORE);
    MPI_Recv(numbers + LARGE / 2, LARGE / 2, MPI_INT, 0, 0, across, MPI_STATUS_IGNORE);
    CHECK_EQUAL(numbers[LARGE - 1], 7);
    MPI_Comm_free(&across);
}

static void test_spawn_errors(void)
{
    MPI_Comm across;
    int codes[2] = {0};
    CHECK_ERROR(MPI_Comm_spawn("./no such program", MPI_ARGV_NULL, 2, MPI_INFO_NULL, 0,
                               MPI_COMM_WORLD, &across, codes),
                MPI_ERR_SPAWN);
    CHECK(across == MPI_COMM_NULL && codes[0] == MPI_ERR_SPAWN && codes[1] == MPI_ERR_SPAWN);
    CHECK_ERROR(MPI_Comm_spawn(program, MPI_ARGV_NULL, -1, MPI_INFO_NULL, 0, MPI_COMM_WORLD,
                               &across, MPI_ERRCODES_IGNORE),
                MPI_ERR_ARG);
    CHECK_ERROR(MPI_Comm_spawn(program, MPI_ARGV_NULL, 1 << 30, MPI_INFO_NULL, 0, MPI_COMM_WORLD,
                               &across, MPI_ERRCODES_IGNORE),
                MPI_ERR_SPAWN);
    CHECK_ERROR(MPI_Comm_spawn(program, MPI_ARGV_NULL, 1, MPI_INFO_NULL, size, MPI_COMM_WORLD,
                               &across, MPI_ERRCODES_IGNORE),
                MPI_ERR_ROOT);
}

static void test_names(void)
{
    char port[MPI_MAX_PORT_NAME];
    if (rank == 0)
        CHECK_ERROR(MPI_Publish_name("a service=1", MPI_INFO_NULL, "a port"), MPI_SUCCESS);
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK_ERROR(MPI_Lookup_name("a service=1", MPI_INFO_NULL, port), MPI_SUCCESS);
    CHECK(strcmp(port, "a port") == 0);
    CHECK_ERROR(MPI_Publish_name("a service=1", MPI_INFO_NULL, "another"), MPI_ERR_SERVICE);
    CHECK_ERROR(MPI_Unpublish_name("a service=1", MPI_INFO_NULL, "another"), MPI_ERR_SERVICE);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0)
        CHECK_ERROR(MPI_Unpublish_name("a service=1", MPI_INFO_NULL, port), MPI_SUCCESS);
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK_ERROR(MPI_Lookup_name("a service=1", MPI_INFO_NULL, port), MPI_ERR_NAME);
}

static struct sockaddr_in loopback(int number)
{
    return (struct sockaddr_in){AF_INET, htons((uint16_t)number), {htonl(INADDR_LOOPBACK)}, {0}};
}

static int dial(int number)
{
    struct sockaddr_in address = loopback(number);
    int descriptor = socket(AF_INET, SOCK_STREAM, 0);
    CHECK_EQUAL(connect(descriptor, (struct sockaddr *)&address, sizeof address), 0);
    return descriptor;
}

/* A silent caller, one that sends junk and one with a wrong key do not use up the accept. */
static void call_after_strangers(char *port, MPI_Comm side, MPI_Comm *across)
{
    int number = (int)strtol(strrchr(port, '/') + 1, NULL, 10);
    int strangers[] = {dial(number), dial(number)};
    CHECK_EQUAL(write(strangers[1], "GET / HTTP/1.0\r\n\r\n", 18), 18);
    char wrong[MPI_MAX_PORT_NAME];
    snprintf(wrong, sizeof wrong, "%s", port);
    char *key = strchr(wrong + strlen("weft:"), ':') + 1;
    *key = *key == '0' ? '1' : '0';
    CHECK_ERROR(MPI_Comm_connect(wrong, MPI_INFO_NULL, 0, side, across), MPI_ERR_PORT);
    port[strlen("weft:")] = 'x'; /* as from another host, where the local socket is not */
    CHECK_ERROR(MPI_Comm_connect(port, MPI_INFO_NULL, 0, side, across), MPI_SUCCESS);
    close(strangers[0]);
    close(strangers[1]);
}

static void test_ports(void)
{
    char port[MPI_MAX_PORT_NAME] = "";
    MPI_Comm side;
    MPI_Comm across;
    MPI_Info info;
    MPI_Comm_split(MPI_COMM_WORLD, rank == 0, 0, &side);
    MPI_Info_create(&info);
    MPI_Info_set(info, "ip_address", "127.0.0.1");
    MPI_Info_set(info, "timeout", "1");
    if (rank == 0)
        CHECK_ERROR(MPI_Open_port(info, port), MPI_SUCCESS);
    MPI_Bcast(port, sizeof port, MPI_CHAR, 0, MPI_COMM_WORLD);
    if (rank > 0 && size > 2) /* nobody accepts yet */
        CHECK_ERROR(MPI_Comm_connect(port, info, 0, side, &across), MPI_ERR_PORT);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0)
        CHECK_ERROR(MPI_Comm_accept(port, MPI_INFO_NULL, 0, side, &across), MPI_SUCCESS);
    else
        call_after_strangers(port, side, &across);
    check_talk(across);
    if (rank == 0) {
        CHECK_ERROR(MPI_Close_port(port), MPI_SUCCESS);
        CHECK_ERROR(MPI_Close_port(port), MPI_ERR_PORT);
    }
    MPI_Comm_disconnect(&across);
    CHECK_ERROR(MPI_Comm_connect(port, MPI_INFO_NULL, 0, side, &across), MPI_ERR_PORT);
    CHECK_ERROR(MPI_Comm_connect("weft:", MPI_INFO_NULL, 0, side, &across), MPI_ERR_PORT);
    CHECK_ERROR(MPI_Comm_accept("", MPI_INFO_NULL, 0, side, &across), MPI_ERR_PORT);
    MPI_Info_free(&info);
    MPI_Comm_free(&side);
}

static void test_join(void)
{
    struct sockaddr_in address = loopback(0);
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    CHECK_EQUAL(bind(listener, (struct sockaddr *)&address, sizeof address), 0);
    listen(listener, 1);
    getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof address});
    int number = ntohs(address.sin_port);
    MPI_Bcast(&number, 1, MPI_INT, 0, MPI_COMM_WORLD);
    if (rank < 2) {
        int link = rank ? dial(number) : accept(listener, NULL, NULL);
        MPI_Comm across;
        CHECK_ERROR(MPI_Comm_join(link, &across), MPI_SUCCESS);
        int other = -1; /* the socket is the program's again, with nothing left in it */
        CHECK_EQUAL(write(link, &rank, sizeof rank), sizeof rank);
        CHECK_EQUAL(read(link, &other, sizeof other), sizeof other);
        CHECK_EQUAL(other, 1 - rank);
        check_talk(across);
        MPI_Comm_disconnect(&across);
        close(link);
        CHECK_ERROR(MPI_Comm_join(-1, &across), MPI_ERR_ARG);
    }
    close(listener);
}

/* With the argument "portable" it keeps to what every launcher can do. */
int main(int count, char **arguments)
{
    MPI_Init(&count, &arguments);
    program = arguments[0];
    rank = rank_in(MPI_COMM_WORLD);
    size = size_of(MPI_COMM_WORLD);
    MPI_Comm parent;
    MPI_Comm_get_parent(&parent);
    if (parent != MPI_COMM_NULL) {
        be_child(parent, arguments);
        return MPI_Finalize();
    }
    bool portable = count > 1;
    test_spawn_multiple(portable);
    test_children_spawn_with_their_parents();
    test_a_child_may_send_and_end();
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    test_names();
    if (!portable)
        test_spawn_errors();
    if (!portable && size > 1) {
        test_ports();
        test_join();
    }
    return MPI_Finalize();
}
