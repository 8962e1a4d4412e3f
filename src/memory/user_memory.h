/* MPI_Alloc_mem and MPI_Free_mem. */
#pragma once

#include "object/info.h"

/* `base` points to a pointer, which receives shareable memory. */
int memory_allocate(int64_t size, struct info *info, void *base);
int memory_free(void *base);

/* What the hint mpi_minimum_memory_alignment asks for, or 1. */
size_t memory_alignment_hint(struct info *info);
