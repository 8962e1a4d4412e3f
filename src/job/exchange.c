#include "job/exchange.h"

#include "base/allocate.h"
#include "base/report.h"
#include "job/cores.h"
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
    cpu_set_t allowed;
};

static const struct store *store;

static const char *parse_block(const char *text, long block[static 3])
{
    for (int i = 0; i < 3; i++) {
        char *end = NULL;
        if (*text != (i ? ',' : '('))
            return NULL;
        block[i] = strtol(text + 1, &end, 10);
        if (end == text + 1 || block[i] < (i > 0) || block[i] > INT_MAX / 2)
            return NULL;
        text = end;
    }
    return *text == ')' ? text + 1 : NULL;
}

int *exchange_parse_mapping(const char *text, int size)
{
    static const char START[] = "(vector,";
    if (strncmp(text, START, strlen(START)) != 0)
        return NULL;
    int *hosts = allocate((size_t)size, sizeof *hosts);
    int placed = 0;
    long block[3];
    for (text += strlen(START); (text = parse_block(text, block)); text++) {
        for (long i = 0; i < block[1] * block[2] && placed < size; i++)
            hosts[placed++] = (int)(block[0] + i / block[2]);
        if (*text == ',')
            continue;
        if (*text != ')')
            break;
        for (int rank = placed; rank < size; rank++)
            hosts[rank] = hosts[rank - placed];
        return hosts;
    }
    free(hosts);
    return NULL;
}

static struct card card_of(int rank)
{
    struct card card;
    if (store->get(rank, "card", &card, sizeof card) != sizeof card)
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
static void count_cores(cpu_set_t allowed)
{
    for (int rank = 0; rank < job.size && CPU_COUNT(&allowed) < job.local_size; rank++) {
        if (job_host_of(rank) == job_host_of(job.rank)) {
            struct card card = card_of(rank);
            CPU_OR(&allowed, &allowed, &card.allowed);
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
    if (!store->put("card", &own, sizeof own) || !store->barrier()) {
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
