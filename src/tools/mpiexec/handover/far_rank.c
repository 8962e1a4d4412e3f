#include "tools/mpiexec/handover/far_rank.h"

#include "base/byte_queue.h"
#include "base/report.h"
#include "base/settings.h"
#include "job/mapping.h"
#include "job/wire.h"
#include "tools/mpiexec/binding.h"
#include "tools/mpiexec/handover/keeper.h"
#include "tools/mpiexec/handover/relay.h"
#include "tools/mpiexec/loader.h"
#include "tools/mpiexec/placement/display.h"
#include "tools/mpiexec/rank_variables.h"
#include "tools/mpiexec/text_file.h"

#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

/* The kernel takes 128 KiB for one variable. */
enum { VARIABLE_LIMIT = 120 << 10, TEXTS = 3 };

/* The variable is a line of job/wire.h. Rules travel as their bytes, since every host runs the same
 * mpiexec. A field "hostN" holds those of the hosts from N up to the next such field. */
static char *encode_rules(const struct rules *rules)
{
    struct byte_queue bytes = {0};
    const char *texts[TEXTS] = {rules->list, rules->within, rules->without};
    byte_queue_append(&bytes, (const char *)rules, offsetof(struct rules, list));
    for (int i = 0; i < TEXTS; i++)
        byte_queue_append(&bytes, texts[i] ? texts[i] : "", texts[i] ? strlen(texts[i]) + 1 : 1);
    char *digits = wire_encode(bytes.memory, bytes.length);
    free(bytes.memory);
    return digits;
}

/* The texts last until the exec. */
static bool decode_rules(struct rules *rules, const char *line, int host)
{
    const char *digits = NULL;
    for (const char *field = line; (field = strstr(field, " host")); field++)
        if (strtol(field + strlen(" host"), NULL, 10) <= host && strchr(field, '='))
            digits = strchr(field, '=') + 1;
    size_t length = 0;
    static char *bytes;
    bytes = wire_decode_text(digits, &length);
    size_t done = offsetof(struct rules, list);
    if (!bytes || length < done)
        return false;
    memcpy(rules, bytes, done);
    const char **texts[TEXTS] = {&rules->list, &rules->within, &rules->without};
    for (int i = 0; i < TEXTS && done < length; done += strlen(bytes + done) + 1)
        *texts[i++] = bytes[done] ? bytes + done : NULL;
    return done == length;
}

static void add_text(struct byte_queue *line, char *text)
{
    byte_queue_append(line, text, strlen(text));
    free(text);
}

static void add_pattern(struct byte_queue *line, const char *key, const char *pattern)
{
    if (!pattern)
        return;
    add_text(line, text_format(" %s=", key));
    add_text(line, wire_encode(pattern, strlen(pattern)));
}

static int add_rules(struct byte_queue *line, struct placement *placement)
{
    char *last = NULL;
    int error = MPI_SUCCESS;
    for (int host = 0; host < placement->hosts.count && !error; host++) {
        struct rules rules;
        error = placement_rules(placement, host, &rules);
        char *digits = encode_rules(&rules);
        if (!last || strcmp(last, digits) != 0)
            add_text(line, text_format(" host%d=%s", host, digits));
        free(last);
        last = digits;
    }
    free(last);
    return error;
}

int far_rank_prepare(struct placement *placement, const struct plan *plan, bool by_pmix)
{
    const struct stream_options *streams = &plan->streams;
    struct byte_queue line = {0};
    add_text(&line, text_format("size=%d pmix=%d keeper=%d report=%d copy=%d merge=%d mapping=",
                                placement->size, by_pmix, settings.fault_tolerance && !by_pmix,
                                chosen_is_on(&plan->choices.items[CHOICE_REPORT_BINDINGS]),
                                streams->copy, streams->merge));
    add_text(&line, mapping_format(placement->host_of, placement->size));
    add_pattern(&line, "prefix", streams->prefix);
    add_pattern(&line, "output", streams->files[0]);
    add_pattern(&line, "errors", streams->files[1]);
    int error = add_rules(&line, placement);
    byte_queue_append(&line, "", 1);
    if (!error && line.length > VARIABLE_LIMIT)
        error = FAIL(MPI_ERR_ARG,
                     "the ranks' places take more than %d KiB to describe to other hosts. Give "
                     "more hosts the same processors, or use --map-by",
                     VARIABLE_LIMIT >> 10);
    if (!error)
        variable_set(FAR_RANK_VARIABLE, line.memory);
    free(line.memory);
    return error;
}

