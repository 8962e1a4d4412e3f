/* Two ways for a long message on a device: staged through pinned memory into the usual active
 * messages, or straight from device to device.
 *
 * For the second, the RTS says only that it could be. A receiver whose buffer is on a device too
 * sends a WISH, and the sender answers with a KEY once the bytes are ready. FIN ends it. At any
 * step either side may go on as after a CTS instead. The extra round trip is short beside a
 * device's copy, and nothing is packed or exported before it is known to be of use. */
#include "message/device.h"

#include "base/allocate.h"
#include "base/counters.h"
#include "base/settings.h"
#include "device/sharing.h"
#include "device/staging.h"
#include "transport/loss.h"

#include <sched.h>
#include <stdlib.h>

struct device_header {
    struct cts_header cts; /* the one that this stands for */
    uint64_t is_key;
    uint64_t address; /* of the packed bytes. The payload is the key to their allocation */
};

/* What follows once a device has reached a mark. Under the polling lock. */
struct device_wait {
    struct link link;
    struct device_block *mark;
    void (*then)(struct device_wait *wait);
};

struct device_send {
    struct device_wait wait; /* its mark holds the packed bytes, if they had to be copied */
    struct peer *peer;
    struct device_header answer;
    struct device_key key;
    struct chunk_pair *staging;
    bool has_tried_staging, owes_key;
};

struct device_fetch {
    struct device_wait wait;
    struct arrival *arrival;
    struct cache_entry *import;
};

static struct list waits;
static bool is_polled;

static void poll_waits(struct deferred *deferred)
{
    for (struct link *link = waits.first, *next; link; link = next) {
        struct device_wait *wait = (struct device_wait *)link;
        next = link->next;
        if (!block_is_reached(wait->mark, false))
            break;
        list_remove(&waits, link);
        wait->then(wait);
    }
    if ((is_polled = waits.first))
        progress_defer(deferred);
    if (is_polled && job.crowded)
        sched_yield();
}

static void after_queue(struct device_wait *wait, void (*then)(struct device_wait *wait))
{
    static struct deferred polling = {.run = poll_waits};
    wait->then = then;
    block_mark(wait->mark);
    list_append(&waits, &wait->link);
    if (!is_polled)
        progress_defer(&polling);
    is_polled = true;
}

static bool shares_devices_with(const struct peer *peer)
{
    return peer->index == job.rank || (settings.single_copy != SETTING_OFF &&
                                       transports_share_memory() && peer_is_local(peer->index));
}

void device_send_begin(struct send *send)
{
    struct buffer data = send->buffer;
    int64_t bytes = buffer_bytes(data);
    if (bytes <= AM_SURE_PAYLOAD || !device_with(data.type, data.address, 0, bytes))
        return;
    send->device = allocate(1, sizeof *send->device);
    if (bytes > settings.eager_limit)
        send->eager = 0;
}

void device_send_stage(struct send *send, struct fragment *fragment)
{
    struct device_send *state = send->device;
    struct active_message *am = &fragment->am;
    if (!am->length)
        return;
    if (!state->has_tried_staging)
        state->staging = staging_open(send->buffer, buffer_bytes(send->buffer));
    state->has_tried_staging = true;
    if (!state->staging)
        return;
    am->payload = staging_read(state->staging, fragment->offset, &am->length);
    am->least = smaller((int64_t)am->least, (int64_t)am->length);
    am->fill = NULL;
}

void device_send_end(struct send *send)
{
    if (send->device->owes_key) { /* to a peer that is lost */
        list_remove(&waits, &send->device->wait.link);
        block_is_reached(send->device->wait.mark, true);
    }
    staging_close(send->device->staging);
    block_give_back(send->device->wait.mark);
    free(send->device);
}

static void send_key(struct device_wait *wait)
{
    struct device_send *state = (struct device_send *)wait;
    state->owes_key = false;
    outbox_send(state->peer, HANDLER_DEVICE, &state->answer, sizeof state->answer, &state->key,
                sizeof state->key);
}

static bool offer_run(struct device_send *state, struct device *device, const void *run)
{
    struct device_allocation allocation = allocation_at(run);
    state->answer.address = (uintptr_t)run;
    return state->peer->index == job.rank ||
           (allocation.is_exportable && device_export(device, &allocation, &state->key));
}

