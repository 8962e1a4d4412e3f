/* A rank that behaves as its argument says, for the tests of mpiexec and of other launchers. */
#include "check.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static int rank, size;

static void greet(void)
{
    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    int length = 0;
    MPI_Get_library_version(version, &length);
    int previous = -1;
    MPI_Sendrecv(&rank, 1, MPI_INT, (rank + 1) % size, 0, &previous, 1, MPI_INT,
                 (rank + size - 1) % size, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CHECK_EQUAL(previous, (rank + size - 1) % size);
    printf("%.4s %d of %d\n", version, rank, size);
    fflush(stdout);
}

static void wait_for_ever(void)
{
    MPI_Recv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void print_attribute(int key)
{
    int *value = NULL;
    int found = 0;
    MPI_Comm_get_attr(MPI_COMM_WORLD, key, &value, &found);
    printf("%d %d\n", rank, found ? *value : -1);
}

static void run_copy(const char *program)
{
    pid_t child = fork();
    if (child == 0) {
        execl(program, program, "greet", (char *)NULL);
        _exit(1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    CHECK_EQUAL(status, 0);
}

static int use_session(void)
{
#if MPI_VERSION >= 4
    MPI_Session session;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Session_finalize(&session);
#endif
    return 0;
}

/* The last rank fails in the way named, while the others wait for it. */
static void fail(const char *way, int status)
{
    if (rank < size - 1)
        wait_for_ever();
    if (strcmp(way, "abort") == 0)
        MPI_Abort(MPI_COMM_WORLD, status);
    if (strcmp(way, "kill") == 0)
        raise(status);
    exit(status);
}

int main(int count, char **arguments)
{
    const char *what = count > 1 ? arguments[1] : "greet";
    int status = count > 2 ? (int)strtol(arguments[2], NULL, 10) : 0;
    if (strcmp(what, "session") == 0)
        return use_session();
    MPI_Init(&count, &arguments);
    rank = rank_in(MPI_COMM_WORLD);
    size = size_of(MPI_COMM_WORLD);
    if (strcmp(what, "greet") == 0) {
        greet();
    } else if (strcmp(what, "hide") == 0) {
        /* The second needs root. */
        CHECK(prctl(PR_SET_DUMPABLE, 0) == 0 && (setuid(60000 + rank) == 0 || errno != EAGAIN));
        greet();
    } else if (strcmp(what, "appnum") == 0) {
        print_attribute(MPI_APPNUM);
    } else if (strcmp(what, "universe") == 0) {
        print_attribute(MPI_UNIVERSE_SIZE);
    } else if (strcmp(what, "child") == 0) {
        run_copy(arguments[0]);
        greet();
    } else if (strcmp(what, "spawn") == 0) {
        MPI_Comm children;
        MPI_Comm_spawn(arguments[2], arguments + 3, 2, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &children,
                       MPI_ERRCODES_IGNORE);
        wait_for_ever();
    } else if (strcmp(what, "pause") == 0) {
        printf("%d\n", (int)getpid());
        fflush(stdout);
        for (;;)
            pause();
    } else if (strcmp(what, "finish") != 0) {
        fail(what, status);
    }
    MPI_Finalize();
    return status;
}
