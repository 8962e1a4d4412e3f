#include "transport/shm/shuttle.h"

#include "base/allocate.h"

enum { MOST_SHARES = 16 };

struct shuttles {
    size_t unanswered; /* bytes that came by the spool */
    unsigned launched, held_count;
    struct shuttle held[2 * SHUTTLE_COUNT]; /* the latest last */
};

static atomic_int launched_in_all;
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
    if (record.stowage == IN_SPOOL)
        shuttles->unanswered = smaller((int64_t)shuttles->unanswered + record.length,
                                       (int64_t)share * SHM_WHOLE_PAYLOAD);
    else
        shuttles->held[shuttles->held_count++] =
            (struct shuttle){record.place, record.stowage == IN_READERS_SHUTTLE, record.length};
}

static bool launch(struct shuttles *shuttles, struct shuttle *shuttle)
{
    if (shuttles->launched == share)
        return false;
    int number = shared_count_add(&launched_in_all, 1) - 1;
    shuttles->launched++;
    *shuttle = (struct shuttle){.number = number, .is_own = true};
    return number < SHUTTLE_COUNT;
}

/* Moves a warm enough shuttle to the top. The last part of a message is often shorter than the
 * rest, so that there is one under a short one. */
static bool find_warm(struct shuttles *shuttles, size_t length)
{
    struct shuttle *top = &shuttles->held[shuttles->held_count];
    for (unsigned depth = 1; depth <= 2 && depth <= shuttles->held_count; depth++) {
        struct shuttle found = *(top - depth);
        if (found.warm >= length - length / 4) {
            *(top - depth) = top[-1];
            top[-1] = found;
            return true;
        }
    }
    return false;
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
