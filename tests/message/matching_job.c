/* Rank 0's queues, shallow and deep, against a model that searches two arrays from the start. */
// run: 3 WEFT_UNEXPECTED_LIMIT=1M
// run: 3 WEFT_UNEXPECTED_LIMIT=1M WEFT_SHM_RINGS=0 WEFT_SHM_QUEUE_SIZE=8K
// run: 3 WEFT_UNEXPECTED_LIMIT=1M WEFT_TRANSPORTS=tcp
#include "message/support.h"

enum { CAPACITY = 4000, NONE = -1, CANCELLED = -2 };

static int rank, size;
static MPI_Comm control;

/* Each has the index of its partner in the other array, or NONE while it is queued. */
static struct queue_entry {
    int source, tag, partner;
} messages[CAPACITY], receives[2 * CAPACITY];
static int message_count, receive_count;

static int numbers[CAPACITY], delivered[2 * CAPACITY];
static MPI_Request sends[CAPACITY], posted[2 * CAPACITY];

static bool matches(struct queue_entry receive, struct queue_entry message)
{
    return receive.partner == NONE && message.partner == NONE &&
           (receive.source == MPI_ANY_SOURCE || receive.source == message.source) &&
           (receive.tag == MPI_ANY_TAG || receive.tag == message.tag);
}

static int first_message_for(struct queue_entry receive)
{
    for (int i = 0; i < message_count; i++)
        if (matches(receive, messages[i]))
            return i;
    return NONE;
}

static void send_one(int source, int tag)
{
    int number = message_count++;
    messages[number] = (struct queue_entry){source, tag, NONE};
    for (int i = 0; rank == 0 && i < receive_count && messages[number].partner == NONE; i++)
        if (matches(receives[i], messages[number])) {
            receives[i].partner = number;
            messages[number].partner = i;
        }
    numbers[number] = number;
    sends[number] = MPI_REQUEST_NULL;
    if (rank == source)
        OK(MPI_Isend(&numbers[number], 1, MPI_INT, 0, tag, WORLD, &sends[number]));
}

/* Active messages keep their order, so the burst has arrived once a later message from its source
 * has. */
static void send_burst(uint64_t *state, int count, int tags)
{
    int source = (int)random_below(state, size);
    OK(MPI_Barrier(control));
    for (int i = 0; i < count; i++)
        send_one(source, (int)random_below(state, tags));
    if (rank == source)
        OK(MPI_Send(NULL, 0, MPI_INT, 0, 0, control));
    if (rank == 0)
        OK(MPI_Recv(NULL, 0, MPI_INT, source, 0, control, MPI_STATUS_IGNORE));
}

static void receive_one(struct queue_entry receive, bool by_claim)
{
    int number = receive_count++, expected = first_message_for(receive), found = 0;
    MPI_Status status;
    MPI_Message claimed;
    OK(MPI_Iprobe(receive.source, receive.tag, WORLD, &found, &status));
    CHECK_EQUAL(found, expected != NONE);
    if (found) {
        CHECK_STATUS(status, messages[expected].source, messages[expected].tag, sizeof(int));
        messages[expected].partner = number;
    }
    receive.partner = expected;
    receives[number] = receive;
    if (found && by_claim) {
        OK(MPI_Mprobe(receive.source, receive.tag, WORLD, &claimed, &status));
        OK(MPI_Imrecv(&delivered[number], 1, MPI_INT, &claimed, &posted[number]));
    } else {
        OK(MPI_Irecv(&delivered[number], 1, MPI_INT, receive.source, receive.tag, WORLD,
                     &posted[number]));
    }
}

static void cancel(int number)
{
    if (receives[number].partner != CANCELLED)
        OK(MPI_Cancel(&posted[number]));
    if (receives[number].partner == NONE)
        receives[number].partner = CANCELLED;
}

static void receive_burst(uint64_t *state, int count, int tags, int wild_percent)
{
    for (int i = 0; i < count && receive_count < CAPACITY; i++) {
        struct queue_entry receive = {(int)random_below(state, size),
                                      (int)random_below(state, tags), NONE};
        if (random_below(state, 100) < wild_percent)
            receive.source = MPI_ANY_SOURCE;
        if (random_below(state, 100) < wild_percent)
            receive.tag = MPI_ANY_TAG;
        receive_one(receive, random_below(state, 4) == 0);
        if (random_below(state, 10) == 0)
            cancel((int)random_below(state, receive_count));
    }
}

static void settle(void)
{
    while (first_message_for((struct queue_entry){MPI_ANY_SOURCE, MPI_ANY_TAG, NONE}) != NONE)
        receive_one((struct queue_entry){MPI_ANY_SOURCE, MPI_ANY_TAG, NONE}, false);
    for (int i = 0; i < receive_count; i++) {
        MPI_Status status;
        cancel(i);
        OK(MPI_Wait(&posted[i], &status));
        CHECK_EQUAL(was_cancelled(&status) ? CANCELLED : delivered[i], receives[i].partner);
        if (!was_cancelled(&status))
            CHECK_STATUS(status, messages[delivered[i]].source, messages[delivered[i]].tag,
                         sizeof(int));
    }
}

