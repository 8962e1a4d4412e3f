/* The nth send and the nth receive that two ranks make with one tag work out the same context, and
 * so have a channel that no other message can enter. The sender's first start announces the shape
 * of its partitions. Each of them then travels as one message, a piece, whose tag is its number. */
#include "message/partitioned.h"

#include "base/allocate.h"
#include "base/report.h"
#include "base/search_tree.h"
#include "message/context.h"
#include "message/failure.h"
#include "progress/breath.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>

enum { SHAPE_TAG = INT_MAX }; /* above every partition's number */

struct partitioning {
    int64_t partitions, bytes_each;
};

struct partition {
    struct partitioned *whole;
    char *staging;      /* for a piece that starts or ends inside one of the receiver's elements */
    atomic_bool marked; /* ready, or arrived, in this round */
};

struct partitioned {
    struct request request;
    struct team channel; /* opened only by the receiver */
    char *buffer;
    struct datatype *type;
    int rank, tag;
    struct partitioning own, sent;
    bool announced;
    struct partition
        *_Atomic pieces; /* one for each of the sender's partitions; NULL until known */
    _Atomic int64_t unfinished;
    atomic_int failure; /* of a piece. It lasts, since the two sides are then out of step */
};

struct pairing {
    uint64_t key, count;
};

static struct lock pairings_lock;

static int compare_pairings(const void *left, const void *right)
{
    uint64_t a = ((const struct pairing *)left)->key;
    uint64_t b = ((const struct pairing *)right)->key;
    return (a > b) - (a < b);
}

static uint64_t count_pairing(struct pairings *pairings, bool sending, int rank, int tag)
{
    struct pairing *fresh = allocate(1, sizeof *fresh);
    fresh->key = (uint64_t)sending << 63 | (uint64_t)rank << 32 | (uint64_t)tag;
    lock_acquire(&pairings_lock);
    struct pairing *pairing = tree_insert(fresh, &pairings->tree, compare_pairings);
    uint64_t count = pairing->count++;
    lock_release(&pairings_lock);
    return count;
}

void pairings_clear(struct pairings *pairings)
{
    tdestroy(pairings->tree, free);
    pairings->tree = NULL;
}

static uint64_t channel_context(const struct team *team, struct pairings *pairings, bool sending,
                                int rank, int tag)
{
    uint64_t ends = sending ? rank_pair(team->rank, rank) : rank_pair(rank, team->rank);
    uint64_t context = context_derive(team->context, CONTEXT_PARTITIONS, ends);
    context = context_derive(context, CONTEXT_TAG, (uint64_t)tag);
    return context_derive(context, CONTEXT_USE, count_pairing(pairings, sending, rank, tag));
}

static int64_t total_bytes(struct partitioning shape)
{
    return shape.partitions * shape.bytes_each;
}

/* Of the element that starts at a byte of the packed form. The buffer may be MPI_BOTTOM. */
static char *address_of(const struct partitioned *whole, int64_t offset)
{
    int64_t element = offset ? offset / whole->type->size : 0;
    return (char *)((uintptr_t)whole->buffer + (uintptr_t)(element * whole->type->extent));
}

static int64_t elements_in(const struct partitioned *whole, int64_t bytes)
{
    return bytes ? bytes / whole->type->size : 0;
}

static void make_pieces(struct partitioned *whole)
{
    struct partition *pieces = allocate((size_t)whole->sent.partitions + 1, sizeof *pieces);
    for (int64_t i = 0; i < whole->sent.partitions; i++)
        pieces[i].whole = whole;
    whole->pieces = pieces;
}

/* The round also counts as unfinished until its starter calls finish_one(). */
static void begin_round(struct partitioned *whole)
{
    struct partition *pieces = whole->pieces;
    for (int64_t i = 0; i < whole->sent.partitions; i++)
        atomic_store_explicit(&pieces[i].marked, false, memory_order_relaxed);
    whole->unfinished = whole->sent.partitions + 1;
}

static void finish_one(struct partitioned *whole)
{
    if (atomic_fetch_sub(&whole->unfinished, 1) == 1)
        request_complete(&whole->request);
}

