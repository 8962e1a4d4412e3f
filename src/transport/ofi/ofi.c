#include "transport/ofi/fabric.h"

#include "base/descriptor.h"
#include "base/settings.h"
#include "hardware/devices.h"
#include "transport/network/pace.h"

#include <stdlib.h>
#include <unistd.h>

enum {
    TICK = MILLISECOND,
    SLOW_TICK = 16 * MILLISECOND,
    RETRY_AFTER = 200 * MICROSECOND, /* when no event will tell that there is work */
    IDLE_INTERVAL = MICROSECOND,
    LINGER = SECOND,
    ROUNDS_PER_TICK = 64,
};

struct ofi ofi = {.mutex = PTHREAD_MUTEX_INITIALIZER};

/* Most providers move only inside calls. Says whether to look again soon. */
static bool stand_in(void)
{
    int rounds = 0;
    while (rounds < ROUNDS_PER_TICK && completions_take(true))
        rounds++;
    if (rounds && !ofi.bell_rang) {
        ofi.bell_rang = true;
        bell_ring(ofi.bell);
    }
    return rounds || ofi.has_debts || ofi.waiting.first;
}

static void *ofi_service_thread(void *argument)
{
    struct service_thread *service_thread = argument;
    int64_t tick = TICK, next_check = 0;
    while (!service_thread->stopping) {
        bool is_needed = !atomic_exchange(&ofi.was_polled, false), is_busy = false;
        int64_t now = clock_nanoseconds();
        if (is_needed || now >= next_check) {
            pthread_mutex_lock(&ofi.mutex);
            if (now >= next_check) {
                dialogues_check();
                next_check = now + settings.peer_timeout * SECOND / OFI_CHECKS_PER_TIMEOUT;
            }
            is_busy = stand_in();
            pthread_mutex_unlock(&ofi.mutex);
        }
        tick = is_busy ? TICK : smaller(2 * tick, SLOW_TICK);
        bell_await(service_thread->bell, smaller(tick, next_check - now));
    }
    return NULL;
}

static const char *ofi_open(bool asked)
{
    unsigned devices = rdma_devices_present();
    if (!asked && !*settings.ofi_provider && !devices)
        return "this host has no RDMA device";
    unsigned held = standard_streams_hold();
    libfabric_set_environment(devices);
    const char *reason = libfabric_load();
    if (!reason)
        reason = rails_open(asked, devices);
    libfabric_restore_environment();
    standard_streams_release(held);
    if (reason)
        return reason;

    gethostname(ofi.host, sizeof ofi.host - 1);
    ofi.bell = bell_create();
    ofi.bells = bells_create();
    bells_add(ofi.bells, ofi.bell);
    FOR_EACH_NIC (nic)
        if (nic->descriptor >= 0)
            bells_add(ofi.bells, nic->descriptor);
    ofi_transport.atomic = ofi.nics[0].info->caps & FI_ATOMIC ? ofi_atomic : NULL;
    completions_take(false);
    ofi.opener = getpid();
    service_thread_start(&ofi.service_thread, ofi_service_thread);
    return NULL;
}

static size_t ofi_address(uint8_t *address, size_t capacity)
{
    uint8_t bytes[OFI_ADDRESS_LIMIT];
    size_t length = ofi_address_encode(&ofi.address, bytes);
    if (length > capacity)
        return 0;
    memcpy(address, bytes, length);
    return length;
}

static const char *ofi_connect(struct peer *peer, const uint8_t *address, size_t length)
{
    struct ofi_address decoded;
    uint8_t secret[JOB_SECRET_BYTES];
    const char *reason = ofi_address_decode(address, length, &decoded);
    if (reason || (reason = contact_secret(peer, secret)))
        return reason;
    char description[2 * CONTACT_HOST_BYTES];
    peer_describe(peer, description, sizeof description);
    bool same_host = peer_is_local(peer->index);

    pthread_mutex_lock(&ofi.mutex);
    struct dialogue *dialogue = dialogue_named(peer->name);
    if (!dialogue->is_addressed) {
        memcpy(dialogue->description, description, sizeof description);
        dialogue->pass_out = envelope_pass(secret, own_name(), peer->name);
        reason = dialogue_set_address(dialogue, address, length, same_host);
        dialogue->dismissed = reason; /* so that its silence is no fault */
        dialogues_pay_debts();
    }
    pthread_mutex_unlock(&ofi.mutex);
    if (!reason)
        peer->link = dialogue;
    return reason;
}

static bool ofi_has_answered(struct peer *peer)
{
    const struct dialogue *dialogue = peer->link;
    pthread_mutex_lock(&ofi.mutex);
    bool has_answered = dialogue->has_greeted;
    pthread_mutex_unlock(&ofi.mutex);
    return has_answered;
}

static void ofi_abandon(struct peer *peer)
{
    struct dialogue *dialogue = peer->link;
    pthread_mutex_lock(&ofi.mutex);
    dialogue->dismissed = dialogue->is_abandoned = !dialogue->has_greeted;
    pthread_mutex_unlock(&ofi.mutex);
}

static enum outcome ofi_send(struct peer *peer, struct active_message *am)
{
    pthread_mutex_lock(&ofi.mutex);
    enum outcome outcome = dialogue_send(peer->link, am);
    pthread_mutex_unlock(&ofi.mutex);
    return outcome;
}

static bool ofi_poll(void)
{
    static struct pace pace;
    if (!pace_allows(&pace, IDLE_INTERVAL))
        return false;
    atomic_store_explicit(&ofi.was_polled, true, memory_order_relaxed);
    pthread_mutex_lock(&ofi.mutex);
    bool worked = completions_take(false);
    worked |= completions_announce();
    pthread_mutex_unlock(&ofi.mutex);
    return pace_record(&pace, worked);
}

