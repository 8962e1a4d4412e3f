#include "device/kinds.h"

#include "base/allocate.h"
#include "base/settings.h"
#include "device/presence.h"
#include "standard.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct {
    const char *name, *restrictors[4];
    bool needs_driver;
} kinds[] = {
    {"mpi", {"alloc_mem", "win_allocate", "win_allocate_shared"}, false},
    {"system", {NULL}, false},
    {"cuda", {"host", "device", "managed"}, true},
};

static bool is_among(const char *const *words, const char *word)
{
    while (*words && strcmp(*words, word) != 0)
        words++;
    return *words;
}

/* Of "kind" or "kind:restrictor:...". */
static bool is_supported(const char *item)
{
    char *copy = duplicate_text(item), *rest = copy;
    const char *name = strsep(&rest, ":");
    size_t i = 0;
    while (i < COUNT_OF(kinds) && strcmp(kinds[i].name, name) != 0)
        i++;
    bool supported = i < COUNT_OF(kinds);
    while (supported && rest)
        supported = is_among(kinds[i].restrictors, strsep(&rest, ":"));
    supported = supported && (!kinds[i].needs_driver || driver_supports(name, true));
    free(copy);
    return supported;
}

/* The list starts and ends with a comma. */
static void add_once(char list[static MPI_MAX_INFO_VAL], const char *item)
{
    char *enclosed = text_format(",%s,", item);
    size_t length = strlen(list);
    if (!strstr(list, enclosed) && length + strlen(enclosed) < MPI_MAX_INFO_VAL)
        snprintf(list + length, MPI_MAX_INFO_VAL - length, "%s,", item);
    free(enclosed);
}

/* Says whether that was all of them. */
static bool add_supported(char list[static MPI_MAX_INFO_VAL], const char *items)
{
    char *copy = duplicate_text(items), *rest = NULL;
    bool all = true;
    for (char *item = strtok_r(copy, ", ", &rest); item; item = strtok_r(NULL, ", ", &rest)) {
        if (is_supported(item))
            add_once(list, item);
        else
            all = false;
    }
    free(copy);
    return all;
}

int kinds_report(struct info *info, const char *requested)
{
    char list[MPI_MAX_INFO_VAL] = ",mpi,system,";
    add_supported(list, requested ? requested : settings.memory_alloc_kinds);
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (kinds[i].needs_driver && driver_supports(kinds[i].name, false))
            add_once(list, kinds[i].name);
    list[strlen(list) - 1] = '\0';
    return info_set(info, KINDS_KEY, list + 1);
}

void kinds_note_assertion(struct info *hints, struct info *given)
{
    static const char key[] = ASSERTED_KINDS_KEY;
    const char *asserted = info_value(given, key);
    if (asserted && add_supported((char[MPI_MAX_INFO_VAL]){","}, asserted))
        info_set(hints, key, asserted);
    else if (asserted && info_value(hints, key))
        info_delete(hints, key);
}
