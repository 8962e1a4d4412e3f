/* What ofi, ucx and portals4 share. Each is a driver that moves packets reliably, in any order, and
 * may tell nothing of a peer that falls silent. On that this builds active messages in order,
 * proofs, heartbeats, receipts and goodbyes.
 *
 * Everything in a network, and every call of its driver, is under its lock. Handlers run outside
 * it. */
#pragma once

#include "transport/network/pace.h"
#include "transport/network/packet.h"
#include "transport/network/service_thread.h"

/* Everything between this process and one peer. It starts the driver's own record, and is made on
 * first contact. */
struct dialogue {
    struct contact contact;
    struct network *network;
    uint64_t pass_in, pass_out;
    uint32_t place, place_there;
    uint32_t sent, received; /* packets of active messages */

    struct list unsent; /* packets, in order; the last may still grow */
    size_t unsent_bytes;
    struct list early; /* packets that overtook another, by number */
    unsigned burst, burst_poll;
    int64_t burst_at, left_at;

    bool is_linked;   /* the driver has its address */
    bool is_chosen;   /* as this process's way to the peer */
    bool is_useless;  /* it is over before it has carried anything, and that is no fault */
    bool has_greeted; /* so place_there is known */
    bool is_over;     /* it has ended or is lost, for good: nothing is sent or heard any more */

    /* Notices. */
    struct link debt; /* among network->debtors */
    bool is_debtor, owes_heartbeat, owes_question, owes_answer, owes_cut;
    bool said_goodbye, heard_goodbye;
    uint32_t confirmed, asked; /* counts of packets sent, as its receipts say and as last asked */
    uint32_t answer_at;        /* the count of packets received that an answer waits for */

    int silent_checks;
    const char *error; /* the driver's first */
    int64_t error_at;
    char host[CONTACT_HOST_BYTES];
};

enum readiness {
    READY_TO_SLEEP, /* its descriptors will tell of the next event */
    READY_BUT_BLIND,
    NOT_READY,
};

struct driver {
    size_t dialogue_size;
    size_t (*address)(uint8_t *address, size_t capacity);
    /* NULL if it reaches that address, which may be damaged, or why not. */
    const char *(*link)(struct dialogue *dialogue, const uint8_t *address, size_t length,
                        bool same_host);
    /* Undoes link, and fails the peer's transfers. */
    void (*cut)(struct dialogue *dialogue);
    /* Writes where the peer was sought, for messages. */
    void (*describe)(const struct dialogue *dialogue, char *text, size_t capacity);
    /* Sends the two parts as one packet, and has no more use for them. False if it must wait. */
    bool (*post)(struct dialogue *dialogue, const void *head, size_t head_length, const void *body,
                 size_t body_length);
    /* Takes a bounded number of events, and says whether there were any. */
    bool (*drive)(void);
    enum readiness (*prepare_to_sleep)(void);
    /* Whether what it has accepted has left this process. */
    bool (*is_drained)(void);
};

enum { NETWORK_DESCRIPTOR_LIMIT = 4 };

struct network {
    /* The driver sets these before network_start(). */
    const struct driver *driver;
    struct transport *transport;
    _Atomic int64_t *byte_counter;
    size_t packet_limit; /* at least LEAST_PACKET_LIMIT */
    int descriptors[NETWORK_DESCRIPTOR_LIMIT], descriptor_count;

    atomic_bool is_locked;
    atomic_int contenders;
    struct contacts contacts;
    struct dialogue **dialogues; /* by place */
    uint32_t dialogue_count;

    struct list debtors;          /* dialogues with something to send */
    struct list arrived, notices; /* packets, in order */
    struct list finished;         /* transfers, for their callers */
    int transfers_under_way;
    uint8_t *aligned; /* room for an active message that arrives at an odd address */
    size_t aligned_size;

    bool is_driving; /* which the lock does not tell, since it is open while a handler runs */
    bool may_announce, has_announced;
    bool was_refused; /* by the driver, and no event may tell when it has room again */
    bool has_errors, is_closing;
    unsigned polls, slept_at, checks;
    struct pace pace;
    atomic_bool has_debtors, was_polled;

    int bell, bells; /* the service thread's news for a sleeper, and all that it sleeps on */
    bool bell_rang, bells_have_descriptors;
    struct service_thread service_thread;
    bool is_dozing, had_debtors; /* the service thread's pace */
    pid_t opener;                /* tells the process that has the service thread from a fork */
    struct link started;
    char host[CONTACT_HOST_BYTES];
};

enum { LEAST_PACKET_LIMIT = 8000 }; /* fits the 8 KiB buffers of UCX */
_Static_assert(sizeof(struct notice) + JOB_ADDRESS_LIMIT <= LEAST_PACKET_LIMIT, "a greeting fits");

/* The lock is never biased, since the service thread takes it too. It costs one atomic operation:
 * nobody wakes a waiter, who yields and then naps. */
ALWAYS_INLINE bool network_try_lock(struct network *network)
{
    return !atomic_exchange_explicit(&network->is_locked, true, memory_order_acquire);
}

COLD void network_contend(struct network *network);

ALWAYS_INLINE void network_lock(struct network *network)
{
    if (UNLIKELY(!network_try_lock(network)))
        network_contend(network);
}

ALWAYS_INLINE void network_unlock(struct network *network)
{
    atomic_store_explicit(&network->is_locked, false, memory_order_release);
}

