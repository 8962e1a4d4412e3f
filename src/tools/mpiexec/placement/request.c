/* --map-by, --rank-by and --bind-to, as Open MPI and MPICH spell them, and their older forms. */
#include "tools/mpiexec/placement/request.h"

#include "base/byte_queue.h"
#include "base/report.h"
#include "tools/mpiexec/hosts.h"
#include "tools/mpiexec/placement/processor_list.h"
#include "tools/mpiexec/text_file.h"

#include <stdio.h>

struct request_reading {
    struct placement_request *request;
    struct rules *rules;
    struct words *texts;
    bool may_overload, ordered, wants_rank_file;
    const char *file;
};

static enum level level_named(const char *word)
{
    static const char *const NAMES[LEVELS] = {
        [LEVEL_THREAD] = "hwthread|hwt",          [LEVEL_CORE] = "core",
        [LEVEL_L1] = "l1cache|l1dcache|l1ucache", [LEVEL_L2] = "l2cache|l2dcache|l2ucache",
        [LEVEL_L3] = "l3cache|l3dcache|l3ucache", [LEVEL_NUMA] = "numa",
        [LEVEL_SOCKET] = "socket|package",        [LEVEL_HOST] = "node|machine|board",
    };
    for (enum level level = LEVEL_THREAD; level < LEVELS; level++)
        if (word_is(word, NAMES[level]))
            return level;
    return LEVEL_UNSAID;
}

static char *keep(struct words *texts, const char *text)
{
    words_add(texts, "%s", text);
    return words_last(texts);
}

static bool is_count(const char *text, int *count)
{
    return text_is_number(text, 1, PROCESSOR_LIMIT, count);
}

const char *request_list_each(const char *list, const char *mark, struct words *texts)
{
    struct byte_queue items = {0};
    bool ended = false;
    for (int first, last, count = 0; !ended && range_take(&list, &first, &last); list++) {
        if ((count += last - first + 1) > PROCESSOR_LIMIT || (*list && *list != ','))
            break;
        for (char item[16]; first <= last; first++)
            byte_queue_append(&items, item,
                              (size_t)snprintf(item, sizeof item, " %s%d", mark, first));
        ended = !*list;
    }
    if (ended)
        words_add(texts, "%.*s", (int)items.length - 1, items.memory + 1);
    free(items.memory);
    return ended ? words_last(texts) : NULL;
}

/* "N:LEVEL" */
static bool read_per_place(struct request_reading *reading, char **rest)
{
    int count = 0;
    bool good = is_count(strsep(rest, ":"), &count);
    reading->rules->place = level_named(strsep(rest, ":,"));
    reading->rules->per_place = count;
    return good && reading->rules->place;
}

static bool read_modifier(struct request_reading *reading, char *value)
{
    struct placement_request *request = reading->request;
    const char *name = strsep(&value, "=");
    if (value) {
        if (word_is(name, "file"))
            return (reading->file = value);
        if (word_is(name, "pe-list"))
            return (reading->rules->within = value);
        return word_is(name, "pe") && is_count(value, &request->cpus_per_rank);
    }
    if (word_is(name, "span"))
        request->dealing = request->dealing ? request->dealing : DEAL_PLACES;
    else if (word_is(name, "oversubscribe"))
        request->excess = EXCESS_IS_SPREAD;
    else if (word_is(name, "nooversubscribe"))
        request->excess = EXCESS_IS_REFUSED;
    else if (word_is(name, "nolocal"))
        request->not_here = true;
    else if (word_is(name, "hwtcpus|corecpus"))
        reading->rules->cpus = word_is(name, "hwtcpus") ? LEVEL_THREAD : LEVEL_CORE;
    else if (word_is(name, "ordered"))
        reading->ordered = true;
    else /* the first two are about spawned jobs, which Weft does not bind */
        return word_is(name, "inherit|noinherit|") || is_count(name, &reading->rules->stride);
    return true;
}