static void when_complete(struct request *request, request_watcher *watcher, void *context)
{
    if (!request_watch(request, watcher, context))
        watcher(request, context);
}

/* False if it has failed. */
static bool finish_message(struct partitioned *whole, struct request *message)
{
    int error = request_finish(&message, NULL);
    if (LIKELY(!error_is_failure(error)))
        return true;
    object_release(request_take_failed_owner());
    whole->failure = error;
    return false;
}

static int report_failure(struct request *request)
{
    const struct partitioned *whole = (struct partitioned *)request;
    return whole->failure ? whole->failure : team_failure(&whole->channel);
}

static void message_has_left(struct request *send, void *whole)
{
    finish_message(whole, send);
    finish_one(whole);
}

static void send_on_channel(struct partitioned *whole, const void *buffer, int64_t count,
                            struct datatype *type, int tag)
{
    struct request *send = NULL;
    message_start_send(buffer, count, type, whole->rank, tag, &whole->channel, &send);
    when_complete(send, message_has_left, whole);
}

static int start_sending(struct request *request)
{
    struct partitioned *whole = (struct partitioned *)request;
    begin_round(whole);
    if (whole->announced) {
        finish_one(whole);
    } else {
        whole->announced = true;
        send_on_channel(whole, &whole->sent, sizeof whole->sent,
                        datatype_predefined(NUMBER_MPI_BYTE), SHAPE_TAG);
    }
    return MPI_SUCCESS;
}

/* The bytes of a piece that the receive buffer has room for. */
static int64_t bytes_kept(const struct partitioned *whole, int64_t offset)
{
    return larger(0, smaller(whole->sent.bytes_each, total_bytes(whole->own) - offset));
}

static void piece_has_arrived(struct request *receive, void *context)
{
    struct partition *piece = context;
    struct partitioned *whole = piece->whole;
    bool has_come = finish_message(whole, receive);
    if (piece->staging) {
        int64_t offset = (piece - whole->pieces) * whole->sent.bytes_each;
        datatype_unpack(whole->type, whole->buffer, offset, piece->staging,
                        bytes_kept(whole, offset));
        free(piece->staging);
        piece->staging = NULL;
    }
    piece->marked = has_come;
    finish_one(whole);
}

static void receive_piece(struct partitioned *whole, int number)
{
    struct partition *piece = &whole->pieces[number];
    int64_t bytes = whole->sent.bytes_each;
    int64_t offset = number * bytes;
    struct request *receive = NULL;
    if (bytes_kept(whole, offset) == bytes && (!bytes || bytes % whole->type->size == 0)) {
        message_start_receive(address_of(whole, offset), elements_in(whole, bytes), whole->type,
                              whole->rank, number, &whole->channel, &receive);
    } else {
        piece->staging = allocate_bytes((size_t)bytes);
        message_start_receive(piece->staging, bytes, datatype_predefined(NUMBER_MPI_BYTE),
                              whole->rank, number, &whole->channel, &receive);
    }
    when_complete(receive, piece_has_arrived, piece);
}

static void receive_pieces(struct partitioned *whole)
{
    status_set(&whole->request.status, whole->rank, whole->tag,
               smaller(total_bytes(whole->sent), total_bytes(whole->own)));
    begin_round(whole);
    for (int number = 0; number < whole->sent.partitions; number++)
        receive_piece(whole, number);
    finish_one(whole);
}

static void shape_has_arrived(struct request *receive, void *whole)
{
    if (!finish_message(whole, receive)) {
        request_complete(whole);
        return;
    }
    make_pieces(whole);
    receive_pieces(whole);
}

static int start_receiving(struct request *request)
{
    struct partitioned *whole = (struct partitioned *)request;
    if (whole->rank == MPI_PROC_NULL) {
        status_set(&request->status, MPI_PROC_NULL, MPI_ANY_TAG, 0);
        request_complete(request);
    } else if (whole->pieces) {
        receive_pieces(whole);
    } else {
        struct request *receive = NULL;
        message_start_receive(&whole->sent, sizeof whole->sent,
                              datatype_predefined(NUMBER_MPI_BYTE), whole->rank, SHAPE_TAG,
                              &whole->channel, &receive);
        when_complete(receive, shape_has_arrived, whole);
    }
    return MPI_SUCCESS;
}

