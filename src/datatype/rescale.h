/* A datatype as it lies in a file whose representation gives basic types other sizes. */
#pragma once

#include "datatype/datatype.h"

/* Tells the bytes of a basic type there. Returns an MPI error class. */
typedef int basic_sizer(struct datatype *basic, int64_t *size, const void *context);

/* Repeats the constructors of `type` on unaligned basic types of those sizes, so displacements in
 * elements scale and those in bytes do not. The result has as many basic elements, and is given up
 * with object_release(). */
int datatype_rescale(struct datatype *type, basic_sizer *size_of, const void *context,
                     struct datatype **scaled);
