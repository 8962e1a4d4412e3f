/* Waiting, and transfers that go on while a rank computes. A rank "computes" by staying out of MPI
 * until the other raises a flag in memory that they share behind MPI's back, so these check the
 * order of events and never a speed. DENY makes seccomp refuse process_vm_readv before or after
 * MPI_Init. */
// run: 2
// run: 2 WEFT_PROGRESS_THREAD=on
// run: 2 WEFT_SINGLE_COPY=off
// run: 2 DENY=before
// run: 2 DENY=after
// run: 2 WEFT_TRANSPORTS=tcp
// silent
#include "message/support.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdatomic.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { LARGE = 8 * MIB, PATIENCE_SECONDS = 30 };

static int rank, peer, stage;
static atomic_int *reached; /* the latest stage that a rank has announced */
static void *expected, *buffer;

static bool is_set(const char *variable, const char *value)
{
    return getenv(variable) && strcmp(getenv(variable), value) == 0;
}

static double seconds_on(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void rest(long microseconds)
{
    nanosleep(&(struct timespec){microseconds / 1000000, microseconds % 1000000 * 1000}, NULL);
}

static void share_flag(void)
{
    char path[64];
    int file = memfd_create("flag", 0);
    CHECK(file >= 0 && ftruncate(file, sizeof *reached) == 0);
    snprintf(path, sizeof path, "/proc/%d/fd/%d", getpid(), file);
    OK(MPI_Bcast(path, sizeof path, MPI_CHAR, 0, WORLD));
    int shared = open(path, O_RDWR);
    reached = mmap(NULL, sizeof *reached, PROT_READ | PROT_WRITE, MAP_SHARED, shared, 0);
    CHECK(reached != MAP_FAILED);
    OK(MPI_Barrier(WORLD));
    close(shared);
    close(file);
}

/* Both ranks call this: `busy` stays out of MPI until the other has got here. */
static void compute_until_other_arrives(int busy)
{
    double deadline = seconds_on(CLOCK_MONOTONIC) + PATIENCE_SECONDS;
    stage++;
    if (rank != busy)
        *reached = stage;
    while (*reached < stage && seconds_on(CLOCK_MONOTONIC) < deadline)
        rest(50);
    CHECK(*reached >= stage);
}

static void deny_reading_other_processes(void)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {LENGTH(rules), rules};
    CHECK_EQUAL(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
    CHECK_EQUAL(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &program),
                0);
}

/* Rank 0 starts a send, and with `away` does not call MPI again until rank 1 has it all. */
static void transfer(int bytes, MPI_Datatype sent_as, bool away)
{
    MPI_Request request = MPI_REQUEST_NULL;
    if (rank == 0) {
        OK(MPI_Isend(expected, sent_as == MPI_BYTE ? bytes : 1, sent_as, 1, 0, WORLD, &request));
    } else {
        memset(buffer, 0, bytes);
        OK(MPI_Recv(buffer, bytes, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE));
        CHECK(memcmp(buffer, expected, sent_as == MPI_BYTE ? bytes : bytes / 2) == 0);
    }
    if (away)
        compute_until_other_arrives(0);
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
}

/* After a late denial the data must still be right, but overlap may be lost. */
static void send_goes_on_while_the_sender_computes(void)
{
    static const int sizes[] = {LARGE, 8, 5000, 60000, 100000, MIB};
    if (is_set("DENY", "after")) {
        transfer(LARGE, MPI_BYTE, true);
        deny_reading_other_processes();
    }
    struct watch reads = watch_counter("bytes_single_copy");
    for (int i = 0; i < LENGTH(sizes); i++)
        transfer(sizes[i], MPI_BYTE, !is_set("DENY", "after"));
    CHECK(end_watch(reads) == 0 || !(getenv("DENY") || is_set("WEFT_SINGLE_COPY", "off")));
}

static void so_does_one_with_gaps(void)
{
    MPI_Datatype halves;
    OK(MPI_Type_vector(2, MIB, MIB + 1, MPI_BYTE, &halves));
    OK(MPI_Type_commit(&halves));
    transfer(2 * MIB, halves, true);
    OK(MPI_Type_free(&halves));
}

