/* Weft's kernels as PTX, the text that NVIDIA's driver compiles for whichever GPU it has. */
#pragma once

#include "device/driver.h"

#define PTX_ENTRY "weft"

enum { PTX_LIMIT = 4096 };

/* False for a reduction that a GPU cannot do, or not to the same bits as the host. */
bool ptx_write(struct kernel kernel, char text[static PTX_LIMIT]);
