/* Unwinds another process, which stands still for that time. */
#pragma once

#include <stdio.h>
#include <sys/types.h>

/* Writes its main thread's trace; or nothing, if it may not be traced. */
void attach_write_trace(FILE *out, pid_t process);
