/* A communicator's life, and what it tells of itself. */
#include "base/allocate.h"
#include "comm/construct.h"
#include "comm/roster.h"
#include "device/kinds.h"
#include "message/abandoned.h"
#include "message/connection.h"
#include "message/failure.h"
#include "object/attribute.h"
#include "object/error.h"
#include "object/name.h"

#include <stdlib.h>

struct comm comm_world, comm_self;
struct comm *comm_parent;
void (*_Atomic comm_observer)(enum comm_event event, const struct comm *comm);

static struct tally parentless;

static void announce(enum comm_event event, const struct comm *comm)
{
    void (*observer)(enum comm_event, const struct comm *) =
        atomic_load_explicit(&comm_observer, memory_order_relaxed);
    if (UNLIKELY(observer))
        observer(event, comm);
}

static void open_comm(struct comm *comm, uint64_t context, int rank, const struct rank_map *members,
                      const struct rank_map *remote)
{
    struct object *owner = &comm->annotated.object;
    comm->members = rank_map_copy(members);
    comm->inter = remote != NULL;
    team_open(&comm->team, context, rank, remote ? remote : members, owner);
    collective_open(&comm->collective, context_derive(context, CONTEXT_COLLECTIVES, 0), rank,
                    members, owner);
    if (remote)
        collective_open_across(&comm->collective, remote);
}

static void close_comm(struct comm *comm)
{
    collective_close(&comm->collective);
    team_close(&comm->team);
    pairings_clear(&comm->pairings);
    rank_map_release(&comm->members);
    tally_clear(&comm->tally);
    object_release(comm->topology);
    object_release(comm->hints);
    object_release(comm->scope);
    object_release(comm->session);
    annotated_clear(comm);
}

static void destroy_comm(struct object *object)
{
    close_comm((struct comm *)object);
    free(object);
}

static void join_session(struct comm *comm, struct session *session)
{
    if (!session)
        return;
    object_retain(session);
    comm->session = session;
    comm->send_buffer.outer = &session->send_buffer;
}

struct comm *comm_new(struct comm *parent, uint64_t context, int rank,
                      const struct rank_map *members, const struct rank_map *remote)
{
    /* calloc() would pass by the allocator's cache for the thread. */
    struct comm *comm = allocate_bytes(sizeof *comm);
    *comm = (struct comm){0};
    object_init(&comm->annotated.object, OBJECT_COMM, destroy_comm);
    open_comm(comm, context, rank, members, remote);
    if (parent) {
        join_session(comm, parent->session);
        errhandler_inherit(comm, parent);
    }
    announce(COMM_CREATED, comm);
    return comm;
}

void comm_reopen(struct comm *comm, uint64_t context, const struct rank_map *members,
                 const struct rank_map *remote)
{
    collective_close(&comm->collective);
    team_close(&comm->team);
    rank_map_release(&comm->members);
    open_comm(comm, context, rank_map_find(members, job.rank), members, remote);
}

void comm_adopt(struct comm *comm, struct session *session, struct errhandler *errhandler)
{
    join_session(comm, session);
    if (errhandler)
        errhandler_set(comm, errhandler);
}

uint64_t comm_next_context(struct comm *comm)
{
    return context_derive(comm->team.context, CONTEXT_CHILD, ++comm->children);
}

uint64_t comm_context_without_parent(uint64_t key)
{
    return tally_next_context(&parentless, key);
}

void comms_open_world(void)
{
    struct rank_map world = {.size = job.size, .first = 0, .stride = 1};
    object_predefine(&comm_world.annotated.object, OBJECT_COMM, NUMBER_MPI_COMM_WORLD);
    open_comm(&comm_world, context_derive(context_of_process(job.id, 0), CONTEXT_WORLD, 0),
              job.rank, &world, NULL);
    name_preset(&comm_world, "MPI_COMM_WORLD");

    struct rank_map self = {.size = 1, .first = job.rank, .stride = 1};
    object_predefine(&comm_self.annotated.object, OBJECT_COMM, NUMBER_MPI_COMM_SELF);
    open_comm(&comm_self, context_derive(context_of_process(job.id, job.rank), CONTEXT_SELF, 0), 0,
              &self, NULL);
    name_preset(&comm_self, "MPI_COMM_SELF");
}

/* Their teams stay open until the process ends, for requests that outlive MPI_Finalize. */
void comms_close_world(void)
{
    first_numbered[NUMBER_MPI_COMM_WORLD] = first_numbered[NUMBER_MPI_COMM_SELF] = NULL;
}

void comms_close(void)
{
    if (comm_world.annotated.object.kind == OBJECT_COMM) {
        close_comm(&comm_world);
        close_comm(&comm_self);
    }
    tally_clear(&parentless);
}

