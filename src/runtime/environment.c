/* What the library tells of itself, its process and its host. */
#include "runtime/environment.h"

#include "base/clock.h"
#include "base/report.h"
#include "comm/hardware.h"
#include "device/kinds.h"
#include "object/name.h"
#include "runtime/runtime.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

int runtime_get_version(int *version, int *subversion)
{
    *version = MPI_VERSION;
    *subversion = MPI_SUBVERSION;
    return MPI_SUCCESS;
}

int runtime_get_library_version(char *text, int capacity, int *length)
{
    text_copy(text, capacity, length, "Weft " WEFT_VERSION);
    return MPI_SUCCESS;
}

int runtime_get_processor_name(char *text, int capacity, int *length)
{
    struct utsname host = {0};
    uname(&host);
    text_copy(text, capacity, length, host.nodename);
    return MPI_SUCCESS;
}

int runtime_get_hardware_info(struct info **info)
{
    int parts[HARDWARE_LEVELS];
    hardware_parts(parts);
    *info = info_new();
    for (int level = 0; level < HARDWARE_LEVELS; level++)
        info_set(*info, hardware_level_name(level),
                 parts[level] == MPI_UNDEFINED ? "false" : "true");
    return MPI_SUCCESS;
}

double runtime_time(void)
{
    return (double)clock_nanoseconds() / SECOND;
}

double runtime_tick(void)
{
    struct timespec resolution = {0, 1};
    clock_getres(CLOCK_MONOTONIC, &resolution);
    return (double)resolution.tv_sec + (double)resolution.tv_nsec / SECOND;
}

static void describe_given_command(struct info *info, int argc, char **argv)
{
    char arguments[MPI_MAX_INFO_VAL + 1] = "";
    size_t used = 0;
    for (int i = 1; i < argc && argv[i] && used < sizeof arguments; i++)
        used += (size_t)snprintf(arguments + used, sizeof arguments - used, "%s%s",
                                 i > 1 ? " " : "", argv[i]);
    info_set(info, "command", argv[0]);
    if (*arguments)
        info_set(info, "argv", arguments);
}

static void describe_own_command(struct info *info)
{
    char line[2 * (MPI_MAX_INFO_VAL + 1)] = "";
    int descriptor = open("/proc/self/cmdline", O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return;
    ssize_t length = read(descriptor, line, sizeof line - 2);
    close(descriptor);
    char *arguments = line + strlen(line) + 1;
    for (char *each = arguments; each < line + length - 1; each++)
        if (!*each)
            *each = ' ';
    if (length > 0)
        describe_given_command(info, 2, (char *[]){line, arguments});
}

static const char *initial_errhandler_name(void)
{
    const struct errhandler *errhandler = errhandler_initial();
    if (errhandler == &errors_return)
        return "mpi_errors_return";
    return errhandler == &errors_abort ? "mpi_errors_abort" : "mpi_errors_are_fatal";
}

void environment_describe(struct info *info, int argc, char **argv)
{
    if (argc > 0 && argv && argv[0])
        describe_given_command(info, argc, argv);
    else
        describe_own_command(info);
    struct utsname host = {0};
    uname(&host);
    info_set(info, "host", host.nodename);
    info_set(info, "arch", host.machine);
    char folder[MPI_MAX_INFO_VAL];
    if (getcwd(folder, sizeof folder))
        info_set(info, "wdir", folder);
    info_set(info, "mpi_initial_errhandler", initial_errhandler_name());
    kinds_report(info, NULL);
}

int runtime_create_environment_info(int argc, char **argv, struct info **info)
{
    *info = info_new();
    environment_describe(*info, argc, argv);
    return MPI_SUCCESS;
}
