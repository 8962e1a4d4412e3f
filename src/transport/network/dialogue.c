/* Meeting a peer, knowing whether it is still there and what it has received, and parting. */
#include "transport/network/dialogue.h"

#include "base/allocate.h"
#include "base/settings.h"
#include "transport/loss.h"
#include "transport/network/proof.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    CHECKS_PER_HEARTBEAT = 3,
    SILENT_CHECK_LIMIT = CHECKS_PER_TIMEOUT * 7 / 8,
    CHECKS_FOR_FAREWELL = 2, /* its time to leave, before the link is cut */
    DESCRIPTION_BYTES = 640,
};

/* What packets from one process to another must show. `secret` is that of the receiver's job. */
static uint64_t pass_between(const uint8_t secret[static JOB_SECRET_BYTES], struct peer_name from,
                             struct peer_name to)
{
    uint8_t names[2 * NAME_BYTES];
    struct writer writer = {.next = names, .left = sizeof names};
    write_name(&writer, from);
    write_name(&writer, to);
    return proof_of(secret, names, sizeof names);
}

struct dialogue *network_dialogue(struct network *network, struct peer_name name)
{
    struct dialogue *dialogue = (struct dialogue *)contacts_find(&network->contacts, name);
    if (dialogue)
        return dialogue;
    uint32_t place = network->dialogue_count++;
    if (!(place & (place - 1)))
        network->dialogues =
            reallocate(network->dialogues, larger(1, 2 * (int64_t)place), sizeof(void *));
    dialogue = network->dialogues[place] = allocate(1, network->driver->dialogue_size);
    dialogue->contact.name = name;
    dialogue->network = network;
    dialogue->place = place;
    dialogue->pass_in = pass_between(job.secret, name, own_name());
    contacts_add(&network->contacts, &dialogue->contact);
    return dialogue;
}

void dialogue_owe(struct dialogue *dialogue)
{
    struct network *network = dialogue->network;
    if (dialogue->is_debtor)
        return;
    dialogue->is_debtor = network->had_debtors = true;
    list_append(&network->debtors, &dialogue->debt);
    atomic_store_explicit(&network->has_debtors, true, memory_order_relaxed);
    if (network->is_dozing) {
        network->is_dozing = false;
        bell_ring(network->service_thread.bell);
    }
}

const char *network_connect(struct network *network, struct peer *peer, const uint8_t *address,
                            size_t length)
{
    uint8_t secret[JOB_SECRET_BYTES];
    const char *reason = contact_secret(peer, secret);
    if (reason)
        return reason;
    char host[HOST_NAME_MAX + 1];
    peer_host_name(peer->index, host);
    bool same_host = peer_is_local(peer->index);

    network_lock(network);
    struct dialogue *dialogue = network_dialogue(network, peer->name);
    if (dialogue->is_useless)
        reason = "it did not answer there earlier";
    if (!dialogue->is_linked && !dialogue->is_over &&
        !(reason = network->driver->link(dialogue, address, length, same_host))) {
        memcpy(dialogue->host, host, sizeof dialogue->host - 1);
        dialogue->pass_out = pass_between(secret, own_name(), peer->name);
        dialogue->is_linked = dialogue->owes_question = true;
        dialogue_owe(dialogue);
        if (!network->is_driving)
            network_pay_debts(network);
    }
    dialogue->is_chosen = !reason;
    network_unlock(network);
    if (!reason)
        peer->link = dialogue;
    return reason;
}

bool network_has_answered(struct peer *peer)
{
    struct dialogue *dialogue = peer->link;
    network_lock(dialogue->network);
    bool has_answered = dialogue->has_greeted;
    network_unlock(dialogue->network);
    return has_answered;
}

void network_abandon(struct peer *peer)
{
    struct dialogue *dialogue = peer->link;
    network_lock(dialogue->network);
    dialogue->is_chosen = false;
    network_unlock(dialogue->network);
}

void dialogue_fail(struct dialogue *dialogue, const char *error)
{
    if (dialogue->error)
        return;
    dialogue->error = error;
    dialogue->error_at = clock_nanoseconds();
    dialogue->network->has_errors = true;
}

