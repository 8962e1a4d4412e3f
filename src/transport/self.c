#include "transport/self.h"

#include "base/allocate.h"
#include "base/lock.h"
#include "progress/progress.h"

#include <stdlib.h>

enum { PAYLOAD_LIMIT = 64 << 10, BYTES_IN_FLIGHT_LIMIT = 4 * PAYLOAD_LIMIT };

struct own_am {
    struct deferred deferred;
    struct peer *self;
    enum handler_number handler;
    size_t header_length, length;
    uint64_t bytes[];
};

static atomic_int bytes_in_flight;

static void deliver(struct deferred *deferred)
{
    struct own_am *am = (struct own_am *)deferred;
    shared_count_add(&bytes_in_flight, -(int)am->length);
    am_handlers[am->handler](
        am->self, am->bytes,
        (struct payload){.bytes = (char *)am->bytes + am->header_length, .length = am->length});
    free(am);
}

static enum outcome self_send(struct peer *peer, struct active_message *am)
{
    if (atomic_load_explicit(&bytes_in_flight, memory_order_relaxed) > BYTES_IN_FLIGHT_LIMIT)
        return OUTCOME_RETRY;
    am->length = smaller((int64_t)am->length, PAYLOAD_LIMIT);
    shared_count_add(&bytes_in_flight, (int)am->length);
    struct own_am *own = allocate_bytes(sizeof *own + am->header_length + am->length);
    *own = (struct own_am){{.run = deliver}, peer, am->handler, am->header_length, am->length};
    memcpy(own->bytes, am->header, am->header_length);
    am_copy_payload(am, (char *)own->bytes + am->header_length, COPY_PLAIN);
    progress_defer(&own->deferred);
    return OUTCOME_DONE;
}

static bool self_register(void *base, size_t length, unsigned access, struct region *region)
{
    (void)length;
    (void)access;
    *region = (struct region){
        .key.address = (uintptr_t)base, .beats_copying = true, .reachable_unattended = true};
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
