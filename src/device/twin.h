/* How a buffer on a device passes through the core: its datatype is replaced by a twin.
 *
 * A twin has the same layout, but is never `contiguous`. So every fast path declines it at no cost
 * to other buffers, and its bytes are touched only by datatype_pack(), datatype_unpack(),
 * datatype_copy() and op_apply(). Those come here, and then take each address in any memory. */
#pragma once

#include "datatype/blocks.h"
#include "datatype/buffer.h"
#include "datatype/op.h"
#include "device/device.h"

struct twin {
    struct datatype type;
    struct device *device;  /* where it was first seen to have data */
    struct datatype *bytes; /* a twin of MPI_BYTE, once it is needed */
    struct list scratch;    /* blocks */
};

static inline struct device *twin_device(const struct datatype *type)
{
    return ((const struct twin *)type)->device;
}

struct datatype *twin_create(struct datatype *type, struct device *device);

/* Makes *twin a twin of `type` if it is NULL and any of `data` is on a device. The caller releases
 * it. Fails if Weft cannot work on that device, or if the data runs off the end of its memory;
 * but a receive `may_be_short`. Call driver_is_present() first. */
int twin_consider(struct datatype **twin, struct datatype *type, struct buffer data,
                  bool may_be_short);

/* The same checks alone. */
int twin_check_bytes(void *address, int64_t bytes);

/* The buffer with a reference to a type that suits it, for those who cannot report an error. */
struct buffer buffer_anywhere(struct buffer data);

/* Device memory that lasts as long as the twin, or NULL. */
void *twin_scratch(struct datatype *twin, int64_t bytes);

/* As bytes with a twin: the buffer itself if it is one run, and else scratch, or NULL, to pack it
 * in.
 */
struct buffer twin_packed_form(struct buffer data);

/* Where packed bytes [offset, offset + bytes) lie. */
struct whereabouts {
    struct device_allocation allocation; /* the first on a device, if any is */
    bool is_whole;                       /* they are all in that */
};

struct whereabouts whereabouts_of(const struct datatype *type, const void *address, int64_t offset,
                                  int64_t bytes);

/* The device that has all of them, or NULL. */
struct device *device_with(const struct datatype *type, const void *address, int64_t offset,
                           int64_t bytes);

/* Queues packing or unpacking of bytes that are all on the device. Unless the data is one run,
 * `packed` must be a block or on that device too. */
void twin_queue_move(struct device *device, enum direction direction, const struct datatype *type,
                     void *address, int64_t offset, void *packed, int64_t bytes);

/* A buffer's stand-in of the same layout, in which only the elements' own bytes mean anything. */
struct mirror {
    struct buffer buffer; /* with a twin's original if it is on the host */
    struct device_block *block;
    void *heap;
};

/* For a buffer with a twin. On the host, or with `on_device` on the twin's device if that has room.
 * Fails with MPI_ERR_NO_MEM. */
int mirror_open(struct mirror *mirror, struct buffer data, bool is_filled, bool on_device);

/* First copies that many packed bytes back. Accepts a mirror of all zeroes. */
void mirror_close(struct mirror *mirror, struct buffer data, int64_t bytes);

/* memcpy() for any memory. */
void copy_anywhere(void *to, const void *from, int64_t bytes);

/* The twins' handlers. */
void twin_move(bool packs, const struct datatype *type, void *address, int64_t offset, void *packed,
               int64_t bytes);
void twin_copy(const struct datatype *to_type, void *to, const struct datatype *from_type,
               const void *from, int64_t bytes);
void twin_apply(const struct op *op, struct datatype *type, const void *left, const void *right,
                void *out, int64_t count);
void twin_convert(bool packs, const struct datatype *type, void *address, int64_t bytes,
                  void *external);
