/* Endpoints, and packets as UCX's active messages. */
#include "transport/ucx/worker.h"

#include "base/allocate.h"
#include "transport/network/proof.h"

#include <stdlib.h>

enum { PARCEL_LIMIT = 4 }; /* for one peer; later messages wait where they can share a packet */

/* A message in two parts, as a datatype: UCX packs it straight into the NIC's buffer. Only if UCX
 * keeps it past the call do the parts move to a copy. */
struct parcel {
    const uint8_t *head, *body;
    size_t head_length, body_length;
    uint8_t *copy;
    struct ucx_link *link;
};

static void *start_packing(void *context, const void *parcel, size_t count)
{
    (void)context, (void)count;
    return (void *)parcel;
}

static size_t packed_size(void *state)
{
    const struct parcel *parcel = state;
    return parcel->head_length + parcel->body_length;
}

static size_t pack(void *state, size_t offset, void *destination, size_t room)
{
    const struct parcel *parcel = state;
    size_t length = smaller(room, packed_size(state) - offset), of_head = 0;
    if (offset < parcel->head_length) {
        of_head = smaller(length, parcel->head_length - offset);
        memcpy(destination, parcel->head + offset, of_head);
    }
    if (length > of_head)
        memcpy((uint8_t *)destination + of_head,
               parcel->body + (offset + of_head - parcel->head_length), length - of_head);
    return length;
}

static void finish_packing(void *state)
{
    (void)state;
}

static void note_failure(void *dialogue, ucp_ep_h endpoint_, ucs_status_t status)
{
    (void)endpoint_;
    dialogue_fail(dialogue, libucp.status_string(status));
}

static void parcel_sent(void *request, ucs_status_t status, void *argument)
{
    struct parcel *parcel = argument;
    if (status != UCS_OK)
        note_failure(parcel->link, NULL, status);
    parcel->link->parcels--;
    ucx.parcels--;
    free(parcel->copy);
    free(parcel);
    libucp.request_free(request);
}

void ucx_send(struct ucx_link *link, enum ucx_am_id id, const void *head, size_t head_length,
              const void *body, size_t body_length)
{
    if (!ucx.spare_parcel)
        ucx.spare_parcel = allocate_bytes(sizeof(struct parcel));
    struct parcel *parcel = ucx.spare_parcel;
    *parcel = (struct parcel){head, body, head_length, body_length, .link = link};
    ucp_request_param_t how = {.op_attr_mask =
                                   UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_FLAGS |
                                   UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA,
                               .flags = UCP_AM_SEND_FLAG_EAGER,
                               .datatype = ucx.parcel_type,
                               .cb.send = parcel_sent,
                               .user_data = parcel};
    ucs_status_ptr_t request = libucp.am_send_nbx(link->endpoint, id, NULL, 0, parcel, 1, &how);
    if (UCS_PTR_IS_ERR(request))
        note_failure(link, NULL, UCS_PTR_STATUS(request));
    if (!UCS_PTR_IS_PTR(request))
        return;
    uint8_t *copy = allocate_bytes(packed_size(parcel));
    *parcel = (struct parcel){.head = copy,
                              .head_length = pack(parcel, 0, copy, packed_size(parcel)),
                              .copy = copy,
                              .link = link};
    ucx.spare_parcel = NULL;
    link->parcels++;
    ucx.parcels++;
}

/* What the NIC takes inline needs no request. UCX puts its "header" after its data, so a packet's
 * body goes as that, and the packet arrives in one piece. */
bool ucx_post(struct dialogue *dialogue, const void *head, size_t head_length, const void *body,
              size_t body_length)
{
    static const ucp_request_param_t at_once = {.op_attr_mask = UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL |
                                                                UCP_OP_ATTR_FIELD_MEMORY_TYPE,
                                                .memory_type = UCS_MEMORY_TYPE_HOST};
    struct ucx_link *link = ucx_link_of(dialogue);
    if (LIKELY(!link->parcels && body_length <= ucx.longest_body &&
               !libucp.am_send_nbx(link->endpoint, AM_PACKET, body, body_length, head, head_length,
                                   &at_once)))
        return true;
    if (link->parcels >= PARCEL_LIMIT)
        return false;
    ucx_send(link, AM_PACKET, head, head_length, body, body_length);
    return true;
}

static ucs_status_t receive(void *unused, const void *body, size_t body_length, void *head,
                            size_t head_length, const ucp_am_recv_param_t *how)
{
    (void)unused;
    if (UNLIKELY(how->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV))
        return UCS_OK;
    if (UNLIKELY(body_length && body != (uint8_t *)head + head_length)) {
        ucx.joined = reallocate(ucx.joined, head_length + body_length, 1);
        memcpy(ucx.joined + head_length, body, body_length);
        head = memcpy(ucx.joined, head, head_length);
    }
    network_receive(&ucx.network, head, head_length + body_length);
    return UCS_OK;
}