int comm_free(struct comm **comm)
{
    if (object_is_predefined(&(*comm)->annotated.object))
        return FAIL(MPI_ERR_COMM, "%s is predefined and cannot be freed",
                    *comm == &comm_world ? "MPI_COMM_WORLD" : "MPI_COMM_SELF");
    int error = attributes_delete_all(*comm);
    if (error)
        return error;
    send_buffer_close(&(*comm)->send_buffer);
    announce(COMM_FREED, *comm);
    if (*comm == comm_parent)
        comm_parent = NULL;
    object_release(*comm);
    *comm = NULL;
    return MPI_SUCCESS;
}

int comm_disconnect(struct comm **comm)
{
    if (object_is_predefined(&(*comm)->annotated.object))
        return comm_free(comm);
    int error = attributes_delete_all(*comm);
    if (error)
        return error;
    send_buffer_close(&(*comm)->send_buffer);
    error = abandoned_await(&(*comm)->annotated.object);
    error = error ? error : collective_barrier(&(*comm)->collective);
    char nothing = 0;
    if (!error && (*comm)->inter)
        error = collective_swap_across(&(*comm)->collective, &nothing, 0, &nothing, 0);
    if (error_is_failure(error))
        error = MPI_SUCCESS; /* nothing more can pass */
    if (!error)
        teams_disconnect(&(*comm)->annotated.object, &(*comm)->members, &(*comm)->team.map);
    return error ? error : comm_free(comm);
}

int comm_get_parent(struct comm **parent)
{
    *parent = comm_parent;
    return MPI_SUCCESS;
}

int comm_require_intra(const struct comm *comm)
{
    return comm->inter ? FAIL(MPI_ERR_COMM, "the communicator is an intercommunicator; make an "
                                            "intracommunicator of it with MPI_Intercomm_merge")
                       : MPI_SUCCESS;
}

int comm_require_inter(const struct comm *comm)
{
    return comm->inter ? MPI_SUCCESS
                       : FAIL(MPI_ERR_COMM, "the communicator has no remote group, because it is "
                                            "not an intercommunicator");
}

int comm_test_inter(struct comm *comm, int *flag)
{
    *flag = comm->inter;
    return MPI_SUCCESS;
}

int comm_remote_size(struct comm *comm, int *size)
{
    int error = comm_require_inter(comm);
    if (!error)
        *size = comm->team.map.size;
    return error;
}

int comm_group(struct comm *comm, struct group **group)
{
    *group = group_from_map(&comm->members, comm->session);
    return MPI_SUCCESS;
}

int comm_remote_group(struct comm *comm, struct group **group)
{
    int error = comm_require_inter(comm);
    if (!error)
        *group = group_from_map(&comm->team.map, comm->session);
    return error;
}

int comm_compare(struct comm *first, struct comm *second, int *result)
{
    if (first == second || first->inter != second->inter) {
        *result = first == second ? MPI_IDENT : MPI_UNEQUAL;
        return MPI_SUCCESS;
    }
    /* The constants rise as the likeness falls. */
    int64_t likeness = larger(MPI_CONGRUENT, group_compare_maps(&first->members, &second->members));
    if (first->inter)
        likeness = larger(likeness, group_compare_maps(&first->team.map, &second->team.map));
    *result = (int)likeness;
    return MPI_SUCCESS;
}

/* The program's promises. They are kept for MPI_Comm_get_info; no path needs them to be fast. */
static const char *const assertions[] = {
    "mpi_assert_no_any_tag",
    "mpi_assert_no_any_source",
    "mpi_assert_exact_length",
    "mpi_assert_allow_overtaking",
    "mpi_assert_strict_persistent_collective_ordering",
};

static struct info *default_hints(void)
{
    struct info *hints = info_new();
    for (size_t i = 0; i < COUNT_OF(assertions); i++)
        info_set(hints, assertions[i], "false");
    return hints;
}

void comm_report_hint(struct comm *comm, const char *key, const char *value)
{
    if (!comm->hints)
        comm->hints = default_hints();
    info_set(comm->hints, key, value);
}

void comm_assert_kinds(struct comm *comm, struct info *info)
{
    if (!info_value(info, ASSERTED_KINDS_KEY))
        return;
    if (!comm->hints)
        comm->hints = default_hints();
    kinds_note_assertion(comm->hints, info);
}

int comm_report_kinds(const struct comm *comm, struct info *info)
{
    kinds_note_assertion(info, comm->hints);
    return kinds_report(info, comm->session ? comm->session->memory_kinds : NULL);
}

int comm_set_info(struct comm *comm, struct info *info)
{
    comm_assert_kinds(comm, info);
    for (size_t i = 0; i < COUNT_OF(assertions); i++) {
        const char *key = assertions[i];
        if (info_value(info, key))
            comm_report_hint(comm, key,
                             info_flag(info, key, info_flag(comm->hints, key, false)) ? "true"
                                                                                      : "false");
    }
    return MPI_SUCCESS;
}

int comm_get_info(struct comm *comm, struct info **info)
{
    *info = comm->hints ? info_copy(comm->hints) : default_hints();
    return comm_report_kinds(comm, *info);
}
