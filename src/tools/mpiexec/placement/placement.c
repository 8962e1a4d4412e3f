#include "tools/mpiexec/placement/placement.h"

#include "base/byte_queue.h"
#include "base/report.h"
#include "tools/mpiexec/placement/deal.h"
#include "tools/mpiexec/placement/host_lists.h"
#include "tools/mpiexec/placement/shares.h"
#include "tools/mpiexec/text_file.h"

#include <inttypes.h>
#include <limits.h>
#include <search.h>

struct work {
    struct placement *placement;
    struct plan *plan;
    struct placement_request request;
    struct host_lists lists;
    int parts[LEVELS]; /* what the rules leave of this host, once it was needed */

    /* The common list and then each program's own, with where each of those starts. */
    const struct host **listed;
    struct entry_slots *entries;
    int *starts;
    int entry_count;
    bool has_local;
};

const struct topology *placement_topology(struct placement *placement)
{
    bool in_full = rules_need_hwloc(&placement->rules);
    for (int i = 0; i < placement->hosts.count; i++)
        in_full |= placement->hosts.items[i].bind_to || placement->hosts.items[i].list;
    if (!placement->topology.count)
        placement->topology = topology_load(in_full, placement->only_looking);
    return &placement->topology;
}

/* A mistake in the rules shows later, when the processors are chosen. */
static int parts_here(struct work *work, enum level level)
{
    if (!work->parts[LEVEL_HOST]) {
        struct topology usable;
        shares_usable(&work->request.rules, placement_topology(work->placement), &usable);
        for (enum level each = LEVEL_THREAD; each < LEVELS; each++)
            work->parts[each] = (int)larger(topology_count(&usable, each), 1);
        free(usable.processors);
    }
    return work->parts[level];
}

static int cpus_here(struct work *work)
{
    const struct rules *rules = &work->request.rules;
    bool threads =
        rules->method == METHOD_MAP && rules->unit == LEVEL_THREAD && !rules->only_if_room;
    int cpus = parts_here(work, threads ? LEVEL_THREAD : rules_cpus(rules));
    return topology_is_described() ? cpus : (int)smaller(cpus, cores_here());
}

static int slots_of(struct work *work, const struct host *host)
{
    const struct placement_request *request = &work->request;
    const struct rules *rules = &request->rules;
    if (!host->slots || (request->not_here && host_is_local(host->name)))
        return 0;
    if (rules->per_place)
        return rules->per_place * (rules->place == LEVEL_HOST ? 1 : parts_here(work, rules->place));
    if (request->per_host)
        return request->per_host;
    if (request->dealing == DEAL_LINES && !work->lists.are_implied)
        return host->mentions;
    /* A job of one host and a given size has no need of slots, nor of the time to count them. */
    bool sized = work->plan->programs->count || work->plan->program_count > 1;
    if (work->lists.are_implied && sized && request->excess != EXCESS_IS_REFUSED)
        return SLOT_LIMIT;
    int each = (int)larger(request->cpus_per_rank ? request->cpus_per_rank : rules->threads, 1);
    int cpus = host->cpus;
    if (!cpus && (work->lists.are_implied || (request->cpus_per_rank && work->has_local)))
        cpus = cpus_here(work);
    /* No rank's cpus straddle the parts that it is mapped by. */
    bool by_parts = cpus && request->cpus_per_rank && rules->place && rules->place < LEVEL_HOST;
    int places = by_parts ? parts_here(work, rules->place) : 1;
    int fitting = cpus ? (int)larger((int64_t)cpus / places / each * places, 1) : SLOT_LIMIT;
    if (host->slots != SLOTS_UNSAID)
        return request->cpus_per_rank && rules->exclusive ? (int)smaller(host->slots, fitting)
                                                          : host->slots;
    if (request->default_slots)
        return request->default_slots;
    if (request->slot_level)
        return parts_here(work, request->slot_level);
    return host->cpus || work->lists.are_implied ? fitting : 1;
}

struct known_host {
    const char *name;
    int host;
};

static int compare_known(const void *first, const void *second)
{
    return strcasecmp(((const struct known_host *)first)->name,
                      ((const struct known_host *)second)->name);
}

