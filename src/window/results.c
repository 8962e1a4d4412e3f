#include "window/results.h"

#include "window/remote.h"

int window_await_results(struct window *window, int rank)
{
    struct remote *remote = window->targets[rank].remote;
    return remote ? remote_await(remote, false) : MPI_SUCCESS;
}
