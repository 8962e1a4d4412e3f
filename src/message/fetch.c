/* Getting a message's bytes from the sender's memory: piece by piece where that is the faster way,
 * and otherwise only while the sender is away. Everything here is under the polling lock. */
#include "message/arrival.h"

#include "base/allocate.h"
#include "transport/loss.h"

#include <stdlib.h>

enum {
    ABSENCE = 50 * MICROSECOND, /* this long without data means that the sender is away */
    RESCUE_BYTES = 512 << 10,   /* got in one poll, so that a sender who returns can take over */
};

struct get {
    struct transfer transfer;
    struct arrival *arrival;
    struct region region;
    struct remote_key key;
    struct link postponed;
};

static struct list watched;   /* arrivals whose sender may be away */
static struct list postponed; /* gets that the transport could not take yet */

static bool do_chores(void);

static void update_chore(void)
{
    endpoint.chore = watched.first || postponed.first ? do_chores : NULL;
}

static void end_get(struct get *get)
{
    peer_transport(get->transfer.peer)->deregister_memory(&get->region);
    get->arrival->gets_in_flight--;
    free(get);
}

static void get_finished(struct transfer *transfer, bool succeeded)
{
    struct arrival *arrival = ((struct get *)transfer)->arrival;
    if (!succeeded) {
        char who[160];
        peer_describe(transfer->peer, who, sizeof who);
        peer_lost(transfer->peer->name, LOSS_BY_ERROR,
                  "reading a message from %s failed part-way. That rank has ended or freed its "
                  "buffer, or the network has failed",
                  who);
        arrival->lacks_a_piece = !peer_is_lost(transfer->peer);
    }
    end_get((struct get *)transfer);
    arrival_end_if_whole(arrival);
}

/* Moves on to the next piece, or to active messages for this one and the rest. False to try again.
 */
static bool try_get(struct get *get)
{
    struct arrival *arrival = get->arrival;
    int64_t length = (int64_t)get->transfer.length;
    enum outcome outcome = peer_transport(arrival->from)->get(&get->transfer);
    if (outcome == OUTCOME_RETRY)
        return false;
    if (outcome != OUTCOME_POSTED)
        end_get(get);
    if (outcome != OUTCOME_FAILED)
        arrival->next += length;
    if (arrival->next < arrival->end)
        arrival_send_cts(arrival, outcome != OUTCOME_FAILED);
    return true;
}

/* The key reaches `length` bytes from arrival->next on. */
static void get_piece(struct arrival *arrival, const struct remote_key *key, int64_t length)
{
    struct get *get = allocate_bytes(sizeof *get);
    *get = (struct get){.arrival = arrival, .key = *key};
    get->transfer =
        (struct transfer){.peer = arrival->from,
                          .local = displace(arrival->receive->buffer.address, arrival->next),
                          .local_region = &get->region,
                          .key = &get->key,
                          .length = smaller(length, arrival->end - arrival->next),
                          .finished = get_finished};
    if (!peer_transport(arrival->from)
             ->register_memory(get->transfer.local, get->transfer.length, ACCESS_LOCAL,
                               &get->region)) {
        free(get);
        arrival_send_cts(arrival, false);
        return;
    }
    arrival->gets_in_flight++;
    if (!try_get(get)) {
        list_append(&postponed, &get->postponed);
        update_chore();
    }
}

void handle_key(struct peer *from, const void *header, struct payload payload)
{
    (void)payload;
    if (UNLIKELY(peer_is_lost(from)))
        return;
    const struct key_header *key = header;
    struct arrival *arrival = arrival_from_id(key->arrival);
    get_piece(arrival, &key->key, key->length);
    arrival_end_if_whole(arrival);
}

void fetch_begin(struct arrival *arrival)
{
    const struct transport *transport = peer_transport(arrival->from);
    bool key_fits = transport->get && transport->number == arrival->rts.transport;
    if (key_fits && arrival->rts.offer == OFFER_FIRST_CHOICE &&
        arrival->receive->buffer.type->contiguous) {
        get_piece(arrival, &arrival->rts.key, arrival->rts.key_length);
        return;
    }
    arrival_send_cts(arrival, false);
    if (key_fits && transport->gets_at_once && arrival->rts.key_length >= arrival->end) {
        arrival->is_watched = true;
        list_append(&watched, &arrival->watched);
        update_chore();
    }
}

void fetch_forget(struct arrival *arrival)
{
    if (!arrival->is_watched)
        return;
    arrival->is_watched = false;
    list_remove(&watched, &arrival->watched);
    update_chore();
}

void fetch_abort(struct arrival *arrival)
{
    for (struct link *link = postponed.first, *next; link; link = next) {
        struct get *get = CONTAINER_OF(link, struct get, postponed);
        next = link->next;
        if (get->arrival != arrival)
            continue;
        list_remove(&postponed, link);
        end_get(get);
    }
    fetch_forget(arrival);
    update_chore();
}

/* Works back from the end, so that it and a sender who returns never copy much of the same. */
static void rescue(struct arrival *arrival)
{
    struct buffer buffer = arrival->receive->buffer;
    int64_t offset = larger(arrival->next, arrival->end - RESCUE_BYTES);
    int64_t length = arrival->end - offset;
    void *packed = buffer.type->contiguous ? NULL : allocate_bytes(length);
    struct transfer transfer = {.peer = arrival->from,
                                .local = packed ? packed : displace(buffer.address, offset),
                                .key = &arrival->rts.key,
                                .offset = offset,
                                .length = length};
    if (peer_transport(arrival->from)->get(&transfer) == OUTCOME_DONE) {
        if (packed)
            buffer_write(buffer, offset, packed, length, COPY_PLAIN);
        arrival->end = offset;
        arrival_end_if_whole(arrival);
    } else {
        fetch_forget(arrival);
    }
    free(packed);
}

/* Looks at one arrival in each poll, in turn. */
static bool rescue_if_deserted(void)
{
    struct arrival *arrival = CONTAINER_OF(watched.first, struct arrival, watched);
    int64_t now = clock_nanoseconds();
    if (!arrival->silent_since || arrival->ams_seen != arrival->from->data_ams) {
        arrival->ams_seen = arrival->from->data_ams;
        arrival->silent_since = now;
    }
    if (now - arrival->silent_since >= ABSENCE && arrival->next < arrival->end) {
        rescue(arrival);
        return true;
    }
    list_remove(&watched, &arrival->watched);
    list_append(&watched, &arrival->watched);
    return false;
}

static bool retry_postponed_get(void)
{
    struct get *get = CONTAINER_OF(postponed.first, struct get, postponed);
    struct arrival *arrival = get->arrival;
    list_remove(&postponed, &get->postponed);
    if (!try_get(get)) {
        list_append(&postponed, &get->postponed);
        return false;
    }
    update_chore();
    arrival_end_if_whole(arrival);
    return true;
}

static bool do_chores(void)
{
    bool worked = postponed.first && retry_postponed_get();
    return (watched.first && rescue_if_deserted()) || worked;
}
