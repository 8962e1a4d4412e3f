/* The command line that gives a job to another launcher. */
#pragma once

#include "base/byte_queue.h"
#include "tools/mpiexec/placement/placement.h"

struct handed_job {
    struct plan *plan;
    const struct placement *placement;
    struct words command;
    char *self;  /* mpiexec's file */
    int *counts; /* of each host's ranks */
    int used_hosts;
    int runs; /* of ranks on one host, in the first ranks that the others repeat */
    const struct host *with_user, *with_port, *with_ipv6; /* one that has ranks, or NULL */
    bool ports_differ;
};

struct taker {
    /* Why it cannot run the job, or NULL. Without the function, it runs any. */
    const char *(*objection)(const struct handed_job *job);
    /* Adds all that follows the launcher's file, and sets the variables that it reads. */
    void (*describe)(struct handed_job *job);
};

extern const struct taker srun_taker, hydra_taker, open_mpi_taker;

static inline const struct host *host_of(const struct handed_job *job, int rank)
{
    return &job->placement->hosts.items[job->placement->host_of[rank]];
}

void add_pair(struct words *command, const char *flag, const char *value);

/* Takes `item` over. */
void append_item(struct byte_queue *list, char *item, const char *separator);

/* Adds a file with no name, which the launcher inherits. These two free the lines. */
void add_as_file(struct words *command, const char *flag, struct byte_queue *lines);

/* Adds the lines as one argument with commas between them, if the kernel takes one so long. */
void add_list(struct words *command, const char *flag, const char *file_flag,
              struct byte_queue *lines);

/* Adds "RANK", "all" or "none". */
void add_input(struct handed_job *job, const char *start);

void add_program(struct handed_job *job, const struct program *program);

/* With colons between them, and `flag` before each variable of `for_all` and of their own. */
void add_programs(struct handed_job *job, const char *flag, const struct words *for_all);
