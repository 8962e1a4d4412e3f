/* MPI's types as the ABI at hand has them, and handles to and from objects. */
#pragma once

#include "abi.h"

typedef int64_t MPI_Aint, MPI_Offset, MPI_Count;
typedef abi_handle MPI_Comm, MPI_Datatype, MPI_Errhandler, MPI_Group, MPI_Info, MPI_Message, MPI_Op,
    MPI_Request, MPI_Session, MPI_Win;
typedef void *MPI_T_enum, *MPI_T_cvar_handle, *MPI_T_pvar_handle, *MPI_T_pvar_session,
    *MPI_T_event_registration, *MPI_T_event_instance;
typedef int MPI_T_cb_safety, MPI_T_source_order;

#include "support/callback_types.h"

ALWAYS_INLINE abi_handle null_handle(enum object_kind kind)
{
    return predefined_handle(null_number(kind));
}

/* `any` is NULL, or starts with an object. */
ALWAYS_INLINE abi_handle handle_out(void *any, enum object_kind kind)
{
    struct object *object = any;
    if (!object)
        return null_handle(kind);
    if (kind != OBJECT_REQUEST && object_is_predefined(object) &&
        predefined_handle(object_number(object)))
        return predefined_handle(object_number(object));
    return dynamic_handle(object);
}

/* handle_in() and handle_out() as calls, which keeps the bindings that are not hot small. */
void *handle_look_up(uintptr_t handle, enum object_kind kind);
abi_handle handle_of(void *any, enum object_kind kind);

/* An integer is what Fortran holds. What names no object becomes something that is refused. */
int handle_to_integer(uintptr_t handle, enum object_kind kind);
abi_handle handle_from_integer(int integer, enum object_kind kind);
