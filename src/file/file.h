/* MPI-IO. A collective call that fails on one rank still takes part, so no other is left waiting.
 */
#pragma once

#include "comm/comm.h"

/* It starts with `struct annotated`. */
struct file;

int file_open(struct comm *comm, const char *path, int mode, struct info *info, struct file **file);
/* The file is gone afterwards, even if this fails. */
int file_close(struct file **file);
int file_delete(const char *path, struct info *info);

int file_set_size(struct file *file, int64_t size);
int file_preallocate(struct file *file, int64_t size);
int file_get_size(struct file *file, int64_t *size);
int file_sync(struct file *file);
int file_get_group(struct file *file, struct group **group);
/* For WEFT_CHECK: its private communicator, and its view's etype. */
struct comm *file_comm(const struct file *file);
struct datatype *file_etype(const struct file *file);
int file_get_mode(struct file *file, int *mode);
int file_set_info(struct file *file, struct info *info);
int file_get_info(struct file *file, struct info **info);
int file_set_atomicity(struct file *file, int atomic);
int file_get_atomicity(struct file *file, int *atomic);

int file_set_view(struct file *file, int64_t displacement, struct datatype *etype,
                  struct datatype *filetype, const char *representation, struct info *info);
int file_get_view(struct file *file, int64_t *displacement, struct datatype **etype,
                  struct datatype **filetype, char *representation, int capacity);
int file_get_type_extent(struct file *file, struct datatype *type, int64_t *extent);
int file_get_byte_offset(struct file *file, int64_t offset, int64_t *byte);

int file_seek(struct file *file, int64_t offset, int whence);
int file_get_position(struct file *file, int64_t *offset);
int file_seek_shared(struct file *file, int64_t offset, int whence);
int file_get_position_shared(struct file *file, int64_t *offset);

/* The `form` of an access is a set of these. Without AT or SHARED it uses the individual pointer,
 * and without AT it ignores `offset`. */
enum { FILE_READ = 0, FILE_WRITE = 1, FILE_AT = 2, FILE_SHARED = 4, FILE_COLLECTIVE = 8 };

int file_access(int form, struct file *file, int64_t offset, const void *buffer, int64_t count,
                struct datatype *type, struct status *status);
int file_start_access(int form, struct file *file, int64_t offset, const void *buffer,
                      int64_t count, struct datatype *type, struct request **request);

/* The halves of a split collective, for which FILE_COLLECTIVE goes without saying. */
int file_begin_access(int form, struct file *file, int64_t offset, const void *buffer,
                      int64_t count, struct datatype *type);
int file_end_access(int form, struct file *file, const void *buffer, struct status *status);
