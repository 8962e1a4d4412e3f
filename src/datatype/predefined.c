/* The named types, and the calls that pick one by its properties. */
#include "base/allocate.h"
#include "base/report.h"
#include "datatype/constructors.h"
#include "datatype/layout.h"
#include "datatype/op.h"
#include "datatype/recipe.h"
#include "object/attribute.h"
#include "object/habits.h"
#include "object/name.h"

#include <float.h>
#include <stdlib.h>
#include <wchar.h>

_Static_assert(sizeof(long) == 8 && sizeof(wchar_t) == 4 && sizeof(long double) == 16,
               "the table of types is for 64-bit Linux");

/* Names are stored in place, so that the loader need not touch these tables. */
enum { LONGEST_NAME = 28 };

struct primitive {
    char name[LONGEST_NAME];
    uint16_t number;
    uint8_t element, size, alignment, external_size;
};

#define SCALAR(name, element, size, external_size)                                    \
    {                                                                                 \
        "MPI_" #name, NUMBER_MPI_##name, ELEMENT_##element, size, size, external_size \
    }
#define COMPLEX(name, element, size)                                                         \
    {                                                                                        \
        "MPI_" #name, NUMBER_MPI_##name, ELEMENT_##element##_COMPLEX, size, (size) / 2, size \
    }
#define PAIR(name, element, value, index)                                                          \
    {                                                                                              \
        "MPI_" #name, NUMBER_MPI_##name, NUMBER_MPI_##value, NUMBER_MPI_##index, ELEMENT_##element \
    }

#ifdef __CHAR_UNSIGNED__
#define ELEMENT_CHAR ELEMENT_UINT8
#else
#define ELEMENT_CHAR ELEMENT_INT8
#endif

static const struct primitive primitives[] = {
    SCALAR(BYTE, BYTE, 1, 1),
    SCALAR(PACKED, NONE, 1, 1),
    SCALAR(LB, NONE, 0, 0),
    SCALAR(UB, NONE, 0, 0),
    SCALAR(AINT, INT64, 8, 8),
    SCALAR(COUNT, INT64, 8, 8),
    SCALAR(OFFSET, INT64, 8, 8),
    SCALAR(CHAR, CHAR, 1, 1),
    SCALAR(SIGNED_CHAR, INT8, 1, 1),
    SCALAR(UNSIGNED_CHAR, UINT8, 1, 1),
    SCALAR(WCHAR, UINT32, 4, 2),
    SCALAR(SHORT, INT16, 2, 2),
    SCALAR(UNSIGNED_SHORT, UINT16, 2, 2),
    SCALAR(INT, INT32, 4, 4),
    SCALAR(UNSIGNED, UINT32, 4, 4),
    SCALAR(LONG, INT64, 8, 4),
    SCALAR(UNSIGNED_LONG, UINT64, 8, 4),
    SCALAR(LONG_LONG_INT, INT64, 8, 8),
    SCALAR(UNSIGNED_LONG_LONG, UINT64, 8, 8),
    SCALAR(INT8_T, INT8, 1, 1),
    SCALAR(INT16_T, INT16, 2, 2),
    SCALAR(INT32_T, INT32, 4, 4),
    SCALAR(INT64_T, INT64, 8, 8),
    SCALAR(UINT8_T, UINT8, 1, 1),
    SCALAR(UINT16_T, UINT16, 2, 2),
    SCALAR(UINT32_T, UINT32, 4, 4),
    SCALAR(UINT64_T, UINT64, 8, 8),
    SCALAR(C_BOOL, LOGICAL8, 1, 1),
    SCALAR(CXX_BOOL, LOGICAL8, 1, 1),
    {"MPIX_C_FLOAT16", NUMBER_MPIX_C_FLOAT16, ELEMENT_HALF, 2, 2, 2},
    {"MPIX_BFLOAT16", NUMBER_MPIX_BFLOAT16, ELEMENT_BFLOAT, 2, 2, 2},
    SCALAR(FLOAT, FLOAT, 4, 4),
    SCALAR(DOUBLE, DOUBLE, 8, 8),
    SCALAR(LONG_DOUBLE, LONG_DOUBLE, 16, 16),
    COMPLEX(C_COMPLEX, FLOAT, 8),
    COMPLEX(C_DOUBLE_COMPLEX, DOUBLE, 16),
    COMPLEX(C_LONG_DOUBLE_COMPLEX, LONG_DOUBLE, 32),
    COMPLEX(CXX_FLOAT_COMPLEX, FLOAT, 8),
    COMPLEX(CXX_DOUBLE_COMPLEX, DOUBLE, 16),
    COMPLEX(CXX_LONG_DOUBLE_COMPLEX, LONG_DOUBLE, 32),
    SCALAR(CHARACTER, CHAR, 1, 1),
    SCALAR(LOGICAL, LOGICAL32, 4, 4),
    SCALAR(LOGICAL1, LOGICAL8, 1, 1),
    SCALAR(LOGICAL2, LOGICAL16, 2, 2),
    SCALAR(LOGICAL4, LOGICAL32, 4, 4),
    SCALAR(LOGICAL8, LOGICAL64, 8, 8),
    SCALAR(LOGICAL16, LOGICAL128, 16, 16),
    SCALAR(INTEGER, INT32, 4, 4),
    SCALAR(INTEGER1, INT8, 1, 1),
    SCALAR(INTEGER2, INT16, 2, 2),
    SCALAR(INTEGER4, INT32, 4, 4),
    SCALAR(INTEGER8, INT64, 8, 8),
    SCALAR(INTEGER16, INT128, 16, 16),
    SCALAR(REAL, FLOAT, 4, 4),
    SCALAR(DOUBLE_PRECISION, DOUBLE, 8, 8),
    SCALAR(REAL2, HALF, 2, 2),
    SCALAR(REAL4, FLOAT, 4, 4),
    SCALAR(REAL8, DOUBLE, 8, 8),
    SCALAR(REAL16, QUAD, 16, 16),
    COMPLEX(COMPLEX, FLOAT, 8),
    COMPLEX(DOUBLE_COMPLEX, DOUBLE, 16),
    COMPLEX(COMPLEX4, HALF, 4),
    COMPLEX(COMPLEX8, FLOAT, 8),
    COMPLEX(COMPLEX16, DOUBLE, 16),
    COMPLEX(COMPLEX32, QUAD, 32),
};