static int check_sizes(struct request *request)
{
    struct partitioned *whole = (struct partitioned *)request;
    if (whole->failure || !whole->pieces) /* or the sender's shape is not known */
        return whole->failure;
    int64_t sent = total_bytes(whole->sent), expected = total_bytes(whole->own);
    if (sent == expected)
        return MPI_SUCCESS;
    return FAIL(sent > expected ? MPI_ERR_TRUNCATE : MPI_ERR_COUNT,
                "rank %d sent partitions of %" PRId64 " bytes in all with tag %d, but the receive "
                "buffer holds %" PRId64 "; both sides must give the same total",
                whole->rank, sent, whole->tag, expected);
}

static int free_send(struct request *request)
{
    struct partitioned *whole = (struct partitioned *)request;
    object_release(whole->type);
    free(whole->pieces);
    return request_destroy(request);
}

static int free_receive(struct request *request)
{
    struct partitioned *whole = (struct partitioned *)request;
    if (whole->rank != MPI_PROC_NULL)
        team_close(&whole->channel);
    return free_send(request);
}

static const struct request_kind send_kind = {
    .free = free_send,
    .start = start_sending,
    .query = report_failure,
    .must_finish = true,
};

static const struct request_kind receive_kind = {
    .free = free_receive,
    .start = start_receiving,
    .query = check_sizes,
    .must_finish = true,
};

static int create(const struct request_kind *kind, const void *buffer, int partitions,
                  int64_t count, struct datatype *type, int rank, int tag, struct team *team,
                  struct partitioned **created)
{
    int64_t bytes_each = 0;
    int64_t bytes = 0;
    if (partitions < 0)
        return FAIL(MPI_ERR_ARG, "partitions is %d; it must not be negative", partitions);
    if (rank == MPI_ANY_SOURCE)
        return FAIL(MPI_ERR_RANK, "source is MPI_ANY_SOURCE; a partitioned receive must name one");
    if (tag == MPI_ANY_TAG)
        return FAIL(MPI_ERR_TAG, "tag is MPI_ANY_TAG; a partitioned receive must name one");
    if (__builtin_mul_overflow(count, type->size, &bytes_each) ||
        __builtin_mul_overflow(bytes_each, partitions, &bytes))
        return FAIL(MPI_ERR_COUNT, "%d partitions of %" PRId64 " elements pass 2^63 bytes",
                    partitions, count);
    struct partitioned *whole = request_create(sizeof *whole, kind, team->owner);
    whole->buffer = (char *)buffer;
    whole->type = type;
    whole->rank = rank;
    whole->tag = tag;
    whole->own = (struct partitioning){partitions, bytes_each};
    object_retain(type);
    *created = whole;
    return MPI_SUCCESS;
}

int partitioned_send_init(const void *buffer, int partitions, int64_t count, struct datatype *type,
                          int rank, int tag, struct team *team, struct pairings *pairings,
                          struct request **request)
{
    struct partitioned *whole = NULL;
    int error = create(&send_kind, buffer, partitions, count, type, rank, tag, team, &whole);
    if (error)
        return error;
    whole->channel = (struct team){.rank = team->rank, .map = team->map, .owner = team->owner};
    if (rank != MPI_PROC_NULL)
        whole->channel.context = channel_context(team, pairings, true, rank, tag);
    whole->sent = whole->own;
    make_pieces(whole);
    *request = &whole->request;
    return MPI_SUCCESS;
}

int partitioned_receive_init(void *buffer, int partitions, int64_t count, struct datatype *type,
                             int rank, int tag, struct team *team, struct pairings *pairings,
                             struct request **request)
{
    struct partitioned *whole = NULL;
    int error = create(&receive_kind, buffer, partitions, count, type, rank, tag, team, &whole);
    if (error)
        return error;
    if (rank != MPI_PROC_NULL)
        team_open(&whole->channel, channel_context(team, pairings, false, rank, tag), team->rank,
                  &team->map, team->owner);
    *request = &whole->request;
    return MPI_SUCCESS;
}