static void free_nothing(void *known)
{
    (void)known;
}

static void take_if_missing(char **text, const char *other)
{
    if (!*text && other)
        *text = duplicate_text(other);
}

/* Numbers the hosts in the order of their first entries, and gathers what these say of each. */
static void identify_hosts(struct work *work)
{
    struct hosts *hosts = &work->placement->hosts;
    struct known_host *known = allocate((size_t)work->entry_count, sizeof *known);
    struct byte_queue *lists = allocate((size_t)work->entry_count, sizeof *lists);
    hosts->items = allocate((size_t)work->entry_count, sizeof *hosts->items);
    void *tree = NULL;
    for (int i = 0; i < work->entry_count; i++) {
        const struct host *listed = work->listed[i];
        bool local = host_is_local(listed->name);
        work->has_local |= local;
        known[i] = (struct known_host){local ? "" : listed->name, hosts->count};
        struct known_host **found = tsearch(&known[i], &tree, compare_known);
        int index = work->entries[i].host = found ? (*found)->host : hosts->count;
        hosts->count += index == hosts->count;
        struct host *host = &hosts->items[index];
        take_if_missing(&host->name, listed->name);
        take_if_missing(&host->user, listed->user);
        take_if_missing(&host->bind_to, listed->bind_to);
        take_if_missing(&host->within, listed->within);
        host->port = host->port ? host->port : listed->port;
        host->cpus = host->cpus ? host->cpus : listed->cpus;
        if (listed->list && listed->slots) {
            byte_queue_append(&lists[index], " ", lists[index].length > 0);
            byte_queue_append(&lists[index], listed->list, strlen(listed->list));
        }
    }
    for (int i = 0; i < hosts->count; i++) {
        if (lists[i].length)
            byte_queue_append(&lists[i], "", 1);
        hosts->items[i].list = lists[i].memory;
    }
    tdestroy(tree, free_nothing);
    free(lists);
    free(known);
}

static void list_entries(struct work *work)
{
    const struct host_lists *lists = &work->lists;
    size_t count = (size_t)lists->common.count;
    for (int i = 0; i < lists->program_count; i++)
        count += (size_t)lists->own[i].count;
    work->listed = allocate(count, sizeof(struct host *));
    work->entries = allocate(count, sizeof *work->entries);
    work->starts = allocate((size_t)lists->program_count + 1, sizeof *work->starts);
    for (int i = -1; i < lists->program_count; i++) {
        const struct hosts *list = i < 0 ? &lists->common : &lists->own[i];
        for (int j = 0; j < list->count; j++)
            work->listed[work->entry_count++] = &list->items[j];
        work->starts[i + 1] = work->entry_count;
    }
}

/* A count for every host is each one's once, however often a list names it. */
static void count_slots(struct work *work, int from, int to, int *last_list)
{
    struct placement *placement = work->placement;
    bool per_host = work->request.per_host || work->request.rules.per_place;
    for (int i = from; i < to; i++) {
        struct entry_slots *entry = &work->entries[i];
        struct host *host = &placement->hosts.items[entry->host];
        entry->slots =
            per_host && last_list[entry->host] == to ? 0 : slots_of(work, work->listed[i]);
        entry->limit = entry->slots;
        entry->most = work->listed[i]->most_slots;
        last_list[entry->host] = entry->slots ? to : last_list[entry->host];
        host->slots = (int)smaller((int64_t)host->slots + entry->slots, SLOT_LIMIT);
        placement->is_local &= !entry->slots || host_is_local(host->name);
    }
}

static void prepare_entries(struct work *work)
{
    const struct host_lists *lists = &work->lists;
    list_entries(work);
    identify_hosts(work);
    int *last_list = allocate((size_t)work->placement->hosts.count, sizeof *last_list);
    bool uses_common = false;
    for (int i = 0; i < lists->program_count; i++) {
        uses_common |= !lists->own[i].count;
        count_slots(work, work->starts[i], work->starts[i + 1], last_list);
    }
    if (uses_common)
        count_slots(work, 0, work->starts[0], last_list);
    free(last_list);
}

