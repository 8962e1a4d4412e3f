/* Who drives a network: the application's polls, or in their absence the service thread. */
#include "transport/network/dialogue.h"

#include "base/settings.h"

#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    TICK = MILLISECOND,
    SLOW_TICK = 16 * MILLISECOND,
    RETRY_AFTER = 200 * MICROSECOND, /* when no event will tell that there is work */
    IDLE_INTERVAL = MICROSECOND,
    LINGER = SECOND,
    LEAVE_LINGER = 250 * MILLISECOND,
    ROUNDS_PER_TICK = 64,
    BUSY_POLLS = 1000, /* with no sleep between them */
    LOCK_SPINS = 100,
    LOCK_YIELDS = 20,
    LOCK_NAP = 20 * MICROSECOND,
};

static struct list started;

void network_contend(struct network *network)
{
    network->contenders++;
    for (int tries = 0; network->is_locked || !network_try_lock(network); tries += tries < INT_MAX)
        if (tries < LOCK_SPINS)
            cpu_relax();
        else if (tries < LOCK_SPINS + LOCK_YIELDS)
            sched_yield();
        else
            nanosleep(&(struct timespec){.tv_nsec = LOCK_NAP}, NULL);
    network->contenders--;
}

/* A loop of polls leaves the lock open too briefly for a waiter, which may have heartbeats to send.
 */
ALWAYS_INLINE bool must_give_way(const struct network *network)
{
    return atomic_load_explicit(&network->contenders, memory_order_relaxed);
}

/* Says whether the driver had any event. */
ALWAYS_INLINE bool drive(struct network *network)
{
    if (network->debtors.first)
        network_pay_debts(network);
    network->is_driving = true;
    bool moved = network->driver->drive();
    network->is_driving = false;
    if (UNLIKELY(network->notices.first)) {
        network_hear_notices(network);
        network_pay_debts(network);
    }
    return moved;
}

/* The kernel tells every epoll that holds a descriptor of each packet, which slows the packet. */
static COLD void watch_descriptors(struct network *network, bool watches)
{
    for (int i = 0; i < network->descriptor_count; i++)
        (watches ? bells_add : bells_remove)(network->bells, network->descriptors[i]);
    network->bells_have_descriptors = watches;
}

/* Notices are no work: a rank that hears only heartbeats must still see that it is stuck. */
bool network_poll(struct network *network)
{
    if (!atomic_load_explicit(&network->has_debtors, memory_order_relaxed) &&
        !pace_allows(&network->pace, IDLE_INTERVAL))
        return false;
    atomic_store_explicit(&network->was_polled, true, memory_order_relaxed);
    if (UNLIKELY(must_give_way(network)))
        return false;
    network_lock(network);
    network->polls++;
    network->has_announced = false;
    network->may_announce = biased_depth();
    bool moved = drive(network);
    network->may_announce = false;
    if (network->arrived.first || network->finished.first)
        network_announce(network);
    bool worked = network->has_announced || (moved && network->transfers_under_way);
    if (UNLIKELY(network->bells_have_descriptors) && worked && !locks_have_company() &&
        network->polls - network->slept_at > BUSY_POLLS)
        watch_descriptors(network, false);
    network_unlock(network);
    pace_record(&network->pace, moved || worked);
    return worked;
}

bool network_prepare_to_sleep(struct network *network, struct sleep_plan *plan)
{
    network_lock(network);
    if (network->bell_rang)
        bell_hush(network->bell);
    network->bell_rang = network->was_refused = false;
    network->slept_at = network->polls;
    if (!network->bells_have_descriptors)
        watch_descriptors(network, true);
    bool has_work = drive(network) || network->arrived.first || network->finished.first;
    enum readiness readiness = has_work ? NOT_READY : network->driver->prepare_to_sleep();
    if (readiness == READY_BUT_BLIND || network->was_refused)
        plan->nanoseconds = smaller(plan->nanoseconds, RETRY_AFTER);
    network_unlock(network);
    plan->descriptor = network->bells;
    return readiness != NOT_READY;
}

/* Most drivers move only inside calls. Says whether there was anything to do. */
static bool stand_in(struct network *network)
{
    int rounds = 0;
    while (rounds < ROUNDS_PER_TICK && drive(network))
        rounds++;
    if ((rounds || network->finished.first) && !network->bell_rang) {
        network->bell_rang = true;
        bell_ring(network->bell);
    }
    return rounds || network->transfers_under_way;
}

static void *serve(void *service_thread)
{
    struct network *network = CONTAINER_OF(service_thread, struct network, service_thread);
    int64_t tick = TICK, next_check = 0;
    while (!network->service_thread.stopping) {
        bool is_needed = !atomic_exchange(&network->was_polled, false);
        int64_t now = clock_nanoseconds();
        bool has_lock = network_try_lock(network);
        if (!has_lock && (is_needed || now >= next_check)) {
            network_lock(network);
            has_lock = true;
        }
        if (has_lock) {
            bool is_busy = network->had_debtors;
            network->is_dozing = false;
            if (now >= next_check) {
                network_check(network);
                next_check = now + settings.peer_timeout * SECOND / CHECKS_PER_TIMEOUT;
            }
            if (network->has_errors)
                network_heed_errors(network);
            if (!network->is_driving && (is_needed || network->debtors.first))
                is_busy |= stand_in(network);
            network->had_debtors = false;
            tick = is_busy || network->debtors.first ? TICK : smaller(2 * tick, SLOW_TICK);
            network->is_dozing = tick > 2 * (int64_t)TICK;
            network_unlock(network);
        }
        bell_await(network->service_thread.bell, smaller(tick, larger(0, next_check - now)));
        /* The burst that woke it has a tick to end. */
        if (!network->service_thread.stopping && bell_hush(network->service_thread.bell))
            bell_await(network->service_thread.bell, tick = TICK);
    }
    return NULL;
}

