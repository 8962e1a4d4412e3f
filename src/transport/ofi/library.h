/* libfabric, loaded only when a job needs it, because that takes a fifth of a second. All but these
 * few of its functions are inline calls through the objects that these return. */
#pragma once

#include "transport/network/guest.h"

#include <rdma/fabric.h>
#include <rdma/fi_errno.h>

struct libfabric {
    __typeof__(fi_getinfo) *getinfo;
    __typeof__(fi_dupinfo) *dupinfo;
    __typeof__(fi_freeinfo) *freeinfo;
    __typeof__(fi_fabric) *fabric;
    __typeof__(fi_strerror) *strerror;
    uint32_t version;  /* of the API to ask for */
    bool has_cache;    /* of registrations, so that ours must leave the watching of memory to it */
    bool is_fork_safe; /* a NIC still sees this process's registered pages after a fork */
};

INTERNAL struct libfabric libfabric;

/* NULL, or why it cannot be loaded. It stays loaded. */
const char *libfabric_load(void);

/* Until guest_leave(): for loading it and opening its objects, which is when it reads the
 * environment. `devices` is the set of enum rdma_device that may be used. */
struct guest libfabric_enter(unsigned devices);

/* In that time, for a device that has no shared receive queue. False if the user has chosen,
 * or if the job is too large to do without. */
bool libfabric_stop_sharing_receives(void);
