#include "transport/selection.h"

#include "base/allocate.h"
#include "base/clock.h"
#include "base/report.h"
#include "base/settings.h"
#include "hardware/devices.h"
#include "progress/sleeper.h"
#include "transport/fallback.h"
#include "transport/loss.h"
#include "transport/ofi/ofi.h"
#include "transport/outbox.h"
#include "transport/portals4/portals4.h"
#include "transport/self.h"
#include "transport/shm/shm.h"
#include "transport/tcp/tcp.h"
#include "transport/ucx/ucx.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { REASONS_BYTES = 1024, TRIALS_PER_TIMEOUT = 3 };

/* Unless the user names them, only the first RDMA network that opens is opened. */
static struct transport *const known[] = {&shm_transport, &portals4_transport, &ucx_transport,
                                          &ofi_transport, &tcp_transport};

struct transport *open_transports[POLLER_LIMIT + 1];

static enum { UNOPENED, OPEN, CLOSED } state;
static unsigned asked_for; /* by position in `known`; none means that Weft picks */
static const char *declined[COUNT_OF(known)];
static struct address own_address;
static struct lock selection_lock; /* the two above, and changes to the open transports */

static atomic_int trials;

static int read_choice(void)
{
    static const char separators[] = ", \t\r\n";
    const char *name = settings.transports;
    asked_for = 0;
    for (name += strspn(name, separators); *name; name += strspn(name, separators)) {
        size_t length = strcspn(name, separators);
        size_t at = 0;
        while (at < COUNT_OF(known) && (strlen(known[at]->name) != length ||
                                        strncasecmp(known[at]->name, name, length) != 0))
            at++;
        if (at == COUNT_OF(known))
            return FAIL(MPI_ERR_ARG,
                        "WEFT_TRANSPORTS names \"%.*s\"; set it to a list from shm, tcp, ucx, ofi "
                        "and portals4, "
                        "with commas between",
                        (int)smaller((int64_t)length, 80), name);
        asked_for |= 1U << at;
        name += length;
    }
    return MPI_SUCCESS;
}

static bool is_open(const struct transport *transport)
{
    for (struct transport **open = open_transports; *open; open++)
        if (*open == transport)
            return true;
    return false;
}

static const struct poller *last_poller;

static void list_pollers(void)
{
    size_t at = 0;
    for (; open_transports[at]; at++)
        endpoint.pollers[at] = &open_transports[at]->poller;
    endpoint.pollers[at] = last_poller;
}

void transports_add_poller(const struct poller *poller)
{
    last_poller = poller;
    list_pollers();
}

static bool is_rdma(const struct transport *transport)
{
    return transport != &shm_transport && transport != &tcp_transport;
}

static bool has_rdma_open(void)
{
    for (struct transport **open = open_transports; *open; open++)
        if (is_rdma(*open))
            return true;
    return false;
}

static void add_reason(char *reasons, const char *transport, const char *reason)
{
    size_t used = strlen(reasons);
    snprintf(reasons + used, REASONS_BYTES - used, "\n  %s: %s", transport, reason);
}

static void add_declined(char *reasons)
{
    for (size_t at = 0; at < COUNT_OF(known); at++)
        if (declined[at])
            add_reason(reasons, known[at]->name, declined[at]);
}

/* Whether the user has reason to expect RDMA, and has not chosen to do without. */
static bool misses_rdma(void)
{
    return !asked_for && !has_rdma_open() && (*settings.ofi_provider || rdma_devices_present());
}

static void tell_of_missing_rdma(void)
{
    char reasons[REASONS_BYTES] = "";
    add_declined(reasons);
    fallback_tell_of_host(reasons);
}

static void enlist(struct transport *transport)
{
    uint8_t part[JOB_ADDRESS_LIMIT];
    size_t length = transport->address(part, address_room(&own_address));

    lock_acquire(&selection_lock);
    address_append(&own_address, transport->number, part, length);
    for (struct transport **open = open_transports; transport; open++) {
        if (!*open || (*open)->exclusivity < transport->exclusivity) {
            struct transport *displaced = *open;
            *open = transport;
            transport = displaced;
        }
    }
    lock_release(&selection_lock);
    list_pollers();
}

static int open_wanted(bool networks)
{
    for (size_t at = 0; at < COUNT_OF(known); at++) {
        bool asked = asked_for >> at & 1;
        bool wanted = asked_for ? asked : networks || known[at] == &shm_transport;
        if (!wanted || is_open(known[at]) || (!asked && is_rdma(known[at]) && has_rdma_open()))
            continue;
        declined[at] = known[at]->open(asked);
        if (!declined[at])
            enlist(known[at]);
        else if (asked)
            return FAIL(MPI_ERR_OTHER, "WEFT_TRANSPORTS names %s, which cannot be used: %s",
                        known[at]->name, declined[at]);
    }
    return MPI_SUCCESS;
}

