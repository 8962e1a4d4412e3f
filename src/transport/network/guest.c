#include "transport/network/guest.h"

#include "base/allocate.h"
#include "base/descriptor.h"

#include <stdlib.h>

struct guest guest_enter(const struct variable_default *variables, size_t count)
{
    struct guest guest = {.variables = variables, .held_streams = standard_streams_hold()};
    for (size_t i = 0; i < count; i++) {
        if (getenv(variables[i].name))
            continue;
        variable_set(variables[i].name, variables[i].value);
        guest.were_set |= UINT64_C(1) << i;
    }
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &guest.signals);
    guest.actions = allocate(NSIG, sizeof *guest.actions);
    for (int number = 1; number < NSIG; number++)
        sigaction(number, NULL, &guest.actions[number]);
    return guest;
}

void guest_leave(const struct guest *guest)
{
    for (int number = 1; number < NSIG; number++) {
        struct sigaction now;
        if (!sigaction(number, NULL, &now) && now.sa_handler != guest->actions[number].sa_handler)
            sigaction(number, &guest->actions[number], NULL);
    }
    free(guest->actions);
    pthread_sigmask(SIG_SETMASK, &guest->signals, NULL);
    for (size_t i = 0; i < 64; i++)
        if (guest->were_set >> i & 1)
            unsetenv(guest->variables[i].name);
    standard_streams_release(guest->held_streams);
}
