#include "base/allocate.h"

#include "base/report.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *or_fatal(void *memory, size_t count, size_t size)
{
    if (!memory)
        report_fatal("out of memory: %.0f more bytes were needed. Use less memory in each rank, or "
                     "raise the limit (ulimit -v)",
                     (double)count * (double)size);
    return memory;
}

void *allocate(size_t count, size_t size)
{
    return or_fatal(calloc(count ? count : 1, size ? size : 1), count, size);
}

void *allocate_bytes(size_t bytes)
{
    return or_fatal(malloc(bytes ? bytes : 1), 1, bytes);
}

void *allocate_aligned(size_t bytes)
{
    size_t whole_lines = round_up(bytes ? bytes : 1, CACHE_LINE);
    return memset(or_fatal(aligned_alloc(CACHE_LINE, whole_lines), 1, bytes), 0, whole_lines);
}

void *reallocate(void *memory, size_t count, size_t size)
{
    return or_fatal(reallocarray(memory, count ? count : 1, size), count, size);
}

char *duplicate_text(const char *text)
{
    return or_fatal(strdup(text), 1, strlen(text) + 1);
}

char *text_format_list(const char *format, va_list arguments)
{
    char *text = NULL;
    return or_fatal(vasprintf(&text, format, arguments) < 0 ? NULL : text, 1, strlen(format));
}

char *text_format(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = text_format_list(format, arguments);
    va_end(arguments);
    return text;
}

void variable_set(const char *name, const char *value)
{
    if (setenv(name, value, 1))
        or_fatal(NULL, 1, strlen(name) + strlen(value));
}

void variable_put(char *assignment)
{
    if (putenv(assignment) && errno == ENOMEM)
        or_fatal(NULL, 1, strlen(assignment));
}