static void waiting_takes_little_of_a_core(void)
{
    long microseconds = getenv("DENY") || getenv("WEFT_SINGLE_COPY") ? 100000 : 1000000;
    struct watch sleeps = watch_counter("sleeps");
    double used = -seconds_on(CLOCK_PROCESS_CPUTIME_ID);
    if (rank == 0) {
        rest(microseconds);
        OK(MPI_Send(NULL, 0, MPI_INT, peer, 0, WORLD));
    } else {
        OK(MPI_Recv(NULL, 0, MPI_INT, peer, 0, WORLD, MPI_STATUS_IGNORE));
    }
    used += seconds_on(CLOCK_PROCESS_CPUTIME_ID);
    CHECK(used < 0.05);
    CHECK(end_watch(sleeps) > 0 || rank == 0 || microseconds < 1000000);
}

/* The signals that the progress thread blocks, or 0 if there is no such thread. */
static unsigned long long progress_thread_mask(void)
{
    unsigned long long mask = 0;
    glob_t found;
    CHECK_EQUAL(glob("/proc/self/task/*/status", 0, NULL, &found), 0);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        char text[4096] = "";
        FILE *file = fopen(found.gl_pathv[i], "r");
        if (file && fread(text, 1, sizeof text - 1, file) && strstr(text, "weft-progress"))
            mask = strtoull(strstr(text, "SigBlk:") + strlen("SigBlk:"), NULL, 16);
        if (file)
            fclose(file);
    }
    globfree(&found);
    return mask;
}

/* Sends fall at every moment of the thread's standing back, waking and going to sleep. */
static void thread_answers_for_a_computing_receiver(void)
{
    uint64_t state = 4;
    if (!is_set("WEFT_PROGRESS_THREAD", "on"))
        return;
    struct watch visits = watch_counter("progress_thread_visits");
    for (int i = 0; i < 100; i++) {
        MPI_Request request = MPI_REQUEST_NULL;
        int bytes = i % 10 ? 8 : MIB;
        if (rank == 0) {
            rest(random_below(&state, 1000));
            OK(MPI_Ssend(expected, bytes, MPI_BYTE, 1, 0, WORLD));
        } else {
            memset(buffer, 0, bytes);
            OK(MPI_Irecv(buffer, bytes, MPI_BYTE, 0, 0, WORLD, &request));
        }
        compute_until_other_arrives(1);
        OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
        CHECK(rank == 0 || memcmp(buffer, expected, bytes) == 0);
    }
    CHECK(end_watch(visits) > 0 || rank == 0);
    unsigned long long wanted = 1 << (SIGINT - 1) | 1 << (SIGALRM - 1) | 1 << (SIGUSR1 - 1);
    CHECK_EQUAL(progress_thread_mask() & wanted, wanted);
}

/* Each session ends while its freed send is still on its way. */
static void thread_starts_and_stops_under_traffic(void)
{
    for (int i = 0; i < 10; i++) {
        MPI_Session session;
        MPI_Group group;
        MPI_Comm comm;
        MPI_Request request;
        OK(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session));
        OK(MPI_Group_from_session_pset(session, "mpi://WORLD", &group));
        OK(MPI_Comm_create_from_group(group, "again", MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm));
        if (rank == i % 2) {
            OK(MPI_Isend(expected, MIB, MPI_BYTE, peer, 0, comm, &request));
            OK(MPI_Request_free(&request));
        } else {
            memset(buffer, 0, MIB);
            OK(MPI_Recv(buffer, MIB, MPI_BYTE, peer, 0, comm, MPI_STATUS_IGNORE));
            CHECK(memcmp(buffer, expected, MIB) == 0);
        }
        OK(MPI_Group_free(&group));
        OK(MPI_Comm_free(&comm));
        OK(MPI_Session_finalize(&session));
    }
}

int main(void)
{
    static void (*const cases[])(void) = {
        send_goes_on_while_the_sender_computes,
        so_does_one_with_gaps,
        thread_answers_for_a_computing_receiver,
        waiting_takes_little_of_a_core,
    };
    if (is_set("DENY", "before"))
        deny_reading_other_processes();
    rank = start_mpi(MPI_THREAD_SINGLE);
    peer = 1 - rank;
    expected = patterned_bytes(LARGE, 1);
    buffer = untouched_bytes(LARGE);
    share_flag();
    run_cases(cases, LENGTH(cases));
    OK(MPI_Finalize());
    thread_starts_and_stops_under_traffic();
    for (int i = 0; i < 1000 && progress_thread_mask(); i++)
        rest(1000); /* a joined thread stays in /proc for a moment */
    CHECK_EQUAL(progress_thread_mask(), 0);
    free(expected);
    free(buffer);
    return 0;
}
