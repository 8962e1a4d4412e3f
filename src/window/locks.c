#include "window/locks.h"

static struct list proxies; /* remotes of any window that wait for a lock; under the polling lock */

static void answer(struct remote *remote, bool agreed)
{
    order_send(remote, &(struct rma_header){.kind = ANSWER_LOCK, .error = !agreed}, NULL, 0);
}

static bool admit(struct remote *remote)
{
    struct control *control = own_target(remote->window)->control;
    if (!ticket_is_admitted(&control->lock, remote->ticket))
        return false;
    control->proxy_waiters--;
    answer(remote, true);
    return true;
}

void proxies_admit(void)
{
    for (struct link *link = proxies.first; link;) {
        struct remote *remote = CONTAINER_OF(link, struct remote, among_proxies);
        link = link->next;
        if (admit(remote))
            list_remove(&proxies, &remote->among_proxies);
    }
}

void proxies_forget(const struct window *window)
{
    for (struct link *link = proxies.first, *next; link; link = next) {
        next = link->next;
        if (CONTAINER_OF(link, struct remote, among_proxies)->window == window)
            list_remove(&proxies, link);
    }
}

static void wake_seated(struct window *window, struct control *control)
{
    int slots = control->slots_taken;
    for (struct origin_slot *slot = control->slots; slot < control->slots + slots; slot++) {
        if (slot->waiting &&
            ticket_is_admitted(&control->lock, (struct ticket){slot->ticket, slot->exclusive}))
            window_wake(window, slot->rank);
    }
}

static void leave(struct window *window, int rank, bool exclusive)
{
    struct control *control = window->targets[rank].control;
    ticket_return(&control->lock, exclusive);
    if (control->direct_waiters)
        wake_seated(window, control);
    if (!control->proxy_waiters)
        return;
    if (rank == window->rank) {
        progress_hold();
        proxies_admit();
        progress_release();
    } else {
        order_send(remote_of(window, rank), &(struct rma_header){.kind = NOTICE_LOCK_RETURNED},
                   NULL, 0);
    }
}

void proxy_lock(struct remote *remote, const struct rma_header *order)
{
    struct control *control = own_target(remote->window)->control;
    if (order->kind == ORDER_TRY_LOCK) {
        remote->ticket.exclusive = false;
        answer(remote, ticket_try_shared(&control->lock));
        return;
    }
    remote->ticket = ticket_take(&control->lock, order->exclusive);
    control->proxy_waiters++;
    if (!admit(remote))
        list_append(&proxies, &remote->among_proxies);
}

void proxy_unlock(struct remote *remote)
{
    leave(remote->window, remote->window->rank, remote->ticket.exclusive);
    answer(remote, true);
}

static void ask(struct window *window, int rank, enum order_kind kind, bool exclusive)
{
    struct remote *remote = remote_of(window, rank);
    remote->lock_answer = LOCK_ASKED;
    order_send(remote, &(struct rma_header){.kind = (uint8_t)kind, .exclusive = exclusive}, NULL,
               0);
}

static bool await_answer(struct window *window, int rank)
{
    struct remote *remote = remote_of(window, rank);
    struct need need = need_of(NEED_LOCK, &window->team, rank, 0);
    PROGRESS_UNTIL(remote->lock_answer != LOCK_ASKED, &(struct wait){.need = &need});
    return remote->lock_answer == LOCK_AGREED;
}

static void await_turn(struct window *window, int rank, struct ticket ticket)
{
    struct target *target = &window->targets[rank];
    struct control *control = target->control;
    target->slot->ticket = ticket.number;
    target->slot->exclusive = ticket.exclusive;
    target->slot->waiting = true;
    control->direct_waiters++;
    struct need need = need_of(NEED_LOCK, &window->team, rank, 0);
    struct wait wait = {.word = &control->lock.returned, .need = &need};
    PROGRESS_UNTIL((wait.seen = control->lock.returned, ticket_is_admitted(&control->lock, ticket)),
                   &wait);
    control->direct_waiters--;
    target->slot->waiting = false;
}

void target_lock(struct window *window, int rank, bool exclusive)
{
    struct target *target = &window->targets[rank];
    if (!target->control) {
        ask(window, rank, ORDER_LOCK, exclusive);
        await_answer(window, rank);
        return;
    }
    struct ticket ticket = ticket_take(&target->control->lock, exclusive);
    if (!ticket_is_admitted(&target->control->lock, ticket))
        await_turn(window, rank, ticket);
}

void target_unlock(struct window *window, int rank, bool exclusive)
{
    if (window->targets[rank].control) {
        leave(window, rank, exclusive);
    } else {
        ask(window, rank, ORDER_UNLOCK, exclusive);
        await_answer(window, rank);
    }
}

/* Waiting for fair locks in differing orders could deadlock, and asking in turn would cost a round
 * trip each. So all proxies are tried at once, and from the first refusal on, it goes by rank. */
void targets_lock_all(struct window *window)
{
    for (int rank = 0; rank < window->size; rank++)
        if (!window->targets[rank].control)
            ask(window, rank, ORDER_TRY_LOCK, false);
    int refused = 0;
    for (; refused < window->size; refused++) {
        struct control *control = window->targets[refused].control;
        if (!(control ? ticket_try_shared(&control->lock) : await_answer(window, refused)))
            break;
    }
    for (int rank = refused; rank < window->size; rank++)
        if (!window->targets[rank].control && await_answer(window, rank))
            target_unlock(window, rank, false);
    for (int rank = refused; rank < window->size; rank++)
        target_lock(window, rank, false);
}

void targets_unlock_all(struct window *window)
{
    for (int rank = 0; rank < window->size; rank++) {
        if (window->targets[rank].control)
            leave(window, rank, false);
        else
            ask(window, rank, ORDER_UNLOCK, false);
    }
    for (int rank = 0; rank < window->size; rank++)
        if (!window->targets[rank].control)
            await_answer(window, rank);
}
