/* The command line, in the spellings of the MPI standard, Open MPI, MPICH and Intel MPI. */
#include "tools/mpiexec/plan.h"

#include "base/allocate.h"
#include "base/clock.h"
#include "base/report.h"
#include "tools/mpiexec/inquiry.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LONGEST_WAIT_SECONDS = 1000 * 1000 * 1000, DEFAULT_KILL_AFTER_SECONDS = 3 };

struct parser {
    struct plan *plan;
    struct program *program;
    char **rest;
    const char *flag, *value;
};

struct option {
    const char *names; /* with | between; each may follow one dash or two */
    bool has_value;
    int (*apply)(struct parser *parser); /* NULL for a flag that Weft has no need of */
};

/* Whether one of `names` is the first `length` bytes of `text`, in any letter case. */
static bool is_among(const char *names, const char *text, size_t length,
                     int (*compare)(const char *, const char *, size_t))
{
    for (;; names++) {
        size_t size = strcspn(names, "|");
        if (size == length && compare(names, text, length) == 0)
            return true;
        names += size;
        if (!*names)
            return false;
    }
}

static int read_integer(struct parser *parser, int least, int *result)
{
    char *end = NULL;
    errno = 0;
    long number = strtol(parser->value, &end, 10);
    if (errno || end == parser->value || end[strspn(end, " \t\r\n")] || number < least ||
        number > INT_MAX)
        return FAIL(MPI_ERR_ARG, "%s needs a whole number from %d up, not \"%.80s\"", parser->flag,
                    least, parser->value);
    *result = (int)number;
    return MPI_SUCCESS;
}

static int read_seconds(struct parser *parser, int64_t *nanoseconds)
{
    char *end = NULL;
    double seconds = strtod(parser->value, &end);
    if (end == parser->value || end[strspn(end, " \t\r\n")] ||
        !(seconds >= 0 && seconds <= LONGEST_WAIT_SECONDS))
        return FAIL(MPI_ERR_ARG, "%s needs a number of seconds, not \"%.80s\"", parser->flag,
                    parser->value);
    *nanoseconds = (int64_t)(seconds * SECOND);
    return MPI_SUCCESS;
}

static int set_count(struct parser *parser)
{
    return read_integer(parser, 1, &parser->program->count);
}

static int set_ranks_per_host(struct parser *parser)
{
    return read_integer(parser, 1, &parser->plan->ranks_per_host);
}

static int set_universe(struct parser *parser)
{
    if (strcasecmp(parser->value, "system") == 0 || strcasecmp(parser->value, "infinite") == 0)
        return MPI_SUCCESS;
    return read_integer(parser, 1, &parser->plan->universe_size);
}

static int set_input(struct parser *parser)
{
    parser->plan->input_rank = -1;
    if (strcasecmp(parser->value, "none") == 0)
        return MPI_SUCCESS;
    return read_integer(parser, 0, &parser->plan->input_rank);
}

static int set_timeout(struct parser *parser)
{
    return read_seconds(parser, &parser->plan->timeout);
}

static int set_kill_after(struct parser *parser)
{
    return read_seconds(parser, &parser->plan->kill_after);
}

static int set_directory(struct parser *parser)
{
    parser->program->directory = parser->value;
    return MPI_SUCCESS;
}

static int set_search_path(struct parser *parser)
{
    parser->program->search_path = parser->value;
    return MPI_SUCCESS;
}

/* Takes NAME=VALUE. A bare NAME has its value in the next argument, or else in the environment. */
static int add_variable(struct parser *parser, struct words *environment, bool value_follows)
{
    const char *name = parser->value;
    if (!*name || *name == '=' || *name == '-')
        return FAIL(MPI_ERR_ARG, "%s needs a variable's name, not \"%.80s\"", parser->flag, name);
    if (strchr(name, '=')) {
        words_add(environment, "%s", name);
    } else if (value_follows) {
        if (!*parser->rest)
            return FAIL(MPI_ERR_ARG, "%s %.80s needs a value after it", parser->flag, name);
        words_add(environment, "%s=%s", name, *parser->rest++);
    } else if (getenv(name)) {
        words_add(environment, "%s=%s", name, getenv(name));
    }
    return MPI_SUCCESS;
}

static int export_variable(struct parser *parser)
{
    bool first = parser->program == parser->plan->programs;
    return add_variable(parser, first ? &parser->plan->environment : &parser->program->environment,
                        false);
}

static int set_local_variable(struct parser *parser)
{
    return add_variable(parser, &parser->program->environment, true);
}

static int set_global_variable(struct parser *parser)
{
    return add_variable(parser, &parser->plan->environment, true);
}

