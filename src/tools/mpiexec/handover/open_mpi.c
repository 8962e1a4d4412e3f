/* PRRTE's prterun, and Open MPI 4's orterun. */
#include "base/settings.h"
#include "tools/mpiexec/handover/command.h"

#include "job/wire.h"

#include <unistd.h>

/* Their sequential mappers take a line for each rank, and only in the default file go on from one
 * program to the next. They would take a field for processors, so those follow the last rank. */
static void add_hosts(struct handed_job *job)
{
    struct byte_queue lines = {0};
    for (int rank = 0; rank < job->placement->size; rank++)
        append_item(&lines, duplicate_text(host_of(job, rank)->name), "\n");
    for (int i = 0; i < job->placement->hosts.count; i++) {
        const struct host *host = &job->placement->hosts.items[i];
        if (job->counts[i] && host->user)
            append_item(&lines, text_format("%s username=%s", host->name, host->user), "\n");
        if (job->counts[i] && host->port)
            append_item(&lines, text_format("%s port=%d", host->name, host->port), "\n");
    }
    add_as_file(&job->command, "--default-hostfile", &lines);
}

/* These pass on only the variables that are named. */
static void describe(struct handed_job *job)
{
    struct words *command = &job->command;
    words_add(command, "--allow-run-as-root");
    words_add_all(command, &job->plan->prrte_options);
    if (settings.fault_tolerance)
        add_pair(command, "--runtime-options", "recoverable");
    add_hosts(job);
    if (job->with_ipv6) /* the others take no colon in a name */
        variable_set("OMPI_MCA_regx", "naive");
    add_pair(command, "--map-by", "seq:oversubscribe");
    add_pair(command, "--bind-to", "none");
    words_add(command, "--stdin");
    add_input(job, "");
    struct words variables = {0};
    for (char **entry = environ; *entry; entry++)
        if (strncmp(*entry, OBSERVER_VARIABLE "=", sizeof OBSERVER_VARIABLE) == 0)
            words_add(&variables, OBSERVER_VARIABLE); /* any user can read a command line */
        else if (strncmp(*entry, "WEFT_", strlen("WEFT_")) == 0 ||
                 strncmp(*entry, "OMP_", strlen("OMP_")) == 0 ||
                 strncmp(*entry, "LD_LIBRARY_PATH=", strlen("LD_LIBRARY_PATH=")) == 0)
            words_add(&variables, "%s", *entry);
    words_add_all(&variables, &job->plan->environment);
    add_programs(job, "-x", &variables);
    words_free(&variables);
}

const struct taker open_mpi_taker = {.describe = describe};
