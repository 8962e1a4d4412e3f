#include "transport/network/contact.h"

#include "base/hash.h"

#include <stdio.h>

static size_t bucket_of(struct peer_name name)
{
    return hash_mix(name.job, (uint64_t)name.rank) % CONTACT_BUCKETS;
}

struct contact *contacts_find(const struct contacts *contacts, struct peer_name name)
{
    struct contact *contact = contacts->buckets[bucket_of(name)];
    while (contact && !names_equal(contact->name, name))
        contact = contact->next_in_bucket;
    return contact;
}

void contacts_add(struct contacts *contacts, struct contact *contact)
{
    struct contact **bucket = &contacts->buckets[bucket_of(contact->name)];
    contact->next_in_bucket = *bucket;
    *bucket = contact;
    contact->next = contacts->first;
    contacts->first = contact;
}

void contacts_depend_on(struct contacts *contacts, const struct peer *peer, bool depends)
{
    struct contact *contact = contacts_find(contacts, peer->name);
    if (contact)
        contact->may_end = !depends;
}

void contact_describe(struct peer_name name, const char *host, char *text, size_t capacity)
{
    snprintf(text, capacity, "rank %d%s on %s", name.rank,
             name.job == job.id ? "" : " of another job", host);
    for (; *text; text++) /* it goes to a terminal */
        if (*text < ' ' || *text > '~')
            *text = '?';
}

const char *contact_secret(struct peer *peer, uint8_t secret[static JOB_SECRET_BYTES])
{
    static const uint8_t unknown[JOB_SECRET_BYTES];
    peer_secret(peer, secret);
    return memcmp(secret, unknown, sizeof unknown) != 0 ? NULL
                                                        : "its job's secret is not known here";
}
