#include "message/queue.h"

#include "base/allocate.h"

#include <stdlib.h>

enum { LONGEST_WALK = 8, FEWEST_BUCKETS = 64, MOST_IDLE_BUCKETS = 8192 };

/* Each bucket keeps its entries in queue order, so the first with a key is the earliest. */
struct queue_index {
    struct list *buckets;
    uint64_t mask;
    uint64_t hashed_until; /* the entries with a lower sequence are in it */
    uint64_t wildcards;    /* how many of those have one */
};

static uint64_t key_of(enum queue_key by, int source, int tag)
{
    return (uint64_t)(uint32_t)(by == BY_TAG ? 0 : source) << 32 |
           (uint32_t)(by == BY_SOURCE ? 0 : tag);
}

static struct list *bucket_of(const struct queue_index *index, uint64_t key)
{
    uint64_t mixed = key * 0x9e3779b97f4a7c15U;
    return &index->buckets[(mixed >> 32 ^ mixed >> 48) & index->mask];
}

static bool has_wildcard(const struct queue_entry *entry)
{
    return entry->source == MPI_ANY_SOURCE || entry->tag == MPI_ANY_TAG;
}

static uint64_t length_of(const struct queue *queue)
{
    return queue->appended - queue->removed;
}

static void make_room(struct queue_index *index, uint64_t length)
{
    uint64_t count = FEWEST_BUCKETS;
    while (count < 2 * length)
        count *= 2;
    free(index->buckets);
    *index =
        (struct queue_index){.buckets = allocate(count, sizeof(struct list)), .mask = count - 1};
}

static struct queue_index *current_index(struct queue *queue, enum queue_key by)
{
    if (!queue->indices)
        queue->indices = allocate(QUEUE_KEYS, sizeof *queue->indices);
    struct queue_index *index = &queue->indices[by];
    if (index->hashed_until == queue->appended)
        return index;
    if (length_of(queue) > index->mask)
        make_room(index, length_of(queue));

    struct link *link = NULL;
    for (struct link *earlier = queue->entries.last;
         earlier && ((struct queue_entry *)earlier)->sequence >= index->hashed_until;
         earlier = earlier->previous)
        link = earlier;
    for (; link; link = link->next) {
        struct queue_entry *entry = (struct queue_entry *)link;
        list_append(bucket_of(index, key_of(by, entry->source, entry->tag)), &entry->chains[by]);
        index->wildcards += has_wildcard(entry);
    }
    queue->hashed_until = index->hashed_until = queue->appended;
    return index;
}

static struct queue_entry *look_up(const struct queue_index *index, enum queue_key by, int source,
                                   int tag)
{
    uint64_t key = key_of(by, source, tag);
    LIST_FOR_EACH (link, bucket_of(index, key)) {
        struct queue_entry *entry = CONTAINER_OF(link - by, struct queue_entry, chains);
        if (key_of(by, entry->source, entry->tag) == key)
            return entry;
    }
    return NULL;
}

void queue_unhash(struct queue *queue, struct queue_entry *entry)
{
    for (enum queue_key by = BY_BOTH; by < QUEUE_KEYS; by++) {
        struct queue_index *index = &queue->indices[by];
        if (entry->sequence >= index->hashed_until)
            continue;
        list_remove(bucket_of(index, key_of(by, entry->source, entry->tag)), &entry->chains[by]);
        index->wildcards -= has_wildcard(entry);
        if (length_of(queue) == 1 && index->mask >= MOST_IDLE_BUCKETS) {
            free(index->buckets);
            *index = (struct queue_index){0};
        }
    }
}

static struct queue_entry *earlier_of(struct queue_entry *a, struct queue_entry *b)
{
    return !b || (a && a->sequence < b->sequence) ? a : b;
}

struct queue_entry *queue_search_receives(struct queue *receives, int source, int tag)
{
    if (length_of(receives) <= LONGEST_WALK) {
        struct queue_entry *entry = queue_first(receives);
        while (entry && !receive_accepts(entry->source, entry->tag, source, tag))
            entry = (struct queue_entry *)entry->order.next;
        return entry;
    }
    const struct queue_index *index = current_index(receives, BY_BOTH);
    struct queue_entry *found = look_up(index, BY_BOTH, source, tag);
    if (index->wildcards) {
        found = earlier_of(found, look_up(index, BY_BOTH, MPI_ANY_SOURCE, tag));
        found = earlier_of(found, look_up(index, BY_BOTH, source, MPI_ANY_TAG));
        found = earlier_of(found, look_up(index, BY_BOTH, MPI_ANY_SOURCE, MPI_ANY_TAG));
    }
    return found;
}

struct queue_entry *queue_search_messages(struct queue *messages, int source, int tag)
{
    if (length_of(messages) <= LONGEST_WALK || (source == MPI_ANY_SOURCE && tag == MPI_ANY_TAG)) {
        struct queue_entry *entry = queue_first(messages);
        while (entry && !receive_accepts(source, tag, entry->source, entry->tag))
            entry = (struct queue_entry *)entry->order.next;
        return entry;
    }
    enum queue_key by = BY_BOTH;
    if (source == MPI_ANY_SOURCE)
        by = BY_TAG;
    else if (tag == MPI_ANY_TAG)
        by = BY_SOURCE;
    return look_up(current_index(messages, by), by, source, tag);
}

void queue_free(struct queue *queue)
{
    for (int by = 0; queue->indices && by < QUEUE_KEYS; by++)
        free(queue->indices[by].buckets);
    free(queue->indices);
}
