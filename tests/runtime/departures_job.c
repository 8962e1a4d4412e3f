/* Spawned workers that end before their messages are read, and what they leave in their parent. */
// run: 1
// run: 1 WEFT_TRANSPORTS=tcp WEFT_PEER_TIMEOUT=4
// silent
#include "message/support.h"

#include <dirent.h>
#include <signal.h>
#include <unistd.h>

enum { WORKERS = 12, RESULTS = 4, RESULT_BYTES = 10 * KIB, SPAWNS = 24, LARGE = MIB };

static char *program;

static MPI_Comm spawn(char *role, int count)
{
    MPI_Comm workers;
    OK(MPI_Comm_spawn(program, (char *[]){role, NULL}, count, MPI_INFO_NULL, 0, MPI_COMM_SELF,
                      &workers, MPI_ERRCODES_IGNORE));
    return workers;
}

static void work(const char *role, MPI_Comm parent)
{
    char *bytes = NULL;
    int process = getpid();
    OK(MPI_Alloc_mem(LARGE, MPI_INFO_NULL, (void *)&bytes));
    write_pattern(bytes, LARGE, (uint64_t)rank_in(WORLD));
    OK(MPI_Send(&process, 1, MPI_INT, 0, 0, parent));
    if (strcmp(role, "talk") == 0) {
        OK(MPI_Send(bytes, LARGE, MPI_BYTE, 0, 0, parent));
        for (int i = 0; i < 20; i++)
            OK(MPI_Sendrecv_replace(bytes, RESULT_BYTES, MPI_BYTE, 0, 0, 0, 0, parent,
                                    MPI_STATUS_IGNORE));
        OK(MPI_Comm_disconnect(&parent));
    } else {
        usleep(100000); /* the parent stops polling */
        for (int i = 0; i < RESULTS; i++)
            OK(MPI_Send(bytes, RESULT_BYTES, MPI_BYTE, 0, 0, parent));
    }
    OK(MPI_Free_mem(bytes));
    OK(MPI_Finalize());
    if (strcmp(role, "vanish") == 0)
        _exit(0);
}

static int process_of(int worker, MPI_Comm workers)
{
    int process = 0;
    OK(MPI_Recv(&process, 1, MPI_INT, worker, 0, workers, MPI_STATUS_IGNORE));
    return process;
}

static void await_end(int process)
{
    while (kill(process, 0) == 0)
        usleep(1000);
}

static void read_results_of_ended_workers(char *role)
{
    static char bytes[RESULT_BYTES];
    int processes[WORKERS];
    MPI_Comm workers = spawn(role, LENGTH(processes));
    for (int worker = 0; worker < LENGTH(processes); worker++)
        processes[worker] = process_of(worker, workers);
    for (int worker = 0; worker < LENGTH(processes); worker++)
        await_end(processes[worker]);
    for (int i = 0; i < LENGTH(processes) * RESULTS; i++) {
        OK(MPI_Recv(bytes, RESULT_BYTES, MPI_BYTE, i / RESULTS, 0, workers, MPI_STATUS_IGNORE));
        CHECK_PATTERN(bytes, RESULT_BYTES, (uint64_t)(i / RESULTS));
    }
    OK(MPI_Comm_free(&workers));
}

static void messages_outlive_their_senders(void)
{
    read_results_of_ended_workers("return");
    read_results_of_ended_workers("vanish");
    usleep(700000); /* a loss would be reported by now */
}

static int descriptors_and_shared_mappings(void)
{
    int count = 0;
    DIR *folder = opendir("/proc/self/fd");
    CHECK(folder);
    while (readdir(folder))
        count++;
    closedir(folder);
    char line[512];
    FILE *maps = fopen("/proc/self/maps", "r");
    while (fgets(line, sizeof line, maps))
        count += strstr(line, " rw-s ") != NULL;
    fclose(maps);
    return count;
}

static void children_leave_nothing_behind(void)
{
    static char bytes[LARGE];
    int after_first = 0;
    for (int i = 0; i < SPAWNS; i++) {
        MPI_Comm worker = spawn("talk", 1);
        int process = process_of(0, worker);
        OK(MPI_Recv(bytes, LARGE, MPI_BYTE, 0, 0, worker, MPI_STATUS_IGNORE));
        for (int turn = 0; turn < 20; turn++) {
            OK(MPI_Sendrecv_replace(bytes, RESULT_BYTES, MPI_BYTE, 0, 0, 0, 0, worker,
                                    MPI_STATUS_IGNORE));
            CHECK_PATTERN(bytes, RESULT_BYTES, 0);
        }
        OK(MPI_Comm_disconnect(&worker));
        await_end(process);
        after_first = i ? after_first : descriptors_and_shared_mappings();
    }
    CHECK(descriptors_and_shared_mappings() <= after_first + 2);
    CHECK(after_first < 30);
}

int main(int count, char **arguments)
{
    MPI_Comm parent;
    program = arguments[0];
    start_mpi(MPI_THREAD_SINGLE);
    OK(MPI_Comm_get_parent(&parent));
    if (count > 1) {
        work(arguments[1], parent);
        return 0;
    }
    messages_outlive_their_senders();
    children_leave_nothing_behind();
    return MPI_Finalize();
}
