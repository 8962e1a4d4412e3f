#include "tools/mpiexec/dynamic.h"

#include "base/report.h"
#include "job/wire.h"
#include "tools/mpiexec/hosts.h"

#include <search.h>

struct name {
    char *service, *port; /* encoded */
};

static void *names;

static int check_host(const char *list)
{
    struct hosts hosts = {0};
    int error = hosts_parse(&hosts, list, strlen(list), "the info key \"host\"");
    if (!error && !hosts_are_local(&hosts))
        error = FAIL(MPI_ERR_SPAWN,
                     "cannot spawn on %.80s from a job on one host; name both hosts to mpiexec "
                     "--host",
                     list);
    hosts_free(&hosts);
    return error;
}

/* Takes one of the words that job/mpiexec.c writes. */
static int take_word(struct plan *plan, const char *word)
{
    if (*word == 'n') {
        long count = strtol(word + 1, NULL, 10);
        plan_add_program(plan)->count = (int)smaller(larger(count, 0), INT32_MAX);
        return MPI_SUCCESS;
    }
    struct program *program = plan->program_count ? &plan->programs[plan->program_count - 1] : NULL;
    if (program && *word == 'h')
        return check_host(word + 1);
    if (program && *word == 'd')
        program->directory = word + 1;
    else if (program && *word)
        words_add(*word == 'a' ? &program->arguments : &program->environment, "%s", word + 1);
    return MPI_SUCCESS;
}

static int read_plan(struct plan *plan, const char *words, size_t length)
{
    int error = MPI_SUCCESS;
    for (size_t done = 0; done < length && !error; done += strlen(words + done) + 1)
        error = take_word(plan, words + done);
    bool whole = plan_size(plan) > 0;
    for (int i = 0; i < plan->program_count; i++)
        whole &= plan->programs[i].arguments.count > 0;
    return error || whole ? error : FAIL(MPI_ERR_SPAWN, "the request names no program");
}

void dynamic_spawn(struct connection *connection, const char *request)
{
    size_t length = 0;
    char *words = wire_decode_text(wire_find(request, "programs"), &length);
    char *parent = wire_copy(request, "parent");
    struct plan plan = {.input_rank = INPUT_NONE, .streams = server_plan()->streams};
    if (read_plan(&plan, words, length) || world_start(&plan, parent)) {
        const char *reason = failure_take_explanation();
        char *digits = wire_encode(reason, strlen(reason));
        server_answer(connection, "cmd=spawn_result rc=1 reason=%s", digits);
        free(digits);
    } else {
        /* The parents wait for each of these ranks to call MPI_Init. */
        worlds[world_count - 1]->entered_round = 1;
        server_answer(connection, "cmd=spawn_result rc=0");
    }
    plan_free(&plan);
    free(parent);
    free(words);
}

static int compare_names(const void *first, const void *second)
{
    return strcmp(((const struct name *)first)->service, ((const struct name *)second)->service);
}

static struct name *find_name(const char *request)
{
    struct name wanted = {wire_copy(request, "service"), NULL};
    struct name **found = wanted.service ? tfind(&wanted, &names, compare_names) : NULL;
    free(wanted.service);
    return found ? *found : NULL;
}

static void free_name(struct name *name)
{
    free(name->service);
    free(name->port);
    free(name);
}

void dynamic_publish_name(struct connection *connection, const char *request)
{
    struct name *name = allocate(1, sizeof *name);
    *name = (struct name){wire_copy(request, "service"), wire_copy(request, "port")};
    bool added =
        name->service && name->port && !find_name(request) && tsearch(name, &names, compare_names);
    if (!added)
        free_name(name);
    server_answer(connection, "cmd=publish_result rc=%d", !added);
}

void dynamic_unpublish_name(struct connection *connection, const char *request)
{
    struct name *name = find_name(request);
    server_answer(connection, "cmd=unpublish_result rc=%d", !name);
    if (name) {
        tdelete(name, &names, compare_names);
        free_name(name);
    }
}

void dynamic_lookup_name(struct connection *connection, const char *request)
{
    const struct name *name = find_name(request);
    server_answer(connection, "cmd=lookup_result rc=%d port=%s", !name, name ? name->port : "");
}
