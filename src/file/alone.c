#include "base/allocate.h"
#include "file/transfer.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    RUNS_AT_ONCE = 512,
    STAGE_BYTES = 1 << 20, /* for data that is scattered in memory */
    SIEVE_BYTES = 1 << 18, /* for reading several runs and their gaps in one call */
    WIDEST_GAP = 4096,     /* about what can be copied in the time of a system call */
};

static bool may_retry(int descriptor)
{
    return errno == EINTR || (errno == EINVAL && coherence_give_up_direct(descriptor));
}

int64_t read_fully(int descriptor, char *data, struct span run, int *failure)
{
    int64_t done = 0;
    while (done < run.bytes && !*failure) {
        ssize_t moved =
            pread(descriptor, data + done, (size_t)(run.bytes - done), run.first + done);
        if (moved == 0)
            break;
        if (moved > 0)
            done += moved;
        else if (!may_retry(descriptor))
            *failure = errno;
    }
    return done;
}

int64_t write_fully(int descriptor, const char *data, struct span run, int *failure)
{
    int64_t done = 0;
    while (done < run.bytes && !*failure) {
        ssize_t moved =
            pwrite(descriptor, data + done, (size_t)(run.bytes - done), run.first + done);
        if (moved > 0)
            done += moved;
        else if (moved == 0 || !may_retry(descriptor))
            *failure = moved ? errno : ENOSPC;
    }
    return done;
}

static int64_t end_of(struct span run)
{
    return run.first + run.bytes;
}

/* How many runs, from the first on, are close enough to be read as one. */
static int count_close_runs(const struct span *runs, int count)
{
    int close = 1;
    for (; close < count; close++) {
        int64_t gap = runs[close].first - end_of(runs[close - 1]);
        if (gap < 0 || gap > WIDEST_GAP || end_of(runs[close]) - runs[0].first > SIEVE_BYTES)
            break;
    }
    return close;
}

static int64_t read_close_runs(struct file_task *task, char *data, const struct span *runs,
                               int count)
{
    struct span all = {runs[0].first, end_of(runs[count - 1]) - runs[0].first};
    char *sieve = allocate_bytes((size_t)all.bytes);
    int64_t end = all.first + read_fully(task->file->descriptor, sieve, all, &task->failure);
    int64_t done = 0;
    for (int i = 0; i < count && runs[i].first < end; i++) {
        int64_t bytes = smaller(runs[i].bytes, end - runs[i].first);
        memcpy(data + done, sieve + (runs[i].first - all.first), (size_t)bytes);
        done += bytes;
    }
    free(sieve);
    return done;
}

/* Returns the bytes moved, which fall short at the end of the file or at a failure. */
static int64_t move_packed(struct file_task *task, int64_t position, char *data, int64_t bytes)
{
    int descriptor = task->file->descriptor;
    struct span runs[RUNS_AT_ONCE];
    int64_t done = 0, wanted = 0;
    while (done < bytes && done == wanted) {
        int count = view_runs(&task->view, position + done, bytes - done, runs, RUNS_AT_ONCE);
        for (int i = 0; i < count && done == wanted;) {
            int close = task->writing ? 1 : count_close_runs(runs + i, count - i);
            if (task->writing)
                done += write_fully(descriptor, data + done, runs[i], &task->failure);
            else if (close == 1)
                done += read_fully(descriptor, data + done, runs[i], &task->failure);
            else
                done += read_close_runs(task, data + done, runs + i, close);
            while (close-- > 0)
                wanted += runs[i++].bytes;
        }
    }
    return done;
}

void transfer_alone(struct file_task *task)
{
    if (task->type->contiguous) {
        char *data = datatype_first_byte(task->type, task->buffer);
        task->bytes = move_packed(task, task->position, data, task->bytes);
        return;
    }
    char *stage = allocate_bytes((size_t)smaller(task->bytes, STAGE_BYTES) + 1);
    for (int64_t done = 0; done < task->bytes; done += STAGE_BYTES) {
        int64_t piece = smaller(task->bytes - done, STAGE_BYTES);
        if (task->writing)
            datatype_pack(task->type, task->buffer, done, stage, piece);
        int64_t moved = move_packed(task, task->position + done, stage, piece);
        if (!task->writing)
            datatype_unpack(task->type, task->buffer, done, stage, moved);
        if (moved < piece)
            task->bytes = done + moved;
    }
    free(stage);
}
