#include "message/virtual_endpoint.h"

#include "base/allocate.h"
#include "base/settings.h"
#include "message/context.h"
#include "message/protocol.h"

#include <stdlib.h>

enum {
    SENDS_BEFORE_OPENING = 16, /* in a row, so that turns are few among messages of all sizes */
    CREDIT_SHARES = 32, /* what all ends of a pair can hold back is less than half of its credit */
    RECORD_BUDGET = 256,
    WATCH_LOADS = 1500,
};

/* The lock comes after the peer's. The first three change only under both. */
struct sending_end {
    _Alignas(CACHE_LINE) struct lock lock;
    bool is_open;
    uint16_t turns;
    int queue;       /* the transport's number for the fast box, or 0 */
    int short_sends; /* under the peer's lock alone */
    int messages;    /* yet to be counted */
    int64_t credit;
    struct fastbox_writer writer;
};

/* The lock comes after the polling lock, and before a matcher's. */
struct receiving_end {
    _Alignas(CACHE_LINE) struct lock lock;
    uint16_t turns; /* odd while it is open */
    int credit_owed;
    struct fastbox_reader reader;
    struct link polled; /* under the polling lock */
};

struct virtual_endpoints {
    struct sending_end sending[CONTEXT_ENDPOINTS];
    struct receiving_end receiving[CONTEXT_ENDPOINTS];
    struct virtual_endpoints *next;
};

struct turn_header {
    uint16_t endpoint, transport;
    int32_t queue;
};

static struct virtual_endpoints *_Atomic all;
static struct list polled;

/* Acquire: pairs with the release below. */
static struct virtual_endpoints *endpoints_if_made(const struct peer *peer)
{
    return atomic_load_explicit(&peer->virtual_endpoints, memory_order_acquire);
}

/* Under the peer's lock. */
static struct virtual_endpoints *endpoints_of(struct peer *peer)
{
    struct virtual_endpoints *endpoints = endpoints_if_made(peer);
    if (endpoints)
        return endpoints;
    endpoints = allocate_aligned(sizeof *endpoints);
    endpoints->next = all;
    while (!atomic_compare_exchange_weak(&all, &endpoints->next, endpoints))
        continue;
    atomic_store_explicit(&peer->virtual_endpoints, endpoints, memory_order_release);
    return endpoints;
}

void virtual_endpoints_clear(void)
{
    for (struct virtual_endpoints *next = NULL; all; all = next) {
        next = all->next;
        free(all);
    }
    polled = (struct list){0};
    endpoint.virtual_endpoints = NULL;
}

static int64_t credit_share(void)
{
    return smaller(peer_full_credit / CREDIT_SHARES, PEER_LEAST_CREDIT);
}

/* Under both locks. An open end gets a share of credit if the peer has one. */
static void settle(struct peer *peer, struct sending_end *end)
{
    peer->credit += end->credit;
    end->credit = end->is_open && peer->credit >= 2 * credit_share() ? credit_share() : 0;
    peer->credit -= end->credit;
    counter_add(&counters.messages_immediate, end->messages);
    counter_add(&counters.messages_virtual_endpoint, end->messages);
    end->messages = 0;
}

/* Under the peer's lock. */
static void turn(struct peer *peer, unsigned number)
{
    struct sending_end *end = &endpoints_if_made(peer)->sending[number];
    lock_acquire(&end->lock);
    end->is_open = !end->is_open;
    end->turns++;
    settle(peer, end);
    lock_release(&end->lock);
    peer->open_endpoints ^= 1U << number;
    struct turn_header header = {number, peer_transport_locked(peer)->number, end->queue};
    outbox_send_locked(peer, HANDLER_TURN, &header, sizeof header, NULL, 0);
}

void virtual_endpoint_close(struct peer *peer, uint64_t context)
{
    struct virtual_endpoints *endpoints = endpoints_if_made(peer);
    unsigned number = context_endpoint(context);
    if (endpoints)
        endpoints->sending[number].short_sends = 0;
    if (peer->open_endpoints >> number & 1)
        turn(peer, number);
}

static bool may_have_endpoints(struct peer *peer)
{
    return !settings.fault_tolerance && peer->index < job.size && peer->fastbox_out->box &&
           peer_transport_locked(peer)->add_fastbox;
}

void virtual_endpoint_pass_by(struct peer *peer, uint64_t context, bool is_short)
{
    unsigned number = context_endpoint(context);
    if (biased_depth()) { /* a lone thread's shortest ways need them all closed */
        while (peer->open_endpoints)
            turn(peer, (unsigned)__builtin_ctz(peer->open_endpoints));
        return;
    }
    if (!is_short || peer->open_endpoints >> number & 1) {
        virtual_endpoint_close(peer, context);
        return;
    }
    if (!number || !may_have_endpoints(peer))
        return;
    endpoints_of(peer)->sending[number].short_sends++;
}

/* Opens the end if it is due, and gives it credit. */
static NEVER_INLINE void prepare(struct peer *peer, unsigned number)
{
    struct sending_end *end = &endpoints_if_made(peer)->sending[number];
    lock_acquire(&peer->lock);
    if (end->is_open) {
        lock_acquire(&end->lock);
        settle(peer, end);
        lock_release(&end->lock);
    } else if (end->short_sends >= SENDS_BEFORE_OPENING) {
        end->short_sends = 0;
        if (!end->queue)
            end->queue = peer_transport_locked(peer)->add_fastbox(peer, &end->writer);
        if (end->queue)
            turn(peer, number);
    }
    lock_release(&peer->lock);
}

