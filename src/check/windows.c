/* Each origin records its accesses. At the end of an epoch in which the target takes part, the
 * target compares those of all its origins. Under a lock an origin compares only its own, since
 * the program may order those of different ranks by any message. */
#include "check/windows.h"

#include "base/allocate.h"
#include "base/search_tree.h"
#include "check/accesses.h"
#include "check/bounds.h"
#include "check/buffers.h"
#include "check/call.h"
#include "check/fault.h"
#include "check/findings.h"
#include "check/scope.h"
#include "window/results.h"
#include "window/state.h"

enum { TAG_RECORD };
enum { MOST_PENDING = 1 << 16 }; /* operations on one target whose buffers are watched */

/* What this process has begun on one target. */
struct pending {
    struct accesses accesses;
    struct use *uses;
    int operations;
    bool has_fetched;
};

/* An epoch that MPI_Win_post or MPI_Win_start has opened. */
struct epoch {
    int *ranks, count;
    int assertions;
    const struct site *site;
};

struct checked_window {
    struct window *window;
    struct comm *comm; /* a private copy */
    struct buffer memory;
    struct pending *targets;
    struct epoch posted, started, fenced;
};

static void *windows;

static int compare_windows(const void *left, const void *right)
{
    uintptr_t first = (uintptr_t)((const struct checked_window *)left)->window;
    uintptr_t second = (uintptr_t)((const struct checked_window *)right)->window;
    return (first > second) - (first < second);
}

static struct checked_window *find(struct window *window)
{
    if (!settings.check)
        return NULL;
    progress_hold();
    struct checked_window **found =
        tfind(&(struct checked_window){.window = window}, &windows, compare_windows);
    struct checked_window *checked = found ? *found : NULL;
    progress_release();
    return checked;
}

void check_window_made(struct window *window, struct comm *comm)
{
    if (!check_covers(comm))
        return;
    struct checked_window *checked = allocate(1, sizeof *checked);
    checked->window = window;
    checked->comm = comm_private_copy(comm);
    checked->comm->team.needs_all = true;
    scope_stand_for(checked->comm, "window", call_site());
    checked->targets = allocate((size_t)window->size, sizeof *checked->targets);
    checked->memory = buffer_of_bytes(own_target(window)->memory, own_target(window)->size);
    if (window->flavor == MPI_WIN_FLAVOR_DYNAMIC ||
        (window->flavor == MPI_WIN_FLAVOR_CREATE && checked->memory.count &&
         !bounds_check(checked->memory, call_site())))
        checked->memory.count = 0;
    progress_hold();
    tdelete(checked, &windows,
            compare_windows); /* one at this address that another thread is freeing */
    tree_insert(checked, &windows, compare_windows);
    progress_release();
}

static void compare_types(struct comm *comm, struct window_side from, struct window_side to,
                          const char *direction)
{
    int64_t bytes = from.count * from.type->size;
    struct contents given = contents_of(from.type, from.count, bytes);
    struct contents taken = contents_of(to.type, to.count, bytes);
    enum likeness likeness = contents_compare(&given, &taken);
    if (likeness == CONTENTS_UNTYPED)
        finding_add_untyped(call_site(), job.rank, &given, &taken);
    if (likeness != CONTENTS_DIFFER_IN_TYPE)
        return;
    char *deed = text_format("moves %s %s, as %s", contents_describe(&given).text, direction,
                             contents_describe(&taken).text);
    fault_report(
        (struct fault){"origin and target disagree on the type",
                       comm,
                       {job.rank, call_site(), deed, ""},
                       .remedy = "Use the same basic types, in the same order, on both sides."});
    free(deed);
}

void check_access_begin(struct window *window, const struct window_access *access)
{
    if (!find(window) || access->rank == MPI_PROC_NULL)
        return;
    check_buffer(access->result.buffer, access->result.count, access->result.type, BUFFER_WRITTEN);
    if (access->op != op_predefined(NUMBER_MPI_NO_OP))
        check_buffer(access->origin.buffer, access->origin.count, access->origin.type, 0);
}

/* An origin buffer in this process's own window is an access to that too. */
static void record_origin(struct checked_window *checked, struct window_side side,
                          enum access_kind kind)
{
    if (!side.type || checked->window->fence != FENCE_EPOCH)
        return;
    uintptr_t offset = (uintptr_t)side.buffer - (uintptr_t)checked->memory.address;
    if (offset < (uintptr_t)checked->memory.count)
        accesses_add(&checked->targets[checked->window->rank].accesses,
                     (struct buffer){(void *)offset, side.count, side.type}, kind, true);
}

