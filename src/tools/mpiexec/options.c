/* The command line, in the spellings of the MPI standard, Open MPI, MPICH and Intel MPI. */
#include "tools/mpiexec/plan.h"

#include "base/allocate.h"
#include "base/clock.h"
#include "base/report.h"
#include "tools/mpiexec/config_file.h"
#include "tools/mpiexec/inquiry.h"
#include "tools/mpiexec/output_choices.h"
#include "tools/mpiexec/placement/allocation.h"
#include "tools/mpiexec/text_file.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LONGEST_WAIT_SECONDS = 1000 * 1000 * 1000 };

struct parser {
    struct plan *plan;
    struct program *program;
    char **rest;
    const char *flag, *value;
    const char *config_path, *ignored;
    int chosen_by[CHOICES]; /* the program, from 1, whose option made each choice */
};

/* An option with no function and no choice is one that Weft has no need of. */
struct option {
    const char *names; /* with | between; each may follow one dash or two */
    bool has_value;
    int (*apply)(struct parser *parser);
    enum choice choice;
    const char *value; /* that it chooses if it takes none, or NULL for "on" */
};

static bool at_end_of_line(const struct parser *parser)
{
    return parser->plan->config.count && *parser->rest && strcmp(*parser->rest, END_OF_LINE) == 0;
}

static bool has_word(const struct parser *parser)
{
    return *parser->rest && !at_end_of_line(parser);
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

static int choose(struct parser *parser, enum choice choice, const char *value)
{
    const struct chosen *before = &parser->plan->choices.items[choice];
    int program = parser->plan->program_count;
    if (before->value && parser->chosen_by[choice] != program && strcmp(before->value, value) != 0)
        return FAIL(MPI_ERR_ARG,
                    "%s applies to the whole job, but one program has \"%.60s\" and another "
                    "\"%.60s\". A rank file can place each rank by itself",
                    before->source, before->value, value);
    parser->chosen_by[choice] = program;
    choices_set(&parser->plan->choices, choice, value, parser->flag);
    return MPI_SUCCESS;
}

/* The value, after those of earlier uses and a comma. */
static const char *joined(struct parser *parser, const char *before)
{
    words_add(&parser->plan->texts, "%s%s%s", before ? before : "", before ? "," : "",
              parser->value);
    return words_last(&parser->plan->texts);
}

static int add_output(struct parser *parser)
{
    const char *before = parser->plan->choices.items[CHOICE_OUTPUT].value;
    choices_set(&parser->plan->choices, CHOICE_OUTPUT, joined(parser, before), parser->flag);
    return MPI_SUCCESS;
}

/* Open MPI 5's --display and --runtime-options. */
static int choose_each(struct parser *parser)
{
    int error = MPI_SUCCESS;
    for (char *rest = (char *)joined(parser, NULL); rest && !error;) {
        char *value = strsep(&rest, ",");
        const char *name = strsep(&value, ":=");
        const char *state = value && word_is(value, "0|false") ? "off" : "on";
        if (word_is(name, "map|map-devel|allocation|alloc"))
            error = choose(parser, CHOICE_DISPLAY_MAP, state);
        else if (word_is(name, "bind|bindings"))
            error = choose(parser, CHOICE_REPORT_BINDINGS, state);
        else if (word_is(name, "donotlaunch"))
            error = choose(parser, CHOICE_DRY_RUN, state);
        else if (word_is(name, "recoverable"))
            error = choose(parser, CHOICE_FAULT_TOLERANCE, state);
        else if (!word_is(name, "topo|cpus|show-progress|fwd-environment|get-stack-traces|"
                                "report-state-on-timeout"))
            error = FAIL(MPI_ERR_ARG, "Weft has no \"%.40s\" for %s", name, parser->flag);
    }
    return error;
}

static int refuse_option(struct parser *parser)
{
    return FAIL(MPI_ERR_ARG,
                "%.40s could change the ranks' number or place, and Weft lacks it. Say what you "
                "want with -n, --host, --map-by, --mca and -x",
                parser->flag);
}

/* With one dash it is Intel MPI's table of algorithms, and with two a file of Open MPI's options.
 */
static int refuse_tuning(struct parser *parser)
{
    return parser->flag[1] == '-' ? refuse_option(parser) : MPI_SUCCESS;
}

static int set_config(struct parser *parser)
{
    if (parser->config_path)
        return FAIL(MPI_ERR_ARG, "%s names a second config file; a job has only one", parser->flag);
    parser->config_path = parser->value;
    return MPI_SUCCESS;
}

static int set_universe(struct parser *parser)
{
    if (strcasecmp(parser->value, "system") == 0 || strcasecmp(parser->value, "infinite") == 0)
        return MPI_SUCCESS;
    return read_integer(parser, 1, &parser->plan->universe_size);
}

static int set_input(struct parser *parser)
{
    parser->plan->input_rank = word_is(parser->value, "all") ? INPUT_ALL : INPUT_NONE;
    if (word_is(parser->value, "all|none"))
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
        if (!has_word(parser))
            return FAIL(MPI_ERR_ARG, "%s %.80s needs a value after it", parser->flag, name);
        words_add(environment, "%s=%s", name, *parser->rest++);
    } else if (getenv(name)) {
        words_add(environment, "%s=%s", name, getenv(name));
    }
    return MPI_SUCCESS;
}

