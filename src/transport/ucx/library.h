/* UCX, loaded only when a job needs it. */
#pragma once

#include "base/compiler.h"

#include <ucp/api/ucp.h>

// clang-format off
#define UCP_FUNCTIONS(F) \
    F(get_version) F(init_version) F(cleanup) F(config_read) F(config_release) F(context_query) \
    F(worker_create) F(worker_destroy) F(worker_query) F(worker_release_address) \
    F(worker_set_am_recv_handler) F(worker_progress) F(worker_get_efd) F(worker_arm) \
    F(ep_create) F(ep_close_nbx) F(ep_flush_nbx) F(ep_rkey_unpack) F(request_free) \
    F(am_send_nbx) F(put_nbx) F(get_nbx) F(atomic_op_nbx) F(dt_create_generic) F(dt_destroy) \
    F(mem_map) F(mem_unmap) F(rkey_pack) F(rkey_buffer_release) F(rkey_destroy)
// clang-format on

#define UCP_POINTER(name) __typeof__(ucp_##name) *(name);

struct libucp {
    UCP_FUNCTIONS(UCP_POINTER)
    __typeof__(ucs_status_string) *status_string;
    unsigned major, minor;
};

INTERNAL struct libucp libucp;

/* NULL, or why it cannot be loaded. It stays loaded. */
const char *libucp_load(void);
