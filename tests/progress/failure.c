/* failure CALL: rank 0 makes a call that rank 1 never answers, and then its endpoint fails. The
 * call must return that error. */
#include "comm/collectives.h"
#include "message/message.h"
#include "runtime/runtime.h"
#include "window/window.h"

#include <stdio.h>
#include <unistd.h>

static unsigned fail_endpoint(const struct wait *wait)
{
    if (wait)
        progress_fail(MPI_ERR_PROC_ABORTED);
    return 1;
}

static int make_call(const char *name, struct window *window)
{
    static char bytes[1 << 20];
    struct datatype *byte = datatype_predefined(NUMBER_MPI_BYTE);
    struct team *team = &comm_world.team;
    struct request *request = NULL;
    if (!strcmp(name, "send"))
        return message_send(bytes, sizeof bytes, byte, 1, 0, team);
    if (!strcmp(name, "receive"))
        return message_receive(bytes, 1, byte, 1, 0, team, NULL);
    if (!strcmp(name, "probe"))
        return message_probe(1, 0, team, NULL);
    if (!strcmp(name, "board"))
        return collective_barrier(&comm_world.collective);
    if (!strcmp(name, "schedule"))
        return collective_bcast(&comm_world.collective, bytes, sizeof bytes, 1);
    if (!strcmp(name, "lock"))
        return window_lock(MPI_LOCK_SHARED, 1, 0, window);
    message_start_receive(bytes, 1, byte, 1, 0, team, &request);
    return strcmp(name, "any") ? request_wait_all(1, &request, NULL)
                               : request_wait_any(1, &request, &(int){0}, NULL);
}

int main(int count, char **arguments)
{
    struct window *window = NULL;
    void *memory = NULL;
    if (count != 2 || runtime_init(MPI_THREAD_SINGLE, NULL) ||
        window_allocate(8, 1, NULL, &comm_world, (void *)&memory, &window) ||
        (job.rank == 1 && window_lock(MPI_LOCK_EXCLUSIVE, 1, 0, window)))
        return 2;
    for (int i = 0; i < 5; i++)
        collective_barrier(&comm_world.collective);
    if (job.rank == 1)
        pause();
    endpoint.see_stall = fail_endpoint;
    printf("%s\n", make_call(arguments[1], window) == MPI_ERR_PROC_ABORTED ? "failed" : "wrong");
    job_abort(0);
}