/* The entries that a program's ranks are dealt to. */
static struct entry_slots *entries_of(const struct work *work, int program, int *count)
{
    bool has_own = work->lists.own[program].count;
    *count = has_own                    ? work->lists.own[program].count
             : work->lists.common.count ? work->lists.common.count
                                        : work->entry_count;
    return work->entries + (has_own ? work->starts[program] : 0);
}

static int64_t slots_for(const struct work *work, int program)
{
    int count = 0;
    const struct entry_slots *entries = entries_of(work, program, &count);
    int64_t slots = 0;
    while (count--)
        slots += entries[count].slots;
    return slots;
}

/* A lone program gets all the slots, and each of several gets one rank. */
static int settle_size(struct work *work)
{
    struct plan *plan = work->plan;
    for (int i = 0; i < plan->program_count; i++)
        if (!plan->programs[i].count)
            plan->programs[i].count =
                plan->program_count > 1 ? 1 : (int)smaller(larger(slots_for(work, i), 1), INT_MAX);
    int64_t size = plan_size(plan);
    bool local = work->placement->is_local;
    if (size > (local ? RANK_LIMIT : JOB_RANK_LIMIT))
        return FAIL(MPI_ERR_ARG, "%" PRId64 " ranks are too many for one %s; the limit is %d", size,
                    local ? "host" : "job", local ? RANK_LIMIT : JOB_RANK_LIMIT);
    work->placement->size = (int)size;
    return MPI_SUCCESS;
}

static int refuse_excess(const struct work *work, int program)
{
    const struct placement_request *request = &work->request;
    int64_t slots = slots_for(work, program);
    if (!slots)
        return FAIL(MPI_ERR_ARG, "no host has a slot for %.80s%s",
                    work->plan->programs[program].arguments.items[0],
                    request->not_here ? ", since this one is left out" : "");
    return FAIL(MPI_ERR_ARG, "%d ranks are more than %s allows, with %" PRId64 " slot%s",
                work->placement->size,
                request->rank_file                     ? "the rank file"
                : request->rules.per_place             ? "the count for each place"
                : request->excess == EXCESS_IS_REFUSED ? "--nooversubscribe"
                                                       : "max_slots",
                slots, slots > 1 ? "s" : "");
}

/* Ranks of programs with hosts of their own take slots of the common list too. */
static void charge_common(struct work *work, int *uncharged)
{
    for (struct entry_slots *entry = work->entries; entry < work->entries + work->starts[0];
         entry++) {
        int taken = (int)smaller(uncharged[entry->host], entry->limit - entry->used);
        entry->used += taken;
        uncharged[entry->host] -= taken;
    }
}

static int deal_programs(struct work *work)
{
    const struct placement_request *request = &work->request;
    const struct rules *rules = &request->rules;
    int host_count = work->placement->hosts.count;
    int *hosts = work->placement->host_of = allocate((size_t)work->placement->size, sizeof *hosts);
    int *uncharged = allocate((size_t)host_count, sizeof *uncharged);
    int turn = request->dealing == DEAL_ONE ? 1 : INT_MAX;
    if (request->dealing == DEAL_PLACES && !rules->per_place)
        turn = parts_here(work, rules->place ? rules->place : LEVEL_CORE);
    int run = request->numbering == NUMBER_HOSTS_IN_TURN ? 1 : INT_MAX;
    if (request->numbering == NUMBER_PARTS_IN_TURN)
        run = parts_here(work, rules->in_turn ? rules->in_turn : LEVEL_HOST);
    int error = MPI_SUCCESS;
    for (int i = 0; i < work->plan->program_count && !error; i++) {
        int count = work->plan->programs[i].count;
        int entry_count = 0;
        struct entry_slots *entries = entries_of(work, i, &entry_count);
        if (!work->lists.own[i].count)
            charge_common(work, uncharged);
        if (!deal_ranks(entries, entry_count, turn,
                        rules->per_place ? EXCESS_IS_REFUSED : request->excess, hosts, count))
            error = refuse_excess(work, i);
        else if (request->numbering != NUMBER_AS_DEALT)
            deal_renumber(hosts, count, host_count, run);
        for (int rank = 0; work->lists.own[i].count && rank < count; rank++)
            uncharged[hosts[rank]]++;
        hosts += count;
    }
    free(uncharged);
    return error;
}

