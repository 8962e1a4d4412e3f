/* A collective as one rank's list of steps. Planning writes the list and touches no data; running
 * it can stop at any fence and go on later, so every form of a collective runs the same list. */
#pragma once

#include "base/float_modes.h"
#include "collective/operation.h"
#include "collective/tree.h"

/* The ranks of a team that take part in an algorithm, numbered from 0. */
struct subgroup {
    struct team *team;
    struct rank_map ranks; /* in the team; borrowed */
    int rank, size;
    bool interleaved; /* numbered by tree_place() */
};

static inline struct subgroup subgroup_of(struct team *team)
{
    int size = team->map.size;
    return (struct subgroup){team, {.size = size, .stride = 1}, team->rank, size, false};
}

/* In bytes, for a move whose sizes all members know. */
static inline int64_t operation_longest_block(const struct operation *operation,
                                              const struct subgroup *group)
{
    bool is_root = group->rank == operation->root;
    if (operation->kind == OPERATION_GATHER ? !is_root
                                            : operation->kind == OPERATION_SCATTER && is_root)
        return buffer_bytes(operation->send.data);
    int64_t longest = buffer_bytes(operation->receive.data);
    for (int member = 0; operation->receive.spread && member < group->size; member++)
        longest = larger(longest, buffer_bytes(blocks_at(&operation->receive, member)));
    return longest;
}

enum step_kind {
    STEP_SEND,
    STEP_RECEIVE,
    STEP_FENCE, /* waits for the sends and receives before it */
    STEP_COPY,
    STEP_COPY_RUNS,
    STEP_COMBINE,
    STEP_BOARD,  /* a whole operation on shared memory; only in a blocking schedule */
    STEP_SEQUEL, /* plans the steps after it, the first time that it is reached */
};

/* `count` runs of `bytes` each. */
struct runs {
    char *to;
    const char *from;
    int64_t to_stride, from_stride, bytes, count;
};

struct schedule;
typedef void sequel_planner(struct schedule *schedule, const void *context);

struct step {
    enum step_kind kind;
    int rank;
    union {
        struct {
            struct buffer data; /* sent, or written */
            union {
                struct {
                    struct team *team;
                    struct request *request;
                };
                struct {
                    sequel_planner *planner; /* NULL once it has planned */
                    const void *context;
                };
                struct buffer source;
                struct {
                    const void *left, *right;
                };
            };
        };
        struct runs runs;
        const struct operation *operation;
    };
};

/* Blocking operations follow each other, so the order of their messages keeps them apart. */
enum { BLOCKING_TAG = INT32_MAX };

enum { SCHEDULE_OWN_STEPS = 24, SCHEDULE_OWN_SCRATCH = 512 };

/* It must stay in place from schedule_open() to schedule_close(). */
struct schedule {
    struct step *steps;
    int count, capacity;
    int next, oldest; /* the step to start next, and the first that may not have ended */
    int tag;
    int error;
    bool blocking;
    struct op *op;
    struct board *board; /* for the parts within a host, or NULL */
    struct scratch_block *scratch;
    int64_t own_scratch_used;
    /* Enough for small cases, which then allocate nothing. */
    struct step own_steps[SCHEDULE_OWN_STEPS];
    _Alignas(max_align_t) char own_scratch[SCHEDULE_OWN_SCRATCH];
};

void schedule_open(struct schedule *schedule, int tag, bool blocking);
void schedule_close(struct schedule *schedule);

/* Frees the scratch memory that closed schedules left for later ones. */
void schedules_close(void);

/* Planning. Steps start in order, and a fence at the end is implied. */
void schedule_send(struct schedule *schedule, const struct subgroup *group, int to,
                   struct buffer data);
void schedule_receive(struct schedule *schedule, const struct subgroup *group, int from,
                      struct buffer data);
void schedule_fence(struct schedule *schedule);
void schedule_copy(struct schedule *schedule, struct buffer to, struct buffer from);
void schedule_copy_runs(struct schedule *schedule, struct runs runs);
/* out = left op right, all laid out like `out`. */
void schedule_combine(struct schedule *schedule, struct buffer out, struct buffer left,
                      struct buffer right);
void schedule_board(struct schedule *schedule, const struct operation *operation);
/* Ends the planning for now: the rest depends on sizes that the steps so far will bring. It may use
 * no datatype but `type` and bytes. */
void schedule_sequel(struct schedule *schedule, sequel_planner *planner, const void *context,
                     struct datatype *type);

/* Memory that lasts as long as the schedule. If there is none, planning may go on, but the schedule
 * has an error and must not run. */
struct buffer schedule_bytes(struct schedule *schedule, int64_t bytes);
/* A vector of `type` of which only elements [first, end) exist. */
struct buffer schedule_elements(struct schedule *schedule, struct datatype *type, int64_t first,
                                int64_t end);

/* Runs a blocking schedule to its end. A step that fails does not stop the others, so that no rank
 * is left waiting; the first error is returned. */
int schedule_run(struct schedule *schedule);

/* The progress thread must not run the program's function, or raise a signal for it. */
static inline bool may_reduce_here(const struct op *op, float_modes modes)
{
    return !on_progress_thread || !(op->callback.function || float_modes_trap(modes));
}

/* A request with an open schedule in it. Plan, then call schedule_submit(), which frees the request
 * if planning failed. */
struct schedule *schedule_create(int tag, bool persistent, struct object *owner);
int schedule_submit(struct schedule *schedule, struct request **request);
