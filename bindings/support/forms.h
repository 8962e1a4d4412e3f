/* The forms of a collective, for the table's expressions. */
#pragma once

#include "comm/collectives.h"

#ifndef ABI_COLLECTIVES_MAY_ALIAS
#define ABI_COLLECTIVES_MAY_ALIAS false
#endif

static inline struct form blocking_form(void)
{
    return (struct form){.may_alias = ABI_COLLECTIVES_MAY_ALIAS};
}

static inline struct form nonblocking_form(struct request **request)
{
    return (struct form){.request = request, .may_alias = ABI_COLLECTIVES_MAY_ALIAS};
}

/* No hint changes a collective. */
static inline struct form persistent_form(const struct info *hints, struct request **request)
{
    (void)hints;
    return (struct form){
        .request = request, .persistent = true, .may_alias = ABI_COLLECTIVES_MAY_ALIAS};
}
