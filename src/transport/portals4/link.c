/* Addresses, tickets, and sending packets. Portals has no connections. */
#include "transport/portals4/interface.h"

#include <stdio.h>

enum { FORMAT_VERSION = 1, RESEND_AFTER = 200 * MICROSECOND };

size_t portals_address(uint8_t *address, size_t capacity)
{
    struct writer writer = {.next = address, .left = capacity};
    write_number(&writer, FORMAT_VERSION, 1);
    write_number(&writer, portals.address.process.phys.nid, 4);
    write_number(&writer, portals.address.process.phys.pid, 4);
    write_number(&writer, portals.address.packets, 4);
    write_number(&writer, portals.address.regions, 4);
    return writer.overran ? 0 : capacity - writer.left;
}

const char *portals_link(struct dialogue *dialogue, const uint8_t *address, size_t length,
                         bool same_host)
{
    (void)same_host;
    struct portals_address *theirs = &((struct portals_link *)dialogue)->address;
    struct reader reader = {.next = address, .left = length};
    if (read_number(&reader, 1) != FORMAT_VERSION && !reader.overran)
        return "its address is from another version of Weft";
    theirs->process.phys.nid = (ptl_nid_t)read_number(&reader, 4);
    theirs->process.phys.pid = (ptl_pid_t)read_number(&reader, 4);
    theirs->packets = (ptl_pt_index_t)read_number(&reader, 4);
    theirs->regions = (ptl_pt_index_t)read_number(&reader, 4);
    return reader.overran || reader.left ? "its address is damaged" : NULL;
}

void portals_describe_link(const struct dialogue *dialogue, char *text, size_t capacity)
{
    const ptl_process_t *process = &((const struct portals_link *)dialogue)->address.process;
    snprintf(text, capacity, "nid %u, pid %u", process->phys.nid, process->phys.pid);
}

struct portals_ticket *portals_ticket_take(struct portals_link *to, struct transfer *transfer,
                                           size_t length)
{
    struct portals_ticket *ticket = ticket_of(portals.idle.last);
    list_remove(&portals.idle, &ticket->link);
    portals.idle_count--;
    ticket->to = to;
    ticket->transfer = transfer;
    ticket->length = length;
    return ticket;
}

void portals_ticket_return(struct portals_ticket *ticket)
{
    if (ticket->is_refused)
        list_remove(&portals.refused, &ticket->link);
    *ticket = (struct portals_ticket){.id = ticket->id + TICKET_LIMIT, .bytes = ticket->bytes};
    list_append(&portals.idle, &ticket->link);
    portals.idle_count++;
}

/* A piece keeps its ticket until the NIC gives up too, since it may touch memory until then. */
void portals_cut(struct dialogue *dialogue)
{
    for (int i = 0; i < portals.ticket_count; i++)
        if (portals.tickets[i].to == (struct portals_link *)dialogue &&
            !portals.tickets[i].transfer)
            portals_ticket_return(&portals.tickets[i]);
}

void portals_packet_ended(struct portals_ticket *ticket, ptl_ni_fail_t failure)
{
    if (failure == PTL_NI_DROPPED) {
        if (!portals.refused.first)
            portals.resend_at = clock_nanoseconds() + RESEND_AFTER;
        ticket->is_refused = true;
        list_append(&portals.refused, &ticket->link);
        return;
    }
    if (failure != PTL_NI_OK)
        dialogue_fail(&ticket->to->dialogue, failure == PTL_NI_PERM_VIOLATION
                                                 ? "it belongs to another user"
                                                 : "the network cannot deliver to it");
    portals_ticket_return(ticket);
}

static void put_packet(struct portals_ticket *ticket)
{
    const struct portals_address *to = &ticket->to->address;
    size_t padded = is_unsafe_put(ticket->length) ? UDP_LONG : ticket->length;
    memset(ticket->bytes + ticket->length, 0, padded - ticket->length);
    if (libportals.Put(portals.memory, (uintptr_t)ticket->bytes, padded, PTL_ACK_REQ, to->process,
                       to->packets, 0, 0, (void *)ticket->id, ticket->length))
        portals_packet_ended(ticket, PTL_NI_UNDELIVERABLE);
}

void portals_resend(void)
{
    if (clock_nanoseconds() < portals.resend_at)
        return;
    for (struct portals_ticket *ticket; (ticket = ticket_of(portals.refused.first));) {
        list_remove(&portals.refused, &ticket->link);
        ticket->is_refused = false;
        put_packet(ticket);
    }
}

bool portals_post(struct dialogue *dialogue, const void *head, size_t head_length, const void *body,
                  size_t body_length)
{
    if (!portals.idle_count)
        return false;
    struct portals_ticket *ticket =
        portals_ticket_take((struct portals_link *)dialogue, NULL, head_length + body_length);
    copy_bytes(ticket->bytes, head, head_length, COPY_PLAIN);
    copy_bytes(ticket->bytes + head_length, body, body_length, COPY_PLAIN);
    put_packet(ticket);
    return true;
}