/* The transport that brought it has taken note. */
static void handle_leave(struct peer *from, const void *header, struct payload payload)
{
    (void)from, (void)header, (void)payload;
}

int transports_open(void)
{
    if (state == OPEN)
        return MPI_SUCCESS;
    if (state == CLOSED)
        return FAIL(MPI_ERR_OTHER, "MPI cannot start again once the process has begun to exit");
    int error = read_choice();
    if (error)
        return error;

    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, HOST_NAME_MAX);
    address_start(&own_address);
    address_append(&own_address, ADDRESS_HOST_NAME, host, strlen(host));
    peers_open();
    am_handlers[HANDLER_LEAVE] = handle_leave;
    endpoint.drain_backlogs = outbox_drain;
    endpoint.tidy = transports_tidy;
    state = OPEN;
    error = open_wanted(job.host_count > 1);
    if (error) {
        transports_close();
        state = UNOPENED;
        return error;
    }
    bool falls_back = job.host_count > 1 && misses_rdma();
    if (falls_back)
        address_append(&own_address, ADDRESS_FELL_BACK, "", 0);
    job_publish(own_address.bytes, own_address.length);
    if (falls_back)
        tell_of_missing_rdma();
    return MPI_SUCCESS;
}

int transports_open_network(void)
{
    progress_hold();
    bool is_new = !is_open(&tcp_transport);
    int error = open_wanted(true);
    if (!error && is_new && misses_rdma()) {
        lock_acquire(&selection_lock);
        address_append(&own_address, ADDRESS_FELL_BACK, "", 0);
        lock_release(&selection_lock);
        if (job.rank == 0)
            tell_of_missing_rdma();
    }
    progress_release();
    progress_wake(); /* sleepers must watch the new descriptors */
    return error;
}

bool transports_have_delivered(void)
{
    for (struct transport **open = open_transports; *open; open++)
        if ((*open)->is_delivered && !(*open)->is_delivered())
            return false;
    return !trials;
}

/* Nothing wakes this process when a peer's kernel has taken what it was sent. */
void transports_rest(void)
{
    struct wait wait = {.longest_sleep = MILLISECOND};
    for (struct transport **open = open_transports; *open; open++)
        PROGRESS_UNTIL((*open)->take_leave(), &wait);
    endpoint.is_resting = true;
}

void transports_depend_on(struct peer *peer, bool depends)
{
    progress_hold();
    for (struct transport **open = open_transports; *open; open++)
        if ((*open)->depend_on)
            (*open)->depend_on(peer, depends);
    progress_release();
}

void transports_tidy(bool thoroughly)
{
    progress_hold();
    for (struct transport **open = open_transports; *open; open++)
        if ((*open)->tidy)
            (*open)->tidy(thoroughly);
    progress_release();
}

void transports_close(void)
{
    if (state != OPEN)
        return;
    progress_thread_stop();
    /* What is left is for peers that no longer listen, or it would have been waited for. */
    while (progress_poll())
        continue;
    for (struct transport **open = open_transports; *open; open++)
        (*open)->close();
    memset(open_transports, 0, sizeof open_transports);
    endpoint.pollers[0] = NULL;
    sleeper_close();
    peers_close();
    state = CLOSED;
}

void transports_address(struct address *address)
{
    lock_acquire(&selection_lock);
    *address = own_address;
    lock_release(&selection_lock);
}

bool transports_share_memory(void)
{
    return shm_is_open();
}

/* A network that another could replace takes no message until it has heard from the peer. */
struct trial {
    struct transport *transport;
    int64_t deadline;
    char reasons[]; /* of those before it */
};

static enum outcome send_after_trial(struct peer *peer, struct active_message *am);
static struct transport on_trial = {.name = "none yet", .send = send_after_trial};

static struct transport *begin_trial(struct peer *peer, struct transport *transport,
                                     const char *reasons)
{
    size_t size = strlen(reasons) + 1;
    peer->trial = allocate_bytes(sizeof *peer->trial + size);
    peer->trial->transport = transport;
    peer->trial->deadline =
        clock_nanoseconds() + settings.peer_timeout * SECOND / TRIALS_PER_TIMEOUT;
    memcpy(peer->trial->reasons, reasons, size);
    trials++;
    return &on_trial;
}

static bool any_may_reach(struct transport *const *transports, const struct address *address)
{
    size_t length = 0;
    for (; *transports; transports++)
        if (address_part(address, (*transports)->number, &length))
            return true;
    return false;
}

