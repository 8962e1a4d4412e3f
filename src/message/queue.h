/* The queues that matching searches: receives waiting for messages, and messages waiting for
 * receives. A search tries the first entry, walks a short queue, and hashes a long one. Entries are
 * hashed only when a search needs it, so traffic that matches in order never pays for that. */
#pragma once

#include "base/list.h"
#include "standard.h"

/* Messages are hashed once for each kind of receive that has sought them. Receives are hashed once,
 * with their wildcards as part of the key. */
enum queue_key { BY_BOTH, BY_TAG, BY_SOURCE, QUEUE_KEYS };

struct queue_entry {
    struct link order;
    int source, tag;
    uint64_t sequence;
    struct link chains[QUEUE_KEYS];
};

/* All zeroes is an empty queue. */
struct queue {
    struct list entries;
    uint64_t appended, removed;
    uint64_t hashed_until;       /* no entry with this sequence or a higher one is in an index */
    struct queue_index *indices; /* by enum queue_key; NULL until the queue has been long */
};

struct queue_entry *queue_search_receives(struct queue *receives, int source, int tag);
struct queue_entry *queue_search_messages(struct queue *messages, int source, int tag);
void queue_unhash(struct queue *queue, struct queue_entry *entry);
void queue_free(struct queue *queue);

/* The one test of whether a receive takes a message of its context. */
ALWAYS_INLINE bool receive_accepts(int wanted_source, int wanted_tag, int source, int tag)
{
    return (wanted_source == source || wanted_source == MPI_ANY_SOURCE) &&
           (wanted_tag == tag || wanted_tag == MPI_ANY_TAG);
}

ALWAYS_INLINE struct queue_entry *queue_first(const struct queue *queue)
{
    return (struct queue_entry *)queue->entries.first;
}

ALWAYS_INLINE void queue_append(struct queue *queue, struct queue_entry *entry)
{
    entry->sequence = queue->appended++;
    list_append(&queue->entries, &entry->order);
}

ALWAYS_INLINE void queue_remove(struct queue *queue, struct queue_entry *entry)
{
    if (UNLIKELY(entry->sequence < queue->hashed_until))
        queue_unhash(queue, entry);
    queue->removed++;
    list_remove(&queue->entries, &entry->order);
}

/* Removes the `count` entries before `rest`, none of which is hashed. */
ALWAYS_INLINE void queue_remove_until(struct queue *queue, struct queue_entry *rest, int count)
{
    queue->removed += (uint64_t)count;
    queue->entries.first = (struct link *)rest;
    *(rest ? &rest->order.previous : &queue->entries.last) = NULL;
}

/* The earliest receive that accepts a message from `source` with `tag`. */
ALWAYS_INLINE struct queue_entry *queue_find_receive(struct queue *receives, int source, int tag)
{
    struct queue_entry *first = queue_first(receives);
    if (!first || LIKELY(receive_accepts(first->source, first->tag, source, tag)))
        return first;
    return queue_search_receives(receives, source, tag);
}

/* The earliest message that a receive for `source` and `tag` accepts. */
ALWAYS_INLINE struct queue_entry *queue_find_message(struct queue *messages, int source, int tag)
{
    struct queue_entry *first = queue_first(messages);
    if (!first || receive_accepts(source, tag, first->source, first->tag))
        return first;
    return queue_search_messages(messages, source, tag);
}
