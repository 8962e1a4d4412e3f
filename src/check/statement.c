#include "check/statement.h"

#include "base/allocate.h"
#include "check/fault.h"
#include "check/scope.h"

#include <stdio.h>
#include <string.h>

static void add_share(struct statement *statement, int *count, int rank, int edge,
                      struct buffer data)
{
    statement->shares[statement->sent + statement->expected] =
        (struct share){rank, edge, contents_of(data.type, data.count, buffer_bytes(data))};
    ++*count;
}

static void add_for_all(struct statement *statement, int *count, const struct blocks *blocks)
{
    if (!blocks->spread)
        add_share(statement, count, EVERY_RANK, 0, blocks->data);
    for (int rank = 0; blocks->spread && rank < statement->remote_size; rank++)
        add_share(statement, count, statement->remote_start + rank, 0, blocks_at(blocks, rank));
}

/* In a grid, what goes down a dimension comes from above. Other edges pair up in their order. */
static void add_for_neighbors(struct statement *statement, const struct operation *operation,
                              bool sending)
{
    const struct neighborhood *around = operation->neighborhood;
    const int *ranks = sending ? around->destinations : around->sources;
    const struct blocks *blocks = sending ? &operation->send : &operation->receive;
    for (int i = 0; i < (sending ? around->destination_count : around->source_count); i++) {
        int edge = around->grid ? i ^ sending : 0;
        for (int earlier = 0; !around->grid && earlier < i; earlier++)
            edge += ranks[earlier] == ranks[i];
        if (ranks[i] != MPI_PROC_NULL)
            add_share(statement, sending ? &statement->sent : &statement->expected, ranks[i], edge,
                      blocks->spread ? blocks_at(blocks, i) : blocks->data);
    }
}

static void add_rooted(struct statement *statement, int me, const struct operation *operation)
{
    bool root_sends = operation->kind == OPERATION_BCAST || operation->kind == OPERATION_SCATTER;
    int root = operation->root;
    statement->has_root = true;
    statement->root_argument = root;
    statement->root = root >= 0 ? statement->remote_start + root : root == MPI_ROOT ? me : NO_ROOT;
    if (root_sends && statement->root == me)
        add_for_all(statement, &statement->sent, &operation->send);
    if (root >= 0)
        add_share(statement, root_sends ? &statement->expected : &statement->sent, statement->root,
                  0, root_sends ? operation->receive.data : operation->send.data);
    if (!root_sends && statement->root == me)
        add_for_all(statement, &statement->expected, &operation->receive);
}

/* Two groups need only agree on the whole vector. */
static void add_reduce_scatter(struct statement *statement, const struct operation *operation,
                               bool across)
{
    const struct spread *spread = operation->receive.spread;
    struct buffer own = across ? operation->send.data : operation->receive.data;
    if (across || !spread)
        add_share(statement, &statement->sent, EVERY_RANK, 0, own);
    for (int rank = 0; !across && spread && rank < statement->remote_size; rank++)
        add_share(statement, &statement->sent, rank, 0,
                  (struct buffer){NULL, numbers_at(spread->counts, rank), own.type});
    add_share(statement, &statement->expected, EVERY_RANK, 0, own);
}

static void add_shares(struct statement *statement, struct comm *comm,
                       const struct operation *operation)
{
    enum operation_kind kind = operation->kind;
    const struct neighborhood *around =
        kind >= OPERATION_NEIGHBOR_ALLGATHER ? operation->neighborhood : NULL;
    bool is_irregular = operation->send.spread || operation->receive.spread;
    int most = around         ? around->source_count + around->destination_count
               : is_irregular ? 2 * statement->remote_size
                              : 0;
    statement->shares = allocate((size_t)most + 2, sizeof *statement->shares);
    if (around) {
        add_for_neighbors(statement, operation, true);
        add_for_neighbors(statement, operation, false);
    } else if (kind == OPERATION_REDUCE_SCATTER) {
        add_reduce_scatter(statement, operation, comm->inter);
    } else if (kind <= OPERATION_SCATTER || kind == OPERATION_REDUCE) {
        add_rooted(statement, scope_of(comm)->team.rank, operation);
    } else {
        add_for_all(statement, &statement->sent, &operation->send);
        add_for_all(statement, &statement->expected, &operation->receive);
    }
}

struct statement statement_of(const char *call, struct comm *comm,
                              const struct operation *operation)
{
    struct statement statement = {.site = *site_here(call),
                                  .remote_start = scope_of(comm)->remote_start,
                                  .remote_size = comm->team.map.size};
    if (!operation || operation->kind == OPERATION_BARRIER)
        return statement;
    add_shares(&statement, comm, operation);
    const struct op *op = operation->op;
    if (operation->kind >= OPERATION_REDUCE && operation->kind <= OPERATION_EXSCAN && op)
        snprintf(statement.operation, sizeof statement.operation, "%s%s", op_label(op),
                 op->callback.function && !op->commutative ? " that does not commute" : "");
    return statement;
}

struct comparison {
    struct comm *comm;
    const struct rank_map *members;
    const struct statement *statements;
};

static struct deed deed_of(const struct comparison *all, int rank, const char *verb,
                           const char *object)
{
    return (struct deed){rank_map_index(all->members, rank), &all->statements[rank].site, verb,
                         object};
}

/* A disagreement that leaves ranks waiting for each other, or for bytes that never come, blocks the
 * job. */
static void report(const struct comparison *all, const char *what, bool blocks_job,
                   struct deed first, struct deed second, const char *remedy)
{
    fault_report((struct fault){what, all->comm, first, second, remedy, true, blocks_job});
}

