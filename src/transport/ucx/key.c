/* A peer's keys, unpacked on first use and kept. One that is too long to travel with its offer is
 * asked for then, so a window's table of keys stays small however many devices the hosts have. */
#include "transport/ucx/worker.h"

#include "base/allocate.h"

#include <stdlib.h>

enum { KEPT_KEYS = 32 };

/* The header's number is the place for the answer. The packed key follows an answer, unless the
 * memory has been withdrawn. */
struct key_message {
    struct packet_header header;
    uint64_t serial;
};

static struct unpacked_key *key_of(struct link *link)
{
    return link ? CONTAINER_OF(link, struct unpacked_key, link) : NULL;
}

static struct unpacked_key *find(struct ucx_link *link, uint64_t serial)
{
    struct unpacked_key *key = key_of(link->keys.last);
    while (key && key->serial != serial)
        key = key_of(key->link.previous);
    return key;
}

static void unpack(struct ucx_link *link, struct unpacked_key *key, const void *packed,
                   size_t length)
{
    key->packed = memcpy(allocate_bytes(length), packed, length);
    key->state =
        libucp.ep_rkey_unpack(link->endpoint, packed, &key->rkey) ? KEY_REFUSED : KEY_READY;
}

void ucx_keys_trim(struct ucx_link *link, int kept)
{
    for (struct unpacked_key *key = key_of(link->keys.first), *next; key && link->key_count > kept;
         key = next) {
        next = key_of(key->link.next);
        if (key->users)
            continue;
        if (key->state == KEY_READY)
            libucp.rkey_destroy(key->rkey);
        if (key->for_atomics)
            libucp.rkey_destroy(key->for_atomics);
        free(key->packed);
        list_remove(&link->keys, &key->link);
        link->key_count--;
        free(key);
    }
}

struct unpacked_key *ucx_key_acquire(struct ucx_link *link, const struct ucx_key *carried)
{
    struct unpacked_key *key = find(link, carried->serial);
    if (key) {
        list_remove(&link->keys, &key->link);
    } else {
        key = allocate(1, sizeof *key);
        key->serial = carried->serial;
        link->key_count++;
        if (carried->length)
            unpack(link, key, carried->packed, carried->length);
    }
    list_append(&link->keys, &key->link);
    key->users++;
    return key;
}

void ucx_key_release(struct ucx_link *link, struct unpacked_key *key)
{
    key->users--;
    ucx_keys_trim(link, link->dialogue.is_over ? 0 : KEPT_KEYS);
}

static void tell(struct ucx_link *link, enum ucx_am_id id, uint64_t serial, const void *packed,
                 size_t length)
{
    struct key_message message = {
        {link->dialogue.pass_out, link->dialogue.place_there, link->dialogue.place}, serial};
    ucx_send(link, id, &message, sizeof message, packed, length);
}

bool ucx_key_is_settled(struct ucx_link *link, struct unpacked_key *key)
{
    if (key->state == KEY_UNASKED && link->dialogue.has_greeted) {
        tell(link, AM_KEY_QUESTION, key->serial, NULL, 0);
        key->state = KEY_ASKED;
    }
    return key->state >= KEY_READY;
}

/* NULL for a stranger. */
static struct ucx_link *sender_of(const void *bytes, size_t length, const ucp_am_recv_param_t *how,
                                  struct key_message *message)
{
    if (length < sizeof *message || how->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV)
        return NULL;
    memcpy(message, bytes, sizeof *message);
    struct dialogue *dialogue = network_sender(&ucx.network, &message->header);
    return dialogue && dialogue->is_linked ? ucx_link_of(dialogue) : NULL;
}

static ucs_status_t hear_question(void *unused, const void *header, size_t header_length,
                                  void *bytes, size_t length, const ucp_am_recv_param_t *how)
{
    (void)unused, (void)header, (void)header_length;
    struct key_message question;
    struct ucx_link *link = sender_of(bytes, length, how, &question);
    if (!link)
        return UCS_OK;
    const struct ucx_registration none = {0}, *found = &none;
    for (struct link *at = ucx.registrations.last; at && found == &none; at = at->previous)
        if (CONTAINER_OF(at, struct ucx_registration, link)->key.serial == question.serial)
            found = CONTAINER_OF(at, struct ucx_registration, link);
    link->dialogue.place_there = question.header.number; /* it may overtake the greeting */
    tell(link, AM_KEY_ANSWER, question.serial, found->packed, found->packed_length);
    return UCS_OK;
}

static ucs_status_t hear_answer(void *unused, const void *header, size_t header_length, void *bytes,
                                size_t length, const ucp_am_recv_param_t *how)
{
    (void)unused, (void)header, (void)header_length;
    struct key_message answer;
    struct ucx_link *link = sender_of(bytes, length, how, &answer);
    struct unpacked_key *key = link ? find(link, answer.serial) : NULL;
    if (!key || key->state != KEY_ASKED)
        return UCS_OK;
    key->state = KEY_REFUSED;
    if (length > sizeof answer)
        unpack(link, key, (uint8_t *)bytes + sizeof answer, length - sizeof answer);
    return UCS_OK;
}

ucs_status_t ucx_keys_open(void)
{
    ucs_status_t status = ucx_listen(AM_KEY_QUESTION, hear_question);
    return status ? status : ucx_listen(AM_KEY_ANSWER, hear_answer);
}
