/* Wraps a transport in one that does all the awkward things that transport.h allows: it refuses
 * sends, takes only part of a payload, skips polls, and refuses registrations and gets. */
#pragma once

#include "base/clock.h"
#include "random.h"
#include "transport/transport.h"

static struct transport wrapped;
static _Thread_local uint64_t unruly_state;
static atomic_int unruly_refusals;

static bool one_time_in(int times)
{
    bool now = random_below(&unruly_state, times) == 0;
    unruly_refusals += now;
    return now;
}

static enum outcome unruly_send(struct peer *peer, struct active_message *am)
{
    if (one_time_in(4))
        return OUTCOME_RETRY;
    size_t offered = am->length, least = smaller(larger(am->least, 1), offered);
    if (one_time_in(3))
        am->length = least + random_below(&unruly_state, smaller(offered - least, 5000) + 1);
    enum outcome outcome = wrapped.send(peer, am);
    if (outcome != OUTCOME_DONE)
        am->length = offered;
    return outcome;
}

static bool unruly_poll(void)
{
    return !one_time_in(2) && wrapped.poller.poll();
}

/* No event tells when a refusal is over. */
static bool unruly_prepare_to_sleep(struct sleep_plan *plan)
{
    plan->nanoseconds = smaller(plan->nanoseconds, 100 * MICROSECOND);
    return !wrapped.poller.prepare_to_sleep || wrapped.poller.prepare_to_sleep(plan);
}

static bool unruly_register(void *base, size_t length, unsigned access, struct region *region)
{
    if (one_time_in(16) || !wrapped.register_memory(base, length, access, region))
        return false;
    region->beats_copying |= one_time_in(2);
    return true;
}

static enum outcome unruly_get(struct transfer *transfer)
{
    if (!wrapped.gets_at_once && one_time_in(3))
        return OUTCOME_RETRY;
    return one_time_in(16) ? OUTCOME_FAILED : wrapped.get(transfer);
}

static void unruly_wrap(struct transport *transport, uint64_t seed)
{
    wrapped = *transport;
    unruly_state = seed;
    transport->send = unruly_send;
    transport->poller =
        (struct poller){.poll = unruly_poll, .prepare_to_sleep = unruly_prepare_to_sleep};
    transport->register_memory = unruly_register;
    transport->get = unruly_get;
    transport->get_threshold = 1;
    transport->registration_step = 7001;
}
