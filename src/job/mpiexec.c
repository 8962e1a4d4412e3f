/* A rank's side of Weft's own mpiexec. tools/mpiexec/server.c lists the requests. */
#include "base/counters.h"
#include "base/report.h"
#include "job/channel.h"
#include "job/launcher.h"
#include "job/local_socket.h"
#include "job/wire.h"

#include <inttypes.h>
#include <stdlib.h>

static bool counters_wanted;

static int read_welcome(const char *answer)
{
    if (wire_equals(answer, "cmd", "taken"))
        return JOIN_NOT_A_RANK;
    job.id = (uint64_t)wire_number(answer, "id", 0);
    job.rank = (int)wire_number(answer, "rank", -1);
    job.size = job.local_size = (int)wire_number(answer, "size", 0);
    job.appnum = (int)wire_number(answer, "appnum", 0);
    job.universe_size = (int)wire_number(answer, "universe", job.size);
    job.crowded = wire_number(answer, "crowded", 0);
    counters_wanted = wire_number(answer, "counters", 0);
    if (job.rank < 0 || job.rank >= job.size ||
        wire_decode(wire_find(answer, "secret"), job.secret, JOB_SECRET_BYTES) != JOB_SECRET_BYTES)
        return FAIL(MPI_ERR_OTHER, "mpiexec did not accept this process; use the mpiexec that was "
                                   "installed with this library");
    return MPI_SUCCESS;
}

static int join(void)
{
    int socket = local_socket_connect(getenv("WEFT_JOB_SOCKET"));
    if (socket < 0)
        return FAIL(MPI_ERR_OTHER,
                    "cannot reach the mpiexec that WEFT_JOB_SOCKET names: %m. A rank must keep "
                    "mpiexec's user and network namespace; unset the variable to run alone");
    channel_open(socket);
    const char *world = getenv("WEFT_JOB_WORLD");
    const char *rank = getenv("WEFT_JOB_RANK");
    char *answer = channel_ask("cmd=join world=%s rank=%s", world ? world : "", rank ? rank : "");
    int result = read_welcome(answer ? answer : "");
    free(answer);
    if (result != MPI_SUCCESS)
        channel_close();
    return result;
}

static void enter_world(void)
{
    channel_tell("cmd=enter_world");
}

/* The socket stays open: while it does, mpiexec knows that the rank is taken. */
static void leave(void)
{
    for (size_t i = 0; counters_wanted && i < counter_count; i++)
        channel_tell("cmd=counter name=%s value=%" PRId64, counter_table[i].name,
                     atomic_load_explicit(counter_table[i].value, memory_order_relaxed));
    channel_tell("cmd=leave");
}

static void publish(const void *address, size_t length)
{
    char *digits = wire_encode(address, length);
    channel_tell("cmd=publish address=%s", digits);
    free(digits);
}

static ssize_t fetch(int rank, uint8_t address[static JOB_ADDRESS_LIMIT])
{
    char *answer = channel_ask("cmd=fetch rank=%d", rank);
    ssize_t length =
        answer ? wire_decode(wire_find(answer, "address"), address, JOB_ADDRESS_LIMIT) : -1;
    free(answer);
    return length;
}

static void abort_job(int status)
{
    channel_tell("cmd=abort exitcode=%d", status);
}

const struct launcher mpiexec_launcher = {
    .join = join,
    .enter_world = enter_world,
    .leave = leave,
    .publish = publish,
    .fetch = fetch,
    .abort = abort_job,
};
