/* libfabric, loaded only when a job needs it, because that takes a fifth of a second. All but these
 * few of its functions are inline calls through the objects that these return. */
#pragma once

#include "base/compiler.h"

#include <rdma/fabric.h>
#include <rdma/fi_errno.h>

struct libfabric {
    __typeof__(fi_getinfo) *getinfo;
    __typeof__(fi_dupinfo) *dupinfo;
    __typeof__(fi_freeinfo) *freeinfo;
    __typeof__(fi_fabric) *fabric;
    __typeof__(fi_strerror) *strerror;
};

INTERNAL struct libfabric libfabric;

/* Asks the kernel, not libfabric. */
bool host_has_rdma(void);

/* NULL, or why it cannot be loaded. It stays loaded. */
const char *libfabric_load(void);

/* Brackets loading it and opening its objects, which is when it reads the environment. */
void libfabric_set_environment(void);
void libfabric_restore_environment(void);
