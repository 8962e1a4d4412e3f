/* Sets of processors, and the kernel's way to write them. */
#pragma once

#include "base/compiler.h"

#include <sched.h>

/* As many as Linux can be built for. A cpu_set_t alone holds 1,024. */
enum { PROCESSOR_LIMIT = 8192 };

struct processors {
    cpu_set_t sets[PROCESSOR_LIMIT / CPU_SETSIZE];
};

static inline bool processors_have(const struct processors *mask, int number)
{
    return CPU_ISSET_S((size_t)number, sizeof *mask, mask->sets);
}

static inline void processors_add(struct processors *mask, int number)
{
    CPU_SET_S((size_t)number, sizeof *mask, mask->sets);
}

static inline int processors_count(const struct processors *mask)
{
    return CPU_COUNT_S(sizeof *mask, mask->sets);
}

/* Reads "N" or "N-M" and steps over it. Neither passes PROCESSOR_LIMIT. */
bool range_take(const char **text, int *first, int *last);

/* Adds the numbers of a list such as "0-3,8" or "0+2". False if it is malformed. */
bool processor_list_parse(const char *text, struct processors *mask);

/* To be freed. */
char *processor_list_format(const struct processors *mask);
