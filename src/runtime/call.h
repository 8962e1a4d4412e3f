/* A socket between the leaders of two jobs, which is used only until they can send messages. The
 * progress engine runs while these wait. */
#pragma once

#include "base/compiler.h"

#include <poll.h>

/* Times are on clock_nanoseconds(). */
#define NO_DEADLINE INT64_MAX

/* One step of a wait for any of the descriptors. `steps` starts at 0. */
void call_wait(struct pollfd *descriptors, int count, int *steps);

/* Sends and receives at once, and reads no further than asked. False if the other end is gone or
 * the time is up. */
bool call_exchange(int socket, const void *ours, size_t our_length, void *theirs,
                   size_t their_length, int64_t deadline);
