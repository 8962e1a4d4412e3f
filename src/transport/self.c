#include "transport/self.h"

#include "base/allocate.h"
#include "base/lock.h"
#include "transport/progress.h"

#include <stdlib.h>

enum { PAYLOAD_LIMIT = 64 << 10, BYTES_IN_FLIGHT_LIMIT = 4 * PAYLOAD_LIMIT };

struct own_parcel {
    struct deferred deferred;
    struct peer *self;
    enum handler_number handler;
    size_t header_length, length;
    uint64_t bytes[];
};

static atomic_int bytes_in_flight;

static void deliver(struct deferred *deferred)
{
    struct own_parcel *parcel = (struct own_parcel *)deferred;
    shared_count_add(&bytes_in_flight, -(int)parcel->length);
    parcel_handlers[parcel->handler](parcel->self, parcel->bytes,
                                     (char *)parcel->bytes + parcel->header_length, parcel->length);
    free(parcel);
}

static enum outcome self_send(struct peer *peer, struct parcel *parcel)
{
    if (atomic_load_explicit(&bytes_in_flight, memory_order_relaxed) > BYTES_IN_FLIGHT_LIMIT)
        return OUTCOME_RETRY;
    parcel->length = smaller((int64_t)parcel->length, PAYLOAD_LIMIT);
    shared_count_add(&bytes_in_flight, (int)parcel->length);
    struct own_parcel *own = allocate_bytes(sizeof *own + parcel->header_length + parcel->length);
    *own = (struct own_parcel){
        {.run = deliver}, peer, parcel->handler, parcel->header_length, parcel->length};
    memcpy(own->bytes, parcel->header, parcel->header_length);
    parcel_copy_payload(parcel, (char *)own->bytes + parcel->header_length);
    progress_defer(&own->deferred);
    return OUTCOME_DONE;
}

static bool self_register(void *base, size_t length, unsigned access, struct region *region)
{
    (void)length;
    (void)access;
    *region = (struct region){
        .key.address = (uintptr_t)base, .beats_parcels = true, .reachable_unattended = true};
    return true;
}

static void self_deregister(struct region *region)
{
    (void)region;
}

static enum outcome self_get(struct transfer *transfer)
{
    memmove(transfer->local, (void *)(uintptr_t)(transfer->key->address + transfer->offset),
            transfer->length);
    return OUTCOME_DONE;
}

struct transport self_transport = {
    .name = "self",
    .get_threshold = PAYLOAD_LIMIT + 1,
    .gets_at_once = true,
    .registration_step = INT64_MAX,
    .send = self_send,
    .register_memory = self_register,
    .deregister_memory = self_deregister,
    .get = self_get,
};
