/* Answers the ranks' requests. Each MPI program makes one connection, and sends lines of
 * job/wire.h on it. To add a request, add a row to the table in server.c and send it with
 * job/channel.h. */
#pragma once

#include "tools/mpiexec/world.h"

struct connection {
    struct watch watch;
    pid_t process;     /* as mpiexec's namespace numbers it */
    struct rank *rank; /* NULL until it has joined */
    bool is_stranger;  /* another user's, which has yet to show the key */
    struct link among_strangers;
    int passed;           /* a descriptor that came with a request, or -1 */
    const char *held_key; /* for its welcome, which a debugger holds up */
    struct byte_queue input;
    struct rank *awaited; /* whose address it waits for */
    struct link fetching;
    struct list waiters;
    int run; /* in the profile, from 1; or 0 */
};

/* Call before any rank starts. */
void server_open(const struct plan *plan);
void server_close(void);

/* What ranks connect to. */
const char *server_name(void);

const struct plan *server_plan(void);

/* Serves a process that mpiexec did not start, as the one rank of a world. */
void server_adopt(int socket);

PRINTF_LIKE(2, 3) void server_answer(struct connection *connection, const char *format, ...);

/* Welcomes the ranks that were held for a debugger. */
void server_release(void);

/* Handles all that a rank has sent so far. */
void server_catch_up(struct rank *rank);

/* Tells the server that a rank's process has ended. */
void server_see_end(struct rank *rank);

/* The MPI program that the rank is running, or 0. */
pid_t server_process_of(const struct rank *rank);
