/* What the user chose about the ranks' places and output, still as text. An option comes before an
 * --mca key, and that before a variable. */
#pragma once

#include "base/words.h"

enum choice {
    NO_CHOICE,
    CHOICE_MAP_BY,
    CHOICE_RANK_BY,
    CHOICE_BIND_TO,
    CHOICE_PER_HOST,
    CHOICE_PER_SOCKET,
    CHOICE_PER_PLACE,
    CHOICE_CPUS_PER_RANK,
    CHOICE_CPU_SET,
    CHOICE_THREADS_AS_CPUS,
    CHOICE_RANK_FILE,
    CHOICE_RANK_FILE_PHYSICAL,
    CHOICE_OVERSUBSCRIBE,
    CHOICE_NO_OVERSUBSCRIBE,
    CHOICE_NOT_HERE,
    CHOICE_MAPPER,
    CHOICE_MEMORY,

    CHOICE_HOST_FILE, /* which comes before an allocation */
    CHOICE_SCHEDULERS,
    CHOICE_DEFAULT_HOSTS, /* and these, after one */
    CHOICE_DEFAULT_HOST_FILE,
    CHOICE_DEFAULT_SLOTS,

    CHOICE_PIN,
    CHOICE_PIN_DOMAIN,
    CHOICE_PIN_ORDER,
    CHOICE_PIN_CELL,
    CHOICE_PIN_LIST,
    CHOICE_PIN_EXCLUDE,

    CHOICE_DISPLAY_MAP,
    CHOICE_REPORT_BINDINGS,
    CHOICE_DRY_RUN,

    CHOICE_TAG,
    CHOICE_TIMESTAMP,
    CHOICE_MERGE,
    CHOICE_PREFIX,
    CHOICE_OUTPUT_FOLDER,
    CHOICE_OUTPUT_FILE,
    CHOICE_ERROR_FILE,
    CHOICE_OUTPUT,

    CHOICE_FAULT_TOLERANCE,
    CHOICES
};

struct chosen {
    const char *value; /* NULL if nothing was chosen */
    char source[64];   /* the option or variable, for messages */
};

struct choices {
    struct chosen items[CHOICES];
};

void choices_set(struct choices *choices, enum choice choice, const char *value,
                 const char *source);

/* Takes what is still open from a list of NAME=VALUE that ends in NULL, or may be NULL. It fails if
 * one would place ranks in a way that Weft lacks, or with `must_agree`, would change a choice. */
int choices_take_variables(struct choices *choices, char *const *variables, bool must_agree);

/* Unsets them, so that another launcher does not act on them too. */
void choices_unset_variables(void);

bool chosen_is_on(const struct chosen *chosen);

/* Fails with "SOURCE is VALUE; REMEDY". */
int chosen_refuse(const struct chosen *chosen, const char *remedy);
