#include "transport/ucx/ib_ports.h"

#include "hardware/cores.h"
#include "hardware/devices.h"

#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Empty if it cannot be read. */
static const char *attribute(const char *folder, const char *name, char text[static 64])
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return read_kernel_file(path, text, 64) ? text : "";
}

static void add_port(const char *folder, const char *device, struct ib_ports *ports)
{
    enum { CHANNEL_ADAPTER = 1, ACTIVE = 4 }; /* iWARP and EFA are other types of node */
    char text[64], name[64];
    if (strtol(attribute(folder, "state", text), NULL, 10) != ACTIVE ||
        strtol(attribute(folder, "../../node_type", text), NULL, 10) != CHANNEL_ADAPTER)
        return;
    struct ib_port *port = &ports->port[ports->count++];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(device, "/"), device);
    snprintf(port->name, sizeof port->name, "%s:%.4s", name, strrchr(folder, '/') + 1);
    snprintf(port->subnet, sizeof port->subnet, "%.19s", attribute(folder, "gids/0", text));
    port->is_ethernet = *attribute(folder, "link_layer", text) == 'E';
    port->gigabits = (int)strtol(attribute(folder, "rate", text), NULL, 10);
    port->distance = device_distance(name);
}

void ib_ports_discover(const char *root, struct ib_ports *ports)
{
    char pattern[PATH_MAX];
    glob_t found;
    snprintf(pattern, sizeof pattern, "%s/*/ports/*", root);
    ports->count = 0;
    if (!glob(pattern, 0, NULL, &found))
        for (size_t i = 0; i < found.gl_pathc && ports->count < IB_PORT_LIMIT; i++)
            add_port(found.gl_pathv[i], found.gl_pathv[i] + strlen(root) + 1, ports);
    globfree(&found);
}

/* A near port for storage or management must not displace a far one that the job's peers share. */
static void keep_the_fast(struct ib_ports *ports)
{
    struct ib_port best = ports->port[0];
    for (struct ib_port *port = ports->port; port < ports->port + ports->count; port++)
        if (port->gigabits > best.gigabits ||
            (port->gigabits == best.gigabits && !port->is_ethernet))
            best = *port;
    int kept = 0;
    for (struct ib_port *port = ports->port; port < ports->port + ports->count; port++)
        if (port->is_ethernet == best.is_ethernet &&
            (port->gigabits * 2 > best.gigabits || port->gigabits == best.gigabits))
            ports->port[kept++] = *port;
    ports->count = kept;
}

/* Subnets are separate planes, so a rank needs a port on each to reach every peer's choice. */
void ib_ports_choose(struct ib_ports *ports, unsigned turn)
{
    if (!ports->count)
        return;
    keep_the_fast(ports);
    const struct ib_ports all = *ports;
    ports->count = 0;
    bool is_seen[IB_PORT_LIMIT] = {0};
    for (int first = 0; first < all.count; first++) {
        int nearest[IB_PORT_LIMIT], count = 0;
        for (int i = first; i < all.count; i++) {
            if (is_seen[i] || strcmp(all.port[i].subnet, all.port[first].subnet) != 0)
                continue;
            is_seen[i] = true;
            if (count && all.port[i].distance < all.port[nearest[0]].distance)
                count = 0;
            if (!count || all.port[i].distance == all.port[nearest[0]].distance)
                nearest[count++] = i;
        }
        for (int i = 0; i < smaller(count, PORTS_PER_RANK); i++)
            ports->port[ports->count++] =
                all.port[nearest[(turn * PORTS_PER_RANK + (unsigned)i) % (unsigned)count]];
    }
}
