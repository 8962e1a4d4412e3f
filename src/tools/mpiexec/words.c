#include "tools/mpiexec/words.h"

#include "base/allocate.h"
#include "base/report.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

static PRINTF_LIKE(1, 0) char *format_list(const char *format, va_list arguments)
{
    char *text = NULL;
    if (vasprintf(&text, format, arguments) < 0)
        report_fatal("mpiexec is out of memory");
    return text;
}

char *text_format(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = format_list(format, arguments);
    va_end(arguments);
    return text;
}

void words_add(struct words *words, const char *format, ...)
{
    /* Doubling at each power of two leaves room for the NULL. */
    if ((words->count & (words->count - 1)) == 0)
        words->items = reallocate(words->items, 2 * (size_t)words->count + 2, sizeof(char *));
    va_list arguments;
    va_start(arguments, format);
    words->items[words->count++] = format_list(format, arguments);
    va_end(arguments);
    words->items[words->count] = NULL;
}

void words_add_all(struct words *words, const struct words *more)
{
    for (int i = 0; i < more->count; i++)
        words_add(words, "%s", more->items[i]);
}

void words_free(struct words *words)
{
    for (int i = 0; i < words->count; i++)
        free(words->items[i]);
    free(words->items);
    *words = (struct words){0};
}