static int set_error_handler(struct parser *parser)
{
    if (!is_among("mpi_errors_are_fatal|mpi_errors_abort|mpi_errors_return", parser->value,
                  strlen(parser->value), strncasecmp))
        return FAIL(MPI_ERR_ARG,
                    "%s is \"%.80s\"; use mpi_errors_are_fatal, mpi_errors_abort or "
                    "mpi_errors_return",
                    parser->flag, parser->value);
    words_add(&parser->program->environment, "WEFT_JOB_ERRHANDLER=%s", parser->value);
    return MPI_SUCCESS;
}

static int set_binding(struct parser *parser)
{
    static const char *const NAMES[] = {
        [BIND_IF_FULL] = "auto",          [BIND_NONE] = "none",
        [BIND_THREAD] = "hwthread",       [BIND_CORE] = "core|l1cache|l2cache",
        [BIND_CACHE] = "l3cache",         [BIND_NUMA] = "numa",
        [BIND_SOCKET] = "socket|package",
    };
    /* Qualifiers such as ":overload-allowed" ask for what Weft does anyway. */
    for (size_t i = 0; i < COUNT_OF(NAMES); i++) {
        if (is_among(NAMES[i], parser->value, strcspn(parser->value, ":"), strncasecmp)) {
            parser->plan->binding = (enum binding)i;
            return MPI_SUCCESS;
        }
    }
    return FAIL(MPI_ERR_ARG,
                "%s is \"%.80s\"; use auto, none, hwthread, core, l3cache, numa or socket",
                parser->flag, parser->value);
}

static int tag_output(struct parser *parser)
{
    parser->plan->tag_output = true;
    return MPI_SUCCESS;
}

static int check_program(struct parser *parser)
{
    words_add(&parser->plan->environment, "WEFT_CHECK=on");
    return MPI_SUCCESS;
}

static int print_counters(struct parser *parser)
{
    parser->plan->counters = true;
    return MPI_SUCCESS;
}

static int set_profile(struct parser *parser)
{
    parser->plan->profile_path = parser->value;
    return MPI_SUCCESS;
}

static int report_bindings(struct parser *parser)
{
    parser->plan->report_bindings = true;
    return MPI_SUCCESS;
}

static int add_host_list(struct parser *parser)
{
    words_add(&parser->plan->host_lists, "%s", parser->value);
    return MPI_SUCCESS;
}

static int add_host_file(struct parser *parser)
{
    words_add(&parser->plan->host_files, "%s", parser->value);
    return MPI_SUCCESS;
}

static int keep_for_hydra(struct parser *parser)
{
    const char *name = parser->flag + strspn(parser->flag, "-");
    words_add(&parser->plan->hydra_options, "-%.*s", (int)strcspn(name, "="), name);
    words_add(&parser->plan->hydra_options, "%s", parser->value);
    return MPI_SUCCESS;
}

/* Of Open MPI's parameters, only those that say how to reach other hosts still mean something. */
static int take_parameter(struct parser *parser)
{
    if (!*parser->rest)
        return FAIL(MPI_ERR_ARG, "%s needs a name and a value", parser->flag);
    const char *value = *parser->rest++;
    if (strncmp(parser->value, "plm", strlen("plm")) == 0) {
        words_add(&parser->plan->prrte_options, "--mca");
        words_add(&parser->plan->prrte_options, "%s", parser->value);
        words_add(&parser->plan->prrte_options, "%s", value);
    }
    return MPI_SUCCESS;
}

static int adopt(struct parser *parser)
{
    return read_integer(parser, STDERR_FILENO + 1, &parser->plan->adopted_socket);
}

static int show_help(struct parser *parser)
{
    (void)parser;
    print_help();
    exit(0);
}

static int show_version(struct parser *parser)
{
    (void)parser;
    puts("mpiexec (Weft) " WEFT_VERSION);
    exit(0);
}

static int show_report(struct parser *parser)
{
    (void)parser;
    exit(inquiry_ask_all());
}

