#include "job/cores.h"

#include "base/compiler.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void cores_allowed(cpu_set_t *mask)
{
    /* The call fails only on a host with more processors than the type can name. */
    if (sched_getaffinity(0, sizeof *mask, mask))
        memset(mask, 0xff, sizeof *mask);
}

/* Reads up to two numbers. One that is missing, or is "max", is 0. */
static void read_numbers(const char *folder, const char *name, long numbers[static 2])
{
    char text[PATH_MAX + NAME_MAX];
    snprintf(text, sizeof text, "%s/%s", folder, name);
    numbers[0] = numbers[1] = 0;
    FILE *file = fopen(text, "re");
    if (!file)
        return;
    if (fgets(text, sizeof text, file)) {
        char *rest = NULL;
        numbers[0] = strtol(text, &rest, 10);
        numbers[1] = strtol(rest, NULL, 10);
    }
    fclose(file);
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
    snprintf(folder, sizeof folder, "%s%s%.*s/", root, unified ? "" : "/cpu",
             (int)strcspn(line, "\n"), line);
    int64_t least = INT_MAX;
    for (char *end; limits && (end = strrchr(folder + strlen(root), '/'));) {
        *end = '\0';
        least = smaller(least, quota_of(folder, unified));
    }
    return least;
}

int cores_in_quota(const char *listing, const char *root)
{
    FILE *file = fopen(listing, "re");
    if (!file)
        return INT_MAX;
    int64_t least = INT_MAX;
    for (char line[PATH_MAX]; fgets(line, sizeof line, file);)
        least = smaller(least, quota_in_line(line, root));
    fclose(file);
    return (int)least;
}

int cores_usable(const cpu_set_t *mask)
{
    return (int)smaller(CPU_COUNT(mask), cores_in_quota("/proc/self/cgroup", "/sys/fs/cgroup"));
}

int cores_here(void)
{
    cpu_set_t allowed;
    cores_allowed(&allowed);
    return cores_usable(&allowed);
}
