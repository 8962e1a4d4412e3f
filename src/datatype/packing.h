/* MPI_Pack and its family. The native packed form is the data's bytes and nothing more, so the
 * communicator that these calls take plays no part here. */
#pragma once

#include "datatype/datatype.h"

int packing_pack(const void *buffer, int64_t count, struct datatype *type, void *packed,
                 int64_t packed_size, int64_t *position);
int packing_unpack(const void *packed, int64_t packed_size, int64_t *position, void *buffer,
                   int64_t count, struct datatype *type);
int packing_size(int64_t count, struct datatype *type, int64_t *size);

int packing_pack_external(const char *representation, const void *buffer, int64_t count,
                          struct datatype *type, void *packed, int64_t packed_size,
                          int64_t *position);
int packing_unpack_external(const char *representation, const void *packed, int64_t packed_size,
                            int64_t *position, void *buffer, int64_t count, struct datatype *type);
int packing_external_size(const char *representation, int64_t count, struct datatype *type,
                          int64_t *size);

/* Convert between memory and external32. `bytes` counts native packed bytes, and ends between two
 * basic elements. */
void external32_pack(const struct datatype *type, const void *buffer, int64_t bytes, void *packed);
void external32_unpack(const struct datatype *type, void *buffer, int64_t bytes,
                       const void *packed);