void network_start(struct network *network)
{
    gethostname(network->host, sizeof network->host - 1);
    network->transport->whole_payload = (network->packet_limit - PACKET_HEAD_LIMIT) / 8 * 8;
    network->bell = bell_create();
    network->bells = bells_create();
    bells_add(network->bells, network->bell);
    endpoint.has_short_sends = true;
    network->opener = getpid();
    list_append(&started, &network->started);
    network_lock(network);
    drive(network);
    service_thread_start(&network->service_thread, serve);
    network_unlock(network);
}

/* A peer that is free to end may have done so without a word, and then no receipt comes. */
bool network_take_leave(struct network *network)
{
    bool is_free = true;
    int64_t now = clock_nanoseconds();
    network_lock(network);
    FOR_EACH_DIALOGUE (dialogue, network) {
        if (!dialogue_is_live(dialogue))
            continue;
        if (!dialogue->contact.was_told) {
            dialogue_tell(dialogue, &(struct active_message){.handler = HANDLER_LEAVE});
            dialogue->left_at = now;
        }
        is_free &= (dialogue->contact.was_told && dialogue_is_confirmed(dialogue)) ||
                   (dialogue->contact.may_end && now - dialogue->left_at > LEAVE_LINGER);
    }
    network_unlock(network);
    return is_free;
}

void network_depend_on(struct network *network, struct peer *peer, bool depends)
{
    network_lock(network);
    contacts_depend_on(&network->contacts, peer, depends);
    network_unlock(network);
}

/* The link stays for a moment, unless transfers hang on it: a peer that is alive learns from the
 * last active message that it is out. */
void network_drop(struct network *network, struct peer *peer)
{
    network_lock(network);
    stand_in(network);
    struct dialogue *dialogue = network_dialogue(network, peer->name);
    dialogue->is_over = true;
    dialogue->silent_checks = 0;
    dialogue_owe(dialogue);
    if (network->transfers_under_way)
        dialogue_cut(dialogue);
    network_announce(network);
    network_unlock(network);
}

bool network_is_delivered(struct network *network)
{
    network_lock(network);
    bool is_delivered = !network->transfers_under_way;
    FOR_EACH_DIALOGUE (dialogue, network)
        is_delivered &= dialogue_is_confirmed(dialogue);
    network_unlock(network);
    return is_delivered;
}

static bool all_have_parted(struct network *network)
{
    FOR_EACH_DIALOGUE (dialogue, network)
        if (dialogue_is_live(dialogue))
            return false;
    return true;
}

static bool all_has_left(struct network *network)
{
    return !network->debtors.first && network->driver->is_drained();
}

static void drive_until(struct network *network, bool (*condition)(struct network *network),
                        int64_t deadline)
{
    while (!condition(network) && clock_nanoseconds() < deadline) {
        bool moved = drive(network);
        packets_discard(&network->arrived);
        if (network->has_errors)
            network_heed_errors(network);
        network_unlock(network);
        if (!moved || must_give_way(network))
            nanosleep(&(struct timespec){.tv_nsec = RETRY_AFTER}, NULL);
        network_lock(network);
    }
}

static void say_goodbyes(struct network *network)
{
    network_lock(network);
    network->is_closing = true;
    FOR_EACH_DIALOGUE (dialogue, network)
        if (dialogue_is_live(dialogue))
            dialogue_owe(dialogue);
        else if (!dialogue->is_over)
            dialogue_cut(dialogue);
    /* At rest, all has arrived already, and a peer may have ended without a word. */
    drive_until(network, all_have_parted,
                endpoint.is_resting ? clock_nanoseconds() + 2 * (int64_t)LINGER : INT64_MAX);
    /* What is left is for peers that are closing too, and may have gone. */
    drive_until(network, all_has_left, clock_nanoseconds() + LINGER);
    network_unlock(network);
}

void network_stop(struct network *network)
{
    say_goodbyes(network);
    service_thread_stop(&network->service_thread);
    list_remove(&started, &network->started);
    network->is_dozing = false;
    FOR_EACH_DIALOGUE (dialogue, network)
        dialogue_cut(dialogue);
    network_pay_debts(network);
}

void network_free(struct network *network)
{
    for (uint32_t place = 0; place < network->dialogue_count; place++) {
        packets_discard(&network->dialogues[place]->early);
        free(network->dialogues[place]);
    }
    free(network->dialogues);
    free(network->aligned);
    packets_discard(&network->arrived);
    packets_discard(&network->notices);
    close(network->bells);
    close(network->bell);
}

/* A process may exit with a network open, and the driver's destructors must then find the service
 * thread gone. The priority runs this after the one that closes the transports. */
__attribute__((destructor(102))) static void stop_at_exit(void)
{
    LIST_FOR_EACH (link, &started) {
        struct network *network = CONTAINER_OF(link, struct network, started);
        if (network->opener == getpid())
            service_thread_stop(&network->service_thread);
    }
}
