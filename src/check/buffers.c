#include "check/buffers.h"

#include "base/allocate.h"
#include "base/hash.h"
#include "check/bounds.h"
#include "check/call.h"
#include "check/fault.h"
#include "check/runs.h"
#include "device/twin.h"
#include "memory/interval.h"

#include <stdlib.h>
#include <string.h>

/* Interleaved buffers would otherwise take quadratic time. */
enum { MOST_RUNS = 1 << 16, MOST_RIVALS = 64 };

struct use {
    struct interval interval; /* in a tree while it is active */
    struct use *next;
    struct buffer data;
    const struct site *site;
    unsigned flags;
    bool is_active, is_sealed;
    uint64_t seal;     /* a hash of the contents */
    struct span *runs; /* the first ones, sorted; NULL until needed */
    int run_count;
};

static struct interval *trees[2]; /* of those that are read, and written */
static _Thread_local struct use *listed;

static bool is_written(const struct use *use)
{
    return use->flags & BUFFER_WRITTEN;
}

static void sort_runs(struct use *use)
{
    if (use->runs)
        return;
    struct run_walk walk = runs_of(use->data);
    for (struct span run; use->run_count < MOST_RUNS && runs_next(&walk, &run);) {
        if (!(use->run_count & (use->run_count - 1)))
            use->runs = reallocate(use->runs, 2 * (size_t)use->run_count + 1, sizeof run);
        use->runs[use->run_count++] = run;
    }
    if (use->runs)
        qsort(use->runs, (size_t)use->run_count, sizeof *use->runs, compare_runs);
}

static bool overlaps_itself(struct use *use)
{
    sort_runs(use);
    for (int i = 1; i < use->run_count; i++)
        if (use->runs[i].first < use->runs[i - 1].first + use->runs[i - 1].bytes)
            return true;
    return false;
}

static bool overlap(struct use *one, struct use *other)
{
    sort_runs(one);
    sort_runs(other);
    for (int i = 0, j = 0; i < one->run_count && j < other->run_count;) {
        struct span a = one->runs[i], b = other->runs[j];
        if (a.first + a.bytes <= b.first)
            i++;
        else if (b.first + b.bytes <= a.first)
            j++;
        else
            return true;
    }
    return false;
}

static bool is_in_list(const struct use *use, const struct use *list)
{
    while (list && list != use)
        list = list->next;
    return list;
}

static struct use *find_rival(struct use *use, struct interval *tree)
{
    struct interval *each = NULL;
    for (int i = 0; i < MOST_RIVALS &&
                    (each = interval_next(tree, use->interval.start, use->interval.end, each));
         i++)
        if (overlap(use, (struct use *)each))
            return (struct use *)each;
    return NULL;
}

static void report_overlap(const struct use *use, const struct use *rival)
{
    if (rival == use || is_in_list(rival, use->next)) {
        fault_report((struct fault){
            "a call's own buffers overlap",
            .first = {job.rank, use->site,
                      is_written(use) && is_written(rival)
                          ? "receives twice into the same bytes"
                          : "receives into bytes that it also sends",
                      ""},
            .remedy = "Check the addresses, the counts and the datatypes' displacements."});
        return;
    }
    fault_report((struct fault){
        is_written(use) && is_written(rival) ? "two pending receives overlap"
                                             : "a buffer is sent and received at once",
        NULL,
        {job.rank, rival->site,
         is_written(rival) ? "is still receiving into" : "is still sending from", "a buffer"},
        {job.rank, use->site, is_written(use) ? "receives into" : "sends from",
         "some of the same bytes"},
        .remedy = "Complete the first operation before the second, or give each its own memory."});
}

