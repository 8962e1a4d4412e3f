/* Every form of read and write: check it, find its place in the view, convert, and transfer. */
#include "base/report.h"
#include "datatype/queries.h"
#include "file/transfer.h"
#include "progress/breath.h"

#include <inttypes.h>
#include <stdlib.h>

struct file_access {
    struct file_task task;
    struct datatype *scaled; /* the buffer's type as it lies in the file */
};

static int check_form(const struct file *file, int form)
{
    int error = form & FILE_SHARED ? MPI_SUCCESS : file_check_seekable(file);
    if (!error && form & FILE_WRITE)
        return file_check_writable(file);
    if (!error && file->mode & MPI_MODE_WRONLY)
        return FAIL(MPI_ERR_ACCESS,
                    "\"%s\" was opened with MPI_MODE_WRONLY; open it with MPI_MODE_RDWR to read it",
                    file->path);
    return error;
}

/* The bytes that `count` elements take in the file. */
static int measure(struct file_access *access, int64_t count, int64_t *bytes)
{
    const struct view *view = &access->task.file->view;
    int error = representation_scale(view->representation, access->task.type, &access->scaled);
    if (error)
        return error;
    if (__builtin_mul_overflow(count, larger(access->scaled->size, access->task.type->size), bytes))
        return FAIL(MPI_ERR_COUNT, "count is %" PRId64 "; its bytes must fit 64 bits", count);
    *bytes = count * access->scaled->size;
    if (*bytes % view->unit)
        return FAIL(MPI_ERR_TYPE,
                    "the data has %" PRId64 " bytes, which is no whole number of the view's "
                    "etypes of %" PRId64,
                    *bytes, view->unit);
    if (*bytes && !view->tile->size && access->task.writing)
        return FAIL(MPI_ERR_TYPE, "the view's filetype is empty, so nothing can be written");
    *bytes = view->tile->size ? *bytes : 0;
    return MPI_SUCCESS;
}

/* Finds the position of `bytes`, and moves the pointer past them. */
static int place(struct file *file, int form, int64_t offset, int64_t bytes, int64_t *position)
{
    int64_t etypes = bytes / file->view.unit;
    int error = MPI_SUCCESS;
    if (form & FILE_SHARED)
        error = form & FILE_COLLECTIVE
                    ? shared_pointer_take_in_order(file, etypes, &offset)
                    : shared_pointer_update(file, NUMBER_MPI_SUM, etypes, &offset);
    if (form & (FILE_SHARED | FILE_AT))
        return error ? error : view_position(&file->view, offset, bytes, position);
    lock_acquire(&file->lock);
    error = view_position(&file->view, file->pointer, bytes, position);
    file->pointer += error ? 0 : etypes;
    lock_release(&file->lock);
    return error;
}

/* After a failure the access is empty, and can still take part in a collective. The caller
 * releases `scaled` either way. */
static int prepare(struct file_access *access, int form, struct file *file, int64_t offset,
                   const void *buffer, int64_t count, struct datatype *type)
{
    *access = (struct file_access){{.file = file,
                                    .view = file->view,
                                    .writing = form & FILE_WRITE,
                                    .buffer = (void *)buffer,
                                    .type = type},
                                   NULL};
    progress_breathe();
    int64_t bytes = 0, position = 0;
    int error = check_form(file, form);
    if (!error)
        error = measure(access, count, &bytes);
    if (form & FILE_WRITE) /* even with no data of its own, since it may gather */
        atomic_store_explicit(&file->unsynced, true, memory_order_relaxed);
    int misplaced = place(file, form, error ? 0 : offset, error ? 0 : bytes, &position);
    if (error || misplaced)
        return error ? error : misplaced;
    access->task.position = position;
    access->task.bytes = bytes;
    return MPI_SUCCESS;
}

/* Gathering would mix the ranks' data, which atomic mode forbids. All ranks answer alike. */
static bool works_together(const struct file *file, int form)
{
    return form & FILE_COLLECTIVE && file->comm->members.size > 1 && !file->guard;
}

