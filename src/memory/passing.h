/* Passing segments' descriptors over a socket, for where /proc/PID/fd does not serve: between
 * namespaces, from a process that is not dumpable or has changed its user, and after the owner's
 * end. Each process has one socket, and heeds only those who show its secret, which is in the names
 * of its segments.
 *
 * A thread answers where it is likely to be needed, and from the first request on. Until then the
 * progress engine looks now and then. Thread-safe. */
#pragma once

#include "memory/segment.h"

/* Fills in this process's socket and secret. False, with errno set, if it cannot have a socket. */
bool passing_sign(struct segment_name *name);

/* Waits for the owner's answer. -1, with errno set, if it has ended or has closed the segment. */
int passing_ask(const struct segment_name *name);

/* Answers those who wait, unless the thread does. */
void passing_serve(void);

/* Leaves an own segment to the owner of `heir`, who can then map it after this process has ended.
 * False to try again later. */
bool passing_bequeath(const struct segment_name *own, const struct segment_name *heir);

/* Hands over the mapping of a segment that was left to this process, or gives NULL. */
void *passing_inherit(const struct segment_name *name, size_t *size);

void passing_close(void);
