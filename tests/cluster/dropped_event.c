/* Has the event queue of portals4 say that it has overflowed, which must end the job. */
#include "transport/peer.h"
#include "transport/portals4/interface.h"

#include <stdio.h>

static int overflow(ptl_handle_eq_t queue, ptl_event_t *event)
{
    (void)queue, (void)event;
    return PTL_EQ_DROPPED;
}

int main(void)
{
    if (job_join() || transports_open())
        return 2;
    network_lock(&portals.network);
    libportals.EQGet = overflow;
    network_unlock(&portals.network);
    progress_poll();
    puts("passed");
}
