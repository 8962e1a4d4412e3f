/* Which InfiniBand and RoCE ports a rank gives to UCX. */
#pragma once

#include "base/compiler.h"

enum { IB_PORT_LIMIT = 32, IB_PORT_NAME_BYTES = 72, PORTS_PER_RANK = 2 };

struct ib_port {
    char name[IB_PORT_NAME_BYTES]; /* as UCX writes it: mlx5_0:1 */
    char subnet[20];               /* the prefix of its first GID */
    bool is_ethernet;
    int gigabits;
    int distance; /* from this rank's cores */
};

struct ib_ports {
    int count;
    struct ib_port port[IB_PORT_LIMIT];
};

/* The active ports under `root`, which is /sys/class/infiniband. */
void ib_ports_discover(const char *root, struct ib_ports *ports);

/* Keeps the nearest of the fast ones. Ranks that have many such take them by `turn`. */
void ib_ports_choose(struct ib_ports *ports, unsigned turn);
