#include "tools/mpiexec/lines.h"

#include <limits.h>

enum { BLOCK_BYTES = PIPE_BUF }; /* a longer write, and a full buffer, come in multiples of it */

static void put(struct stream *stream, const char *bytes, size_t count, enum piece_end end)
{
    for (size_t i = 0; i < COUNT_OF(stream->sources); i++)
        if (stream->sources[i].sink)
            sink_put(&stream->sources[i], bytes, count, end);
}

void lines_flush(struct stream *stream)
{
    if (stream->tail.length)
        put(stream, byte_queue_front(&stream->tail), stream->tail.length, PIECE_GOES_ON);
    byte_queue_release(&stream->tail, stream->tail.length);
}

static bool is_text(const char *bytes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if ((unsigned char)bytes[i] < '\a')
            return false;
    return true;
}

/* A buffer ends where it happens to be full, and the next may be minutes away. */
static void put_block(struct stream *stream, const char *bytes, size_t count)
{
    const char *newline = memrchr(bytes, '\n', count);
    size_t lines = newline ? (size_t)(newline + 1 - bytes) : 0;
    bool was_cut = lines && (count % BLOCK_BYTES == 0 || stream->tail.length);
    lines_flush(stream);
    put(stream, bytes, lines, PIECE_ENDS_LINE);
    if (was_cut && lines < count)
        byte_queue_append(&stream->tail, bytes + lines, count - lines);
    else
        put(stream, bytes + lines, count - lines, PIECE_GOES_ON);
}

void lines_put(struct stream *stream, const char *bytes, size_t count)
{
    bool has_inner_end = memchr(bytes, '\n', count - 1);
    bool ends_line = bytes[count - 1] == '\n';
    if (!stream->sources->prefix && !is_text(bytes, count)) {
        lines_flush(stream);
        put(stream, bytes, count, PIECE_STANDS);
    } else if (stream->printing == PRINTS_BLOCKS) {
        put_block(stream, bytes, count);
    } else if (count % BLOCK_BYTES == 0) {
        put(stream, bytes, count, ends_line && !has_inner_end ? PIECE_ENDS_LINE : PIECE_GOES_ON);
    } else if (ends_line) {
        put(stream, bytes, count, PIECE_ENDS_LINE);
    } else {
        bool goes_on = stream->printing == PRINTS_PIECES && !has_inner_end;
        put(stream, bytes, count, goes_on ? PIECE_GOES_ON : PIECE_STANDS);
    }
}
