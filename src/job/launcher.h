/* What job.c needs from each kind of launcher. */
#pragma once

#include "job/dynamic.h"
#include "job/job.h"

#include <sys/types.h>

/* What join() returns in a program that a rank started: it sees the rank's variables, but is a job
 * of its own. */
enum { JOIN_NOT_A_RANK = -1 };

struct launcher {
    /* Fills in `job` and the two variables below, or fails with an explanation. */
    int (*join)(void);
    /* Lets go of the launcher, which then takes the process's end as orderly. */
    void (*part)(void);
    void (*publish)(const void *address, size_t length);
    /* The address's length, or -1. */
    ssize_t (*fetch)(int rank, uint8_t address[static JOB_ADDRESS_LIMIT]);
    /* Asks for the job's end. It may return. */
    void (*abort)(int status);

    int (*spawn)(const struct job_command *commands, int count, const char *port);
    bool (*publish_name)(const char *service, const char *port);
    bool (*unpublish_name)(const char *service);
    bool (*lookup_name)(const char *service, char port[static JOB_PORT_BYTES]);
};

/* Each rank's host; NULL if there is only one. */
INTERNAL int *launcher_hosts;
INTERNAL char launcher_parent_port[JOB_PORT_BYTES];

extern const struct launcher mpiexec_launcher, pmi_launcher, pmix_launcher;

/* Only Weft's mpiexec follows a rank's life between joining and parting. */
void mpiexec_enter_world(void);
void mpiexec_leave(void);
bool mpiexec_spawn_has_failed(const char *port);

/* Starts an mpiexec to serve this process, which had none. It ends in mpiexec_launcher.part(). */
int mpiexec_start(void);

/* Weft's mpiexec keeps names as PMI-1 says. */
bool pmi_publish_name(const char *service, const char *port);
bool pmi_unpublish_name(const char *service);
bool pmi_lookup_name(const char *service, char port[static JOB_PORT_BYTES]);
