#include "job/exchange.h"

#include "base/allocate.h"
#include "base/report.h"
#include "hardware/cores.h"
#include "job/local_socket.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { FINGERPRINT_BYTES = 1024 };

/* What each rank tells the others when it joins. */
struct card {
    uint64_t id;                      /* rank 0's is the job's */
    uint8_t secret[JOB_SECRET_BYTES]; /* likewise */
    char host[HOST_NAME_MAX + 1];
    struct processors allowed; /* its zeroes at the end are not sent */
};

static const struct store *store;

static struct card card_of(int rank)
{
    struct card card = {0};
    if (store->get(rank, "card", &card, sizeof card) < (ssize_t)offsetof(struct card, allowed))
        report_fatal("the launcher knows nothing of rank %d. Does every rank run on this version "
                     "of Weft?",
                     rank);
    card.host[HOST_NAME_MAX] = '\0';
    return card;
}

static int *hosts_by_name(void)
{
    int *hosts = allocate((size_t)job.size, sizeof *hosts);
    struct card *firsts = NULL;
    for (int rank = 0, count = 0; rank < job.size; rank++) {
        struct card card = card_of(rank);
        int host = count - 1;
        while (host >= 0 && strcmp(firsts[host].host, card.host) != 0)
            host--;
        if (host < 0) {
            firsts = reallocate(firsts, (size_t)count + 1, sizeof *firsts);
            firsts[host = count++] = card;
        }
        hosts[rank] = host;
    }
    free(firsts);
    return hosts;
}

static int compare_numbers(const void *first, const void *second)
{
    int a = *(const int *)first;
    int b = *(const int *)second;
    return (a > b) - (a < b);
}

/* A launcher's numbers may have gaps. */
static void adopt_hosts(int *hosts)
{
    size_t size = (size_t)job.size;
    int *distinct = memcpy(allocate(size, sizeof *hosts), hosts, size * sizeof *hosts);
    qsort(distinct, size, sizeof *distinct, compare_numbers);
    size_t count = 0;
    for (size_t i = 0; i < size; i++)
        if (!count || distinct[i] != distinct[count - 1])
            distinct[count++] = distinct[i];
    for (size_t i = 0; i < size; i++) {
        const int *found = bsearch(&hosts[i], distinct, count, sizeof *distinct, compare_numbers);
        hosts[i] = (int)(found - distinct);
    }
    free(distinct);
    job.host_count = (int)count;
    job.local_size = 0;
    for (size_t i = 0; i < size; i++)
        job.local_size += hosts[i] == hosts[job.rank];
    if (count > 1)
        launcher_hosts = hosts;
    else
        free(hosts);
}

/* The launcher may have bound each rank to a share of what they have between them. */
static void count_cores(struct processors allowed)
{
    for (int rank = 0; rank < job.size && processors_count(&allowed) < job.local_size; rank++) {
        if (job_host_of(rank) == job_host_of(job.rank)) {
            struct card card = card_of(rank);
            CPU_OR_S(sizeof allowed, allowed.sets, allowed.sets, card.allowed.sets);
        }
    }
    job.cores = cores_usable(&allowed);
    job.crowded = job.local_size > job.cores;
}

static void take_fingerprint(char text[static FINGERPRINT_BYTES])
{
    static const char *const NAMES[] = {"PMI_FD",   "PMI_PORT",       "PMI_ID",
                                        "PMI_RANK", "PMIX_NAMESPACE", "PMIX_RANK"};
    *text = '\0';
    for (size_t i = 0; i < COUNT_OF(NAMES); i++) {
        const char *value = getenv(NAMES[i]);
        snprintf(text + strlen(text), FINGERPRINT_BYTES - strlen(text), "%s,", value ? value : "");
    }
}

bool exchange_rank_is_taken(void)
{
    char fingerprint[FINGERPRINT_BYTES];
    take_fingerprint(fingerprint);
    const char *taken = getenv("WEFT_JOB_TAKEN");
    return taken && strcmp(taken, fingerprint) == 0;
}

int exchange_join(const struct store *chosen, int *hosts)
{
    store = chosen;
    struct card own;
    memset(&own, 0, sizeof own);
    random_fill(&own.id, sizeof own.id);
    random_fill(own.secret, sizeof own.secret);
    gethostname(own.host, HOST_NAME_MAX);
    cores_allowed(&own.allowed);
    size_t length = sizeof own;
    while (!((const char *)&own)[length - 1]) /* there is a processor */
        length--;
    if (!store->put("card", &own, length) || !store->barrier()) {
        free(hosts);
        return FAIL(MPI_ERR_OTHER, "the launcher stopped answering while the ranks joined");
    }
    struct card first = card_of(0);
    job.id = first.id;
    memcpy(job.secret, first.secret, sizeof job.secret);
    adopt_hosts(hosts ? hosts : hosts_by_name());
    count_cores(own.allowed);

    char fingerprint[FINGERPRINT_BYTES];
    take_fingerprint(fingerprint);
    variable_set("WEFT_JOB_TAKEN", fingerprint);
    return MPI_SUCCESS;
}

void exchange_publish(const void *address, size_t length)
{
    if (!store->put("address", address, length) || !store->barrier())
        report_fatal("the launcher stopped answering while the ranks published their addresses");
}

ssize_t exchange_fetch(int rank, uint8_t address[static JOB_ADDRESS_LIMIT])
{
    return store->get(rank, "address", address, JOB_ADDRESS_LIMIT);
}
