/* What a network transport remembers of a process, found by its name. */
#pragma once

#include "transport/network/bytes.h"
#include "transport/peer.h"

enum { CONTACT_HOST_BYTES = 64, CONTACT_BUCKETS = 256 };

/* The first part of a transport's own record. */
struct contact {
    struct contact *next, *next_in_bucket;
    struct peer_name name;
    struct peer *peer;   /* under the polling lock; use contact_peer() */
    atomic_bool may_end; /* its loss is no fault */
    bool was_told;       /* that this process may end, and has been sent nothing since */
};

/* Contacts are only ever added, under the transport's mutex, so walking from `first` needs none.
 * All zeroes is an empty table. */
struct contacts {
    struct contact *_Atomic first;
    struct contact *buckets[CONTACT_BUCKETS];
};

/* NULL if there is none. */
struct contact *contacts_find(const struct contacts *contacts, struct peer_name name);
void contacts_add(struct contacts *contacts, struct contact *contact);

void contacts_depend_on(struct contacts *contacts, const struct peer *peer, bool depends);

/* Copies the secret of the peer's job. NULL, or why there is none. */
const char *contact_secret(struct peer *peer, uint8_t secret[static JOB_SECRET_BYTES]);

/* Writes "rank 3 on node17" for a process that told its host itself. */
void contact_describe(struct peer_name name, const char *host, char *text, size_t capacity);

static inline struct peer *contact_peer(struct contact *contact)
{
    if (UNLIKELY(!contact->peer))
        contact->peer = peer_at(peer_index_of(contact->name));
    return contact->peer;
}

static inline void contact_note_arrival(struct contact *contact, enum handler_number handler)
{
    if (!am_is_expendable(handler) || handler == HANDLER_LEAVE)
        atomic_store_explicit(&contact->may_end, handler == HANDLER_LEAVE, memory_order_relaxed);
}

static inline void contact_note_sending(struct contact *contact, enum handler_number handler)
{
    if (!am_is_expendable(handler) || handler == HANDLER_LEAVE)
        contact->was_told = handler == HANDLER_LEAVE;
}

static inline struct peer_name own_name(void)
{
    return (struct peer_name){job.id, job.rank};
}

static inline bool names_equal(struct peer_name a, struct peer_name b)
{
    return a.job == b.job && a.rank == b.rank;
}

/* False for a name that no process can have. */
static inline bool name_is_possible(struct peer_name name)
{
    return name.rank >= 0 && (name.job != job.id || name.rank < job.size);
}

enum { NAME_BYTES = 12 };

static inline void write_name(struct writer *writer, struct peer_name name)
{
    write_number(writer, name.job, 8);
    write_number(writer, (uint32_t)name.rank, 4);
}

static inline struct peer_name read_name(struct reader *reader)
{
    struct peer_name name = {.job = read_number(reader, 8)};
    name.rank = (int32_t)read_number(reader, 4);
    return name;
}