static void record(struct checked_window *checked, const struct window_access *access, bool writes)
{
    const struct target *target = &checked->window->targets[access->rank];
    struct pending *pending = &checked->targets[access->rank];
    bool is_dynamic = checked->window->flavor == MPI_WIN_FLAVOR_DYNAMIC;
    struct buffer data = {displace(NULL, access->displacement * (is_dynamic ? 1 : target->unit)),
                          access->target.count, access->target.type};
    /* An origin may fill only the start of what the target's count names. */
    bool is_whole =
        !writes || access->origin.count * access->origin.type->size == buffer_bytes(data);
    if (is_whole)
        accesses_add(&pending->accesses, data,
                     (access->is_atomic ? ACCESS_ATOMIC_READ : ACCESS_READ) + writes, false);
    record_origin(checked, access->result, ACCESS_WRITE);
    if (writes)
        record_origin(checked, access->origin, ACCESS_READ);
    pending->has_fetched |= access->result.type != NULL;
    if (pending->operations++ < MOST_PENDING)
        pending->uses = buffers_take(pending->uses, true);
}

int check_access_end(struct window *window, const struct window_access *access)
{
    struct checked_window *checked = find(window);
    if (!checked || access->rank == MPI_PROC_NULL)
        return MPI_SUCCESS;
    bool writes = access->origin.type && access->op != op_predefined(NUMBER_MPI_NO_OP);
    if (writes)
        compare_types(checked->comm, access->origin, access->target, "to the target");
    if (access->result.type)
        compare_types(checked->comm, access->target, access->result, "from the target");
    if (access->has_request) /* which ends with that request or with a flush, whichever is first */
        return MPI_SUCCESS;
    /* A result is awaited at once, so that any later change to it is the program's. */
    int error = access->result.type ? window_await_results(window, access->rank) : MPI_SUCCESS;
    call_site();
    progress_hold();
    record(checked, access, writes);
    progress_release();
    return error;
}

/* Takes what is pending on a target, and ends the use of its buffers. The caller clears it. */
static struct accesses end_pending(struct pending *pending, bool keeps_writes)
{
    progress_hold();
    struct pending ended = *pending;
    *pending = (struct pending){0};
    if (keeps_writes && !ended.has_fetched) {
        pending->accesses = ended.accesses;
        ended.accesses = (struct accesses){0};
    }
    progress_release();
    uses_end(ended.uses);
    uses_free(ended.uses);
    return ended.accesses;
}

void check_window_flush(struct window *window, int rank, bool is_local)
{
    struct checked_window *checked = find(window);
    if (!checked || (rank != EVERY_TARGET && (rank < 0 || rank >= window->size)))
        return;
    for (int i = rank == EVERY_TARGET ? 0 : rank;
         i < (rank == EVERY_TARGET ? window->size : rank + 1); i++) {
        struct accesses accesses = end_pending(&checked->targets[i], is_local);
        accesses_settle(&accesses, checked->comm, i);
    }
}

static void report_assertion(struct checked_window *checked, struct deed asserter,
                             struct deed denier)
{
    fault_report((struct fault){"an assertion is false", checked->comm, asserter, denier,
                                .remedy = "Pass 0, or only the assertions that hold."});
}

/* As the target, at the end of `epoch`. */
static void settle_exposure(struct checked_window *checked, const struct epoch *epoch,
                            struct accesses *accesses)
{
    for (int i = 0; epoch->assertions & MPI_MODE_NOPUT && i < accesses->count; i++) {
        const struct logged_access *access = &accesses->all[i];
        if (!access->is_local &&
            (access->kind == ACCESS_WRITE || access->kind == ACCESS_ATOMIC_UPDATE))
            report_assertion(checked,
                             (struct deed){job.rank, epoch->site, "asserts MPI_MODE_NOPUT", ""},
                             (struct deed){access->origin, &accesses->sites[access->site],
                                           "writes to its window", ""});
    }
    accesses_settle(accesses, checked->comm, checked->window->rank);
}

static void free_when_sent(struct request *send, void *memory)
{
    request_finish(&send, NULL);
    free(memory);
}

static void send_and_free(struct checked_window *checked, void *memory, int64_t bytes, int rank)
{
    struct request *send = NULL;
    message_start_send(memory, bytes, datatype_predefined(NUMBER_MPI_BYTE), rank, TAG_RECORD,
                       &checked->comm->team, &send);
    if (!request_watch(send, free_when_sent, memory))
        free_when_sent(send, memory);
}

static void send_record(struct checked_window *checked, int rank)
{
    struct accesses accesses = end_pending(&checked->targets[rank], false);
    int64_t bytes = 0;
    void *packed = accesses_pack(&accesses, &bytes);
    send_and_free(checked, packed, bytes, rank);
    accesses_clear(&accesses);
}

