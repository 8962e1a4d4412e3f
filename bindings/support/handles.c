#include "support/handles.h"

void *handle_look_up(uintptr_t handle, enum object_kind kind)
{
    return handle_in(handle, kind);
}

abi_handle handle_of(void *any, enum object_kind kind)
{
    return handle_out(any, kind);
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
        return IS_STANDARD_ABI ? number : (int)predefined_integers[number];
    struct object *object = handle_in(handle, kind);
    return object ? object_number(object) : -1;
}

abi_handle handle_from_integer(int integer, enum object_kind kind)
{
    unsigned number = (unsigned)integer;
    if (IS_STANDARD_ABI && number < PREDEFINED_NUMBERS)
        return number;
    if (!IS_STANDARD_ABI && number == SLOT(number))
        return predefined_handle(predefined_numbers[kind - OBJECT_COMM][number]);
    return (abi_handle)object_if_kind(object_from_number(number), kind);
}

#endif
