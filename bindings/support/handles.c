#include "support/integers.h"

void *handle_look_up(uintptr_t handle, enum object_kind kind)
{
    return handle_in(handle, kind);
}

abi_handle handle_of(void *any, enum object_kind kind)
{
    return handle_out(any, kind);
}

void *integer_look_up(int integer, enum object_kind kind)
{
    return integer_in(integer, kind);
}

int integer_of(void *any, enum object_kind kind)
{
    return integer_out(any, kind);
}

#ifdef MPICH_ABI

int handle_to_integer(uintptr_t handle, enum object_kind kind)
{
    return (int)handle;
}

abi_handle handle_from_integer(int integer, enum object_kind kind)
{
    return (abi_handle)integer;
}

#else

int handle_to_integer(uintptr_t handle, enum object_kind kind)
{
    int number = predefined_number(handle, kind);
    if (number)
        return predefined_integer(number);
    struct object *object = handle_in(handle, kind);
    return object ? object_number(object) : -1;
}

abi_handle handle_from_integer(int integer, enum object_kind kind)
{
    unsigned number = number_of_integer(integer, kind);
    if (number < PREDEFINED_NUMBERS && predefined_handle((int)number))
        return predefined_handle((int)number);
    return (abi_handle)integer_in(integer, kind);
}

#endif