static const struct pair {
    char name[LONGEST_NAME];
    uint16_t number, value, index;
    uint8_t element;
} pairs[] = {
    PAIR(FLOAT_INT, FLOAT_INT, FLOAT, INT),
    PAIR(DOUBLE_INT, DOUBLE_INT, DOUBLE, INT),
    PAIR(LONG_INT, LONG_INT, LONG, INT),
    PAIR(2INT, INT_INT, INT, INT),
    PAIR(SHORT_INT, SHORT_INT, SHORT, INT),
    PAIR(LONG_DOUBLE_INT, LONG_DOUBLE_INT, LONG_DOUBLE, INT),
    PAIR(2REAL, FLOAT_FLOAT, REAL, REAL),
    PAIR(2DOUBLE_PRECISION, DOUBLE_DOUBLE, DOUBLE_PRECISION, DOUBLE_PRECISION),
    PAIR(2INTEGER, INT_INT, INTEGER, INTEGER),
    PAIR(2COMPLEX, NONE, COMPLEX, COMPLEX),
    PAIR(2DOUBLE_COMPLEX, NONE, DOUBLE_COMPLEX, DOUBLE_COMPLEX),
};

static struct datatype named[COUNT_OF(primitives) + COUNT_OF(pairs)];

/* The same arguments must give the same handle, so each of Fortran's kinds is made once. */
static struct {
    struct lock lock;
    struct datatype **types;
    size_t count;
} kinds;

static void predefine(struct datatype *type, const char *name, int number, uint8_t element)
{
    object_predefine(&type->annotated.object, OBJECT_DATATYPE, number);
    name_preset(type, name);
    type->committed = true;
    type->element = element;
    type->basic = type->size ? type : NULL;
}