static bool try_to_write(struct sending_end *end, const struct envelope *envelope,
                         const void *bytes, size_t length)
{
    int64_t cost = (int64_t)length + CREDIT_PER_MESSAGE;
    lock_acquire(&end->lock);
    bool is_sent = end->credit >= cost &&
                   fastbox_write_eager(&end->writer, envelope, bytes, length, end->turns);
    if (is_sent) {
        end->credit -= cost;
        end->messages++;
    }
    lock_release(&end->lock);
    return is_sent;
}

bool virtual_endpoint_send(struct peer *peer, const struct envelope *envelope, const void *bytes,
                           size_t length)
{
    struct virtual_endpoints *endpoints = endpoints_if_made(peer);
    unsigned number = context_endpoint(envelope->context);
    if (!endpoints || !number)
        return false;
    if (try_to_write(&endpoints->sending[number], envelope, bytes, length))
        return true;
    prepare(peer, number);
    return try_to_write(&endpoints->sending[number], envelope, bytes, length);
}

/* The rest reads. The next record's envelope, or NULL. Under the end's lock. */
static const struct envelope *peek(const struct receiving_end *end, struct record *record)
{
    const struct envelope *envelope = end->turns % 2 ? fastbox_peek(&end->reader, record) : NULL;
    return envelope && record->place == end->turns ? envelope : NULL;
}

static void consume(struct receiving_end *end, struct record record)
{
    fastbox_consume(&end->reader, record_bytes(record_content(record)));
}

/* Under the polling lock too. */
static bool handle_records(struct receiving_end *end, int budget, const bool *stops)
{
    struct record record;
    int handled = 0;
    for (const struct envelope *envelope; handled < budget && (envelope = peek(end, &record));) {
        handle_eager(end->reader.peer, envelope,
                     (struct payload){envelope + 1, record.length, COPY_PLAIN});
        consume(end, record);
        handled++;
        if (*stops)
            break;
    }
    return handled;
}

static bool poll_endpoints(void)
{
    bool worked = false;
    for (struct link *link = polled.first; link; link = link->next) {
        struct receiving_end *end = CONTAINER_OF(link, struct receiving_end, polled);
        lock_acquire(&end->lock);
        worked |= handle_records(end, RECORD_BUDGET, &endpoint.caller_is_served);
        lock_release(&end->lock);
    }
    return worked;
}

static void open_fastbox(struct peer *from, const struct turn_header *turn,
                         struct fastbox_reader *reader)
{
    for (struct transport **transport = open_transports; *transport; transport++)
        if ((*transport)->number == turn->transport)
            (*transport)->read_fastbox(from, turn->queue, reader);
}

void handle_turn(struct peer *from, const void *header, struct payload payload)
{
    (void)payload;
    const struct turn_header *turn = header;
    lock_acquire(&from->lock);
    struct receiving_end *end = &endpoints_of(from)->receiving[turn->endpoint];
    lock_release(&from->lock);

    lock_acquire(&end->lock);
    if (!end->reader.box)
        open_fastbox(from, turn, &end->reader);
    handle_records(end, INT_MAX, &(bool){false});
    if (++end->turns % 2)
        list_append(&polled, &end->polled);
    else
        list_remove(&polled, &end->polled);
    lock_release(&end->lock);
    endpoint.virtual_endpoints = polled.first ? poll_endpoints : NULL;
}

/* Completes the team's receives for as long as there is one for the next record. */
static void serve_team(struct receiving_end *end, const struct team *team)
{
    struct record record;
    const struct envelope *envelope = peek(end, &record);
    for (int loads = job.crowded ? 0 : WATCH_LOADS; !envelope && loads && end->turns % 2; loads--)
        envelope = peek(end, &record);
    for (int budget = RECORD_BUDGET; budget && envelope && envelope->context == team->context;
         budget--) {
        lock_acquire(&team->matcher->lock);
        struct receive *receive = receive_take(team->matcher, envelope);
        bool was_last = !queue_first(&team->matcher->receives);
        lock_release(&team->matcher->lock);
        if (!receive)
            break;
        receive_write(receive, 0, envelope + 1, record.length, COPY_PLAIN);
        receive_note_match(receive, envelope->source, envelope->tag, record.length);
        request_complete(&receive->request);
        end->credit_owed += record.length + CREDIT_PER_MESSAGE;
        consume(end, record);
        envelope = was_last ? NULL : peek(end, &record);
    }
}

void virtual_endpoint_await(struct receive *receive)
{
    const struct team *team = receive->team;
    int rank = receive->entry.source;
    struct peer *peer = rank >= 0 ? peer_if_built(rank_map_index(&team->map, rank)) : NULL;
    struct virtual_endpoints *endpoints = peer ? endpoints_if_made(peer) : NULL;
    if (!endpoints || request_is_complete(&receive->request))
        return;
    struct receiving_end *end = &endpoints->receiving[context_endpoint(team->context)];
    lock_acquire(&end->lock);
    serve_team(end, team);
    int owed = end->credit_owed >= credit_share() ? end->credit_owed : 0;
    end->credit_owed -= owed;
    lock_release(&end->lock);
    if (owed)
        credit_return(peer, owed - CREDIT_PER_MESSAGE);
}
