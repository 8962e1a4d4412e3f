/* The one step from the request, the allocation and the topology to a host and a set of processors
 * for each rank. Hosts are chosen here. Processors are chosen on the rank's own host, which alone
 * knows its topology and what the job may use of it. */
#pragma once

#include "tools/mpiexec/hosts.h"
#include "tools/mpiexec/placement/rules.h"
#include "tools/mpiexec/plan.h"

enum { JOB_RANK_LIMIT = 1 << 22 };

struct placement {
    struct hosts hosts; /* each once, with all its slots; some may have no rank */
    int *host_of;       /* for each rank */
    int size;
    bool is_local;
    struct rules rules;
    bool cpus_are_granted; /* the allocation gives each rank rules.threads of them */
    bool only_looking;
    struct topology topology; /* this host's, once it was needed */
    struct words texts;
};

/* Also gives each program its count of ranks. Fails with an explanation. */
int placement_make(struct placement *placement, struct plan *plan);
void placement_free(struct placement *placement);

/* These two fail with an explanation too. The rules of the host at `index` last as long as the
 * placement. */
int placement_rules(struct placement *placement, int index, struct rules *rules);

/* Masks for `count` ranks of a host, if that is like this one. They are to be freed, and are NULL
 * if no rank is bound. */
int placement_shares(struct placement *placement, const struct rules *rules, int count,
                     struct processors **shares);

const struct topology *placement_topology(struct placement *placement);
