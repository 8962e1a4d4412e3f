/* Starts and ends in the way that its argument names. test_lifetime.py checks what is said. */
// run: 2
#include "check.h"

#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static void pass_round(void)
{
    int rank = rank_in(MPI_COMM_WORLD);
    int size = size_of(MPI_COMM_WORLD);
    int value = rank;
    MPI_Sendrecv_replace(&value, 1, MPI_INT, (rank + 1) % size, 0, MPI_ANY_SOURCE, 0,
                         MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CHECK_EQUAL(value, (rank + size - 1) % size);
}

static void finalize_late(void)
{
    pass_round();
    MPI_Finalize();
}

static void let_a_child_exit(void)
{
    pid_t child = fork();
    if (child == 0)
        exit(0);
    waitpid(child, NULL, 0);
}

/* The sender is as good as gone when the receiver comes for the message. */
static void send_and_forget(void)
{
    enum { BYTES = 4 << 20 };
    static char message[BYTES];
    if (rank_in(MPI_COMM_WORLD) == 0) {
        MPI_Request request;
        message[BYTES - 1] = 1;
        MPI_Isend(message, BYTES, MPI_CHAR, 1, 0, MPI_COMM_WORLD, &request);
        MPI_Request_free(&request);
    } else {
        usleep(50000);
        MPI_Recv(message, BYTES, MPI_CHAR, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK_EQUAL(message[BYTES - 1], 1);
    }
}

static void check_queries(void)
{
    char text[MPI_MAX_LIBRARY_VERSION_STRING];
    int number = 0;
    MPI_Get_library_version(text, &number);
    CHECK(strncmp(text, "Weft ", 5) == 0 && number == (int)strlen(text));
    MPI_Query_thread(&number);
    CHECK_EQUAL(number, MPI_THREAD_SINGLE);
    MPI_Is_thread_main(&number);
    CHECK(number);
    double before = MPI_Wtime();
    usleep(1000);
    CHECK(MPI_Wtime() - before >= 0.001 && MPI_Wtick() > 0);
    MPI_Info info;
    MPI_Get_hw_resource_info(&info);
    MPI_Info_get(info, "hwloc://Machine", 8, text, &number);
    CHECK(number && strcmp(text, "true") == 0);
    MPI_Info_free(&info);
    MPI_Abi_get_fortran_info(&info);
    MPI_Info_get(info, "mpi_double_precision_size", 8, text, &number);
    CHECK(number && strcmp(text, "8") == 0);
    MPI_Info_free(&info);
}

int main(int argc, char **argv)
{
    const char *way = argc > 1 ? argv[1] : "plain";
    if (strcmp(way, "too-early") == 0)
        return MPI_Barrier(MPI_COMM_WORLD);
    if (strcmp(way, "at-exit") == 0)
        return atexit(finalize_late) || MPI_Init(&argc, &argv);
    MPI_Init(&argc, &argv);
    if (strcmp(way, "twice") == 0)
        MPI_Init(&argc, &argv);
    if (strcmp(way, "bad-argument") == 0)
        MPI_Dims_create(6, 2, (int[]){0, -3});
    if (strcmp(way, "abort") == 0 && rank_in(MPI_COMM_WORLD) == 1)
        MPI_Abort(MPI_COMM_WORLD, 42);
    if (strcmp(way, "fork") == 0)
        let_a_child_exit();
    check_queries();
    pass_round();
    if (strcmp(way, "quick-exit") == 0)
        send_and_forget();
    MPI_Finalize();
    if (strcmp(way, "quick-exit") == 0)
        _exit(0);
    if (strcmp(way, "too-late") == 0)
        MPI_Barrier(MPI_COMM_WORLD);
    return 0;
}