static bool read_map_by(struct request_reading *reading, const char *value)
{
    struct placement_request *request = reading->request;
    char *rest = keep(reading->texts, value);
    char *word = strsep(&rest, ":");
    enum level level = word_is(word, "slot") ? LEVEL_HOST : level_named(word);
    bool good = true;
    /* Open MPI 5, whose word this is, numbers a socket's ranks one after another. */
    reading->rules->neighbours = word_is(word, "package");
    if (word_is(word, "ppr"))
        good = read_per_place(reading, &rest);
    else if (word_is(word, "seq"))
        request->dealing = DEAL_LINES;
    else if (word_is(word, "rankfile"))
        reading->wants_rank_file = true;
    else if (!level)
        good = read_modifier(reading, word);
    else if (!reading->rules->per_place)
        reading->rules->place = level;
    if (word_is(word, "node"))
        request->dealing = DEAL_ONE;
    while (good && rest) /* Open MPI 4 has commas between them */
        good = read_modifier(
            reading, strsep(&rest, strncasecmp(rest, "pe-list=", strlen("pe-list=")) ? ":," : ":"));
    if (reading->wants_rank_file)
        request->rank_file = reading->file ? reading->file : request->rank_file;
    else if (request->dealing == DEAL_LINES)
        request->host_file = reading->file;
    else if (reading->file)
        return false;
    return good && (request->rank_file || !reading->wants_rank_file);
}

static bool read_rank_by(struct request_reading *reading, const char *value)
{
    struct rules *rules = reading->rules;
    char *modifier = keep(reading->texts, value);
    const char *word = strsep(&modifier, ":");
    enum level level = level_named(word);
    bool span = word_is(word, "span") || word_is(modifier, "span");
    reading->request->numbering = level == LEVEL_HOST ? NUMBER_HOSTS_IN_TURN
                                  : span              ? NUMBER_PARTS_IN_TURN
                                                      : NUMBER_HOST_BY_HOST;
    rules->neighbours = word_is(word, "fill|core|hwthread") || word_is(modifier, "fill");
    if (word_is(word, "span"))
        rules->in_turn = rules->place ? rules->place : LEVEL_CORE;
    else if (level != LEVEL_HOST && !word_is(modifier, "fill"))
        rules->in_turn = span || level > LEVEL_CORE ? level : LEVEL_UNSAID;
    return (level || word_is(word, "slot|fill|span")) &&
           (!modifier || word_is(modifier, "span|fill"));
}

/* Hydra's "0+2,1+4,3": each rank's processors, with commas between ranks. */
static bool read_user_list(struct request_reading *reading, char *rest)
{
    struct byte_queue items = {0};
    bool good = rest;
    while (good && rest) {
        const char *item = strsep(&rest, ",");
        good = processor_list_parse(item, &(struct processors){0});
        byte_queue_append(&items, " #", 2);
        byte_queue_append(&items, item, strlen(item));
    }
    if (good) {
        words_add(reading->texts, "%.*s", (int)items.length - 1, items.memory + 1);
        reading->rules->list = words_last(reading->texts);
    }
    free(items.memory);
    return good;
}

static bool read_bind_to(struct request_reading *reading, const char *value)
{
    struct rules *rules = reading->rules;
    char *rest = keep(reading->texts, value);
    const char *word = strsep(&rest, ":");
    rules->unit = level_named(word);
    rules->width = 1;
    if (word_is(word, "user|rr")) {
        rules->method = word_is(word, "rr") ? METHOD_BY_NUMBER : METHOD_LIST;
        return rules->method == METHOD_LIST ? read_user_list(reading, rest) : !rest;
    }
    rules->method = rules->unit ? METHOD_MAP : word_is(word, "none") ? METHOD_NONE : METHOD_DEFAULT;
    while (rest) {
        const char *qualifier = strsep(&rest, ":,");
        reading->may_overload |= word_is(qualifier, "overload-allowed|overload");
        reading->ordered |= word_is(qualifier, "ordered");
        if (word_is(qualifier, "no-overload"))
            rules->exclusive = true;
        else if (!word_is(qualifier, "overload-allowed|overload|if-supported|ordered") &&
                 !is_count(qualifier, &rules->width))
            return false;
    }
    return rules->unit || word_is(word, "none|auto|cpu-list|");
}

static const char BIND_TO_REMEDY[] =
    "use auto, none, hwthread, core, l1cache, l2cache, l3cache, numa or socket, with :COUNT if you "
    "like; or rr, or user:0+1,2+3";

int request_read_host_binding(struct rules *rules, const char *value, struct words *texts)
{
    *rules = (struct rules){.threads = rules->threads, .cpus = rules->cpus};
    return read_bind_to(&(struct request_reading){.rules = rules, .texts = texts}, value)
               ? MPI_SUCCESS
               : chosen_refuse(&(struct chosen){value, "a host's binding"}, BIND_TO_REMEDY);
}

