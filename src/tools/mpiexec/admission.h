/* Who may join the job. A rank may run as any user and in any namespace, so it proves itself with a
 * key from its environment, which no other user can read. It shows the first half, and mpiexec
 * answers with the second. */
#pragma once

#include "base/compiler.h"

/* For WEFT_JOB_KEY. */
const char *admission_key(void);

/* NULL unless the request has "key=" with the first half; else the second. */
const char *admission_answer(const char *request);