ucs_status_t ucx_listen(enum ucx_am_id id, ucp_am_recv_callback_t callback)
{
    ucp_am_handler_param_t handler = {.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID |
                                                    UCP_AM_HANDLER_PARAM_FIELD_FLAGS |
                                                    UCP_AM_HANDLER_PARAM_FIELD_CB,
                                      .id = id,
                                      .flags = UCP_AM_FLAG_WHOLE_MSG,
                                      .cb = callback};
    return libucp.worker_set_am_recv_handler(ucx.worker, &handler);
}

ucs_status_t ucx_links_open(void)
{
    static const ucp_generic_dt_ops_t packing = {.start_pack = start_packing,
                                                 .packed_size = packed_size,
                                                 .pack = pack,
                                                 .finish = finish_packing};
    ucs_status_t status = libucp.dt_create_generic(&packing, NULL, &ucx.parcel_type);
    return status ? status : ucx_listen(AM_PACKET, receive);
}

void ucx_links_close(void)
{
    if (ucx.parcel_type)
        libucp.dt_destroy(ucx.parcel_type);
    free(ucx.spare_parcel);
    free(ucx.joined);
}

/* UCX's address does not say how long it is, and UCX trusts it, so a digest goes before it. */
static uint64_t digest(const void *address, size_t length)
{
    return proof_of((uint8_t[JOB_SECRET_BYTES]){UCX_NUMBER}, address, length);
}

size_t ucx_address(uint8_t *address, size_t capacity)
{
    struct writer writer = {.next = address, .left = capacity};
    write_number(&writer, digest(ucx.address, ucx.address_length), 8);
    write_bytes(&writer, ucx.address, ucx.address_length);
    return writer.overran ? 0 : capacity - writer.left;
}

const char *ucx_link(struct dialogue *dialogue, const uint8_t *address, size_t length,
                     bool same_host)
{
    (void)same_host;
    struct reader reader = {.next = address, .left = length};
    uint64_t claimed = read_number(&reader, 8);
    if (reader.overran || claimed != digest(reader.next, reader.left))
        return "its address is damaged";
    ucp_ep_params_t how = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS |
                                         UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                                         UCP_EP_PARAM_FIELD_ERR_HANDLER,
                           .address = (const ucp_address_t *)reader.next,
                           .err_mode = UCP_ERR_HANDLING_MODE_PEER,
                           .err_handler = {note_failure, dialogue}};
    ucs_status_t status = libucp.ep_create(ucx.worker, &how, &ucx_link_of(dialogue)->endpoint);
    if (!status)
        ucx_link_of(dialogue)->address =
            memcpy(allocate_bytes(reader.left), reader.next, reader.left);
    if (status == UCS_ERR_UNREACHABLE)
        return "no port of this rank's leads to one of its; give all ranks the same UCX_TLS and "
               "UCX_NET_DEVICES";
    return status ? libucp.status_string(status) : NULL;
}

/* From 1.16, UCX has no atomics on an endpoint that reports failures. This one ends with the
 * worker. */
ucp_ep_h ucx_endpoint_for_atomics(struct ucx_link *link)
{
    ucp_ep_params_t how = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                           .address = link->address};
    if (!link->for_atomics && libucp.ep_create(ucx.worker, &how, &link->for_atomics))
        link->for_atomics = NULL;
    return link->for_atomics;
}

static void endpoint_closed(void *request, ucs_status_t status, void *unused)
{
    (void)status, (void)unused;
    ucx.closing_endpoints--;
    libucp.request_free(request);
}

/* UCX ends the endpoint's requests with an error. */
void ucx_cut(struct dialogue *dialogue)
{
    static const ucp_request_param_t by_force = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS |
                                                                 UCP_OP_ATTR_FIELD_CALLBACK,
                                                 .flags = UCP_EP_CLOSE_FLAG_FORCE,
                                                 .cb.send = endpoint_closed};
    struct ucx_link *link = ucx_link_of(dialogue);
    ucx_transfers_advance();
    ucx_keys_trim(link, 0);
    /* UCX 1.13 aborts if an endpoint is closed in its handshake. That one ends with the worker. */
    ucs_status_ptr_t request =
        dialogue->has_greeted ? libucp.ep_close_nbx(link->endpoint, &by_force) : NULL;
    ucx.closing_endpoints += UCS_PTR_IS_PTR(request);
    link->endpoint = NULL;
    free(link->address);
}
