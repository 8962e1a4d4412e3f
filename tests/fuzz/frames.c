/* What a peer sends on a tcp rail, cut into reads of a size that the first byte gives. The active
 * messages that arrive, the bytes that a get stores and the verdict must be those of a naive
 * reader. */
#include "base/hash.h"
#include "fuzz.h"
#include "transport/tcp/lend.h"
#include "transport/tcp/route.h"

enum { GET_BYTES = 100, REGION_BYTES = 300 };

struct result {
    uint64_t messages; /* a digest */
    uint8_t *got;
    int successes, refusals;
    bool rejected;
};

static struct result actual;
static struct rail *rail;

static uint64_t digest(uint64_t sum, const uint8_t *header, const uint8_t *payload, size_t length)
{
    for (const uint8_t *byte = header; byte < payload + length; byte++)
        sum = hash_mix(sum, *byte);
    return hash_mix(sum, length);
}

static void note_am(struct peer *from, const void *header, struct payload payload)
{
    REQUIRE(from->index == 1 && (uintptr_t)header % 8 == 0);
    actual.messages = digest(actual.messages, header, payload.bytes, payload.length);
}

static void note_get(struct transfer *transfer, bool succeeded)
{
    (void)transfer;
    ++*(succeeded ? &actual.successes : &actual.refusals);
}

static void read_naively(struct reader input, struct result *result)
{
    for (uint64_t awaited = GET_BYTES; input.left >= FRAME_BYTES;) {
        struct frame frame;
        if ((result->rejected = !frame_decode(take(&input, FRAME_BYTES).next, &frame)) ||
            input.left < frame_size(&frame) - FRAME_BYTES)
            return;
        struct reader body = take(&input, frame_size(&frame) - FRAME_BYTES);
        if (frame.kind == FRAME_AM) {
            if ((result->rejected = frame.handler != HANDLER_EAGER))
                return;
            result->messages =
                digest(result->messages, body.next, body.next + frame.header_length, frame.length);
        }
        if (frame.kind != FRAME_CHUNK && frame.kind != FRAME_REFUSAL)
            continue;
        uint64_t number = read_number(&body, 8), offset = read_number(&body, 8);
        if ((result->rejected = number != 1 || !awaited || offset > GET_BYTES ||
                                offset + frame.length > GET_BYTES || frame.length > awaited))
            return;
        struct reader chunk = take(&input, frame.length);
        memcpy(result->got + offset, chunk.next, chunk.left);
        awaited = frame.kind == FRAME_CHUNK ? awaited - chunk.left : 0;
        result->refusals += frame.kind == FRAME_REFUSAL;
        result->successes += frame.kind == FRAME_CHUNK && !awaited;
    }
}

static void read_all(void)
{
    while (input_read(rail))
        continue;
}

static void read_by_tcp(struct reader input, size_t piece)
{
    int ends[2];
    REQUIRE(!socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends));
    struct route *route = route_to((struct peer_name){job.id, 1}, "rank 1");
    route_add_rail(route, 0, ends[0], 0);
    rail = route->rails[0];
    struct peer peer = {.index = 1, .link = route};
    route->contact.peer = &peer;

    struct region region;
    uint8_t *offered = allocate(REGION_BYTES, 1);
    tcp_register(offered, REGION_BYTES, ACCESS_REMOTE_READ, &region);
    struct transfer get = {&peer, actual.got, .key = &region.key, .length = GET_BYTES,
                           .finished = note_get};
    REQUIRE(tcp_get(&get) == OUTCOME_POSTED);
    while (input.left && !actual.rejected) {
        struct reader next = take(&input, piece);
        REQUIRE(write(ends[1], next.next, next.left) == (ssize_t)next.left);
        actual.rejected = ends_the_job(read_all);
    }
    close(ends[1]);
    if (!actual.rejected)
        REQUIRE(!ends_the_job(read_all) && rail->ended && route->fault);

    route_free(route);
    memset(&tcp.routes, 0, sizeof tcp.routes);
    gets_close();
    lending_close();
    free(offered);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    if (!tcp.epoll) {
        tcp.epoll = bells_create();
        tcp.bell = tcp.service_thread.bell = bell_create();
        am_handlers[HANDLER_EAGER] = note_am;
    }
    struct reader input = {bytes, length, false};
    size_t root = read_number(&input, 1);
    struct result expected = {.got = allocate(GET_BYTES, 1)};
    actual = (struct result){.got = allocate(GET_BYTES, 1)};
    read_naively(input, &expected);
    read_by_tcp(input, 1 + root * root + length / 64);
    REQUIRE(actual.rejected == expected.rejected && actual.messages == expected.messages);
    REQUIRE(actual.successes == expected.successes && actual.refusals == expected.refusals);
    REQUIRE(memcmp(actual.got, expected.got, GET_BYTES) == 0);
    free(actual.got);
    free(expected.got);
    return 0;
}