/* The most that any program asks OpenMP for, at its outermost level. */
static int threads_wanted(const struct plan *plan)
{
    int most = 0;
    for (int i = 0, threads = 0; i < plan->program_count; i++) {
        const char *text = program_variable(&plan->programs[i], "OMP_NUM_THREADS");
        if (text && (text += strspn(text, BLANKS), text_take_number(&text, INT_MAX, &threads)))
            most = (int)larger(most, threads);
    }
    return (int)smaller(most, PROCESSOR_LIMIT);
}

static int place(struct work *work)
{
    struct placement *placement = work->placement;
    struct rules *rules = &work->request.rules;
    rules->threads = threads_wanted(work->plan);
    if (request_read(&work->request, &work->plan->choices, &placement->texts) ||
        host_lists_read(&work->lists, work->plan, &work->request))
        return MPI_ERR_ARG;
    if (work->lists.cpus_per_rank)
        rules->threads =
            (int)smaller(larger(rules->threads, work->lists.cpus_per_rank), PROCESSOR_LIMIT);
    placement->rules = *rules;
    prepare_entries(work);
    if (settle_size(work) || deal_programs(work))
        return MPI_ERR_ARG;
    if (rules->per_place && rules->place < LEVEL_HOST && !placement->is_local)
        placement->rules.places = parts_here(work, rules->place);
    /* A job of more ranks than the allocation's tasks cannot give each its cpus. */
    bool keeps_cpus = work->lists.cpus_per_rank && placement->size <= slots_for(work, 0);
    if (!keeps_cpus)
        placement->rules.threads = threads_wanted(work->plan);
    placement->cpus_are_granted = keeps_cpus;
    return MPI_SUCCESS;
}

int placement_make(struct placement *placement, struct plan *plan)
{
    *placement = (struct placement){
        .is_local = true, .only_looking = chosen_is_on(&plan->choices.items[CHOICE_DRY_RUN])};
    struct work work = {.placement = placement, .plan = plan};
    int error = place(&work);
    host_lists_free(&work.lists);
    free(work.listed);
    free(work.entries);
    free(work.starts);
    return error;
}

void placement_free(struct placement *placement)
{
    hosts_free(&placement->hosts);
    free(placement->host_of);
    free(placement->topology.processors);
    words_free(&placement->texts);
}

int placement_rules(struct placement *placement, int index, struct rules *rules)
{
    const struct host *host = &placement->hosts.items[index];
    *rules = placement->rules;
    rules->granted = placement->cpus_are_granted ? host->cpus : 0;
    if (host->bind_to)
        return request_read_host_binding(rules, host->bind_to, &placement->texts);
    if (host->within && !rules->within)
        rules->within = host->within;
    if (host->list && rules->method == METHOD_DEFAULT) {
        rules->method = METHOD_LIST;
        rules->list = host->list;
    }
    return MPI_SUCCESS;
}

/* By default, a job that is too large is unbound, and two processors are neighbours in any order.
 */
static bool is_plain_without_topology(const struct rules *rules, int count,
                                      struct processors **shares)
{
    struct processors allowed;
    cores_allowed(&allowed);
    int processors = processors_count(&allowed);
    if ((int64_t)count * larger(rules->threads, 1) > processors)
        return true;
    if (processors > 2)
        return false;
    *shares = allocate(2, sizeof **shares);
    for (int number = 0, rank = 0; rank < 2; number++)
        if (processors_have(&allowed, number))
            processors_add(&(*shares)[rank++], number);
    return true;
}

int placement_shares(struct placement *placement, const struct rules *rules, int count,
                     struct processors **shares)
{
    *shares = NULL;
    if (!rules_need_hwloc(rules) &&
        (rules->method == METHOD_NONE || count == 1 ||
         (!topology_is_described() && is_plain_without_topology(rules, count, shares))))
        return MPI_SUCCESS;
    if (count > RANK_LIMIT)
        return FAIL(MPI_ERR_ARG, "%d ranks are too many to bind on one host; the limit is %d",
                    count, RANK_LIMIT);
    *shares = allocate((size_t)count, sizeof **shares);
    return shares_divide(rules, placement_topology(placement), count, *shares);
}
