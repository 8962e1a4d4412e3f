/* How many processes can run at once. */
#pragma once

#include "hardware/processor_set.h"

/* The processors that this process may use. */
void cores_allowed(struct processors *mask);

/* The processors in `mask`, or the fewer that this process's cgroups pay for. */
int cores_usable(const struct processors *mask);

/* cores_usable() of cores_allowed(). */
int cores_here(void);

/* Whole processors that the tightest quota pays for, at least 1; INT_MAX with no quota. `listing`
 * is a file like /proc/self/cgroup, and `root` a folder like /sys/fs/cgroup. */
int cores_in_quota(const char *listing, const char *root);

/* As much of a file under /proc or /sys as fits, with a zero after it. */
bool read_kernel_file(const char *path, char *text, size_t capacity);
