#include "collective/kept.h"

#include "base/allocate.h"

#include <stdlib.h>

/* Its arrays are one allocation, which starts with the counts. */
static void keep_spread(struct spread *copy, const struct spread *spread, int size)
{
    int64_t *counts = allocate(3 * (size_t)size, sizeof *counts), *displacements = counts + size;
    struct datatype **types = spread->types ? (struct datatype **)(displacements + size) : NULL;
    for (int i = 0; i < size; i++) {
        counts[i] = numbers_at(spread->counts, i);
        if (spread->displacements.values)
            displacements[i] = numbers_at(spread->displacements, i);
        if (types && counts[i])
            object_retain(types[i] = spread->types[i]);
    }
    *copy = (struct spread){{counts, true}, {displacements, true}, types};
}

static void keep_blocks(struct blocks *blocks, bool matter, struct spread *copy, int size)
{
    if (!matter)
        *blocks = (struct blocks){0};
    if (blocks->data.type)
        object_retain(blocks->data.type);
    if (blocks->spread) {
        keep_spread(copy, blocks->spread, size);
        blocks->spread = copy;
    }
}

void kept_copy(struct kept_operation *kept, const struct operation *operation, int rank, int size)
{
    bool is_root = rank == operation->root;
    kept->operation = *operation;
    if (operation_is_among_neighbors(operation)) {
        kept->neighborhood = *operation->neighborhood;
        kept->operation.neighborhood = &kept->neighborhood;
        size = kept->neighborhood.source_count;
    }
    kept->size = size;
    keep_blocks(&kept->operation.send, is_root || operation->kind != OPERATION_SCATTER, &kept->sent,
                size);
    keep_blocks(&kept->operation.receive, is_root || operation->kind != OPERATION_GATHER,
                &kept->received, size);
    if (operation_reduces(operation))
        object_retain(operation->op);
}

static void release_blocks(const struct blocks *blocks, int size)
{
    object_release(blocks->data.type);
    if (!blocks->spread)
        return;
    for (int i = 0; blocks->spread->types && i < size; i++)
        object_release(blocks->spread->types[i]);
    free((void *)blocks->spread->counts.values);
}

void kept_release(struct kept_operation *kept)
{
    release_blocks(&kept->operation.send, kept->size);
    release_blocks(&kept->operation.receive, kept->size);
    if (operation_reduces(&kept->operation))
        object_release(kept->operation.op);
}