static int transfer(struct file_task *task, bool together)
{
    if (together)
        return transfer_together(task);
    int error = guard_acquire(task->file, task->writing);
    bool passes_cache = task->file->guard && task->file->has_client_cache;
    if (passes_cache)
        coherence_refresh(task->file);
    if (!error)
        transfer_alone(task);
    if (passes_cache && task->writing && !task->failure)
        task->failure = coherence_flush(task->file);
    guard_release(task->file);
    return error ? error : transfer_error(task);
}

/* Transfers a copy of the data in the file's representation, and leaves the task with the bytes of
 * memory that this stands for. */
static int transfer_converted(struct file_access *access, bool together)
{
    struct file_task *task = &access->task, copy = *task;
    const struct representation *representation = task->file->view.representation;
    copy.type = datatype_predefined(NUMBER_MPI_BYTE);
    copy.buffer = malloc((size_t)task->bytes);
    int error = MPI_SUCCESS;
    if (!copy.buffer)
        error = FAIL(MPI_ERR_NO_MEM, "no memory to convert %" PRId64 " bytes; move less at a time",
                     task->bytes);
    else if (task->writing)
        error =
            representation_convert(representation, true, task->buffer, task->type, access->scaled,
                                   datatype_elements_in(access->scaled, task->bytes), copy.buffer);
    copy.bytes = error ? 0 : copy.bytes;
    int failure = transfer(&copy, together);
    error = error ? error : failure;
    int64_t elements = datatype_whole_elements_in(access->scaled, copy.bytes);
    if (!error && !task->writing)
        error = representation_convert(representation, false, task->buffer, task->type,
                                       access->scaled, elements, copy.buffer);
    task->bytes = datatype_bytes_of(task->type, elements);
    free(copy.buffer);
    return error;
}

/* Carries out an access whose preparation ended in `error`. */
static int finish(struct file_access *access, int error, bool together, struct status *status)
{
    struct file_task *task = &access->task;
    int failure = task->bytes && !task->file->view.representation->native
                      ? transfer_converted(access, together)
                      : transfer(task, together);
    object_release(access->scaled);
    status_set(status, MPI_ANY_SOURCE, MPI_ANY_TAG, task->bytes);
    return error ? error : failure;
}

int file_access(int form, struct file *file, int64_t offset, const void *buffer, int64_t count,
                struct datatype *type, struct status *status)
{
    struct file_access access;
    int error = prepare(&access, form, file, offset, buffer, count, type);
    return finish(&access, error, works_together(file, form), status);
}

static void discard(struct request *request, void *unused)
{
    (void)unused;
    request->kind->free(request);
}

/* What needs no other rank is done at once: the page cache makes it a copy in most cases. */
int file_start_access(int form, struct file *file, int64_t offset, const void *buffer,
                      int64_t count, struct datatype *type, struct request **request)
{
    static const struct request_kind finished_kind = {.free = request_destroy};
    struct file_access access;
    int error = prepare(&access, form, file, offset, buffer, count, type);
    if (works_together(file, form) && file->view.representation->native) {
        object_release(access.scaled);
        *request = transfer_start_together(&access.task);
    } else {
        *request = request_create(sizeof **request, &finished_kind, file);
        error = finish(&access, error, false, &(*request)->status);
        request_complete(*request);
    }
    if (!error)
        return MPI_SUCCESS;
    if (!request_watch(*request, discard, NULL))
        discard(*request, NULL);
    *request = NULL;
    return error;
}

int file_begin_access(int form, struct file *file, int64_t offset, const void *buffer,
                      int64_t count, struct datatype *type)
{
    if (file->split.form)
        return FAIL(MPI_ERR_IO, "a split collective on \"%s\" has already begun; end it first",
                    file->path);
    struct status status;
    int error = file_access(form | FILE_COLLECTIVE, file, offset, buffer, count, type, &status);
    file->split.form = error ? 0 : form | FILE_COLLECTIVE;
    file->split.bytes = status.bytes;
    return error;
}

int file_end_access(int form, struct file *file, const void *buffer, struct status *status)
{
    (void)buffer;
    if (file->split.form != (form | FILE_COLLECTIVE))
        return FAIL(MPI_ERR_IO,
                    "no split collective of this kind has begun on \"%s\"; call the matching "
                    "_begin function first",
                    file->path);
    file->split.form = 0;
    status_set(status, MPI_ANY_SOURCE, MPI_ANY_TAG, file->split.bytes);
    return MPI_SUCCESS;
}
