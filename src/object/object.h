/* What every MPI object starts with: its kind, a reference count and a handle number.
 *
 * A number names an object in ABIs and languages whose handles are integers. A predefined
 * object's number is its handle in the standard ABI (NUMBER_MPI_INT); any other gets one when a
 * binding first asks. A null handle is a NULL pointer in the core. */
#pragma once

#include "base/lock.h"

/* Unlikely values, so that a binding can tell a handle from a stray or stale pointer. */
enum object_kind {
    OBJECT_FREED = 0,
    OBJECT_COMM = 0x57ef7001,
    OBJECT_GROUP,
    OBJECT_DATATYPE,
    OBJECT_OP,
    OBJECT_REQUEST,
    OBJECT_MESSAGE,
    OBJECT_INFO,
    OBJECT_ERRHANDLER,
    OBJECT_WINDOW,
    OBJECT_FILE,
    OBJECT_SESSION,
    OBJECT_KEYVAL,
};

enum {
    PREDEFINED_NUMBERS = 1024, /* the numbers of all other objects start here */
    NUMBER_PAGE_BITS = 14,
    NUMBER_LIMIT = 1 << 26,
};

enum trouble { TROUBLE_LOSS = 1, TROUBLE_REVOKED = 2 };

struct object {
    enum object_kind kind;
    atomic_int number; /* 0 until asked for */
    atomic_int references;
    atomic_uint trouble; /* of an owner of teams: a set of enum trouble */
    /* Frees the object after its last release. NULL for a permanent object, which is not counted.
     */
    void (*destroy)(struct object *object);
};

/* The start of a communicator, datatype, window, file or session. */
struct annotated {
    struct object object;
    char *name;
    struct attribute *attributes;
    struct errhandler *errhandler;
};

/* A user's function, with the trampoline of the binding that registered it. The module that stores
 * one declares the trampoline's real type, whose first parameter is `function`. */
struct callback {
    void (*function)(void);
    void (*trampoline)(void);
};

/* The first page of the table of numbers. Null handles and absent objects are NULL in it. */
INTERNAL struct object *first_numbered[1 << NUMBER_PAGE_BITS];
INTERNAL struct object **numbered_pages[NUMBER_LIMIT >> NUMBER_PAGE_BITS];

/* The caller holds the one reference. */
static inline void object_init(struct object *object, enum object_kind kind,
                               void (*destroy)(struct object *object))
{
    *object = (struct object){.kind = kind, .references = 1, .destroy = destroy};
}

/* Makes `object` the permanent object of a predefined handle. */
void object_predefine(struct object *object, enum object_kind kind, int number);

int object_assign_number(struct object *object);
void object_destroy(struct object *object);

/* Frees the table of numbers, when the process ends. */
void object_numbers_clear(void);

static inline int object_number(struct object *object)
{
    int number = atomic_load_explicit(&object->number, memory_order_relaxed);
    return LIKELY(number) ? number : object_assign_number(object);
}

static inline bool object_is_predefined(const struct object *object)
{
    int number = atomic_load_explicit(&object->number, memory_order_relaxed);
    return number > 0 && number < PREDEFINED_NUMBERS;
}

/* NULL if no object has the number. The caller checks the kind. */
static inline struct object *object_from_number(unsigned number)
{
    if (LIKELY(number < COUNT_OF(first_numbered)))
        return first_numbered[number];
    struct object **page =
        number < NUMBER_LIMIT ? numbered_pages[number >> NUMBER_PAGE_BITS] : NULL;
    return page ? page[number % COUNT_OF(first_numbered)] : NULL;
}

/* These take any struct that starts with an object. */
ALWAYS_INLINE void object_retain(void *any)
{
    struct object *object = any;
    if (object->destroy)
        shared_count_add(&object->references, 1);
}

ALWAYS_INLINE void object_release(void *any)
{
    struct object *object = any;
    if (object && object->destroy && shared_count_add(&object->references, -1) == 0)
        object_destroy(object);
}
