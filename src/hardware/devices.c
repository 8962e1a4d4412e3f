#include "hardware/devices.h"

#include "base/allocate.h"
#include "hardware/cores.h"

#include <glob.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NODES "/sys/devices/system/node"

enum { LOCAL_DISTANCE = 10, TEXT_BYTES = 4096 };

static enum rdma_device kind_of(const char *folder)
{
    if (strstr(folder, "/class/cxi/"))
        return DEVICE_SLINGSHOT;
    /* udev may rename a device, but not its driver. */
    char driver[PATH_MAX] = "", *link = text_format("%s/device/driver", folder);
    const char *name = readlink(link, driver, sizeof driver - 1) > 0 ? basename(driver) : "";
    free(link);
    if (!strcmp(name, "efa"))
        return DEVICE_EFA;
    return strcmp(name, "hfi1") ? DEVICE_VERBS : DEVICE_OMNI_PATH;
}

unsigned rdma_devices_present(void)
{
    glob_t devices = {0};
    unsigned kinds = 0;
    glob("/sys/class/{infiniband,cxi}/*", GLOB_BRACE | GLOB_NOSORT, NULL, &devices);
    for (size_t i = 0; i < devices.gl_pathc; i++)
        kinds |= kind_of(devices.gl_pathv[i]);
    globfree(&devices);
    return kinds;
}

/* Frees `path`. */
static bool read_line(char *path, char text[static TEXT_BYTES])
{
    bool is_read = read_kernel_file(path, text, TEXT_BYTES);
    free(path);
    text[is_read ? strcspn(text, "\n") : 0] = '\0';
    return is_read;
}

static long node_of(const char *name)
{
    static const char *const classes[] = {"infiniband", "cxi", "net"};
    char text[TEXT_BYTES];
    for (size_t i = 0; i < COUNT_OF(classes); i++)
        if (read_line(text_format("/sys/class/%s/%s/device/numa_node", classes[i], name), text))
            return strtol(text, NULL, 10);
    return -1;
}

static bool holds_any(int node, const struct processors *allowed)
{
    char text[TEXT_BYTES];
    struct processors held = {0};
    read_line(text_format(NODES "/node%d/cpulist", node), text);
    processor_list_parse(text, &held);
    CPU_AND_S(sizeof held, held.sets, held.sets, allowed->sets);
    return processors_count(&held);
}

int device_distance(const char *name)
{
    char text[TEXT_BYTES];
    struct processors online = {0}, allowed;
    long home = node_of(name);
    if (home < 0 || !read_line(duplicate_text(NODES "/online"), text) ||
        !processor_list_parse(text, &online) ||
        !read_line(text_format(NODES "/node%ld/distance", home), text))
        return LOCAL_DISTANCE;
    cores_allowed(&allowed);
    int64_t least = INT_MAX;
    char *next = text; /* one figure for each node that is online */
    for (int node = 0; node < PROCESSOR_LIMIT && *next; node++) {
        long distance = processors_have(&online, node) ? strtol(next, &next, 10) : INT_MAX;
        if (distance < least && holds_any(node, &allowed))
            least = distance;
    }
    return least == INT_MAX ? LOCAL_DISTANCE : (int)least;
}
