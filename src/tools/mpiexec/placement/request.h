/* Where the user wants the ranks, in no launcher's spelling. */
#pragma once

#include "tools/mpiexec/choices.h"
#include "tools/mpiexec/placement/rules.h"

/* How many ranks a host gets before it is the next one's turn. */
enum dealing { DEAL_SLOTS, DEAL_ONE, DEAL_PLACES, DEAL_LINES };

/* How the ranks that the hosts were dealt are numbered. */
enum numbering { NUMBER_AS_DEALT, NUMBER_HOST_BY_HOST, NUMBER_HOSTS_IN_TURN, NUMBER_PARTS_IN_TURN };

/* What becomes of ranks for which no slot is left. */
enum excess { EXCESS_GOES_ROUND, EXCESS_IS_SPREAD, EXCESS_IS_REFUSED };

struct placement_request {
    struct rules rules;
    enum dealing dealing;
    enum numbering numbering;
    enum excess excess;
    int per_host;          /* slots on every host, or 0; rules.per_place gives that too */
    int cpus_per_rank;     /* or 0 */
    int default_slots;     /* of a host that names none; or 0, and then */
    enum level slot_level; /* it has one for each such part, or one in all if this is unsaid */
    bool not_here;
    const char *rank_file, *host_file;
    bool rank_file_is_physical;
};

/* Fills in a request that is all zeroes but for rules.threads, and then points into `choices` and
 * `texts`. These fail with an explanation. */
int request_read(struct placement_request *request, const struct choices *choices,
                 struct words *texts);

/* What a host file's binding= makes of the rules. */
int request_read_host_binding(struct rules *rules, const char *value, struct words *texts);

/* Intel MPI's variables. Without any, it leaves the rules alone. */
int request_read_pinning(struct rules *rules, const struct choices *choices, struct words *texts);

/* Items for the kernel's processors of a list such as "3,0-1", one for each; NULL if it is bad. */
const char *request_list_each(const char *list, const char *mark, struct words *texts);
