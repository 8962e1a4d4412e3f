/* One body of tests for whichever transport WEFT_TRANSPORTS names.
 *
 *     mpiexec -n 3 contract plain|unruly|long-keys|shuffled|threads|departure|strangers|impostor
 * FOLDER
 *
 * Ranks signal each other through files in FOLDER where they must not call the library. */
#include "base/settings.h"
#include "datatype/constructors.h"
#include "hardware/processor.h"
#include "memory/shareable.h"
#include "message/message.h"
#include "process_state.h"
#include "progress/progress.h"
#include "shuffle.h"
#include "strangers.h"
#include "transport/outbox.h"
#include "transport/ucx/ucx.h"
#include "unruly.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define REQUIRE(condition) require(condition, #condition, __LINE__)
#define WAIT_UNTIL(condition) REQUIRE(!PROGRESS_UNTIL(condition, &(struct wait){0}))

enum { RANK_LIMIT = 8, LONGEST = 3 << 20, THREADS = 4 };
enum purpose { PATTERN, ECHO, MEETING, KEY };

struct header {
    uint32_t purpose, number;
    uint8_t filler[AM_HEADER_LIMIT - 8];
};

static const char *folder;
static struct team team;
static int next, previous;
static struct transport *transport;
static uint32_t sent[RANK_LIMIT];
static atomic_uint received[RANK_LIMIT], meetings[RANK_LIMIT], echoes, keys_received;
static struct remote_key keys[RANK_LIMIT];

static void require(bool holds, const char *text, int line)
{
    if (holds)
        return;
    fprintf(stderr, "rank %d: contract.c:%d: %s does not hold\n", job.rank, line, text);
    _Exit(1);
}

static uint8_t pattern(uint32_t seed, size_t at)
{
    return (uint8_t)((at + seed) * 2654435761U >> 13);
}

static void paint(uint8_t *bytes, uint32_t seed, size_t length)
{
    for (size_t at = 0; at < length; at++)
        bytes[at] = pattern(seed, at);
}

static bool is_painted(const uint8_t *bytes, uint32_t seed, size_t length)
{
    for (size_t at = 0; at < length; at++)
        if (bytes[at] != pattern(seed, at))
            return false;
    return true;
}

static size_t filler_length(uint32_t number)
{
    return (size_t)number % (AM_HEADER_LIMIT / 8) * 8;
}

static void tell(int rank, enum purpose purpose, uint32_t number, const void *payload,
                 size_t length)
{
    outbox_send(peer_at(rank), HANDLER_TEST, &(struct header){.purpose = purpose, .number = number},
                8, payload, length);
}

static void handle(struct peer *from, const void *bytes, struct payload arrived)
{
    const struct header *header = bytes;
    const void *payload = arrived.bytes;
    size_t length = arrived.length;
    REQUIRE((uintptr_t)header % 8 == 0);
    if (header->purpose == PATTERN) {
        REQUIRE(header->number == received[from->index]);
        REQUIRE(is_painted(header->filler, header->number, filler_length(header->number)));
        REQUIRE(is_painted(payload, header->number + (uint32_t)length, length));
        received[from->index]++;
    } else if (header->purpose == ECHO) {
        echoes++;
        if (header->number)
            tell(from->index, ECHO, header->number - 1, NULL, 0);
    } else if (header->purpose == MEETING) {
        REQUIRE(header->number <= received[from->index]); /* nothing overtook what came before */
        meetings[from->index]++;
    } else {
        REQUIRE(length == sizeof *keys);
        memcpy(&keys[from->index], payload, length);
        keys_received++;
    }
}

/* A barrier, after which every pattern that was sent before it has arrived. */
static void meet(void)
{
    static unsigned count;
    count++;
    for (int rank = 0; rank < job.size; rank++)
        if (rank != job.rank)
            tell(rank, MEETING, sent[rank], NULL, 0);
    for (int rank = 0; rank < job.size; rank++)
        WAIT_UNTIL(rank == job.rank || meetings[rank] >= count);
    WAIT_UNTIL(!endpoint_has_backlog());
}

/* The pattern depends on the length taken, so an active message that is cut or padded shows. */
static void fill(const struct active_message *am, void *destination)
{
    const struct header *header = am->header;
    paint(destination, header->number + (uint32_t)am->length, am->length);
}

