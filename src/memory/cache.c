/* All state is under watch_mutex, so entries are allocated, created and destroyed outside it: an
 * entry that ends is put on the retired list, and the next ordinary caller destroys it. */
#include "memory/cache.h"

#include "base/allocate.h"
#include "base/counters.h"
#include "base/hash.h"
#include "base/settings.h"
#include "memory/shareable.h"
#include "memory/watch.h"

#include <stdlib.h>
#include <unistd.h>

enum {
    OWN_SPACE = 0,
    TREES = 256,
    IDLE_ENTRY_LIMIT = 8192, /* each may cost two of the kernel's 65,530 mappings a process */
};

static struct interval *trees[TREES];
static struct list idle; /* least recently used first */
static struct list retired;
static int64_t idle_bytes, idle_entries;

static struct interval **tree_of(uint64_t space)
{
    return &trees[space == OWN_SPACE ? 0 : 1 + hash_mix(0, space) % (TREES - 1)];
}

static struct cache_entry *next_entry(uint64_t space, uintptr_t start, uintptr_t end,
                                      const struct cache_entry *previous)
{
    return (struct cache_entry *)interval_next(*tree_of(space), start, end,
                                               (const struct interval *)previous);
}

/* The next finished entry that overlaps `wanted` and is of its kind. */
static struct cache_entry *next_overlap(const struct cache_entry *wanted, struct cache_entry *entry)
{
    do
        entry = next_entry(wanted->space, wanted->range.start, wanted->range.end, entry);
    while (entry && (!entry->ready || entry->registrar != wanted->registrar ||
                     entry->space != wanted->space));
    return entry;
}

static bool covers(const struct cache_entry *outer, const struct cache_entry *inner)
{
    return outer->range.start <= inner->range.start && inner->range.end <= outer->range.end &&
           !(inner->access & ~outer->access);
}

static void count_idle(const struct cache_entry *entry, int change)
{
    idle_entries += change;
    idle_bytes += change * (int64_t)(entry->range.end - entry->range.start);
}

/* Hides an entry from lookups. If it is busy, its last release retires it. */
static void withdraw(struct cache_entry *entry)
{
    if (!entry->findable)
        return;
    entry->findable = false;
    interval_remove(tree_of(entry->space), &entry->range);
    if (entry->users)
        return;
    list_remove(&idle, &entry->link);
    count_idle(entry, -1);
    list_append(&retired, &entry->link);
}

static void invalidate(uintptr_t start, uintptr_t end)
{
    for (struct cache_entry *entry = NULL; (entry = next_entry(OWN_SPACE, start, end, NULL));) {
        withdraw(entry);
        counter_add(&counters.cache_invalidations, 1);
    }
}

/* Entries that threads have taken from the retired list and not yet destroyed. */
static int dying;
static pthread_cond_t none_dying = PTHREAD_COND_INITIALIZER;

static void unlock_and_destroy_retired(void)
{
    while (retired.first) {
        struct cache_entry *entry = CONTAINER_OF(retired.first, struct cache_entry, link);
        list_remove(&retired, &entry->link);
        dying++;
        pthread_mutex_unlock(&watch_mutex);
        if (entry->ready)
            entry->registrar->destroy(entry->registrar, entry);
        free(entry);
        pthread_mutex_lock(&watch_mutex);
        if (--dying == 0)
            pthread_cond_broadcast(&none_dying);
    }
    pthread_mutex_unlock(&watch_mutex);
}

static struct cache_entry *find(const struct cache_entry *wanted)
{
    pthread_mutex_lock(&watch_mutex);
    struct cache_entry *entry = next_overlap(wanted, NULL);
    while (entry && !covers(entry, wanted))
        entry = next_overlap(wanted, entry);
    if (entry && entry->users++ == 0) {
        list_remove(&idle, &entry->link);
        count_idle(entry, -1);
    }
    counter_add(entry ? &counters.cache_hits : &counters.cache_misses, 1);
    unlock_and_destroy_retired();
    return entry;
}

/* Takes in the rights of overlapping entries. Their ranges too, except in this process's memory,
 * where only the caller's bytes are sure to stay in place while the entry is made. */
static void widen(struct cache_entry *entry)
{
    const struct cache_entry wanted = *entry;
    for (struct cache_entry *other = NULL; (other = next_overlap(&wanted, other));) {
        entry->access |= other->access;
        if (entry->space != OWN_SPACE && other->range.start < entry->range.start)
            entry->range.start = other->range.start;
        if (entry->space != OWN_SPACE && other->range.end > entry->range.end)
            entry->range.end = other->range.end;
    }
}

