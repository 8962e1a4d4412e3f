/* What the program's own files tell of its variables and code. It is read with libdw, which is
 * loaded on first use; without it nothing is known. Thread-safe. Texts last until the close. */
#pragma once

#include "base/compiler.h"

/* Memory that one buffer cannot reach out of. `end` is 0 if nothing is known. */
struct allocation {
    uintptr_t start, end;
    const char *name; /* of a variable, or NULL */
};

struct allocation debug_info_global_at(uintptr_t address);

/* Of the function that runs at `code`, whose canonical frame address is `frame`. */
struct allocation debug_info_local_at(uintptr_t address, uintptr_t code, uintptr_t frame);

struct code_names {
    const char *function, *source; /* either may be NULL */
};

struct code_names debug_info_code_at(uintptr_t code);

void debug_info_close(void);
