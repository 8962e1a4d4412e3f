/* Offering a message for a get, and getting it, in one copy. */
#include "transport/shm/spool.h"

#include "base/counters.h"
#include "base/settings.h"
#include "hardware/processor.h"
#include "memory/single_copy.h"

#include <errno.h>
#include <stdio.h>

enum { LONGEST_EXCHANGE_IN_CACHE = 512 << 10 };

_Static_assert(sizeof(union exposure) <= sizeof((struct remote_key){0}.words), "a key holds one");

/* Whoever denies one direction nearly always denies the other, so both ends learn of it. */
static void note_denial(struct shm_header *header)
{
    atomic_store(&header->unreadable, true);
    atomic_store(&own_header()->unreadable, true);
}

/* Two copies win by running on two cores at once, in pages that are there and in the caches. */
bool shm_prefers_get(size_t length, size_t exchanged)
{
    if (settings.single_copy != SETTING_AUTO)
        return settings.single_copy == SETTING_ON && length > SHM_WHOLE_PAYLOAD;
    if (length <= (size_t)larger(settings.eager_limit, SHM_WHOLE_PAYLOAD))
        return false;
    bool lacks_second_core = job.crowded || exchanged >= LONGEST_EXCHANGE_IN_CACHE;
    return (lacks_second_core && !processor.has_slow_string_copy) || spool_warm_up(length);
}

/* The token shows that the process id means the same process here. */
bool shm_probe_reading(struct shm_header *header)
{
    uint64_t token = 0;
    bool readable = settings.single_copy != SETTING_OFF &&
                    single_copy_read_process(
                        header->process, header->owner_address + offsetof(struct shm_header, token),
                        &token, sizeof token) &&
                    token == header->token;
    if (!readable)
        note_denial(header);
    return readable;
}

bool shm_register(void *base, size_t length, unsigned access, struct region *region)
{
    if (access == ACCESS_LOCAL)
        return true;
    union exposure exposure;
    bool is_mappable = single_copy_expose(base, length, &exposure);
    if (!is_mappable && atomic_load_explicit(&own_header()->unreadable, memory_order_relaxed))
        return false;
    *region = (struct region){
        .key.address = (uintptr_t)base,
        .beats_copying = is_mappable,
        .reachable_unattended = true,
    };
    memcpy(region->key.words, &exposure, sizeof exposure);
    return true;
}

void shm_deregister(struct region *region)
{
    (void)region;
}

enum outcome shm_get(struct transfer *transfer)
{
    union exposure exposure;
    memcpy(&exposure, transfer->key->words, sizeof exposure);
    if (single_copy_read_mapped(&exposure, transfer->offset, transfer->local, transfer->length))
        return OUTCOME_DONE;

    struct shm_link *link = shm_link_of(transfer->peer);
    if (!link->readable)
        return OUTCOME_FAILED;
    if (single_copy_read_process(link->header->process, transfer->key->address + transfer->offset,
                                 transfer->local, transfer->length)) {
        counter_add(&counters.bytes_single_copy, (int64_t)transfer->length);
        return OUTCOME_DONE;
    }
    /* These are about this buffer alone, such as a device's memory, or a peer that has died. */
    if (errno != EFAULT && errno != ESRCH) {
        link->readable = false;
        note_denial(link->header);
    }
    return OUTCOME_FAILED;
}

const char *shm_describe(void)
{
    static char text[160];
    const char *obstacle = xpmem_obstacle();
    snprintf(text, sizeof text, "with%s XPMEM%s%s", obstacle ? "out" : "",
             obstacle ? ", since " : "", obstacle ? obstacle : "");
    return text;
}