static int read_count(const struct chosen *chosen, int *count)
{
    return !chosen->value || text_is_number(chosen->value, 1, SLOT_LIMIT, count)
               ? MPI_SUCCESS
               : FAIL(MPI_ERR_ARG, "%s needs a whole number from 1 up, not \"%.80s\"",
                      chosen->source, chosen->value);
}

/* The options that --map-by has replaced. */
static int read_older_forms(struct request_reading *reading, const struct chosen *items)
{
    struct placement_request *request = reading->request;
    struct rules *rules = reading->rules;
    const struct chosen *slots = &items[CHOICE_DEFAULT_SLOTS];
    const struct chosen *per_host = &items[CHOICE_PER_HOST];
    if (word_is(per_host->value, "all|allcores"))
        request->slot_level = word_is(per_host->value, "all") ? LEVEL_THREAD : LEVEL_CORE;
    if ((!request->slot_level && read_count(per_host, &request->per_host)) ||
        read_count(&items[CHOICE_PER_SOCKET], &rules->per_place) ||
        read_count(&items[CHOICE_CPUS_PER_RANK], &request->cpus_per_rank))
        return MPI_ERR_ARG;
    rules->place = rules->per_place ? LEVEL_SOCKET : LEVEL_UNSAID;
    const char *per_place = items[CHOICE_PER_PLACE].value;
    char *pattern = per_place ? keep(reading->texts, per_place) : NULL;
    if (pattern && (!read_per_place(reading, &pattern) || pattern))
        return chosen_refuse(&items[CHOICE_PER_PLACE], "write COUNT:LEVEL, such as 2:socket");
    if (word_is(slots->value, "cores|hwthreads|sockets|packages|numas"))
        request->slot_level = word_is(slots->value, "cores")       ? LEVEL_CORE
                              : word_is(slots->value, "hwthreads") ? LEVEL_THREAD
                              : word_is(slots->value, "numas")     ? LEVEL_NUMA
                                                                   : LEVEL_SOCKET;
    else if (read_count(slots, &request->default_slots))
        return MPI_ERR_ARG;
    if (word_is(items[CHOICE_MAPPER].value, "seq"))
        request->dealing = DEAL_LINES;
    else if (items[CHOICE_MAPPER].value && *items[CHOICE_MAPPER].value != '^' &&
             !word_is(items[CHOICE_MAPPER].value, "round_robin|ppr|rank_file"))
        return chosen_refuse(&items[CHOICE_MAPPER], "Weft has only seq; use --map-by");
    if (items[CHOICE_MEMORY].value && !word_is(items[CHOICE_MEMORY].value, "none|firsttouch"))
        return chosen_refuse(&items[CHOICE_MEMORY],
                             "Weft binds no memory. Start the program with numactl for that");
    rules->cpus = chosen_is_on(&items[CHOICE_THREADS_AS_CPUS]) ? LEVEL_THREAD : LEVEL_UNSAID;
    rules->within = items[CHOICE_CPU_SET].value;
    request->rank_file = items[CHOICE_RANK_FILE].value;
    request->rank_file_is_physical = chosen_is_on(&items[CHOICE_RANK_FILE_PHYSICAL]);
    request->not_here = chosen_is_on(&items[CHOICE_NOT_HERE]);
    request->excess = chosen_is_on(&items[CHOICE_NO_OVERSUBSCRIBE]) ? EXCESS_IS_REFUSED
                      : chosen_is_on(&items[CHOICE_OVERSUBSCRIBE])  ? EXCESS_IS_SPREAD
                                                                    : EXCESS_GOES_ROUND;
    return MPI_SUCCESS;
}

static int bind_several_cpus(struct request_reading *reading, const struct chosen *bind_to)
{
    struct rules *rules = reading->rules;
    if (rules->method > METHOD_MAP || rules->unit > LEVEL_CORE || rules->width > 1)
        return chosen_refuse(bind_to, "with PE=N or --cpus-per-proc, use core, hwthread or none");
    rules->method = METHOD_MAP;
    rules->unit = rules->unit == LEVEL_THREAD ? LEVEL_THREAD : rules_cpus(rules);
    rules->width = reading->request->cpus_per_rank;
    if (rules->place <= LEVEL_CORE && !rules->per_place)
        rules->place = LEVEL_HOST;
    rules->exclusive |= !reading->may_overload && reading->request->excess != EXCESS_IS_SPREAD;
    return MPI_SUCCESS;
}