static bool find_position(struct position *position, int *host, const char *line)
{
    position->size = (int)wire_number(line, "size", 0);
    const char *rank = getenv(wire_number(line, "pmix", 0) ? "PMIX_RANK" : "PMI_RANK");
    const char *mapping = wire_find(line, "mapping");
    bool known = mapping && position->size <= JOB_RANK_LIMIT &&
                 text_is_number(rank, 0, position->size - 1, &position->rank);
    int *hosts = known ? mapping_parse(mapping, position->size) : NULL;
    if (!hosts)
        return false;
    *host = hosts[position->rank];
    for (int other = 0; other < position->size; other++) {
        position->local_rank += hosts[other] == *host && other < position->rank;
        position->local_size += hosts[other] == *host;
    }
    free(hosts);
    return true;
}

static int take_processors(const struct position *position, const struct rules *rules, bool report)
{
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, HOST_NAME_MAX);
    struct placement placement = {.rules = *rules};
    struct processors *shares = NULL;
    int error = placement_shares(&placement, rules, position->local_size, &shares);
    const struct processors *share = shares ? &shares[position->local_rank] : NULL;
    if (!error)
        binding_enter(share);
    if (!error && report)
        display_binding(position->rank, host, share);
    free(shares);
    placement_free(&placement);
    return error ? FAIL(EXIT_USAGE, "on %s, %s", host, failure_take_explanation()) : 0;
}

/* Hydra takes a host that its list names twice for two, and Slurm's map of an arbitrary
 * distribution has a host for each rank. The library takes this one, if it joins by this socket. */
static void offer_mapping(const char *line)
{
    struct stat socket;
    int descriptor = 0;
    if (!text_is_number(getenv("PMI_FD"), 0, INT_MAX, &descriptor) || fstat(descriptor, &socket))
        return;
    char *mapping = wire_copy(line, "mapping");
    char *text = text_format("socket=%ju mapping=%s", (uintmax_t)socket.st_ino, mapping);
    variable_set("WEFT_JOB_MAPPING", text);
    free(text);
    free(mapping);
}

int far_rank_run(char **arguments)
{
    const char *line = getenv(FAR_RANK_VARIABLE);
    struct position position = {0};
    struct rules rules = {0};
    int host = 0;
    if (!line || !*arguments || !find_position(&position, &host, line) ||
        !decode_rules(&rules, line, host))
        return FAIL(EXIT_USAGE, "the launcher did not pass on " FAR_RANK_VARIABLE " and the rank's "
                                "number, or the hosts have different versions of Weft");
    static struct program program;
    static struct stream_options streams;
    streams = (struct stream_options){
        .prefix = wire_decode_text(wire_find(line, "prefix"), NULL),
        .files = {wire_decode_text(wire_find(line, "output"), NULL),
                  wire_decode_text(wire_find(line, "errors"), NULL)},
        .copy = wire_number(line, "copy", 0),
        .merge = wire_number(line, "merge", 0),
    };
    words_add(&program.arguments, "%s", *arguments);
    int status = program_find(&program);
    status = status ? status : take_processors(&position, &rules, wire_number(line, "report", 0));
    if (status)
        return status;
    /* The MPI that belongs to the launcher could still join. The other would run as jobs of one. */
    if (wire_number(line, "pmix", 0))
        variable_set("PMI_PORT", WIRE_NO_PMI_PORT);
    else
        loader_stop_open_mpi(position.size);
    offer_mapping(line);
    unsetenv(FAR_RANK_VARIABLE);
    if ((status = relay_start(&streams, position.rank, position.size)))
        return status;
    if (wire_number(line, "keeper", 0) && (status = keeper_start(position.rank, position.size)))
        return status;
    rank_variables_set(&position);
    execvp(program.file, arguments);
    return FAIL(EXIT_CANNOT_RUN, "cannot run %s: %m", *arguments);
}
