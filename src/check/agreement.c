/* Before a collective ends on any rank, each sends its statement to the first, which compares them
 * and answers. So a fault is told once, and every collective synchronizes, as the standard lets it.
 */
#include "check/check.h"

#include "base/allocate.h"
#include "check/call.h"
#include "check/collective_buffers.h"
#include "check/scope.h"
#include "check/statement.h"
#include "message/failure.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    TAGS = 1 << 30,
    MOST_AHEAD = 1 << 12, /* collectives that a rank leaves before they are compared */
};

enum agreement_stage { SENDING_STATEMENTS, SENDING_SHARES, ANSWERING };

struct call_comparison {
    struct request request;
    struct comm *comm;
    struct team *team;
    int tag;
    enum agreement_stage stage;
    bool adds_waiting;
    struct request *collective; /* the nonblocking one that goes on meanwhile, or NULL */
    int statement_count;
    struct statement *statements; /* its own, and on the first rank then the others' */
    int part_count, finished_parts;
    struct request **parts; /* this stage's messages */
};

static _Thread_local const char *current_call;

static void send_part(struct call_comparison *agreement, const void *data, size_t bytes, int rank)
{
    message_start_send(data, (int64_t)bytes, datatype_predefined(NUMBER_MPI_BYTE), rank,
                       agreement->tag, agreement->team, &agreement->parts[agreement->part_count++]);
}

static void receive_part(struct call_comparison *agreement, void *data, size_t bytes, int rank)
{
    message_start_receive(data, (int64_t)bytes, datatype_predefined(NUMBER_MPI_BYTE), rank,
                          agreement->tag, agreement->team,
                          &agreement->parts[agreement->part_count++]);
}

static size_t bytes_of_shares(const struct statement *statement)
{
    return (size_t)(statement->sent + statement->expected) * sizeof *statement->shares;
}

/* The first rank's part in the stage that it has come to. */
static void lead_stage(struct call_comparison *agreement)
{
    if (agreement->stage == ANSWERING)
        statements_compare(agreement->comm, agreement->statements);
    agreement->part_count = agreement->finished_parts = 0;
    for (int rank = 1; rank < agreement->statement_count; rank++) {
        struct statement *statement = &agreement->statements[rank];
        if (agreement->stage == SENDING_STATEMENTS) {
            receive_part(agreement, statement, sizeof *statement, rank);
        } else if (agreement->stage == SENDING_SHARES) {
            statement->shares = allocate(1, bytes_of_shares(statement) + 1);
            receive_part(agreement, statement->shares, bytes_of_shares(statement), rank);
        } else {
            send_part(agreement, NULL, 0, rank);
        }
    }
}

static void follow(struct call_comparison *agreement)
{
    const struct statement *own = agreement->statements;
    agreement->stage = ANSWERING;
    send_part(agreement, own, sizeof *own, 0);
    send_part(agreement, own->shares, bytes_of_shares(own), 0);
    receive_part(agreement, NULL, 0, 0);
}

static void advance(struct request *part, void *context)
{
    (void)part;
    struct call_comparison *agreement = context;
    for (;;) {
        for (; agreement->finished_parts < agreement->part_count; agreement->finished_parts++) {
            struct request **next = &agreement->parts[agreement->finished_parts];
            if (request_watch(*next, advance, agreement))
                return;
            if (request_finish(next, NULL)) /* the collective itself will say so */
                object_release(request_take_failed_owner());
        }
        if (agreement->stage == ANSWERING || team_failure(agreement->team))
            break;
        agreement->stage++;
        lead_stage(agreement);
    }
    if (!agreement->collective || !request_watch(agreement->collective, advance, agreement))
        request_complete(&agreement->request);
}

static int query_agreement(struct request *request)
{
    struct request *collective = ((struct call_comparison *)request)->collective;
    return collective ? request_read_status(collective, NULL) : MPI_SUCCESS;
}

