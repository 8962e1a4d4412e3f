/* The parts of the portals4 transport, and what they share.
 *
 * It has one matching interface with physical addresses, one event queue, and two portals. Packets
 * land in use-once entries on the first: a sender keeps a packet until it is acknowledged, and
 * sends it again if it found no entry. Each region is an entry on the second.
 *
 * Every operation needs a ticket, and the queue has room for the events of all tickets and entries,
 * so none is dropped. Every call of Portals is under the network's lock. */
#pragma once

#include "transport/network/network.h"
#include "transport/portals4/library.h"
#include "transport/portals4/portals4.h"

enum { TICKET_LIMIT = 128, LANDING_LIMIT = TICKET_LIMIT, PORTALS_PACKET = 8 << 10 };

/* The reference implementation over UDP loses what overflows a socket. It also delivers wrong bytes
 * for a get that does not fit its header, and for a put between that and its own record's size. */
enum { UDP_TICKETS = 3, UDP_SHORT = 768, UDP_LONG = 2048 };

static inline bool is_unsafe_put(size_t length)
{
    return libportals.runs_on_udp && length > UDP_SHORT && length < UDP_LONG;
}

struct portals_address {
    ptl_process_t process;
    ptl_pt_index_t packets, regions;
};

struct portals_link {
    struct dialogue dialogue;
    struct portals_address address;
};

/* For one operation of this process's. */
struct portals_ticket {
    struct link link;        /* among the idle, or the refused */
    uintptr_t id;            /* its place, plus TICKET_LIMIT for each use: an event may come late */
    struct portals_link *to; /* NULL while it is idle */
    struct transfer *transfer; /* of which it is a piece; NULL for a packet */
    size_t length;
    bool is_refused;
    uint8_t *bytes; /* the packet, or an atomic's operands */
};

/* Where one packet arrives. */
struct landing {
    ptl_handle_me_t entry;
    uint8_t *bytes;
};

struct portals_region {
    ptl_handle_me_t entry;
    enum { REGION_LINKING, REGION_LINKED, REGION_REFUSED } state;
    bool is_writable;
};

struct portals {
    struct network network;
    ptl_handle_ni_t interface;
    ptl_ni_limits_t limits;
    ptl_handle_eq_t events;
    ptl_handle_md_t memory; /* all of this process's, so an offset is an address */
    ptl_uid_t user;
    struct portals_address address;

    uint8_t *buffers;
    struct landing landings[LANDING_LIMIT];
    struct portals_ticket tickets[TICKET_LIMIT];
    int landing_count, ticket_count, idle_count;
    struct list idle, refused; /* tickets */
    int64_t resend_at;

    struct list waiting; /* transfers with pieces left to post */
    uint8_t key_secret[JOB_SECRET_BYTES];
    uint64_t regions_made;
    int writable_regions;
};

INTERNAL struct portals portals;

static inline struct portals_ticket *ticket_of(struct link *link)
{
    return link ? CONTAINER_OF(link, struct portals_ticket, link) : NULL;
}

/* An entry that any process of this user reaches, if it knows the match bits. */
static inline ptl_me_t portals_entry(void *base, size_t length, uint64_t match_bits,
                                     unsigned options)
{
    return (ptl_me_t){.start = base,
                      .length = length,
                      .ct_handle = PTL_CT_NONE,
                      .uid = portals.user,
                      .options = options | PTL_ME_NO_TRUNCATE | PTL_ME_EVENT_UNLINK_DISABLE,
                      .match_id.phys = {PTL_NID_ANY, PTL_PID_ANY},
                      .match_bits = match_bits};
}

/* events.c */

int landing_post(struct landing *landing);
/* Says whether there were any. */
bool portals_take_events(void);

/* link.c */

size_t portals_address(uint8_t *address, size_t capacity);
const char *portals_link(struct dialogue *dialogue, const uint8_t *address, size_t length,
                         bool same_host);
void portals_cut(struct dialogue *dialogue);
void portals_describe_link(const struct dialogue *dialogue, char *text, size_t capacity);
bool portals_post(struct dialogue *dialogue, const void *head, size_t head_length, const void *body,
                  size_t body_length);
/* There must be an idle one. */
struct portals_ticket *portals_ticket_take(struct portals_link *to, struct transfer *transfer,
                                           size_t length);
void portals_ticket_return(struct portals_ticket *ticket);
void portals_packet_ended(struct portals_ticket *ticket, ptl_ni_fail_t failure);
void portals_resend(void);

/* region.c */

enum { KEY_MATCH_BITS, KEY_OF_TRANSPORT = 5 };
bool portals_register(void *base, size_t length, unsigned access, struct region *region);
void portals_deregister(struct region *region);

/* transfer.c */

enum outcome portals_put(struct transfer *transfer);
enum outcome portals_get(struct transfer *transfer);
enum outcome portals_atomic(struct transfer *transfer);
void portals_post_pieces(void);
void portals_piece_ended(struct portals_ticket *ticket, bool succeeded);
