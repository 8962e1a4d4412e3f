#include "message/matcher.h"

#include "base/allocate.h"

#include <stdlib.h>

enum { FEWEST_BUCKETS = 16 };

struct matcher *latest_matcher;

static struct matcher **buckets;
static size_t bucket_count, matcher_count;

static struct matcher **bucket_of(uint64_t context)
{
    return &buckets[(context ^ context >> 32) & (bucket_count - 1)];
}

static void insert(struct matcher *matcher)
{
    struct matcher **bucket = bucket_of(matcher->context);
    matcher->next_in_bucket = *bucket;
    *bucket = matcher;
}

static void visit_buckets(struct matcher **first, size_t count, void (*visit)(struct matcher *))
{
    /* The buckets vanish with the last matcher. */
    for (size_t i = 0; matcher_count && i < count; i++) {
        for (struct matcher *matcher = first[i], *next = NULL; matcher; matcher = next) {
            next = matcher->next_in_bucket;
            visit(matcher);
        }
    }
}

static void grow(void)
{
    struct matcher **old = buckets;
    size_t old_count = bucket_count;
    bucket_count = old_count ? 2 * old_count : FEWEST_BUCKETS;
    buckets = allocate(bucket_count, sizeof(struct matcher *));
    visit_buckets(old, old_count, insert);
    free(old);
}

struct matcher *matcher_look_up(uint64_t context)
{
    struct matcher *matcher = bucket_count ? *bucket_of(context) : NULL;
    while (matcher && matcher->context != context)
        matcher = matcher->next_in_bucket;
    if (!matcher) {
        if (matcher_count == bucket_count)
            grow();
        matcher = allocate_aligned(sizeof *matcher); /* threads may each have one in use */
        *matcher = (struct matcher){.context = context};
        insert(matcher);
        matcher_count++;
    }
    return latest_matcher = matcher;
}

void matcher_remove(struct matcher *matcher)
{
    struct matcher **place = bucket_of(matcher->context);
    while (*place != matcher)
        place = &(*place)->next_in_bucket;
    *place = matcher->next_in_bucket;
    if (latest_matcher == matcher)
        latest_matcher = NULL;
    queue_free(&matcher->receives);
    queue_free(&matcher->messages);
    free(matcher);
    if (--matcher_count == 0) {
        free(buckets);
        buckets = NULL;
        bucket_count = 0;
    }
}

void matchers_each(void (*visit)(struct matcher *matcher))
{
    visit_buckets(buckets, bucket_count, visit);
}
