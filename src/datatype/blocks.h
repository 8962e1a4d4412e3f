/* The inner loops of packing: copies of many blocks, with the choice of instructions made once. */
#pragma once

#include "base/compiler.h"

enum direction { PACK, UNPACK };

/* Copies `count` blocks of `size` bytes, in rising order. */
void blocks_copy_strided(char *to, int64_t to_stride, const char *from, int64_t from_stride,
                         int64_t size, int64_t count);

/* Block i is `size` bytes at memory + displacements[i], and they are packed end to end. */
void blocks_move_listed(enum direction direction, char *memory, const int64_t *displacements,
                        char *packed, int64_t size, int64_t count);

/* The same, where block i has starts[i + 1] - starts[i] bytes. */
void blocks_move_uneven(enum direction direction, char *memory, const int64_t *displacements,
                        char *packed, const int64_t *starts, int64_t count);
