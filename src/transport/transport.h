/* What a transport is: a way to move bytes to another process. It knows nothing of MPI.
 *
 * Order      Parcels from one process to another reach their handlers in the order sent, whole and
 *            once. Puts, gets and atomics have no order, among themselves or with parcels.
 * Direction  Each process picks its own way to each peer, so a parcel may arrive by any open
 *            transport, and from a peer that this process has not yet connected to.
 * Pressure   No call waits. One that lacks a resource answers RETRY, and has then done nothing.
 * Failure    A lost peer or link ends the job, through report_lost_peer() with peer_describe().
 * Threads    connect, send and room run under the peer's lock. poll and prepare_to_sleep run under
 *            the one polling lock, and handlers that poll calls may send. Anything else may come
 *            from any thread. The order of locks is polling, then peer, then a transport's own. */
#pragma once

#include "base/compiler.h"

#include <stdatomic.h>
#include <string.h>

struct peer;

enum outcome {
    OUTCOME_DONE,   /* finished: the caller's memory is its own again */
    OUTCOME_POSTED, /* under way: poll will call the transfer's `finished` */
    OUTCOME_RETRY,  /* nothing was done: try again after a poll */
    OUTCOME_FAILED, /* nothing was done, and this way will not work: use another */
};

enum handler_number {
    HANDLER_EAGER,
    HANDLER_START,
    HANDLER_DATA,
    HANDLER_ASK,
    HANDLER_KEY,
    HANDLER_FINISHED,
    HANDLER_CANCEL,
    HANDLER_CREDIT,
    HANDLER_LEAVE,
    HANDLER_WINDOW,
    HANDLER_TEST,
    HANDLER_COUNT,
};

/* Such a parcel is of no use to a peer that has ended, and shows no wish to go on. */
static inline bool parcel_is_expendable(enum handler_number handler)
{
    return handler == HANDLER_CREDIT || handler == HANDLER_LEAVE;
}

/* Receives a parcel. `header` is 8-byte aligned; both pointers last only for the call. It runs
 * inside poll, so it may send but must not wait. */
typedef void parcel_handler(struct peer *from, const void *header, const void *payload,
                            size_t length);

/* Indexed by handler number, and filled in by the layers above before the first poll. */
INTERNAL parcel_handler *parcel_handlers[HANDLER_COUNT];

enum {
    PARCEL_HEADER_LIMIT = 128,  /* bytes */
    PARCEL_SURE_PAYLOAD = 1024, /* every transport can carry this much in one parcel */
};

struct parcel {
    enum handler_number handler;
    const void *header;
    size_t header_length; /* a multiple of 8 */
    /* The transport takes as much of the payload as suits it, but at least `least` bytes, and sets
     * `length` to what it took. `least` is at most PARCEL_SURE_PAYLOAD. */
    size_t length, least;
    /* With no `fill`, the payload is at `payload`. Otherwise `fill` writes its first `length` bytes
     * straight into the transport's buffer. It is called at most once, and only before DONE. */
    const void *payload;
    void (*fill)(const struct parcel *parcel, void *destination);
    size_t total;         /* of the buffer that the payload is a piece of, or 0 */
    bool more_may_follow; /* the sender is not about to wait, so gathering may pay */
};

static inline void parcel_copy_payload(const struct parcel *parcel, void *destination)
{
    if (parcel->fill)
        parcel->fill(parcel, destination);
    else if (parcel->length)
        memcpy(destination, parcel->payload, parcel->length);
}

/* A transport sets this when it holds a parcel back to gather more. The application's next wait
 * then polls even if it has nothing to wait for, and clears it. */
INTERNAL atomic_bool parcels_held_back;

/* Set while the application has no use for MPI, as after MPI_Finalize. A lost peer is no fault
 * then. */
INTERNAL atomic_bool transports_resting;

enum access {
    ACCESS_LOCAL = 1, /* the local side of a put, get or atomic */
    ACCESS_REMOTE_READ = 2,
    ACCESS_REMOTE_WRITE = 4,
};

/* What a peer needs to reach a region. It travels in parcels. */
struct remote_key {
    uint64_t address; /* of the region's first byte, in its owner's memory */
    uint64_t words[6];
};

