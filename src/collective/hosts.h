/* Which members of a team share a host, and the hierarchical algorithms: within each host first,
 * and then among one leader from each. They are the top level above hierarchy.h. */
#pragma once

#include "collective/schedule.h"

struct team_hosts {
    struct subgroup local;   /* the members on this host; the first leads */
    struct subgroup leaders; /* `rank` is that of this host's leader */
    bool consecutive;        /* each host has one range of ranks */
    int (*host_of)(int index);
};

/* NULL if all members are on one host or each is on its own. `host_of` gives a number below
 * `host_count` for each index in the team's map. */
struct team_hosts *hosts_create(struct team *team, int (*host_of)(int index), int host_count);
void hosts_destroy(struct team_hosts *hosts);

/* Whether a blocking operation is so long that hosts_run_in_segments() should take it. */
bool hosts_would_segment(const struct team_hosts *hosts, const struct operation *operation);

/* A pipeline across the levels: one segment crosses the network while the next climbs to its leader
 * and the last one comes down. `board` may be NULL. */
int hosts_run_in_segments(const struct team_hosts *hosts, struct board *board,
                          const struct operation *operation);

/* Any operation within a team, by host where that is allowed and pays. `hosts` may be NULL. */
void plan_by_host(struct schedule *schedule, struct team *team, const struct team_hosts *hosts,
                  const struct operation *operation);
