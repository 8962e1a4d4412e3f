#include "check/scope.h"

#include "base/allocate.h"
#include "check/check.h"
#include "check/handles.h"
#include "message/context.h"

#include <stdio.h>
#include <stdlib.h>

static void destroy_scope(struct object *object)
{
    struct check_scope *scope = (struct check_scope *)object;
    if (scope->is_covered) {
        team_close(&scope->team);
        team_close(&scope->partitions);
    }
    free(scope);
}

/* The group whose leader has the lower rank in the job comes first. */
static struct rank_map join_groups(struct check_scope *scope, const struct comm *comm)
{
    const struct rank_map *local = &comm->members, *remote = &comm->team.map;
    if (rank_map_index(local, 0) < rank_map_index(remote, 0))
        scope->remote_start = local->size;
    else
        scope->local_start = remote->size;
    int *indices = allocate((size_t)local->size + (size_t)remote->size, sizeof *indices);
    for (int rank = 0; rank < local->size; rank++)
        indices[scope->local_start + rank] = rank_map_index(local, rank);
    for (int rank = 0; rank < remote->size; rank++)
        indices[scope->remote_start + rank] = rank_map_index(remote, rank);
    struct rank_map both = rank_map_from_indices(indices, local->size + remote->size);
    free(indices);
    return both;
}

static struct check_scope *create_scope(struct comm *comm)
{
    struct check_scope *scope = allocate(1, sizeof *scope);
    object_init(&scope->object, OBJECT_COMM, destroy_scope);
    scope->is_covered =
        rank_map_is_within_job(&comm->members) && rank_map_is_within_job(&comm->team.map);
    if (scope->is_covered) {
        struct rank_map all =
            comm->inter ? join_groups(scope, comm) : rank_map_copy(&comm->members);
        team_open(&scope->team, context_derive(comm->team.context, CONTEXT_CHECKS, 0),
                  scope->local_start + comm->team.rank, &all, &comm->annotated.object);
        scope->team.needs_all = true;
        team_open(&scope->partitions, context_derive(scope->team.context, CONTEXT_PARTITIONS, 0),
                  comm->team.rank, &comm->team.map, &comm->annotated.object);
        rank_map_release(&all);
    }
    return scope;
}

struct check_scope *scope_of(struct comm *comm)
{
    progress_hold();
    if (!comm->scope)
        comm->scope = create_scope(comm);
    progress_release();
    return comm->scope;
}

bool check_covers(struct comm *comm)
{
    return settings.check && comm && scope_of(comm)->is_covered;
}

void scope_stand_for(struct comm *comm, const char *noun, const struct site *maker)
{
    struct check_scope *scope = scope_of(comm);
    scope->noun = noun;
    scope->maker = maker;
}

struct phrase scope_describe(struct comm *comm)
{
    const struct check_scope *scope = scope_of(comm);
    const struct site *maker = scope->maker           ? scope->maker
                               : comm->annotated.name ? NULL
                                                      : handle_maker(comm);
    if (!maker)
        return comm_describe(comm);
    struct phrase phrase;
    snprintf(phrase.text, sizeof phrase.text, "the %s from %.200s",
             scope->maker ? scope->noun : "communicator", site_describe(maker).text);
    return phrase;
}
