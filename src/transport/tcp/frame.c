#include "transport/tcp/frame.h"

#include "transport/network/proof.h"

static const char magic[8] = "WeftTCP1";

void greeting_encode(const struct greeting *greeting, uint8_t bytes[static GREETING_BYTES])
{
    struct writer writer = {.next = bytes, .left = GREETING_BYTES};
    write_bytes(&writer, magic, sizeof magic);
    write_name(&writer, greeting->from);
    write_name(&writer, greeting->to);
    write_number(&writer, greeting->nonce, 8);
    write_bytes(&writer, greeting->host, sizeof greeting->host);
}

bool greeting_decode(const uint8_t bytes[static GREETING_BYTES], struct greeting *greeting)
{
    struct reader reader = {.next = bytes + sizeof magic, .left = GREETING_BYTES - sizeof magic};
    greeting->from = read_name(&reader);
    greeting->to = read_name(&reader);
    greeting->nonce = read_number(&reader, 8);
    read_bytes(&reader, greeting->host, sizeof greeting->host);
    greeting->host[sizeof greeting->host - 1] = '\0';
    return memcmp(bytes, magic, sizeof magic) == 0;
}

uint64_t greeting_proof(const uint8_t secret[static JOB_SECRET_BYTES], bool by_caller,
                        const uint8_t own[static GREETING_BYTES],
                        const uint8_t other[static GREETING_BYTES])
{
    uint8_t said[1 + 2 * GREETING_BYTES] = {by_caller};
    memcpy(said + 1, own, GREETING_BYTES);
    memcpy(said + 1 + GREETING_BYTES, other, GREETING_BYTES);
    return proof_of(secret, said, sizeof said);
}

void frame_encode_words(enum frame_kind kind, const uint64_t *words, size_t count, size_t length,
                        uint8_t *bytes)
{
    frame_encode(&(struct frame){.kind = kind, .header_length = 8 * count, .length = length},
                 bytes);
    struct writer writer = {.next = bytes + FRAME_BYTES, .left = 8 * count};
    for (size_t i = 0; i < count; i++)
        write_number(&writer, words[i], 8);
}
