/* Findings that are told at once. */
#pragma once

#include "check/site.h"
#include "comm/comm.h"

/* What one call has done. */
struct deed {
    int rank; /* in the job */
    const struct site *site;
    const char *verb, *object;
};

struct fault {
    const char *what;
    struct comm *comm;         /* or NULL */
    struct deed first, second; /* the second may have no site */
    const char *remedy;
    bool is_found_once; /* by one rank for all */
    bool blocks_job;    /* there is no going on after it */
};

/* Prints it and ends the job. It returns if all its sites are ignored, or under
 * WEFT_CHECK_CONTINUE, which prints each once. */
void fault_report(struct fault fault);

/* From now on, a process that exits with 0 exits with 1. */
void fail_at_exit(void);

void faults_close(void);
