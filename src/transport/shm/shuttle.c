#include "transport/shm/shuttle.h"

#include "base/allocate.h"

#include <stdlib.h>

enum { MOST_SHARES = 16 };

struct shuttles {
    size_t unanswered; /* bytes that came by the spool */
    uint64_t launched; /* a bit for each of this process's own */
    unsigned held_count;
    struct shuttle held[2 * SHUTTLE_COUNT]; /* the latest last */
};

static _Atomic uint64_t launched_in_all;
static unsigned share;

void shuttles_open(void)
{
    launched_in_all = 0;
    share = SHUTTLE_COUNT / smaller(larger(job.local_size - 1, 1), MOST_SHARES);
}

void shuttles_note_payload(struct shm_link *link, struct record record)
{
    if (!link->shuttles)
        link->shuttles = allocate(1, sizeof *link->shuttles);
    struct shuttles *shuttles = link->shuttles;
    if (record.storage == IN_SPOOL)
        shuttles->unanswered = smaller((int64_t)shuttles->unanswered + record.length,
                                       (int64_t)share * SHM_WHOLE_PAYLOAD);
    else
        shuttles->held[shuttles->held_count++] =
            (struct shuttle){record.place, record.storage == IN_READERS_SHUTTLE, record.length};
}

static bool launch(struct shuttles *shuttles, struct shuttle *shuttle)
{
    uint64_t idle = ~launched_in_all;
    int number = __builtin_ffsll((long long)idle) - 1;
    uint64_t bit = number < 0 ? 0 : UINT64_C(1) << number;
    if (!bit || __builtin_popcountll(shuttles->launched) == (int)share ||
        atomic_fetch_or(&launched_in_all, bit) & bit)
        return false;
    shuttles->launched |= bit;
    *shuttle = (struct shuttle){.number = number, .is_own = true};
    return true;
}

static uint64_t held_set(const struct shuttles *shuttles, bool is_own)
{
    uint64_t set = 0;
    for (unsigned i = 0; shuttles && i < shuttles->held_count; i++)
        set |= (uint64_t)(shuttles->held[i].is_own == is_own) << shuttles->held[i].number;
    return set;
}

uint64_t shuttles_held_of_peer(const struct shm_link *link)
{
    return held_set(link->shuttles, false);
}

void shuttles_take_back_some(struct shm_link *link, uint64_t returned)
{
    if (!returned)
        return;
    link->shuttles->launched &= ~returned;
    launched_in_all &= ~returned;
}

void shuttles_drop_held(struct shm_link *link)
{
    shuttles_take_back_some(link, held_set(link->shuttles, true));
    if (link->shuttles)
        link->shuttles->held_count = 0;
}

void shuttles_take_back(struct shm_link *link)
{
    if (link->shuttles)
        launched_in_all &= ~link->shuttles->launched;
    free(link->shuttles);
    link->shuttles = NULL;
}

/* Moves a warm enough shuttle to the top. The last part of a message is often shorter than the
 * rest, and its shuttle must be kept for the last part of the answer: lines that are used only
 * every other time stay with the other core. */
static bool find_warm(struct shuttles *shuttles, size_t length)
{
    if (!shuttles->held_count)
        return false;
    struct shuttle *top = &shuttles->held[shuttles->held_count - 1];
    size_t enough = length - length / 4;
    if (top->warm < length && top > shuttles->held && top[-1].warm > top->warm &&
        top[-1].warm >= enough) {
        struct shuttle warmer = top[-1];
        top[-1] = *top;
        *top = warmer;
    }
    return top->warm >= enough;
}

bool shuttles_take(struct shm_link *link, size_t length, struct shuttle *shuttle)
{
    struct shuttles *shuttles = link->shuttles;
    if (!find_warm(shuttles, length)) {
        if (shuttles->unanswered < length)
            return false;
        shuttles->unanswered -= length;
        if (!shuttles->held_count)
            return launch(shuttles, shuttle);
    }
    *shuttle = shuttles->held[--shuttles->held_count];
    return true;
}
