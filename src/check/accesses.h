/* A record of one-sided accesses to one target, none of which is ordered before another. */
#pragma once

#include "check/site.h"
#include "check/windows.h"
#include "collective/operation.h"

struct logged_access {
    struct span run; /* in the target's window */
    int origin;      /* in the job */
    int site;        /* among the record's */
    uint16_t basic;  /* the number of an accumulate's predefined type */
    uint8_t kind;    /* enum access_kind */
    bool is_local;   /* the memory is an origin buffer of the target's own */
};

/* All zeroes is an empty record. */
struct accesses {
    struct logged_access *all;
    struct site *sites;
    int count, site_count;
};

/* Of the current call. The buffer of `data` is an offset in the window. A full record drops it. */
void accesses_add(struct accesses *record, struct buffer data, enum access_kind kind,
                  bool is_local);

/* For another process of this job. The caller frees it. */
void *accesses_pack(const struct accesses *record, int64_t *bytes);
void accesses_add_packed(struct accesses *record, const void *bytes);

/* Reports conflicts in the window of `target`, which is a rank of `comm`, and empties the record.
 */
void accesses_settle(struct accesses *record, struct comm *comm, int target);

void accesses_clear(struct accesses *record);
