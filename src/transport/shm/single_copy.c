/* Reading a peer's memory in one copy: with plain loads if it is shareable, and otherwise through
 * the kernel, which is slower than two pipelined copies but needs nothing of the peer. */
#include "transport/shm/layout.h"

#include "base/counters.h"
#include "base/settings.h"
#include "memory/shareable.h"

#include <errno.h>
#include <sys/uio.h>

/* A key is the place of shareable memory, and all zeroes for any other. */
_Static_assert(sizeof(struct shareable_place) <= sizeof((struct remote_key){0}.words), "it fits");

static bool read_process(int process, void *local, uint64_t remote, size_t length)
{
    while (length) { /* one call moves less than 2 GiB */
        struct iovec to = {local, length};
        struct iovec from = {(void *)(uintptr_t)remote, length};
        ssize_t moved = process_vm_readv(process, &to, 1, &from, 1, 0);
        if (moved <= 0)
            return false;
        local = (char *)local + moved;
        remote += moved;
        length -= moved;
    }
    return true;
}

/* Whoever denies one direction nearly always denies the other, so both ends learn of it. */
static void note_denial(struct shm_header *header)
{
    atomic_store(&header->unreadable, true);
    atomic_store(&own_header()->unreadable, true);
}

/* The token shows that the process id means the same process here. */
bool shm_probe_reading(struct shm_header *header)
{
    uint64_t token = 0;
    bool readable =
        settings.single_copy != SETTING_OFF &&
        read_process(header->process, &token,
                     header->owner_address + offsetof(struct shm_header, token), sizeof token) &&
        token == header->token;
    if (!readable)
        note_denial(header);
    return readable;
}

bool shm_register(void *base, size_t length, unsigned access, struct region *region)
{
    if (access == ACCESS_LOCAL)
        return true;
    struct shareable_place place = {0};
    bool is_shareable = shareable_locate(base, length, &place);
    if (!is_shareable && atomic_load_explicit(&own_header()->unreadable, memory_order_relaxed))
        return false;
    *region = (struct region){
        .key.address = (uintptr_t)base,
        .beats_copying = is_shareable || settings.single_copy == SETTING_ON,
        .reachable_unattended = true,
    };
    memcpy(region->key.words, &place, sizeof place);
    return true;
}

void shm_deregister(struct region *region)
{
    (void)region;
}

static bool read_attached(const struct transfer *transfer, struct shareable_place place)
{
    struct attachment *attachment = NULL;
    place.offset += transfer->offset;
    const void *source = shareable_attach(&place, transfer->length, &attachment);
    if (!source)
        return false;
    copy_bytes(transfer->local, source, transfer->length, COPY_ACROSS);
    shareable_release(attachment);
    counter_add(&counters.bytes_attached, (int64_t)transfer->length);
    return true;
}

enum outcome shm_get(struct transfer *transfer)
{
    struct shareable_place place;
    memcpy(&place, transfer->key->words, sizeof place);
    if (place.segment_size && read_attached(transfer, place))
        return OUTCOME_DONE;

    struct shm_link *link = shm_link_of(transfer->peer);
    if (!link->readable)
        return OUTCOME_FAILED;
    if (read_process(link->header->process, transfer->local,
                     transfer->key->address + transfer->offset, transfer->length)) {
        counter_add(&counters.bytes_single_copy, (int64_t)transfer->length);
        return OUTCOME_DONE;
    }
    if (errno != EFAULT) { /* that one is about this buffer alone, such as a device's memory */
        link->readable = false;
        note_denial(link->header);
    }
    return OUTCOME_FAILED;
}