/* What --bind-to left open follows from the rest. */
static int settle_binding(struct request_reading *reading, const struct chosen *bind_to)
{
    struct rules *rules = reading->rules;
    int cpus = reading->request->cpus_per_rank;
    if (reading->ordered && rules->method != METHOD_NONE) {
        rules->list = rules->within ? request_list_each(rules->within, "", reading->texts) : NULL;
        if (!rules->list || cpus > 1)
            return FAIL(MPI_ERR_ARG, "\"ordered\" needs a list such as --cpu-list 0,2,4-7, and "
                                     "gives each rank one of them");
        *rules = (struct rules){.method = METHOD_LIST,
                                .list = rules->list,
                                .cpus = rules->cpus,
                                .list_repeats = true,
                                .place = rules->place,
                                .per_place = rules->per_place};
    } else if (rules->method != METHOD_NONE && cpus > (rules->method != METHOD_DEFAULT)) {
        return bind_several_cpus(reading, bind_to);
    } else if (rules->method == METHOD_DEFAULT && rules->place && rules->place < LEVEL_HOST) {
        rules->method = METHOD_MAP;
        rules->unit = rules->place;
        rules->width = (int)larger(rules->stride, 1);
        rules->only_if_room = true;
    } else if (rules->method == METHOD_DEFAULT && rules->within) {
        rules->method = METHOD_NONE;
    }
    return MPI_SUCCESS;
}

/* Hydra has one dash, and Open MPI 5 takes only two. */
static bool is_hydras(const struct chosen *chosen)
{
    return (*chosen->source == '-' && chosen->source[1] != '-') ||
           strncmp(chosen->source, "HYDRA", strlen("HYDRA")) == 0;
}

int request_read(struct placement_request *request, const struct choices *choices,
                 struct words *texts)
{
    const struct chosen *map_by = &choices->items[CHOICE_MAP_BY];
    const struct chosen *rank_by = &choices->items[CHOICE_RANK_BY];
    const struct chosen *bind_to = &choices->items[CHOICE_BIND_TO];
    struct rules *rules = &request->rules;
    struct request_reading reading = {request, rules, .texts = texts};
    if (read_older_forms(&reading, choices->items))
        return MPI_ERR_ARG;
    if (map_by->value && !read_map_by(&reading, map_by->value))
        return chosen_refuse(map_by, "use slot, node, hwthread, core, l1cache to l3cache, numa, "
                                     "socket, ppr:N:LEVEL, seq or rankfile:file=PATH, and after it "
                                     ":PE=N, :span, :hwtcpus, :nolocal or :oversubscribe");
    if (bind_to->value && !read_bind_to(&reading, bind_to->value))
        return chosen_refuse(bind_to, BIND_TO_REMEDY);
    rules->neighbours |= rules->method == METHOD_MAP && !rules->place && !is_hydras(bind_to);
    bool as_open_mpi = (map_by->value && !is_hydras(map_by)) || rules->per_place || request->excess;
    if (as_open_mpi && request->dealing != DEAL_ONE && request->dealing != DEAL_LINES)
        request->numbering = NUMBER_HOST_BY_HOST;
    if (rules->neighbours && request->dealing == DEAL_PLACES) { /* and 5 numbers a span as dealt */
        rules->neighbours = false;
        request->numbering = NUMBER_AS_DEALT;
    }
    if (rank_by->value && !read_rank_by(&reading, rank_by->value))
        return chosen_refuse(rank_by, "use slot, node, fill, span, or a level such as socket");
    if (request->rank_file) {
        *request = (struct placement_request){
            .rules = {.method = rules->method == METHOD_NONE ? METHOD_NONE : METHOD_DEFAULT,
                      .cpus = rules->cpus},
            .rank_file = request->rank_file,
            .rank_file_is_physical = request->rank_file_is_physical,
            .excess = EXCESS_IS_REFUSED};
        return MPI_SUCCESS;
    }
    if (settle_binding(&reading, bind_to))
        return MPI_ERR_ARG;
    /* Images and modules set Open MPI's variables whichever MPI a script was written for. */
    bool by_option = *bind_to->source == '-' || *map_by->source == '-' || request->cpus_per_rank ||
                     rules->per_place || rules->within;
    return rules->method && by_option ? MPI_SUCCESS : request_read_pinning(rules, choices, texts);
}