static bool stays_valid(struct cache_entry *entry)
{
    struct shareable_place place;
    uintptr_t start = entry->range.start;
    if (entry->space != OWN_SPACE ||
        shareable_locate((void *)start, entry->range.end - start, &place))
        return true;
    return settings.registration_cache_limit > 0 && !entry->registrar->has_own_cache &&
           watch_add(start, entry->range.end, invalidate);
}

/* The entry is in the tree while it is made, so that an unmapping in that time is not missed. */
static struct cache_entry *create(const struct cache_entry *wanted, bool widened,
                                  const void *context)
{
    struct cache_entry *entry = allocate(1, sizeof *entry);
    *entry = *wanted;
    entry->users = 1;
    entry->findable = true;
    pthread_mutex_lock(&watch_mutex);
    if (widened)
        widen(entry);
    interval_insert(tree_of(entry->space), &entry->range);
    pthread_mutex_unlock(&watch_mutex);

    bool lasting = stays_valid(entry);
    bool created = entry->registrar->create(entry->registrar, entry, context);

    pthread_mutex_lock(&watch_mutex);
    if (!lasting || !created)
        withdraw(entry);
    for (struct cache_entry *old = NULL; entry->findable && (old = next_overlap(entry, old));)
        if (covers(entry, old))
            withdraw(old);
    entry->ready = created;
    if (!created)
        list_append(&retired, &entry->link);
    unlock_and_destroy_retired();
    return created ? entry : NULL;
}

static struct cache_entry *acquire(const struct cache_entry *wanted, const void *context)
{
    struct cache_entry *entry = NULL;
    if (wanted->space != OWN_SPACE || watch_is_current())
        entry = find(wanted);
    if (!entry)
        entry = create(wanted, true, context);
    if (!entry) /* the wider rights may be what was refused */
        entry = create(wanted, false, context);
    if (!entry && cache_flush(wanted->registrar)) /* or a limit, such as that on locked memory */
        entry = create(wanted, false, context);
    return entry;
}

struct cache_entry *cache_acquire(struct registrar *registrar, const void *base, size_t length,
                                  unsigned access)
{
    size_t page = (size_t)getpagesize();
    struct interval pages = {.start = (uintptr_t)base & ~(page - 1),
                             .end = round_up((uintptr_t)base + length, page)};
    return acquire(&(struct cache_entry){.range = pages, .access = access, .registrar = registrar},
                   NULL);
}

struct cache_entry *cache_acquire_in(struct registrar *registrar, uint64_t space, uintptr_t start,
                                     uintptr_t end, const void *context)
{
    struct interval range = {.start = start, .end = end};
    return acquire(&(struct cache_entry){.range = range, .registrar = registrar, .space = space},
                   context);
}

void cache_release(struct cache_entry *entry)
{
    pthread_mutex_lock(&watch_mutex);
    if (--entry->users == 0) {
        list_append(entry->findable ? &idle : &retired, &entry->link);
        count_idle(entry, entry->findable);
    }
    while (idle_bytes > settings.registration_cache_limit || idle_entries > IDLE_ENTRY_LIMIT) {
        withdraw(CONTAINER_OF(idle.first, struct cache_entry, link));
        counter_add(&counters.cache_evictions, 1);
    }
    unlock_and_destroy_retired();
}

void cache_discard(struct cache_entry *entry)
{
    pthread_mutex_lock(&watch_mutex);
    withdraw(entry);
    pthread_mutex_unlock(&watch_mutex);
    cache_release(entry);
}

void cache_forget(const void *base, size_t length)
{
    pthread_mutex_lock(&watch_mutex);
    invalidate((uintptr_t)base, (uintptr_t)base + length);
    unlock_and_destroy_retired();
}

bool cache_flush(struct registrar *registrar)
{
    pthread_mutex_lock(&watch_mutex);
    for (struct link *link = idle.first; link;) {
        struct cache_entry *entry = CONTAINER_OF(link, struct cache_entry, link);
        link = link->next;
        if (!registrar || entry->registrar == registrar)
            withdraw(entry);
    }
    bool any = retired.first || dying;
    while (dying)
        pthread_cond_wait(&none_dying, &watch_mutex);
    unlock_and_destroy_retired();
    return any;
}

void cache_flush_older(struct registrar *registrar, uint64_t owner, uint64_t generation)
{
    pthread_mutex_lock(&watch_mutex);
    for (struct link *link = idle.first; link;) {
        struct cache_entry *entry = CONTAINER_OF(link, struct cache_entry, link);
        link = link->next;
        if (entry->registrar == registrar && entry->owner == owner &&
            entry->generation < generation)
            withdraw(entry);
    }
    unlock_and_destroy_retired();
}

void cache_close(void)
{
    cache_flush(NULL);
    watch_close();
}
