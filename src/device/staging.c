#include "device/staging.h"

#include "base/allocate.h"
#include "base/counters.h"
#include "base/settings.h"

#include <stdlib.h>

/* A copy takes about as long to start as the bus takes for the least. */
enum { LEAST_CHUNK = 128 * KIB, MOST_CHUNK = 2 * MIB, CHUNKS_WANTED = 8 };

struct chunk_pair {
    struct buffer data;
    int64_t bytes, chunk_bytes;
    struct device_block *current, *other; /* there is no other if one holds it all */
    int64_t start, end;                   /* of what the current one has */
    bool is_written, has_read_ahead;
};

struct chunk_pair *staging_open(struct buffer data, int64_t bytes)
{
    struct device *device = device_with(data.type, data.address, 0, bytes);
    if (!device)
        return NULL;
    struct chunk_pair staging = {.data = data, .bytes = bytes, .chunk_bytes = LEAST_CHUNK};
    while (staging.chunk_bytes < smaller(bytes / CHUNKS_WANTED, MOST_CHUNK))
        staging.chunk_bytes *= 2;
    if (!(staging.current = block_take(device, smaller(bytes, staging.chunk_bytes), true)))
        return NULL;
    if (bytes > staging.chunk_bytes &&
        !(staging.other = block_take(device, staging.chunk_bytes, true))) {
        block_give_back(staging.current);
        return NULL;
    }
    return memcpy(allocate_bytes(sizeof staging), &staging, sizeof staging);
}

static void queue_chunk(const struct chunk_pair *staging, enum direction direction,
                        struct device_block *chunk, int64_t start, int64_t end)
{
    twin_queue_move(chunk->device, direction, staging->data.type, staging->data.address, start,
                    chunk->address, end - start);
    block_mark(chunk);
    counter_add(&counters.device_bytes_staged, end - start);
}

static void swap_chunks(struct chunk_pair *staging)
{
    struct device_block *current = staging->current;
    if (!staging->other)
        return;
    staging->current = staging->other;
    staging->other = current;
}

static int64_t end_of_chunk(const struct chunk_pair *staging, int64_t start)
{
    return smaller(start + staging->chunk_bytes, staging->bytes);
}

const void *staging_read(struct chunk_pair *staging, int64_t offset, size_t *length)
{
    if (offset >= staging->end) {
        bool is_coming = staging->has_read_ahead && offset == staging->end;
        staging->start = offset;
        staging->end = end_of_chunk(staging, offset);
        if (is_coming)
            swap_chunks(staging);
        else
            queue_chunk(staging, PACK, staging->current, offset, staging->end);
        if ((staging->has_read_ahead = staging->end < staging->bytes))
            queue_chunk(staging, PACK, staging->other, staging->end,
                        end_of_chunk(staging, staging->end));
        block_is_reached(staging->current, true);
    }
    *length = smaller((int64_t)*length, staging->end - offset);
    return displace(staging->current->address, offset - staging->start);
}

static void flush(struct chunk_pair *staging)
{
    if (staging->end > staging->start)
        queue_chunk(staging, UNPACK, staging->current, staging->start, staging->end);
    staging->start = staging->end;
    swap_chunks(staging);
}

void staging_write(struct chunk_pair *staging, int64_t offset, const void *packed, int64_t bytes)
{
    if (!staging->is_written)
        staging->start = staging->end = offset;
    staging->is_written = true;
    for (int64_t done = 0; done < bytes;) {
        int64_t held = staging->end - staging->start;
        int64_t piece = smaller(bytes - done, staging->chunk_bytes - held);
        block_is_reached(staging->current, true);
        memcpy(displace(staging->current->address, held), displace(packed, done), (size_t)piece);
        done += piece;
        staging->end += piece;
        if (held + piece == staging->chunk_bytes)
            flush(staging);
    }
}

void staging_close(struct chunk_pair *staging)
{
    if (!staging)
        return;
    if (staging->is_written)
        flush(staging);
    block_is_reached(staging->current, true);
    if (staging->other)
        block_is_reached(staging->other, true);
    block_give_back(staging->current);
    block_give_back(staging->other);
    free(staging);
}