static bool ofi_prepare_to_sleep(struct sleep_plan *plan)
{
    pthread_mutex_lock(&ofi.mutex);
    bool has_work = ofi.bell_rang;
    if (ofi.bell_rang)
        bell_hush(ofi.bell);
    ofi.bell_rang = false;
    has_work |= completions_take(false) || ofi.arrived.first || ofi.finished.first;
    bool is_blind = ofi.provider_refused;
    ofi.provider_refused = false;
    FOR_EACH_NIC (nic) {
        struct fid *queue = &nic->completions->fid;
        int error = nic->descriptor < 0 ? -FI_ENOSYS : fi_trywait(nic->fabric, &queue, 1);
        has_work |= error == -FI_EAGAIN;
        is_blind |= error != 0;
    }
    pthread_mutex_unlock(&ofi.mutex);
    plan->descriptor = ofi.bells;
    if (is_blind)
        plan->nanoseconds = smaller(plan->nanoseconds, RETRY_AFTER);
    return !has_work;
}

static bool ofi_take_leave(void)
{
    bool is_free = true;
    pthread_mutex_lock(&ofi.mutex);
    FOR_EACH_DIALOGUE (dialogue) {
        if (!dialogue->is_addressed || dialogue->departed || dialogue->dismissed)
            continue;
        if (!dialogue->contact.was_told)
            dialogue_send(dialogue, &(struct active_message){.handler = HANDLER_LEAVE});
        /* A send to a peer that has ended may never complete. */
        is_free &=
            dialogue->contact.may_end ||
            (dialogue->contact.was_told && !dialogue->backlog.first && !dialogue->sends_under_way);
    }
    pthread_mutex_unlock(&ofi.mutex);
    return is_free;
}

static void ofi_depend_on(struct peer *peer, bool depends)
{
    pthread_mutex_lock(&ofi.mutex);
    contacts_depend_on(&ofi.dialogues, peer, depends);
    pthread_mutex_unlock(&ofi.mutex);
}

/* A provider does not tell. */
static bool ofi_is_delivered(void)
{
    return false;
}

static bool peers_have_everything(void)
{
    FOR_EACH_DIALOGUE (dialogue)
        if (dialogue->is_addressed && !dialogue->departed && !dialogue->dismissed)
            return false;
    return true;
}

static bool sends_are_over(void)
{
    FOR_EACH_NIC (nic)
        if (nic->piles[SLOT_OUTGOING].idle_count < nic->piles[SLOT_OUTGOING].count)
            return false;
    return !ofi.has_debts;
}

static void drive_until(bool (*condition)(void), int64_t deadline)
{
    while (!condition() && clock_nanoseconds() < deadline) {
        bool worked = completions_take(false);
        slots_discard(&ofi.arrived);
        pthread_mutex_unlock(&ofi.mutex);
        if (!worked)
            nanosleep(&(struct timespec){.tv_nsec = RETRY_AFTER}, NULL);
        pthread_mutex_lock(&ofi.mutex);
    }
}

static void say_goodbyes(void)
{
    pthread_mutex_lock(&ofi.mutex);
    ofi.closing = ofi.has_debts = true;
    FOR_EACH_DIALOGUE (dialogue)
        dialogue->owed_goodbye = true;
    /* At rest, all has been sent already, and a peer may have ended without a word. */
    drive_until(peers_have_everything,
                endpoint.is_resting ? clock_nanoseconds() + 2 * (int64_t)LINGER : INT64_MAX);
    /* What is left is for peers that are closing too, and may have gone. */
    drive_until(sends_are_over, clock_nanoseconds() + LINGER);
    pthread_mutex_unlock(&ofi.mutex);
}

static void ofi_close(void)
{
    say_goodbyes();
    service_thread_stop(&ofi.service_thread);
    slots_discard(&ofi.arrived);
    for (struct dialogue *dialogue = dialogue_of(ofi.dialogues.first), *next; dialogue;
         dialogue = next) {
        next = dialogue_of(dialogue->contact.next);
        slots_discard(&dialogue->early);
        slots_discard(&dialogue->backlog);
        free(dialogue);
    }
    close(ofi.bells);
    close(ofi.bell);
    regions_close();
    rails_close();
    ofi = (struct ofi){.mutex = PTHREAD_MUTEX_INITIALIZER};
}

/* A process may exit with the transport open, and libfabric's destructors must then find the
 * service thread gone. The priority runs this after the one that closes the transports. */
__attribute__((destructor(102))) static void stop_at_exit(void)
{
    if (ofi.opener == getpid())
        service_thread_stop(&ofi.service_thread);
}

struct transport ofi_transport = {
    .name = "ofi",
    .number = OFI_NUMBER,
    .exclusivity = 20,
    .get_threshold = 64 << 10,
    .registration_step = 8 << 20,
    .open = ofi_open,
    .close = ofi_close,
    .address = ofi_address,
    .connect = ofi_connect,
    .send = ofi_send,
    .poller = {ofi_poll, ofi_prepare_to_sleep},
    .take_leave = ofi_take_leave,
    .has_answered = ofi_has_answered,
    .abandon = ofi_abandon,
    .describe = rails_describe,
    .depend_on = ofi_depend_on,
    .is_delivered = ofi_is_delivered,
    .register_memory = ofi_register,
    .deregister_memory = ofi_deregister,
    .put = ofi_put,
    .get = ofi_get,
    .atomic = ofi_atomic,
};
