/* Epochs in which the target takes part: fence, and post, start, complete and wait. */
#include "window/remote.h"

#include "base/allocate.h"
#include "window/failure.h"

#include <stdlib.h>

int window_refuse_rank(const struct window *window, int rank)
{
    return FAIL(MPI_ERR_RANK, "the target's rank is %d, but the window has ranks 0 to %d", rank,
                window->size - 1);
}

int window_check_assertions(int assertions)
{
    if (assertions & ~(MPI_MODE_NOCHECK | MPI_MODE_NOSTORE | MPI_MODE_NOPUT | MPI_MODE_NOPRECEDE |
                       MPI_MODE_NOSUCCEED))
        return FAIL(MPI_ERR_ASSERT,
                    "assert is %d; it must be 0, or made of MPI_MODE_NOCHECK, _NOSTORE, _NOPUT, "
                    "_NOPRECEDE and _NOSUCCEED",
                    assertions);
    return MPI_SUCCESS;
}

static int refuse_overlap(const char *opener, const char *closer)
{
    return FAIL(MPI_ERR_RMA_SYNC, "the epoch that %s opened is still open; end it with %s first",
                opener, closer);
}

static int check_no_epoch_but_fence(const struct window *window, bool locks_may_stay)
{
    if (team_failure(&window->team))
        return team_failure(&window->team);
    if (window->started)
        return refuse_overlap("MPI_Win_start", "MPI_Win_complete");
    if (window->locked_all)
        return refuse_overlap("MPI_Win_lock_all", "MPI_Win_unlock_all");
    if (window->locked_targets && !locks_may_stay)
        return refuse_overlap("MPI_Win_lock", "MPI_Win_unlock");
    return MPI_SUCCESS;
}

int window_check_no_access_epoch(const struct window *window, bool locks_may_stay)
{
    if (window->fence == FENCE_EPOCH && !team_failure(&window->team))
        return refuse_overlap("MPI_Win_fence", "another MPI_Win_fence");
    return check_no_epoch_but_fence(window, locks_may_stay);
}

int window_admit_epoch(struct window *window, bool locks_may_stay)
{
    int error = window_check_no_access_epoch(window, locks_may_stay);
    if (!error)
        atomic_store_explicit(&window->fence, FENCE_NONE, memory_order_relaxed);
    return error;
}

int window_check_not_posted(const struct window *window)
{
    if (team_failure(&window->team))
        return team_failure(&window->team);
    return window->posted ? refuse_overlap("MPI_Win_post", "MPI_Win_wait") : MPI_SUCCESS;
}

/* Operations take effect as soon as they are issued, so even an opening fence is a barrier. */
int window_fence(int assertions, struct window *window)
{
    int error = window_check_assertions(assertions);
    lock_acquire(&window->lock);
    error = error ? error : check_no_epoch_but_fence(window, false);
    error = error ? error : window_check_not_posted(window);
    if (!error)
        atomic_store_explicit(&window->fence,
                              assertions & MPI_MODE_NOSUCCEED ? FENCE_NONE : FENCE_PASSED,
                              memory_order_relaxed);
    lock_release(&window->lock);
    if (error)
        return error;
    error = remotes_flush(window, true);
    memory_barrier();
    int barrier_error = collective_barrier(&window->collective);
    return error ? error : barrier_error;
}

/* The caller frees the array. */
static int ranks_of(const struct group *group, const struct window *window, int **ranks)
{
    const struct rank_map *members = &window->team.map;
    if (members->list) {
        *ranks = group_map_ranks(&group->map, members);
    } else { /* time in proportion to the group, not to the window */
        *ranks = allocate((size_t)group->map.size, sizeof **ranks);
        for (int i = 0; i < group->map.size; i++)
            (*ranks)[i] = rank_map_find(members, rank_map_index(&group->map, i));
    }
    for (int i = 0; i < group->map.size; i++)
        if ((*ranks)[i] == MPI_UNDEFINED)
            return FAIL(MPI_ERR_GROUP, "rank %d of the group is not among the window's processes",
                        i);
    return MPI_SUCCESS;
}

/* An origin with a slot at the target is told, and tells, by a count in it; any other by a message.
 */
static void notify(struct window *window, int rank, _Atomic uint64_t *count, int tag)
{
    if (count) {
        ++*count; /* pairs with the loads in await_post() and has_completed() */
        window_wake(window, rank);
        return;
    }
    struct request *request = NULL;
    message_start_send(NULL, 0, datatype_predefined(NUMBER_MPI_BYTE), rank, tag, &window->team,
                       &request);
    request_free(&request);
}

