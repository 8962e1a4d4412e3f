/* The two forms in which gfortran passes an array of any rank. */
#pragma once

#include "base/compiler.h"

/* CFI_cdesc_t as gfortran has it, which BIND(C) interfaces pass. Its header comes with that
 * compiler, which the library is built without. */
struct __attribute__((may_alias)) c_descriptor {
    char *base;
    int64_t element_bytes;
    int32_t version;
    int8_t rank, attribute;
    int16_t type;
    struct {
        int64_t lower_bound, extent, stride;
    } dimensions[];
};

/* What gfortran 8 and later pass to other interfaces, such as those of MPICH's mpi_f08. */
struct __attribute__((may_alias)) gfortran_descriptor {
    char *base;
    int64_t offset, element_bytes;
    int32_t version;
    int8_t rank, type;
    int16_t attribute;
    int64_t span;
    struct {
        int64_t stride, lower_bound, upper_bound;
    } dimensions[];
};

/* The attribute is CFI_attribute_other, where the other form has high bits of an element's length.
 */
ALWAYS_INLINE bool descriptor_is_c(const void *descriptor)
{
    return ((const struct c_descriptor *)descriptor)->attribute != 0;
}

ALWAYS_INLINE void *descriptor_base(const void *descriptor)
{
    return *(void *const *)descriptor;
}

/* The usual buffers: a scalar, or one dimension with no gaps. Others may be contiguous too. */
ALWAYS_INLINE bool descriptor_is_simple(const void *descriptor)
{
    const struct c_descriptor *c = descriptor;
    const struct gfortran_descriptor *own = descriptor;
    if (descriptor_is_c(descriptor))
        return !c->rank || (c->rank == 1 && c->dimensions[0].stride == c->element_bytes);
    return !own->rank ||
           (own->rank == 1 && own->dimensions[0].stride == 1 && own->span == own->element_bytes);
}
