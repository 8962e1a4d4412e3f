/* Layouts of data in memory, and moving bytes between a layout and its packed form. */
#pragma once

#include "object/object.h"
#include "standard.h"

/* Predefined types that only the older ABIs have, on numbers that the standard one leaves free. */
enum {
    NUMBER_MPI_LB = 516,
    NUMBER_MPI_UB = 517,
    NUMBER_MPI_2COMPLEX = 563,
    NUMBER_MPI_2DOUBLE_COMPLEX = 564,
    NUMBER_MPIX_C_FLOAT16 = 565,
    NUMBER_MPIX_BFLOAT16 = 566,
};

/* How a reduction reads one element. Types that are stored alike share a value. */
// clang-format off
enum element {
    ELEMENT_NONE, ELEMENT_BYTE,
    ELEMENT_INT8, ELEMENT_INT16, ELEMENT_INT32, ELEMENT_INT64, ELEMENT_INT128,
    ELEMENT_UINT8, ELEMENT_UINT16, ELEMENT_UINT32, ELEMENT_UINT64,
    ELEMENT_LOGICAL8, ELEMENT_LOGICAL16, ELEMENT_LOGICAL32, ELEMENT_LOGICAL64, ELEMENT_LOGICAL128,
    ELEMENT_BFLOAT, ELEMENT_HALF, ELEMENT_FLOAT, ELEMENT_DOUBLE, ELEMENT_LONG_DOUBLE, ELEMENT_QUAD,
    ELEMENT_HALF_COMPLEX, ELEMENT_FLOAT_COMPLEX, ELEMENT_DOUBLE_COMPLEX,
    ELEMENT_LONG_DOUBLE_COMPLEX, ELEMENT_QUAD_COMPLEX,
    ELEMENT_FLOAT_INT, ELEMENT_DOUBLE_INT, ELEMENT_LONG_INT, ELEMENT_INT_INT, ELEMENT_SHORT_INT,
    ELEMENT_LONG_DOUBLE_INT, ELEMENT_FLOAT_FLOAT, ELEMENT_DOUBLE_DOUBLE,
    ELEMENTS
};
// clang-format on

/* Nothing but `annotated`, `committed` and `handles` changes once a type is made. */
struct datatype {
    struct annotated annotated;
    int64_t size; /* packed bytes of one element */
    int64_t lower_bound, extent;
    int64_t true_lower_bound, true_extent;
    bool committed;
    /* Any count of elements is one run of bytes, in packed order, from true_lower_bound on. */
    bool contiguous;
    uint8_t element; /* enum element; ELEMENT_NONE for a derived type, unless it is a duplicate */
    /* The one predefined type that all the data has, or NULL if there are several or none. A
     * predefined type is its own, and so is a pair such as MPI_DOUBLE_INT. */
    struct datatype *basic;
    /* NULL unless this is the twin that stands for that type where memory may be on a device. */
    struct datatype *original;

    /* The rest is private to this folder. */
    int64_t origin;        /* the displacement of the first packed byte */
    struct layout *layout; /* of one element, from `origin`; NULL if that is one run */
    struct recipe *recipe; /* the constructor's arguments; NULL for a named type but a pair */
    int64_t basic_count;   /* of basic elements, as MPI_Get_elements counts them */
    int64_t external_size; /* packed bytes in external32 */
    const struct twin_handlers *handlers;
    atomic_int handles; /* that the user holds; the last takes the attributes with it */
    uint16_t depth;     /* of nested constructors */
    uint8_t alignment;
    bool lower_marked, upper_marked; /* the bound was set explicitly */
};

/* Make and unmake the predefined types and operations. Closing deletes their attributes and names;
 * they may be opened again. */
void datatypes_open(void);
void datatypes_close(void);

/* The predefined type with the standard handle `number`, such as NUMBER_MPI_BYTE. */
static inline struct datatype *datatype_predefined(int number)
{
    return (struct datatype *)first_numbered[number];
}

/* The name that the user gave, else a predefined type's own, else "a derived type". */
const char *datatype_label(const struct datatype *type);

/* The first byte of contiguous data. `buffer` may be MPI_BOTTOM, hence no pointer arithmetic. */
static inline char *datatype_first_byte(const struct datatype *type, const void *buffer)
{
    return (char *)((uintptr_t)buffer + (uintptr_t)type->true_lower_bound);
}

/* The bytes that `count` elements touch: `bytes` of them from displacement `first` on. */
struct span {
    int64_t first, bytes;
};

static inline struct span datatype_span(const struct datatype *type, int64_t count)
{
    if (!count || !type->size)
        return (struct span){0, 0};
    int64_t last = (count - 1) * type->extent;
    return (struct span){type->true_lower_bound + smaller(last, 0),
                         type->true_extent + larger(last, -last)};
}

/* The same with whole extents, since users' functions assign whole structs, and from one cache line
 * to another, so that a copy can keep the buffer's alignment. */
struct span datatype_room(const struct datatype *type, int64_t count);

/* Copy bytes [offset, offset + bytes) of the packed form of the elements at `buffer`. The range
 * may start and end anywhere, even inside a basic element. */
void datatype_pack(const struct datatype *type, const void *buffer, int64_t offset, void *packed,
                   int64_t bytes);
void datatype_unpack(const struct datatype *type, void *buffer, int64_t offset, const void *packed,
                     int64_t bytes);

/* Copies the first `bytes` packed bytes from one layout to another. */
void datatype_copy(const struct datatype *to_type, void *to, const struct datatype *from_type,
                   const void *from, int64_t bytes);

/* Lists, in packed order, the runs of memory that hold packed bytes [offset, offset + bytes), as
 * displacements from the buffer, with neighbours joined. Returns how many, at most `capacity`: to
 * go on, call again with `offset` advanced by their bytes. */
int datatype_runs(const struct datatype *type, int64_t offset, int64_t bytes, struct span *runs,
                  int capacity);

/* Whether each byte of one element lies beyond the one packed before it; or with
 * `may_overlap`, whether no run starts before the one before it does. */
bool datatype_ascends(const struct datatype *type, bool may_overlap);

/* A type's layout, bounds and basic type as bytes, at any alignment, for another process of the
 * same byte order. A predefined type takes 8 bytes. The copy is committed, serves for moving and
 * accumulating data but not for decoding, and is given up with object_release(). */
size_t datatype_serial_size(const struct datatype *type);
void datatype_serialize(const struct datatype *type, void *serial);
struct datatype *datatype_deserialize(const void *serial);

/* What touches a twin's bytes. See device/twin.h. */
struct op;
struct twin_handlers {
    void (*move)(bool packs, const struct datatype *type, void *address, int64_t offset,
                 void *packed, int64_t bytes);
    void (*copy)(const struct datatype *to_type, void *to, const struct datatype *from_type,
                 const void *from, int64_t bytes);
    void (*apply)(const struct op *op, struct datatype *type, const void *left, const void *right,
                  void *out, int64_t count);
    /* To or from external32, for whole elements. */
    void (*convert)(bool packs, const struct datatype *type, void *address, int64_t bytes,
                    void *external);
};

/* Fills in all but `annotated`, and retains `original`. */
void datatype_make_twin(struct datatype *twin, struct datatype *original,
                        const struct twin_handlers *handlers);

static inline const struct datatype *datatype_original(const struct datatype *type)
{
    return type->original ? type->original : type;
}
