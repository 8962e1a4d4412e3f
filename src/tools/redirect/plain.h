/* What the auditor needs of libc. It would get a second copy of the real one, and every rank would
 * pay for that in time and memory. */
#pragma once

#include "base/compiler.h"

#include <linux/limits.h>

struct text {
    size_t length;
    char bytes[PATH_MAX];
};

/* Negative on failure. */
long call_kernel(long number, long first, long second, long third, long fourth);

/* Adds texts, up to a NULL, as far as they fit. */
void append(struct text *text, const char *const *parts);

/* What follows `prefix`; NULL if the text is NULL or starts otherwise. */
const char *after(const char *text, const char *prefix);

/* The value of the variable that starts with `prefix`, which is "NAME="; or NULL. */
const char *variable_in(char *const *variables, const char *prefix);

/* Digits that last until the next call. */
const char *decimal(size_t number);
