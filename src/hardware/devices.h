/* The host's network devices, as the kernel lists them. No library is loaded to ask. */
#pragma once

#include "base/compiler.h"

enum rdma_device {
    DEVICE_VERBS = 1, /* InfiniBand, RoCE or iWARP */
    DEVICE_EFA = 2,
    DEVICE_OMNI_PATH = 4,
    DEVICE_SLINGSHOT = 8,
};

/* A set of enum rdma_device. */
unsigned rdma_devices_present(void);

/* The NUMA distance to an RDMA device or an interface from the nearest processor that this process
 * may use. A device whose place is unknown is as near as any. */
int device_distance(const char *name);
