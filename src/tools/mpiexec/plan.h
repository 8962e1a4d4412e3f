/* What the command line asks for. */
#pragma once

#include "base/words.h"
#include "tools/mpiexec/choices.h"
#include "tools/mpiexec/stream_options.h"

/* mpiexec's own exit statuses, which are those of the shell and of timeout(1). */
enum {
    EXIT_USAGE = 2,
    EXIT_TIMEOUT = 124,
    EXIT_CANNOT_RUN = 126,
    EXIT_NOT_FOUND = 127,
    EXIT_BY_SIGNAL = 128,
};

/* Ranks that one mpiexec starts together on its host. */
enum { RANK_LIMIT = 8192 };

/* What stands between two colons. */
struct program {
    int count; /* 0 if not given */
    struct words arguments;
    struct words environment; /* NAME=VALUE */
    struct words host_lists, host_files;
    const char *directory, *search_path;
    char *file; /* set by program_find() */
};

struct plan {
    struct program *programs;
    int program_count;
    struct words environment; /* for all programs */
    struct choices choices;
    bool first_hosts_are_common; /* the first program's list is that of the others too */
    struct processors *shares;   /* for each rank, or NULL */
    struct stream_options streams;
    int input_rank; /* or INPUT_NONE or INPUT_ALL */
    int universe_size;
    int64_t timeout,
        kill_after; /* nanoseconds; a timeout of 0 is none, and a kill_after of -1 unsaid */
    bool counters;
    const char *profile_path; /* or NULL */

    struct words parameters;    /* those of --mca, as the variables that mean the same */
    struct words config, texts; /* that the rest points into */
    struct words hydra_options, prrte_options; /* of use only if the job is handed over */
    int adopted_socket; /* to a process that had no launcher and needs one; or 0 */
};

/* Fails with an explanation. The plan points into `arguments`, which end with NULL. */
int plan_parse(struct plan *plan, char **arguments);
void plan_free(struct plan *plan);

struct program *plan_add_program(struct plan *plan);
int64_t plan_size(const struct plan *plan);

/* Finds the program's file. If it cannot, it explains and returns the exit status. */
int program_find(struct program *program);

/* The value that the program's ranks will see, or NULL. */
const char *program_variable(const struct program *program, const char *name);

void print_help(void);
