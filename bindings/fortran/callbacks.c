/* Calling a Fortran program's subroutines, and the predefined ones that it may pass. */
#include "fortran/fortran.h"

#include <dlfcn.h>
#include <string.h>

/* Values are MPI_Aint, or in MPI-1's forms int. */
typedef void copy_subroutine(int *object, int *keyval, void *extra_state, void *value, void *copy,
                             int *flag, int *error);
typedef void delete_subroutine(int *object, int *keyval, void *value, void *extra_state,
                               int *error);
typedef void reduction_subroutine(void *in, void *inout, void *count, int *type);
typedef void conversion_subroutine(void *user_buffer, int *type, void *count, void *file_buffer,
                                   int64_t *position, void *state, int *error);

int call_errhandler_fortran(void (*function)(void), enum object_kind kind, struct object *object,
                            int code)
{
    code = error_out(code);
    ((void (*)(int *, int *))function)(&(int){integer_of(object, kind)}, &code);
    return error_in(code);
}

static int run_copy(void (*function)(void), struct object *object, int keyval, void *extra_state,
                    void *value, void *copy, int *flag)
{
    int integer = integer_of(object, object->kind), error = MPI_SUCCESS;
    ((copy_subroutine *)function)(&integer, &keyval, extra_state, value, copy, flag, &error);
    return error_in(error);
}

int call_attribute_copy_fortran(void (*function)(void), struct object *object, int keyval,
                                void *extra_state, intptr_t value, intptr_t *copy, int *flag)
{
    return run_copy(function, object, keyval, &extra_state, &value, copy, flag);
}

int call_attribute_copy_fortran_old(void (*function)(void), struct object *object, int keyval,
                                    void *extra_state, intptr_t value, intptr_t *copy, int *flag)
{
    /* Twice the room, because programs also pass MPI_COMM_DUP_FN here. */
    int state = (int)(intptr_t)extra_state, given[2] = {(int)value}, made[2] = {0};
    int error = run_copy(function, object, keyval, &state, given, made, flag);
    *copy = made[0];
    return error;
}

static int run_delete(void (*function)(void), struct object *object, int keyval, void *value,
                      void *extra_state)
{
    int integer = integer_of(object, object->kind), error = MPI_SUCCESS;
    ((delete_subroutine *)function)(&integer, &keyval, value, extra_state, &error);
    return error_in(error);
}

int call_attribute_delete_fortran(void (*function)(void), struct object *object, int keyval,
                                  intptr_t value, void *extra_state)
{
    return run_delete(function, object, keyval, &value, &extra_state);
}

int call_attribute_delete_fortran_old(void (*function)(void), struct object *object, int keyval,
                                      intptr_t value, void *extra_state)
{
    return run_delete(function, object, keyval, &(int){(int)value},
                      &(int){(int)(intptr_t)extra_state});
}

void call_reduction_fortran(void (*function)(void), void *in, void *inout, int64_t count,
                            struct datatype *type)
{
    int integer = integer_out(type, OBJECT_DATATYPE);
    ((reduction_subroutine *)function)(in, inout, &(int){(int)count}, &integer);
}

void call_reduction_large_fortran(void (*function)(void), void *in, void *inout, int64_t count,
                                  struct datatype *type)
{
    int integer = integer_out(type, OBJECT_DATATYPE);
    ((reduction_subroutine *)function)(in, inout, &count, &integer);
}

/* The state of a generalized request or a data representation is the program's own variable. */

int call_request_query_fortran(void (*function)(void), void *state, struct status *status)
{
    int error = MPI_SUCCESS;
    MPI_Status lent = status_lend(status);
    ((void (*)(void *, MPI_Status *, int *))function)(state, &lent, &error);
    status_take_back(status, &lent);
    return error_in(error);
}

int call_request_free_fortran(void (*function)(void), void *state)
{
    int error = MPI_SUCCESS;
    ((void (*)(void *, int *))function)(state, &error);
    return error_in(error);
}

int call_request_cancel_fortran(void (*function)(void), void *state, int complete)
{
    int error = MPI_SUCCESS;
    ((void (*)(void *, int *, int *))function)(state, &complete, &error);
    return error_in(error);
}

