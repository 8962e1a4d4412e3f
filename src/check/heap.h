/* The blocks of the GNU C library's malloc(), read from its own records. Nothing is known of other
 * allocators, or of the arenas of threads. */
#pragma once

#include "check/debug_info.h"

struct heap_block {
    struct allocation allocation; /* a little longer than was asked for */
    bool is_free;
};

void heap_open(void);

/* The block that holds `address`. To bound its time it may skip the search, unless the `bytes` from
 * there seem to pass the end of a block that starts there. */
struct heap_block heap_block_at(uintptr_t address, uintptr_t bytes);
