#include "transport/network/proof.h"

#include "base/report.h"
#include "transport/network/bytes.h"

#include <errno.h>
#include <unistd.h>

static uint64_t rotate(uint64_t word, int bits)
{
    return word << bits | word >> (64 - bits);
}

static void stir(uint64_t state[static 4], int rounds)
{
    while (rounds--) {
        state[0] += state[1];
        state[2] += state[3];
        state[1] = rotate(state[1], 13) ^ state[0];
        state[3] = rotate(state[3], 16) ^ state[2];
        state[0] = rotate(state[0], 32) + state[3];
        state[2] += state[1];
        state[1] = rotate(state[1], 17) ^ state[2];
        state[3] = rotate(state[3], 21) ^ state[0];
        state[2] = rotate(state[2], 32);
    }
}

static void absorb(uint64_t state[static 4], uint64_t word)
{
    state[3] ^= word;
    stir(state, 2);
    state[0] ^= word;
}

uint64_t proof_of(const uint8_t secret[static JOB_SECRET_BYTES], const void *bytes, size_t length)
{
    struct reader key = {.next = secret, .left = JOB_SECRET_BYTES};
    uint64_t low = read_number(&key, 8), high = read_number(&key, 8);
    uint64_t state[4] = {low ^ 0x736f6d6570736575U, high ^ 0x646f72616e646f6dU,
                         low ^ 0x6c7967656e657261U, high ^ 0x7465646279746573U};
    struct reader text = {.next = bytes, .left = length};
    while (text.left >= 8)
        absorb(state, read_number(&text, 8));
    absorb(state, read_number(&text, text.left) | (uint64_t)length << 56);
    state[2] ^= 0xff;
    stir(state, 4);
    return state[0] ^ state[1] ^ state[2] ^ state[3];
}

uint64_t proof_nonce(void)
{
    uint64_t nonce;
    if (getentropy(&nonce, sizeof nonce))
        report_fatal("the kernel gives no random bytes: %s", strerror(errno));
    return nonce;
}
