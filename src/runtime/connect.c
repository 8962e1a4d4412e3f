/* Two groups become an intercommunicator: their roots trade rosters over a socket. */
#include "runtime/processes.h"

#include "base/allocate.h"
#include "base/clock.h"
#include "base/report.h"
#include "comm/construct.h"
#include "message/connection.h"
#include "object/name.h"
#include "runtime/call.h"
#include "runtime/port.h"
#include "runtime/runtime.h"
#include "transport/selection.h"

#include <endian.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { DEFAULT_TIMEOUT_SECONDS = 180, ROSTER_LIMIT = 1 << 30 };

#define GREETING_MARK UINT64_C(0x0100000074666557) /* "Weft", and this exchange's version */

/* What one root first tells the other. Numbers are little-endian. */
struct port_greeting {
    uint64_t mark, context, root;
    char host[HOST_NAME_MAX + sizeof(uint64_t)]; /* empty if the group spans several */
};

/* What a root then tells its group. */
struct connection_terms {
    struct meeting meeting;
    bool network;
};

static int lost_the_other_side(void)
{
    return FAIL(MPI_ERR_PORT, "the other side ended or failed while the groups were being joined");
}

static bool is_on_this_host(const struct rank_map *members)
{
    for (int rank = 0; rank < members->size; rank++)
        if (!peer_is_local(rank_map_index(members, rank)))
            return false;
    return true;
}

static int greet(const struct comm *comm, int socket, struct connection_terms *terms)
{
    struct port_greeting ours = {htole64(GREETING_MARK), htole64(team_fresh_context()),
                                 htole64((uint64_t)comm->team.rank), ""};
    struct port_greeting theirs;
    if (is_on_this_host(&comm->members))
        gethostname(ours.host, HOST_NAME_MAX);
    if (!call_exchange(socket, &ours, sizeof ours, &theirs, sizeof theirs, NO_DEADLINE))
        return lost_the_other_side();
    if (theirs.mark != ours.mark || le64toh(theirs.root) > INT_MAX)
        return FAIL(MPI_ERR_PORT, "the other side does not run this version of Weft");
    terms->meeting.context = le64toh(ours.context ^ theirs.context);
    terms->meeting.remote_leader = (int)le64toh(theirs.root);
    terms->network = !*ours.host || memcmp(ours.host, theirs.host, sizeof ours.host) != 0;
    return MPI_SUCCESS;
}

/* Each member gives its own entry, because an address grows when a network is opened. */
static int gather_roster(struct comm *comm, struct roster *all)
{
    size_t size = (size_t)comm->members.size;
    struct roster own = roster_pack(&(struct rank_map){.size = 1, .first = job.rank}, true);
    int64_t *lengths = allocate(2 * size, sizeof *lengths);
    int64_t *offsets = lengths + size;
    int error = collective_allgather(&comm->collective, &own.length, sizeof own.length, lengths);
    for (size_t rank = 0; rank < size; all->length += lengths[rank++])
        offsets[rank] = all->length;
    all->bytes = allocate_bytes((size_t)all->length);
    if (!error)
        error = collective_allgatherv(&comm->collective, own.bytes, all->bytes, lengths, offsets);
    free(lengths);
    free(own.bytes);
    return error;
}

/* Returns when each root knows the other's processes. */
static int trade_rosters(int socket, struct roster ours, int remote_root, struct roster *theirs)
{
    uint64_t our_length = htole64((uint64_t)ours.length);
    uint64_t length = 0;
    if (!call_exchange(socket, &our_length, sizeof our_length, &length, sizeof length,
                       NO_DEADLINE) ||
        le64toh(length) > ROSTER_LIMIT)
        return lost_the_other_side();
    theirs->length = (int64_t)le64toh(length);
    theirs->bytes = allocate_bytes((size_t)theirs->length + 1);
    if (!call_exchange(socket, ours.bytes, (size_t)ours.length, theirs->bytes,
                       (size_t)theirs->length, NO_DEADLINE))
        return lost_the_other_side();
    struct rank_map remote = {0};
    int error = roster_unpack(*theirs, &remote);
    bool we_agree = !error && remote_root < remote.size;
    rank_map_release(&remote);
    uint8_t they_agree = 0;
    if (!call_exchange(socket, &we_agree, 1, &they_agree, 1, NO_DEADLINE) || !they_agree ||
        !we_agree)
        return error ? error : lost_the_other_side();
    return MPI_SUCCESS;
}

/* The newcomers on this host need cores too, and waiting must then give them up. */
static void make_room_for(const struct rank_map *remote)
{
    static atomic_int guests;
    for (int rank = 0; rank < remote->size; rank++) {
        int index = rank_map_index(remote, rank);
        guests += index >= job.size && peer_is_local(index);
    }
    if (job.local_size + guests > job.cores)
        job.crowded = true;
}

