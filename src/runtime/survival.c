#include "runtime/survival.h"

#include "base/settings.h"
#include "collective/agreement.h"
#include "device/device.h"
#include "message/context.h"
#include "message/failure.h"
#include "runtime/lifetime.h"
#include "transport/news.h"

static bool has_concluded;

/* The observed form of each call refuses a revoked communicator. */
static void observe_calls(void)
{
    if (calls_are_observed)
        return;
    calls_are_observed = true;
    buffers_always_need_attention();
}

void survival_prepare(void)
{
    failures_open();
    agreements_open();
    failure_observers[SEEN_BY_RUNTIME] = observe_calls;
    if (!settings.fault_tolerance)
        return;
    /* A rank could die amid either, and leave the others' memory locked or half written. */
    settings.shared_collectives = settings.direct_windows = SETTING_OFF;
    observe_calls();
}

/* News must pass through a rank that computes. */
void survival_begin(void)
{
    if (!settings.fault_tolerance)
        return;
    failures_expect();
    progress_thread_start();
}

int survival_conclude(void)
{
    if (has_concluded)
        return MPI_SUCCESS;
    struct rank_map all = {.size = job.size, .stride = 1};
    struct agreement *agreement = agreement_create(sizeof *agreement, NULL);
    struct request *request = &agreement->request;
    agreement->groups[0] = &all;
    agreement_start(agreement, context_derive(context_of_process(job.id, 0), CONTEXT_FAREWELL, 0));
    int error = request_wait(&request, NULL);
    progress_hold();
    news_conclude();
    progress_release();
    has_concluded = true;
    return error;
}

bool survival_has_concluded(void)
{
    return has_concluded;
}