static void open_primitive(struct datatype *type, const struct primitive *primitive)
{
    *type = (struct datatype){
        .size = primitive->size,
        .extent = primitive->size,
        .true_extent = primitive->size,
        .contiguous = true,
        .basic_count = primitive->size > 0,
        .external_size = primitive->external_size,
        .alignment = primitive->alignment,
        .lower_marked = primitive->number == NUMBER_MPI_LB,
        .upper_marked = primitive->number == NUMBER_MPI_UB,
    };
    predefine(type, primitive->name, primitive->number, primitive->element);
}

static void open_pair(struct datatype *type, const struct pair *pair)
{
    struct datatype *members[] = {datatype_predefined(pair->value),
                                  datatype_predefined(pair->index)};
    int lengths[] = {1, 1};
    int displacements[] = {0, (int)round_up((size_t)members[0]->size, members[1]->alignment)};
    struct datatype *made;
    if (datatype_struct(2, (struct numbers){lengths, false}, (struct numbers){displacements, false},
                        members, &made, false))
        report_fatal("%s", failure_take_explanation());
    *type = *made;
    free(made);
    predefine(type, pair->name, pair->number, pair->element);
}

void datatypes_open(void)
{
    for (size_t i = 0; i < COUNT_OF(primitives); i++)
        open_primitive(&named[i], &primitives[i]);
    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        open_pair(&named[COUNT_OF(primitives) + i], &pairs[i]);
    if (habits == HABITS_OF_OPEN_MPI) {
        datatype_predefined(NUMBER_MPI_BYTE)->element = ELEMENT_UINT8;
        datatype_predefined(NUMBER_MPI_CHARACTER)->element = ELEMENT_UINT8;
    }
    ops_open();
}

void datatypes_close(void)
{
    for (size_t i = 0; i < kinds.count; i++) {
        attributes_delete_all(kinds.types[i]);
        object_release(kinds.types[i]);
    }
    free(kinds.types);
    kinds.types = NULL;
    kinds.count = 0;
    for (size_t i = 0; i < COUNT_OF(named); i++)
        attributes_delete_all(&named[i]);
    for (size_t i = 0; i < COUNT_OF(named); i++) {
        annotated_clear(&named[i]);
        layout_release(named[i].layout);
        recipe_free(named[i].recipe);
        named[i].layout = NULL;
        named[i].recipe = NULL;
    }
}

static struct datatype *make_kind(int number, int combiner, int count, const int *arguments)
{
    struct datatype *type = datatype_create();
    struct annotated annotated = type->annotated;
    *type = *datatype_predefined(number);
    type->annotated = annotated;
    type->recipe = allocate(1, sizeof *type->recipe + (size_t)count * sizeof(int64_t));
    type->recipe->combiner = combiner;
    type->recipe->argument_count = 1;
    type->recipe->arguments[0].length = type->recipe->value_count = count;
    for (int i = 0; i < count; i++)
        type->recipe->values[i] = arguments[i];
    return type;
}

static struct datatype *find_kind(int number, int combiner, int count, const int *arguments)
{
    struct datatype *type = NULL;
    lock_acquire(&kinds.lock);
    for (size_t i = 0; !type && i < kinds.count; i++) {
        const struct recipe *recipe = kinds.types[i]->recipe;
        if (recipe->combiner == combiner && recipe->values[0] == arguments[0] &&
            recipe->values[count - 1] == arguments[count - 1])
            type = kinds.types[i];
    }
    if (!type) {
        kinds.types = reallocate(kinds.types, kinds.count + 1, sizeof(struct datatype *));
        type = kinds.types[kinds.count++] = make_kind(number, combiner, count, arguments);
    }
    lock_release(&kinds.lock);
    return type;
}

static const struct {
    int range, number;
} integer_kinds[] = {
    {2, NUMBER_MPI_INTEGER1},  {4, NUMBER_MPI_INTEGER2},   {9, NUMBER_MPI_INTEGER4},
    {18, NUMBER_MPI_INTEGER8}, {38, NUMBER_MPI_INTEGER16},
};

