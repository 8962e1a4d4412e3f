/* A context is the hash of a path from a root. Every step of the path is a purpose and one value,
 * so two different paths never give the hash the same input. Derive contexts in no other way. */
#pragma once

#include "base/hash.h"

#include <stdbool.h>

enum { ROOT_CONTEXT = 0 };

/* The comments give the value. Each purpose has one meaning after a given parent. */
enum context_purpose {
    CONTEXT_JOB,         /* its id */
    CONTEXT_RANK,        /* in the job, or in the parent */
    CONTEXT_WORLD,       /* 0 */
    CONTEXT_SELF,        /* 0 */
    CONTEXT_FRESH,       /* a count */
    CONTEXT_CHILD,       /* a count */
    CONTEXT_PART,        /* tells apart what one call makes for disjoint groups */
    CONTEXT_GROUP,       /* roster_hash() */
    CONTEXT_TAG,         /* the tag */
    CONTEXT_CHARACTER,   /* the next of a string tag */
    CONTEXT_USE,         /* how often the path so far has been taken */
    CONTEXT_SIDE,        /* the context of one of two groups, the lower first */
    CONTEXT_LEADERS,     /* the ranks of two leaders */
    CONTEXT_COLLECTIVES, /* 0 */
    CONTEXT_ACROSS,      /* 0 */
    CONTEXT_PARTITIONS,  /* the ranks of the sender and the receiver */
    CONTEXT_CHECKS,      /* 0 */
    CONTEXT_SHRUNK,      /* a count */
    CONTEXT_FAREWELL,    /* 0 */
};

/* The lowest bits are no hash, but name a virtual endpoint, or none with 0. Communicators that are
 * made one after another get different ones, which their inner teams share. */
enum { CONTEXT_ENDPOINTS = 8 };

static inline unsigned context_endpoint(uint64_t context)
{
    return context % CONTEXT_ENDPOINTS;
}

/* For a team whose messages must keep their order with other active messages. */
static inline uint64_t context_without_endpoint(uint64_t context)
{
    return context - context_endpoint(context);
}

static inline uint64_t context_derive(uint64_t parent, enum context_purpose purpose, uint64_t value)
{
    bool is_another = purpose == CONTEXT_CHILD || purpose == CONTEXT_TAG ||
                      purpose == CONTEXT_CHARACTER || purpose == CONTEXT_USE;
    uint64_t step = CONTEXT_ENDPOINTS - 2 + (is_another ? value % (CONTEXT_ENDPOINTS - 1) : 0);
    return context_without_endpoint(hash_mix(hash_mix(parent, hash_mix(0, purpose)), value)) + 1 +
           (context_endpoint(parent) + step) % (CONTEXT_ENDPOINTS - 1);
}

static inline uint64_t context_of_process(uint64_t job_id, int rank)
{
    return context_derive(context_derive(ROOT_CONTEXT, CONTEXT_JOB, job_id), CONTEXT_RANK,
                          (uint64_t)rank);
}

static inline uint64_t rank_pair(int first, int second)
{
    return (uint64_t)first << 32 | (uint32_t)second;
}
