/* Ping-pongs of odd lengths, between buffers that start at odd places in their cache lines. */
// job: unaligned 2
#include "harness.h"

enum { SEND_OFFSET = 3, RECEIVE_OFFSET = 29, LINE_BYTES = 8 * LINE_WORDS };

static unsigned char byte_at(int source, int index)
{
    return (unsigned char)(serial + (uint64_t)(index + index / LINE_BYTES + source));
}

static void pingpong(int bytes)
{
    unsigned char *sent = (unsigned char *)out + SEND_OFFSET;
    unsigned char *received = (unsigned char *)in + RECEIVE_OFFSET;
    int step = gap == 1 ? 1 : LINE_BYTES, difference = 0;
    for (int turn = 0; turn < 2; turn++) {
        if (rank == turn) {
            for (int i = 0; i < bytes; i += step)
                sent[i] = byte_at(rank, i);
            MPI_Send(sent, bytes, MPI_BYTE, peer, 0, WORLD);
        } else {
            MPI_Recv(received, bytes, MPI_BYTE, peer, 0, WORLD, MPI_STATUS_IGNORE);
            for (int i = 0; i < bytes; i += step)
                difference |= received[i] ^ byte_at(peer, i);
        }
    }
    require(!difference, running);
}

int main(void)
{
    begin("unaligned", MPI_THREAD_SINGLE);
    require(size == 2, "this job, which takes 2 ranks");
    for (int bytes = 3; bytes < MAX_BYTES / 4; bytes *= 3) {
        char name[32];
        snprintf(name, sizeof name, "unaligned_%dB", bytes);
        measure(name, pingpong, bytes, 2);
    }
    return end();
}
