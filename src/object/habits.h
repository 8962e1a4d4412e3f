/* Whose answers a program gets where the standard leaves room, or where its own MPI is lenient. */
#pragma once

#include "base/compiler.h"

/* An ABI sets this at load. docs/abis.md lists what it changes. */
INTERNAL enum habits { HABITS_OF_STANDARD, HABITS_OF_MPICH, HABITS_OF_OPEN_MPI } habits;
