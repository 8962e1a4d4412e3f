/* Reports from the ranks of a job that mpiexec has handed to another launcher, to the observer that
 * it left behind (tools/mpiexec/handover/observer.h). They do not go by a transport, which they
 * would stir. Each has a TCP connection of its own, with the lines of job/wire.h:
 *
 *   rank:      nonce=
 *   observer:  proof= nonce=
 *   rank:      proof= job= rank= size= now=, then any lines, then cmd=done
 *   observer:  cmd=go_on, or cmd=end for a deadlock */
#pragma once

#include "base/clock.h"
#include "job/job.h"

enum { OBSERVER_ADDRESS_LIMIT = 16 };
enum prover { PROVER_OBSERVER, PROVER_RANK };

int64_t observation_proof(const uint8_t secret[static JOB_SECRET_BYTES], enum prover prover,
                          int64_t nonce);

/* Between a waiting thread's reports, so that the observer gets at most 1,000 in a second. */
static inline int64_t observation_interval(int size)
{
    return larger(size, 400) * MILLISECOND;
}

/* Looks for an observer of this job, and sets job.is_profiled if that wants a profile. */
void observation_open(void);
bool observation_is_on(void);

/* Sends lines, each with its newline, and ends the job if the observer says so. It gives up soon,
 * unless the report `is_last`. NULL, or why it failed. */
const char *observation_report(const char *lines, bool is_last);
