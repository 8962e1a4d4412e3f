#include "tools/mpiexec/placement/shares.h"

#include "base/allocate.h"
#include "base/report.h"
#include "tools/mpiexec/placement/processor_list.h"

#include <stdlib.h>
#include <string.h>

/* `width` units, from `offset` on within the `range` units at `base`. Both wrap around. */
struct unit_share {
    int base, range, offset, width;
    int key, sequence; /* for sorting */
};

struct division {
    const struct rules *rules;
    const struct topology *topology;
    struct parts units, places;
    struct unit_share *spans;
    int count;
};

static int unit_of(const struct division *division, const struct unit_share *span, int index)
{
    return (span->base + (span->offset + index) % span->range) % division->units.count;
}

static int compare_spans(const void *first, const void *second)
{
    const struct unit_share *a = first;
    const struct unit_share *b = second;
    return a->key != b->key ? a->key - b->key : a->sequence - b->sequence;
}

/* With LEVEL_UNSAID, by position. Otherwise each part's first span, then each one's second. */
static void sort_spans(const struct division *division, int count, enum level in_turn)
{
    int *visits = allocate(PROCESSOR_LIMIT + 1, sizeof *visits);
    for (int i = 0; i < count; i++) {
        struct unit_share *span = &division->spans[i];
        int position = division->units.starts[unit_of(division, span, 0)];
        int part = division->topology->processors[position].part[in_turn];
        span->key = in_turn ? visits[smaller(part + 1, PROCESSOR_LIMIT)]++ : position;
        span->sequence = i;
    }
    qsort(division->spans, (size_t)count, sizeof *division->spans, compare_spans);
    free(visits);
}

/* The `parts` that lie at `stride` places from this one on. */
static struct unit_share parts_at(const struct parts *parts, const struct parts *places, int place,
                                  int stride)
{
    int first = parts->part_at[places->starts[place]];
    int last = parts->part_at[places->starts[(place + stride - 1) % places->count + 1] - 1];
    int range = (last - first + parts->count) % parts->count + 1;
    return (struct unit_share){.base = first,
                               .range = stride >= places->count ? parts->count : range};
}

/* How many ranks each place holds before any share a unit, or a core within a larger unit. */
static int *find_rooms(const struct division *division, int *total)
{
    const struct rules *rules = division->rules;
    bool large = rules->unit > LEVEL_CORE || !rules->width;
    struct parts cpus = topology_parts(division->topology, large ? rules_cpus(rules) : rules->unit);
    int *rooms = allocate((size_t)division->places.count, sizeof *rooms);
    *total = 0;
    for (int place = 0; place < division->places.count; place++) {
        rooms[place] =
            parts_at(&cpus, &division->places, place, 1).range / (large ? 1 : rules->width);
        if (!rules->exclusive && !rooms[place])
            rooms[place] = 1;
        *total += rooms[place];
    }
    parts_free(&cpus);
    return rooms;
}

static int refuse_sharing(const struct division *division)
{
    const struct rules *rules = division->rules;
    return FAIL(MPI_ERR_ARG,
                "%d ranks of %d %ss each do not fit %s%s%s%d that the job may use. Ask for fewer, "
                "or add --oversubscribe",
                division->count, rules->width, level_name(rules->unit),
                rules->place < LEVEL_HOST ? "within the " : "",
                rules->place < LEVEL_HOST ? level_name(rules->place) : "",
                rules->place < LEVEL_HOST ? "s, among the " : "the ", division->units.count);
}

/* Notes each rank's place as its key, and how many came there before as its sequence. */
static int deal_to_places(const struct division *division, int stride, int *visits)
{
    const struct rules *rules = division->rules;
    int total = 0;
    int *rooms = find_rooms(division, &total);
    bool fits = total >= division->count;
    for (int i = 0, place = 0; total && i < division->count; i++) {
        if (rules->per_place)
            place = i / rules->per_place % division->places.count;
        else if (stride == 1) /* a place that is full waits until all are */
            while (visits[place] >= rooms[place] * (i / total + 1))
                place = (place + 1) % division->places.count;
        fits &= visits[place] < rooms[place];
        division->spans[i] = (struct unit_share){.key = place, .sequence = visits[place]++};
        place = (place + stride) % division->places.count;
    }
    free(rooms);
    return rules->exclusive && !fits ? refuse_sharing(division) : MPI_SUCCESS;
}

static int map_to_places(const struct division *division)
{
    const struct rules *rules = division->rules;
    int stride = (int)larger(rules->place ? rules->stride : rules->width, 1);
    int *visits = allocate((size_t)division->places.count, sizeof *visits);
    int error = deal_to_places(division, stride, visits);
    for (int i = 0; !error && i < division->count; i++) {
        struct unit_share *span = &division->spans[i];
        int visit = span->sequence;
        int company = visits[span->key];
        *span = parts_at(&division->units, &division->places, span->key, stride);
        if (rules->width) {
            span->width = rules->width;
            span->range = (int)larger(span->range, span->width);
            span->offset = (int)((int64_t)visit * span->width % span->range);
        } else {
            int each = span->range / company;
            int extra = span->range % company;
            span->width = each + (visit < extra || !each);
            span->offset = each ? visit * each + (int)smaller(visit, extra) : visit;
        }
    }
    free(visits);
    return error;
}