/* Returns the length that was taken, or -1 to retry. Only a payload that is filled may be cut. */
static int64_t try_pattern(int rank, size_t length, const uint8_t *scratch, bool more_may_follow)
{
    struct peer *peer = peer_at(rank);
    lock_acquire(&peer->lock);
    struct header header = {.purpose = PATTERN, .number = sent[rank]};
    paint(header.filler, header.number, filler_length(header.number));
    struct active_message am = {.handler = HANDLER_TEST,
                                .header = &header,
                                .header_length = 8 + filler_length(header.number),
                                .length = length,
                                .least = smaller(length, AM_SURE_PAYLOAD),
                                .payload = scratch,
                                .fill = scratch ? NULL : fill,
                                .more_may_follow = more_may_follow};
    enum outcome outcome = peer_transport_locked(peer)->send(peer, &am);
    sent[rank] += outcome == OUTCOME_DONE;
    lock_release(&peer->lock);
    if (outcome == OUTCOME_RETRY)
        return -1;
    REQUIRE(outcome == OUTCOME_DONE && am.length >= am.least && am.length <= length);
    return (int64_t)am.length;
}

static int64_t send_pattern(int rank, size_t length, const uint8_t *scratch, bool more_may_follow)
{
    int64_t taken;
    while ((taken = try_pattern(rank, length, scratch, more_may_follow)) < 0)
        if (!progress_poll())
            usleep(20);
    return taken;
}

static void raise_flag(const char *name, int rank)
{
    char path[4096];
    snprintf(path, sizeof path, "%s/%s%d", folder, name, rank);
    close(creat(path, 0600));
}

static void compute_until_flag(const char *name, int rank)
{
    char path[4096];
    snprintf(path, sizeof path, "%s/%s%d", folder, name, rank);
    while (access(path, F_OK))
        usleep(1000);
}

/* Both when it is the first contact and later: the burst ends while neither side polls. */
static void test_active_messages_arrive_unattended(const char *round)
{
    enum { BURST = 10 };
    char sent_flag[32];
    snprintf(sent_flag, sizeof sent_flag, "%s-sent", round);
    unsigned before = received[0];
    if (job.rank == 0) {
        compute_until_flag(round, -1);
        for (int i = 0; i < BURST; i++)
            send_pattern(1, 8, NULL, true);
        raise_flag(sent_flag, 0);
        compute_until_flag(round, 1);
    } else if (job.rank == 1) {
        raise_flag(round, -1);
        compute_until_flag(sent_flag, 0);
        WAIT_UNTIL(received[0] == before + BURST);
        raise_flag(round, 1);
    }
}

static void test_sizes_around_each_limit(void)
{
    static uint8_t scratch[AM_SURE_PAYLOAD];
    for (int step = 1; step < job.size; step++) {
        int rank = (job.rank + step) % job.size;
        int64_t most = send_pattern(rank, LONGEST, NULL, false);
        int64_t limits[] = {1, 8, 480, AM_SURE_PAYLOAD, 2048, 4096, 16384, most};
        for (size_t i = 0; i < COUNT_OF(limits); i++)
            for (int64_t length = limits[i] - 1; length <= limits[i] + 1; length++) {
                send_pattern(rank, (size_t)length, NULL, length % 2);
                if (length > AM_SURE_PAYLOAD)
                    continue;
                paint(scratch, sent[rank] + (uint32_t)length, (size_t)length);
                send_pattern(rank, (size_t)length, scratch, length % 3);
            }
    }
    meet();
}

static void test_sending_from_a_handler(void)
{
    tell(next, ECHO, 99, NULL, 0);
    WAIT_UNTIL(echoes == 100);
    meet();
}

static void send_random_patterns(int rank, int count, uint64_t state)
{
    for (int i = 0; i < count; i++)
        send_pattern(rank, (size_t)random_below(&state, 2 << random_below(&state, 15)), NULL,
                     random_below(&state, 4));
}

static void test_all_flood_one_that_is_away(void)
{
    if (job.rank == 0)
        usleep(30000);
    else
        send_random_patterns(0, 1500, (uint64_t)job.rank);
    meet();
    for (int rank = 1; job.rank == 0 && rank < job.size; rank++)
        REQUIRE(received[rank] > 1500);
}

