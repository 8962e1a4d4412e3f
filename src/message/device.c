/* Two ways for a long message on a device: staged through pinned memory into the usual active
 * messages, or straight from device to device, by a mapping or by a network's get.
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
    uint32_t is_key;
    uint32_t network; /* the number of the transport that gets it, or 0 for a mapping */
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
    union {
        struct device_key mapped;
        struct remote_key remote;
    } key;
    struct transport *network; /* that `region` is registered with, or NULL */
    struct region region;
    struct chunk_pair *staging;
    bool has_tried_staging, owes_key;
};

struct device_fetch {
    struct device_wait wait;
    struct arrival *arrival;
    struct cache_entry *import;
    /* For a get. The mark holds the packed bytes, unless they go straight into the buffer. */
    struct transfer transfer;
    struct region region;
    struct remote_key key;
};

static struct list waits;
static bool is_polled;

static void poll_waits(struct deferred *deferred)
{
    for (struct link *link = NULL, *last = waits.last; link != last;) {
        struct device_wait *wait = (struct device_wait *)(link = waits.first);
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
    if (send->device->network)
        send->device->network->deregister_memory(&send->device->region);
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

/* The transport that can get device memory from the peer, if there is one. */
static struct transport *network_to(struct peer *peer)
{
    struct transport *transport = peer_transport(peer);
    return transport->register_device_memory ? transport : NULL;
}

static bool register_run(struct transport *network, const void *run, int64_t bytes,
                         struct region *region)
{
    struct device_allocation allocation = allocation_at(run);
    if (!allocation.is_exportable)
        return false;
    struct device_range range = device_range_of(&allocation, run, bytes);
    return network->register_device_memory(&range, region);
}

static bool offer_run(struct device_send *state, struct device *device, const void *run)
{
    state->answer.address = (uintptr_t)run;
    if (!state->answer.network) {
        struct device_allocation allocation = allocation_at(run);
        return state->peer->index == job.rank ||
               (allocation.is_exportable && device_export(device, &allocation, &state->key.mapped));
    }
    struct transport *network = network_to(state->peer);
    if (!network || network->number != state->answer.network ||
        !register_run(network, run, state->answer.cts.end, &state->region))
        return false;
    state->network = network;
    state->key.remote = state->region.key;
    return true;
}

/* The data's first byte if others can reach it where it is, and NULL if it is scattered, managed or
 * from a pool. A block on the device then stands between. */
static void *reachable_run(struct buffer data)
{
    void *run = datatype_first_byte(data.type, data.address);
    return data.type->original->contiguous && allocation_at(run).is_exportable ? run : NULL;
}

static bool grant_wish(struct send *send, const struct device_header *wish)
{
    struct device_send *state = send->device;
    struct buffer data = send->buffer;
    int64_t bytes = wish->cts.end;
    struct device *device = device_with(data.type, data.address, 0, bytes);
    void *run = reachable_run(data);
    state->peer = send->peer;
    state->answer = (struct device_header){wish->cts, .is_key = true, .network = wish->network};
    struct device_block *block = state->wait.mark =
        device ? block_take(device, run ? 0 : bytes, false) : NULL;
    if (!block || !offer_run(state, device, run ? run : block->address))
        return false;
    if (!run)
        twin_queue_move(device, PACK, data.type, data.address, 0, block->address, bytes);
    state->owes_key = true;
    if (run && device_has_caught_up(device))
        send_key(&state->wait);
    else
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
    bool can_map = shares_devices_with(arrival->from);
    const struct transport *network = can_map ? NULL : network_to(arrival->from);
    if (!(can_map || network) || !device_of_arrival(arrival))
        return false;
    struct device_header wish = {
        .cts = {.send = arrival->rts.send, .arrival = arrival_id(arrival), .end = arrival->end},
        .network = network ? network->number : 0};
    outbox_send(arrival->from, HANDLER_DEVICE, &wish, sizeof wish, NULL, 0);
    return true;
}

static struct arrival *free_fetch(struct device_fetch *fetch)
{
    struct arrival *arrival = fetch->arrival;
    block_give_back(fetch->wait.mark);
    if (fetch->import)
        cache_release(fetch->import);
    free(fetch);
    arrival->gets_in_flight--;
    return arrival;
}

static void give_up_fetch(struct device_fetch *fetch)
{
    struct arrival *arrival = free_fetch(fetch);
    if (arrival->next < arrival->end) /* unless its sender is lost */
        arrival_send_cts(arrival, false);
    arrival_end_if_whole(arrival);
}

static void end_fetch(struct device_wait *wait)
{
    struct arrival *arrival = free_fetch((struct device_fetch *)wait);
    struct fin_header header = {.send = arrival->rts.send};
    counter_add(&counters.device_bytes_direct, arrival->end);
    outbox_send(arrival->from, HANDLER_FIN, &header, sizeof header, NULL, 0);
    arrival->next = arrival->end;
    arrival_end_if_whole(arrival);
}

static void unpack_fetched(struct device_fetch *fetch, void *packed)
{
    struct buffer data = fetch->arrival->receive->buffer;
    twin_queue_move(fetch->wait.mark->device, UNPACK, data.type, data.address, 0, packed,
                    fetch->arrival->end);
    after_queue(&fetch->wait, end_fetch);
}

static void get_finished(struct transfer *transfer, bool succeeded)
{
    struct device_fetch *fetch = CONTAINER_OF(transfer, struct device_fetch, transfer);
    peer_transport(transfer->peer)->deregister_memory(&fetch->region);
    if (!succeeded)
        give_up_fetch(fetch);
    else if (fetch->wait.mark->address)
        unpack_fetched(fetch, transfer->local);
    else
        end_fetch(&fetch->wait);
}

static void start_get(struct device_wait *wait)
{
    struct transfer *transfer = &((struct device_fetch *)wait)->transfer;
    enum outcome outcome = peer_transport(transfer->peer)->get(transfer);
    if (outcome == OUTCOME_RETRY)
        after_queue(wait, start_get);
    else if (outcome != OUTCOME_POSTED)
        get_finished(transfer, outcome == OUTCOME_DONE);
}

/* A NIC waits for no stream, so the device must first have done with the memory. */
static bool fetch_by_get(struct device_fetch *fetch, struct device *device, const void *key)
{
    struct arrival *arrival = fetch->arrival;
    void *run = reachable_run(arrival->receive->buffer);
    if (!(fetch->wait.mark = block_take(device, run ? 0 : arrival->end, false)))
        return false;
    memcpy(&fetch->key, key, sizeof fetch->key);
    fetch->transfer = (struct transfer){.peer = arrival->from,
                                        .local = run ? run : fetch->wait.mark->address,
                                        .local_region = &fetch->region,
                                        .key = &fetch->key,
                                        .length = (size_t)arrival->end,
                                        .finished = get_finished};
    if (!register_run(network_to(arrival->from), fetch->transfer.local, arrival->end,
                      &fetch->region))
        return false;
    after_queue(&fetch->wait, start_get);
    return true;
}

static bool fetch_by_mapping(struct device_fetch *fetch, struct device *device, uint64_t address,
                             const void *given_key)
{
    struct arrival *arrival = fetch->arrival;
    struct buffer data = arrival->receive->buffer;
    if (arrival->from->index == job.rank) { /* though maybe on another of its devices */
        datatype_unpack(data.type, data.address, 0, (void *)(uintptr_t)address, arrival->end);
        end_fetch(&fetch->wait);
        return true;
    }
    struct device_key key;
    memcpy(&key, given_key, sizeof key);
    if (!(fetch->import = device_import(device, arrival->from->index, &key)))
        return false;
    fetch->wait.mark = block_take(device, 0, false);
    unpack_fetched(fetch, displace(fetch->import->handle, (int64_t)(address - key.start)));
    return true;
}

static void use_key(struct arrival *arrival, const struct device_header *news, const void *key)
{
    struct device *device = device_of_arrival(arrival);
    struct device_fetch *fetch = allocate(1, sizeof *fetch);
    fetch->arrival = arrival;
    arrival->gets_in_flight++;
    if (!device || !(news->network ? fetch_by_get(fetch, device, key)
                                   : fetch_by_mapping(fetch, device, news->address, key)))
        give_up_fetch(fetch);
}

void handle_device(struct peer *from, const void *header, struct payload payload)
{
    const struct device_header *news = header;
    if (UNLIKELY(peer_is_lost(from)))
        return;
    struct arrival *arrival = news->is_key ? arrival_from_id(news->cts.arrival) : NULL;
    if (arrival)
        use_key(arrival, news, payload.bytes);
    else if (!news->is_key && !grant_wish((struct send *)(uintptr_t)news->cts.send, news))
        handle_cts(from, &news->cts, payload);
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
