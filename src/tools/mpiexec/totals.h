/* The ranks' counters, added up for --counters. */
#pragma once

#include "base/compiler.h"

/* Takes a line with the fields name= and value=. */
void totals_add(const char *request);

void totals_print(void);