static void activate(struct use *use)
{
    if (!bounds_check(use->data, use->site))
        return;
    progress_hold();
    struct use *rival =
        is_written(use) && overlaps_itself(use) ? use : find_rival(use, trees[true]);
    bool is_in_place =
        rival && !is_written(use) && use->flags & BUFFER_MAY_ALIAS && is_in_list(rival, use->next);
    if (!rival && is_written(use))
        rival = find_rival(use, trees[false]);
    if (rival && !is_in_place)
        report_overlap(use, rival);
    use->is_active = !rival;
    if (use->is_active)
        interval_insert(&trees[is_written(use)], &use->interval);
    progress_release();
}

static void deactivate(struct use *use)
{
    progress_hold();
    if (use->is_active)
        interval_remove(&trees[is_written(use)], &use->interval);
    use->is_active = use->is_sealed = false;
    progress_release();
}

static uint64_t hash_contents(struct buffer data)
{
    uint64_t words[512], hash = 0;
    data = buffer_anywhere(data);
    for (int64_t done = 0; done < buffer_bytes(data); done += sizeof words) {
        int64_t bytes = smaller(buffer_bytes(data) - done, sizeof words), count = (bytes + 7) / 8;
        words[count - 1] = 0;
        datatype_pack(data.type, data.address, done, words, bytes);
        uint64_t sum = 0; /* whose terms need not wait for each other */
        for (int64_t i = 0; i < count; i++)
            sum += hash_mix(words[i], (uint64_t)i);
        hash = hash_mix(hash, sum);
    }
    object_release(data.type);
    return hash;
}

static void seal(struct use *use, bool is_filled)
{
    use->is_sealed = use->is_active && (is_filled || !is_written(use));
    if (use->is_sealed)
        use->seal = hash_contents(use->data);
}

void check_buffer(const void *buffer, int64_t count, struct datatype *type, unsigned flags)
{
    int64_t bytes = 0; /* what overflows is the core's to refuse */
    if (!settings.check || !type || count <= 0 || !type->size ||
        __builtin_mul_overflow(count, larger(type->size, llabs(type->extent)), &bytes) ||
        bytes > INT64_MAX / 4)
        return;
    struct span span = datatype_span(type, count);
    uintptr_t start = (uintptr_t)displace(buffer, span.first);
    struct use *use = allocate(1, sizeof *use);
    *use = (struct use){{.start = start, .end = start + (uintptr_t)span.bytes},
                        listed,
                        {(void *)buffer, count, type},
                        call_site(),
                        .flags = flags};
    object_retain(type);
    listed = use;
    if (flags & BUFFER_SHARED)
        bounds_check(use->data, use->site);
    else if (!(flags & BUFFER_PERSISTENT))
        activate(use);
}

struct use *buffers_take(struct use *rest, bool is_filled)
{
    struct use **end = &listed;
    for (; *end; end = &(*end)->next)
        seal(*end, is_filled);
    *end = rest;
    rest = listed;
    listed = NULL;
    return rest;
}

void buffers_release(void)
{
    uses_free(listed);
    listed = NULL;
}

void uses_begin(struct use *uses)
{
    /* Those that are written go first, as they were listed. */
    for (int writes = 1; writes >= 0; writes--) {
        for (struct use *use = uses; use; use = use->next) {
            if (use->is_active || !(use->flags & BUFFER_PERSISTENT) || is_written(use) != writes)
                continue;
            activate(use);
            seal(use, false);
        }
    }
}

void uses_end(struct use *uses)
{
    for (struct use *use = uses; use; use = use->next) {
        if (use->is_active && bounds_check_still_there(use->data, use->site) && use->is_sealed &&
            hash_contents(use->data) != use->seal)
            fault_report((struct fault){
                is_written(use) ? "a result buffer is changed while it is in use"
                                : "a send buffer is changed while it is in use",
                NULL,
                {job.rank, use->site, "starts to use it", ""},
                {job.rank, call_site(), "finds other bytes in it", ""},
                .remedy = "Leave the buffer alone until the operation is complete."});
        deactivate(use);
    }
}

void uses_free(struct use *uses)
{
    while (uses) {
        struct use *use = uses;
        uses = use->next;
        deactivate(use);
        object_release(use->data.type);
        free(use->runs);
        free(use);
    }
}
