/* A long buffer on a device as a stream of bytes on the host. The device copies one pinned chunk
 * while the host works on the other. */
#pragma once

#include "device/twin.h"

struct chunk_pair;

/* For the first `bytes` of a buffer that has a twin. NULL if they are not on one device, or if
 * there is no pinned memory. */
struct chunk_pair *staging_open(struct buffer data, int64_t bytes);

/* The packed bytes from `offset` on, until the next call. Lowers *length to what is there. Offsets
 * never fall. */
const void *staging_read(struct chunk_pair *staging, int64_t offset, size_t *length);

/* Takes the next packed bytes, which start at `offset`. */
void staging_write(struct chunk_pair *staging, int64_t offset, const void *packed, int64_t bytes);

/* Returns when all that was written is in place. Accepts NULL. */
void staging_close(struct chunk_pair *staging);