int call_datarep_extent_fortran(void (*function)(void), struct datatype *type, int64_t *extent,
                                void *state)
{
    int integer = integer_of(type, OBJECT_DATATYPE), error = MPI_SUCCESS;
    ((void (*)(int *, int64_t *, void *, int *))function)(&integer, extent, state, &error);
    return error_in(error);
}

static int run_conversion(void (*function)(void), void *user_buffer, struct datatype *type,
                          void *count, void *file_buffer, int64_t position, void *state)
{
    int integer = integer_of(type, OBJECT_DATATYPE), error = MPI_SUCCESS;
    ((conversion_subroutine *)function)(user_buffer, &integer, count, file_buffer, &position, state,
                                        &error);
    return error_in(error);
}

int call_datarep_conversion_fortran(void (*function)(void), void *user_buffer,
                                    struct datatype *type, int64_t count, void *file_buffer,
                                    int64_t position, void *state)
{
    return run_conversion(function, user_buffer, type, &(int){(int)count}, file_buffer, position,
                          state);
}

int call_datarep_conversion_large_fortran(void (*function)(void), void *user_buffer,
                                          struct datatype *type, int64_t count, void *file_buffer,
                                          int64_t position, void *state)
{
    return run_conversion(function, user_buffer, type, &count, file_buffer, position, state);
}

static void copy_nothing(int *object, int *keyval, void *extra_state, void *value, void *copy,
                         int *flag, int *error)
{
    *flag = false;
    *error = MPI_SUCCESS;
}

static void copy_address(int *object, int *keyval, void *extra_state, void *value, void *copy,
                         int *flag, int *error)
{
    memcpy(copy, value, sizeof(MPI_Aint));
    *flag = true;
    *error = MPI_SUCCESS;
}

static void copy_integer(int *object, int *keyval, void *extra_state, void *value, void *copy,
                         int *flag, int *error)
{
    memcpy(copy, value, sizeof(int));
    *flag = true;
    *error = MPI_SUCCESS;
}

static void delete_nothing(int *object, int *keyval, void *value, void *extra_state, int *error)
{
    *error = MPI_SUCCESS;
}

/* Never called: it is known by its address. */
static void no_conversion(void)
{
}

WEAK_ALIAS(mpi_dup_fn_, copy_integer);
WEAK_ALIAS(mpi_null_copy_fn_, copy_nothing);
WEAK_ALIAS(mpi_null_delete_fn_, delete_nothing);
WEAK_ALIAS(mpi_conversion_fn_null_, no_conversion);
WEAK_ALIAS(mpi_conversion_fn_null_c_, no_conversion);

#define PREDEFINED_CALLBACKS(prefix, suffix)                 \
    WEAK_ALIAS(prefix##_dup_fn##suffix, copy_address);       \
    WEAK_ALIAS(prefix##_null_copy_fn##suffix, copy_nothing); \
    WEAK_ALIAS(prefix##_null_delete_fn##suffix, delete_nothing)

PREDEFINED_CALLBACKS(mpi_comm, _);
PREDEFINED_CALLBACKS(mpi_type, _);
PREDEFINED_CALLBACKS(mpi_win, _);

#ifndef STANDARD_ABI
PREDEFINED_CALLBACKS(__mpi_f08_callbacks_MOD_mpi_comm, );
PREDEFINED_CALLBACKS(__mpi_f08_callbacks_MOD_mpi_type, );
PREDEFINED_CALLBACKS(__mpi_f08_callbacks_MOD_mpi_win, );
WEAK_ALIAS(__mpi_f08_callbacks_MOD_mpi_conversion_fn_null, no_conversion);
WEAK_ALIAS(__mpi_f08_callbacks_MOD_mpi_conversion_fn_null_c, no_conversion);
#endif

/* A program that is not position-independent has an address of its own for each name, and other
 * spellings are in another library, so the name decides. */
void *datarep_conversion_function_from_fortran(void *function)
{
    Dl_info symbol;
    bool is_null = dladdr(function, &symbol) && symbol.dli_sname && symbol.dli_saddr == function &&
                   strcasestr(symbol.dli_sname, "mpi_conversion_fn_null");
    return is_null ? NULL : function;
}
