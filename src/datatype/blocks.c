#include "datatype/blocks.h"

#include "hardware/copy.h"
#include "hardware/processor.h"

enum { GROUP = 8, BLOCKS_AHEAD = 128, BYTES_AHEAD = 1024, LONG_BLOCK = 2048 };

/* A block is copied by one move of a fixed width, by two that overlap, or by a call. */
enum copy_method { EXACT, OVERLAPPING, LIBRARY };

struct strided_copy {
    char *to;
    const char *from;
    int64_t to_stride, from_stride;
    const int64_t *displacements;
    int64_t size, count;
};

enum addressing { STRIDED, LISTED_FROM, LISTED_TO };

ALWAYS_INLINE void copy_block(char *to, const char *from, int64_t size, enum copy_method method,
                              size_t width)
{
    if (method == LIBRARY && size >= LONG_BLOCK)
        copy_bulk(to, from, (size_t)size, COPY_PLAIN);
    else
        memcpy(to, from, method == LIBRARY ? (size_t)size : width);
    if (method == OVERLAPPING)
        memcpy(to + size - width, from + size - width, width);
}

ALWAYS_INLINE void copy_nth(struct strided_copy blocks, int64_t i, enum addressing addressing,
                            enum copy_method method, size_t width)
{
    int64_t to = addressing == LISTED_TO ? blocks.displacements[i] : i * blocks.to_stride;
    int64_t from = addressing == LISTED_FROM ? blocks.displacements[i] : i * blocks.from_stride;
    copy_block(blocks.to + to, blocks.from + from, blocks.size, method, width);
}

/* Packed data is usually in another core's cache, and small blocks fill the processor's queues
 * before it has asked for enough lines, hence the prefetch. */
ALWAYS_INLINE void copy_each(struct strided_copy blocks, enum addressing addressing,
                             enum copy_method method, size_t width)
{
    int64_t i = 0;
    for (; method == EXACT && i + GROUP <= blocks.count; i += GROUP) {
        if (addressing != LISTED_FROM && i + BLOCKS_AHEAD < blocks.count)
            prefetch_to_read(blocks.from + (i + BLOCKS_AHEAD) * blocks.from_stride);
#pragma GCC unroll 8
        for (int member = 0; member < GROUP; member++)
            copy_nth(blocks, i + member, addressing, method, width);
    }
    for (; i < blocks.count; i++)
        copy_nth(blocks, i, addressing, method, width);
}

ALWAYS_INLINE void copy_by_size(struct strided_copy blocks, enum addressing addressing)
{
    if (blocks.size == 8)
        copy_each(blocks, addressing, EXACT, 8);
    else if (blocks.size == 4)
        copy_each(blocks, addressing, EXACT, 4);
    else if (blocks.size == 16)
        copy_each(blocks, addressing, EXACT, 16);
    else if (blocks.size == 1)
        copy_each(blocks, addressing, EXACT, 1);
    else if (blocks.size < 4)
        copy_each(blocks, addressing, OVERLAPPING, 2);
    else if (blocks.size < 8)
        copy_each(blocks, addressing, OVERLAPPING, 4);
    else if (blocks.size < 16)
        copy_each(blocks, addressing, OVERLAPPING, 8);
    else if (blocks.size <= 32)
        copy_each(blocks, addressing, OVERLAPPING, 16);
    else if (blocks.size <= 64)
        copy_each(blocks, addressing, OVERLAPPING, 32);
    else
        copy_each(blocks, addressing, LIBRARY, 0);
}

/* Intel's processors do not fetch ahead across the gaps, so the lines of a later block are asked
 * for meanwhile. Returns how many blocks it copied: all that have such a later one. */
static int64_t copy_fetching_ahead(struct strided_copy blocks)
{
    int64_t ahead = BYTES_AHEAD / blocks.size + 1, last = blocks.size - CACHE_LINE, i = 0;
    for (; i + ahead < blocks.count; i++) {
        char *to = blocks.to + i * blocks.to_stride, *later_to = to + ahead * blocks.to_stride;
        const char *from = blocks.from + i * blocks.from_stride;
        const char *later_from = from + ahead * blocks.from_stride;
        for (int64_t at = 0; at <= last; at += CACHE_LINE) {
            prefetch_to_read(later_from + at);
            prefetch_to_own(later_to + at);
            memcpy(to + at, from + at, CACHE_LINE);
        }
        prefetch_to_read(later_from + blocks.size - 1);
        prefetch_to_own(later_to + blocks.size - 1);
        if (blocks.size % CACHE_LINE)
            memcpy(to + last, from + last, CACHE_LINE);
    }
    return i;
}

void blocks_copy_strided(char *to, int64_t to_stride, const char *from, int64_t from_stride,
                         int64_t size, int64_t count)
{
    struct strided_copy blocks = {to, from, to_stride, from_stride, NULL, size, count};
    if (size >= 2 * (int64_t)CACHE_LINE && size < LONG_BLOCK &&
        processor.needs_strided_prefetches) {
        int64_t done = copy_fetching_ahead(blocks);
        blocks.to += done * to_stride;
        blocks.from += done * from_stride;
        blocks.count -= done;
    }
    copy_by_size(blocks, STRIDED);
}

void blocks_move_listed(enum direction direction, char *memory, const int64_t *displacements,
                        char *packed, int64_t size, int64_t count)
{
    if (direction == PACK)
        copy_by_size((struct strided_copy){packed, memory, size, 0, displacements, size, count},
                     LISTED_FROM);
    else
        copy_by_size((struct strided_copy){memory, packed, 0, size, displacements, size, count},
                     LISTED_TO);
}

void blocks_move_uneven(enum direction direction, char *memory, const int64_t *displacements,
                        char *packed, const int64_t *starts, int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        int64_t size = starts[i + 1] - starts[i];
        char *to = direction == PACK ? packed : memory + displacements[i];
        char *from = direction == PACK ? memory + displacements[i] : packed;
        if (size >= 8 && size <= 16)
            copy_block(to, from, size, OVERLAPPING, 8);
        else if (size > 16 && size <= 32)
            copy_block(to, from, size, OVERLAPPING, 16);
        else
            copy_block(to, from, size, LIBRARY, 0);
        packed += size;
    }
}
