/* Reading a peer's memory in one copy: with plain loads if it is shareable, and otherwise through
 * the kernel, which is slower than two pipelined copies but needs nothing of the peer. */
#include "transport/shm/layout.h"

#include "base/copy.h"
#include "base/counters.h"
#include "base/hash.h"
#include "base/settings.h"
#include "memory/shareable.h"
#include "transport/shm/distance.h"

#include <errno.h>
#include <sys/uio.h>

enum { LONGEST_KEPT_BY_READER = 512 << 10, FINGERPRINT_COUNT = 256, WORDS_PER_FINGERPRINT = 8 };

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

/* A guess from a few words, which only ever chooses between two correct ways. */
static bool looks_as_when_last_sent(const char *base, size_t length)
{
    static _Atomic uint64_t fingerprints[FINGERPRINT_COUNT];
    uint64_t fingerprint = hash_mix((uintptr_t)base, length);
    _Atomic uint64_t *last = &fingerprints[fingerprint % FINGERPRINT_COUNT];
    size_t stride = length / WORDS_PER_FINGERPRINT / CACHE_LINE * CACHE_LINE;
    for (size_t i = 0; i < WORDS_PER_FINGERPRINT; i++) {
        uint64_t word = 0;
        memcpy(&word, base + i * stride, sizeof word);
        fingerprint = hash_mix(fingerprint, word);
    }
    return atomic_exchange_explicit(last, fingerprint, memory_order_relaxed) == fingerprint;
}

/* A middling buffer stays in its reader's cache. That is a gain if it is sent again as it is, but
 * an owner who writes it has to take each line back, which costs more than a second copy. */
bool shm_single_copy_pays(const void *base, size_t length)
{
    return length > LONGEST_KEPT_BY_READER ||
           (length > SHM_WHOLE_PAYLOAD && looks_as_when_last_sent(base, length));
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
        .beats_parcels = (is_shareable && shm_single_copy_pays(base, length)) ||
                         settings.single_copy == SETTING_ON,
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
    copy_into_buffer(transfer->local, source, transfer->length, transfer->length);
    shareable_release(attachment);
    counter_add(&counters.bytes_attached, (int64_t)transfer->length);
    return true;
}

/* Lines that are read from a distant cache are slow for their owner to write again, which costs
 * more than a second copy does. */
bool shm_get_pays(const struct remote_key *remote, size_t length)
{
    struct shareable_place place;
    memcpy(&place, remote->words, sizeof place);
    if (!place.segment_size || length < 2 * (size_t)PAGE_BYTES || length >= UNCACHED_BYTES ||
        !distance_matters() || settings.single_copy == SETTING_ON)
        return true;
    struct attachment *attachment = NULL;
    const char *source = shareable_attach(&place, length, &attachment);
    if (!source)
        return true;
    const char *last_page =
        source + length - (uintptr_t)(source + length) % PAGE_BYTES - PAGE_BYTES;
    bool is_near = load_latency(last_page, last_page + PAGE_BYTES / 2) <= SHARED_CACHE_LATENCY;
    shareable_release(attachment);
    return is_near;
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
