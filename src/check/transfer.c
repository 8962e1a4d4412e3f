/* Checked sends and receives. Each message starts with a label that tells its type signature and
 * where it was sent, so the label meets whichever receive the message does. Each send waits for its
 * receive, as the standard lets it. */
#include "check/check.h"

#include "base/allocate.h"
#include "base/report.h"
#include "check/call.h"
#include "check/fault.h"
#include "check/findings.h"
#include "datatype/constructors.h"
#include "device/twin.h"
#include "message/failure.h"
#include "message/receive.h"

#include <stdio.h>
#include <stdlib.h>

static const uint64_t LABEL_MARK = 0x6c6562616c2d7477U;

struct label {
    uint64_t mark;
    struct contents contents;
    struct site site;
    bool is_ready;
};

struct checked_leg {
    struct leg leg;
    struct label label;
    struct datatype *labelled; /* the label and then the data, by their addresses */
    struct request *request;   /* kept until the next start */
};

struct checked_transfer {
    struct request request;
    struct comm *comm;
    const struct site *site;
    unsigned flags;
    struct checked_leg send, receive;
    void *copy;            /* of what is sent, if its buffer may change */
    struct request *proxy; /* sends in its place, and is kept in case the program cancels */
    bool is_cancelled;     /* by the program */
    bool is_late;          /* its message had come before the receive was posted */
    bool is_refused;       /* and that has yet to be reported */
};

static _Atomic int64_t copied_bytes; /* of all sends that have yet to end */

static struct phrase describe_send(const struct contents *contents, int rank, int tag)
{
    struct phrase phrase;
    snprintf(phrase.text, sizeof phrase.text, "%.200s to rank %d with tag %d",
             contents_describe(contents).text, rank, tag);
    return phrase;
}

static void compare_types(struct checked_transfer *transfer, int source, int tag)
{
    const struct label *label = &transfer->receive.label;
    const struct leg *leg = &transfer->receive.leg;
    if (!leg->count || !leg->type->size)
        return;
    struct contents received = contents_of(leg->type, leg->count, label->contents.bytes);
    enum likeness likeness = contents_compare(&label->contents, &received);
    if (likeness == CONTENTS_MATCH)
        return;
    struct comm *comm = transfer->comm;
    if (likeness == CONTENTS_UNTYPED) {
        finding_add_untyped(transfer->site, job.rank, &label->contents, &received);
        return;
    }
    fault_report(
        (struct fault){"a message is received as another type than it was sent", comm,
                       (struct deed){rank_map_index(&comm->team.map, source), &label->site, "sends",
                                     describe_send(&label->contents, comm->team.rank, tag).text},
                       (struct deed){job.rank, transfer->site, "receives it as",
                                     contents_describe(&received).text},
                       .remedy = "Use the same basic types, in the same order, on both sides."});
}

static void report_early_send(const struct checked_transfer *transfer, int source, int tag)
{
    const struct label *label = &transfer->receive.label;
    struct comm *comm = transfer->comm;
    fault_report(
        (struct fault){"a ready send comes before its receive",
                       comm,
                       {rank_map_index(&comm->team.map, source), &label->site, "sends",
                        describe_send(&label->contents, comm->team.rank, tag).text},
                       {job.rank, transfer->site, "is posted after the message has come", ""},
                       .remedy = "Make sure that the receive is posted first, or use MPI_Send."});
}

static void take_off_label(struct checked_transfer *transfer)
{
    struct receive *receive = (struct receive *)transfer->receive.request;
    struct status status = receive->request.status;
    if (status.source != MPI_PROC_NULL && !status.cancelled && !error_is_failure(status.error)) {
        if (status.bytes < (int64_t)sizeof(struct label) ||
            transfer->receive.label.mark != LABEL_MARK)
            report_fatal("rank %d sent a message without WEFT_CHECK; set it for all ranks or none",
                         rank_map_index(&transfer->comm->team.map, status.source));
        if (transfer->is_late && transfer->receive.label.is_ready)
            report_early_send(transfer, status.source, status.tag);
        compare_types(transfer, status.source, status.tag);
        status.bytes -= (int64_t)sizeof(struct label);
        /* For the explanation of a truncated message. */
        receive->sent_bytes = transfer->receive.label.contents.bytes;
        receive->request.status.bytes -= (int64_t)sizeof(struct label);
    }
    transfer->request.status = status;
}

