/* What job.c needs from each kind of launcher. */
#pragma once

#include "job/job.h"

#include <sys/types.h>

/* What join() returns in a program that a rank started: it sees the rank's variables, but is a job
 * of its own. */
enum { JOIN_NOT_A_RANK = -1 };

struct launcher {
    /* Fills in `job`, or fails with an explanation. */
    int (*join)(void);
    void (*enter_world)(void); /* optional */
    void (*leave)(void);
    void (*publish)(const void *address, size_t length);
    /* The address's length, or -1. */
    ssize_t (*fetch)(int rank, uint8_t address[static JOB_ADDRESS_LIMIT]);
    /* Asks for the job's end. It may return. */
    void (*abort)(int status);
};

extern const struct launcher mpiexec_launcher;
