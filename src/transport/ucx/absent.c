#include "transport/ucx/ucx.h"

size_t ucx_carried_key_limit;

static const char *decline(bool asked)
{
    (void)asked;
    return "Weft was built without UCX; install its headers, 1.13 or later, and build again";
}

struct transport ucx_transport = {.name = "ucx", .number = UCX_NUMBER, .open = decline};
