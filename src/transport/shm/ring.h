/* A queue of records in shared memory, from one process to another. */
#pragma once

#include "base/compiler.h"

struct ring_writer {
    char *records;
};
