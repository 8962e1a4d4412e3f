/* What a transport is: a way to move bytes to another process. It knows nothing of MPI.
 *
 * Order: active messages from one process to another reach their handlers in the order sent, whole
 * and once. Puts, gets and atomics have no order, among themselves or with active messages.
 *
 * Direction: each process picks its own way to each peer, so an active message may arrive by any
 * open transport, and from a peer that this process has not yet connected to.
 *
 * Pressure: no call waits. One that lacks a resource answers RETRY, and has then done nothing.
 *
 * Failure: a lost peer or link goes to loss.h.
 *
 * Threads: connect, send and room run under the peer's lock. poll and prepare_to_sleep run under
 * the one polling lock, and handlers that poll calls may send. Anything else may come from any
 * thread. The order of locks is polling, then peer, then a transport's own. */
#pragma once

#include "hardware/copy.h"
#include "progress/endpoint.h"

struct device_range;
struct fastbox_reader;
struct fastbox_writer;
struct peer;

enum outcome {
    OUTCOME_DONE,   /* finished: the caller's memory is its own again */
    OUTCOME_POSTED, /* under way: poll will call the transfer's `finished` */
    OUTCOME_RETRY,  /* nothing was done: try again after a poll */
    OUTCOME_FAILED, /* nothing was done, and this way will not work: use another */
};

enum handler_number {
    HANDLER_EAGER,
    HANDLER_RTS,
    HANDLER_DATA,
    HANDLER_CTS,
    HANDLER_KEY,
    HANDLER_FIN,
    HANDLER_CANCEL,
    HANDLER_CREDIT,
    HANDLER_LEAVE,
    HANDLER_WINDOW,
    HANDLER_DEVICE,
    HANDLER_TEST,
    HANDLER_NEWS,
    HANDLER_AGREEMENT,
    HANDLER_TURN,
    HANDLER_COUNT,
};

/* Such an active message is of no use to a peer that has ended, and shows no wish to go on. */
static inline bool am_is_expendable(enum handler_number handler)
{
    return handler == HANDLER_CREDIT || handler == HANDLER_TURN || handler == HANDLER_LEAVE;
}

struct payload {
    const void *bytes;
    uint32_t length;
    enum copy_hint hint; /* for whoever reads all of it at once */
};

/* Receives an active message. `header` is 8-byte aligned; both it and the payload last only for the
 * call. It runs inside poll, so it may send but must not wait. */
typedef void am_handler(struct peer *from, const void *header, struct payload payload);

/* Indexed by handler number, and filled in by the layers above before the first poll. */
INTERNAL am_handler *am_handlers[HANDLER_COUNT];

enum {
    AM_HEADER_LIMIT = 128,  /* bytes */
    AM_SURE_PAYLOAD = 1024, /* every transport can carry this much in one active message */
};

struct active_message {
    enum handler_number handler;
    const void *header;
    size_t header_length; /* a multiple of 8 */
    /* The transport takes as much of the payload as suits it, but at least `least` bytes, and sets
     * `length` to what it took. `least` is at most AM_SURE_PAYLOAD. */
    size_t length, least;
    /* With no `fill`, the payload is at `payload`. Otherwise `fill` writes its first `length` bytes
     * straight into the transport's buffer. It is called at most once, and only before DONE. */
    const void *payload;
    void (*fill)(const struct active_message *am, void *destination);
    size_t total;         /* of the buffer that the payload is a piece of, or 0 */
    bool is_pipelined;    /* its receiver is waiting for it, so running far ahead gains nothing */
    bool more_may_follow; /* the sender is not about to wait, so gathering may pay */
};

static inline void am_copy_payload(const struct active_message *am, void *destination,
                                   enum copy_hint hint)
{
    if (am->fill)
        am->fill(am, destination);
    else
        copy_bytes(destination, am->payload, am->length, hint);
}

/* Of an active message for HANDLER_EAGER. It travels in two registers. */
struct short_header {
    uint64_t words[2];
};

enum { SHORT_PAYLOAD = 256 };

