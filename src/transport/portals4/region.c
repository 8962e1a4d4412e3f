/* A region is a match entry whose bits cannot be guessed. The NIC translates addresses for itself,
 * so nothing is cached, and the local side of a transfer needs nothing. */
#include "transport/portals4/interface.h"

#include "base/allocate.h"
#include "transport/network/proof.h"

#include <sched.h>
#include <stdlib.h>

/* An entry is in place only from its link event on, and the key must not leave before that. */
static bool link_entry(struct portals_region *own, const ptl_me_t *entry)
{
    if (libportals.MEAppend(portals.interface, portals.address.regions, entry, PTL_PRIORITY_LIST,
                            own, &own->entry))
        return false;
    while (own->state == REGION_LINKING)
        if (!portals_take_events())
            sched_yield();
    return own->state == REGION_LINKED;
}

bool portals_register(void *base, size_t length, unsigned access, struct region *region)
{
    *region = (struct region){.key.address = (uintptr_t)base, .beats_copying = true};
    if (!length || access == ACCESS_LOCAL)
        return true;
    struct portals_region *own = allocate(1, sizeof *own);
    own->is_writable = access & ACCESS_REMOTE_WRITE;
    network_lock(&portals.network);
    portals.regions_made++;
    uint64_t bits =
        proof_of(portals.key_secret, &portals.regions_made, sizeof portals.regions_made);
    ptl_me_t entry = portals_entry(base, length, bits,
                                   (access & ACCESS_REMOTE_READ ? PTL_ME_OP_GET : 0) |
                                       (own->is_writable ? PTL_ME_OP_PUT : 0) |
                                       PTL_ME_EVENT_COMM_DISABLE | PTL_ME_IS_ACCESSIBLE);
    bool is_linked = link_entry(own, &entry);
    portals.writable_regions += is_linked && own->is_writable;
    network_unlock(&portals.network);
    if (!is_linked) {
        free(own);
        return false;
    }
    region->registration = own;
    region->key.words[KEY_MATCH_BITS] = bits;
    region->key.words[KEY_OF_TRANSPORT] = PORTALS4_NUMBER;
    return true;
}

void portals_deregister(struct region *region)
{
    struct portals_region *own = region->registration;
    if (!own)
        return;
    network_lock(&portals.network);
    if (portals.buffers) { /* it is still open */
        /* The NIC may not be quite done with an operation that its initiator has seen end. */
        while (libportals.MEUnlink(own->entry) == PTL_IN_USE)
            sched_yield();
        portals.writable_regions -= own->is_writable;
    }
    network_unlock(&portals.network);
    free(own);
}
