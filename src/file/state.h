/* An open file, as this folder sees it. */
#pragma once

#include "file/file.h"
#include "file/view.h"

struct file {
    struct annotated annotated;
    struct comm *comm; /* a private copy */
    char *path;
    int descriptor;
    int directory; /* where a file that is deleted on closing was opened from, or -1 */
    int mode;
    bool has_client_cache; /* see coherence.c */
    atomic_bool unsynced;  /* this rank may have changed it since the last sync */
    struct view view;

    struct lock lock;
    int64_t pointer;        /* the individual one, in etypes; under `lock` */
    struct window *shared;  /* holds the shared pointer, at rank 0 */
    struct window *guard;   /* locked around each access; NULL unless in atomic mode */
    atomic_bool guard_held; /* by a thread of this process */

    /* Hints. */
    bool gathers, syncs_on_close;
    int64_t chunk_bytes, gatherers;

    struct {
        int form; /* 0 unless a split collective has begun */
        int64_t bytes;
    } split;
};

static inline int file_rank(const struct file *file)
{
    return file->comm->team.rank;
}

/* file_get_size() for callers that may hold a lock. */
int file_find_size(const struct file *file, int64_t *size);

/* coherence.c */

/* Makes the next look-up of `path` see what other hosts have created, removed or renamed. */
void coherence_refresh_folder(const char *path);

/* For a file that has just been opened. */
void coherence_open(struct file *file);

/* After an access failed with EINVAL: says whether it is worth another try. */
bool coherence_give_up_direct(int descriptor);

/* Make this rank see the size, or the size and the data, that other hosts have flushed. */
void coherence_refresh_size(const struct file *file);
void coherence_refresh(const struct file *file);

/* fsync(). Returns an errno. */
int coherence_flush(struct file *file);

/* errors.c */

/* FAIL() for the errno `number`, met in trying to `verb` the file. 0 is success. */
int file_failure(int number, const char *verb, const char *path);

/* Collective. Returns `error` if there is one, and otherwise that of any rank that has one. */
int file_agree(const struct file *file, int error, const char *verb);

/* The same, which also fails unless all ranks give the same `value` for the argument `name`. */
int file_agree_on(const struct file *file, int error, const char *verb, const char *name,
                  int64_t value);

/* For what MPI_MODE_SEQUENTIAL rules out, and for any change to a read-only file. */
int file_check_seekable(const struct file *file);
int file_check_writable(const struct file *file);

/* sharing.c */

/* Both are collective. */
int sharing_open(struct file *file, int64_t pointer);
void sharing_close(struct file *file);

/* Applies MPI_SUM, MPI_REPLACE or MPI_NO_OP to the shared pointer, and gives its earlier value. */
int shared_pointer_update(struct file *file, int operation, int64_t operand, int64_t *before);

/* Collective. Takes `etypes` for each rank, in rank order, and gives where this rank's start. */
int shared_pointer_take_in_order(struct file *file, int64_t etypes, int64_t *offset);

/* In atomic mode, these keep conflicting accesses of all ranks apart. */
int guard_acquire(struct file *file, bool writing);
void guard_release(struct file *file);
