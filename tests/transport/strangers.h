/* What a tcp listener may meet besides peers. The callers aim only at this job's own ranks. */
#pragma once

#include "transport/address.h"
#include "transport/network/ports.h"
#include "transport/tcp/frame.h"
#include "transport/tcp/tcp.h"

#include <unistd.h>

/* -1 if it cannot connect. */
static int stranger_call(int rank)
{
    struct address address;
    struct ways ways;
    size_t length = 0;
    peer_fetch_address(rank, &address);
    const uint8_t *part = address_part(&address, tcp_transport.number, &length);
    if (ways_decode(part, length, &ways))
        return -1;
    union socket_address place;
    socklen_t place_length = way_to_socket_address(ways.way, &place);
    int caller = socket(place.any.sa_family, SOCK_STREAM, 0);
    return connect(caller, &place.any, place_length) ? -1 : caller;
}

/* Says the bytes, and returns how many come back before the listener hangs up. */
static size_t stranger_say(int rank, const void *bytes, size_t length)
{
    int caller = stranger_call(rank);
    send(caller, bytes, length, MSG_NOSIGNAL);
    shutdown(caller, SHUT_WR);
    size_t heard = 0;
    for (char byte; read(caller, &byte, 1) == 1;)
        heard++;
    close(caller);
    return heard;
}

/* Knows the protocol and the names, but not the secret, and goes on to send an active message. */
static size_t stranger_pose_as(int poser, int rank)
{
    uint8_t bytes[GREETING_BYTES + PROOF_BYTES + 1 + FRAME_BYTES + 8] = {0};
    greeting_encode(&(struct greeting){.from = {job.id, poser}, .to = {job.id, rank}}, bytes);
    frame_encode(&(struct frame){FRAME_AM, HANDLER_TEST, 8, 0},
                 bytes + GREETING_BYTES + PROOF_BYTES + 1);
    return stranger_say(rank, bytes, sizeof bytes);
}