/* As gfortran's SELECTED_REAL_KIND picks them. */
static const struct {
    int precision, range, real, complex;
} real_kinds[] = {
    {6, 37, NUMBER_MPI_REAL4, NUMBER_MPI_COMPLEX8},
    {15, 307, NUMBER_MPI_REAL8, NUMBER_MPI_COMPLEX16},
    {LDBL_DIG, 4931, NUMBER_MPI_LONG_DOUBLE, NUMBER_MPI_C_LONG_DOUBLE_COMPLEX},
    {33, 4931, NUMBER_MPI_REAL16, NUMBER_MPI_COMPLEX32},
};

int datatype_f90_integer(int range, struct datatype **type)
{
    for (size_t i = 0; range != MPI_UNDEFINED && i < COUNT_OF(integer_kinds); i++)
        if (range <= integer_kinds[i].range) {
            *type = find_kind(integer_kinds[i].number, MPI_COMBINER_F90_INTEGER, 1, &range);
            return MPI_SUCCESS;
        }
    return FAIL(MPI_ERR_ARG, "r is %d; an integer kind has a range of 38 digits at most", range);
}

static int pick_real_kind(int combiner, int precision, int range, struct datatype **type)
{
    if (precision == MPI_UNDEFINED && range == MPI_UNDEFINED)
        return FAIL(MPI_ERR_ARG, "p and r are both MPI_UNDEFINED; give at least one");
    for (size_t i = 0; i < COUNT_OF(real_kinds); i++)
        if (precision <= real_kinds[i].precision && range <= real_kinds[i].range) {
            int number =
                combiner == MPI_COMBINER_F90_REAL ? real_kinds[i].real : real_kinds[i].complex;
            *type = find_kind(number, combiner, 2, (int[]){precision, range});
            return MPI_SUCCESS;
        }
    return FAIL(MPI_ERR_ARG, "p is %d and r is %d; a real kind has at most 33 and 4931", precision,
                range);
}

int datatype_f90_real(int precision, int range, struct datatype **type)
{
    return pick_real_kind(MPI_COMBINER_F90_REAL, precision, range, type);
}

int datatype_f90_complex(int precision, int range, struct datatype **type)
{
    return pick_real_kind(MPI_COMBINER_F90_COMPLEX, precision, range, type);
}

int datatype_match_size(int type_class, int size, struct datatype **type)
{
    static const int sized[][6] = {
        {MPI_TYPECLASS_INTEGER, NUMBER_MPI_INTEGER1, NUMBER_MPI_INTEGER2, NUMBER_MPI_INTEGER4,
         NUMBER_MPI_INTEGER8, NUMBER_MPI_INTEGER16},
        {MPI_TYPECLASS_REAL, NUMBER_MPI_REAL2, NUMBER_MPI_REAL4, NUMBER_MPI_REAL8,
         NUMBER_MPI_REAL16},
        {MPI_TYPECLASS_COMPLEX, NUMBER_MPI_COMPLEX4, NUMBER_MPI_COMPLEX8, NUMBER_MPI_COMPLEX16,
         NUMBER_MPI_COMPLEX32},
    };
    for (size_t row = 0; row < COUNT_OF(sized); row++) {
        if (sized[row][0] != type_class)
            continue;
        for (size_t i = 1; i < COUNT_OF(*sized) && sized[row][i]; i++)
            if (datatype_predefined(sized[row][i])->size == size) {
                *type = datatype_predefined(sized[row][i]);
                return MPI_SUCCESS;
            }
        return FAIL(MPI_ERR_ARG, "size is %d, but no type of that class has so many bytes", size);
    }
    return FAIL(MPI_ERR_ARG,
                "typeclass is %d; it must be MPI_TYPECLASS_INTEGER, MPI_TYPECLASS_REAL or "
                "MPI_TYPECLASS_COMPLEX",
                type_class);
}

int datatype_value_index(struct datatype *value, struct datatype *index, struct datatype **pair)
{
    *pair = NULL;
    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        if (pairs[i].element && value == datatype_predefined(pairs[i].value) &&
            index == datatype_predefined(pairs[i].index))
            *pair = datatype_predefined(pairs[i].number);
    return MPI_SUCCESS;
}