enum access {
    ACCESS_LOCAL = 1, /* the local side of a put, get or atomic */
    ACCESS_REMOTE_READ = 2,
    ACCESS_REMOTE_WRITE = 4,
};

/* What a peer needs to reach a region. It travels in active messages. */
struct remote_key {
    uint64_t address; /* of the region's first byte, in its owner's memory */
    uint64_t words[6];
};

/* Memory that a transport may reach. The caller owns the struct. */
struct region {
    struct remote_key key;
    void *registration; /* the transport's own */
    bool
        beats_copying; /* for a large message, a get from here is faster than active messages are */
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

struct transport {
    const char *name;
    uint8_t number;       /* marks its part of an address; never reused for another transport */
    int exclusivity;      /* of those that reach a peer, the highest is used */
    size_t whole_payload; /* send also accepts a `least` up to this, if it is more than is sure */
    size_t get_threshold; /* messages from this size on are offered for a get */
    bool gets_at_once;    /* get never answers POSTED or RETRY, and ignores local_region */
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
    /* DONE or RETRY. After DONE the active message arrives with no further call by the application.
     */
    enum outcome (*send)(struct peer *peer, struct active_message *am);
    struct poller poller;
    /* For a process that may now end in any way: tells the peers that this is no fault, and says
     * whether all that it has accepted would arrive. Called until it does. */
    bool (*take_leave)(void);

    /* The rest may be NULL. Without room, send is taken to have plenty. Without the others, data
     * goes by active messages. */

    /* A quicker send, for a caller with the bias and at most SHORT_PAYLOAD bytes. False if it has
     * done nothing. */
    bool (*send_short)(struct peer *peer, struct short_header header, const void *payload,
                       size_t length, bool more_may_follow);
    /* For a network that cannot tell from an address whether it reaches a peer: whether the peer
     * has been heard since connect. If it never is, abandon forgets it until it does call. */
    bool (*has_answered)(struct peer *peer);
    void (*abandon)(struct peer *peer);
    /* The devices that it has opened, for weft-info. */
    const char *(*describe)(void);
    /* Sets whether the loss of a peer is a fault, as it is again once that peer sends. */
    void (*depend_on)(struct peer *peer, bool depends);
    /* For a job that survives: gives up a peer that it may never have met, under the polling lock
     * but outside poll. It first hands on what has arrived. From then on send discards, new
     * transfers fail, posted ones finish in vain, and nothing waits for that peer. */
    void (*drop)(struct peer *peer);
    /* Sees to it that the end of a connected peer is reported. Without it, a link does that. */
    void (*watch)(struct peer *peer);
    /* Frees what peers that have ended still hold, under the polling lock. */
    void (*tidy)(bool thoroughly);
    /* Whether all that it has accepted is where its receiver's next poll will find it. Without
     * it, yes. */
    bool (*is_delivered)(void);
    /* Whether a get from any memory would now be faster than active messages. `exchanged` is about
     * how many bytes go each way at once, or 0. Without it, only a region's beats_copying says. */
    bool (*prefers_get)(size_t length, size_t exchanged);
    /* Gives the sender a further fast box to a peer, for good, and returns its number or 0. The
     * peer opens that number for reading. Neither the transport nor its order knows more of it. */
    int (*add_fastbox)(struct peer *peer, struct fastbox_writer *writer);
    void (*read_fastbox)(struct peer *peer, int number, struct fastbox_reader *reader);
    /* About how many payload bytes send would take now. */
    size_t (*room)(struct peer *peer);
    /* `access` is a set of enum access. False if refused. */
    bool (*register_memory)(void *base, size_t length, unsigned access, struct region *region);
    /* The same for either side of a get between GPUs. */
    bool (*register_device_memory)(const struct device_range *range, struct region *region);
    void (*deregister_memory)(struct region *region);
    enum outcome (*put)(struct transfer *transfer);
    enum outcome (*get)(struct transfer *transfer);
    enum outcome (*atomic)(struct transfer *transfer);
};
