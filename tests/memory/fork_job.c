/* MPI's memory and descriptors in a program that forks, closes its streams or limits its space. */
// run: 2
// run: 2 WEFT_TRANSPORTS=tcp
// silent
#include "message/support.h"

#include <fcntl.h>
#include <malloc.h>
#include <sys/wait.h>
#include <unistd.h>

enum { BYTES = 3 * MIB + 5 };

static void await_child(pid_t child)
{
    int status = -1;
    CHECK_EQUAL(waitpid(child, &status, 0), child);
    CHECK_EQUAL(status, 0);
}

static void check_that_child_has_a_copy(char *memory, bool child_frees)
{
    int turn[2];
    write_pattern(memory, BYTES, 1);
    CHECK_EQUAL(pipe(turn), 0);
    pid_t child = fork();
    if (!child) {
        CHECK_EQUAL(read(turn[0], &(char){0}, 1), 1);
        CHECK_PATTERN(memory, BYTES, 1);
        write_pattern(memory, BYTES, 3);
        if (child_frees) /* as a destructor may */
            OK(MPI_Free_mem(memory));
        _exit(0);
    }
    write_pattern(memory, BYTES, 2);
    CHECK_EQUAL(write(turn[1], "", 1), 1);
    await_child(child);
    CHECK_PATTERN(memory, BYTES, 2);
    close(turn[0]);
    close(turn[1]);
}

static void allocated_memory_forks_like_any_other(void)
{
    char *memory = NULL;
    MPI_Win window;
    OK(MPI_Alloc_mem(40 * (MPI_Aint)MIB, MPI_INFO_NULL, (void *)&memory));
    check_that_child_has_a_copy(memory, true);
    check_that_child_has_a_copy(memory + 20 * (size_t)MIB + 1, false); /* past a hole */
    OK(MPI_Free_mem(memory));
    OK(MPI_Win_allocate(BYTES, 1, MPI_INFO_NULL, WORLD, (void *)&memory, &window));
    check_that_child_has_a_copy(memory, false);
    OK(MPI_Win_free(&window));
}

static void a_shared_window_stays_shared(void)
{
    int *word = NULL;
    MPI_Win window;
    OK(MPI_Win_allocate_shared(sizeof *word, 1, MPI_INFO_NULL, WORLD, (void *)&word, &window));
    *word = 1;
    pid_t child = fork();
    if (!child) {
        *word = 2;
        _exit(0);
    }
    await_child(child);
    CHECK_EQUAL(*word, 2);
    OK(MPI_Win_free(&window));
}

static int64_t address_space(void)
{
    char pages[32] = "";
    int file = open("/proc/self/statm", O_RDONLY);
    CHECK(read(file, pages, sizeof pages - 1) > 0);
    close(file);
    return strtoll(pages, NULL, 10) * getpagesize();
}

static void freed_memory_gives_its_address_space_back(void)
{
    enum { LARGE = 40 * MIB, SENT = 18 * MIB, ROUNDS = 10 };
    char *memory = NULL;
    MPI_Win window;
    int64_t before = address_space();
    for (int round = 0; round < ROUNDS; round++) {
        OK(MPI_Win_allocate(LARGE, 1, MPI_INFO_NULL, WORLD, (void *)&memory, &window));
        OK(MPI_Win_free(&window));
    }
    CHECK(address_space() - before < LARGE);
    for (int round = 0; round < ROUNDS; round++) {
        OK(MPI_Alloc_mem(LARGE, MPI_INFO_NULL, (void *)&memory));
        if (rank_in(WORLD))
            OK(MPI_Send(memory, SENT, MPI_BYTE, 0, 0, WORLD));
        else
            OK(MPI_Recv(memory, SENT, MPI_BYTE, 1, 0, WORLD, MPI_STATUS_IGNORE));
        OK(MPI_Free_mem(memory));
    }
    CHECK(address_space() - before < 3 * (int64_t)LARGE);
}

static void closed_streams_stay_closed(void)
{
    char port[MPI_MAX_PORT_NAME];
    OK(MPI_Open_port(MPI_INFO_NULL, port));
    CHECK(fcntl(STDIN_FILENO, F_GETFD) < 0 && fcntl(STDOUT_FILENO, F_GETFD) < 0);
    OK(MPI_Close_port(port));
}

int main(void)
{
    mallopt(M_ARENA_MAX, 1); /* or a thread's first malloc takes 64 MiB of address space */
    close(STDIN_FILENO);
    close(STDOUT_FILENO);
    start_mpi(MPI_THREAD_SINGLE);
    void (*const cases[])(void) = {
        allocated_memory_forks_like_any_other, a_shared_window_stays_shared,
        freed_memory_gives_its_address_space_back, closed_streams_stay_closed};
    run_cases(cases, LENGTH(cases));
    return MPI_Finalize();
}