static void pick_domains(const struct division *division)
{
    const struct rules *rules = division->rules;
    int count = division->count;
    int domains = (int)larger(division->units.count / rules->width, 1);
    int step = rules->domain_order >= ORDER_SPREAD ? (int)larger(domains / count, 1) : 1;
    domains /= step;
    for (int i = 0; i < domains; i++)
        division->spans[i] = (struct unit_share){
            .base = i * step * rules->width, .range = rules->width, .width = rules->width};
    if (rules->domain_order == ORDER_SCATTER) {
        for (enum level level = LEVEL_CORE; level < LEVEL_HOST; level++)
            sort_spans(division, domains, level);
    } else if (rules->domain_order == ORDER_BUNCH && count < domains) {
        sort_spans(division, domains, LEVEL_SOCKET);
        sort_spans(division, count, LEVEL_UNSAID);
    }
    for (int i = domains; i < count; i++)
        division->spans[i] = division->spans[i - domains];
}

static int need_parts(const struct parts *parts, enum level level)
{
    return parts->count ? MPI_SUCCESS
                        : FAIL(MPI_ERR_ARG,
                               "this host shows no %s, or Weft lacks hwloc to find it. Name "
                               "another level, or use --bind-to none",
                               level_name(level));
}

static int divide_units(const struct rules *rules, const struct topology *topology, int count,
                        struct processors *shares)
{
    enum level place = rules->place ? rules->place : rules->unit;
    struct division division = {
        rules,
        topology,
        topology_parts(topology, rules->unit),
        topology_parts(topology, place),
        allocate((size_t)larger(count, topology->count), sizeof(struct unit_share)),
        count,
    };
    int error = need_parts(&division.units, rules->unit);
    error = error ? error : need_parts(&division.places, place);
    if (!error && rules->method == METHOD_DOMAINS)
        pick_domains(&division);
    else if (!error)
        error = map_to_places(&division);
    if (!error && rules->neighbours)
        sort_spans(&division, count, LEVEL_UNSAID);
    if (!error && rules->in_turn)
        sort_spans(&division, count, rules->in_turn);
    for (int i = 0; !error && i < count; i++)
        for (int j = 0; j < smaller(division.spans[i].width, division.units.count); j++)
            parts_add_to(&division.units, unit_of(&division, &division.spans[i], j), topology,
                         &shares[i]);
    parts_free(&division.units);
    parts_free(&division.places);
    free(division.spans);
    return error;
}

/* Cores for as long as there are enough, and then hardware threads. */
static enum level unit_for(const struct topology *topology, int64_t wanted)
{
    return wanted <= topology_count(topology, LEVEL_CORE) ? LEVEL_CORE : LEVEL_THREAD;
}

/* Each socket gets its part of the ranks, and they share all of it out. */
static struct rules whole_sockets(const struct topology *topology, int count)
{
    bool enough = count >= topology_count(topology, LEVEL_SOCKET);
    return (struct rules){.method = METHOD_MAP,
                          .unit = unit_for(topology, count),
                          .place = enough ? LEVEL_SOCKET : LEVEL_HOST,
                          .neighbours = true};
}

/* Whether blocks of `width` units each lie within a part of `level`, or hold whole ones. */
static bool blocks_respect(const struct topology *topology, enum level unit, int width,
                           enum level level)
{
    struct parts units = topology_parts(topology, unit);
    struct parts parts = topology_parts(topology, level);
    bool good = true;
    for (int first = 0; good && first < units.count; first += width) {
        int start = units.starts[first];
        int end = units.starts[first + width];
        int last = parts.part_at[end - 1];
        good = parts.part_at[start] == last ||
               (parts.starts[parts.part_at[start]] == start && parts.starts[last + 1] == end);
    }
    parts_free(&units);
    parts_free(&parts);
    return good;
}

/* Blocks of `threads` units, spread over the smallest parts that hold them all. */
static struct rules blocks_of(const struct topology *topology, int count, int threads)
{
    struct rules rules = {.method = METHOD_MAP,
                          .unit = unit_for(topology, (int64_t)count * threads),
                          .width = threads,
                          .exclusive = true,
                          .neighbours = true};
    struct parts units = topology_parts(topology, rules.unit);
    for (rules.place = LEVEL_L3; rules.place < LEVEL_HOST; rules.place++) {
        struct parts places = topology_parts(topology, rules.place);
        int room = 0;
        for (int place = 0; place < places.count; place++)
            room += parts_at(&units, &places, place, 1).range / threads;
        parts_free(&places);
        if (room >= count)
            break;
    }
    parts_free(&units);
    return rules;
}

/* A bound job covers the host evenly, or most of it, or owns it. So two small jobs never share a
 * core while another is idle. Any other job is left to the kernel, which knows what else runs. */
