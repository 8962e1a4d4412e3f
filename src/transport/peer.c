#include "transport/peer.h"

#include "base/allocate.h"
#include "base/report.h"
#include "base/settings.h"
#include "transport/address.h"
#include "transport/selection.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

struct peer *_Atomic *_Atomic peer_table;
int64_t peer_full_credit;
struct fastbox_writer fastbox_absent;
am_handler *am_handlers[HANDLER_COUNT];

/* The table's growth, publication and foreign addresses. It comes after every other lock. */
static struct lock table_lock;
static int peer_count, peer_capacity;

/* A reader may still hold an outgrown table. Each doubles the last, so these are enough. */
static void *outgrown[CHAR_BIT * sizeof(int)];
static size_t outgrown_count;

void peers_open(void)
{
    peer_count = peer_capacity = job.size;
    peer_table = allocate(peer_capacity, sizeof *peer_table);
    peer_full_credit = larger(settings.unexpected_limit / job.size,
                              smaller(settings.unexpected_limit, PEER_LEAST_CREDIT));
}

void peers_close(void)
{
    for (int index = 0; index < peer_count; index++) {
        struct peer *peer = peer_if_built(index);
        if (peer) {
            free(peer->address);
            free(peer->trial);
        }
        free(peer);
    }
    while (outgrown_count)
        free(outgrown[--outgrown_count]);
    free(peer_table);
    peer_table = NULL;
    peer_count = 0;
}

static struct peer *new_peer(int index, struct peer_name name)
{
    struct peer *peer = allocate_aligned(sizeof *peer);
    peer->index = index;
    peer->name = name;
    peer->fastbox_out = &fastbox_absent;
    peer->credit = peer_full_credit;
    return peer;
}

struct peer *peer_build(int index)
{
    struct peer *built = new_peer(index, (struct peer_name){job.id, index});
    lock_acquire(&table_lock);
    struct peer *winner = peer_if_built(index);
    if (!winner)
        atomic_store_explicit(&peer_table[index], built, memory_order_release);
    lock_release(&table_lock);
    if (!winner)
        return built;
    free(built);
    return winner;
}

static void grow_table(void)
{
    struct peer *_Atomic *table = allocate(2 * (size_t)peer_capacity, sizeof *table);
    for (int index = 0; index < peer_count; index++)
        atomic_init(&table[index], peer_if_built(index));
    peer_capacity *= 2;
    outgrown[outgrown_count++] = peer_table;
    atomic_store_explicit(&peer_table, table, memory_order_release);
}

static bool has_name(int index, struct peer_name name)
{
    const struct peer *peer = peer_if_built(index);
    return peer->name.job == name.job && peer->name.rank == name.rank;
}

/* A job's ranks are mostly met in order, so a rank is first sought where that would put it. */
static int find_foreign(struct peer_name name)
{
    static int64_t latest_job_start;
    int64_t guess = latest_job_start + name.rank;
    if (guess >= job.size && guess < peer_count && has_name((int)guess, name))
        return (int)guess;
    int index = job.size;
    while (index < peer_count && !has_name(index, name))
        index++;
    latest_job_start = (int64_t)index - name.rank;
    return index;
}

int peer_index_of(struct peer_name name)
{
    if (name.job == job.id)
        return name.rank;
    lock_acquire(&table_lock);
    int index = find_foreign(name);
    if (index == peer_count) {
        if (peer_count == peer_capacity)
            grow_table();
        atomic_store_explicit(&peer_table[index], new_peer(index, name), memory_order_release);
        peer_count++;
    }
    lock_release(&table_lock);
    return index;
}

int peers_known(void)
{
    lock_acquire(&table_lock);
    int count = peer_count;
    lock_release(&table_lock);
    return count;
}

struct peer_name peer_name_at(int index)
{
    return index < job.size ? (struct peer_name){job.id, index} : peer_at(index)->name;
}

/* False if it is a process of another job that nobody has introduced. */
static bool introduced_address(int index, struct address *address)
{
    lock_acquire(&table_lock);
    const struct peer *peer = peer_if_built(index);
    address->length = peer ? peer->address_length : 0;
    if (address->length)
        memcpy(address->bytes, peer->address, address->length);
    lock_release(&table_lock);
    return address->length;
}

void peer_fetch_address(int index, struct address *address)
{
    if (index == job.rank)
        transports_address(address);
    else if (!introduced_address(index, address) && index < job.size)
        address->length = job_fetch(index, address->bytes);
}

size_t peer_address(int index, uint8_t address[static JOB_ADDRESS_LIMIT])
{
    struct address known;
    size_t length = 0;
    peer_fetch_address(index, &known);
    if (index < job.size && !address_part(&known, ADDRESS_SECRET, &length))
        address_append(&known, ADDRESS_SECRET, job.secret, sizeof job.secret);
    memcpy(address, known.bytes, known.length);
    return known.length;
}

int peer_introduce(struct peer_name name, const uint8_t *address, size_t length)
{
    int index = peer_index_of(name);
    struct peer *peer = peer_at(index);
    length = smaller((int64_t)length, JOB_ADDRESS_LIMIT);
    lock_acquire(&table_lock);
    if (length > peer->address_length) { /* an address only ever gains parts */
        peer->address = memcpy(reallocate(peer->address, length, 1), address, length);
        peer->address_length = length;
    }
    lock_release(&table_lock);
    return index;
}

static void host_name_in(const struct address *address, char name[static HOST_NAME_MAX + 1])
{
    size_t length = 0;
    const uint8_t *part = address_part(address, ADDRESS_HOST_NAME, &length);
    snprintf(name, HOST_NAME_MAX + 1, "%.*s", part ? (int)length : 0, part ? (char *)part : "");
}

void peer_host_name(int index, char name[static HOST_NAME_MAX + 1])
{
    struct address address;
    peer_fetch_address(index, &address);
    host_name_in(&address, name);
}

bool peer_is_local(int index)
{
    if (index < job.size)
        return job.host_count == 1 || job_host_of(index) == job_host_of(job.rank);
    char own[HOST_NAME_MAX + 1];
    char other[HOST_NAME_MAX + 1];
    peer_host_name(job.rank, own);
    peer_host_name(index, other);
    return strcmp(own, other) == 0;
}

void peer_secret(struct peer *peer, uint8_t secret[static JOB_SECRET_BYTES])
{
    struct address address;
    size_t length = JOB_SECRET_BYTES;
    const uint8_t *known = job.secret;
    if (peer->index >= job.size) {
        introduced_address(peer->index, &address);
        known = address_part(&address, ADDRESS_SECRET, &length);
    }
    if (known && length == JOB_SECRET_BYTES)
        memcpy(secret, known, JOB_SECRET_BYTES);
    else
        memset(secret, 0, JOB_SECRET_BYTES);
}

void peer_describe(struct peer *peer, char *text, size_t capacity)
{
    char host[HOST_NAME_MAX + 1];
    peer_host_name(peer->index, host);
    snprintf(text, capacity, "rank %d%s on %s", peer->name.rank,
             peer->index < job.size ? "" : " of another job", *host ? host : "an unknown host");
}

struct transport *peer_transport(struct peer *peer)
{
    /* Acquire: pairs with the release in transports_connect(). */
    struct transport *transport = atomic_load_explicit(&peer->transport, memory_order_acquire);
    if (LIKELY(transport))
        return transport;
    lock_acquire(&peer->lock);
    transport = peer_transport_locked(peer);
    lock_release(&peer->lock);
    return transport;
}
