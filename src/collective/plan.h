/* The algorithms. Each adds one rank's steps to a schedule, and leaves them behind a fence. They
 * are chosen by bytes and rank count alone, because ranks may describe data with different types.
 * Costs are those on the critical path, for p ranks and n bytes in all. */
#pragma once

#include "collective/schedule.h"

/* A vector in one piece for each member of a subgroup. */
struct pieces {
    struct buffer vector;
    int count;
    const int64_t *offsets; /* count + 1 of them, in elements; NULL for even pieces */
};

/* The element at the fraction part/parts of the way through the pieces. */
static inline int64_t pieces_cut(const struct pieces *pieces, int64_t part, int64_t parts)
{
    if (pieces->offsets)
        return pieces->offsets[part * pieces->count / parts];
    int64_t total = pieces->vector.count;
    return total / parts * part + total % parts * part / parts;
}

static inline struct buffer pieces_range(const struct pieces *pieces, int first, int end)
{
    return buffer_slice(pieces->vector, pieces_cut(pieces, first, pieces->count),
                        pieces_cut(pieces, end, pieces->count));
}

/* Any operation within a subgroup, with no regard to hosts. */
void plan_flat(struct schedule *schedule, const struct subgroup *group,
               const struct operation *operation);

/* Any operation between the groups of an intercommunicator. */
void plan_across(struct schedule *schedule, const struct subgroup *local,
                 const struct subgroup *remote, const struct operation *operation);

/* The leaders of the groups swap, and each broadcasts what it got. */
void plan_swap_across(struct schedule *schedule, const struct subgroup *local,
                      const struct subgroup *remote, struct buffer out, struct buffer in);

/* broadcast.c */
void plan_bcast(struct schedule *schedule, const struct subgroup *group, struct buffer data,
                int root);

/* Ranks may describe a broadcast's data with different types, so it is cut as bytes. If it `packs`,
 * they are a copy, which the caller fills or empties. */
struct buffer plan_as_bytes(struct schedule *schedule, struct buffer data, bool *packs);

/* irregular.c. Their schedule must end with them. */
enum { INLINE_BYTES = 120 };

/* A block's length, and the block itself if it fits. */
struct block_header {
    int64_t length;
    char bytes[INLINE_BYTES];
};

void plan_gatherv(struct schedule *schedule, const struct subgroup *group, struct buffer mine,
                  const struct blocks *all, int root);
void plan_scatterv(struct schedule *schedule, const struct subgroup *group,
                   const struct blocks *all, struct buffer mine, int root);

/* moves.c. In a gather or scatter, only the root looks at `all`. */
void plan_barrier(struct schedule *schedule, const struct subgroup *group);
void plan_gather(struct schedule *schedule, const struct subgroup *group, struct buffer mine,
                 const struct blocks *all, int root);
void plan_scatter(struct schedule *schedule, const struct subgroup *group, const struct blocks *all,
                  struct buffer mine, int root);
void plan_allgather(struct schedule *schedule, const struct subgroup *group, struct buffer mine,
                    const struct blocks *all);

void plan_gather_directly(struct schedule *schedule, const struct subgroup *group,
                          struct buffer mine, const struct blocks *all, int root);
void plan_scatter_directly(struct schedule *schedule, const struct subgroup *group,
                           const struct blocks *all, struct buffer mine, int root);

/* The root's side of a direct gather or scatter; it skips member `skipped`, and empty blocks. */
void plan_each(struct schedule *schedule, enum step_kind direction, const struct subgroup *group,
               const struct blocks *all, int skipped);

/* In place in the vector. For a gather or scatter, only the pieces of a rank's family need exist.
 */
void plan_gather_pieces(struct schedule *schedule, const struct subgroup *group,
                        const struct pieces *pieces, int root);
void plan_scatter_pieces(struct schedule *schedule, const struct subgroup *group,
                         const struct pieces *pieces, int root);
void plan_allgather_pieces(struct schedule *schedule, const struct subgroup *group,
                           const struct pieces *pieces);

/* Whether regular blocks of a gather or scatter should be joined on the way, not sent singly. */
bool plan_joins_blocks(int64_t block_bytes, int size);

/* Room for the blocks end to end: their own memory if they lie so, and scratch otherwise, which
 * plan_unpack_blocks() then copies from. */
struct pieces plan_packed_blocks(struct schedule *schedule, const struct blocks *blocks, int count);
void plan_unpack_blocks(struct schedule *schedule, const struct blocks *blocks,
                        const struct pieces *packed);

/* exchanges.c */
void plan_alltoall(struct schedule *schedule, const struct subgroup *group,
                   const struct operation *operation);
/* An all-to-all by direct messages, but for a rank's own block. `turns` is the larger group's size.
 */
void plan_swap_blocks(struct schedule *schedule, const struct subgroup *group,
                      const struct operation *operation, int turns);
void plan_neighbors(struct schedule *schedule, const struct subgroup *group,
                    const struct operation *operation);

/* reductions.c, with the schedule's operation. `in` and `out` may be the same. */
void plan_reduce(struct schedule *schedule, const struct subgroup *group, struct buffer in,
                 struct buffer out, int root);
void plan_allreduce(struct schedule *schedule, const struct subgroup *group, struct buffer in,
                    struct buffer out);
void plan_reduce_scatter(struct schedule *schedule, const struct subgroup *group, struct buffer in,
                         const struct blocks *out);
void plan_scan(struct schedule *schedule, const struct subgroup *group, struct buffer in,
               struct buffer out, bool exclusive);

/* The running sums of a spread's counts, as offsets for pieces. NULL if there is no spread. */
const int64_t *plan_offsets(struct schedule *schedule, const struct spread *spread, int count);

/* For data whose size both ends know: they skip a message with nothing in it. */
static inline void plan_send_any(struct schedule *schedule, const struct subgroup *group, int to,
                                 struct buffer data)
{
    if (buffer_bytes(data))
        schedule_send(schedule, group, to, data);
}

static inline void plan_receive_any(struct schedule *schedule, const struct subgroup *group,
                                    int from, struct buffer data)
{
    if (buffer_bytes(data))
        schedule_receive(schedule, group, from, data);
}

/* How many peers a rank has messages under way with, when it has messages for all. */
enum { PLAN_WINDOW = 32 };