static struct rules by_default(const struct rules *rules, const struct topology *topology,
                               int count)
{
    int64_t wanted = (int64_t)count * larger(rules->threads, 1);
    if (count == 1 || wanted > topology->count)
        return (struct rules){.method = METHOD_NONE};
    if (rules->granted >= topology->count)
        return blocks_of(topology, count, rules->threads);
    enum level unit = unit_for(topology, count);
    int units = topology_count(topology, unit);
    int width = units / count;
    bool divides = units % count == 0;
    if (divides && blocks_respect(topology, unit, width, LEVEL_NUMA) &&
        blocks_respect(topology, unit, width, LEVEL_SOCKET))
        return (struct rules){.method = METHOD_DOMAINS, .unit = unit, .width = width};
    if (rules->threads > 1 && 2 * wanted > topology_count(topology, unit_for(topology, wanted)))
        return blocks_of(topology, count, rules->threads);
    /* Ranks that cannot each keep to their own NUMA nodes may still keep to a socket. */
    int sockets = topology_count(topology, LEVEL_SOCKET);
    if (divides && sockets > 1 && count % sockets == 0 &&
        blocks_respect(topology, unit, width, LEVEL_SOCKET))
        return (struct rules){
            .method = METHOD_MAP, .unit = LEVEL_SOCKET, .width = 1, .neighbours = true};
    return (struct rules){.method = METHOD_NONE};
}

static int follow_list(const struct rules *rules, const struct topology *topology, int count,
                       struct processors *shares)
{
    char *copy = duplicate_text(rules->list);
    int error = MPI_SUCCESS;
    int items = 0;
    for (char *rest = copy; !error && rest && items < count; items++)
        error =
            processor_item_parse(strsep(&rest, " "), topology, rules_cpus(rules), &shares[items]);
    for (int i = items; rules->list_repeats && i < count; i++)
        shares[i] = shares[i - items];
    free(copy);
    return error;
}

static void follow_numbers(const struct topology *topology, int count, struct processors *shares)
{
    struct processors usable = topology_mask(topology);
    for (int i = 0, number = 0; i < count; number = (number + 1) % PROCESSOR_LIMIT)
        if (processors_have(&usable, number))
            processors_add(&shares[i++], number);
}

int shares_usable(const struct rules *rules, const struct topology *host, struct topology *usable)
{
    struct processors within = {0};
    struct processors without = {0};
    struct processors kept = {0};
    int error = rules->within
                    ? processor_item_parse(rules->within, host, rules_cpus(rules), &within)
                    : MPI_SUCCESS;
    if (rules->without)
        processor_list_parse(rules->without, &without);
    for (int i = 0; i < host->count; i++) {
        const struct processor *processor = &host->processors[i];
        bool first = !i || processor[-1].part[LEVEL_CORE] != processor->part[LEVEL_CORE];
        if ((first || !rules->first_threads) && !processors_have(&without, processor->number) &&
            (!rules->within || processors_have(&within, processor->number)))
            processors_add(&kept, processor->number);
    }
    *usable = topology_within(host, &kept);
    return error || usable->count ? error : FAIL(MPI_ERR_ARG, "every processor is excluded");
}

static int divide_usable(const struct rules *given, const struct topology *topology, int count,
                         struct processors *shares)
{
    struct rules rules = *given;
    int places = rules.places ? topology_count(topology, rules.place) : 0;
    if (places != rules.places)
        return FAIL(MPI_ERR_ARG,
                    "the job was laid out for %d %ss, as mpiexec's host has, but may use %d here. "
                    "Start mpiexec on a host like this one, or use --map-by ppr:N:node",
                    rules.places, level_name(rules.place), places);
    enum level cpus = rules.unit == LEVEL_THREAD ? LEVEL_THREAD : rules_cpus(&rules);
    if (rules.only_if_room && count > topology_count(topology, cpus))
        return MPI_SUCCESS;
    if (rules.method == METHOD_DEFAULT)
        rules = by_default(given, topology, count);
    else if (rules.method == METHOD_DOMAINS && !rules.width)
        rules = whole_sockets(topology, count);
    rules.in_turn = given->in_turn;
    if (rules.method == METHOD_BY_NUMBER)
        follow_numbers(topology, count, shares);
    else if (rules.method == METHOD_LIST)
        return follow_list(&rules, topology, count, shares);
    else if (rules.method != METHOD_NONE)
        return divide_units(&rules, topology, count, shares);
    return MPI_SUCCESS;
}

int shares_divide(const struct rules *rules, const struct topology *host, int count,
                  struct processors *shares)
{
    struct topology usable;
    int error = shares_usable(rules, host, &usable);
    if (!error)
        error = divide_usable(rules, &usable, count, shares);
    /* An unbound rank still keeps to what is usable. */
    for (int i = 0; !error && usable.count < host->count && i < count; i++)
        if (!processors_count(&shares[i]))
            shares[i] = topology_mask(&usable);
    free(usable.processors);
    return error;
}
