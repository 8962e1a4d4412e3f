/* Moving bytes between memory and a file's view, with no conversion. */
#pragma once

#include "file/state.h"

struct file_task {
    struct file *file;
    struct view view; /* a borrowed copy: the file may get another while a request is pending */
    bool writing;
    void *buffer;
    struct datatype *type; /* of the buffer */
    int64_t position;      /* in the view */
    int64_t bytes;         /* wanted; a read lowers it to what the file had */
    int failure;           /* an errno */
};

static inline int transfer_error(const struct file_task *task)
{
    return file_failure(task->failure, task->writing ? "write" : "read", task->file->path);
}

/* pread() and pwrite() to the end. They return the bytes moved, and set `failure` on an error. */
int64_t read_fully(int descriptor, char *data, struct span run, int *failure);
int64_t write_fully(int descriptor, const char *data, struct span run, int *failure);

/* By this rank alone. A write never touches a byte outside the view. */
void transfer_alone(struct file_task *task);

/* By all the file's ranks, which gather small pieces into large ones. */
int transfer_together(struct file_task *task);

/* The same without waiting. */
struct request *transfer_start_together(const struct file_task *task);
