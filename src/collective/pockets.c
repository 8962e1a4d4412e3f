/* MPI_Gatherv and MPI_Scatterv. Only the root knows all the sizes, so blocks cannot be joined on a
 * tree as they are. Among many ranks each has a pocket of one size instead, and the pockets take
 * the tree. A block that does not fit its pocket follows as a message of its own. */
#include "collective/plan.h"

enum { POCKETED_RANKS = 64 };

static struct data data_of_pocket(struct pocket *pocket)
{
    return data_of_bytes(pocket, sizeof *pocket);
}

/* The root has all the pockets, and another rank its own. NULL if there is no memory. */
static struct pocket *make_pockets(struct schedule *schedule, const struct party *party, int root)
{
    size_t bytes = sizeof(struct pocket) * (party->rank == root ? (size_t)party->size : 1);
    struct pocket *pockets = schedule_bytes(schedule, (int64_t)bytes).buffer;
    return pockets ? memset(pockets, 0, bytes) : NULL;
}

static void fill(struct schedule *schedule, struct pocket *pocket, struct data block)
{
    pocket->length = data_bytes(block);
    if (pocket->length <= POCKET_BYTES)
        schedule_copy(schedule, data_of_bytes(pocket->bytes, pocket->length), block);
}

void plan_gatherv(struct schedule *schedule, const struct party *party, struct data mine,
                  const struct blocks *all, int root)
{
    struct pocket *pockets =
        party->size < POCKETED_RANKS ? NULL : make_pockets(schedule, party, root);
    if (!pockets) {
        plan_gather_directly(schedule, party, mine, all, root);
        return;
    }
    if (party->rank != root) {
        fill(schedule, pockets, mine);
        plan_gather(schedule, party, data_of_pocket(pockets), NULL, root);
        if (data_bytes(mine) > POCKET_BYTES)
            schedule_send(schedule, party, root, mine);
    } else {
        plan_gather(schedule, party, data_of_pocket(&pockets[root]),
                    &(struct blocks){data_of_pocket(pockets), NULL}, root);
        schedule_copy(schedule, blocks_at(all, root), mine);
        for (int member = 0; member < party->size; member++) {
            if (member != root)
                schedule_receive_pocketed(schedule, party, member, blocks_at(all, member),
                                          &pockets[member]);
            if (member % PLAN_WINDOW == PLAN_WINDOW - 1)
                schedule_fence(schedule);
        }
    }
    schedule_fence(schedule);
}

void plan_scatterv(struct schedule *schedule, const struct party *party, const struct blocks *all,
                   struct data mine, int root)
{
    struct pocket *pockets =
        party->size < POCKETED_RANKS ? NULL : make_pockets(schedule, party, root);
    if (!pockets) {
        plan_scatter_directly(schedule, party, all, mine, root);
        return;
    }
    if (party->rank != root) {
        plan_scatter(schedule, party, NULL, data_of_pocket(pockets), root);
        schedule_receive_pocketed(schedule, party, root, mine, pockets);
    } else {
        for (int member = 0; member < party->size; member++)
            fill(schedule, &pockets[member], blocks_at(all, member));
        plan_scatter(schedule, party, &(struct blocks){data_of_pocket(pockets), NULL},
                     data_of_pocket(&pockets[root]), root);
        for (int member = 0; member < party->size; member++) {
            if (member != root && pockets[member].length > POCKET_BYTES)
                schedule_send(schedule, party, member, blocks_at(all, member));
            if (member % PLAN_WINDOW == PLAN_WINDOW - 1)
                schedule_fence(schedule);
        }
        schedule_copy(schedule, mine, blocks_at(all, root));
    }
    schedule_fence(schedule);
}
