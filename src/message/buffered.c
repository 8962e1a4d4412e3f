/* Each message is packed into a block of the attached memory and sent from there. Blocks are
 * returned by deferred work, so attachments are guarded by progress_hold(). */
#include "message/buffered.h"

#include "base/allocate.h"
#include "base/report.h"
#include "device/device.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    PROMISED_OVERHEAD = 96, /* the least MPI_BSEND_OVERHEAD of any ABI */
    POLLS_FOR_ROOM = 1000,
};

struct attachment {
    char *memory, *given; /* the host stands in for memory on a device, since blocks have headers */
    int64_t size;
    struct list blocks; /* by address, unless the memory is automatic */
    struct buffered_send
        *newest;          /* the next block goes after this one if it can; NULL for the start */
    int64_t held, placed; /* blocks now, and ever */
    struct list flushes;
};

struct buffered_send {
    struct link link;
    struct attachment *attachment;
    int64_t serial, bytes;
    char payload[];
};

_Static_assert(sizeof(struct buffered_send) + _Alignof(struct buffered_send) <= PROMISED_OVERHEAD,
               "a block must fit what MPI_BSEND_OVERHEAD promises");

struct flush {
    struct request request;
    struct link link;
    int64_t before, remaining; /* it waits for the blocks with a serial below `before` */
};

struct persistent_send {
    struct request request;
    const void *data;
    int64_t count;
    struct datatype *type;
    int rank, tag;
    struct team *team;
    struct send_buffer *through;
};

struct send_buffer process_send_buffer;

static bool is_automatic(const struct attachment *attachment)
{
    return attachment->memory == MPI_BUFFER_AUTOMATIC;
}

/* Places a block in the gap after `previous`, or in the first gap for NULL, if it fits. */
static struct buffered_send *place_after(struct attachment *attachment,
                                         struct buffered_send *previous, int64_t bytes)
{
    struct link **forward = previous ? &previous->link.next : &attachment->blocks.first;
    struct link *next = *forward;
    char *start = previous ? previous->payload + previous->bytes : attachment->memory;
    char *end = next ? (char *)next : attachment->memory + attachment->size;
    int64_t padding = (int64_t)(-(uintptr_t)start % _Alignof(struct buffered_send));
    if (end - start - padding - (int64_t)sizeof(struct buffered_send) < bytes)
        return NULL;
    struct buffered_send *block = (struct buffered_send *)(start + padding);
    block->link = (struct link){.next = next, .previous = (struct link *)previous};
    *forward = &block->link;
    *(next ? &next->previous : &attachment->blocks.last) = &block->link;
    return block;
}

/* Goes round the memory as the standard's model does, but also uses the gaps that messages leave
 * when they finish out of order. */
static struct buffered_send *place_in_memory(struct attachment *attachment, int64_t bytes)
{
    struct buffered_send *block = place_after(attachment, attachment->newest, bytes);
    if (!block)
        block = place_after(attachment, NULL, bytes);
    for (struct link *link = attachment->blocks.first; link && !block; link = link->next)
        block = place_after(attachment, (struct buffered_send *)link, bytes);
    return block;
}

static struct buffered_send *place_on_heap(struct attachment *attachment, int64_t bytes)
{
    struct buffered_send *block = malloc(sizeof *block + (size_t)bytes);
    if (block)
        list_append(&attachment->blocks, &block->link);
    return block;
}

static int explain_lack_of_room(const struct attachment *attachment, int64_t bytes)
{
    if (!attachment)
        return FAIL(MPI_ERR_BUFFER,
                    "no buffer is attached for a message of %" PRId64
                    " bytes; call MPI_Buffer_attach first",
                    bytes);
    if (is_automatic(attachment))
        return FAIL(MPI_ERR_NO_MEM, "there is no memory to buffer a message of %" PRId64 " bytes",
                    bytes);
    return FAIL(MPI_ERR_BUFFER,
                "the attached buffer of %" PRId64 " bytes, which holds %" PRId64
                " unsent messages, has no room for %" PRId64 " more bytes and MPI_BSEND_OVERHEAD; "
                "attach a larger one, or MPI_BUFFER_AUTOMATIC",
                attachment->size, attachment->held, bytes);
}

static struct attachment *attachment_in_force(const struct send_buffer *buffer)
{
    while (buffer && !buffer->attachment)
        buffer = buffer->outer;
    return buffer ? buffer->attachment : process_send_buffer.attachment;
}

static int take_block(struct send_buffer *through, int64_t bytes, struct buffered_send **taken)
{
    progress_hold();
    struct attachment *attachment = attachment_in_force(through);
    struct buffered_send *block = NULL;
    if (attachment)
        block = (is_automatic(attachment) ? place_on_heap : place_in_memory)(attachment, bytes);
    if (block) {
        block->attachment = attachment;
        block->serial = attachment->placed++;
        block->bytes = bytes;
        attachment->newest = block;
        attachment->held++;
    }
    int error = block ? MPI_SUCCESS : explain_lack_of_room(attachment, bytes);
    progress_release();
    *taken = block;
    return error;
}

static void return_block(struct buffered_send *block)
{
    progress_hold();
    struct attachment *attachment = block->attachment;
    int64_t serial = block->serial;
    if (attachment->newest == block)
        attachment->newest = (struct buffered_send *)block->link.previous;
    list_remove(&attachment->blocks, &block->link);
    attachment->held--;
    if (is_automatic(attachment))
        free(block);
    for (struct link *link = attachment->flushes.first, *next; link; link = next) {
        struct flush *flush = CONTAINER_OF(link, struct flush, link);
        next = link->next;
        if (serial < flush->before && --flush->remaining == 0) {
            list_remove(&attachment->flushes, link);
            request_complete(&flush->request);
        }
    }
    progress_release();
}