int window_post(struct group *group, int assertions, struct window *window)
{
    int *ranks = NULL;
    int error = window_check_assertions(assertions);
    error = error ? error : ranks_of(group, window, &ranks);
    lock_acquire(&window->lock);
    error = error ? error : window_check_not_posted(window);
    window->posted |= !error;
    lock_release(&window->lock);
    if (error) {
        free(ranks);
        return error;
    }
    window->posted_ranks = ranks;
    window->posted_count = group->map.size;
    light_barrier();
    for (int i = 0; i < group->map.size; i++) {
        struct origin_slot *guest = window->targets[ranks[i]].guest;
        if (guest || !(assertions & MPI_MODE_NOCHECK))
            notify(window, ranks[i], guest ? &guest->posts : NULL, TAG_POST);
    }
    return MPI_SUCCESS;
}

static void take_notice(struct window *window, int rank, int tag)
{
    message_receive(NULL, 0, datatype_predefined(NUMBER_MPI_BYTE), rank, tag, &window->team, NULL);
}

static void await_post(struct window *window, int rank)
{
    struct origin_slot *slot = window->targets[rank].slot;
    if (!slot) {
        take_notice(window, rank, TAG_POST);
        return;
    }
    struct need need = need_of(NEED_MEMBER, &window->team, rank, 0);
    struct wait wait = {.word = &slot->posts, .seen = slot->completions, .need = &need};
    PROGRESS_UNTIL(slot->posts > wait.seen, &wait);
}

int window_start(struct group *group, int assertions, struct window *window)
{
    int *ranks = NULL;
    int error = window_check_assertions(assertions);
    error = error ? error : ranks_of(group, window, &ranks);
    lock_acquire(&window->lock);
    error = error ? error : window_admit_epoch(window, false);
    window->started |= !error;
    lock_release(&window->lock);
    if (error) {
        free(ranks);
        return error;
    }
    window->started_ranks = ranks;
    window->started_count = group->map.size;
    for (int i = 0; i < group->map.size; i++) {
        if (!(assertions & MPI_MODE_NOCHECK))
            await_post(window, ranks[i]);
        set_hold(&window->targets[ranks[i]], HOLD_STARTED);
    }
    return window_failure(window);
}

static void close_epoch(struct window *window, bool *open)
{
    lock_acquire(&window->lock);
    *open = false;
    lock_release(&window->lock);
}

int window_complete(struct window *window)
{
    if (!window->started)
        return window_refuse_epoch(window, "MPI_Win_start has not opened an epoch on this window");
    int error = remotes_flush(window, true);
    light_barrier();
    for (int i = 0; i < window->started_count; i++) {
        int rank = window->started_ranks[i];
        struct target *target = &window->targets[rank];
        set_hold(target, HOLD_NONE);
        if (!error_is_failure(error))
            notify(window, rank, target->slot ? &target->slot->completions : NULL, TAG_COMPLETE);
    }
    free(window->started_ranks);
    close_epoch(window, &window->started);
    progress_breathe();
    return error;
}

/* Answers true only once for each epoch. */
static bool has_completed(struct window *window, int rank, bool waits)
{
    struct origin_slot *guest = window->targets[rank].guest;
    if (guest) {
        struct need need = need_of(NEED_MEMBER, &window->team, rank, 0);
        struct wait wait = {.word = &guest->completions, .seen = guest->posts - 1, .need = &need};
        PROGRESS_UNTIL(!waits || guest->completions > wait.seen, &wait);
        return guest->completions > wait.seen;
    }
    int has_come = waits;
    if (!waits)
        message_try_probe(rank, TAG_COMPLETE, &window->team, &has_come, NULL);
    if (has_come)
        take_notice(window, rank, TAG_COMPLETE);
    return has_come;
}

static int end_exposure(struct window *window, bool waits, int *ended)
{
    if (!window->posted)
        return window_refuse_epoch(window, "MPI_Win_post has not opened an epoch on this window");
    while (window->posted_count &&
           has_completed(window, window->posted_ranks[window->posted_count - 1], waits))
        window->posted_count--;
    *ended = !window->posted_count;
    if (*ended) {
        free(window->posted_ranks);
        close_epoch(window, &window->posted);
        progress_breathe();
    } else {
        progress_poll_politely();
    }
    return window_failure(window);
}

int window_wait(struct window *window)
{
    int ended = false;
    return end_exposure(window, true, &ended);
}

int window_test(struct window *window, int *flag)
{
    return end_exposure(window, false, flag);
}