static int export_variable(struct parser *parser)
{
    bool first = parser->program == parser->plan->programs && !parser->plan->config.count;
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
    if (!word_is(parser->value, "mpi_errors_are_fatal|mpi_errors_abort|mpi_errors_return"))
        return FAIL(MPI_ERR_ARG,
                    "%s is \"%.80s\"; use mpi_errors_are_fatal, mpi_errors_abort or "
                    "mpi_errors_return",
                    parser->flag, parser->value);
    words_add(&parser->program->environment, "WEFT_JOB_ERRHANDLER=%s", parser->value);
    return MPI_SUCCESS;
}

static int set_memory_kinds(struct parser *parser)
{
    words_add(&parser->program->environment, "WEFT_MEMORY_ALLOC_KINDS=%s", parser->value);
    return MPI_SUCCESS;
}

static int check_program(struct parser *parser)
{
    words_add(&parser->plan->environment, "WEFT_CHECK=on");
    return MPI_SUCCESS;
}

static int check_and_continue(struct parser *parser)
{
    words_add(&parser->plan->environment, "WEFT_CHECK_CONTINUE=on");
    return check_program(parser);
}

static int check_and_ignore(struct parser *parser)
{
    parser->ignored = joined(parser, parser->ignored);
    words_add(&parser->plan->environment, "WEFT_CHECK_IGNORE=%s", parser->ignored);
    return check_program(parser);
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

static int add_host_list(struct parser *parser)
{
    words_add(&parser->program->host_lists, "%s", parser->value);
    return MPI_SUCCESS;
}

static int add_common_host_list(struct parser *parser)
{
    parser->plan->first_hosts_are_common |= parser->program == parser->plan->programs;
    return add_host_list(parser);
}

static int add_host_file(struct parser *parser)
{
    words_add(&parser->program->host_files, "%s", parser->value);
    return MPI_SUCCESS;
}

static int keep_for_hydra(struct parser *parser)
{
    const char *name = parser->flag + strspn(parser->flag, "-");
    words_add(&parser->plan->hydra_options, "-%.*s", (int)strcspn(name, "="), name);
    words_add(&parser->plan->hydra_options, "%s", parser->value);
    return MPI_SUCCESS;
}

/* Open MPI's launchers need to hear how to reach other hosts. */
static int take_parameter(struct parser *parser)
{
    if (!has_word(parser))
        return FAIL(MPI_ERR_ARG, "%s needs a name and a value", parser->flag);
    const char *value = *parser->rest++;
    words_add(&parser->plan->parameters, "OMPI_MCA_%s=%s", parser->value, value);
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
    {"n|np|c", true, .apply = set_count},
    {"x", true, .apply = export_variable},
    {"env", true, .apply = set_local_variable},
    {"genv", true, .apply = set_global_variable},
    {"wdir|wd", true, .apply = set_directory},
    {"path", true, .apply = set_search_path},
    {"initial-errhandler|mpi-initial-errhandler", true, .apply = set_error_handler},
    {"memory-alloc-kinds|mpi-memory-alloc-kinds", true, .apply = set_memory_kinds},
    {"configfile|app", true, .apply = set_config},
    {"timeout", true, .apply = set_timeout},
    {"kill-after", true, .apply = set_kill_after},
    {"check", false, .apply = check_program},
    {"check-continue", false, .apply = check_and_continue},
    {"check-ignore", true, .apply = check_and_ignore},
    {"counters", false, .apply = print_counters},
    {"profile", true, .apply = set_profile},
    {"usize", true, .apply = set_universe},
    {"report", false, .apply = show_report},
    {"help|h", false, .apply = show_help},
    {"version|V", false, .apply = show_version},
    {"adopt-singleton", true, .apply = adopt}, /* for Weft's library; no part of the manual */

    {"host|H", true, .apply = add_host_list},
    {"hosts", true, .apply = add_common_host_list},
    {"hostfile|machinefile|f", true, .apply = add_host_file},
    {"default-hostfile", true, .choice = CHOICE_DEFAULT_HOST_FILE},
    {"rmk", true, .choice = CHOICE_SCHEDULERS},
    {"localonly", false, .choice = CHOICE_SCHEDULERS, "user"},
    {"nolocal|skip-launch-node", false, .choice = CHOICE_NOT_HERE},
    {"launcher|launcher-exec|bootstrap|bootstrap-exec|iface|localhost", true,
     .apply = keep_for_hydra},
    {"mca|gmca|omca|prtemca|pmixmca|gprtemca|gpmixmca", true, .apply = take_parameter},

    {"map-by|mapby", true, .choice = CHOICE_MAP_BY},
    {"bynode", false, .choice = CHOICE_MAP_BY, "node"},
    {"byslot", false, .choice = CHOICE_MAP_BY, "slot"},
    {"bycore", false, .choice = CHOICE_MAP_BY, "core"},
    {"bysocket", false, .choice = CHOICE_MAP_BY, "socket"},
    {"rank-by|rankby", true, .choice = CHOICE_RANK_BY},
    {"bind-to|bindto", true, .choice = CHOICE_BIND_TO},
    {"bind-to-core", false, .choice = CHOICE_BIND_TO, "core"},
    {"bind-to-socket", false, .choice = CHOICE_BIND_TO, "socket"},
    {"bind-to-none", false, .choice = CHOICE_BIND_TO, "none"},
    {"ppn|perhost|grr|npernode|N", true, .choice = CHOICE_PER_HOST},
    {"rr", false, .choice = CHOICE_PER_HOST, "1"},
    {"pernode", false, .choice = CHOICE_PER_PLACE, "1:node"},
    {"npersocket", true, .choice = CHOICE_PER_SOCKET},
    {"ppr", true, .choice = CHOICE_PER_PLACE},
    {"cpus-per-proc|cpus-per-rank", true, .choice = CHOICE_CPUS_PER_RANK},
    {"cpu-set|cpu-list", true, .choice = CHOICE_CPU_SET},
    {"use-hwthread-cpus", false, .choice = CHOICE_THREADS_AS_CPUS},
    {"rankfile|rf", true, .choice = CHOICE_RANK_FILE},
    {"oversubscribe", false, .choice = CHOICE_OVERSUBSCRIBE},
    {"nooversubscribe", false, .choice = CHOICE_NO_OVERSUBSCRIBE},
    {"membind", true, .choice = CHOICE_MEMORY},
    {"display-map|display-devel-map|display-allocation|print-rank-map", false,
     .choice = CHOICE_DISPLAY_MAP},
    {"report-bindings", false, .choice = CHOICE_REPORT_BINDINGS},
    {"dry-run|do-not-launch", false, .choice = CHOICE_DRY_RUN},
    {"display|runtime-options|rtos", true, .apply = choose_each},

    {"stdin|s", true, .apply = set_input},
    {"tag-output|prepend-rank|l", false, .choice = CHOICE_TAG},
    {"timestamp-output|prepend-timestamp", false, .choice = CHOICE_TIMESTAMP},
    {"merge-stderr-to-stdout", false, .choice = CHOICE_MERGE},
    {"prepend-pattern", true, .choice = CHOICE_PREFIX},
    {"output-filename|output-directory", true, .choice = CHOICE_OUTPUT_FOLDER},
    {"outfile-pattern|outfile", true, .choice = CHOICE_OUTPUT_FILE},
    {"errfile-pattern|errfile", true, .choice = CHOICE_ERROR_FILE},
    {"output", true, .apply = add_output},

    {"with-ft", true, .choice = CHOICE_FAULT_TOLERANCE},
    {"enable-recovery|disable-auto-cleanup", false, .choice = CHOICE_FAULT_TOLERANCE},
    {"arch|soft|am|binding|order-nodes|hosts-group|gpus-per-proc", true, .apply = refuse_option},
    {"tune", true, .apply = refuse_tuning},
    {"allow-run-as-root|quiet|q|verbose|v|envall|genvall|envnone|genvnone|noprefix|ordered-output|"
     "print-all-exitcodes|disable-hostname-propagation|get-stack-traces|report-state-on-timeout|"
     "disable-recovery|disable-x|enable-x",
     .has_value = false},
    {"prefix|envlist|genvlist|demux|topolib", .has_value = true},
};

static int parse_option(struct parser *parser)
{
    parser->flag = *parser->rest++;
    const char *name = parser->flag + (parser->flag[1] == '-' ? 2 : 1);
    size_t length = strcspn(name, "=");
    const struct option *option = OPTIONS;
    while (!text_is_among(option->names, name, length, strncmp))
        if (++option == OPTIONS + COUNT_OF(OPTIONS))
            return FAIL(MPI_ERR_ARG, "%.80s is not an option; mpiexec --help lists them",
                        parser->flag);
    if (option->has_value) {
        if (!name[length] && !has_word(parser))
            return FAIL(MPI_ERR_ARG, "%s needs a value after it", parser->flag);
        parser->value = name[length] ? name + length + 1 : *parser->rest++;
    } else if (name[length]) {
        return FAIL(MPI_ERR_ARG, "%.80s takes no value", parser->flag);
    }
    if (option->apply)
        return option->apply(parser);
    const char *value = option->has_value ? parser->value : option->value ? option->value : "on";
    return option->choice ? choose(parser, option->choice, value) : MPI_SUCCESS;
}

/* A config file takes the place of the first program. A line of options alone goes on to the next.
 */
static int parse_options(struct parser *parser)
{
    struct words *config = &parser->plan->config;
    int error = MPI_SUCCESS;
    while (!error) {
        if (at_end_of_line(parser)) {
            parser->rest++;
        } else if (*parser->rest && strcmp(*parser->rest, "--") == 0) {
            parser->rest++;
            break;
        } else if (*parser->rest && **parser->rest == '-') {
            error = parse_option(parser);
        } else if (!*parser->rest && parser->config_path && !config->count) {
            error = config_read_file(config, parser->config_path);
            parser->rest = config->items;
        } else {
            break;
        }
    }
    if (!error && parser->config_path && !config->count)
        return FAIL(MPI_ERR_ARG, "%.80s names the programs, so no other may follow it",
                    parser->config_path);
    return error;
}

static int parse_program(struct parser *parser)
{
    struct plan *plan = parser->plan;
    parser->program = plan_add_program(plan);
    if (parse_options(parser))
        return MPI_ERR_ARG;
    for (; has_word(parser) && strcmp(*parser->rest, ":") != 0; parser->rest++)
        words_add(&parser->program->arguments, "%s", *parser->rest);
    if (!parser->program->arguments.count && !plan->adopted_socket)
        return FAIL(MPI_ERR_ARG,
                    "no program is named%s. Usage: mpiexec -n RANKS PROGRAM "
                    "[ARGUMENT...]; mpiexec --help tells more",
                    plan->program_count > 1 ? " after a colon" : "");
    return MPI_SUCCESS;
}

/* The variables that mpiexec inherits as a rank of another job were meant for that job. */
static int complete_choices(struct plan *plan)
{
    struct choices *choices = &plan->choices;
    if (choices_take_variables(choices, plan->parameters.items, false) ||
        choices_take_variables(choices, plan->programs->environment.items, false) ||
        choices_take_variables(choices, plan->environment.items, false) ||
        choices_take_variables(choices, allocation_is_taken() ? NULL : environ, false))
        return MPI_ERR_ARG;
    for (int i = 1; i < plan->program_count; i++)
        if (choices_take_variables(choices, plan->programs[i].environment.items, true))
            return MPI_ERR_ARG;
    const struct chosen *tolerance = &choices->items[CHOICE_FAULT_TOLERANCE];
    if (chosen_is_on(tolerance)) {
        if (!word_is(tolerance->value, "ulfm|mpi|on|1|yes|y|true|t|enable|enabled"))
            return chosen_refuse(tolerance, "use ulfm, or no");
        words_add(&plan->environment, "WEFT_FAULT_TOLERANCE=on");
    }
    return output_choices_read(&plan->streams, choices, &plan->texts);
}

int plan_parse(struct plan *plan, char **arguments)
{
    *plan = (struct plan){.kill_after = -1};
    struct parser parser = {plan, NULL, arguments, "MPIEXEC_TIMEOUT",
                            .value = getenv("MPIEXEC_TIMEOUT")};
    int error = parser.value && *parser.value ? set_timeout(&parser) : MPI_SUCCESS;
    while (!error && !(error = parse_program(&parser)) && *parser.rest) {
        /* A line of a config file ends a program, with a colon or without. */
        parser.rest += !at_end_of_line(&parser);
        if (at_end_of_line(&parser) && !*++parser.rest)
            break;
    }
    if (error && plan->config.count)
        return FAIL(error, "%.80s: %s", parser.config_path, failure_take_explanation());
    return error || plan->adopted_socket ? error : complete_choices(plan);
}

struct program *plan_add_program(struct plan *plan)
{
    size_t count = (size_t)plan->program_count;
    if ((count & (count - 1)) == 0)
        plan->programs = reallocate(plan->programs, 2 * count + 1, sizeof *plan->programs);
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
        words_free(&plan->programs[i].host_lists);
        words_free(&plan->programs[i].host_files);
        free(plan->programs[i].file);
    }
    free(plan->programs);
    words_free(&plan->environment);
    words_free(&plan->parameters);
    words_free(&plan->config);
    words_free(&plan->texts);
    free(plan->shares);
    words_free(&plan->hydra_options);
    words_free(&plan->prrte_options);
}
