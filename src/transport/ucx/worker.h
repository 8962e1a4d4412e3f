/* The parts of the ucx transport, and what they share. It has one worker, and an endpoint for each
 * peer that it talks to. Every call of UCX is under the network's lock. */
#pragma once

#include "transport/network/network.h"
#include "transport/ucx/library.h"
#include "transport/ucx/ucx.h"

enum ucx_am_id { AM_PACKET, AM_KEY_QUESTION, AM_KEY_ANSWER };

struct ucx_link {
    struct dialogue dialogue;
    ucp_ep_h endpoint;    /* NULL once it is cut */
    ucp_ep_h for_atomics; /* NULL until the first */
    void *address;
    int parcels;      /* packets that UCX has yet to send */
    struct list keys; /* those of the peer's that are unpacked, the latest used last */
    int key_count;
    struct list unflushed; /* puts that no flush covers yet */
    struct link flushing;  /* among ucx.flushing while there are any */
};

struct ucx {
    struct network network;
    ucp_context_h context;
    ucp_worker_h worker;
    ucp_address_t *address;
    size_t address_length, longest_body;
    bool has_async_thread;

    ucp_datatype_t parcel_type;
    struct parcel *spare_parcel;
    int parcels, closing_endpoints;
    uint8_t *joined; /* room for a packet whose parts arrive apart */

    struct list registrations;
    uint64_t serial;      /* of the latest */
    struct list waiting;  /* transfers whose key is being asked for */
    struct list flushing; /* links */
};

INTERNAL struct ucx ucx;

static inline struct ucx_link *ucx_link_of(struct dialogue *dialogue)
{
    return (struct ucx_link *)dialogue;
}

/* link.c */

ucs_status_t ucx_links_open(void);
void ucx_links_close(void);
size_t ucx_address(uint8_t *address, size_t capacity);
const char *ucx_link(struct dialogue *dialogue, const uint8_t *address, size_t length,
                     bool same_host);
/* NULL if it cannot be made. */
ucp_ep_h ucx_endpoint_for_atomics(struct ucx_link *link);
void ucx_cut(struct dialogue *dialogue);
bool ucx_post(struct dialogue *dialogue, const void *head, size_t head_length, const void *body,
              size_t body_length);
/* Sends the two parts as one message, and copies them if UCX cannot take them now. */
void ucx_send(struct ucx_link *link, enum ucx_am_id id, const void *head, size_t head_length,
              const void *body, size_t body_length);
ucs_status_t ucx_listen(enum ucx_am_id id, ucp_am_recv_callback_t callback);

/* region.c */

/* The words of a remote key. UCX's packed key has a part for each device, and so any length. */
struct __attribute__((may_alias)) ucx_key {
    uint64_t serial; /* of the registration */
    uint8_t transport;
    uint8_t length; /* 0 if the owner must be asked */
    uint8_t packed[38];
};

struct ucx_registration {
    struct link link;
    ucp_mem_h memory;
    ucs_memory_type_t memory_type;
    void *packed;
    size_t packed_length;
    struct ucx_key key;
};

bool ucx_register(void *base, size_t length, unsigned access, struct region *region);
bool ucx_register_device(const struct device_range *range, struct region *region);
void ucx_deregister(struct region *region);
/* NULL if it is not registered. */
ucp_mem_h ucx_memory_of(const struct region *region);
ucs_memory_type_t ucx_memory_type_of(const struct region *region);
void ucx_regions_close(void);

/* key.c */

struct unpacked_key {
    struct link link;
    uint64_t serial;
    enum { KEY_UNASKED, KEY_ASKED, KEY_READY, KEY_REFUSED } state;
    void *packed;
    ucp_rkey_h rkey, for_atomics;
    int users;
};

ucs_status_t ucx_keys_open(void);
struct unpacked_key *ucx_key_acquire(struct ucx_link *link, const struct ucx_key *carried);
/* Whether it is ready or refused. Otherwise its owner is asked. */
bool ucx_key_is_settled(struct ucx_link *link, struct unpacked_key *key);
void ucx_key_release(struct ucx_link *link, struct unpacked_key *key);
/* Frees idle keys until the link has no more than `kept`. */
void ucx_keys_trim(struct ucx_link *link, int kept);

/* transfer.c */

enum outcome ucx_put(struct transfer *transfer);
enum outcome ucx_get(struct transfer *transfer);
enum outcome ucx_atomic(struct transfer *transfer);
/* Posts the transfers whose keys have come, and flushes the puts. */
void ucx_transfers_advance(void);
