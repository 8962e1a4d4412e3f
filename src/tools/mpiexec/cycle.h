/* Who waits for whom. */
#pragma once

#include "base/words.h"

/* Adds a line for a cycle of waiting ranks, or else for the rank at which the waiting ends. */
void cycle_describe(struct words *picture);
