/* The calls on a file's view and pointers. */
#include "base/report.h"
#include "datatype/constructors.h"
#include "file/state.h"
#include "object/name.h"
#include "progress/breath.h"

#include <inttypes.h>

static int check_displacement(const struct file *file, int64_t displacement)
{
    if (displacement == MPI_DISPLACEMENT_CURRENT && !(file->mode & MPI_MODE_SEQUENTIAL))
        return FAIL(MPI_ERR_ARG, "disp must not be negative; MPI_DISPLACEMENT_CURRENT is only for "
                                 "a file opened with MPI_MODE_SEQUENTIAL");
    if (displacement < 0 && displacement != MPI_DISPLACEMENT_CURRENT)
        return FAIL(MPI_ERR_ARG, "disp is %" PRId64 "; it must not be negative", displacement);
    return MPI_SUCCESS;
}

int file_set_view(struct file *file, int64_t displacement, struct datatype *etype,
                  struct datatype *filetype, const char *representation, struct info *info)
{
    struct view view = {0};
    int error = check_displacement(file, displacement);
    if (!error)
        error = view_open(&view, larger(displacement, 0), etype, filetype, representation,
                          !(file->mode & MPI_MODE_RDONLY));
    error = file_agree(file, error, "set a view of");
    if (error) {
        view_close(&view);
        return error;
    }
    int64_t shared = 0;
    if (file_rank(file) == 0)
        error = shared_pointer_update(file, NUMBER_MPI_REPLACE, 0, &shared);
    int failure = collective_bcast(&file->comm->collective, &shared, sizeof shared, 0);
    if (displacement == MPI_DISPLACEMENT_CURRENT)
        view.displacement = view_locate(&file->view, shared * file->view.unit);
    view_close(&file->view);
    file->view = view;
    file->pointer = 0;
    file_set_info(file, info);
    return error ? error : failure;
}

int file_get_view(struct file *file, int64_t *displacement, struct datatype **etype,
                  struct datatype **filetype, char *representation, int capacity)
{
    *displacement = file->view.displacement;
    *etype = datatype_hand_out(file->view.etype);
    *filetype = datatype_hand_out(file->view.filetype);
    text_copy(representation, capacity, NULL, file->view.representation->name);
    return MPI_SUCCESS;
}

int file_get_type_extent(struct file *file, struct datatype *type, int64_t *extent)
{
    struct datatype *scaled;
    int error = representation_scale(file->view.representation, type, &scaled);
    if (error)
        return error;
    *extent = scaled->extent;
    object_release(scaled);
    return MPI_SUCCESS;
}

int file_get_byte_offset(struct file *file, int64_t offset, int64_t *byte)
{
    int64_t position;
    int error = view_position(&file->view, offset, 1, &position);
    if (!error)
        *byte = view_locate(&file->view, position);
    return error;
}

/* Moves `pointer` as a seek would. */
static int seek(struct file *file, int64_t offset, int whence, int64_t *pointer)
{
    int64_t base = whence == MPI_SEEK_CUR ? *pointer : 0, target;
    if (whence == MPI_SEEK_END) {
        int error = file_find_size(file, &base);
        if (error)
            return error;
        base = view_end(&file->view, base);
    } else if (whence != MPI_SEEK_SET && whence != MPI_SEEK_CUR) {
        return FAIL(MPI_ERR_ARG,
                    "whence is %d; it must be MPI_SEEK_SET, MPI_SEEK_CUR or MPI_SEEK_END", whence);
    }
    if (__builtin_add_overflow(base, offset, &target) || target < 0)
        return FAIL(MPI_ERR_ARG,
                    "offset is %" PRId64 ", counted from position %" PRId64
                    "; the result must not be negative, and must fit 64 bits",
                    offset, base);
    *pointer = target;
    return MPI_SUCCESS;
}

int file_seek(struct file *file, int64_t offset, int whence)
{
    lock_acquire(&file->lock);
    int error = file_check_seekable(file);
    if (!error)
        error = seek(file, offset, whence, &file->pointer);
    lock_release(&file->lock);
    return error;
}

int file_get_position(struct file *file, int64_t *offset)
{
    lock_acquire(&file->lock);
    *offset = file->pointer;
    lock_release(&file->lock);
    return file_check_seekable(file);
}

int file_seek_shared(struct file *file, int64_t offset, int whence)
{
    int error = file_agree_on(file, file_check_seekable(file), "seek in", "offset", offset);
    if (error)
        return error;
    int64_t pointer;
    if (file_rank(file) == 0 && !(error = file_get_position_shared(file, &pointer)) &&
        !(error = seek(file, offset, whence, &pointer)))
        error = shared_pointer_update(file, NUMBER_MPI_REPLACE, pointer, &pointer);
    return file_agree(file, error, "seek in");
}

int file_get_position_shared(struct file *file, int64_t *offset)
{
    progress_breathe();
    return shared_pointer_update(file, NUMBER_MPI_NO_OP, 0, offset);
}
