/* Keeps the library's descriptors off the numbers 0 to 2. A program that has closed a standard
 * stream would otherwise print into one of them. */
#pragma once

/* Takes what a call that makes a descriptor returned. Gives the descriptor, moved if need be and
 * then closed on exec, or -1 with errno set. */
int descriptor_keep(int descriptor);

/* The same for pipe2() and socketpair(), whose result is `status`. */
int descriptor_keep_pair(int status, int pair[static 2]);

void close_keeping_errno(int descriptor);

/* For calls into other libraries: fills the closed standard streams until the release, which takes
 * what the hold returned. */
unsigned standard_streams_hold(void);
void standard_streams_release(unsigned held);
