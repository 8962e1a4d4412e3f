/* Opening and closing the interface. */
#include "transport/portals4/interface.h"

#include "base/allocate.h"
#include "base/counters.h"
#include "transport/network/guest.h"
#include "transport/network/proof.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    SPARE_EVENTS = 16,     /* for links */
    EVENTS_PER_TICKET = 4, /* two of this use, and two of one that was given up */
};

struct portals portals;

/* What close_interface() has to undo. */
static enum { HAS_NOTHING, HAS_LIBRARY, HAS_INTERFACE } stage;

/* Portals has no descriptor to sleep on. */
static enum readiness prepare_to_sleep(void)
{
    return READY_BUT_BLIND;
}

static bool is_drained(void)
{
    return portals.idle_count == portals.ticket_count;
}

static const struct driver driver = {.dialogue_size = sizeof(struct portals_link),
                                     .address = portals_address,
                                     .link = portals_link,
                                     .cut = portals_cut,
                                     .describe = portals_describe_link,
                                     .post = portals_post,
                                     .drive = portals_take_events,
                                     .prepare_to_sleep = prepare_to_sleep,
                                     .is_drained = is_drained};

/* Half of the entries are left for regions. */
static int make_buffers(void)
{
    int64_t entries = smaller(portals.limits.max_list_size, portals.limits.max_entries / 2);
    portals.landing_count = (int)larger(1, smaller(entries, LANDING_LIMIT));
    portals.ticket_count = libportals.runs_on_udp ? UDP_TICKETS : portals.landing_count;
    uint8_t *bytes = portals.buffers =
        allocate_bytes((size_t)(portals.landing_count + portals.ticket_count) * PORTALS_PACKET);
    for (int i = 0; i < portals.ticket_count; i++, bytes += PORTALS_PACKET) {
        portals.tickets[i] = (struct portals_ticket){.id = (uintptr_t)i, .bytes = bytes};
        portals_ticket_return(&portals.tickets[i]);
    }
    int error = 0;
    for (int i = 0; i < portals.landing_count && !error; i++, bytes += PORTALS_PACKET) {
        portals.landings[i].bytes = bytes;
        error = landing_post(&portals.landings[i]);
    }
    return error;
}

static int open_interface(void)
{
    int error = libportals.Init();
    if (error)
        return error;
    stage = HAS_LIBRARY;
    if ((error = libportals.NIInit(PTL_IFACE_DEFAULT, PTL_NI_MATCHING | PTL_NI_PHYSICAL,
                                   PTL_PID_ANY, NULL, &portals.limits, &portals.interface)))
        return error;
    stage = HAS_INTERFACE;
    ptl_handle_ni_t interface = portals.interface;
    struct portals_address *own = &portals.address;
    (void)((error = libportals.GetPhysId(interface, &own->process)) ||
           (error = libportals.GetUid(interface, &portals.user)) ||
           (error = libportals.EQAlloc(
                interface, LANDING_LIMIT + EVENTS_PER_TICKET * TICKET_LIMIT + SPARE_EVENTS,
                &portals.events)) ||
           (error = libportals.PTAlloc(interface, PTL_PT_ONLY_USE_ONCE, portals.events, PTL_PT_ANY,
                                       &own->packets)) ||
           (error = libportals.PTAlloc(interface, 0, portals.events, PTL_PT_ANY, &own->regions)) ||
           (error = libportals.MDBind(interface,
                                      &(ptl_md_t){.length = PTL_SIZE_MAX,
                                                  .eq_handle = portals.events,
                                                  .ct_handle = PTL_CT_NONE},
                                      &portals.memory)) ||
           (error = make_buffers()));
    return error;
}

/* Another library may share the interface, so this takes its own objects off it first. */
static void release_objects(void)
{
    for (int i = 0; i < portals.landing_count; i++)
        libportals.MEUnlink(portals.landings[i].entry);
    libportals.PTFree(portals.interface, portals.address.packets);
    libportals.PTFree(portals.interface, portals.address.regions);
    libportals.MDRelease(portals.memory);
    libportals.EQFree(portals.events);
}

static void close_interface(void)
{
    if (stage == HAS_INTERFACE)
        libportals.NIFini(portals.interface);
    if (stage != HAS_NOTHING)
        libportals.Fini();
    stage = HAS_NOTHING;
    free(portals.buffers);
    portals = (struct portals){0};
}

static const char *open_as_guest(void)
{
    static char failure[160];
    /* The reference implementation's cache goes stale without a kernel module. */
    static const struct variable_default variables[] = {{"PTL_DISABLE_MEM_REG_CACHE", "1"}};
    struct guest guest = guest_enter(variables, COUNT_OF(variables));
    const char *reason = libportals_load();
    int error = reason ? 0 : open_interface();
    guest_leave(&guest);
    if (error) {
        snprintf(failure, sizeof failure,
                 "Portals cannot open its interface (error %d); check PTL_IFACE_NAME and ulimit -l",
                 error);
        reason = failure;
    } else if (!reason && portals.limits.max_msg_size < PORTALS_PACKET) {
        reason = "its interface cannot carry 8 KiB in one message";
    }
    return reason;
}

static const char *portals_open(bool asked)
{
    if (!asked && access("/sys/class/bxi", F_OK) != 0)
        return "this host has no BXI device";
    const char *reason = open_as_guest();
    if (reason) {
        close_interface();
        return reason;
    }
    uint64_t secret[] = {proof_nonce(), proof_nonce()};
    memcpy(portals.key_secret, secret, sizeof secret);
    portals.network = (struct network){.driver = &driver,
                                       .transport = &portals4_transport,
                                       .byte_counter = &counters.portals4_bytes,
                                       .packet_limit = PORTALS_PACKET};
    network_start(&portals.network);
    return NULL;
}

static void portals_close(void)
{
    network_stop(&portals.network);
    network_free(&portals.network);
    release_objects();
    close_interface();
}

static const char *portals_describe(void)
{
    static char text[32];
    snprintf(text, sizeof text, "nid %u", portals.address.process.phys.nid);
    return text;
}

NETWORK_BIND(&portals.network)

struct transport portals4_transport = {
    .name = "portals4",
    .number = PORTALS4_NUMBER,
    .exclusivity = 40,
    .get_threshold = 32 << 10,
    .registration_step = 64 << 20,
    .open = portals_open,
    .close = portals_close,
    .address = portals_address,
    .describe = portals_describe,
    NETWORK_FUNCTIONS,
    .register_memory = portals_register,
    .deregister_memory = portals_deregister,
    .put = portals_put,
    .get = portals_get,
    .atomic = portals_atomic,
};
