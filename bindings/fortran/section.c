#include "fortran/section.h"

#include "base/allocate.h"
#include "base/report.h"
#include "datatype/constructors.h"
#include "datatype/signature.h"
#include "fortran/descriptor.h"

#include <inttypes.h>
#include <stdlib.h>

static void add_dimension(struct section *section, int64_t extent, int64_t stride)
{
    section->bytes *= larger(extent, 0); /* that of an assumed size is -1 */
    if (extent == 1)
        return;
    if (!section->rank && stride == section->run)
        section->run *= extent;
    else
        section->dimensions[section->rank++] = (struct dimension){extent, stride};
}

void section_read(struct section *section, const void *descriptor)
{
    const struct c_descriptor *c = descriptor;
    const struct gfortran_descriptor *own = descriptor;
    bool is_c = descriptor_is_c(descriptor);
    section->base = c->base;
    section->rank = 0;
    section->run = section->bytes = is_c ? c->element_bytes : own->element_bytes;
    int rank = !c->base ? 0 : is_c ? c->rank : own->rank; /* NULL if it is not allocated */
    for (int i = 0; i < rank && section->bytes; i++) {
        if (is_c)
            add_dimension(section, c->dimensions[i].extent, c->dimensions[i].stride);
        else
            add_dimension(section,
                          own->dimensions[i].upper_bound - own->dimensions[i].lower_bound + 1,
                          own->dimensions[i].stride * larger(own->span, own->element_bytes));
    }
    if (!section->bytes)
        section->rank = 0;
}

int64_t section_displacement(const struct section *section, int64_t offset)
{
    int64_t displacement = offset % section->run, index = offset / section->run;
    for (int i = 0; i < section->rank; index /= section->dimensions[i++].extent)
        displacement += index % section->dimensions[i].extent * section->dimensions[i].stride;
    return displacement;
}

/* The blocks of a struct type, as they are gathered. */
struct struct_fields {
    int64_t count, capacity;
    int64_t *lengths, *displacements;
    struct datatype **types;
};

static void add_block(struct struct_fields *blocks, int64_t length, int64_t displacement,
                      struct datatype *type)
{
    if (blocks->count == blocks->capacity) {
        size_t capacity = (size_t)(blocks->capacity = 2 * blocks->capacity + 4);
        blocks->lengths = reallocate(blocks->lengths, capacity, sizeof(int64_t));
        blocks->displacements = reallocate(blocks->displacements, capacity, sizeof(int64_t));
        blocks->types = reallocate(blocks->types, capacity, sizeof(struct datatype *));
    }
    blocks->lengths[blocks->count] = length;
    blocks->displacements[blocks->count] = displacement;
    blocks->types[blocks->count++] = type;
}

static int join_blocks(struct struct_fields *blocks, struct datatype **made)
{
    int error =
        datatype_struct(blocks->count, (struct numbers){blocks->lengths, true},
                        (struct numbers){blocks->displacements, true}, blocks->types, made, true);
    free(blocks->lengths);
    free(blocks->displacements);
    free(blocks->types);
    return error ? error : datatype_commit(made);
}

static void free_all(struct datatype **types, int count)
{
    for (int i = 0; i < count; i++)
        if (types[i])
            datatype_free(&types[i]);
}

/* For a type whose elements each lie in one run: whole slabs of the last dimension, then whole ones
 * of the dimension before, and so on down to part of a run. The memory is the same for any count.
 */