static void receive_record(struct checked_window *checked, int rank, struct accesses *accesses)
{
    struct status status;
    if (message_probe(rank, TAG_RECORD, &checked->comm->team, &status))
        return;
    void *packed = allocate_bytes((size_t)status.bytes);
    if (!message_receive(packed, status.bytes, datatype_predefined(NUMBER_MPI_BYTE), rank,
                         TAG_RECORD, &checked->comm->team, NULL))
        accesses_add_packed(accesses, packed);
    free(packed);
}

/* Only ranks that have dealt with each other exchange records. */
static void exchange_records(struct checked_window *checked, struct accesses *accesses)
{
    int size = checked->window->size;
    bool *sends = allocate(2 * (size_t)size, sizeof *sends), *receives = sends + size;
    for (int rank = 0; rank < size; rank++)
        if ((sends[rank] =
                 checked->targets[rank].operations || checked->targets[rank].accesses.count))
            send_record(checked, rank);
    collective_alltoall(&checked->comm->collective, sends, sizeof *sends, receives);
    for (int rank = 0; rank < size; rank++)
        if (receives[rank])
            receive_record(checked, rank, accesses);
    free(sends);
}

void check_window_fence(struct window *window, int assertions)
{
    static const char *const common[] = {"neither", "MPI_MODE_NOPRECEDE", "MPI_MODE_NOSUCCEED",
                                         "both"};
    struct checked_window *checked = find(window);
    /* The core refuses a fence inside another kind of epoch. */
    if (!checked || window->started || window->posted || window->locked_all ||
        window->locked_targets)
        return;
    if (assertions & MPI_MODE_NOPRECEDE && window->fence == FENCE_EPOCH)
        report_assertion(checked,
                         (struct deed){job.rank, call_site(),
                                       "asserts MPI_MODE_NOPRECEDE, but completes an access", ""},
                         (struct deed){0});
    check_common_argument(
        checked->comm, "of MPI_MODE_NOPRECEDE and MPI_MODE_NOSUCCEED, asserts %s",
        common[!!(assertions & MPI_MODE_NOPRECEDE) + 2 * !!(assertions & MPI_MODE_NOSUCCEED)]);
    struct accesses accesses = {0};
    exchange_records(checked, &accesses);
    settle_exposure(checked, &checked->fenced, &accesses);
    checked->fenced = (struct epoch){.assertions = assertions, .site = call_site()};
}

static void open_epoch(struct checked_window *checked, struct epoch *epoch,
                       const struct group *group, int assertions)
{
    free(epoch->ranks);
    *epoch = (struct epoch){group_map_ranks(&group->map, &checked->comm->members), group->map.size,
                            assertions, call_site()};
}

void check_window_post(struct window *window, const struct group *group, int assertions)
{
    struct checked_window *checked = find(window);
    if (checked)
        open_epoch(checked, &checked->posted, group, assertions);
}

void check_window_start(struct window *window, const struct group *group, int assertions)
{
    struct checked_window *checked = find(window);
    if (checked)
        open_epoch(checked, &checked->started, group, assertions);
}

void check_window_complete(struct window *window)
{
    struct checked_window *checked = find(window);
    if (!checked)
        return;
    for (int i = 0; i < checked->started.count; i++)
        send_record(checked, checked->started.ranks[i]);
    checked->started.count = 0;
}

void check_window_waited(struct window *window)
{
    struct checked_window *checked = find(window);
    if (!checked)
        return;
    struct accesses accesses = {0};
    for (int i = 0; i < checked->posted.count; i++)
        receive_record(checked, checked->posted.ranks[i], &accesses);
    checked->posted.count = 0;
    settle_exposure(checked, &checked->posted, &accesses);
}

void *check_window_before_free(struct window *window)
{
    struct checked_window *checked = find(window);
    /* The core refuses to free a window in an epoch. */
    if (!checked || window->fence == FENCE_EPOCH || window->started || window->posted ||
        window->locked_all || window->locked_targets)
        return NULL;
    if (window->flavor == MPI_WIN_FLAVOR_CREATE && checked->memory.count)
        bounds_check_still_there(checked->memory, scope_of(checked->comm)->maker);
    check_common_argument(checked->comm, "%s", "");
    return checked;
}

static void destroy(void *item)
{
    struct checked_window *checked = item;
    for (int rank = 0; rank < checked->comm->members.size; rank++) {
        accesses_clear(&checked->targets[rank].accesses);
        uses_free(checked->targets[rank].uses);
    }
    object_release(checked->comm);
    free(checked->targets);
    free(checked->posted.ranks);
    free(checked->started.ranks);
    free(checked);
}

void check_window_freed(void *before)
{
    struct checked_window *checked = before;
    if (!checked)
        return;
    progress_hold();
    if (find(checked->window) == checked)
        tdelete(checked, &windows, compare_windows);
    progress_release();
    destroy(checked);
}

void windows_forget(void)
{
    tdestroy(windows, destroy);
    windows = NULL;
}