static bool compare_calls(const struct comparison *all)
{
    for (int rank = 1; rank < all->members->size; rank++) {
        if (strcmp(all->statements[0].site.call, all->statements[rank].site.call) != 0) {
            report(all, "ranks call different collectives", true, deed_of(all, 0, "", ""),
                   deed_of(all, rank, "", ""),
                   "Every rank must make the same collective calls, in the same order.");
            return false;
        }
    }
    return true;
}

static struct phrase describe_root(const struct statement *statement)
{
    struct phrase phrase;
    int root = statement->root_argument;
    snprintf(phrase.text, sizeof phrase.text, "%d", root);
    return root >= 0          ? phrase
           : root == MPI_ROOT ? (struct phrase){"MPI_ROOT"}
                              : (struct phrase){"MPI_PROC_NULL"};
}

static bool accepts_root(const struct statement *statement, int rank, int root)
{
    bool is_addressed =
        root >= statement->remote_start && root < statement->remote_start + statement->remote_size;
    return statement->root == NO_ROOT ? root != rank && !is_addressed : statement->root == root;
}

/* `first` is a rank that takes part, and so has a root and an operation if any has. */
static void compare_arguments(const struct comparison *all, int first, int rank)
{
    const struct statement *model = &all->statements[first], *statement = &all->statements[rank];
    if (model->has_root && !accepts_root(statement, rank, model->root))
        report(all, "ranks disagree on the root of a collective", true,
               deed_of(all, first, "has root", describe_root(model).text),
               deed_of(all, rank, "has root", describe_root(statement).text),
               all->comm->inter ? "The root must pass MPI_ROOT, the rest of its group "
                                  "MPI_PROC_NULL, and the other group the root's rank."
                                : "Every rank must name the same root.");
    if (*statement->operation && strcmp(model->operation, statement->operation) != 0)
        report(all, "ranks disagree on the operation of a reduction", false,
               deed_of(all, first, "applies", model->operation),
               deed_of(all, rank, "applies", statement->operation),
               "Every rank must name the same operation.");
    if (strcmp(model->argument, statement->argument) != 0)
        report(all, "ranks disagree on an argument of a collective", false,
               deed_of(all, first, model->argument, ""),
               deed_of(all, rank, statement->argument, ""), "Every rank must give the same.");
}

/* NULL if `sender` sends nothing there, which only an inconsistent graph can cause. */
static const struct share *share_sent(const struct statement *sender, int rank, int edge)
{
    /* Starts where it is if there is one for each rank. */
    for (int i = 0; i < sender->sent; i++) {
        const struct share *share =
            &sender->shares[(i + rank - sender->remote_start) % sender->sent];
        if ((share->rank == rank || share->rank == EVERY_RANK) && share->edge == edge)
            return share;
    }
    return NULL;
}

static struct phrase describe_share(const struct comparison *all, const struct share *share,
                                    const char *preposition)
{
    struct phrase phrase;
    int length = snprintf(phrase.text, sizeof phrase.text, "%.200s",
                          contents_describe(&share->contents).text);
    if (share->rank != EVERY_RANK)
        snprintf(phrase.text + length, sizeof phrase.text - (size_t)length, " %s rank %d",
                 preposition, rank_map_index(all->members, share->rank));
    return phrase;
}

static void compare_share(const struct comparison *all, int from, int to,
                          const struct share *expected)
{
    const struct share *sent = share_sent(&all->statements[from], to, expected->edge);
    enum likeness likeness =
        sent ? contents_compare(&sent->contents, &expected->contents) : CONTENTS_MATCH;
    if (likeness == CONTENTS_UNTYPED)
        finding_add_untyped(&all->statements[to].site, rank_map_index(all->members, to),
                            &sent->contents, &expected->contents);
    else if (likeness != CONTENTS_MATCH)
        report(all,
               likeness == CONTENTS_DIFFER_IN_SIZE ? "ranks disagree on the size of a collective"
                                                   : "ranks disagree on the type of a collective",
               likeness == CONTENTS_DIFFER_IN_SIZE,
               deed_of(all, from, "sends", describe_share(all, sent, "to").text),
               deed_of(all, to, "expects", describe_share(all, expected, "from").text),
               "Both sides must give the same number of the same basic types.");
}

static void compare_shares(const struct comparison *all, int to)
{
    const struct statement *statement = &all->statements[to];
    for (int i = 0; i < statement->expected; i++) {
        const struct share *share = &statement->shares[statement->sent + i];
        if (share->rank != EVERY_RANK) {
            compare_share(all, share->rank, to, share);
            continue;
        }
        /* What matches each group's first rank matches all the rest, which saves a square. */
        const struct statement *first = &all->statements[statement->remote_start];
        bool hears_all = statement->has_root || first->sent > 1 || to == first->remote_start;
        for (int from = 0; from < (hears_all ? statement->remote_size : 1); from++)
            compare_share(all, statement->remote_start + from, to, share);
    }
}

void statements_compare(struct comm *comm, const struct statement *statements)
{
    struct comparison all = {comm, &scope_of(comm)->team.map, statements};
    int size = all.members->size, first = 0;
    if (!compare_calls(&all))
        return;
    while (first < size && statements[first].root == NO_ROOT)
        first++;
    for (int rank = 0; first < size && rank < size; rank++)
        compare_arguments(&all, first, rank);
    for (int rank = 0; rank < size; rank++)
        compare_shares(&all, rank);
}
