#include "support/callbacks.h"

#include "support/statuses.h"

int call_errhandler(void (*function)(void), enum object_kind kind, struct object *object, int code)
{
    abi_handle handle = handle_of(object, kind);
    MPI_File file = handle;
    code = error_out(code);
    if (kind == OBJECT_FILE)
        ((MPI_File_errhandler_function *)function)(&file, &code);
    else
        ((MPI_Comm_errhandler_function *)function)(&handle, &code);
    return error_in(code);
}

int call_attribute_copy(void (*function)(void), struct object *object, int keyval,
                        void *extra_state, intptr_t value, intptr_t *copy, int *flag)
{
    return error_in(((MPI_Comm_copy_attr_function *)function)(
        handle_of(object, object->kind), keyval, extra_state, (void *)value, copy, flag));
}

int call_attribute_delete(void (*function)(void), struct object *object, int keyval, intptr_t value,
                          void *extra_state)
{
    return error_in(((MPI_Comm_delete_attr_function *)function)(
        handle_of(object, object->kind), keyval, (void *)value, extra_state));
}

void call_reduction(void (*function)(void), void *in, void *inout, int64_t count,
                    struct datatype *type)
{
    MPI_Datatype handle = handle_out(type, OBJECT_DATATYPE);
    int length = (int)count;
    ((MPI_User_function *)function)(in, inout, &length, &handle);
}

void call_reduction_large(void (*function)(void), void *in, void *inout, int64_t count,
                          struct datatype *type)
{
    MPI_Datatype handle = handle_out(type, OBJECT_DATATYPE);
    ((MPI_User_function_c *)function)(in, inout, &count, &handle);
}

int call_request_query(void (*function)(void), void *state, struct status *status)
{
    MPI_Status lent = status_lend(status);
    int error = ((MPI_Grequest_query_function *)function)(state, &lent);
    status_take_back(status, &lent);
    return error_in(error);
}

int call_request_free(void (*function)(void), void *state)
{
    return error_in(((MPI_Grequest_free_function *)function)(state));
}

int call_request_cancel(void (*function)(void), void *state, int complete)
{
    return error_in(((MPI_Grequest_cancel_function *)function)(state, complete));
}

int call_request_wait(void (*function)(void), void *state, struct status *status)
{
    MPI_Status lent = status_lend(status);
    return error_in(((int (*)(int, void **, double, MPI_Status *))function)(1, &state, 0, &lent));
}

int call_datarep_extent(void (*function)(void), struct datatype *type, int64_t *extent, void *state)
{
    return error_in(
        ((MPI_Datarep_extent_function *)function)(handle_of(type, OBJECT_DATATYPE), extent, state));
}

int call_datarep_conversion(void (*function)(void), void *user_buffer, struct datatype *type,
                            int64_t count, void *file_buffer, int64_t position, void *state)
{
    return error_in(((MPI_Datarep_conversion_function *)function)(
        user_buffer, handle_of(type, OBJECT_DATATYPE), (int)count, file_buffer, position, state));
}

int call_datarep_conversion_large(void (*function)(void), void *user_buffer, struct datatype *type,
                                  int64_t count, void *file_buffer, int64_t position, void *state)
{
    return error_in(((MPI_Datarep_conversion_function_c *)function)(
        user_buffer, handle_of(type, OBJECT_DATATYPE), count, file_buffer, position, state));
}

void call_event(void (*function)(void), struct event_instance *instance,
                struct event_registration *registration, int safety, void *data)
{
    ((MPI_T_event_cb_function *)function)((void *)instance, (void *)registration,
                                          cb_safety_out(safety), data);
}

void call_event_free(void (*function)(void), struct event_registration *registration, int safety,
                     void *data)
{
    ((MPI_T_event_free_cb_function *)function)((void *)registration, cb_safety_out(safety), data);
}

void call_event_dropped(void (*function)(void), int64_t count,
                        struct event_registration *registration, int source, int safety, void *data)
{
    ((MPI_T_event_dropped_cb_function *)function)(count, (void *)registration, source,
                                                  cb_safety_out(safety), data);
}