static int nest_vectors(const struct section *section, int64_t count, struct datatype *type,
                        struct datatype **made)
{
    struct datatype *slabs[MOST_DIMENSIONS] = {NULL}, *parts[MOST_DIMENSIONS] = {NULL};
    int64_t elements[MOST_DIMENSIONS] = {section->run / type->extent};
    int error = datatype_contiguous(elements[0], type, &slabs[0], true);
    for (int i = 1; i < section->rank && !error; i++) {
        struct dimension inner = section->dimensions[i - 1];
        elements[i] = elements[i - 1] * inner.extent;
        error = datatype_hvector(inner.extent, 1, inner.stride, slabs[i - 1], &slabs[i], true);
    }
    struct struct_fields blocks = {0};
    int64_t displacement = 0;
    for (int i = section->rank - 1; i >= 0 && !error; count %= elements[i--]) {
        int64_t whole = count / elements[i], stride = section->dimensions[i].stride;
        if (whole && !(error = datatype_hvector(whole, 1, stride, slabs[i], &parts[i], true)))
            add_block(&blocks, 1, displacement, parts[i]);
        displacement += whole * stride;
    }
    add_block(&blocks, count, displacement, type);
    int joining_error = join_blocks(&blocks, made);
    free_all(slabs, section->rank);
    free_all(parts, section->rank);
    return error ? error : joining_error;
}

struct type_listing {
    const struct section *section;
    const struct datatype *type;
    int64_t packed_bytes;
    struct struct_fields blocks;
};

static bool list_elements(struct datatype *primitive, int64_t count, void *context)
{
    struct type_listing *listing = context;
    const struct section *section = listing->section;
    int64_t end = listing->packed_bytes + count * primitive->size;
    while (listing->packed_bytes < end) {
        struct span run;
        datatype_runs(listing->type, listing->packed_bytes, end - listing->packed_bytes, &run, 1);
        listing->packed_bytes += run.bytes;
        for (int64_t bytes; run.bytes; run.first += bytes, run.bytes -= bytes) {
            bytes = smaller(run.bytes, section->run - run.first % section->run);
            struct datatype *unit =
                bytes % primitive->size ? datatype_predefined(NUMBER_MPI_PACKED) : primitive;
            add_block(&listing->blocks, bytes / unit->size,
                      section_displacement(section, run.first), unit);
        }
    }
    return true;
}

static bool lies_within_runs(const struct section *section, const struct datatype *type)
{
    return type->extent > 0 && section->run % type->extent == 0 && type->true_lower_bound >= 0 &&
           type->true_lower_bound + type->true_extent <= type->extent;
}

static int check_reach(const struct section *section, int64_t count, const struct datatype *type)
{
    int64_t last;
    if (!__builtin_mul_overflow(count, type->extent, &last)) {
        struct span span = datatype_span(type, count);
        if (span.first >= 0 && span.bytes <= section->bytes - span.first)
            return MPI_SUCCESS;
    }
    return FAIL(MPI_ERR_COUNT,
                "%" PRId64 " of %s reach outside the array section, which has %" PRId64 " bytes",
                count, datatype_label(type), section->bytes);
}

int section_datatype(const struct section *section, int64_t count, struct datatype *type,
                     struct datatype **made)
{
    int error = check_reach(section, count, type);
    if (error)
        return error;
    if (lies_within_runs(section, type))
        return nest_vectors(section, count, type, made);
    struct datatype *basic = type->basic;
    if (type->contiguous && !type->true_lower_bound && basic && basic->contiguous &&
        lies_within_runs(section, basic))
        return nest_vectors(section, count * type->size / basic->size, basic, made);
    struct type_listing listing = {section, type, 0, {0}};
    signature_walk(type, count, list_elements, &listing);
    return join_blocks(&listing.blocks, made);
}

int section_partition_datatype(const struct section *section, int partitions, int64_t count,
                               struct datatype *type, struct datatype **made)
{
    int64_t all = 0;
    if (__builtin_mul_overflow(count, partitions, &all))
        all = INT64_MAX;
    int error = check_reach(section, all, type);
    if (error)
        return error;
    struct dimension last = section->dimensions[section->rank - 1];
    int64_t slab = section->bytes / last.extent, bytes = count * type->extent;
    if (partitions > 1 && bytes % slab)
        return FAIL(MPI_ERR_BUFFER, "the partitions of this array section differ in layout; give "
                                    "each whole steps of its last dimension, or copy it first");
    struct datatype *first = NULL;
    error = section_datatype(section, count, type, &first);
    if (!error)
        error = datatype_resized(first, 0, bytes / slab * last.stride, made, true);
    free_all(&first, 1);
    return error ? error : datatype_commit(made);
}
