/* A process's segment, and its view of a peer's.
 *
 * A segment holds the queues that its owner reads, and the spool and shuttles that it sends long
 * payloads in. It has one inbox and a fixed number of fast boxes, which senders hold while they
 * are busy (allotment.h). So neither memory nor polling grows with the job, and only pages in
 * use are ever touched. */
#pragma once

#include "memory/segment.h"
#include "transport/shm/inbox.h"
#include "transport/shm/shm.h"

enum {
    PAGE_BYTES = 4096,
    SHM_WHOLE_PAYLOAD =
        32 << 10, /* with such a `least`, send may answer RETRY while others compute */
    CHUNK_COUNT = 32,
    CHUNK_BYTES = 64 << 10,
    SHUTTLE_COUNT = 64,
    FASTBOX_LIMIT = 64,
    ADDED_FASTBOX_LIMIT = 32,
};

/* Where a record's payload is if it is longer than AM_SURE_PAYLOAD. */
enum { IN_SPOOL = PAYLOAD_INLINE + 1, IN_SENDERS_SHUTTLE, IN_READERS_SHUTTLE };

/* The handlers of inbox records that say where their sender's later records are. */
enum shm_notice { HANDLER_MOVED_TO_FASTBOX = HANDLER_COUNT, HANDLER_LEFT_FASTBOX };

struct shm_header {
    _Alignas(APART) struct sleeper sleeper;

    _Alignas(APART) uint32_t queue_bytes;
    uint32_t fastbox_count;
    uint32_t busy_limit; /* of senders with a fast box; the rest stand in for those of idle ones */
    atomic_uint idle_fastboxes, added_fastboxes;
    bool is_guarded;        /* see survival.h */
    int32_t process;        /* as process_vm_readv() wants it */
    uint64_t owner_address; /* of this header in the owner, for a peer to try that call on */
    uint64_t token;         /* what it must then read */
    _Atomic uint64_t fastboxes_claimed; /* a bit for each */
    atomic_bool unreadable;             /* a peer has been denied that call */
    atomic_bool has_left;               /* its owner has finished with MPI, and may end */

    struct inbox_claims inbox_claims;
    _Alignas(PAGE_BYTES) struct {
        _Alignas(APART) atomic_uint returned; /* payloads that readers have finished with */
    } chunks[CHUNK_COUNT];
};

/* What a record in an inbox starts with. */
struct sender_record {
    struct peer_name name;
    struct segment_name segment;
};

struct shm_link {
    struct shm_link *next;
    struct peer *peer;
    struct segment_name name;
    struct shm_header *_Atomic header; /* NULL until mapped */
    atomic_bool readable;              /* by process_vm_readv() */
    atomic_bool maps_us;               /* the peer has this process's segment */

    int process_descriptor;  /* plus one, while its end is watched for; under the polling lock */
    uint64_t read_at_review; /* of the peer's fast box, under the polling lock */
    int remoteness;          /* under the spool's lock */

    /* Under the peer's lock. */
    struct fastbox_writer fastbox, inbox;
    unsigned inbox_records;
    uint64_t written_at_tidying; /* the fast box's position */
    struct shuttles *shuttles;   /* NULL until the peer has sent a long payload */
    uint32_t borrowed_chunks;    /* a bit for each that it has ever borrowed from */
    enum { PEER_LIVES, PEER_HAS_LEFT, PEER_IS_LOST } fate;
    int claimed_fastbox; /* plus one, while the move to it has yet to be announced */
};

INTERNAL struct segment shm_segment;

/* Links are only ever added, at the front. */
INTERNAL struct shm_link *_Atomic shm_links;

static inline struct shm_header *own_header(void)
{
    return shm_segment.base;
}

static inline size_t queue_stride(size_t queue_bytes)
{
    return round_up(sizeof(struct fastbox) + queue_bytes + queue_bytes / RECORDS_PER_QUEUE,
                    PAGE_BYTES);
}

static inline size_t spool_offset(void)
{
    return round_up(sizeof(struct shm_header), PAGE_BYTES);
}

static inline char *spool_of(struct shm_header *header)
{
    return (char *)header + spool_offset();
}

static inline size_t shuttle_offset(unsigned shuttle)
{
    return spool_offset() + (size_t)CHUNK_COUNT * CHUNK_BYTES + (size_t)shuttle * SHM_WHOLE_PAYLOAD;
}

/* Queue 0 is the inbox. The fast boxes follow, and then those that are added for threads. */
static inline size_t queue_offset(size_t queue_bytes, unsigned queue)
{
    return shuttle_offset(SHUTTLE_COUNT) + queue * queue_stride(queue_bytes);
}

static inline struct fastbox *queue_at(struct shm_header *header, unsigned queue)
{
    return (struct fastbox *)((char *)header + queue_offset(header->queue_bytes, queue));
}

static inline size_t segment_bytes(size_t queue_bytes, unsigned fastbox_count)
{
    return queue_offset(queue_bytes, 1 + fastbox_count + ADDED_FASTBOX_LIMIT);
}

/* The peer's link, made if it has none. */
struct shm_link *shm_link_to(struct peer *peer, const struct segment_name *name);

/* Maps the segment if need be. NULL, with errno set, if that fails. */
struct shm_header *shm_map(struct shm_link *link);

/* Acquire: pairs with the release in shm_link_to(). */
static inline struct shm_link *shm_link_of(struct peer *peer)
{
    return atomic_load_explicit(&peer->local_link, memory_order_acquire);
}

enum outcome shm_send(struct peer *peer, struct active_message *am);

/* Writes one word to the peer's inbox, under its lock. False if there is no room. */
bool shm_notify(struct shm_link *link, enum shm_notice notice, uint64_t word);

void shm_start_reading(void);
bool shm_poll(void);
bool shm_is_quiet(void);
void shm_read_fastbox(struct peer *peer, int queue, struct fastbox_reader *reader);

/* For a peer that has ended: frees its fast box, or answers false if records of its may be unread.
 */
bool shm_stop_reading(struct peer *peer);

bool shm_take_leave(void);
void shm_tidy(bool thoroughly);

bool shm_prefers_get(size_t length, size_t exchanged);
bool shm_probe_reading(struct shm_header *header);
bool shm_register(void *base, size_t length, unsigned access, struct region *region);
void shm_deregister(struct region *region);
enum outcome shm_get(struct transfer *transfer);
const char *shm_describe(void);
