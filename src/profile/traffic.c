/* Enters in the ledger what data a call moves, and between whom. */
#include "profile/state.h"

#include "base/allocate.h"
#include "base/search_tree.h"
#include "comm/topology.h"
#include "datatype/datatype.h"
#include "window/window.h"

#include <stdlib.h>

enum { NO_PEER = -1 };

struct movement {
    int64_t bytes;
    int peer; /* its index, or NO_PEER */
    enum traffic kind;
    bool is_fetch;
};

/* What each start of a persistent request moves. */
struct routine {
    const struct request *request;
    struct movement *movements;
    size_t count;
};

/* Both are under ledger_lock. */
static void *routines;
static uint16_t flow_numbers[LEDGER_PEERS]; /* by peer index, from 1 */

static int compare_routines(const void *first, const void *second)
{
    uintptr_t one = (uintptr_t)((const struct routine *)first)->request;
    uintptr_t other = (uintptr_t)((const struct routine *)second)->request;
    return (one > other) - (one < other);
}

static struct routine *routine_of(const struct request *request)
{
    struct routine **found =
        tfind(&(struct routine){.request = request}, &routines, compare_routines);
    return found ? *found : NULL;
}

static void free_routine(void *routine)
{
    free(((struct routine *)routine)->movements);
    free(routine);
}

static void keep(const struct request *request, struct movement movement)
{
    struct routine *routine = routine_of(request);
    if (!routine) {
        routine = allocate(1, sizeof *routine);
        routine->request = request;
        tree_insert(routine, &routines, compare_routines);
    }
    routine->movements = reallocate(routine->movements, routine->count + 1, sizeof movement);
    routine->movements[routine->count++] = movement;
}

static void add(struct volume *volume, int64_t bytes)
{
    volume->messages++;
    volume->bytes += bytes;
}

static void enter(struct ledger_call *call, struct movement movement)
{
    int size_class = movement.bytes ? 64 - __builtin_clzll((uint64_t)movement.bytes) : 0;
    call->bytes += movement.bytes;
    add(&own_ledger->sizes[movement.kind][size_class], movement.bytes);
    if (movement.peer == NO_PEER || movement.peer >= LEDGER_PEERS)
        return;
    uint16_t *number = &flow_numbers[movement.peer];
    if (!*number) {
        own_ledger->flows[own_ledger->flow_count].peer = peer_name_at(movement.peer);
        *number = (uint16_t)++own_ledger->flow_count;
    }
    struct flow *flow = &own_ledger->flows[*number - 1];
    add(movement.is_fetch ? &flow->fetched : &flow->sent[movement.kind], movement.bytes);
}

static void move(struct profiled *profiled, struct movement movement)
{
    lock_acquire(&ledger_lock);
    if (profiled->keep_by)
        keep(profiled->keep_by, movement);
    else
        enter(profiled->call, movement);
    lock_release(&ledger_lock);
}

/* The type of an empty block may be NULL. */
static int64_t bytes_of(int64_t count, const struct datatype *type)
{
    return type ? count * type->size : 0;
}

void profile_send(struct profiled *profiled, enum traffic kind, const struct comm *comm, int rank,
                  int64_t count, const struct datatype *type)
{
    if (rank == MPI_PROC_NULL)
        return;
    struct movement movement = {bytes_of(count, type), rank_map_index(&comm->team.map, rank), kind,
                                false};
    /* A collective's empty blocks, and the one that a rank keeps, are no messages. */
    if (kind != TRAFFIC_COLLECTIVE || (movement.bytes && movement.peer != job.rank))
        move(profiled, movement);
}

void profile_access(struct profiled *profiled, const struct window *window, int rank, int64_t count,
                    const struct datatype *type, bool writes, bool reads)
{
    if (rank == MPI_PROC_NULL)
        return;
    int peer = rank_map_index(&window_team(window)->map, rank);
    if (writes)
        move(profiled, (struct movement){bytes_of(count, type), peer, TRAFFIC_ONE_SIDED, false});
    if (reads)
        move(profiled, (struct movement){bytes_of(count, type), peer, TRAFFIC_ONE_SIDED, true});
}

void profile_blocks(struct profiled *profiled, const struct comm *comm,
                    const struct profiled_blocks *blocks)
{
    const struct neighbors *neighbors = blocks->to_neighbors ? &comm->topology->destinations : NULL;
    int count = neighbors ? neighbors->count : comm->team.map.size;
    for (int i = 0; i < count; i++)
        profile_send(profiled, TRAFFIC_COLLECTIVE, comm, neighbors ? neighbors->ranks[i] : i,
                     blocks->counts.values ? numbers_at(blocks->counts, i) : blocks->count,
                     blocks->types ? blocks->types[i] : blocks->type);
}

void profile_share(struct profiled *profiled, int64_t count, const struct datatype *type)
{
    int64_t bytes = bytes_of(count, type);
    if (bytes)
        move(profiled, (struct movement){bytes, NO_PEER, TRAFFIC_COLLECTIVE, false});
}

void profile_shares(struct profiled *profiled, const struct comm *comm, struct numbers counts,
                    const struct datatype *type)
{
    int64_t count = 0;
    for (int i = 0; i < comm->members.size; i++)
        count += numbers_at(counts, i);
    profile_share(profiled, count, type);
}

void profile_file(struct profiled *profiled, int64_t count, const struct datatype *type)
{
    lock_acquire(&ledger_lock);
    profiled->call->bytes += bytes_of(count, type);
    lock_release(&ledger_lock);
}

void profile_starts(struct profiled *profiled, int count, struct request *const *requests)
{
    lock_acquire(&ledger_lock);
    for (int i = 0; i < count; i++) {
        const struct routine *routine = routine_of(requests[i]);
        for (size_t j = 0; routine && j < routine->count; j++)
            enter(profiled->call, routine->movements[j]);
    }
    lock_release(&ledger_lock);
}

void profile_forget(struct request *request)
{
    if (!own_ledger)
        return;
    lock_acquire(&ledger_lock);
    struct routine *routine = routine_of(request);
    if (routine) {
        tdelete(routine, &routines, compare_routines);
        free_routine(routine);
    }
    lock_release(&ledger_lock);
}

void traffic_close(void)
{
    tdestroy(routines, free_routine);
    routines = NULL;
}
