/* What every rank is doing, in few lines. */
#pragma once

#include "base/words.h"

/* Adds lines to `picture`. It may take seconds, to find source lines. */
void picture_draw(struct words *picture);

/* On mpiexec's standard error. */
void picture_show(void);
