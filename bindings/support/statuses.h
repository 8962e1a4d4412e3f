/* Statuses to and from the core. An input goes through status_in() and an output through
 * status_prepare(); each returns what the core takes, which may be `room`. status_out() then passes
 * on whatever the core wrote. */
#pragma once

#include "base/report.h"
#include "support/handles.h"
#include "support/scratch.h"

/* The codes that a program adds lie above MPI_ERR_LASTCODE, in the core and in the ABI alike. */
int error_in(int code);
int error_out(int code);

#ifdef STANDARD_ABI

#define ABI_STATUS_IGNORE NULL

ALWAYS_INLINE struct status *status_in(const MPI_Status *given, struct status *room)
{
    return (struct status *)given;
}

ALWAYS_INLINE struct status *status_prepare(MPI_Status *given, struct status *room)
{
    return given;
}

ALWAYS_INLINE struct status *statuses_prepare(struct scratch *room, int count, MPI_Status *given)
{
    return given;
}

ALWAYS_INLINE void status_out(MPI_Status *given, const struct status *status)
{
}

ALWAYS_INLINE void statuses_out(MPI_Status *given, const struct status *statuses, int count)
{
}

#else

enum { UNWRITTEN = INT32_MIN };

static inline struct status *status_in(const MPI_Status *given, struct status *room)
{
    room->source = rank_in(given->source);
    room->tag = tag_in(given->tag);
    room->error = error_in(given->error);
    status_load_length(room, given);
    return room;
}

ALWAYS_INLINE struct status *status_prepare(MPI_Status *given, struct status *room)
{
    if (given == ABI_STATUS_IGNORE)
        return NULL;
    room->source = room->tag = room->cancelled = 0;
    room->bytes = room->error = UNWRITTEN;
    return room;
}

ALWAYS_INLINE struct status *statuses_prepare(struct scratch *room, int count, MPI_Status *given)
{
    if (given == ABI_STATUS_IGNORE)
        return NULL;
    struct status *statuses = scratch_take(room, count, sizeof *statuses);
    for (int i = 0; i < count; i++)
        statuses[i] = (struct status){.error = UNWRITTEN, .bytes = UNWRITTEN};
    return statuses;
}

ALWAYS_INLINE void status_out(MPI_Status *given, const struct status *status)
{
    if (!status)
        return;
    if (status->bytes != UNWRITTEN) {
        given->source = rank_out(status->source);
        given->tag = tag_out(status->tag);
        status_store_length(given, status);
    }
    if (UNLIKELY(status->error != UNWRITTEN))
        given->error = error_out(status->error);
}

ALWAYS_INLINE void statuses_out(MPI_Status *given, const struct status *statuses, int count)
{
    for (int i = 0; statuses && i < count; i++) {
        if (!IS_MPICH_ABI && statuses[i].bytes != UNWRITTEN) /* after MPI_Waitsome too */
            given[i].error = MPI_SUCCESS;
        status_out(&given[i], &statuses[i]);
    }
}

#endif

/* The standard leaves the error fields alone on success, but programs read them after MPI_Waitall,
 * since MPICH and Open MPI do not. */
ALWAYS_INLINE void statuses_succeed(MPI_Status *given, int count)
{
    for (int i = 0; given != ABI_STATUS_IGNORE && i < count; i++)
        given[i].error = MPI_SUCCESS;
}

/* For a callback that reads and writes one of the core's statuses. */
static inline MPI_Status status_lend(const struct status *status)
{
#ifdef STANDARD_ABI
    return *status;
#else
    MPI_Status lent = {0};
    status_out(&lent, status);
    return lent;
#endif
}

static inline void status_take_back(struct status *status, const MPI_Status *lent)
{
    *status = *status_in(lent, status);
}

ALWAYS_INLINE bool status_is_ignored(const MPI_Status *given)
{
    return given == ABI_STATUS_IGNORE;
}

/* Where ignoring a status has a sentinel of its own, NULL is a mistake. */
ALWAYS_INLINE bool status_is_bad(const MPI_Status *given)
{
    return !given && !status_is_ignored(given);
}
