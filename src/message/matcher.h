/* The two queues of one context, and the table that finds them for an arriving message. */
#pragma once

#include "base/lock.h"
#include "message/queue.h"

struct matcher {
    struct lock lock; /* after the polling lock and before a peer's */
    bool has_failed;  /* nothing matches then: a failed receive's message must go to no other */
    const struct team *team; /* NULL while messages wait for a team yet to be made, or long gone */
    uint64_t context;
    struct queue receives, messages;
    struct matcher *next_in_bucket;

    /* failure.c's own. */
    bool is_troubled, was_revoked;
    struct link troubled;
    uint64_t receives_swept, messages_swept;
};

/* Under the matcher's lock. */
ALWAYS_INLINE struct queue_entry *matcher_find_message(struct matcher *matcher, int rank, int tag)
{
    struct queue_entry *message = queue_find_message(&matcher->messages, rank, tag);
    return message && UNLIKELY(matcher->has_failed) ? NULL : message;
}

/* These need the polling lock. */

INTERNAL struct matcher *latest_matcher;

struct matcher *matcher_look_up(uint64_t context);

ALWAYS_INLINE struct matcher *matcher_of(uint64_t context)
{
    struct matcher *latest = latest_matcher;
    return LIKELY(latest && latest->context == context) ? latest : matcher_look_up(context);
}

void matcher_remove(struct matcher *matcher);

/* Visits every matcher. `visit` may remove the one that it is given. */
void matchers_each(void (*visit)(struct matcher *matcher));
