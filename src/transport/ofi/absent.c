#include "transport/ofi/ofi.h"

static const char *decline(bool asked)
{
    (void)asked;
    return "Weft was built without libfabric; install its headers and build again";
}

struct transport ofi_transport = {.name = "ofi", .number = OFI_NUMBER, .open = decline};