int processes_meet(struct comm *comm, int root, int socket, int error, struct comm **result)
{
    bool is_root = comm->team.rank == root;
    struct connection_terms terms;
    memset(&terms, 0, sizeof terms);
    if (is_root)
        terms.meeting.error = error ? error : greet(comm, socket, &terms);
    if ((error = collective_bcast(&comm->collective, &terms, sizeof terms, root)))
        return error;
    struct roster ours = {0};
    struct roster theirs = {0};
    if (!terms.meeting.error) {
        /* Should it fail, the first message to the other side says why. */
        if (terms.network && transports_open_network())
            failure_take_explanation();
        terms.meeting.error = gather_roster(comm, &ours);
    }
    if (is_root && !terms.meeting.error)
        terms.meeting.error = trade_rosters(socket, ours, terms.meeting.remote_leader, &theirs);
    free(ours.bytes);
    error = intercomm_follow_leader(comm, root, terms.meeting, theirs, result);
    if (!error) {
        make_room_for(&(*result)->team.map);
        teams_connect(&(*result)->team.map);
    }
    return error;
}

int processes_check_root(const struct comm *comm, int root)
{
    if (root < 0 || root >= comm->members.size)
        return FAIL(MPI_ERR_ROOT, "root is %d; it must be from 0 to %d", root,
                    comm->members.size - 1);
    return comm_require_intra(comm);
}

/* A `deadline` of 0 accepts. */
static int meet_at_port(const char *port, int64_t deadline, int root, struct comm *comm,
                        struct comm **result)
{
    *result = NULL;
    int error = processes_check_root(comm, root);
    if (error)
        return error;
    int socket = -1;
    if (comm->team.rank == root && !port)
        error = FAIL(MPI_ERR_PORT, "port_name is NULL at the root");
    else if (comm->team.rank == root)
        error =
            deadline ? port_call(port, deadline, &socket) : port_accept(port, NO_DEADLINE, &socket);
    socket = error ? -1 : socket;
    error = processes_meet(comm, root, socket, error, result);
    if (socket >= 0)
        close(socket);
    return error;
}

int processes_accept(const char *port, struct info *info, int root, struct comm *comm,
                     struct comm **result)
{
    (void)info;
    return meet_at_port(port, 0, root, comm, result);
}

int processes_connect(const char *port, struct info *info, int root, struct comm *comm,
                      struct comm **result)
{
    int64_t seconds = info_number(info, "timeout", DEFAULT_TIMEOUT_SECONDS);
    int64_t deadline =
        seconds > 0 && seconds <= INT_MAX ? clock_nanoseconds() + seconds * SECOND : NO_DEADLINE;
    return meet_at_port(port, deadline, root, comm, result);
}

int processes_meet_parent(void)
{
    if (!job_parent_port())
        return MPI_SUCCESS;
    int error = meet_at_port(job_parent_port(), NO_DEADLINE, 0, &comm_world, &comm_parent);
    if (error)
        return FAIL(error, "cannot reach the job that spawned this one: %s",
                    failure_take_explanation());
    return name_set(comm_parent, "MPI_COMM_PARENT");
}

int processes_join(int socket, struct comm **result)
{
    *result = NULL;
    struct stat file;
    if (runtime_why_no_world())
        return FAIL(MPI_ERR_OTHER, "%s", runtime_why_no_world());
    if (fstat(socket, &file) || !S_ISSOCK(file.st_mode))
        return FAIL(MPI_ERR_ARG, "fd is %d, which is not an open socket", socket);
    return processes_meet(&comm_self, 0, socket, MPI_SUCCESS, result);
}

int processes_open_port(struct info *info, char *name, int capacity)
{
    char whole[JOB_PORT_BYTES];
    int error = port_open(info, job.host_count > 1 || job_may_spread(), whole);
    if (!error)
        snprintf(name, (size_t)capacity, "%s", whole);
    return error;
}

int processes_close_port(const char *name)
{
    return port_close(name);
}

static int check_names(const char *service, const char *port)
{
    if (!*service)
        return FAIL(MPI_ERR_ARG, "service_name is empty");
    if (port && (!*port || strlen(port) >= JOB_PORT_BYTES))
        return FAIL(MPI_ERR_PORT, "port_name has %zu bytes; it must have from 1 to %d",
                    strlen(port), JOB_PORT_BYTES - 1);
    return MPI_SUCCESS;
}

int processes_publish_name(const char *service, struct info *info, const char *port)
{
    (void)info;
    int error = check_names(service, port);
    return error ? error : job_publish_name(service, port);
}

int processes_unpublish_name(const char *service, struct info *info, const char *port)
{
    (void)info;
    return job_unpublish_name(service, port);
}

int processes_lookup_name(const char *service, struct info *info, char *port, int capacity)
{
    (void)info;
    char whole[JOB_PORT_BYTES];
    int error = check_names(service, NULL);
    if (!error && !(error = job_lookup_name(service, whole)))
        snprintf(port, (size_t)capacity, "%s", whole);
    return error;
}
