/* Opening and closing the message layer, and the return of credit. */
#include "base/settings.h"
#include "message/device.h"
#include "message/failure.h"
#include "message/virtual_endpoint.h"

int credit_batch;

static int keep(struct request *request)
{
    (void)request;
    return MPI_SUCCESS;
}

static const struct request_kind born_complete_kind = {.free = keep};

struct request request_born_complete = {
    .object = {.kind = OBJECT_REQUEST},
    .state = REQUEST_COMPLETE,
    .kind = &born_complete_kind,
    .status = {.source = MPI_ANY_SOURCE, .tag = MPI_ANY_TAG},
};

static struct matcher matcher_of_nobody;
static struct message message_from_nobody = {.team = &(struct team){.matcher = &matcher_of_nobody}};

void credit_send(struct peer *peer)
{
    int64_t credit = atomic_exchange_explicit(&peer->credit_owed, 0, memory_order_relaxed);
    outbox_send(peer, HANDLER_CREDIT, &credit, sizeof credit, NULL, 0);
}

static void handle_credit(struct peer *from, const void *header, struct payload payload)
{
    (void)payload;
    lock_acquire(&from->lock);
    from->credit += *(const int64_t *)header;
    lock_release(&from->lock);
}

void messages_open(void)
{
    am_handlers[HANDLER_EAGER] = handle_eager;
    am_handlers[HANDLER_RTS] = handle_rts;
    am_handlers[HANDLER_DATA] = handle_data;
    am_handlers[HANDLER_CTS] = handle_cts;
    am_handlers[HANDLER_KEY] = handle_key;
    am_handlers[HANDLER_FIN] = handle_fin;
    am_handlers[HANDLER_CANCEL] = handle_cancel;
    am_handlers[HANDLER_DEVICE] = handle_device;
    am_handlers[HANDLER_TURN] = handle_turn;
    am_handlers[HANDLER_CREDIT] = handle_credit;
    object_predefine(&message_from_nobody.object, OBJECT_MESSAGE, NUMBER_MPI_MESSAGE_NO_PROC);
    /* A sender in a larger job has less credit, so the batch suits the least that any has. */
    credit_batch = (int)larger(1, smaller(settings.unexpected_limit, PEER_LEAST_CREDIT) / 2);
}

static void drop_matcher(struct matcher *matcher)
{
    for (struct queue_entry *entry = NULL; (entry = queue_first(&matcher->messages));) {
        queue_remove(&matcher->messages, entry);
        unexpected_free(CONTAINER_OF(entry, struct message, entry));
    }
    if (!matcher->team)
        matcher_remove(matcher);
}

void messages_close(void)
{
    object_release(request_take_failed_owner());
    failures_close();
    matchers_each(drop_matcher);
    arrivals_clear();
    virtual_endpoints_clear();
    unexpected_clear_pools();
    pool_clear(&send_pool);
    pool_clear(&receive_pool);
}
