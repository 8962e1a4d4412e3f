/* The one event queue: arrivals, the ends of this process's operations, and links. */
#include "transport/portals4/interface.h"

#include "base/report.h"

enum { EVENTS_AT_ONCE = 32 };

int landing_post(struct landing *landing)
{
    ptl_me_t entry = portals_entry(landing->bytes, PORTALS_PACKET, 0,
                                   PTL_ME_OP_PUT | PTL_ME_USE_ONCE | PTL_ME_EVENT_LINK_DISABLE);
    return libportals.MEAppend(portals.interface, portals.address.packets, &entry,
                               PTL_PRIORITY_LIST, landing, &landing->entry);
}

static void land(const ptl_event_t *event)
{
    struct landing *landing = event->user_ptr;
    /* A NIC may cache the words of its atomics, and a message may end their epoch. */
    if (portals.writable_regions)
        libportals.AtomicSync();
    if (event->ni_fail_type == PTL_NI_OK && event->hdr_data <= event->mlength)
        network_receive(&portals.network, landing->bytes, event->hdr_data);
    int error = landing_post(landing);
    if (error)
        report_fatal("portals4 cannot post a receive: error %d", error);
}

static void end_operation(const ptl_event_t *event)
{
    uintptr_t id = (uintptr_t)event->user_ptr;
    struct portals_ticket *ticket = &portals.tickets[id % TICKET_LIMIT];
    if (ticket->id != id || ticket->is_refused)
        return;
    if (ticket->transfer)
        portals_piece_ended(ticket, event->ni_fail_type == PTL_NI_OK);
    else
        portals_packet_ended(ticket, event->ni_fail_type);
}

static void heed(const ptl_event_t *event)
{
    switch (event->type) {
    case PTL_EVENT_PUT:
        if (event->pt_index == portals.address.packets)
            land(event);
        break;
    case PTL_EVENT_SEND: /* an acknowledgment or a reply follows, unless it failed */
        if (event->ni_fail_type != PTL_NI_OK)
            end_operation(event);
        break;
    case PTL_EVENT_ACK:
    case PTL_EVENT_REPLY:
        end_operation(event);
        break;
    case PTL_EVENT_LINK:
        ((struct portals_region *)event->user_ptr)->state =
            event->ni_fail_type == PTL_NI_OK ? REGION_LINKED : REGION_REFUSED;
        break;
    default:
        break;
    }
}

bool portals_take_events(void)
{
    int count = 0;
    for (; count < EVENTS_AT_ONCE; count++) {
        ptl_event_t event;
        int error = libportals.EQGet(portals.events, &event);
        if (error == PTL_EQ_EMPTY)
            break;
        if (error == PTL_EQ_DROPPED)
            report_fatal("portals4 has dropped an event, so a message or the end of a transfer is "
                         "lost. Its queue is shorter than Weft asked for; use another transport");
        if (error)
            report_fatal("portals4 cannot read events: error %d", error);
        heed(&event);
    }
    if (UNLIKELY(portals.refused.first))
        portals_resend();
    if (portals.waiting.first)
        portals_post_pieces();
    return count;
}
