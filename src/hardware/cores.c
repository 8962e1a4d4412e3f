#include "hardware/cores.h"

#include "base/allocate.h"
#include "base/descriptor.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void cores_allowed(struct processors *mask)
{
    *mask = (struct processors){0};
    if (sched_getaffinity(0, sizeof *mask, mask->sets) == 0)
        return;
    /* A sandbox may deny the call. */
    for (long i = larger(1, sysconf(_SC_NPROCESSORS_ONLN)); i--;)
        processors_add(mask, (int)i);
}

/* Not stdio, whose descriptor could take the number of a closed standard stream. */
bool read_kernel_file(const char *path, char *text, size_t capacity)
{
    int file = descriptor_keep((int)TEMP_FAILURE_RETRY(open(path, O_RDONLY | O_CLOEXEC)));
    if (file < 0)
        return false;
    size_t length = 0;
    for (ssize_t count = 1; count > 0 && length < capacity - 1; length += (size_t)larger(count, 0))
        count = TEMP_FAILURE_RETRY(read(file, text + length, capacity - 1 - length));
    text[length] = '\0';
    close(file);
    return true;
}

/* Reads up to two numbers. One that is missing, or is "max", is 0. */
static void read_numbers(const char *folder, const char *name, long numbers[static 2])
{
    char path[PATH_MAX + NAME_MAX];
    char text[64] = "";
    snprintf(path, sizeof path, "%s/%s", folder, name);
    read_kernel_file(path, text, sizeof text);
    char *rest = NULL;
    numbers[0] = strtol(text, &rest, 10);
    numbers[1] = strtol(rest, NULL, 10);
}

static int64_t quota_of(const char *folder, bool unified)
{
    long quota[2];
    read_numbers(folder, unified ? "cpu.max" : "cpu.cfs_quota_us", quota);
    if (quota[0] > 0 && !unified) {
        long period[2];
        read_numbers(folder, "cpu.cfs_period_us", period);
        quota[1] = period[0];
    }
    return quota[0] > 0 && quota[1] > 0 ? larger(1, quota[0] / quota[1]) : INT_MAX;
}

/* A line is "NUMBER:CONTROLLERS:PATH". Each group above this one limits it too. */
static int64_t quota_in_line(char *line, const char *root)
{
    strsep(&line, ":");
    char *controllers = strsep(&line, ":");
    if (!line)
        return INT_MAX;
    bool unified = !*controllers;
    bool limits = unified;
    while (controllers)
        limits |= strcmp(strsep(&controllers, ","), "cpu") == 0;
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s%s%s/", root, unified ? "" : "/cpu", line);
    int64_t least = INT_MAX;
    for (char *end; limits && (end = strrchr(folder + strlen(root), '/'));) {
        *end = '\0';
        least = smaller(least, quota_of(folder, unified));
    }
    return least;
}

int cores_in_quota(const char *listing, const char *root)
{
    enum { LISTING_BYTES = 16 * PATH_MAX };
    char *text = allocate_bytes(LISTING_BYTES);
    int64_t least = INT_MAX;
    for (char *rest = read_kernel_file(listing, text, LISTING_BYTES) ? text : NULL; rest;)
        least = smaller(least, quota_in_line(strsep(&rest, "\n"), root));
    free(text);
    return (int)least;
}

int cores_usable(const struct processors *mask)
{
    return (int)smaller(processors_count(mask),
                        cores_in_quota("/proc/self/cgroup", "/sys/fs/cgroup"));
}

int cores_here(void)
{
    struct processors allowed;
    cores_allowed(&allowed);
    return cores_usable(&allowed);
}
