/* XPMEM, a kernel module with which a process maps any memory of another. A mapping follows its
 * owner's address space, so it stays right when the owner unmaps and maps again. libxpmem is loaded
 * on first use, and only where the module is. Thread-safe. */
#pragma once

#include "memory/shareable.h"

struct xpmem_place {
    int64_t segment; /* all of its owner's memory; 0 for none */
    uint64_t owner;  /* tells it from a later process that gets the same number */
    uint64_t address;
};

/* NULL if this process can use it, or why not. */
const char *xpmem_obstacle(void);

/* False if peers cannot map the bytes. */
bool xpmem_locate(const void *memory, struct xpmem_place *place);

/* As shareable_attach(). */
void *xpmem_map(const struct xpmem_place *place, size_t length, struct attachment **attachment);
