/* WEFT_CHECK: what entry points call in place of the core, or around it. `call` is the name of the
 * MPI function, and lasts for good. */
#pragma once

#include "base/settings.h"
#include "check/files.h"
#include "check/windows.h"
#include "comm/collectives.h"

/* These enclose each call. */
void check_enter(const char *call);
void check_leave(void);

/* For MPI_Init and each session. */
void check_allow_threads(int asked);

enum buffer_flag {
    BUFFER_WRITTEN = 1,
    BUFFER_PERSISTENT = 2, /* it is in use only from each MPI_Start on */
    BUFFER_SHARED = 4,     /* the program may use it meanwhile, so only its length is checked */
    BUFFER_MAY_ALIAS = 8,  /* it may lie in one that the call has listed as written */
};

/* Before a call, for each of its buffers. `type` may be NULL. */
void check_buffer(const void *buffer, int64_t count, struct datatype *type, unsigned flags);

/* The request, which may be NULL, keeps the call's buffers in use. */
void check_request_made(const struct request *request);
void check_requests_start(int64_t count, struct request *const *requests);

/* These enclose a call that may show the program that some requests are complete. */
enum request_call { REQUESTS_ARE_FINISHED, REQUESTS_ARE_VIEWED, REQUESTS_ARE_FREED };
void *check_requests_before(int64_t count, struct request *const *requests);
void check_requests_after(int64_t count, struct request *const *requests, void *before,
                          enum request_call call);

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
    TRANSFER_READY = 16,
};

/* Any send, receive or exchange. It blocks if `request` is NULL. `comm` is NULL for a claimed
 * message. */
int check_transfer(unsigned flags, struct comm *comm, const struct leg *send,
                   const struct leg *receive, struct request **request, struct status *status);

/* After MPI_Psend_init or MPI_Precv_init. `count` is the total. */
void check_partitioned(struct comm *comm, bool sending, int64_t count, struct datatype *type,
                       int rank, int tag);

/* Corrects what a probe has found. */
void check_probed(struct comm *comm, struct status *status);

/* The form in which a collective is compared with the other members' before it runs. */
struct form check_form(const char *call, struct comm *comm, struct form form);

/* Compares only the name of a collective call. It blocks if `request` is NULL, and else puts off
 * the completion of that request. */
void check_collective_call(const char *call, struct comm *comm, struct request **request);

/* Compares the name of the current call, and a description of what must be the same on all ranks.
 */
PRINTF_LIKE(2, 3) void check_common_argument(struct comm *comm, const char *format, ...);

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