int send_buffer_admits(struct send_buffer *through, int64_t bytes)
{
    struct buffered_send *block = NULL;
    int error = take_block(through, bytes, &block);
    if (!error)
        return_block(block);
    return error;
}

static void block_has_left(struct request *send, void *block)
{
    request_finish(&send, NULL);
    return_block(block);
}

int buffered_send(const void *data, int64_t count, struct datatype *type, int rank, int tag,
                  struct team *team, struct send_buffer *through)
{
    if (rank == MPI_PROC_NULL)
        return MPI_SUCCESS;
    int64_t bytes = count * type->size;
    struct buffered_send *block = NULL;
    progress_breathe();
    int error = take_block(through, bytes, &block);
    for (int polls = 0; error && polls < POLLS_FOR_ROOM && progress_poll(); polls++) {
        failure_take_explanation();
        error = take_block(through, bytes, &block);
    }
    if (error)
        return error;
    datatype_pack(type, data, 0, block->payload, bytes);
    struct request *send = NULL;
    error = message_start_send(block->payload, bytes, datatype_predefined(NUMBER_MPI_BYTE), rank,
                               tag, team, &send);
    if (error)
        return_block(block);
    else if (!request_watch(send, block_has_left, block))
        block_has_left(send, block);
    return error;
}

int buffered_start_send(const void *data, int64_t count, struct datatype *type, int rank, int tag,
                        struct team *team, struct send_buffer *through, struct request **request)
{
    int error = buffered_send(data, count, type, rank, tag, team, through);
    *request = error ? NULL : &request_born_complete;
    return error;
}

static int start_persistent(struct request *request)
{
    struct persistent_send *send = (struct persistent_send *)request;
    int error = buffered_send(send->data, send->count, send->type, send->rank, send->tag,
                              send->team, send->through);
    request_complete(request);
    return error;
}

static int free_persistent(struct request *request)
{
    object_release(((struct persistent_send *)request)->type);
    return request_destroy(request);
}

int buffered_send_init(const void *data, int64_t count, struct datatype *type, int rank, int tag,
                       struct team *team, struct send_buffer *through, struct request **request)
{
    static const struct request_kind kind = {.free = free_persistent, .start = start_persistent};
    struct persistent_send *send = request_create(sizeof *send, &kind, team->owner);
    send->data = data;
    send->count = count;
    send->type = type;
    send->rank = rank;
    send->tag = tag;
    send->team = team;
    send->through = through;
    object_retain(type);
    *request = &send->request;
    return MPI_SUCCESS;
}

static struct request *start_flush(struct attachment *attachment, void *owner)
{
    static const struct request_kind kind = {.free = request_destroy};
    if (!attachment || !attachment->held)
        return &request_born_complete;
    struct flush *flush = request_create(sizeof *flush, &kind, owner);
    flush->before = attachment->placed;
    flush->remaining = attachment->held;
    list_append(&attachment->flushes, &flush->link);
    return &flush->request;
}

int send_buffer_start_flush(struct send_buffer *buffer, void *owner, struct request **request)
{
    progress_hold();
    *request = start_flush(buffer->attachment, owner);
    progress_release();
    return MPI_SUCCESS;
}

int send_buffer_flush(struct send_buffer *buffer)
{
    struct request *flush = NULL;
    send_buffer_start_flush(buffer, NULL, &flush);
    return request_wait(&flush, NULL);
}

int send_buffer_attach(struct send_buffer *buffer, void *memory, int64_t size)
{
    if (memory == MPI_BUFFER_AUTOMATIC)
        size = 0;
    if (size < 0)
        return FAIL(MPI_ERR_ARG, "size is %" PRId64 "; it must not be negative", size);
    if (!memory && size > 0)
        return FAIL(MPI_ERR_BUFFER, "buffer is NULL, but size is %" PRId64, size);
    void *usable = size && is_on_device(memory) ? malloc((size_t)size) : memory;
    if (size && !usable)
        return FAIL(MPI_ERR_NO_MEM,
                    "buffer is on a GPU, and the host has no %" PRId64 " bytes to use in its place",
                    size);
    progress_hold();
    bool vacant = !buffer->attachment;
    if (vacant) {
        buffer->attachment = allocate(1, sizeof *buffer->attachment);
        *buffer->attachment = (struct attachment){.memory = usable, .given = memory, .size = size};
    } else if (usable != memory) {
        free(usable);
    }
    progress_release();
    return vacant ? MPI_SUCCESS
                  : FAIL(MPI_ERR_BUFFER, "a buffer is already attached; detach that one first");
}

int send_buffer_detach(struct send_buffer *buffer, void **memory, int64_t *size)
{
    progress_hold();
    struct attachment *attachment = buffer->attachment;
    buffer->attachment = NULL;
    struct request *flush = start_flush(attachment, NULL);
    progress_release();
    int error = request_wait(&flush, NULL);
    *memory = attachment ? attachment->given : NULL;
    *size = attachment ? attachment->size : 0;
    progress_hold(); /* the last block's return may still be looking at the attachment */
    if (attachment && attachment->memory != attachment->given)
        free(attachment->memory);
    free(attachment);
    progress_release();
    return error;
}

void send_buffer_close(struct send_buffer *buffer)
{
    void *memory = NULL;
    int64_t size = 0;
    if (buffer->attachment)
        send_buffer_detach(buffer, &memory, &size);
}