static void run_against_model(uint64_t seed, int burst, int tags, int wild_percent)
{
    uint64_t shared = seed, own = ~seed;
    message_count = receive_count = 0;
    for (int step = 0; step < 40 && message_count + burst <= CAPACITY / 2; step++) {
        if (rank == 0)
            receive_burst(&own, (int)random_below(&own, burst), tags, wild_percent);
        send_burst(&shared, (int)random_below(&shared, burst), tags);
    }
    if (rank == 0)
        settle();
    OK(MPI_Waitall(message_count, sends, MPI_STATUSES_IGNORE));
}

static void queues_equal_the_model(void)
{
    static const int bursts[] = {3, 20, 400}, tags[] = {2, 50, 3000}, wild[] = {0, 3, 40};
    for (int i = 0; i < 27; i++)
        run_against_model(i, bursts[i % 3], tags[i / 3 % 3], wild[i / 9]);
}

/* A send that ends before any receive is posted is being held by the receiver. */
static int count_held(const void *data, int bytes, int count)
{
    int held = 0;
    for (int i = 0; i < count; i++)
        OK(MPI_Isend(data, bytes, MPI_BYTE, 0, i, WORLD, &sends[i]));
    OK(MPI_Ssend(NULL, 0, MPI_INT, 0, 0, control));
    for (int i = 0; i < count; i++) {
        int done = 0;
        OK(MPI_Request_get_status(sends[i], &done, MPI_STATUS_IGNORE));
        held += done;
    }
    return held;
}

/* The second round shows that the room comes back. The last message is received first. */
static void unexpected_payload_is_bounded(void)
{
    enum { COUNT = 1000, BYTES = 4000, LIMIT = MIB };
    void *data = patterned_bytes(BYTES, 1);
    for (int round = 0; round < 2; round++) {
        int held = rank == 0 ? 0 : count_held(data, BYTES, COUNT);
        for (int source = 1; rank == 0 && source < size; source++)
            OK(MPI_Recv(NULL, 0, MPI_INT, source, 0, control, MPI_STATUS_IGNORE));
        CHECK(rank == 0 || held > 0);
        OK(MPI_Allreduce(MPI_IN_PLACE, &held, 1, MPI_INT, MPI_SUM, control));
        CHECK(held * BYTES <= LIMIT);
        for (int i = COUNT * (size - 1) - 1; rank == 0 && i >= 0; i--) {
            memset(data, 0, BYTES);
            OK(MPI_Recv(data, BYTES, MPI_BYTE, 1 + i / COUNT, i % COUNT, WORLD, MPI_STATUS_IGNORE));
            CHECK_PATTERN(data, BYTES, 1);
        }
        OK(MPI_Waitall(rank == 0 ? 0 : COUNT, sends, MPI_STATUSES_IGNORE));
        /* Unlike a barrier on shared memory, a message cannot overtake the returned credit. */
        for (int sender = 1; rank == 0 && sender < size; sender++)
            OK(MPI_Send(NULL, 0, MPI_INT, sender, 0, control));
        if (rank)
            OK(MPI_Recv(NULL, 0, MPI_INT, 0, 0, control, MPI_STATUS_IGNORE));
    }
    free(data);
}

/* The sender does not wait for the receiver to make its side of the communicator. */
static void communicators_keep_their_messages_apart(void)
{
    enum { COUNT = 50 };
    MPI_Comm comms[COUNT];
    for (int i = 0; i < COUNT; i++) {
        OK(MPI_Comm_dup(WORLD, &comms[i]));
        numbers[i] = i;
        OK(MPI_Isend(&numbers[i], 1, MPI_INT, (rank + 1) % size, 0, comms[i], &sends[i]));
    }
    for (int i = COUNT - 1; i >= 0; i--) {
        int number = NONE;
        OK(MPI_Recv(&number, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comms[i], MPI_STATUS_IGNORE));
        CHECK_EQUAL(number, i);
        OK(MPI_Comm_free(&comms[i]));
    }
    OK(MPI_Waitall(COUNT, sends, MPI_STATUSES_IGNORE));
}

int main(void)
{
    static void (*const cases[])(void) = {
        queues_equal_the_model,
        unexpected_payload_is_bounded,
        communicators_keep_their_messages_apart,
    };
    rank = start_mpi(MPI_THREAD_SINGLE);
    size = size_of(WORLD);
    OK(MPI_Comm_dup(WORLD, &control));
    run_cases(cases, LENGTH(cases));
    OK(MPI_Comm_free(&control));
    return MPI_Finalize();
}