static int free_agreement(struct request *request)
{
    struct call_comparison *agreement = (struct call_comparison *)request;
    if (agreement->collective)
        agreement->collective->kind->free(agreement->collective);
    for (int rank = 0; rank < agreement->statement_count; rank++)
        free(agreement->statements[rank].shares);
    free(agreement->statements);
    free(agreement->parts);
    return request_destroy(request);
}

static struct need need_of_agreement(const struct request *request)
{
    const struct call_comparison *agreement = (const struct call_comparison *)request;
    if (agreement->finished_parts == agreement->part_count)
        return request_need(agreement->collective);
    struct need need = request_need(agreement->parts[agreement->finished_parts]);
    if (agreement->adds_waiting)
        need.remark = "--check makes every collective wait for all ranks, as MPI allows: a program "
                      "that hangs only with --check relies on leaving one early";
    return need;
}

/* Whether some rank could leave it before all have come. */
static bool may_end_early(const struct operation *operation)
{
    enum operation_kind kind = operation->kind;
    return kind == OPERATION_BCAST || kind == OPERATION_GATHER || kind == OPERATION_SCATTER ||
           kind == OPERATION_REDUCE || kind == OPERATION_SCAN || kind == OPERATION_EXSCAN ||
           kind >= OPERATION_NEIGHBOR_ALLGATHER;
}

static void discard(struct request *request, void *unused)
{
    (void)unused;
    free_agreement(request);
}

static void agree(const char *call, struct comm *comm, const struct operation *operation,
                  const char *argument, struct request **collective)
{
    static const struct request_kind kind = {.free = free_agreement,
                                             .query = query_agreement,
                                             .need = need_of_agreement,
                                             .must_finish = true};
    struct check_scope *scope = scope_of(comm);
    struct call_comparison *agreement = request_create(sizeof *agreement, &kind, comm);
    agreement->comm = comm;
    agreement->team = &scope->team;
    agreement->tag = (int)(scope->sequence++ % TAGS);
    agreement->adds_waiting = operation && may_end_early(operation);
    agreement->collective = collective ? *collective : NULL;
    agreement->statement_count = scope->team.rank ? 1 : scope->team.map.size;
    agreement->statements = allocate((size_t)agreement->statement_count, sizeof(struct statement));
    agreement->statements[0] = statement_of(call, comm, operation);
    snprintf(agreement->statements[0].argument, sizeof agreement->statements[0].argument, "%s",
             argument);
    agreement->parts = allocate((size_t)agreement->statement_count + 2, sizeof(struct request *));
    bool is_waited_for = !agreement->adds_waiting ||
                         !site_may_rely_on_buffering(&agreement->statements[0].site) ||
                         scope->sequence % MOST_AHEAD == 0;
    (scope->team.rank ? follow : lead_stage)(agreement);
    advance(NULL, agreement);
    if (collective)
        *collective = &agreement->request;
    else if (is_waited_for)
        request_wait(&(struct request *){&agreement->request}, NULL);
    else if (!request_watch(&agreement->request, discard, NULL))
        discard(&agreement->request, NULL);
}

void check_collective_call(const char *call, struct comm *comm, struct request **request)
{
    if (check_covers(comm))
        agree(call, comm, NULL, "", request);
}

void check_common_argument(struct comm *comm, const char *format, ...)
{
    if (!check_covers(comm))
        return;
    va_list arguments;
    va_start(arguments, format);
    char *argument = text_format_list(format, arguments);
    va_end(arguments);
    agree(call_site()->call, comm, NULL, argument, NULL);
    free(argument);
}

/* A persistent collective is compared when it is made, since its starts need have no order. */
int inspect_collective(struct comm *comm, const struct operation *operation, bool empty,
                       struct form form)
{
    const char *call = current_call;
    if (!form.request || form.persistent)
        agree(call, comm, operation, "", NULL);
    collective_list_buffers(comm, operation, form.persistent);
    int error = comm_perform(comm, operation, empty, form);
    if (!error && form.request && !form.persistent)
        agree(call, comm, operation, "", form.request);
    return error;
}

struct form check_form(const char *call, struct comm *comm, struct form form)
{
    current_call = call;
    form.inspected = check_covers(comm);
    return form;
}
