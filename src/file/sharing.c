/* What the ranks of a file share: its pointer, and in atomic mode a lock. Each is a word in a
 * window at rank 0, so neither needs a helper file or the file system's locks. */
#include "base/allocate.h"
#include "datatype/op.h"
#include "file/state.h"
#include "window/direct.h"

#include <stdlib.h>

static int open_word(struct file *file, struct window **window)
{
    int64_t *word;
    return window_allocate(file_rank(file) ? 0 : sizeof *word, sizeof *word, NULL, file->comm,
                           &word, window);
}

static int update_word(struct window *window, int operation, int64_t operand, int64_t *before)
{
    int error = window_fetch_and_op(&operand, before, datatype_predefined(NUMBER_MPI_INT64_T), 0, 0,
                                    op_predefined(operation), window);
    return error ? error : window_flush(0, window);
}

int sharing_open(struct file *file, int64_t pointer)
{
    int error = open_word(file, &file->shared);
    if (error)
        return error;
    error = window_lock_all(MPI_MODE_NOCHECK, file->shared);
    if (!error && file_rank(file) == 0)
        error = update_word(file->shared, NUMBER_MPI_REPLACE, pointer, &pointer);
    return file_agree(file, error, "open");
}

void sharing_close(struct file *file)
{
    if (file->guard)
        window_free(&file->guard);
    if (file->shared) {
        window_unlock_all(file->shared);
        window_free(&file->shared);
    }
}

int shared_pointer_update(struct file *file, int operation, int64_t operand, int64_t *before)
{
    return update_word(file->shared, operation, operand, before);
}

int shared_pointer_take_in_order(struct file *file, int64_t etypes, int64_t *offset)
{
    struct collective *collective = &file->comm->collective;
    int size = file->comm->members.size;
    int64_t *all = allocate((size_t)size, sizeof *all), before = 0, total = 0;
    int error = collective_allgather(collective, &etypes, sizeof etypes, all);
    for (int rank = 0; rank < size; rank++) {
        before = rank == file_rank(file) ? total : before;
        total += all[rank];
    }
    free(all);
    if (!error && file_rank(file) == 0)
        error = shared_pointer_update(file, NUMBER_MPI_SUM, total, offset);
    int failure = collective_bcast(collective, offset, sizeof *offset, 0);
    *offset += before;
    return error ? error : failure;
}

int file_set_atomicity(struct file *file, int atomic)
{
    int error = file_agree_on(file, MPI_SUCCESS, "set the atomicity of", "flag", atomic != 0);
    if (error || (atomic != 0) == (file->guard != NULL))
        return error;
    return atomic ? open_word(file, &file->guard) : window_free(&file->guard);
}

int file_get_atomicity(struct file *file, int *atomic)
{
    *atomic = file->guard != NULL;
    return MPI_SUCCESS;
}

int guard_acquire(struct file *file, bool writing)
{
    if (!file->guard)
        return MPI_SUCCESS;
    /* A process may lock a window only once, so its threads take turns. Acquire: pairs with the
     * release in guard_release(). */
    int error =
        PROGRESS_UNTIL(!atomic_exchange_explicit(&file->guard_held, true, memory_order_acquire),
                       &(struct wait){0});
    error = error ? error
                  : window_lock(writing ? MPI_LOCK_EXCLUSIVE : MPI_LOCK_SHARED, 0, 0, file->guard);
    /* A lock is sure to be held only once an operation under it has completed. */
    int64_t unused;
    return error ? error : update_word(file->guard, NUMBER_MPI_NO_OP, 0, &unused);
}

void guard_release(struct file *file)
{
    if (!file->guard)
        return;
    window_unlock(0, file->guard);
    atomic_store_explicit(&file->guard_held, false, memory_order_release);
    progress_wake();
}
