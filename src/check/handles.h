/* The handles that the program holds, and where it got them. */
#pragma once

#include "check/findings.h"

/* NULL if the program holds no handle to `object`. */
const struct site *handle_maker(void *object);

/* Makes a finding of each, and forgets it. */
void handles_report(void);

void handles_close(void);
