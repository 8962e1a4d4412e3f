#include "transport/network/guest.h"

#include "base/allocate.h"
#include "base/descriptor.h"

#include <stdlib.h>

struct visit visit_begin(const struct variable_default *variables, size_t count)
{
    struct visit visit = {.variables = variables, .held_streams = standard_streams_hold()};
    for (size_t i = 0; i < count; i++) {
        if (getenv(variables[i].name))
            continue;
        variable_set(variables[i].name, variables[i].value);
        visit.were_set |= UINT64_C(1) << i;
    }
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &visit.signals);
    return visit;
}

void visit_end(const struct visit *visit)
{
    pthread_sigmask(SIG_SETMASK, &visit->signals, NULL);
    for (size_t i = 0; i < 64; i++)
        if (visit->were_set >> i & 1)
            unsetenv(visit->variables[i].name);
    standard_streams_release(visit->held_streams);
}
