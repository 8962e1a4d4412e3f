/* The MPIR process acquisition interface, by which a parallel debugger finds a job's ranks. It
 * looks in the process that the user started, so the supervisor sends the table to the guard. */
#pragma once

#include "base/compiler.h"

/* Whether a debugger started mpiexec. Ranks then wait in MPI_Init until it has attached to them. */
bool mpir_holds_ranks(void);

/* For the supervisor: sends the first world's table. */
void mpir_send_table(int socket);

/* For the guard: takes what has come. True once the table is whole and a debugger has seen it. */
bool mpir_take_table(int socket);
