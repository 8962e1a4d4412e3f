/* mpiexec is two processes, so that whichever is killed, the other ends the job. The one that the
 * user started only passes signals on. Its child supervises the ranks. */
#pragma once

#include "base/compiler.h"

/* What the guard sends for each signal that it gets. */
struct signal_notice {
    uint8_t signal; /* or 0, when a debugger lets the ranks go */
    bool to_group;  /* then all in mpiexec's process group have had it */
    bool from_terminal;
};

/* Returns in the supervisor, which reads notices from the descriptor until the guard dies. */
int guard_start(void);

/* Gives a new rank the signal mask that mpiexec started with. */
void guard_restore_signals(void);
