/* What a network's library may be tempted to change in a process that is not its own. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

struct process_state {
    struct sigaction actions[NSIG];
    unsigned char munmap_code[16];
    int variables;
};

static struct process_state process_state(void)
{
    struct process_state state = {0};
    for (int number = 1; number < NSIG; number++)
        sigaction(number, NULL, &state.actions[number]);
    memcpy(state.munmap_code, (const void *)munmap, sizeof state.munmap_code);
    while (environ[state.variables])
        state.variables++;
    return state;
}

static bool process_is_as(const struct process_state *before)
{
    struct process_state now = process_state();
    for (int number = 1; number < NSIG; number++)
        if (now.actions[number].sa_handler != before->actions[number].sa_handler)
            return false;
    return now.variables == before->variables &&
           !memcmp(now.munmap_code, before->munmap_code, sizeof now.munmap_code);
}
