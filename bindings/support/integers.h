/* Handles as the integers that Fortran holds. These mirror the functions of handles.h. */
#pragma once

#include "support/handles.h"

ALWAYS_INLINE int predefined_integer(int number)
{
    return IS_STANDARD_ABI ? number : (int)predefined_integers[number];
}

ALWAYS_INLINE int null_integer(enum object_kind kind)
{
    return predefined_integer(null_number(kind));
}

#ifdef MPICH_ABI

ALWAYS_INLINE void *integer_in(int integer, enum object_kind kind)
{
    return handle_in((abi_handle)integer, kind);
}

ALWAYS_INLINE int integer_out(void *any, enum object_kind kind)
{
    return (int)handle_out(any, kind);
}

#else

/* Open MPI's predefined integers are small, and each kind has its own. */
ALWAYS_INLINE unsigned number_of_integer(int integer, enum object_kind kind)
{
    unsigned number = (unsigned)integer;
    bool is_own = !IS_STANDARD_ABI && number < SLOTS;
    return is_own ? predefined_numbers[kind - OBJECT_COMM][number] : number;
}

ALWAYS_INLINE void *integer_in(int integer, enum object_kind kind)
{
    return object_if_kind(object_from_number(number_of_integer(integer, kind)), kind);
}

ALWAYS_INLINE int integer_out(void *any, enum object_kind kind)
{
    if (!any)
        return null_integer(kind);
    int number = object_number(any);
    return number < PREDEFINED_NUMBERS && predefined_handle(number) ? predefined_integer(number)
                                                                    : number;
}

#endif

void *integer_look_up(int integer, enum object_kind kind);
int integer_of(void *any, enum object_kind kind);
