/* Each MPI_Psend_init sends a label to the MPI_Precv_init that it pairs with. Labels match in the
 * order that they were made, as the requests do. */
#include "check/partitions.h"

#include "base/allocate.h"
#include "base/list.h"
#include "check/call.h"
#include "check/check.h"
#include "check/fault.h"
#include "check/findings.h"
#include "check/scope.h"

#include <stdlib.h>

struct partition_label {
    struct contents contents;
    struct site site;
};

struct partition_end {
    struct link link; /* of a receive, until its label comes */
    struct comm *comm;
    int rank, tag;
    struct partition_label own, sent;
    struct request *request;
};

static struct list receives;
static atomic_int unanswered_sends;

static void finish(struct request *request, struct partition_end *end)
{
    if (request->status.cancelled) {
        char *detail = text_format("has no partner at rank %d with tag %d on %s", end->rank,
                                   end->tag, comm_describe(end->comm).text);
        finding_add(FINDING_UNPAIRED, &end->own.site, job.rank, detail);
        free(detail);
    }
    request_finish(&request, NULL);
    free(end);
}

static void label_has_left(struct request *send, void *end)
{
    finish(send, end);
    unanswered_sends--;
}

static void label_has_come(struct request *receive, void *context)
{
    struct partition_end *end = context;
    progress_hold();
    list_remove(&receives, &end->link);
    progress_release();
    enum likeness likeness = receive->status.cancelled || receive->status.error
                                 ? CONTENTS_MATCH
                                 : contents_compare(&end->sent.contents, &end->own.contents);
    if (likeness == CONTENTS_UNTYPED)
        finding_add_untyped(&end->own.site, job.rank, &end->sent.contents, &end->own.contents);
    else if (likeness != CONTENTS_MATCH)
        fault_report((struct fault){
            likeness == CONTENTS_DIFFER_IN_SIZE
                ? "ranks disagree on the size of a partitioned message"
                : "ranks disagree on the type of a partitioned message",
            end->comm,
            {rank_map_index(&end->comm->team.map, end->rank), &end->sent.site, "sends",
             contents_describe(&end->sent.contents).text},
            {job.rank, &end->own.site, "expects", contents_describe(&end->own.contents).text},
            .remedy = "Both sides must give the same total of the same basic types."});
    finish(receive, end);
}

void check_partitioned(struct comm *comm, bool sending, int64_t count, struct datatype *type,
                       int rank, int tag)
{
    if (!check_covers(comm) || rank == MPI_PROC_NULL)
        return;
    struct check_scope *scope = scope_of(comm);
    struct datatype *byte = datatype_predefined(NUMBER_MPI_BYTE);
    struct partition_end *end = allocate(1, sizeof *end);
    *end =
        (struct partition_end){.comm = comm,
                               .rank = rank,
                               .tag = tag,
                               .own = {contents_of(type, count, count * type->size), *call_site()}};
    progress_hold();
    if (sending) {
        unanswered_sends++;
        end->request = message_start_refusable_send(&end->own, sizeof end->own, byte, rank, tag,
                                                    &scope->partitions);
    } else {
        list_append(&receives, &end->link);
        message_start_receive(&end->sent, sizeof end->sent, byte, rank, tag, &scope->partitions,
                              &end->request);
    }
    request_watcher *watcher = sending ? label_has_left : label_has_come;
    if (!request_watch(end->request, watcher, end))
        watcher(end->request, end);
    progress_release();
}

void partitions_await_answers(void)
{
    PROGRESS_UNTIL(!unanswered_sends, &(struct wait){0});
}

void partitions_report(void)
{
    progress_hold();
    LIST_FOR_EACH (link, &receives)
        request_cancel(((struct partition_end *)link)->request);
    progress_release();
    PROGRESS_UNTIL(!receives.first, &(struct wait){0});
}