void dialogue_cut(struct dialogue *dialogue)
{
    dialogue->is_over = dialogue->owes_cut = true;
    dialogue_owe(dialogue);
}

/* Hearing notices. */

static void hear_greeting(struct dialogue *dialogue, const struct notice *notice,
                          size_t address_length)
{
    struct network *network = dialogue->network;
    dialogue->has_greeted = true;
    dialogue->place_there = notice->place;
    if (dialogue->is_linked)
        return;
    dialogue->pass_out = notice->pass;
    memcpy(dialogue->host, notice->host, sizeof dialogue->host - 1);
    const char *reason =
        network->driver->link(dialogue, (const uint8_t *)(notice + 1), address_length,
                              !strcmp(dialogue->host, network->host));
    dialogue->is_linked = !reason;
    if (reason)
        dialogue_fail(dialogue, reason);
}

static void hear(struct network *network, const struct notice *notice, size_t address_length)
{
    struct peer_name from = {notice->job, notice->rank};
    if (notice->header.pass != pass_between(job.secret, from, own_name()) ||
        !name_is_possible(from))
        return;
    struct dialogue *dialogue = network_dialogue(network, from);
    if (dialogue->is_over)
        return;
    dialogue->silent_checks = 0;
    if (!dialogue->has_greeted)
        hear_greeting(dialogue, notice, address_length);
    if ((int32_t)(notice->received - dialogue->confirmed) > 0)
        dialogue->confirmed = notice->received;
    if (notice->flags & NOTICE_WANTS_ANSWER) {
        if (!dialogue->owes_answer || (int32_t)(notice->header.number - dialogue->answer_at) > 0)
            dialogue->answer_at = notice->header.number;
        dialogue->owes_answer = true;
        dialogue->heard_goodbye |= !!(notice->flags & NOTICE_GOODBYE);
        dialogue_owe(dialogue);
    }
    dialogue->is_over |= !!(notice->flags & NOTICE_FAREWELL);
}

void network_hear_notices(struct network *network)
{
    LIST_FOR_EACH (link, &network->notices) {
        struct packet *packet = packet_of(link);
        hear(network, (struct notice *)packet->bytes, packet->length - sizeof(struct notice));
    }
    packets_discard(&network->notices);
}

/* Sending what is owed. */

static bool post_notice(struct dialogue *dialogue, unsigned flags)
{
    struct network *network = dialogue->network;
    struct notice notice = {.header = {dialogue->pass_out, PLACE_OF_NOTICES, dialogue->sent},
                            .job = job.id,
                            .rank = job.rank,
                            .flags = flags,
                            .pass = dialogue->pass_in,
                            .place = dialogue->place,
                            .received = dialogue->received};
    memcpy(notice.host, network->host, sizeof notice.host);
    uint8_t address[JOB_ADDRESS_LIMIT];
    size_t length = dialogue->has_greeted ? 0 : network->driver->address(address, sizeof address);
    return dialogue_post(dialogue, &notice, sizeof notice, address, length);
}

/* Says whether nothing is owed any more. */
static bool pay(struct dialogue *dialogue)
{
    if (dialogue->owes_cut && dialogue->is_linked) {
        dialogue->is_linked = false;
        dialogue->network->driver->cut(dialogue);
    }
    bool is_due = dialogue->owes_answer && (int32_t)(dialogue->received - dialogue->answer_at) >= 0;
    bool parts = is_due && dialogue->heard_goodbye;
    if (parts && !dialogue->is_over) {
        dialogue->is_over = true;
        peer_ended(dialogue->contact.name);
    }
    if (dialogue->is_over || !dialogue->is_linked) {
        packets_discard(&dialogue->unsent);
        dialogue->unsent_bytes = 0;
        if (parts && dialogue->is_linked && !post_notice(dialogue, NOTICE_FAREWELL))
            return false;
        dialogue->owes_answer = false;
        return true;
    }

    bool is_flushed = dialogue_post_unsent(dialogue);
    bool must_part = dialogue->network->is_closing && !dialogue->said_goodbye;
    unsigned flags = (dialogue->owes_question ? NOTICE_WANTS_ANSWER : 0) |
                     (must_part && is_flushed ? NOTICE_WANTS_ANSWER | NOTICE_GOODBYE : 0);
    if (flags || is_due || dialogue->owes_heartbeat) {
        if (!post_notice(dialogue, flags))
            return false;
        dialogue->said_goodbye |= !!(flags & NOTICE_GOODBYE);
        dialogue->owes_heartbeat = dialogue->owes_question = false;
        dialogue->owes_answer &= !is_due;
    }
    return is_flushed && !dialogue->owes_answer;
}