static const struct option OPTIONS[] = {
    {"n|np|c", true, set_count},
    {"x", true, export_variable},
    {"env", true, set_local_variable},
    {"genv", true, set_global_variable},
    {"wdir|wd", true, set_directory},
    {"path", true, set_search_path},
    {"initial-errhandler|mpi-initial-errhandler", true, set_error_handler},
    {"bind-to", true, set_binding},
    {"report-bindings", false, report_bindings},
    {"tag-output|prepend-rank|l", false, tag_output},
    {"stdin", true, set_input},
    {"timeout", true, set_timeout},
    {"kill-after", true, set_kill_after},
    {"check", false, check_program},
    {"counters", false, print_counters},
    {"profile", true, set_profile},
    {"usize", true, set_universe},
    {"host|hosts|H", true, add_host_list},
    {"hostfile|machinefile|f", true, add_host_file},
    {"ppn|perhost|npernode|N", true, set_ranks_per_host},
    {"launcher|launcher-exec|bootstrap|bootstrap-exec|iface", true, keep_for_hydra},
    {"mca|gmca|omca|prtemca|pmixmca|gprtemca|gpmixmca", true, take_parameter},
    {"report", false, show_report},
    {"help|h", false, show_help},
    {"version|V", false, show_version},
    {"adopt-singleton", true,
     adopt}, /* between Weft's library and mpiexec; no part of the manual */
    {"oversubscribe|nooversubscribe|allow-run-as-root|use-hwthread-cpus|quiet|q|verbose|v|"
     "envall|genvall|envnone|genvnone|bynode|byslot|bycore|display-map|display-allocation|"
     "noprefix|localonly|disable-auto-cleanup|print-all-exitcodes|disable-hostname-propagation|"
     "get-stack-traces|report-state-on-timeout|enable-recovery|disable-x|enable-x",
     false, NULL},
    {"map-by|rank-by|prefix|envlist|genvlist|arch|soft|membind|rmk|demux|tune|display", true, NULL},
};

static int parse_option(struct parser *parser)
{
    parser->flag = *parser->rest++;
    const char *name = parser->flag + (parser->flag[1] == '-' ? 2 : 1);
    size_t length = strcspn(name, "=");
    const struct option *option = OPTIONS;
    while (!is_among(option->names, name, length, strncmp))
        if (++option == OPTIONS + COUNT_OF(OPTIONS))
            return FAIL(MPI_ERR_ARG, "%.80s is not an option; mpiexec --help lists them",
                        parser->flag);
    if (option->has_value) {
        if (!name[length] && !*parser->rest)
            return FAIL(MPI_ERR_ARG, "%s needs a value after it", parser->flag);
        parser->value = name[length] ? name + length + 1 : *parser->rest++;
    } else if (name[length]) {
        return FAIL(MPI_ERR_ARG, "%.80s takes no value", parser->flag);
    }
    return option->apply ? option->apply(parser) : MPI_SUCCESS;
}

static int parse_program(struct parser *parser)
{
    struct plan *plan = parser->plan;
    parser->program = plan_add_program(plan);
    while (*parser->rest && **parser->rest == '-') {
        if (strcmp(*parser->rest, "--") == 0) {
            parser->rest++;
            break;
        }
        int error = parse_option(parser);
        if (error)
            return error;
    }
    for (; *parser->rest && strcmp(*parser->rest, ":") != 0; parser->rest++)
        words_add(&parser->program->arguments, "%s", *parser->rest);
    if (!parser->program->arguments.count && !plan->adopted_socket)
        return FAIL(MPI_ERR_ARG,
                    "no program is named%s. Usage: mpiexec -n RANKS PROGRAM "
                    "[ARGUMENT...]; mpiexec --help tells more",
                    plan->program_count > 1 ? " after a colon" : "");
    return MPI_SUCCESS;
}

int plan_parse(struct plan *plan, char **arguments)
{
    *plan = (struct plan){.kill_after = (int64_t)DEFAULT_KILL_AFTER_SECONDS * SECOND};
    struct parser parser = {plan, NULL, arguments, "MPIEXEC_TIMEOUT", getenv("MPIEXEC_TIMEOUT")};
    int error = parser.value && *parser.value ? set_timeout(&parser) : MPI_SUCCESS;
    while (!error && !(error = parse_program(&parser)) && *parser.rest)
        parser.rest++;
    return error;
}

struct program *plan_add_program(struct plan *plan)
{
    plan->programs =
        reallocate(plan->programs, (size_t)plan->program_count + 1, sizeof *plan->programs);
    plan->programs[plan->program_count] = (struct program){0};
    return &plan->programs[plan->program_count++];
}

int64_t plan_size(const struct plan *plan)
{
    int64_t size = 0;
    for (int i = 0; i < plan->program_count; i++)
        size += plan->programs[i].count;
    return size;
}

void plan_free(struct plan *plan)
{
    for (int i = 0; i < plan->program_count; i++) {
        words_free(&plan->programs[i].arguments);
        words_free(&plan->programs[i].environment);
        free(plan->programs[i].file);
    }
    free(plan->programs);
    words_free(&plan->environment);
    words_free(&plan->host_lists);
    words_free(&plan->host_files);
    words_free(&plan->hydra_options);
    words_free(&plan->prrte_options);
}