static void advance(struct request *part, void *context)
{
    (void)part;
    struct checked_transfer *transfer = context;
    struct request *send = transfer->send.request, *receive = transfer->receive.request;
    if (receive && request_watch(receive, advance, transfer))
        return;
    if (receive && (!part || part == receive))
        take_off_label(transfer);
    if (send && request_watch(send, advance, transfer))
        return;
    transfer->is_refused = send && send->status.cancelled;
    if (send && send->status.error)
        transfer->request.status.error = send->status.error;
    request_complete(&transfer->request);
}

/* A send that its receiver has refused is no fault if the program cancels it, even afterwards. */
static int settle(struct request *request)
{
    struct checked_transfer *transfer = (struct checked_transfer *)request;
    const struct checked_leg *send = &transfer->send;
    if (transfer->is_refused && transfer->is_cancelled) {
        request->status.cancelled = true;
    } else if (transfer->is_refused) {
        char *detail =
            text_format("sends %s on %s",
                        describe_send(&send->label.contents, send->leg.rank, send->leg.tag).text,
                        comm_describe(transfer->comm).text);
        finding_add(FINDING_UNRECEIVED, transfer->site, job.rank, detail);
        free(detail);
    }
    transfer->is_refused = false;
    return request->status.error;
}

static void free_parts(struct checked_transfer *transfer)
{
    if (transfer->send.request)
        request_free(&transfer->send.request);
    if (transfer->receive.request)
        request_free(&transfer->receive.request);
    if (transfer->proxy)
        request_free(&transfer->proxy);
    if (transfer->copy)
        copied_bytes -= transfer->send.labelled->size;
    free(transfer->copy);
    transfer->copy = NULL;
}

static int free_transfer(struct request *request)
{
    struct checked_transfer *transfer = (struct checked_transfer *)request;
    settle(request);
    free_parts(transfer);
    object_release(transfer->send.labelled);
    object_release(transfer->receive.labelled);
    return request_destroy(request);
}

static int cancel_transfer(struct request *request)
{
    struct checked_transfer *transfer = (struct checked_transfer *)request;
    struct request *send = transfer->send.request, *receive = transfer->receive.request;
    if (transfer->proxy) {
        request_cancel(transfer->proxy);
        struct status status = {0};
        int error = request_wait(&transfer->proxy, &status);
        request->status.cancelled = status.cancelled;
        return error;
    }
    if (!send == !receive)
        return MPI_SUCCESS;
    transfer->is_cancelled = true;
    return request_cancel(send ? send : receive);
}

static void explain_transfer(struct request *request)
{
    struct request *receive = ((struct checked_transfer *)request)->receive.request;
    receive->kind->explain(receive);
}

static struct need need_of_transfer(const struct request *request)
{
    const struct checked_transfer *transfer = (const struct checked_transfer *)request;
    const struct request *receive = transfer->receive.request;
    if (!transfer->send.request || (receive && !request_is_complete(receive)))
        return request_need(receive);
    struct need need = request_need(transfer->send.request);
    if (!(transfer->flags & TRANSFER_SYNCHRONOUS) &&
        transfer->send.label.contents.bytes <= settings.eager_limit)
        need.remark = "--check makes even a small send wait for its receive, as MPI allows: a "
                      "program that hangs only with --check relies on buffering";
    return need;
}

