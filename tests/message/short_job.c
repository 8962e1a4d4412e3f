/* Short messages in the patterns that have ways of their own: ranks that take turns, and runs of
 * receives that one wait finishes. Both ranks follow one seeded script, which keeps straying. */
// run: 2
// run: 2 WEFT_SHM_QUEUE_SIZE=8K
// run: 2 WEFT_PROGRESS_THREAD=on
#include "message/support.h"

enum { LONGEST = 48, TURNS = 30000, RUNS = 400, LONGEST_RUN = 300 };

static int rank;
static uint64_t seed = 1;
static MPI_Comm twin;

struct letter {
    MPI_Comm comm;
    int tag, bytes, room;
    uint64_t pattern;
    unsigned char buffer[LONGEST + 1];
};

static bool rarely(void)
{
    return random_below(&seed, 30) == 0;
}

static void compose(struct letter *letter, MPI_Comm comm, int usual_bytes, bool is_sender)
{
    letter->comm = rarely() ? twin : comm;
    letter->tag = (int)random_below(&seed, 1 << 30);
    letter->bytes = (int)random_below(&seed, 1 + (rarely() ? LONGEST : usual_bytes));
    letter->room = rarely() ? letter->bytes : LONGEST;
    letter->pattern = random_next(&seed);
    memset(letter->buffer, UNTOUCHED, sizeof letter->buffer);
    if (is_sender)
        write_pattern(letter->buffer, letter->bytes, letter->pattern);
}

static void post(const struct letter *letter)
{
    OK(MPI_Send(letter->buffer, letter->bytes, MPI_BYTE, !rank, letter->tag, letter->comm));
}

static void check_letter(const struct letter *letter, const MPI_Status *status)
{
    int bytes = letter->bytes < letter->room ? letter->bytes : letter->room;
    if (status)
        CHECK_STATUS(*status, !rank, letter->tag, bytes);
    CHECK_PATTERN(letter->buffer, bytes, letter->pattern);
    CHECK_EQUAL(letter->buffer[bytes], UNTOUCHED);
}

static void collect(struct letter *letter, int source, int tag)
{
    MPI_Status status;
    CHECK_EQUAL(
        MPI_Recv(letter->buffer, letter->room, MPI_BYTE, source, tag, letter->comm, &status),
        letter->room < letter->bytes ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
    check_letter(letter, &status);
}

static void turns_survive_interruptions(void)
{
    for (int turn = 0; turn < TURNS; turn++) {
        bool sends = turn % 2 == rank, is_double = rarely(),
             is_overtaken = is_double && turn % 3 == 0;
        struct letter first, second;
        compose(&first, WORLD, 24, sends);
        compose(&second, WORLD, 24, sends);
        first.room = rarely() ? first.bytes / 2 : first.room;
        int source = rarely() ? MPI_ANY_SOURCE : !rank;
        int tag = rarely() ? MPI_ANY_TAG : first.tag;
        if (sends) {
            post(&first);
            if (is_double)
                post(&second);
            continue;
        }
        if (is_overtaken)
            collect(&second, source, second.tag);
        collect(&first, source, tag);
        if (is_double && !is_overtaken)
            collect(&second, source, second.tag);
    }
}

/* The communicator is freed first, so that a request may hold its last reference. */
static void one_run(bool sends, int count, bool wants_statuses)
{
    static struct letter letters[LONGEST_RUN];
    static MPI_Request requests[LONGEST_RUN];
    static MPI_Status statuses[LONGEST_RUN];
    static int places[LONGEST_RUN];
    MPI_Comm comm;
    OK(MPI_Comm_dup(WORLD, &comm));
    for (int i = 0; i < count; i++) {
        int other = rarely() ? (int)random_below(&seed, i + 1) : i;
        places[i] = places[other];
        places[other] = i;
        compose(&letters[i], comm, 40, sends);
    }
    for (int i = 0; i < count; i++) {
        struct letter *letter = &letters[i];
        int source = rarely() ? MPI_ANY_SOURCE : !rank;
        int tag = rarely() ? MPI_ANY_TAG : letter->tag;
        if (!sends)
            OK(MPI_Irecv(letter->buffer, letter->room, MPI_BYTE, source, tag, letter->comm,
                         &requests[places[i]]));
    }
    OK(MPI_Barrier(WORLD));
    for (int i = 0; sends && i < count; i++)
        post(&letters[i]);
    OK(MPI_Comm_free(&comm));
    if (sends)
        return;
    OK(MPI_Waitall(count, requests, wants_statuses ? statuses : MPI_STATUSES_IGNORE));
    for (int i = 0; i < count; i++) {
        CHECK(requests[i] == MPI_REQUEST_NULL);
        check_letter(&letters[i], wants_statuses ? &statuses[places[i]] : NULL);
    }
}

static void runs_of_receives_finish_in_any_order(void)
{
    for (int run = 0; run < RUNS; run++) {
        int count = 1 + (int)random_below(&seed, LONGEST_RUN >> run % 5);
        one_run(random_below(&seed, 2) == rank, count, run % 2);
    }
}

static void a_run_stops_at_what_it_cannot_take(void)
{
    enum { COUNT = 40, PERSISTENT = 10, SPREAD = 20, TRUNCATED = 30 };
    int values[COUNT][3] = {0};
    MPI_Request requests[COUNT];
    MPI_Status statuses[COUNT];
    MPI_Datatype apart;
    OK(MPI_Type_vector(2, 1, 2, MPI_INT, &apart));
    OK(MPI_Type_commit(&apart));
    for (int i = 0; rank == 1 && i < COUNT; i++) {
        OK((i == PERSISTENT ? MPI_Recv_init
                            : MPI_Irecv)(values[i], i == SPREAD || i == TRUNCATED ? 1 : 2,
                                         i == SPREAD ? apart : MPI_INT, 0, 0, WORLD, &requests[i]));
        if (i == PERSISTENT)
            OK(MPI_Start(&requests[i]));
    }
    OK(MPI_Type_free(&apart));
    OK(MPI_Barrier(WORLD));
    for (int i = 0; rank == 0 && i < COUNT; i++)
        OK(MPI_Send((int[]){i, -i}, 2, MPI_INT, 1, 0, WORLD));
    if (rank == 0)
        return;
    CHECK_EQUAL(MPI_Waitall(COUNT, requests, statuses), MPI_ERR_IN_STATUS);
    for (int i = 0; i < COUNT; i++) {
        CHECK_EQUAL(statuses[i].MPI_ERROR, i == TRUNCATED ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
        CHECK_EQUAL(values[i][0], i);
        CHECK_EQUAL(values[i][1], i == SPREAD || i == TRUNCATED ? 0 : -i);
        CHECK_EQUAL(values[i][2], i == SPREAD ? -i : 0);
    }
    OK(MPI_Request_free(&requests[PERSISTENT]));
}

int main(void)
{
    static void (*const cases[])(void) = {turns_survive_interruptions,
                                          runs_of_receives_finish_in_any_order,
                                          a_run_stops_at_what_it_cannot_take};
    rank = start_mpi(MPI_THREAD_SINGLE);
    OK(MPI_Comm_dup(WORLD, &twin));
    run_cases(cases, LENGTH(cases));
    OK(MPI_Comm_free(&twin));
    return MPI_Finalize();
}
