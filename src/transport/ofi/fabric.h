/* The parts of the ofi transport, and what they share.
 *
 * A rail is one NIC's reliable endpoint. Every operation on it needs a slot, and its completion
 * queue has room for all its slots, so neither that queue nor the NIC's can overrun. Active
 * messages to a peer take one rail; the pieces of a put or get take whichever has the least under
 * way.
 *
 * Everything here, and every call of libfabric, is under the network's lock. */
#pragma once

#include "base/descriptor.h"
#include "transport/network/network.h"
#include "transport/ofi/library.h"
#include "transport/ofi/ofi.h"
#include "transport/ofi/wire.h"

#include <rdma/fi_domain.h>

enum {
    SMALL_MESSAGE = 512,
    LARGE_MESSAGE = 16 << 10, /* providers send this much without asking the receiver */
};

/* Large messages are tagged and small ones are not, so neither is matched against the other's
 * receives. */
enum slot_kind { SLOT_SMALL, SLOT_LARGE, SLOT_OUTGOING, SLOT_KINDS };

/* A token for one operation, with its registered buffer. */
struct slot {
    struct fi_context2 context; /* the provider's, and first, since completions point to it */
    struct link link;
    struct nic *nic; /* NULL once another slot has taken its place */
    enum slot_kind kind;
    uint8_t *bytes;
    size_t length;
    struct ofi_link *to;
    struct transfer *transfer; /* of which this is a piece */
};

struct nic {
    struct fi_info *info;
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_av *addresses;
    struct fid_cq *completions;
    struct fid_ep *endpoint;
    int descriptor;  /* readable when it needs attention, or -1 */
    bool reads_back; /* only a read that follows a write shows that the write is in memory */

    struct slot *slots;
    uint8_t *buffers;
    size_t buffers_size;
    struct fid_mr *buffers_registration;
    void *buffers_descriptor;
    struct pile {
        struct list idle;
        int idle_count, count;
    } piles[SLOT_KINDS];
    struct list busy;       /* outgoing slots */
    size_t bytes_under_way; /* in puts and gets */
};

struct ofi_link {
    struct dialogue dialogue;
    struct ofi_address address;
    int partners[OFI_RAIL_LIMIT];
    fi_addr_t addresses[OFI_RAIL_LIMIT];
    int home; /* the rail for messages */
};

struct ofi {
    struct network network;
    struct nic nics[OFI_RAIL_LIMIT];
    bool uses_sockets;
    struct ofi_address address; /* whose count is that of the rails */
    struct list waiting;        /* transfers with pieces left to post */
    void **replacements;        /* for the slots of lost peers */
    size_t replacement_count;
};

INTERNAL struct ofi ofi;

#define FOR_EACH_NIC(nic) \
    for (struct nic * (nic) = ofi.nics; (nic) < ofi.nics + ofi.address.count; (nic)++)

/* Around a call in which a provider may connect or accept. Those of hardware open no descriptor. */
static inline unsigned streams_hold_for_sockets(void)
{
    return ofi.uses_sockets ? standard_streams_hold() : 0;
}

static inline struct slot *slot_of(struct link *link)
{
    return link ? CONTAINER_OF(link, struct slot, link) : NULL;
}

/* The slot that the next operation of that kind would take, or NULL. */
static inline struct slot *slot_next(struct nic *nic, enum slot_kind kind)
{
    return slot_of(nic->piles[kind].idle.last);
}

static inline void slot_take(struct slot *slot)
{
    struct pile *pile = &slot->nic->piles[slot->kind];
    list_remove(&pile->idle, &slot->link);
    pile->idle_count--;
    if (slot->kind == SLOT_OUTGOING)
        list_append(&slot->nic->busy, &slot->link);
}

/* rail.c */

/* Opens one more, or says why not. */
const char *rail_open(const struct fi_info *offer, bool is_spare);
void rails_close(void);
/* Registers memory in whichever way the provider asks for. NULL if it is refused. */
struct fid_mr *nic_register(struct nic *nic, void *base, size_t length, uint64_t access);

/* discovery.c */

/* NULL, or why no rail could be opened. `devices` is a set of enum rdma_device. */
const char *rails_open(bool asked, unsigned devices);
const char *rails_describe(void);
/* Whether that is its provider, under any layers. */
bool is_provider(const struct fi_info *info, const char *name);
bool uses_sockets(const struct fi_info *info);
const char *device_of(const struct fi_info *info);
/* A digest that is equal for endpoints which need no router between them. */
uint32_t network_of(const struct fi_info *info);
uint32_t digest_of_ip(const struct fi_info *info);
uint32_t digest_of_provider(const struct fi_info *info);

/* completion.c */

void slot_give_back(struct slot *slot);
/* Reposts receives, and takes completions. Says whether there were any. */
bool completions_take(void);

/* link.c */

const char *ofi_link(struct dialogue *dialogue, const uint8_t *bytes, size_t length,
                     bool same_host);
void ofi_cut(struct dialogue *dialogue);
void ofi_describe_link(const struct dialogue *dialogue, char *text, size_t capacity);
void ofi_link_fail(struct ofi_link *link, int error);
bool ofi_post(struct dialogue *dialogue, const void *head, size_t head_length, const void *body,
              size_t body_length);

/* region.c */

bool ofi_register(void *base, size_t length, unsigned access, struct region *region);
void ofi_deregister(struct region *region);
/* Where a key keeps what, after one word for each rail. */
enum { KEY_REGISTERED_AT = OFI_RAIL_LIMIT, KEY_TRANSPORT };
void *region_descriptor(const struct region *region, int rail);
void regions_close(void);

/* transfer.c */

enum outcome ofi_put(struct transfer *transfer);
enum outcome ofi_get(struct transfer *transfer);
enum outcome ofi_atomic(struct transfer *transfer);
void transfers_post(void);
void transfer_finish_piece(struct slot *slot, bool succeeded);
