/* What the checks find, and where. All of it is guarded by progress_hold(). */
#pragma once

#include "check/contents.h"
#include "check/site.h"
#include "comm/comm.h"

/* Its name, or "an unnamed communicator". */
struct phrase comm_describe(struct comm *comm);

/* Those before FINDING_FIRST_NOTE make the job fail. */
enum finding_kind {
    FINDING_UNRECEIVED,
    FINDING_UNPAIRED,
    FINDING_UNFINISHED,
    FINDING_CLAIMED,
    FINDING_OPEN_FILE,
    FINDING_FIRST_NOTE,
    FINDING_UNTYPED = FINDING_FIRST_NOTE,
    FINDING_UNFREED,
};

/* Keeps a finding for the end. Those of one kind and site are counted, and the first one's
 * `detail` stands for all. `rank` is in the job. */
void finding_add(enum finding_kind kind, const struct site *site, int rank, const char *detail);

void finding_add_untyped(const struct site *site, int rank, const struct contents *sent,
                         const struct contents *received);

/* Moves every rank's findings to rank 0 of `team`. All call it. */
void findings_gather(struct team *team, int tag);

/* Prints and forgets them. After any but a note, a process that exits with 0 exits with 1. */
void findings_print(void);

void findings_close(void);