static int start_send(struct checked_transfer *transfer)
{
    struct checked_leg *send = &transfer->send;
    struct team *team = &transfer->comm->team;
    if (!(transfer->flags & (TRANSFER_BUFFERED | TRANSFER_REPLACES))) {
        send->request = message_start_refusable_send(MPI_BOTTOM, 1, send->labelled, send->leg.rank,
                                                     send->leg.tag, team);
        return MPI_SUCCESS;
    }
    int64_t bytes = send->labelled->size;
    transfer->copy = malloc((size_t)bytes);
    if (!transfer->copy)
        return FAIL(MPI_ERR_NO_MEM, "there is no memory for WEFT_CHECK's copy of the message");
    copied_bytes += bytes;
    datatype_pack(send->labelled, MPI_BOTTOM, 0, transfer->copy, bytes);
    send->request =
        message_start_refusable_send(transfer->copy, bytes, datatype_predefined(NUMBER_MPI_BYTE),
                                     send->leg.rank, send->leg.tag, team);
    return MPI_SUCCESS;
}

/* Under the hold, no other receive can take the message that this one has seen. */
static void start_receive(struct checked_transfer *transfer)
{
    struct checked_leg *receive = &transfer->receive;
    struct team *team = &transfer->comm->team;
    progress_poll();
    progress_hold();
    lock_acquire(&team->matcher->lock);
    transfer->is_late =
        queue_find_message(&team->matcher->messages, receive->leg.rank, receive->leg.tag);
    lock_release(&team->matcher->lock);
    message_start_receive(MPI_BOTTOM, 1, receive->labelled, receive->leg.rank, receive->leg.tag,
                          team, &receive->request);
    progress_release();
}

static int start_parts(struct checked_transfer *transfer)
{
    struct checked_leg *receive = &transfer->receive;
    int error = transfer->send.labelled ? start_send(transfer) : MPI_SUCCESS;
    transfer->is_late = receive->leg.claimed;
    if (!error && receive->leg.claimed)
        message_start_receive_claimed(MPI_BOTTOM, 1, receive->labelled, receive->leg.claimed,
                                      &receive->request);
    else if (!error && receive->labelled)
        start_receive(transfer);
    advance(NULL, transfer);
    return error;
}

static int start_transfer(struct request *request);

static int label_direction(struct checked_leg *direction, const struct leg *leg)
{
    direction->leg = *leg;
    if (!leg->type)
        return MPI_SUCCESS;
    int64_t lengths[] = {sizeof direction->label, leg->count};
    int64_t addresses[] = {(intptr_t)&direction->label, (intptr_t)leg->buffer};
    struct datatype *types[] = {datatype_predefined(NUMBER_MPI_BYTE), leg->type};
    int error =
        datatype_struct(2, (struct numbers){lengths, true}, (struct numbers){addresses, true},
                        types, &direction->labelled, true);
    if (error || (error = datatype_commit(&direction->labelled)))
        return error;
    struct datatype *twin = NULL;
    error = twin_consider(&twin, direction->labelled,
                          (struct buffer){(void *)leg->buffer, leg->count, leg->type}, true);
    if (twin) {
        object_release(direction->labelled);
        direction->labelled = twin;
    }
    return error;
}

static int create_transfer(const struct site *site, unsigned flags, struct comm *comm,
                           const struct leg *send, const struct leg *receive, struct request **made)
{
#define KIND(starter, sends)                                                                   \
    {                                                                                          \
        .free = free_transfer, .start = (starter), .cancel = cancel_transfer, .query = settle, \
        .explain = explain_transfer, .need = need_of_transfer, .is_send = (sends)              \
    }
    static const struct request_kind kinds[2][2] = {
        {KIND(NULL, false), KIND(NULL, true)},
        {KIND(start_transfer, false), KIND(start_transfer, true)}};
    struct checked_transfer *transfer = request_create(
        sizeof *transfer, &kinds[(flags & TRANSFER_PERSISTENT) != 0][send->type != NULL], comm);
    transfer->comm = comm;
    transfer->site = site;
    transfer->flags = flags;
    int error = label_direction(&transfer->send, send);
    if (error || (error = label_direction(&transfer->receive, receive))) {
        free_transfer(&transfer->request);
        return error;
    }
    if (send->type)
        transfer->send.label = (struct label){
            LABEL_MARK, contents_of(send->type, send->count, send->count * send->type->size), *site,
            flags & TRANSFER_READY};
    *made = &transfer->request;
    return MPI_SUCCESS;
}