/* Tries those that are less exclusive than `failed`, or all if that is NULL. */
static struct transport *connect_by_address(struct peer *peer, const struct transport *failed,
                                            char reasons[static REASONS_BYTES])
{
    struct address address;
    struct transport *candidates[COUNT_OF(open_transports)];
    peer_fetch_address(peer->index, &address);
    lock_acquire(&selection_lock);
    memcpy(candidates, open_transports, sizeof candidates);
    lock_release(&selection_lock);

    if (settings.fault_tolerance && !address.length && peer->index < job.size) {
        peer_lost(peer->name, LOSS_BY_DEATH, "rank %d has ended before MPI_Init", peer->index);
        return &void_transport;
    }
    const char *fault = address_fault(&address);
    bool passed_rdma = failed, has_tried = failed;
    for (struct transport **transport = candidates; *transport; transport++) {
        if (failed && (*transport)->exclusivity >= failed->exclusivity)
            continue;
        size_t length = 0;
        const uint8_t *part = address_part(&address, (*transport)->number, &length);
        const char *reason = fault ? fault : "it does not have this transport open";
        if (part)
            reason = (*transport)->connect(peer, part, length);
        if (!reason && (*transport)->has_answered && any_may_reach(transport + 1, &address) &&
            !(*transport)->has_answered(peer))
            return begin_trial(peer, *transport, reasons);
        if (!reason && passed_rdma && !is_rdma(*transport))
            fallback_tell_of_peer(peer, *transport, reasons);
        if (!reason)
            return *transport;
        if (*transport != &shm_transport || peer_is_local(peer->index))
            add_reason(reasons, (*transport)->name, reason);
        passed_rdma |= is_rdma(*transport);
        has_tried |= part && *transport != &shm_transport;
    }
    add_declined(reasons);

    char who[2 * HOST_NAME_MAX];
    peer_describe(peer, who, sizeof who);
    if (settings.fault_tolerance && has_tried) { /* some networks find out as they connect */
        report_warning("no transport reaches %s, so it is taken for lost.%s", who, reasons);
        peer_lost(peer->name, LOSS_BY_ERROR, "no transport reaches %s", who);
        return &void_transport;
    }
    report_lost_peer(
        "no transport reaches %s.%s\nGive all ranks the same WEFT_TRANSPORTS, or leave it "
        "unset; weft-info shows what each host can use",
        who, reasons);
}

static void judge_trial(struct peer *peer)
{
    struct transport *transport = peer->trial->transport;
    bool has_answered = transport->has_answered(peer);
    if (!has_answered && clock_nanoseconds() < peer->trial->deadline)
        return;
    char reasons[REASONS_BYTES];
    snprintf(reasons, sizeof reasons, "%s", peer->trial->reasons);
    free(peer->trial);
    peer->trial = NULL;
    if (!has_answered) {
        transport->abandon(peer);
        add_reason(reasons, transport->name,
                   "no answer within a third of WEFT_PEER_TIMEOUT; see that the two hosts' devices "
                   "are on one network, or have a route");
        transport = connect_by_address(peer, transport, reasons);
    }
    atomic_store_explicit(&peer->transport, transport, memory_order_release);
    trials--;
}

static enum outcome send_after_trial(struct peer *peer, struct active_message *am)
{
    if (peer->trial)
        judge_trial(peer);
    return peer->trial ? OUTCOME_RETRY : peer_transport_locked(peer)->send(peer, am);
}

struct transport *transports_connect(struct peer *peer)
{
    char reasons[REASONS_BYTES] = "";
    struct transport *transport = &self_transport;
    if (peer_is_lost(peer))
        transport = &void_transport;
    else if (peer->index != job.rank)
        transport =
            shm_connect_back(peer) ? &shm_transport : connect_by_address(peer, NULL, reasons);
    atomic_store_explicit(&peer->transport, transport, memory_order_release);
    return transport;
}

int transports_survey(void (*tell)(const struct transport_survey *survey))
{
    bool has_network = false;
    int error = read_choice();
    for (size_t at = 0; at < COUNT_OF(known); at++) {
        struct transport *transport = known[at];
        bool asked = asked_for >> at & 1;
        struct transport_survey survey = {transport, .reason = transport->open(asked)};
        survey.is_allowed = asked || !asked_for;
        survey.is_chosen =
            !survey.reason && survey.is_allowed && (transport == &shm_transport || !has_network);
        has_network |= survey.is_chosen && transport != &shm_transport;
        tell(&survey);
        if (!survey.reason)
            transport->close();
    }
    return error;
}
