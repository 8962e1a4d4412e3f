/* A model of the caches of a pretend host, which follows every load and store of shared memory.
 *
 * Rank r runs on core r. A line that an L3 cache lacks comes from the last core that wrote it, for
 * a store as for a load, and a store takes it from all other caches. Caches lose nothing else. A
 * page belongs to the rank that touched it first. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { RANKS = 128, SOCKETS = 2, NUMA_NODES = 8, CACHES = 16 };
#define PRETEND_HOST "package:2 numa:4 l3:2 core:8 pu:1"

/* What this rank has done since it last zeroed this. */
struct line_counts {
    int64_t most_writers;   /* that any line which it wrote has had, since lines_begin_era() */
    int64_t foreign_writes; /* stores to a page of another NUMA node */
    int64_t lines_into_node[NUMA_NODES], lines_into_socket[SOCKETS];
};

extern struct line_counts line_counts;

/* `shadow` is zeroed memory of lines_shadow_bytes() that all ranks share. */
size_t lines_shadow_bytes(void);
void lines_open(void *shadow, int rank);

/* Forgets who has written each line. All ranks call it. */
void lines_begin_era(void);

/* The distinct lines that this rank has touched since the last call. */
struct touches {
    int shared;
    int of_others; /* those in another's page, and those that another has written */
};

struct touches lines_take_touches(void);

/* For hooks.c. */
extern _Thread_local bool lines_are_followed;
extern bool mappings_have_changed;
void lines_access(const volatile void *address, size_t length, bool writes);