void network_pay_debts(struct network *network)
{
    for (struct link *link = network->debtors.first, *next; link; link = next) {
        struct dialogue *dialogue = CONTAINER_OF(link, struct dialogue, debt);
        bool is_paid = pay(dialogue) && !(dialogue->owes_cut && dialogue->is_linked);
        next = link->next;
        if (is_paid) {
            list_remove(&network->debtors, link);
            dialogue->is_debtor = false;
        }
    }
    atomic_store_explicit(&network->has_debtors, network->debtors.first, memory_order_relaxed);
}

bool dialogue_is_confirmed(struct dialogue *dialogue)
{
    if (!dialogue_is_live(dialogue) ||
        (!dialogue->unsent.first && dialogue->confirmed == dialogue->sent))
        return true;
    if (dialogue->asked != dialogue->sent) {
        dialogue->asked = dialogue->sent;
        dialogue->owes_question = true;
        dialogue_owe(dialogue);
    }
    return false;
}

/* Watching. */

static void report_lost(struct dialogue *dialogue)
{
    struct network *network = dialogue->network;
    char who[2 * CONTACT_HOST_BYTES], where[DESCRIPTION_BYTES] = "";
    contact_describe(dialogue->contact.name, *dialogue->host ? dialogue->host : "an unknown host",
                     who, sizeof who);
    if (dialogue->is_linked)
        network->driver->describe(dialogue, where, sizeof where);
    const char *verb = dialogue->has_greeted && dialogue->is_linked ? "lost" : "cannot reach";
    const char *why = dialogue->error ? dialogue->error
                                      : "no answer within WEFT_PEER_TIMEOUT; it has ended or been "
                                        "stopped, or the link is cut";
    peer_lost(dialogue->contact.name, dialogue->error ? LOSS_BY_ERROR : LOSS_BY_SILENCE,
              "%s %s: %s %s: %s", verb, who, network->transport->name, where, why);
}

/* For a peer that is silent, or whose link has failed. */
static void give_up(struct dialogue *dialogue)
{
    if (!dialogue->is_chosen && !dialogue->received)
        dialogue->is_useless = true;
    else if (dialogue->contact.may_end || dialogue->network->is_closing)
        peer_ended(dialogue->contact.name);
    else if (endpoint.is_resting)
        return;
    else
        report_lost(dialogue);
    dialogue_cut(dialogue);
}

/* A link that has carried nothing is on trial, and another transport may yet take its place. */
void network_heed_errors(struct network *network)
{
    network->has_errors = false;
    FOR_EACH_DIALOGUE (dialogue, network) {
        bool is_on_trial = dialogue->is_chosen && !dialogue->has_greeted && !dialogue->unsent.first;
        if (!dialogue->error || dialogue->is_over)
            continue;
        if (dialogue->contact.may_end || network->is_closing ||
            (!is_on_trial && clock_nanoseconds() - dialogue->error_at >= launcher_grace()))
            give_up(dialogue);
        network->has_errors |= !dialogue->is_over;
    }
}

/* Silence is counted in checks, not by the clock, so that a whole job may be suspended. */
void network_check(struct network *network)
{
    bool heartbeat_is_due = ++network->checks % CHECKS_PER_HEARTBEAT == 0;
    FOR_EACH_DIALOGUE (dialogue, network) {
        if (!dialogue->is_linked)
            continue;
        dialogue->silent_checks += dialogue->silent_checks <= SILENT_CHECK_LIMIT;
        if (dialogue->is_over) {
            if (dialogue->silent_checks > CHECKS_FOR_FAREWELL)
                dialogue_cut(dialogue);
        } else if (dialogue->silent_checks > SILENT_CHECK_LIMIT) {
            give_up(dialogue);
        } else if (heartbeat_is_due) {
            dialogue->owes_heartbeat = true;
            dialogue_owe(dialogue);
        }
    }
}
