/* Numbers within text. */
#pragma once

#include "base/compiler.h"

#include <ctype.h>
#include <stdlib.h>

/* Reads digits, and steps over them. False if there are none, or they pass `most`. */
static inline bool text_take_number(const char **text, int most, int *number)
{
    if (!isdigit((unsigned char)**text))
        return false;
    char *end = NULL;
    long value = strtol(*text, &end, 10);
    *text = end;
    *number = (int)smaller(value, most);
    return value <= most;
}