/* Memory that a transport may reach. The caller owns the struct. */
struct region {
    struct remote_key key;
    void *registration;        /* the transport's own */
    bool beats_parcels;        /* for a large message, a get from here is faster than parcels are */
    bool reachable_unattended; /* a get from here ends even while this process computes */
};

enum atomic_operation { ATOMIC_ADD, ATOMIC_SWAP, ATOMIC_COMPARE_SWAP, ATOMIC_READ };

/* One put, get or atomic, of any length. The caller keeps it in place until it has finished, which
 * for a put means that the bytes are in the target's memory. */
struct transfer {
    struct peer *peer;
    void *local; /* an atomic leaves the word's earlier value here */
    const struct region *local_region;
    const struct remote_key *key;
    uint64_t offset; /* from the start of the key's region */
    size_t length;   /* 4 or 8 for an atomic */
    enum atomic_operation operation;
    uint64_t operand, expected;
    /* Called from poll after POSTED, with no lock held but the polling lock. */
    void (*finished)(struct transfer *transfer, bool succeeded);
    uint64_t scratch[4]; /* the transport's own */
};

/* How a process may sleep without missing work. */
struct sleep_plan {
    int descriptor;      /* readable when poll has work; preset to -1 for none */
    int64_t nanoseconds; /* the longest safe sleep; a transport only lowers it */
};

struct transport {
    const char *name;
    uint8_t number;  /* marks its part of an address; never reused for another transport */
    int exclusivity; /* of those that reach a peer, the highest is used */
    int latency_nanoseconds,
        megabytes_per_second; /* typical; open may correct these and the next */
    size_t get_threshold;     /* messages from this size on are offered for a get */
    bool gets_at_once;        /* get never answers POSTED or RETRY, and ignores local_region */
    size_t registration_step; /* large messages are registered in pieces of this size */

    /* NULL when ready for peers, or why it declines. `asked` says that the user named it. */
    const char *(*open)(bool asked);
    /* First delivers what it has accepted, as far as the peers still listen. */
    void (*close)(void);
    /* Writes what a peer needs to connect, in fixed byte order, and returns its length. */
    size_t (*address)(uint8_t *address, size_t capacity);
    /* Sets peer->link and answers NULL if it reaches the peer, or says why not. The address may be
     * damaged. Setting up a connection may go on in later polls, while send answers RETRY. */
    const char *(*connect)(struct peer *peer, const uint8_t *address, size_t length);
    /* DONE or RETRY. After DONE the parcel arrives with no further call by the application. */
    enum outcome (*send)(struct peer *peer, struct parcel *parcel);
    /* Does a bounded amount of work, and says whether there was any. */
    bool (*poll)(void);
    /* False if there is work, so that the caller must poll again instead. */
    bool (*prepare_to_sleep)(struct sleep_plan *plan);

    /* For a process that may now end in any way: tells the peers that this is no fault, and says
     * whether all that it has accepted would arrive. Called until it does. */
    bool (*take_leave)(void);

    /* The rest may be NULL. Without room, send is taken to have plenty. Without the others, data
     * goes by parcels. */

    /* Sets whether the loss of a peer is a fault, as it is again once that peer sends. */
    void (*depend_on)(struct peer *peer, bool depends);
    /* Frees what peers that have ended still hold, under the polling lock. */
    void (*tidy)(bool thoroughly);
    /* Whether all that it has accepted is where its receiver's next poll will find it. Without
     * it, yes. */
    bool (*is_delivered)(void);
    /* About how many payload bytes send would take now. */
    size_t (*room)(struct peer *peer);
    /* `access` is a set of enum access. False if refused. */
    bool (*register_memory)(void *base, size_t length, unsigned access, struct region *region);
    void (*deregister_memory)(struct region *region);
    /* The receiver's word on a region that beats parcels in its owner's view. Without it, yes. */
    bool (*get_pays)(const struct remote_key *key, size_t length);
    enum outcome (*put)(struct transfer *transfer);
    enum outcome (*get)(struct transfer *transfer);
    enum outcome (*atomic)(struct transfer *transfer);
};
