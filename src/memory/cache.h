/* The registration cache: keeps what is costly to set up for a range of memory, be it a NIC's
 * registration or a mapping of a peer's segment, until the memory goes away or the idle entries
 * pass WEFT_REGISTRATION_CACHE_LIMIT. Thread-safe.
 *
 * Shareable memory is always cached. Other memory of this process is cached only if userfaultfd can
 * report its unmapping; otherwise its entry ends with its last release. */
#pragma once

#include "base/list.h"
#include "memory/interval.h"

struct cache_entry;

/* One maker of entries, such as a NIC; embed it to reach more state. Both functions run with no
 * lock of the cache held. `destroy` may run inside any thread's call of the cache or the pool, so
 * it must take no lock that is held around one. */
struct registrar {
    /* Sets entry->handle for entry->range and entry->access. False if refused. */
    bool (*create)(struct registrar *registrar, struct cache_entry *entry, const void *context);
    /* Called exactly once for each entry that was created. */
    void (*destroy)(struct registrar *registrar, struct cache_entry *entry);
    /* It watches memory itself, and a mapping can have only one userfaultfd. */
    bool has_own_cache;
};

struct cache_entry {
    struct interval range; /* covers what was asked for, and maybe more */
    unsigned access;       /* a set of rights, whose meaning is the registrar's */
    void *handle;
    uint64_t owner, generation; /* the registrar's own */

    /* The cache's own. */
    struct registrar *registrar;
    uint64_t space;
    struct link link; /* among the idle entries or the retired ones, if it has no users */
    int users;
    bool ready, findable;
};

/* An entry that covers the whole pages of this process's [base, base + length) with at least the
 * rights in `access`; `length` is not 0. NULL if the registrar refuses even after its idle entries
 * are dropped. */
struct cache_entry *cache_acquire(struct registrar *registrar, const void *base, size_t length,
                                  unsigned access);

/* The same for a range of something that never goes stale, such as a file, which `space` names with
 * any value but 0. Ranges that overlap are merged. `context` is passed to the registrar. */
struct cache_entry *cache_acquire_in(struct registrar *registrar, uint64_t space, uintptr_t start,
                                     uintptr_t end, const void *context);

void cache_release(struct cache_entry *entry);

/* The same for an entry that is not worth keeping. */
void cache_discard(struct cache_entry *entry);

/* Says that the pages behind a range of this process's memory are about to be replaced. */
void cache_forget(const void *base, size_t length);

/* Destroys the idle entries of a registrar, as it must before it closes; of all if NULL. Says
 * whether there were any. */
bool cache_flush(struct registrar *registrar);

/* Destroys a registrar's idle entries that have this owner and an earlier generation. */
void cache_flush_older(struct registrar *registrar, uint64_t owner, uint64_t generation);

/* Destroys every idle entry and stops watching memory. The cache can be used again. */
void cache_close(void);
