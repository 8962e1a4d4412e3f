#include "base/words.h"

#include <stdlib.h>

void words_add(struct words *words, const char *format, ...)
{
    /* Doubling at each power of two leaves room for the NULL. */
    if ((words->count & (words->count - 1)) == 0)
        words->items = reallocate(words->items, 2 * (size_t)words->count + 2, sizeof(char *));
    va_list arguments;
    va_start(arguments, format);
    words->items[words->count++] = text_format_list(format, arguments);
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
