/* The procedures and tables that generator/module_symbols.py exports under many names. */
#pragma once

#include "support/binding.h"

#include <string.h>

#define SIZE_PROCEDURE(bytes)                                       \
    static void size_##bytes(const void *x, int *size, int *ierror) \
    {                                                               \
        *size = bytes;                                              \
        if (ierror)                                                 \
            *ierror = MPI_SUCCESS;                                  \
    }

static inline int same(const int *first, const int *second)
{
    return *first == *second;
}

static inline int different(const int *first, const int *second)
{
    return *first != *second;
}

typedef int handle_form;
typedef MPI_Status status_form;
typedef void *pointer_form;

#define COPY_PROCEDURE(form)                                   \
    static inline void copy_##form(const void *from, void *to) \
    {                                                          \
        memcpy(to, from, sizeof(form##_form));                 \
    }
COPY_PROCEDURE(handle)
COPY_PROCEDURE(status)
COPY_PROCEDURE(pointer)

static inline void convert_status(const void *from, void *to, int *ierror)
{
    copy_status(from, to);
    if (ierror)
        *ierror = MPI_SUCCESS;
}

/* What gfortran 8 and later keep of a derived type, for values of it that are polymorphic. */
struct type_table {
    int hash;
    size_t size;
    const void *parent, *initial_value;
    void (*copy)(const void *from, void *to);
    const void *finalize, *deallocate;
};

#define DERIVED_TYPE(module, name, number, form)                \
    EXPORT form##_form __##module##_MOD___def_init_##name;      \
    WEAK_ALIAS(__##module##_MOD___copy_##name, copy_##form);    \
    EXPORT struct type_table __##module##_MOD___vtab_##name = { \
        .hash = (number),                                       \
        .size = sizeof(form##_form),                            \
        .initial_value = &__##module##_MOD___def_init_##name,   \
        .copy = copy_##form,                                    \
    }