static int check_partition(const struct partitioned *whole, int partition)
{
    if (partition < 0 || partition >= whole->own.partitions)
        return FAIL(MPI_ERR_ARG, "partition is %d, but the request has %" PRId64 " partitions",
                    partition, whole->own.partitions);
    return MPI_SUCCESS;
}

static int check_started_send(const struct request *request)
{
    if (!request || request->kind != &send_kind)
        return FAIL(MPI_ERR_REQUEST, "request does not come from MPI_Psend_init");
    if (request->state == REQUEST_INACTIVE)
        return FAIL(MPI_ERR_REQUEST, "request is not active; call MPI_Start first");
    return MPI_SUCCESS;
}

int partitioned_ready(int partition, struct request *request)
{
    struct partitioned *whole = (struct partitioned *)request;
    int error = check_started_send(request);
    if (error || (error = check_partition(whole, partition)))
        return error;
    if (atomic_exchange(&whole->pieces[partition].marked, true))
        return FAIL(MPI_ERR_ARG, "partition %d was already marked ready since MPI_Start",
                    partition);
    int64_t bytes = whole->own.bytes_each;
    send_on_channel(whole, address_of(whole, partition * bytes), elements_in(whole, bytes),
                    whole->type, partition);
    progress_breathe();
    return MPI_SUCCESS;
}

int partitioned_ready_range(int first, int last, struct request *request)
{
    struct partitioned *whole = (struct partitioned *)request;
    int error = check_started_send(request);
    if (error || (error = check_partition(whole, first)) || (error = check_partition(whole, last)))
        return error;
    if (first > last)
        return FAIL(MPI_ERR_ARG, "partition_low is %d, above partition_high, which is %d", first,
                    last);
    for (int partition = first; partition <= last && !error; partition++)
        error = partitioned_ready(partition, request);
    return error;
}

int partitioned_ready_list(int length, const int *partitions, struct request *request)
{
    if (length < 0)
        return FAIL(MPI_ERR_ARG, "length is %d; it must not be negative", length);
    int error = check_started_send(request);
    for (int i = 0; i < length && !error; i++)
        error = check_partition((struct partitioned *)request, partitions[i]);
    for (int i = 0; i < length && !error; i++)
        error = partitioned_ready(partitions[i], request);
    return error;
}

static bool has_arrived(const struct partitioned *whole, int partition)
{
    const struct partition *pieces = whole->pieces;
    if (request_is_complete(&whole->request))
        return true;
    if (!pieces)
        return false;
    int64_t start = partition * whole->own.bytes_each;
    int64_t end = smaller(start + whole->own.bytes_each, total_bytes(whole->sent));
    if (start >= end) /* with no bytes to wait for, it follows the piece in the same place */
        return whole->sent.partitions &&
               pieces[partition * whole->sent.partitions / whole->own.partitions].marked;
    for (int64_t i = start / whole->sent.bytes_each; i * whole->sent.bytes_each < end; i++)
        if (!pieces[i].marked)
            return false;
    return true;
}

int partitioned_arrived(struct request *request, int partition, int *flag)
{
    struct partitioned *whole = (struct partitioned *)request;
    if (request && request->kind != &receive_kind)
        return FAIL(MPI_ERR_REQUEST, "request does not come from MPI_Precv_init");
    int error = request ? check_partition(whole, partition) : MPI_SUCCESS;
    if (error)
        return error;
    *flag = !request || request->state == REQUEST_INACTIVE || has_arrived(whole, partition);
    if (*flag) {
        progress_breathe();
    } else {
        progress_poll_politely();
        *flag = has_arrived(whole, partition);
    }
    error = request && request->state != REQUEST_INACTIVE ? check_sizes(request) : MPI_SUCCESS;
    *flag = *flag && !error;
    return error;
}
