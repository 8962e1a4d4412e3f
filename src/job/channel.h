/* This process's socket to its launcher, which carries the lines of job/wire.h. Thread-safe. */
#pragma once

#include "base/compiler.h"

/* Takes the socket over, and keeps it from programs that this one starts. */
void channel_open(int socket);
void channel_close(void);

/* Sends a line that has no answer. It need not wait for another thread's question. */
PRINTF_LIKE(1, 2) void channel_tell(const char *format, ...);

/* Sends a line and returns the answer, which is to be freed; NULL if the launcher is gone. */
PRINTF_LIKE(1, 2) char *channel_ask(const char *format, ...);

/* A further line of an answer. */
char *channel_read(void);