#define FOR_EACH_DIALOGUE(dialogue, network)                                                      \
    for (struct dialogue * (dialogue) = (struct dialogue *)(network)->contacts.first; (dialogue); \
         (dialogue) = (struct dialogue *)(dialogue)->contact.next)

/* For a transport's open. Without the lock. */
void network_start(struct network *network);
/* For its close. The first says goodbye and cuts every link; the second follows the driver's end.
 */
void network_stop(struct network *network);
void network_free(struct network *network);

/* For a driver's drive: hands over a packet, which need last only for the call. The lock may be
 * open meanwhile, but only to this thread. */
void network_receive(struct network *network, const void *bytes, size_t length);

/* NULL for a stranger, and for a peer that is over. */
static inline struct dialogue *network_sender(const struct network *network,
                                              const struct packet_header *header)
{
    struct dialogue *dialogue =
        header->place < network->dialogue_count ? network->dialogues[header->place] : NULL;
    return dialogue && header->pass == dialogue->pass_in && !dialogue->is_over ? dialogue : NULL;
}

/* The peer is lost, unless it was free to end. `error` is kept. */
void dialogue_fail(struct dialogue *dialogue, const char *error);

enum rdma_verb { VERB_PUT, VERB_GET, VERB_ATOMIC };

/* What a transfer's scratch holds. */
struct __attribute__((may_alias)) transfer_state {
    struct link link; /* the driver's, until the last piece has ended */
    union {
        size_t posted;
        void *key;
    };
    int pieces; /* under way */
    uint8_t verb;
    bool failed;
    uint8_t unread; /* for ofi: one more than the rail of a piece to be read back, or 0 */
};

static inline struct transfer_state *transfer_state(struct transfer *transfer)
{
    _Static_assert(sizeof(struct transfer_state) <= sizeof transfer->scratch, "it must fit");
    return (struct transfer_state *)transfer->scratch;
}

static inline struct transfer *transfer_of(struct link *link)
{
    return link ? CONTAINER_OF(link, struct transfer, scratch) : NULL;
}

/* A transfer starts with one piece, which the driver ends when it has posted the others. */
static inline void transfer_begin(struct network *network, struct transfer *transfer,
                                  enum rdma_verb verb)
{
    *transfer_state(transfer) = (struct transfer_state){.pieces = 1, .verb = verb};
    network->transfers_under_way++;
}

static inline void transfer_end_piece(struct network *network, struct transfer *transfer,
                                      bool succeeded)
{
    struct transfer_state *state = transfer_state(transfer);
    state->failed |= !succeeded;
    if (--state->pieces)
        return;
    network->transfers_under_way--;
    list_append(&network->finished, &state->link);
}

/* An atomic's operand, as a word of its width. */
static inline void store_word(void *place, uint64_t value, size_t width)
{
    uint32_t narrow = (uint32_t)value;
    memcpy(place, width == 4 ? (void *)&narrow : (void *)&value, width);
}

/* The functions of struct transport. They take the lock themselves. */
const char *network_connect(struct network *network, struct peer *peer, const uint8_t *address,
                            size_t length);
enum outcome network_send(struct peer *peer, struct active_message *am);
bool network_send_short(struct peer *peer, struct short_header header, const void *payload,
                        size_t length, bool more_may_follow);
size_t network_room(struct peer *peer);
bool network_has_answered(struct peer *peer);
void network_abandon(struct peer *peer);
void network_drop(struct network *network, struct peer *peer);
bool network_poll(struct network *network);
bool network_prepare_to_sleep(struct network *network, struct sleep_plan *plan);
bool network_take_leave(struct network *network);
void network_depend_on(struct network *network, struct peer *peer, bool depends);
bool network_is_delivered(struct network *network);

/* Binds those to one network, for NETWORK_FUNCTIONS in its struct transport. */
#define NETWORK_BIND(network)                                                                  \
    static const char *bound_connect(struct peer *peer, const uint8_t *address, size_t length) \
    {                                                                                          \
        return network_connect(network, peer, address, length);                                \
    }                                                                                          \
    static bool bound_poll(void)                                                               \
    {                                                                                          \
        return network_poll(network);                                                          \
    }                                                                                          \
    static bool bound_prepare_to_sleep(struct sleep_plan *plan)                                \
    {                                                                                          \
        return network_prepare_to_sleep(network, plan);                                        \
    }                                                                                          \
    static bool bound_take_leave(void)                                                         \
    {                                                                                          \
        return network_take_leave(network);                                                    \
    }                                                                                          \
    static void bound_depend_on(struct peer *peer, bool depends)                               \
    {                                                                                          \
        network_depend_on(network, peer, depends);                                             \
    }                                                                                          \
    static void bound_drop(struct peer *peer)                                                  \
    {                                                                                          \
        network_drop(network, peer);                                                           \
    }                                                                                          \
    static bool bound_is_delivered(void)                                                       \
    {                                                                                          \
        return network_is_delivered(network);                                                  \
    }

#define NETWORK_FUNCTIONS                                                                 \
    .connect = bound_connect, .send = network_send, .send_short = network_send_short,     \
    .room = network_room,                                                                 \
    .poller = {.poll = bound_poll, .prepare_to_sleep = bound_prepare_to_sleep},           \
    .take_leave = bound_take_leave, .depend_on = bound_depend_on,                         \
    .has_answered = network_has_answered, .abandon = network_abandon, .drop = bound_drop, \
    .is_delivered = bound_is_delivered
