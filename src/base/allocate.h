/* Memory for the library's own records. Running out ends the job with a message, so these never
 * return NULL; all are released with free(). Memory whose size a user chose comes from malloc()
 * instead, and its absence is MPI_ERR_NO_MEM. */
#pragma once

#include "base/compiler.h"

#include <stdarg.h>

#define NEVER_NULL __attribute__((returns_nonnull, warn_unused_result))

/* Zeroed. */
NEVER_NULL void *allocate(size_t count, size_t size);
/* Not zeroed. */
NEVER_NULL void *allocate_bytes(size_t bytes);
/* Zeroed, and starting on a cache line. */
NEVER_NULL void *allocate_aligned(size_t bytes);
NEVER_NULL void *reallocate(void *memory, size_t count, size_t size);
NEVER_NULL char *duplicate_text(const char *text);
NEVER_NULL PRINTF_LIKE(1, 2) char *text_format(const char *format, ...);
NEVER_NULL PRINTF_LIKE(1, 0) char *text_format_list(const char *format, va_list arguments);

/* setenv() and putenv(), which allocate too. */
void variable_set(const char *name, const char *value);
void variable_put(char *assignment);
