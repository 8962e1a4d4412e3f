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

/* The same for a short line that has its newline, with a descriptor beside it. */
char *channel_hand_over(const char *line, int passed);

/* For a signal's handler: sends text with no lock and no allocation, and waits until there is an
 * answer, which it does not read. */
void channel_tell_last(const char *text, size_t length, int seconds);

/* A further line of an answer. */
char *channel_read(void);
