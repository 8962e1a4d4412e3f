/* Epochs in which the target takes part: fence, and post, start, complete and wait. */
#include "window/remote.h"

#include "base/allocate.h"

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
    if (window->fence == FENCE_EPOCH)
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

static void notify(struct window *window, int rank, int tag)
{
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
    if (!error) {
        window->posted_count = group->map.size;
        window->completions = allocate((size_t)group->map.size, sizeof(struct request *));
        memory_barrier();
    }
    for (int i = 0; !error && i < group->map.size; i++) {
        if (!(assertions & MPI_MODE_NOCHECK))
            notify(window, ranks[i], TAG_POST);
        message_start_receive(NULL, 0, datatype_predefined(NUMBER_MPI_BYTE), ranks[i], TAG_COMPLETE,
                              &window->team, &window->completions[i]);
    }
    free(ranks);
    return error;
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
            message_receive(NULL, 0, datatype_predefined(NUMBER_MPI_BYTE), ranks[i], TAG_POST,
                            &window->team, NULL);
        set_hold(&window->targets[ranks[i]], HOLD_STARTED);
    }
    return MPI_SUCCESS;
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
        return FAIL(MPI_ERR_RMA_SYNC, "MPI_Win_start has not opened an epoch on this window");
    int error = remotes_flush(window, true);
    memory_barrier();
    for (int i = 0; i < window->started_count; i++) {
        set_hold(&window->targets[window->started_ranks[i]], HOLD_NONE);
        notify(window, window->started_ranks[i], TAG_COMPLETE);
    }
    free(window->started_ranks);
    close_epoch(window, &window->started);
    return error;
}

/* With no `flag`, waits. */
static int end_exposure(struct window *window, int *flag)
{
    if (!window->posted)
        return FAIL(MPI_ERR_RMA_SYNC, "MPI_Win_post has not opened an epoch on this window");
    int error = flag ? request_test_all(window->posted_count, window->completions, flag, NULL)
                     : request_wait_all(window->posted_count, window->completions, NULL);
    if (!flag || *flag) {
        free(window->completions);
        close_epoch(window, &window->posted);
    }
    return error;
}

int window_wait(struct window *window)
{
    return end_exposure(window, NULL);
}

int window_test(struct window *window, int *flag)
{
    return end_exposure(window, flag);
}
