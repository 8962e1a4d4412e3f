#include "check/accesses.h"

#include "base/allocate.h"
#include "check/call.h"
#include "check/fault.h"
#include "check/runs.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_RUNS = 1 << 16, MOST_SITES = 256 };

struct packed {
    int count, site_count;
    struct logged_access all[]; /* and then the sites */
};

static void append(struct accesses *record, struct logged_access access)
{
    if (!(record->count & (record->count - 1)))
        record->all = reallocate(record->all, 2 * (size_t)record->count + 1, sizeof access);
    record->all[record->count++] = access;
}

/* -1 if there are too many. */
static int number_site(struct accesses *record, const struct site *site)
{
    for (int i = record->site_count; i-- > 0;)
        if (site_equals(&record->sites[i], site))
            return i;
    if (record->site_count == MOST_SITES)
        return -1;
    record->sites = reallocate(record->sites, (size_t)record->site_count + 1, sizeof *site);
    record->sites[record->site_count] = *site;
    return record->site_count++;
}

void accesses_add(struct accesses *record, struct buffer data, enum access_kind kind, bool is_local)
{
    struct datatype *basic = data.type->basic;
    struct logged_access access = {
        .origin = job.rank,
        .site = number_site(record, call_site()),
        .basic = basic ? (uint16_t)object_number(&basic->annotated.object) : 0,
        .kind = (uint8_t)kind,
        .is_local = is_local};
    struct run_walk walk = runs_of(data);
    while (access.site >= 0 && record->count < MOST_RUNS && runs_next(&walk, &access.run))
        append(record, access);
}

void *accesses_pack(const struct accesses *record, int64_t *bytes)
{
    size_t run_bytes = (size_t)record->count * sizeof *record->all;
    size_t site_bytes = (size_t)record->site_count * sizeof *record->sites;
    *bytes = (int64_t)(sizeof(struct packed) + run_bytes + site_bytes);
    struct packed *packed = allocate_bytes((size_t)*bytes);
    *packed = (struct packed){record->count, record->count ? record->site_count : 0};
    if (record->count)
        memcpy(mempcpy(packed->all, record->all, run_bytes), record->sites, site_bytes);
    return packed;
}

void accesses_add_packed(struct accesses *record, const void *bytes)
{
    const struct packed *packed = bytes;
    const struct site *sites = (const struct site *)(packed->all + packed->count);
    int numbers[MOST_SITES] = {0};
    for (int i = 0; i < packed->site_count; i++)
        numbers[i] = number_site(record, &sites[i]);
    for (int i = 0; i < packed->count; i++) {
        struct logged_access access = packed->all[i];
        access.site = numbers[access.site];
        if (access.site >= 0)
            append(record, access);
    }
}

static bool only_reads(const struct logged_access *access)
{
    return access->kind == ACCESS_READ || access->kind == ACCESS_ATOMIC_READ;
}

/* Two origin buffers are compared as buffers. */
static bool conflict(const struct logged_access *one, const struct logged_access *other)
{
    if ((only_reads(one) && only_reads(other)) || (one->is_local && other->is_local))
        return false;
    return one->kind < ACCESS_ATOMIC_READ || other->kind < ACCESS_ATOMIC_READ ||
           one->basic != other->basic;
}

static struct deed deed_of(const struct accesses *record, const struct logged_access *access,
                           int target, struct phrase *room)
{
    static const char *const verbs[] = {"reads", "writes", "atomically reads",
                                        "atomically updates"};
    bool is_atomic = access->kind >= ACCESS_ATOMIC_READ && access->basic;
    snprintf(room->text, sizeof room->text,
             "bytes %" PRId64 " to %" PRId64 " of rank %d's window%s%s", access->run.first,
             access->run.first + access->run.bytes - 1, target,
             is_atomic          ? ", as "
             : access->is_local ? ", which are its origin buffer"
                                : "",
             is_atomic ? datatype_label(datatype_predefined(access->basic)) : "");
    return (struct deed){access->origin, &record->sites[access->site], verbs[access->kind],
                         room->text};
}

/* In order of their starts, an access meets an earlier one of some kind only if it meets the one
 * of that kind that reaches furthest. */
void accesses_settle(struct accesses *record, struct comm *comm, int target)
{
    const struct logged_access *furthest[2 * ACCESS_KINDS] = {0};
    struct phrase rooms[2];
    if (record->count)
        qsort(record->all, (size_t)record->count, sizeof *record->all, compare_runs);
    target = rank_map_index(&comm->members, target);
    for (int i = 0; i < record->count; i++) {
        const struct logged_access *access = &record->all[i];
        for (size_t kind = 0; kind < COUNT_OF(furthest); kind++) {
            const struct logged_access *earlier = furthest[kind];
            if (earlier && earlier->run.first + earlier->run.bytes > access->run.first &&
                conflict(earlier, access))
                fault_report((struct fault){"accesses conflict in one epoch", comm,
                                            deed_of(record, earlier, target, &rooms[0]),
                                            deed_of(record, access, target, &rooms[1]),
                                            .remedy = "Put a fence or a flush between them, or "
                                                      "make both accumulates of one type."});
        }
        const struct logged_access **own = &furthest[2 * access->kind + access->is_local];
        if (!*own || (*own)->run.first + (*own)->run.bytes < access->run.first + access->run.bytes)
            *own = access;
    }
    accesses_clear(record);
}

void accesses_clear(struct accesses *record)
{
    free(record->all);
    free(record->sites);
    *record = (struct accesses){0};
}