/* What is scattered, managed or from a pool is first packed on the device. */
static bool grant_wish(struct send *send, const struct cts_header *cts)
{
    struct device_send *state = send->device;
    struct buffer data = send->buffer;
    struct device *device = device_with(data.type, data.address, 0, cts->end);
    state->peer = send->peer;
    state->answer = (struct device_header){*cts, .is_key = true};
    bool is_in_place = device && data.type->original->contiguous &&
                       offer_run(state, device, datatype_first_byte(data.type, data.address));
    struct device_block *block = state->wait.mark =
        device ? block_take(device, is_in_place ? 0 : cts->end, false) : NULL;
    if (!block || (!is_in_place && !offer_run(state, device, block->address)))
        return false;
    if (!is_in_place)
        twin_queue_move(device, PACK, data.type, data.address, 0, block->address, cts->end);
    state->owes_key = true;
    after_queue(&state->wait, send_key);
    return true;
}

static struct device *device_of_arrival(const struct arrival *arrival)
{
    struct buffer data = arrival->receive->buffer;
    return data.type->original ? device_with(data.type, data.address, 0, arrival->end) : NULL;
}

bool device_fetch_begin(struct arrival *arrival)
{
    if (!shares_devices_with(arrival->from) || !device_of_arrival(arrival))
        return false;
    struct device_header wish = {
        .cts = {.send = arrival->rts.send, .arrival = arrival_id(arrival), .end = arrival->end}};
    outbox_send(arrival->from, HANDLER_DEVICE, &wish, sizeof wish, NULL, 0);
    return true;
}

static void end_fetch(struct device_wait *wait)
{
    struct device_fetch *fetch = (struct device_fetch *)wait;
    struct arrival *arrival = fetch->arrival;
    block_give_back(wait->mark);
    if (fetch->import)
        cache_release(fetch->import);
    free(fetch);
    counter_add(&counters.device_bytes_direct, arrival->end);
    outbox_send(arrival->from, HANDLER_FIN, &(struct fin_header){.send = arrival->rts.send},
                sizeof(struct fin_header), NULL, 0);
    arrival->gets_in_flight--;
    arrival->next = arrival->end;
    arrival_end_if_whole(arrival);
}

static bool use_key(struct arrival *arrival, uint64_t address, struct payload payload)
{
    struct buffer data = arrival->receive->buffer;
    struct device *device = device_of_arrival(arrival);
    struct device_fetch fetch = {.arrival = arrival};
    struct device_key key;
    if (!device || payload.length != sizeof key)
        return false;
    memcpy(&key, payload.bytes, sizeof key);
    void *packed = (void *)(uintptr_t)address;
    if (arrival->from->index != job.rank) {
        if (!(fetch.import = device_import(device, arrival->from->index, &key)))
            return false;
        packed = displace(fetch.import->handle, (int64_t)(address - key.start));
    }
    if (fetch.import)
        twin_queue_move(device, UNPACK, data.type, data.address, 0, packed, arrival->end);
    else /* which may be on another of this process's devices */
        datatype_unpack(data.type, data.address, 0, packed, arrival->end);
    fetch.wait.mark = block_take(device, 0, false);
    arrival->gets_in_flight++;
    after_queue(memcpy(allocate_bytes(sizeof fetch), &fetch, sizeof fetch), end_fetch);
    return true;
}

void handle_device(struct peer *from, const void *header, struct payload payload)
{
    const struct device_header *news = header;
    if (UNLIKELY(peer_is_lost(from)))
        return;
    if (news->is_key) {
        struct arrival *arrival = arrival_from_id(news->cts.arrival);
        if (arrival && !use_key(arrival, news->address, payload))
            arrival_send_cts(arrival, false);
    } else if (!grant_wish((struct send *)(uintptr_t)news->cts.send, &news->cts)) {
        handle_cts(from, &news->cts, payload);
    }
}

void device_arrival_write(struct arrival *arrival, int64_t offset, const void *packed,
                          int64_t bytes)
{
    struct buffer data = arrival->receive->buffer;
    int64_t wanted = smaller(arrival->rts.total, buffer_bytes(data));
    if ((bytes = smaller(bytes, wanted - offset)) <= 0)
        return;
    if (!offset && bytes < wanted)
        arrival->staging = staging_open(data, wanted);
    if (arrival->staging)
        staging_write(arrival->staging, offset, packed, bytes);
    else
        buffer_write(data, offset, packed, bytes, COPY_PLAIN);
}

void device_arrival_end(struct arrival *arrival)
{
    staging_close(arrival->staging);
    arrival->staging = NULL;
}