/* A ready send must reach a receive that is posted late, to be found out. */
static bool sends_a_copy(const struct checked_transfer *transfer)
{
    if (transfer->flags & (TRANSFER_BUFFERED | TRANSFER_READY))
        return true;
    bool is_standard_send = transfer->send.labelled && !transfer->receive.labelled &&
                            !(transfer->flags & TRANSFER_SYNCHRONOUS);
    return is_standard_send && site_may_rely_on_buffering(transfer->site) &&
           transfer->send.label.contents.bytes <= settings.eager_limit &&
           copied_bytes < settings.unexpected_limit;
}

/* The label has no room in an attached buffer, so the copy goes from the heap, on its own. */
static int send_copy(struct checked_transfer *transfer)
{
    const struct checked_leg *send = &transfer->send;
    if (send->leg.rank == MPI_PROC_NULL)
        return MPI_SUCCESS;
    struct request *copy = NULL;
    int error = transfer->flags & TRANSFER_BUFFERED
                    ? send_buffer_admits(&transfer->comm->send_buffer, send->label.contents.bytes)
                    : MPI_SUCCESS;
    if (error || (error = create_transfer(transfer->site,
                                          TRANSFER_BUFFERED | (transfer->flags & TRANSFER_READY),
                                          transfer->comm, &send->leg, &(struct leg){0}, &copy)))
        return error;
    error = start_parts((struct checked_transfer *)copy);
    if (transfer->flags & (TRANSFER_BUFFERED | TRANSFER_PERSISTENT))
        request_free(&copy);
    transfer->proxy = copy;
    return error;
}

static int start_transfer(struct request *request)
{
    struct checked_transfer *transfer = (struct checked_transfer *)request;
    free_parts(transfer);
    transfer->is_cancelled = false;
    request->status.cancelled = false;
    request->status.error = MPI_SUCCESS;
    if (!sends_a_copy(transfer))
        return start_parts(transfer);
    int error = send_copy(transfer);
    request_complete(request);
    return error;
}

static struct comm *comm_of_claimed(const struct message *message)
{
    return (struct comm *)message->team->owner;
}

bool check_covers_claimed(const struct message *message)
{
    return check_covers(comm_of_claimed(message));
}

/* A blocking receive cannot stay pending. */
static int give_up_stranded(struct request *request, struct status *status)
{
    struct request *receive = ((struct checked_transfer *)request)->receive.request;
    request_cancel(receive);
    int error = PROGRESS_UNTIL(request_is_complete(request), &(struct wait){0});
    if (!error && receive->status.cancelled)
        request->status.error = MPIX_ERR_PROC_FAILED;
    return error ? error : request_finish(&request, status);
}

int check_transfer(unsigned flags, struct comm *comm, const struct leg *send,
                   const struct leg *receive, struct request **request, struct status *status)
{
    struct request *made = NULL;
    int error = create_transfer(
        call_site(), flags, comm ? comm : comm_of_claimed(*receive->claimed), send, receive, &made);
    if (error)
        return error;
    if (!(flags & TRANSFER_PERSISTENT) && (error = start_transfer(made))) {
        request_free(&made);
    } else if (request) {
        *request = made;
    } else {
        error = request_wait(&made, status);
        if (error == MPIX_ERR_PROC_FAILED_PENDING)
            error = give_up_stranded(made, status);
        if (error && comm) /* which the entry point knows already */
            object_release(request_take_failed_owner());
    }
    return error;
}

void check_probed(struct comm *comm, struct status *status)
{
    if (status && status->source != MPI_PROC_NULL && check_covers(comm))
        status->bytes -= (int64_t)sizeof(struct label);
}
