#include "transport/fallback.h"

#include "base/report.h"
#include "job/dynamic.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#define TO_ACCEPT "WEFT_TRANSPORTS=shm,tcp accepts that without a word"

static bool has_fallen_back(int index)
{
    struct address address;
    size_t length = 0;
    peer_fetch_address(index, &address);
    return address_part(&address, ADDRESS_FELL_BACK, &length);
}

/* Asks one rank of each host, and stops at once where hosts are alike. */
static bool earlier_rank_has_fallen_back(void)
{
    for (int rank = job.rank - 1; rank >= 0; rank--)
        if ((rank == job.rank - 1 || job_host_of(rank) != job_host_of(rank + 1)) &&
            has_fallen_back(rank))
            return true;
    return false;
}

void fallback_tell_of_host(const char *reasons)
{
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, HOST_NAME_MAX);
    if (!earlier_rank_has_fallen_back())
        report_warning("%s cannot use RDMA, so its messages to other hosts go by tcp, which is "
                       "much slower:%s\nweft-info on a host shows what it can use, and " TO_ACCEPT,
                       host, reasons);
}

/* Any two ranks may find this out, at any time, so the launcher's names decide who was first. Under
 * a launcher that keeps none, each rank tells once. */
static bool is_first_to_tell(void)
{
    static atomic_flag has_asked = ATOMIC_FLAG_INIT;
    char name[64], found[JOB_PORT_BYTES];
    if (atomic_flag_test_and_set(&has_asked))
        return false;
    snprintf(name, sizeof name, "weft-fallback-%" PRIx64, job.id);
    bool is_first =
        job.size == 1 || (job_lookup_name(name, found) &&
                          (!job_publish_name(name, "told") || job_lookup_name(name, found)));
    failure_take_explanation();
    return is_first;
}

void fallback_tell_of_peer(struct peer *peer, const struct transport *used, const char *reasons)
{
    if (has_fallen_back(peer->index) || !is_first_to_tell())
        return;
    char who[2 * HOST_NAME_MAX];
    peer_describe(peer, who, sizeof who);
    report_warning("RDMA does not reach %s, so messages to it go by %s, which is much slower:%s\n"
                   "Other pairs of ranks may do the same. weft-info on a host shows what it can "
                   "use, and " TO_ACCEPT,
                   who, used->name, reasons);
}
