/* Which of the processors' paths and which protocol run, by the counters, on any machine. */
// run: 2 WEFT_PROCESSOR=plain
// run: 2 WEFT_PROCESSOR=intel
// run: 2 WEFT_PROCESSOR=ice_lake
// run: 2 WEFT_PROCESSOR=amd_near
// run: 2 WEFT_PROCESSOR=amd_far
// silent
#include "message/support.h"

#include <sys/resource.h>

enum { TURNS = 20, MIDDLING = 12 * KIB, LARGE = 3 * MIB };

static int rank;

static bool is_processor(const char *name)
{
    const char *chosen = getenv("WEFT_PROCESSOR");
    return chosen && strcmp(chosen, name) == 0;
}

static bool has_vectors(void)
{
#if defined(__x86_64__)
    return __builtin_cpu_supports("avx2");
#else
    return false;
#endif
}

/* Each rank sends `turns` messages, in turn, and gives what that adds to its counter. */
static long long count_in_ping_pong(const char *counter, void *bytes, int length, int turns)
{
    struct watch watch = watch_counter(counter);
    for (int turn = 0; turn < 2 * turns; turn++) {
        if (turn % 2 == rank) {
            write_pattern(bytes, length, (uint64_t)turn);
            OK(MPI_Send(bytes, length, MPI_BYTE, !rank, 0, WORLD));
        } else {
            OK(MPI_Recv(bytes, length, MPI_BYTE, !rank, 0, WORLD, MPI_STATUS_IGNORE));
            CHECK_PATTERN(bytes, length, (uint64_t)turn);
        }
    }
    return end_watch(watch);
}

static void each_size_takes_its_protocol(void)
{
    char *ordinary = untouched_bytes(LARGE), *shareable = NULL;
    OK(MPI_Alloc_mem(LARGE, MPI_INFO_NULL, (void *)&shareable));
    CHECK_EQUAL(count_in_ping_pong("messages_immediate", ordinary, 8, TURNS), TURNS);
    CHECK_EQUAL(count_in_ping_pong("messages_immediate", ordinary, MIDDLING, 2), 2);
    CHECK_EQUAL(count_in_ping_pong("messages_eager", ordinary, 50 * KIB, 2), 2);
    /* The first long messages go by one copy, where that is allowed, while the spool is made. */
    CHECK_EQUAL(count_in_ping_pong("messages_rendezvous", ordinary, LARGE, 4), 4);
    CHECK_EQUAL(count_in_ping_pong("messages_rendezvous_get", ordinary, LARGE, 1), 0);
    CHECK_EQUAL(count_in_ping_pong("messages_rendezvous_get", shareable, LARGE, 1),
                !is_processor("amd_far"));
    OK(MPI_Free_mem(shareable));
    free(ordinary);
}

static long page_faults(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_minflt;
}

/* Where the kernel denies one copy, the spool's pages are needed at once. */
static void a_first_long_message_makes_few_pages(void)
{
    enum { LONG = 600 * KIB, FEW = LONG / 4096 / 3 };
    char *bytes = untouched_bytes(LONG);
    count_in_ping_pong("messages_immediate", bytes, 8, TURNS);
    long before = page_faults();
    if (count_in_ping_pong("messages_rendezvous_get", bytes, LONG, 1))
        CHECK(page_faults() - before < FEW);
    free(bytes);
}

static void answers_go_in_shuttles(void)
{
    static char bytes[MIDDLING];
    count_in_ping_pong("bytes_shuttled", bytes, MIDDLING, 2);
    CHECK_EQUAL(count_in_ping_pong("bytes_shuttled", bytes, MIDDLING, TURNS), TURNS * MIDDLING);
    CHECK_EQUAL(count_in_ping_pong("payloads_demoted", bytes, MIDDLING, TURNS),
                is_processor("intel") || is_processor("ice_lake") ? TURNS : 0);
    /* The first may come before its receive is posted. */
    CHECK_EQUAL(count_in_ping_pong("bytes_read_for_ownership", bytes, MIDDLING, TURNS) > 0,
                is_processor("intel") && has_vectors());
}

static void only_a_distant_core_is_written_to_past_the_caches(void)
{
    char *bytes = untouched_bytes(2 * (size_t)LARGE);
    CHECK_EQUAL(count_in_ping_pong("bytes_non_temporal", bytes, 2 * LARGE, 1) > LARGE,
                is_processor("amd_far") && has_vectors());
    free(bytes);
}

static void a_pair_reduces_at_every_size(void)
{
    enum { MOST = 20000 };
    static int64_t terms[MOST];
    struct watch shared = watch_counter("collectives_shared");
    int calls = 0;
    for (int count = 1; count <= MOST; count += 1 + count, calls++) {
        for (int i = 0; i < count; i++)
            terms[i] = (int64_t)(rank + 1) * (i + count);
        OK(MPI_Allreduce(MPI_IN_PLACE, terms, count, MPI_INT64_T, MPI_SUM, WORLD));
        for (int i = 0; i < count; i++)
            CHECK_EQUAL(terms[i], 3 * (i + count));
    }
    CHECK_EQUAL(end_watch(shared), calls);
}

int main(void)
{
    rank = start_mpi(MPI_THREAD_SINGLE);
    void (*const cases[])(void) = {
        a_first_long_message_makes_few_pages, each_size_takes_its_protocol, answers_go_in_shuttles,
        only_a_distant_core_is_written_to_past_the_caches, a_pair_reduces_at_every_size};
    run_cases(cases, LENGTH(cases));
    return MPI_Finalize();
}
