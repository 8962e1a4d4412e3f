/* What a wait is for. Nobody looks unless it lasts, and then only to tell the user. */
#pragma once

#include "message/team.h"

enum need_kind {
    NEED_UNKNOWN,
    NEED_MESSAGE,     /* from `peer` */
    NEED_RECEIVE,     /* of a message to `peer` */
    NEED_MEMBER,      /* `peer` to do its part in a collective or an epoch */
    NEED_LOCK,        /* on the window at `peer` */
    NEED_ANY_REQUEST, /* of `requests` */
    NEED_COMPLETION,  /* of a generalized request, which no message brings about */
    NEED_CALLER,      /* from outside the job */
};

enum { ANY_PEER = -1 };

struct need {
    enum need_kind kind;
    const struct team *team; /* or NULL */
    int peer, tag;
    struct request *const *requests;
    int request_count;
    const char *remark; /* why the wait may surprise the user, or NULL */
};

static inline struct need need_of(enum need_kind kind, const struct team *team, int rank, int tag)
{
    int peer = team && rank >= 0 ? rank_map_index(&team->map, rank) : ANY_PEER;
    return (struct need){.kind = kind, .team = team, .peer = peer, .tag = tag};
}

/* Call it under the polling lock. */
struct need request_need(const struct request *request);