/* Puts, gets and atomics. */

struct awaited {
    struct transfer transfer;
    atomic_int result; /* 1 or -1 */
};

static void note_result(struct transfer *transfer, bool succeeded)
{
    ((struct awaited *)transfer)->result = succeeded ? 1 : -1;
}

static void begin(enum outcome (*verb)(struct transfer *), struct awaited *awaited)
{
    awaited->transfer.finished = note_result;
    enum outcome outcome;
    WAIT_UNTIL((outcome = verb(&awaited->transfer)) != OUTCOME_RETRY);
    if (outcome != OUTCOME_POSTED)
        awaited->result = outcome == OUTCOME_DONE ? 1 : -1;
}

static bool perform(enum outcome (*verb)(struct transfer *), struct transfer transfer)
{
    struct awaited awaited = {.transfer = transfer};
    begin(verb, &awaited);
    WAIT_UNTIL(awaited.result);
    return awaited.result > 0;
}

static void share(void *base, size_t length, unsigned access, struct region *region)
{
    static unsigned count;
    REQUIRE(transport->register_memory(base, length, access, region));
    for (int rank = 0; rank < job.size; rank++)
        if (rank != job.rank)
            tell(rank, KEY, 0, &region->key, sizeof region->key);
    count += (unsigned)job.size - 1;
    WAIT_UNTIL(keys_received >= count);
}

static void withdraw(struct region *region)
{
    meet();
    transport->deregister_memory(region);
}

static uint8_t *map_at(void *place)
{
    uint8_t *bytes = mmap(place, LONGEST, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS | (place ? MAP_FIXED_NOREPLACE : 0), -1, 0);
    REQUIRE(bytes != MAP_FAILED);
    return bytes;
}

/* Many at once, of all sizes, side by side in one buffer. */
static void move_pieces(enum outcome (*verb)(struct transfer *), uint8_t *local, size_t length)
{
    enum { PIECES = 100 };
    struct awaited pieces[PIECES] = {0};
    struct region region;
    REQUIRE(transport->register_memory(local, length, ACCESS_LOCAL, &region));
    uint64_t state = 5;
    size_t offset = 0;
    for (int i = 0; i < PIECES; i++) {
        size_t part =
            i == PIECES - 1 ? length - offset : 1 + (size_t)random_below(&state, 1 << i % 14);
        pieces[i].transfer = (struct transfer){.peer = peer_at(next),
                                               .local = local + offset,
                                               .local_region = &region,
                                               .key = &keys[next],
                                               .offset = offset,
                                               .length = part};
        begin(verb, &pieces[i]);
        offset += part;
    }
    for (int i = 0; i < PIECES; i++) {
        WAIT_UNTIL(pieces[i].result);
        REQUIRE(pieces[i].result > 0);
    }
    transport->deregister_memory(&region);
}

/* A registration that outlived its pages would show the earlier round's bytes. */
static void test_gets_and_puts_of_memory_that_is_mapped_again(void)
{
    enum { SKIPPED = 4099, LENGTH = LONGEST / 2 + 1 };
    uint8_t *own = NULL, *local = NULL;
    for (uint32_t round = 0; round < 300; round += 100) {
        own = map_at(own);
        local = map_at(local);
        struct region region;
        paint(own + SKIPPED, round + (uint32_t)job.rank, LENGTH);
        share(own + SKIPPED, LENGTH, ACCESS_REMOTE_READ | ACCESS_REMOTE_WRITE, &region);
        move_pieces(transport->get, local + 1, LENGTH);
        REQUIRE(is_painted(local + 1, round + (uint32_t)next, LENGTH) && !local[0] &&
                !local[1 + LENGTH]);
        if (transport->put) {
            paint(local, round + 50 + (uint32_t)job.rank, LENGTH);
            move_pieces(transport->put, local, LENGTH);
            meet();
            REQUIRE(is_painted(own + SKIPPED, round + 50 + (uint32_t)previous, LENGTH));
            REQUIRE(!own[SKIPPED - 1] && !own[SKIPPED + LENGTH]);
        }
        withdraw(&region);
        munmap(own, LONGEST);
        munmap(local, LONGEST);
    }
}

