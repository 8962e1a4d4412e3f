/* Epochs in which the target takes no part: locks and flushes. */
#include "window/direct.h"
#include "window/failure.h"
#include "window/locks.h"

FAST_THREAD_LOCAL bool stores_unflushed;
FAST_THREAD_LOCAL struct breath window_breath;

int window_poll_once(void)
{
    if (window_breath.calls_left < 0)
        breath_renew(&window_breath);
    progress_poll_politely();
    return MPI_SUCCESS;
}

static int claim(struct window *window, int rank)
{
    struct target *target = &window->targets[rank];
    lock_acquire(&window->lock);
    int error = window_admit_epoch(window, true);
    if (!error && hold_on(target) != HOLD_NONE)
        error = FAIL(MPI_ERR_RMA_SYNC, "this process has already locked rank %d; unlock it first",
                     rank);
    if (!error) {
        set_hold(target, HOLD_AWAITED);
        window->locked_targets++;
    }
    lock_release(&window->lock);
    return error;
}

int window_lock(int type, int rank, int assertions, struct window *window)
{
    if (type != MPI_LOCK_SHARED && type != MPI_LOCK_EXCLUSIVE)
        return FAIL(MPI_ERR_LOCKTYPE, "lock_type must be MPI_LOCK_SHARED or MPI_LOCK_EXCLUSIVE");
    int error = window_check_assertions(assertions);
    if (error || rank == MPI_PROC_NULL)
        return error;
    if ((unsigned)rank >= (unsigned)window->size)
        return window_refuse_rank(window, rank);
    if ((error = claim(window, rank)))
        return error;
    enum hold hold = type == MPI_LOCK_EXCLUSIVE ? HOLD_EXCLUSIVE : HOLD_SHARED;
    if (assertions & MPI_MODE_NOCHECK)
        hold = HOLD_UNCHECKED;
    else
        target_lock(window, rank, hold == HOLD_EXCLUSIVE);
    if (!(error = window_failure(window)))
        set_hold(&window->targets[rank], hold);
    return error;
}

int window_refuse_unlocked(const struct window *window, int rank)
{
    if (rank == MPI_PROC_NULL)
        return MPI_SUCCESS;
    if ((unsigned)rank >= (unsigned)window->size)
        return window_refuse_rank(window, rank);
    if (team_failure(&window->team))
        return team_failure(&window->team);
    return FAIL(MPI_ERR_RMA_SYNC,
                "this process has not locked rank %d; call MPI_Win_lock or MPI_Win_lock_all first",
                rank);
}

int window_flush_remote(struct target *target, bool at_target)
{
    struct remote *remote = target->remote;
    if (remote && at_target)
        remote_ask_to_confirm(remote);
    return remote ? remote_await(remote, at_target) : MPI_SUCCESS;
}

static int release(struct window *window, int rank)
{
    struct target *target = &window->targets[rank];
    bool has_ticket = hold_on(target) != HOLD_UNCHECKED;
    /* A proxy unlocks after the orders before it, so the flush shares its round trip. */
    bool overlaps = has_ticket && !target->control;
    int error = target->direct ? MPI_SUCCESS : window_flush_remote(target, !overlaps);
    if (overlaps)
        remote_ask_to_confirm(target->remote);
    if (has_ticket)
        target_unlock(window, rank, hold_on(target) == HOLD_EXCLUSIVE);
    else
        flush_mapped(window);
    return overlaps && !error ? remote_await(target->remote, true) : error;
}

int window_unlock(int rank, struct window *window)
{
    if (!is_locked(window, rank))
        return window_refuse_unlocked(window, rank);
    if (window->locked_all)
        return FAIL(MPI_ERR_RMA_SYNC, "MPI_Win_lock_all locked rank %d; use MPI_Win_unlock_all",
                    rank);
    struct target *target = &window->targets[rank];
    int error = release(window, rank);
    lock_acquire(&window->lock);
    set_hold(target, HOLD_NONE);
    window->locked_targets--;
    lock_release(&window->lock);
    breathe(window);
    return error ? error : window_failure(window);
}

static void set_all_holds(struct window *window, enum hold hold)
{
    for (int rank = 0; rank < window->size; rank++)
        set_hold(&window->targets[rank], hold);
}

int window_lock_all(int assertions, struct window *window)
{
    int error = window_check_assertions(assertions);
    lock_acquire(&window->lock);
    error = error ? error : window_admit_epoch(window, false);
    window->locked_all |= !error;
    lock_release(&window->lock);
    if (error)
        return error;
    if (!(assertions & MPI_MODE_NOCHECK))
        targets_lock_all(window);
    if (!(error = window_failure(window)))
        set_all_holds(window, assertions & MPI_MODE_NOCHECK ? HOLD_UNCHECKED : HOLD_SHARED);
    return error;
}

int window_unlock_all(struct window *window)
{
    if (!window->locked_all)
        return window_refuse_epoch(window,
                                   "MPI_Win_lock_all has not opened an epoch on this window");
    int error = remotes_flush(window, true);
    flush_mapped(window);
    if (hold_on(own_target(window)) == HOLD_SHARED)
        targets_unlock_all(window);
    set_all_holds(window, HOLD_NONE);
    lock_acquire(&window->lock);
    window->locked_all = false;
    lock_release(&window->lock);
    breathe(window);
    return error ? error : window_failure(window);
}

static int flush_all(struct window *window, bool at_targets)
{
    lock_acquire(&window->lock);
    bool locked = window->locked_all || window->locked_targets;
    lock_release(&window->lock);
    if (!locked)
        return window_refuse_epoch(
            window, "this process has locked no rank; call MPI_Win_lock or MPI_Win_lock_all first");
    int error = remotes_flush(window, at_targets);
    flush_mapped(window);
    breathe(window);
    return error;
}

int window_flush_all(struct window *window)
{
    return flush_all(window, true);
}

int window_flush_local_all(struct window *window)
{
    return flush_all(window, false);
}

int window_sync(struct window *window)
{
    memory_barrier();
    return breathe(window);
}
