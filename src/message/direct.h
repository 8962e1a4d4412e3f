/* The commonest sends and receives start here, inline in the bindings, since a call would cost as
 * much as their work. All of it runs solo; what it cannot do goes the general way. */
#pragma once

#include "message/receive.h"
#include "message/send.h"
#include "transport/shm/hotline.h"
#include "transport/shm/shm.h"

/* The longest payload whose record is one cache line. */
enum { ONE_LINE_PAYLOAD = CACHE_LINE - RECORD_WORD_BYTES - sizeof(struct envelope) };

ALWAYS_INLINE bool may_send_eagerly(const struct peer *peer, int64_t bytes)
{
    return peer->credit >= bytes + CREDIT_PER_MESSAGE && !peer->backlog[LANE_ORDERED].first;
}

ALWAYS_INLINE void write_envelope(char *content, int tag, const struct team *team)
{
    *(struct envelope *)content = (struct envelope){team->context, team->rank, tag};
}

ALWAYS_INLINE void publish_eager(char *content, int64_t bytes, uint8_t turn)
{
    record_publish(content, (struct record){.stowage = IN_RECORD,
                                            .turn = turn,
                                            .handler = HANDLER_EAGER,
                                            .header_length = sizeof(struct envelope),
                                            .length = bytes});
}

/* Publishes the message on the hotline if that is due, and at the ring's position, and moves on.
 * The ring is wiped now, while an answer is awaited, so that the next send need not do it. */
void publish_in_turn(struct peer *peer, char *content, int64_t bytes);

/* The peer, if the message is one line that its ring takes with no more ado. */
ALWAYS_INLINE struct peer *peer_for_one_line(int64_t bytes, const struct datatype *type, int rank,
                                             const struct team *team)
{
    if (UNLIKELY((uint64_t)bytes > ONE_LINE_PAYLOAD || rank < 0 || !type->contiguous))
        return NULL;
    struct peer *peer = peer_if_built(rank_map_index(&team->map, rank));
    return LIKELY(peer && peer->ring.position + CACHE_LINE < peer->ring.easy_limit &&
                  may_send_eagerly(peer, bytes))
               ? peer
               : NULL;
}

ALWAYS_INLINE bool sent_in_one_line(const void *buffer, int64_t count, const struct datatype *type,
                                    int rank, int tag, const struct team *team)
{
    if (UNLIKELY(!solo_try()))
        return false;
    int64_t bytes = count * type->size;
    struct peer *peer = peer_for_one_line(bytes, type, rank, team);
    if (UNLIKELY(!peer)) {
        solo_end();
        return false;
    }
    char *content = ring_content(&peer->ring);
    copy_tiny(content + sizeof(struct envelope), datatype_first_byte(type, buffer), bytes);
    write_envelope(content, tag, team);
    peer->credit -= bytes + CREDIT_PER_MESSAGE;
    if (LIKELY(hotline_is_quiet(peer))) {
        publish_eager(content, bytes, peer->turns.number);
        peer->ring.position += CACHE_LINE;
    } else {
        publish_in_turn(peer, content, bytes);
    }
    solo_end();
    sleeper_wake(peer->ring.reader);
    return true;
}

ALWAYS_INLINE int direct_send(const void *buffer, int64_t count, struct datatype *type, int rank,
                              int tag, struct team *team)
{
    return LIKELY(sent_in_one_line(buffer, count, type, rank, tag, team))
               ? MPI_SUCCESS
               : send_slowly(buffer, count, type, rank, tag, team);
}

ALWAYS_INLINE int direct_start_send(const void *buffer, int64_t count, struct datatype *type,
                                    int rank, int tag, struct team *team, struct request **request)
{
    *request = LIKELY(sent_in_one_line(buffer, count, type, rank, tag, team))
                   ? &request_born_complete
                   : send_start_slowly(buffer, count, type, rank, tag, team);
    return MPI_SUCCESS;
}

ALWAYS_INLINE bool is_counted(const struct object *owner)
{
    return owner && owner->destroy;
}

ALWAYS_INLINE bool try_to_post(void *buffer, int64_t count, const struct datatype *type, int rank,
                               int tag, const struct team *team, struct request **request)
{
    struct matcher *matcher = team->matcher;
    struct object *owner = team->owner;
    if (UNLIKELY(!type->contiguous || rank == MPI_PROC_NULL || queue_first(&matcher->messages) ||
                 !receive_pool.shards->free))
        return false;
    struct receive *receive = pool_take_from(receive_pool.shards, sizeof *receive);
    pooled_request_reset(&receive->request, &receive_kind, owner);
    if (is_counted(owner))
        solo_count_add(&owner->references, 1);
    receive->data = (struct data){datatype_first_byte(type, buffer), NULL, count * type->size};
    receive->team = team;
    receive->is_queued = true;
    receive->is_blocking = false;
    receive->entry.source = rank;
    receive->entry.tag = tag;
    queue_append(&matcher->receives, &receive->entry);
    *request = &receive->request;
    return true;
}

ALWAYS_INLINE int direct_start_receive(void *buffer, int64_t count, struct datatype *type, int rank,
                                       int tag, struct team *team, struct request **request)
{
    if (LIKELY(solo_try())) {
        bool posted = try_to_post(buffer, count, type, rank, tag, team, request);
        solo_end();
        if (LIKELY(posted))
            return MPI_SUCCESS;
    }
    *request = receive_start_slowly(buffer, count, type, rank, tag, team);
    return MPI_SUCCESS;
}
