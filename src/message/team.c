#include "message/team.h"

#include "base/report.h"
#include "message/context.h"
#include "message/failure.h"
#include "message/matcher.h"
#include "progress/progress.h"

#include <inttypes.h>

void team_open(struct team *team, uint64_t context, int rank, const struct rank_map *map,
               struct object *owner)
{
    progress_hold();
    struct matcher *matcher = matcher_of(context);
    if (matcher->team)
        report_fatal("two communicators have the same context, %016" PRIx64 ". Calls that make "
                     "communicators at the same time must have different tags",
                     context);
    *team = (struct team){.context = context,
                          .rank = rank,
                          .map = rank_map_copy(map),
                          .matcher = matcher,
                          .owner = owner};
    matcher->team = team;
    if (UNLIKELY(failures_exist() || matcher->was_revoked))
        failures_see_opening(team);
    progress_release();
}

void team_close(struct team *team)
{
    struct matcher *matcher = team->matcher;
    progress_hold();
    bool must_stay = UNLIKELY(matcher->is_troubled) && failures_see_closing(matcher);
    matcher->team = NULL;
    /* Unreceived messages stay until the end: their senders may still cancel them. */
    if (!must_stay && !queue_first(&matcher->messages) && !queue_first(&matcher->receives))
        matcher_remove(matcher);
    progress_release();
    rank_map_release(&team->map);
}

uint64_t team_fresh_context(void)
{
    static atomic_uint_fast64_t issued;
    return context_derive(context_of_process(job.id, job.rank), CONTEXT_FRESH,
                          atomic_fetch_add(&issued, 1));
}
