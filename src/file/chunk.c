#include "file/chunk.h"

#include "base/allocate.h"
#include "datatype/blocks.h"

#include <stdlib.h>

enum { WORD_BITS = 64 };

/* Makes room for an image of the part of the chunk that the combs span. */
static struct span prepare_image(struct chunk *chunk)
{
    int64_t first = INT64_MAX, end = 0;
    for (const struct comb *comb = chunk->combs; comb < chunk->combs + chunk->comb_count; comb++) {
        first = smaller(first, comb->first);
        end = larger(end, comb->first + (comb->count - 1) * comb->stride + comb->bytes);
    }
    if (end - first > chunk->capacity) {
        chunk->capacity = end - first;
        free(chunk->image);
        free(chunk->covered);
        chunk->image = allocate_bytes((size_t)chunk->capacity);
        chunk->covered = allocate((size_t)chunk->capacity / WORD_BITS + 1, sizeof(uint64_t));
    }
    return (struct span){first, end - first};
}

static void set_bits(uint64_t *words, uint64_t first, uint64_t count)
{
    uint64_t last = first + count - 1, mask = UINT64_MAX << first % WORD_BITS;
    for (uint64_t word = first / WORD_BITS; word < last / WORD_BITS; word++, mask = UINT64_MAX)
        words[word] |= mask;
    words[last / WORD_BITS] |= mask & UINT64_MAX >> (WORD_BITS - 1 - last % WORD_BITS);
}

/* The first bit from `first` on that has the value, or `end`. */
static int64_t find_bit(const uint64_t *words, int64_t first, int64_t end, bool value)
{
    for (int64_t bit = first; bit < end; bit += WORD_BITS - bit % WORD_BITS) {
        uint64_t word = value ? words[bit / WORD_BITS] : ~words[bit / WORD_BITS];
        if (word >> bit % WORD_BITS)
            return smaller(bit + __builtin_ctzll(word >> bit % WORD_BITS), end);
    }
    return end;
}

/* Ranks may write the same bytes, so only a map can tell whether gaps remain. */
void chunk_write(struct chunk *chunk, int descriptor, int *failure)
{
    struct span image = prepare_image(chunk);
    memset(chunk->covered, 0, ((size_t)image.bytes / WORD_BITS + 1) * sizeof(uint64_t));
    const char *packed = chunk->packed;
    for (int64_t i = 0; i < chunk->comb_count; i++) {
        struct comb comb = chunk->combs[i];
        int64_t first = comb.first - image.first;
        blocks_copy_strided(chunk->image + first, comb.stride, packed, comb.bytes, comb.bytes,
                            comb.count);
        for (int64_t run = 0; run < comb.count; run++)
            set_bits(chunk->covered, (uint64_t)(first + run * comb.stride), (uint64_t)comb.bytes);
        packed += (int64_t)comb.count * comb.bytes;
    }
    for (int64_t first = 0; first < image.bytes;) {
        int64_t end = find_bit(chunk->covered, first, image.bytes, false);
        write_fully(descriptor, chunk->image + first,
                    (struct span){chunk->offset + image.first + first, end - first}, failure);
        first = find_bit(chunk->covered, end, image.bytes, true);
    }
}

void chunk_read(struct chunk *chunk, int descriptor, int *failure)
{
    struct span image = prepare_image(chunk);
    int64_t found = read_fully(descriptor, chunk->image,
                               (struct span){chunk->offset + image.first, image.bytes}, failure);
    memset(chunk->image + found, 0, (size_t)(image.bytes - found));
    char *packed = chunk->packed;
    for (int64_t i = 0; i < chunk->comb_count; i++) {
        struct comb comb = chunk->combs[i];
        blocks_copy_strided(packed, comb.bytes, chunk->image + (comb.first - image.first),
                            comb.stride, comb.bytes, comb.count);
        packed += (int64_t)comb.count * comb.bytes;
    }
}
