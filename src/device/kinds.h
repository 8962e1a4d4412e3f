/* MPI's memory allocation kinds. Every kind that works does so on every object, asked for or not.
 */
#pragma once

#include "object/info.h"

#define KINDS_KEY "mpi_memory_alloc_kinds"
#define ASSERTED_KINDS_KEY "mpi_assert_memory_alloc_kinds"

/* Sets that key to the kinds that work now, among them those in `requested` in its own words. It
 * loads the drivers that those need. NULL stands for what the launcher was asked for. */
int kinds_report(struct info *info, const char *requested);

/* Copies the assertion if `given` has it, and all its kinds work. */
void kinds_note_assertion(struct info *hints, struct info *given);