static void test_a_get_of_what_was_withdrawn_fails(void)
{
    uint64_t word = 1, copy = 0;
    struct region region;
    share(&word, sizeof word, ACCESS_REMOTE_READ, &region);
    struct transfer transfer = {
        .peer = peer_at(next), .local = &copy, .key = &keys[next], .length = 8};
    transfer.offset = 1;
    REQUIRE(!perform(transport->get, transfer));
    withdraw(&region);
    meet();
    transfer.offset = 0;
    REQUIRE(!perform(transport->get, transfer) && !copy);
    meet();
}

static uint64_t apply(enum atomic_operation operation, size_t width, uint64_t operand,
                      uint64_t expected)
{
    uint64_t wide = 0;
    uint32_t narrow = 0;
    REQUIRE(
        perform(transport->atomic, (struct transfer){.peer = peer_at(0),
                                                     .local = width == 8 ? (void *)&wide : &narrow,
                                                     .key = &keys[0],
                                                     .offset = width == 8 ? 0 : 8,
                                                     .length = width,
                                                     .operation = operation,
                                                     .operand = operand,
                                                     .expected = expected}));
    return wide + narrow;
}

static void test_atomics(size_t width)
{
    enum { ADDS = 20 };
    static uint64_t words[2];
    struct region region;
    share(words, sizeof words, ACCESS_REMOTE_READ | ACCESS_REMOTE_WRITE, &region);
    for (int i = 0; job.rank && i < ADDS; i++) {
        apply(ATOMIC_ADD, width, 1, 0);
        for (uint64_t seen = 0, earlier;
             (earlier = apply(ATOMIC_COMPARE_SWAP, width, seen + 2, seen)) != seen;)
            seen = earlier;
    }
    meet();
    if (job.rank == 1) {
        REQUIRE(apply(ATOMIC_SWAP, width, UINT32_MAX, 0) == (uint64_t)(job.size - 1) * ADDS * 3);
        REQUIRE(apply(ATOMIC_ADD, width, 1, 0) == UINT32_MAX);
        REQUIRE(apply(ATOMIC_READ, width, 0, 0) == (width == 8 ? UINT64_C(1) << 32 : 0));
    }
    withdraw(&region);
}

/* The message layer's protocols, over this transport. */

static void exchange(int64_t length, int stride, uint32_t seed, uint8_t *out, uint8_t *in)
{
    struct datatype *byte = datatype_predefined(NUMBER_MPI_BYTE), *spread;
    struct request *requests[2];
    REQUIRE(!datatype_vector(length, 1, stride, byte, &spread, false) && !datatype_commit(&spread));
    for (int64_t at = 0; at < length; at++)
        out[at * stride] = pattern(seed + (uint32_t)job.rank, (size_t)at);
    in[length] = 0xa5;
    REQUIRE(!message_start_send(out, 1, spread, next, 0, &team, &requests[0]));
    REQUIRE(!message_start_receive(in, length, byte, previous, 0, &team, &requests[1]));
    REQUIRE(!request_wait_all(2, requests, NULL));
    REQUIRE(is_painted(in, seed + (uint32_t)previous, (size_t)length) && in[length] == 0xa5);
    datatype_free(&spread);
}

static void test_messages(void)
{
    uint8_t *out = map_at(NULL), *in = map_at(NULL);
    int64_t limits[] = {1, AM_SURE_PAYLOAD, 1 + settings.eager_limit,
                        smaller(transport->get_threshold, LONGEST / 2), 300000};
    uint64_t state = 9;
    for (size_t i = 0; i < COUNT_OF(limits); i++)
        for (int64_t length = limits[i] - 1; length <= limits[i] + 1; length++)
            exchange(length, 1, (uint32_t)length, out, in);
    for (uint32_t i = 0; i < 60; i++)
        exchange(random_below(&state, 1 << random_below(&state, 19)), i % 4 ? 1 : 3, i, out, in);
    munmap(out, LONGEST);
    munmap(in, LONGEST);
}

static void open_layers(void)
{
    static struct object owner;
    processor_open();
    datatypes_open();
    messages_open();
    REQUIRE(!transports_open());
    team_open(&team, 1, job.rank, &(struct rank_map){.size = job.size, .stride = 1}, &owner);
}

static void close_layers(void)
{
    team_close(&team);
    transports_close();
    messages_close();
    shareable_close();
    datatypes_close();
}

