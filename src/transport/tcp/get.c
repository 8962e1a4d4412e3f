/* Gets. A region is only an entry in a table: its owner answers a get by writing straight from that
 * memory, and the asker reads straight into its own. */
#include "transport/tcp/route.h"

#include "base/allocate.h"

#include <stdlib.h>

enum { KEY_SLOT, KEY_SERIAL, KEY_TRANSPORT = 5 };

struct exposed_region {
    const uint8_t *base;
    size_t length;
    uint64_t serial; /* 0 while it is free */
    size_t next_free;
};

/* Under tcp.mutex. */
static struct {
    struct exposed_region *entries;
    size_t count, first_free; /* which is `count` if none is */
    uint64_t serial;
} table;

/* What a transfer's scratch holds. */
struct __attribute__((may_alias)) awaited {
    struct link link;
    uint64_t number, left;
};

static struct awaited *awaited_of(struct transfer *transfer)
{
    _Static_assert(sizeof(struct awaited) <= sizeof transfer->scratch, "it must fit");
    return (struct awaited *)transfer->scratch;
}

static void grow_table(void)
{
    size_t count = larger(16, 2 * table.count);
    table.entries = reallocate(table.entries, count, sizeof *table.entries);
    for (; table.count < count; table.count++)
        table.entries[table.count] = (struct exposed_region){.next_free = table.count + 1};
}

bool tcp_register(void *base, size_t length, unsigned access, struct region *region)
{
    *region = (struct region){.key.address = (uintptr_t)base, .beats_copying = true};
    if (!(access & ACCESS_REMOTE_READ))
        return true;
    pthread_mutex_lock(&tcp.mutex);
    if (table.first_free == table.count)
        grow_table();
    size_t slot = table.first_free;
    table.first_free = table.entries[slot].next_free;
    table.entries[slot] =
        (struct exposed_region){.base = base, .length = length, .serial = ++table.serial};
    region->key.words[KEY_SLOT] = slot;
    region->key.words[KEY_SERIAL] = table.serial;
    region->key.words[KEY_TRANSPORT] = tcp_transport.number;
    pthread_mutex_unlock(&tcp.mutex);
    return true;
}

void tcp_deregister(struct region *region)
{
    if (!region->key.words[KEY_SERIAL])
        return;
    size_t slot = region->key.words[KEY_SLOT];
    pthread_mutex_lock(&tcp.mutex);
    table.entries[slot] = (struct exposed_region){.next_free = table.first_free};
    table.first_free = slot;
    pthread_mutex_unlock(&tcp.mutex);
}

/* NULL unless a region holds all those bytes. */
static const uint8_t *locate(uint64_t slot, uint64_t serial, uint64_t offset, uint64_t length)
{
    pthread_mutex_lock(&tcp.mutex);
    struct exposed_region entry =
        slot < table.count ? table.entries[slot] : (struct exposed_region){0};
    pthread_mutex_unlock(&tcp.mutex);
    bool holds = serial && entry.serial == serial && offset <= entry.length &&
                 length <= entry.length - offset;
    return holds ? entry.base + offset : NULL;
}

enum outcome tcp_get(struct transfer *transfer)
{
    const uint64_t *key = transfer->key->words;
    if (key[KEY_TRANSPORT] != tcp_transport.number)
        return OUTCOME_FAILED;
    if (!transfer->length)
        return OUTCOME_DONE;
    struct route *route = transfer->peer->link;
    if (route->is_dropped)
        return OUTCOME_FAILED;
    struct awaited *awaited = awaited_of(transfer);
    pthread_mutex_lock(&route->mutex);
    awaited->number = ++route->get_count;
    awaited->left = transfer->length;
    list_append(&route->gets, &awaited->link);
    route->gets_awaited++;
    uint64_t words[GET_WORDS] = {awaited->number, key[KEY_SLOT], key[KEY_SERIAL], transfer->offset,
                                 transfer->length};
    output_words(route, FRAME_GET, words, GET_WORDS);
    pthread_mutex_unlock(&route->mutex);
    return OUTCOME_POSTED;
}

void get_serve(struct route *route, const uint64_t words[static GET_WORDS])
{
    uint64_t number = words[0], length = words[4];
    const uint8_t *bytes = length ? locate(words[1], words[2], words[3], length) : NULL;
    pthread_mutex_lock(&route->mutex);
    if (bytes) {
        struct served_get *stream = allocate_bytes(sizeof *stream);
        *stream = (struct served_get){.number = number, .length = length, .bytes = bytes};
        list_append(&route->streams, &stream->link);
        output_flush(route);
    } else {
        output_words(route, FRAME_REFUSAL, &number, 1);
    }
    pthread_mutex_unlock(&route->mutex);
}

struct transfer *get_find(struct route *route, uint64_t number)
{
    pthread_mutex_lock(&route->mutex);
    struct link *link = route->gets.first;
    while (link && ((struct awaited *)link)->number != number)
        link = link->next;
    pthread_mutex_unlock(&route->mutex);
    return link ? CONTAINER_OF(link, struct transfer, scratch) : NULL;
}

bool get_has_room(struct transfer *transfer, uint64_t offset, size_t length)
{
    return length <= awaited_of(transfer)->left && offset <= transfer->length - length;
}

void get_advance(struct route *route, struct transfer *transfer, size_t length)
{
    if (!(awaited_of(transfer)->left -= length))
        get_finish(route, transfer, true);
}

void get_finish(struct route *route, struct transfer *transfer, bool succeeded)
{
    pthread_mutex_lock(&route->mutex);
    list_remove(&route->gets, &awaited_of(transfer)->link);
    route->gets_awaited--;
    pthread_mutex_unlock(&route->mutex);
    if (!tcp.closing)
        transfer->finished(transfer, succeeded);
}

void gets_abort(struct route *route)
{
    while (route->gets.first)
        get_finish(route, CONTAINER_OF(route->gets.first, struct transfer, scratch), false);
}

void gets_close(void)
{
    free(table.entries);
    memset(&table, 0, sizeof table);
}
