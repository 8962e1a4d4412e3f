/* A type's signature: the basic types of its data, in packed order. */
#pragma once

#include "datatype/datatype.h"

/* Hears of `count` elements in a row of one named type, never a pair. False ends the walk. */
typedef bool signature_visitor(struct datatype *primitive, int64_t count, void *context);

/* Walks the signature of `count` elements. False if the visitor ended it. */
bool signature_walk(const struct datatype *type, int64_t count, signature_visitor *visit,
                    void *context);

/* A hash of the signature of the first `bytes` packed bytes, which is the same in every process and
 * however the types were constructed. A basic element that is cut short is left out. */
uint64_t signature_hash(const struct datatype *type, int64_t bytes);
