#include "message/connection.h"

#include "base/allocate.h"
#include "message/matcher.h"
#include "message/team.h"
#include "progress/progress.h"

#include <stdlib.h>

/* Under the polling lock. */
static const struct object *leaving;
static bool *is_held; /* by peer index */

static void mark_held(struct matcher *matcher)
{
    const struct team *team = matcher->team;
    if (!team || team->owner == leaving || rank_map_is_within_job(&team->map))
        return;
    for (int rank = 0; rank < team->map.size; rank++)
        is_held[rank_map_index(&team->map, rank)] = true;
}

static void set_dependence(const struct rank_map *map, bool depends)
{
    for (int rank = 0; rank < map->size; rank++) {
        int index = rank_map_index(map, rank);
        if (index >= job.size && (depends || !is_held[index]))
            transports_depend_on(peer_at(index), depends);
    }
}

void teams_connect(const struct rank_map *remote)
{
    set_dependence(remote, true);
    transports_tidy(true);
}

void teams_disconnect(const struct object *owner, const struct rank_map *members,
                      const struct rank_map *remote)
{
    if (rank_map_is_within_job(members) && rank_map_is_within_job(remote))
        return;
    progress_hold();
    leaving = owner;
    is_held = allocate((size_t)peers_known(), sizeof *is_held);
    matchers_each(mark_held);
    set_dependence(members, false);
    set_dependence(remote, false);
    free(is_held);
    transports_tidy(true);
    progress_release();
}
