/* The parts of the ofi transport, and what they share.
 *
 * A rail is one NIC's reliable endpoint. Every operation on it needs a slot, and its completion
 * queue has room for all its slots, so neither that queue nor the NIC's can overrun. Active
 * messages to a peer take one rail; the pieces of a put or get take whichever has the least under
 * way.
 *
 * Everything here, and every call of libfabric, is under ofi.mutex. Handlers run outside it. */
#pragma once

#include "transport/network/service_thread.h"
#include "transport/ofi/library.h"
#include "transport/ofi/ofi.h"
#include "transport/ofi/wire.h"

#include <rdma/fi_domain.h>

enum {
    SMALL_MESSAGE = 512,
    LARGE_MESSAGE = 16 << 10, /* providers send this much without asking the receiver */
};

/* Also the tag of the messages that a receiving slot takes. */
enum slot_kind { SLOT_SMALL, SLOT_LARGE, SLOT_OUTGOING, SLOT_KINDS };

/* A token for one operation, with its registered buffer. */
struct slot {
    struct fi_context2 context; /* the provider's, and first, since completions point to it */
    struct link link;
    struct nic *nic; /* NULL for a copy on the heap */
    enum slot_kind kind;
    uint8_t *bytes;
    size_t length;
    struct dialogue *dialogue;
    struct ofi_header envelope; /* of a message received */
    struct transfer *transfer;  /* of which this is a piece */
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
    size_t bytes_under_way; /* in puts and gets */
};

/* Everything between this process and one peer. */
struct dialogue {
    struct contact contact;
    char description[2 * CONTACT_HOST_BYTES];
    uint64_t pass_in, pass_out;

    bool is_addressed; /* the next four are set */
    struct ofi_address address;
    int partners[OFI_RAIL_LIMIT];
    fi_addr_t addresses[OFI_RAIL_LIMIT];
    int home; /* the rail for messages */

    uint32_t next_out, next_in;
    struct list early;   /* slots that overtook an earlier message, by number */
    struct list backlog; /* copies of active messages that the provider refused, in order */
    int backlog_count, sends_under_way;
    bool has_greeted;
    bool is_abandoned; /* dismissed only until it greets */
    bool owed_greeting, owed_goodbye, owed_farewell;
    bool departed;  /* it said goodbye */
    bool dismissed; /* it said farewell */
    int silent_checks;
    int error; /* libfabric's, from the first send that failed */
    int64_t error_at;
};

struct ofi {
    pthread_mutex_t mutex;
    struct nic nics[OFI_RAIL_LIMIT];
    struct ofi_address address; /* whose count is that of the rails */
    char host[CONTACT_HOST_BYTES];
    struct contacts dialogues;

    struct list arrived;   /* slots, in order, for their handlers */
    struct list waiting;   /* transfers with pieces left to post */
    struct list finished;  /* transfers, for their callers */
    bool has_debts;        /* some peer is owed a message */
    bool provider_refused; /* it was busy, and no event may tell when it no longer is */
    bool closing;

    int bells, bell; /* the rails' descriptors, and the service thread's news for a sleeper */
    bool bell_rang;
    atomic_bool was_polled;
    struct service_thread service_thread;
    pid_t opener; /* tells the process that has the service thread from a fork of it */
};

INTERNAL struct ofi ofi;

static inline struct dialogue *dialogue_of(struct contact *contact)
{
    return (struct dialogue *)contact;
}

#define FOR_EACH_DIALOGUE(dialogue)                                                   \
    for (struct dialogue * (dialogue) = dialogue_of(ofi.dialogues.first); (dialogue); \
         (dialogue) = dialogue_of((dialogue)->contact.next))

#define FOR_EACH_NIC(nic) \
    for (struct nic * (nic) = ofi.nics; (nic) < ofi.nics + ofi.address.count; (nic)++)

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

struct slot *slot_copy(const struct slot *slot);
void slot_give_back(struct slot *slot);
/* Reposts receives, and takes completions. The service thread copies what arrives, so that the
 * buffers go back while the application computes. Says whether there were any. */
bool completions_take(bool by_service_thread);
/* Runs the handlers of what has arrived or finished, with the mutex released meanwhile. */
bool completions_announce(void);
void slots_discard(struct list *slots);

/* dialogue.c */

/* Makes the record if there is none. */
struct dialogue *dialogue_named(struct peer_name name);
const char *dialogue_set_address(struct dialogue *dialogue, const uint8_t *bytes, size_t length,
                                 bool same_host);
void dialogue_hear_greeting(struct dialogue *dialogue, const uint8_t *bytes, size_t length);
void dialogue_note_error(struct dialogue *dialogue, int error);
enum outcome dialogue_send(struct dialogue *dialogue, struct active_message *am);
void dialogues_pay_debts(void);
/* Sends heartbeats and ends the job if a peer is lost. */
enum { OFI_CHECKS_PER_TIMEOUT = 16 };
void dialogues_check(void);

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
void transfer_announce(struct link *link);
