/* Preloaded into a launcher and its ranks, this stands in for the kernel's affinity calls on a host
 * of $PRETEND_PROCESSORS processors. A process's mask is the file $PRETEND_MASKS/PID, which lists
 * its processors; one with no such file may use them all. */
#include <errno.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default")))

static FILE *open_mask(pid_t process, const char *mode)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%d", getenv("PRETEND_MASKS"), process ? process : gettid());
    return fopen(path, mode);
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's are reserved */
EXPORTED int sched_getaffinity(pid_t process, size_t bytes, cpu_set_t *mask)
{
    (void)process;
    const char *count = getenv("PRETEND_PROCESSORS");
    size_t processors = count ? strtoul(count, NULL, 10) : 1;
    if (processors > bytes * CHAR_BIT) {
        errno = EINVAL;
        return -1;
    }
    memset(mask, 0, bytes);
    for (size_t i = 0; i < processors; i++)
        CPU_SET_S(i, bytes, mask);
    return 0;
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): likewise */
EXPORTED int sched_setaffinity(pid_t process, size_t bytes, const cpu_set_t *mask)
{
    FILE *file = open_mask(process, "we");
    if (!file)
        return -1;
    for (size_t i = 0; i < bytes * CHAR_BIT; i++)
        if (CPU_ISSET_S(i, bytes, mask))
            fprintf(file, "%zu ", i);
    return fclose(file);
}
