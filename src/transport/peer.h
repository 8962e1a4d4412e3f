/* The other processes. Each has an index in a table that grows: this job's ranks come first, at
 * their ranks, and processes of other jobs follow as they are met. A record is built on first use
 * and lasts until the transports close. */
#pragma once

#include "job/job.h"
#include "transport/fastbox.h"
#include "transport/selection.h"

#include <limits.h>

struct peer_name {
    uint64_t job;
    int32_t rank;
};

struct peer {
    /* Sending, under `lock`. */
    struct fastbox_writer *fastbox_out; /* never NULL, but has no room unless a transport set it */
    int64_t credit;                     /* bytes that the peer will still hold unreceived */
    struct list backlog[2];             /* by enum lane */
    struct lock lock;
    int unanswered;                      /* sends that await their answer */
    struct transport *_Atomic transport; /* NULL until connected */
    void *link;                          /* that transport's own */

    /* Receiving, under the polling lock. */
    struct fastbox_reader *fastbox_in; /* or NULL */
    void *_Atomic local_link; /* the own state of the transport that shares memory with it */
    struct arrival *arriving; /* the message whose first bytes are still coming */
    unsigned data_ams;        /* how many have come, to tell a busy sender from an absent one */
    atomic_int credit_owed;

    struct virtual_endpoints *_Atomic virtual_endpoints; /* or NULL */
    struct link backlogged;                              /* among the peers that have a backlog */
    struct trial *trial;    /* under `lock`, until a network has been heard to reach it */
    uint8_t open_endpoints; /* under `lock`; a bit for each virtual one that is open for sending */
    bool is_backlogged;
    bool is_watched, has_ended; /* see news.h and loss.h */
    atomic_int loss_number;     /* its place among the losses, from 1; or 0 */
    struct list sends;          /* that have a request and are under way; under `lock` */
    int index;
    uint32_t address_length;
    struct peer_name name;
    uint8_t *address; /* kept only if it was introduced */
};

_Static_assert(sizeof(struct peer) <= 3 * CACHE_LINE, "a rank may have thousands of peers");

INTERNAL struct peer *_Atomic *_Atomic peer_table;

/* However many senders share the limit, each may have this much held for it. */
enum { PEER_LEAST_CREDIT = 256 << 10 };

/* What each peer's credit starts at. */
INTERNAL int64_t peer_full_credit;

struct peer *peer_build(int index);

/* NULL if it has not been used yet. Acquire: pairs with the releases in peer.c. */
ALWAYS_INLINE struct peer *peer_if_built(int index)
{
    return atomic_load_explicit(&atomic_load_explicit(&peer_table, memory_order_acquire)[index],
                                memory_order_acquire);
}

static inline struct peer *peer_at(int index)
{
    struct peer *peer = peer_if_built(index);
    return LIKELY(peer) ? peer : peer_build(index);
}

/* Whether a poll would find something from the peer. It may miss some. Under the polling lock. */
ALWAYS_INLINE bool peer_has_sent(const struct peer *peer)
{
    return peer->fastbox_in && fastbox_peek(peer->fastbox_in, &(struct record){0});
}

/* The index of a process, which is added to the table if it is new. */
int peer_index_of(struct peer_name name);
struct peer_name peer_name_at(int index);

/* One more than the greatest index. */
int peers_known(void);

/* Copies the address of any known process, to be handed to a process of another job, which passes
 * it to peer_introduce(). The address holds its owner's job secret: it is for trusted callers. */
size_t peer_address(int index, uint8_t address[static JOB_ADDRESS_LIMIT]);
int peer_introduce(struct peer_name name, const uint8_t *address, size_t length);

/* Leaves `address` empty for a process of another job that nobody has introduced. */
void peer_fetch_address(int index, struct address *address);

/* The transport that reaches the peer, connecting on first use. Ends the job if none does. */
struct transport *peer_transport(struct peer *peer);

/* The same for a caller that holds the peer's lock. */
static inline struct transport *peer_transport_locked(struct peer *peer)
{
    struct transport *transport = atomic_load_explicit(&peer->transport, memory_order_relaxed);
    return LIKELY(transport) ? transport : transports_connect(peer);
}

/* Empty if it is not known. */
void peer_host_name(int index, char name[static HOST_NAME_MAX + 1]);

/* Whether the process is on this host, by the launcher's map. Needs no connection. */
bool peer_is_local(int index);

/* Copies the secret of the peer's job, which a caller must prove to it when it connects. */
void peer_secret(struct peer *peer, uint8_t secret[static JOB_SECRET_BYTES]);

/* Writes "rank 3 on node17", for messages. */
void peer_describe(struct peer *peer, char *text, size_t capacity);

/* Wakes a process of this host, after a store to memory shared with it. No fence if it is awake. */
void peer_wake(struct peer *peer);

void peers_open(void);
void peers_close(void);
