/* Who this process is and where its peers are, under whichever launcher started it. */
#pragma once

#include "base/compiler.h"

enum { JOB_SECRET_BYTES = 16, JOB_ADDRESS_LIMIT = 4096 };

struct job {
    uint64_t id; /* the same in all its ranks, and in no other job */
    int rank, size;
    int host_count;
    int local_size;       /* ranks on this host */
    _Atomic bool crowded; /* they outnumber the cores, or the cgroup's quota, that they may use */
    int cores;            /* that many */
    bool is_profiled;
    int launcher_process; /* Weft's mpiexec, as this process numbers it; else 0 */
    int appnum, universe_size;
    uint8_t secret[JOB_SECRET_BYTES]; /* known only to the job's ranks */
};

/* Valid after job_join(). */
INTERNAL struct job job;

/* Finds the launcher, or becomes a job of one rank. Also loads the settings, and sets up
 * report_identify(). Later calls do nothing. */
int job_join(void);

/* For tools: describes a job of one rank, whatever launcher there may be. */
void job_stand_alone(void);

/* False if Weft was built without its headers. */
extern const bool job_speaks_pmix;

/* For MPI_Init: from now on it is a fault if this rank ends before job_leave(), or if another ends
 * without having joined. A process that uses only sessions does not call it. */
void job_enter_world(void);

/* For MPI_Finalize: the rank may now end. Other launchers than Weft's answer nothing after that,
 * so while sessions are open they are not told until the process exits. */
void job_leave(bool sessions_remain);

/* Offers this rank's address to the others, once. */
void job_publish(const void *address, size_t length);

/* Waits until `rank` has published, copies its address, and returns the length. Thread-safe. Ends
 * the job with a message if the launcher cannot tell; but in a job that survives, gives 0 for a
 * rank that died first. */
size_t job_fetch(int rank, uint8_t address[static JOB_ADDRESS_LIMIT]);

/* The launcher's map: a number below host_count, equal for ranks that share a host. */
int job_host_of(int rank);

/* Ends this rank alone, as a loss to a job that survives. */
_Noreturn void job_withdraw(int status);

/* Ends every rank; the launcher exits with `status`. */
_Noreturn void job_end(int status);

/* The same, and shows the stack of the calling thread. */
_Noreturn void job_abort(int status);
