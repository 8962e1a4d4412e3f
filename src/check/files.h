/* WEFT_CHECK around calls on files. */
#pragma once

#include "file/file.h"

void check_file_made(struct file *file);

/* Before these collective calls. */
void check_file_view(struct file *file, struct datatype *etype, const char *name);
void check_file_seek(struct file *file, int64_t offset, int whence);

/* Before any read or write. */
void check_file_data(struct file *file, int64_t count, struct datatype *type);
