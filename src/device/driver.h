/* What Weft needs of a vendor's driver. Each brings its own kinds of memory, which share one
 * address space with the host's. Any thread may call any of this. */
#pragma once

#include "base/compiler.h"

/* The allocation that an address lies in. All zeroes is memory that the driver does not know. */
struct device_allocation {
    bool is_on_device; /* managed memory counts, since the host would fault it in page by page */
    bool is_exportable;
    uintptr_t start, end;
    uint64_t id;   /* never used again in this process */
    void *context; /* or NULL if it belongs to the device as a whole */
    int ordinal;
};

enum { KERNEL_LEVELS = 4, KERNEL_ARGUMENTS = 6 + 2 * KERNEL_LEVELS };

/* A reduction takes `count, left, right, out`, as an op_kernel does.
 *
 * A move takes `count, memory, packed, offset, table, runs`, and then `size, stride` for each
 * level. It moves `count` units, from byte `offset` of the packed form on. Each level divides the
 * offset into a part and the offset within that. What remains is an offset in one run; or with a
 * table, in its `runs`, each of which is a pair of words: its first packed byte, and its
 * displacement. */
struct kernel {
    uint8_t reduction, element; /* ELEMENT_NONE for a move */
    uint8_t direction, unit,
        levels; /* the unit is a power of two up to 16, and aligns everything */
    bool has_table;
};

struct export_handle {
    char bytes[64];
};

/* Does work in order, after what the program has put in its default stream. */
struct device_queue;

/* Other statuses are the driver's own failures. */
enum { DRIVER_DONE, DRIVER_NOT_YET = -1, DRIVER_NO_KERNEL = -2, DRIVER_NO_ROOM = -3 };

struct device_driver {
    const char *kind;    /* as mpi_memory_alloc_kinds names it */
    const char *library; /* its soname */
    /* NULL, or the name of a function that the library lacks. */
    const char *(*bind)(void *library);
    const char *(*explain)(int status);
    struct device_allocation (*look_up)(const void *address);

    int (*default_context)(int ordinal, void **context);
    int (*open)(void *context, struct device_queue **queue);
    /* On the device, or pinned on the host. The queue's kernels can reach both. */
    int (*allocate)(struct device_queue *queue, size_t bytes, bool is_pinned, void **address);
    void (*release)(struct device_queue *queue, void *address, bool is_pinned);

    /* These only queue their work. A copy's ends may be in any memory. */
    int (*copy)(struct device_queue *queue, void *to, const void *from, size_t bytes);
    int (*launch)(struct device_queue *queue, struct kernel kernel,
                  uint64_t arguments[static KERNEL_ARGUMENTS]);
    int (*finish)(struct device_queue *queue);
    /* Of the program's default stream. Asking does not wake the device, as a mark would. */
    bool (*is_idle)(struct device_queue *queue);

    /* Marks the end of the work so far. The first use of an event, which is NULL, makes it. */
    int (*mark)(struct device_queue *queue, void **event);
    int (*reach)(struct device_queue *queue, void *event, bool waits);
    void (*forget)(struct device_queue *queue, void *event);

    /* For other processes of the host. DRIVER_NO_ROOM says that earlier imports are in the way. */
    int (*export)(struct device_queue *queue, uintptr_t start, struct export_handle *handle);
    int (*import)(struct device_queue *queue, const struct export_handle *handle, void **start);
    void (*unimport)(struct device_queue *queue, void *start);
};

extern const struct device_driver cuda_driver;
