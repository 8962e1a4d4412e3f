/* WEFT_CHECK: what entry points call in place of the core, or around it. `call` is the name of the
 * MPI function, and lasts for good. */
#pragma once

#include "base/settings.h"
#include "comm/collectives.h"

/* Whether the messages and collectives of a communicator, which may be NULL, are checked. Those
 * that reach another job are not, because that job may not take part. */
bool check_covers(struct comm *comm);
bool check_covers_claimed(const struct message *message);

/* One direction of a point-to-point call. It has no type if the call lacks it. */
struct leg {
    const void *buffer;
    int64_t count;
    struct datatype *type;
    int rank, tag;
    struct message **claimed; /* received in place of `rank` and `tag`, or NULL */
};

enum transfer_flag {
    TRANSFER_PERSISTENT = 1,
    TRANSFER_BUFFERED = 2,
    TRANSFER_REPLACES = 4,
    TRANSFER_SYNCHRONOUS = 8,
};

/* Any send, receive or exchange. It blocks if `request` is NULL. `comm` is NULL for a claimed
 * message. */
int check_transfer(const char *call, unsigned flags, struct comm *comm, const struct leg *send,
                   const struct leg *receive, struct request **request, struct status *status);

/* Corrects what a probe has found. */
void check_probed(struct comm *comm, struct status *status);

/* The form in which a collective is compared with the other members' before it runs. */
struct form check_form(const char *call, struct comm *comm, struct form form);

/* Compares only the name of a collective call. It blocks if `request` is NULL, and else puts off
 * the completion of that request. */
void check_collective_call(const char *call, struct comm *comm, struct request **request);

/* The program has been given a handle to `object`, which may be NULL. */
void check_handle_made(const char *call, void *object);

/* These enclose a call that frees some of an array of objects, and leaves NULL in their places. */
void *check_handles_before(int64_t count, void *objects);
void check_handles_after(int64_t count, const void *objects, void *before);

/* For MPI_Finalize, which all ranks call: prints the job's findings. */
void check_finalize(bool sessions_remain);

/* For the end of the last session: prints this rank's. */
void check_conclude(void);

void check_open(void);
void check_close(void);
