/* How the ranks of one host get their processors, in no launcher's spelling. All zeroes asks for
 * the default. */
#pragma once

#include "hardware/topology.h"

enum method {
    METHOD_DEFAULT,
    METHOD_NONE,
    METHOD_MAP,     /* deal the ranks to places, and bind each to units at its place */
    METHOD_DOMAINS, /* cut the host into domains of units, and give each rank one */
    METHOD_LIST,
    METHOD_BY_NUMBER, /* a processor each, in the order of the kernel's numbers */
};

/* Which domains a job takes, and in what order. */
enum domain_order { ORDER_BUNCH, ORDER_COMPACT, ORDER_SPREAD, ORDER_SCATTER };

struct rules {
    enum method method;
    enum level unit;
    int width;         /* units for each rank; with 0, an equal share of its place */
    enum level place;  /* if unsaid, `width` units */
    int stride;        /* places that count as one, or 0 */
    int per_place;     /* ranks that fill a place before the next gets any, or 0 to deal in turn */
    int places;        /* how many the job's size and order were worked out for, or 0 */
    bool exclusive;    /* it is an error if ranks would share a unit */
    bool only_if_room; /* ranks that outnumber the cpus are left unbound */
    /* How the dealt shares are numbered: by position, and then in turn over parts of this level. */
    bool neighbours;
    enum level in_turn;
    enum domain_order domain_order;
    bool list_repeats; /* or else ranks past its end are unbound */

    enum level cpus;    /* what a list counts, if not cores */
    bool first_threads; /* only each core's first is used */
    int threads;        /* that a rank wants to run at once, or 0 */
    int granted;        /* cpus of an allocation that gives each rank `threads` of them, or 0 */

    /* Items for processor_item_parse(), or NULL. They come last, since they travel apart. */
    const char *list; /* one for each rank, with spaces between */
    const char *within, *without;
};

static inline enum level rules_cpus(const struct rules *rules)
{
    return rules->cpus ? rules->cpus : LEVEL_CORE;
}

/* Whether the levels that the rules name need hwloc. */
static inline bool rules_need_hwloc(const struct rules *rules)
{
    return rules->method > METHOD_NONE || rules->within || rules->without ||
           (rules->per_place && rules->place < LEVEL_HOST);
}
