/* What is said on a connection.
 *
 * The handshake: the caller sends a greeting. The answerer, if it is the one meant, sends its own
 * and its proof, and the caller then sends a proof too. Both proofs are keyed by the secret of the
 * answerer's job. Last, the process with the lower name gives a one-byte verdict: which of their
 * rails this connection is, or that they need no such rail. So it does not matter who calls, or
 * whether both do at once. After that come frames, each padded to 8 bytes. */
#pragma once

#include "transport/network/contact.h"

enum {
    GREETING_BYTES = 8 + 2 * NAME_BYTES + 8 + CONTACT_HOST_BYTES,
    PROOF_BYTES = 8,
    VERDICT_NOT_NEEDED = 255,
};

struct greeting {
    struct peer_name from, to;
    uint64_t nonce;
    char host[CONTACT_HOST_BYTES];
};

void greeting_encode(const struct greeting *greeting, uint8_t bytes[static GREETING_BYTES]);
bool greeting_decode(const uint8_t bytes[static GREETING_BYTES], struct greeting *greeting);

/* The proof that the sender of the greeting `own` owes. */
uint64_t greeting_proof(const uint8_t secret[static JOB_SECRET_BYTES], bool by_caller,
                        const uint8_t own[static GREETING_BYTES],
                        const uint8_t other[static GREETING_BYTES]);

enum frame_kind {
    FRAME_AM = 1,  /* its header, then its payload */
    FRAME_GET,     /* GET_WORDS: the get's number, the region's two, an offset, a length */
    FRAME_CHUNK,   /* CHUNK_WORDS: the get's number and an offset; then bytes, with no padding */
    FRAME_REFUSAL, /* one word: the number of a get that names no region */
    FRAME_GOODBYE, /* the sender ends in good order */
};

enum {
    FRAME_BYTES = 8,
    GET_WORDS = 5,
    CHUNK_WORDS = 2,
    CHUNK_HEAD_BYTES = FRAME_BYTES + 8 * CHUNK_WORDS,
    PAYLOAD_LIMIT = 64 << 10,
    CHUNK_LIMIT = 4 << 20,
};

struct frame {
    enum frame_kind kind;
    enum handler_number handler;
    size_t header_length, length;
};

static inline void frame_encode(const struct frame *frame, uint8_t *bytes)
{
    struct writer writer = {.next = bytes, .left = FRAME_BYTES};
    write_number(&writer, frame->kind, 1);
    write_number(&writer, frame->handler, 1);
    write_number(&writer, frame->header_length, 2);
    write_number(&writer, frame->length, 4);
}

/* False if no peer would send it. */
static inline bool frame_decode(const uint8_t *bytes, struct frame *frame)
{
    struct reader reader = {.next = bytes, .left = FRAME_BYTES};
    frame->kind = (enum frame_kind)read_number(&reader, 1);
    frame->handler = (enum handler_number)read_number(&reader, 1);
    frame->header_length = read_number(&reader, 2);
    frame->length = read_number(&reader, 4);
    size_t words = frame->header_length / 8;
    if (frame->header_length % 8)
        return false;
    switch (frame->kind) {
    case FRAME_AM:
        return frame->handler < HANDLER_COUNT && frame->header_length <= AM_HEADER_LIMIT &&
               frame->length <= PAYLOAD_LIMIT;
    case FRAME_GET:
        return words == GET_WORDS && !frame->length;
    case FRAME_CHUNK:
        return words == CHUNK_WORDS && frame->length && frame->length <= CHUNK_LIMIT;
    case FRAME_REFUSAL:
        return words == 1 && !frame->length;
    case FRAME_GOODBYE:
        return !words && !frame->length;
    }
    return false;
}

/* How much of it passes through buffers: a chunk's bytes go between the users' memories. */
static inline size_t frame_size(const struct frame *frame)
{
    return FRAME_BYTES + frame->header_length +
           (frame->kind == FRAME_CHUNK ? 0 : round_up(frame->length, 8));
}

/* Writes a frame whose header is `count` numbers. */
void frame_encode_words(enum frame_kind kind, const uint64_t *words, size_t count, size_t length,
                        uint8_t *bytes);
