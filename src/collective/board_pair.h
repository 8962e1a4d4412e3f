/* A board's special cases for two members. */
#pragma once

#include "collective/operation.h"
#include "hardware/polling.h"

struct board;

/* Two members swap a word fastest in one line: whoever takes it to write gets the other's too. */
struct pair_line {
    _Alignas(2 * CACHE_LINE) struct pair_word {
        _Atomic uint64_t stamp; /* the call's, plus the number of bytes */
        _Atomic uint64_t value;
    } words[2][2]; /* by the parity of the swap, and by member */
};

enum { PAIR_SHUTTLES = 4 };

/* One member's view. */
struct pair {
    struct pair_line *line; /* NULL unless there are two members */
    bool reduces_in_line;   /* the same for both */
    unsigned swaps;
    struct holdoff holdoff;
    int held_count, held[PAIR_SHUTTLES]; /* the shuttles that are this member's, the warmest last */
    int outgoing;                        /* the one in which the next post goes, or 0 */
};

/* A shuttle is a buffer that its reader keeps, and writes its own next post in, since it now owns
 * the lines. They are numbered from 1. With none, a member uses its slot's chunk. */
ALWAYS_INLINE int pair_take_shuttle(struct pair *pair)
{
    return pair->outgoing = pair->held_count ? pair->held[--pair->held_count] : 0;
}

void pair_open(struct board *board, struct pair_line *line, bool reduces_in_line);

/* Whether it is a barrier or an allreduce that pair_run() does better than the general code. */
bool pair_takes(const struct board *board, const struct operation *operation);
int pair_run(struct board *board, const struct operation *operation);