static void *contact_everyone(void *barrier)
{
    pthread_barrier_wait(barrier);
    for (int step = 1; step < job.size; step++)
        send_random_patterns((job.rank + step) % job.size, 100, (uint64_t)step);
    return NULL;
}

static void test_threads_make_first_contact_together(void)
{
    pthread_t threads[THREADS];
    pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, NULL, THREADS);
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, contact_everyone, &barrier);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    meet();
    REQUIRE(received[previous] >= THREADS * 100);
}

/* Rank 0 closes with active messages still under way. The others outlive it by more than the
 * timeout. */
static void test_a_peer_that_closes_in_good_order(void)
{
    enum { PARTING = 200 };
    meet();
    for (int rank = 1; job.rank == 0 && rank < job.size; rank++)
        send_random_patterns(rank, PARTING, 1);
    if (job.rank) {
        WAIT_UNTIL(received[0] == PARTING);
        compute_until_flag("closed", 0);
        for (int64_t until = clock_nanoseconds() + settings.peer_timeout * SECOND * 5 / 4;
             clock_nanoseconds() < until; usleep(10000)) {
            progress_poll();
            send_pattern(0, 100, NULL, false);
        }
    }
    close_layers();
    raise_flag("closed", job.rank);
    exit(0);
}

/* The silent ones outnumber the handshakes that a listener runs at once, and stay to the end. */
static void let_strangers_call(void)
{
    uint8_t junk[1000];
    paint(junk, 0, sizeof junk);
    for (size_t length = 0; length < sizeof junk; length += 50)
        REQUIRE(stranger_say(next, junk, length) == 0);
    REQUIRE(stranger_pose_as(job.size, next) == 0 && stranger_pose_as(next, next) == 0);
    REQUIRE(stranger_pose_as(job.rank, next) <= GREETING_BYTES + PROOF_BYTES);
    for (int i = 0; i < 150; i++)
        REQUIRE(stranger_call(next) >= 0);
}

/* The job must end with a message, and with no active message delivered. */
static void send_without_the_secret(void)
{
    if (job.rank == 0)
        send_pattern(1, 8, NULL, false);
    WAIT_UNTIL(received[0]);
    puts("delivered");
    exit(0);
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 3);
    const char *mode = argv[1];
    folder = argv[2];
    am_handlers[HANDLER_TEST] = handle;
    REQUIRE(!job_join());
    struct process_state before = process_state();
    job.secret[0] ^= job.rank == 0 && !strcmp(mode, "impostor");
    open_layers();
    REQUIRE(job.size >= 2 && job.size <= RANK_LIMIT && !open_transports[1]);
    transport = open_transports[0];
    REQUIRE(process_is_as(&before));
    next = (job.rank + 1) % job.size;
    previous = (job.rank + job.size - 1) % job.size;

    bool is_unruly = !strcmp(mode, "unruly");
    if (is_unruly)
        unruly_wrap(transport, (uint64_t)job.rank);
    else if (!strcmp(mode, "long-keys"))
        ucx_carried_key_limit = 0;
    else if (!strcmp(mode, "shuffled"))
        shuffle_packets_to(peer_at(next));
    else if (!strcmp(mode, "threads"))
        test_threads_make_first_contact_together();
    else if (!strcmp(mode, "departure"))
        test_a_peer_that_closes_in_good_order();
    else if (!strcmp(mode, "strangers"))
        let_strangers_call();
    else if (!strcmp(mode, "impostor"))
        send_without_the_secret();

    test_active_messages_arrive_unattended("first");
    test_sizes_around_each_limit();
    test_active_messages_arrive_unattended("later");
    test_sending_from_a_handler();
    test_all_flood_one_that_is_away();
    if (!is_unruly)
        test_gets_and_puts_of_memory_that_is_mapped_again();
    if (!is_unruly && (!strcmp(transport->name, "tcp") || !strcmp(transport->name, "portals4")))
        test_a_get_of_what_was_withdrawn_fails();
    for (size_t width = 4; !is_unruly && transport->atomic && width <= 8; width *= 2)
        test_atomics(width);
    test_messages();
    REQUIRE(!is_unruly || unruly_refusals > 100);
    REQUIRE(strcmp(mode, "shuffled") != 0 || shuffle_overtakings > 5);
    meet();
    close_layers();
}
