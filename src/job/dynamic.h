/* What a launcher does for dynamic processes: it starts further jobs, and keeps published names.
 * A process that has no launcher starts Weft's mpiexec for that, when first needed. Thread-safe. */
#pragma once

#include "base/words.h"

/* A port's name, with its zero, fits the smallest MPI_MAX_PORT_NAME of any ABI. */
enum { JOB_PORT_BYTES = 256 };

struct job_command {
    int count;
    struct words arguments;   /* the program first */
    struct words environment; /* NAME=VALUE */
    int inherited_count;      /* of its first entries, which are the caller's own */
    char *directory;          /* absolute */
    const char *host;         /* or NULL */
};

/* Starts a job, in which job_parent_port() gives `port`. Does not wait for it. Commands with a
 * count of 0 are left out, so those after them need WEFT_JOB_APPNUM. */
int job_spawn(const struct job_command *commands, int count, const char *port);

/* Whether the launcher says that a rank of the job that was to call `port` is lost. */
bool job_spawn_has_failed(const char *port);

/* Whether jobs that this one spawns, or was spawned with, may be on other hosts. */
bool job_may_spread(void);

/* NULL unless this job was spawned. */
const char *job_parent_port(void);

int job_publish_name(const char *service, const char *port);
int job_unpublish_name(const char *service, const char *port);
int job_lookup_name(const char *service, char port[static JOB_PORT_BYTES]);
