/* Messages that wait for their receive, and the probes that look for them. */
#include "message/receive.h"

#include "base/allocate.h"
#include "base/counters.h"
#include "message/failure.h"

#include <stdlib.h>

/* A message and its bytes take one item from a pool; sizes double from pool to pool. Pools round up
 * and never shrink, so what does not fit in a small budget comes from the heap. */
enum { POOL_COUNT = 6, SMALLEST_ITEM = 256, POOL_BUDGET = 320 << 10 };

static struct pool pools[POOL_COUNT];
static atomic_int taken[POOL_COUNT];

static size_t item_size(int pool)
{
    return ((size_t)SMALLEST_ITEM << pool) - sizeof(struct pool_trailer);
}

static void destroy(struct object *object)
{
    free(object);
}

static struct message *new_message(size_t size)
{
    int pool = 0;
    while (pool < POOL_COUNT && item_size(pool) < size)
        pool++;
    struct message *message = NULL;
    if (pool < POOL_COUNT &&
        atomic_load_explicit(&taken[pool], memory_order_relaxed) * item_size(pool) < POOL_BUDGET) {
        shared_count_add(&taken[pool], 1);
        message = pool_take(&pools[pool], item_size(pool));
    } else {
        pool = POOL_COUNT;
        message = allocate_bytes(size);
        message->object = (struct object){.destroy = destroy};
    }
    message->pool = pool;
    return message;
}

struct message *unexpected_add(struct matcher *matcher, struct peer *from,
                               const struct envelope *envelope, int64_t bytes, int64_t held_bytes)
{
    struct message *message = new_message(sizeof *message + (size_t)held_bytes);
    message->from = from;
    message->bytes = bytes;
    message->arrival = NULL;
    message->entry.source = envelope->source;
    message->entry.tag = envelope->tag;
    queue_append(&matcher->messages, &message->entry);
    counter_add(&counters.messages_unexpected, 1);
    return message;
}

void unexpected_free(struct message *message)
{
    if (message->pool == POOL_COUNT) {
        object_destroy(&message->object);
        return;
    }
    shared_count_add(&taken[message->pool], -1);
    message->object.kind = OBJECT_FREED; /* it keeps its handle number for the next */
    pool_give_back(message, item_size(message->pool));
}

void unexpected_clear_pools(void)
{
    for (int pool = 0; pool < POOL_COUNT; pool++)
        pool_clear(&pools[pool]);
}

void unexpected_deliver(struct message *message, struct receive *receive)
{
    receive_note_match(receive, message->entry.source, message->entry.tag, message->bytes);
    if (message->arrival) {
        arrival_adopt(message, receive);
    } else {
        receive_write(receive, 0, message->held, message->bytes, COPY_PLAIN);
        pooled_request_complete(&receive->request);
        credit_return(message->from, message->bytes);
    }
    unexpected_free(message);
}

/* With `claimed`, the message leaves its queue. */
static NEVER_INLINE bool look(int rank, int tag, struct team *team, struct message **claimed,
                              struct status *status)
{
    if (rank == MPI_PROC_NULL) {
        status_set(status, MPI_PROC_NULL, MPI_ANY_TAG, 0);
        if (claimed)
            *claimed = (struct message *)first_numbered[NUMBER_MPI_MESSAGE_NO_PROC];
        return true;
    }
    struct matcher *matcher = team->matcher;
    lock_acquire(&matcher->lock);
    struct queue_entry *entry = matcher_find_message(matcher, rank, tag);
    if (entry) {
        struct message *message = CONTAINER_OF(entry, struct message, entry);
        status_set(status, entry->source, entry->tag, message->bytes);
        if (claimed) {
            queue_remove(&matcher->messages, entry);
            message->object.kind = OBJECT_MESSAGE;
            message->team = team;
            if (team->owner)
                object_retain(team->owner);
            *claimed = message;
        }
    }
    lock_release(&matcher->lock);
    return entry;
}

int message_claim(int rank, int tag, struct team *team, struct message **message,
                  struct status *status)
{
    struct need need = need_of(NEED_MESSAGE, team, rank, tag);
    progress_breathe();
    return PROGRESS_UNTIL(look(rank, tag, team, message, status), &(struct wait){.need = &need});
}

ALWAYS_INLINE bool may_hold_messages(const struct matcher *matcher)
{
    if (UNLIKELY(!biased_try()))
        return true;
    bool holds = queue_first(&matcher->messages);
    biased_end();
    return holds;
}

ALWAYS_INLINE int try_claim(int rank, int tag, struct team *team, int *flag,
                            struct message **message, struct status *status)
{
    if (message)
        *message = NULL;
    *flag = (rank == MPI_PROC_NULL || may_hold_messages(team->matcher)) &&
            look(rank, tag, team, message, status);
    if (*flag)
        progress_breathe();
    else if (progress_poll_politely())
        *flag = look(rank, tag, team, message, status);
    if (!*flag && UNLIKELY(failures_exist()))
        return team_source_failure(team, need_of(NEED_MESSAGE, team, rank, tag).peer);
    return MPI_SUCCESS;
}

int message_try_claim(int rank, int tag, struct team *team, int *flag, struct message **message,
                      struct status *status)
{
    return try_claim(rank, tag, team, flag, message, status);
}

int message_probe(int rank, int tag, struct team *team, struct status *status)
{
    return message_claim(rank, tag, team, NULL, status);
}

int message_try_probe(int rank, int tag, struct team *team, int *flag, struct status *status)
{
    return try_claim(rank, tag, team, flag, NULL, status);
}
