/* What Open MPI's header names besides MPI's functions and the handles of constants.txt. */
#include "support/binding.h"

/* Other names that the header has had for a type. */
EXPORTED_OBJECT(ompi_mpi_c_complex, DATATYPE_BYTES, NUMBER_MPI_C_FLOAT_COMPLEX);
EXPORTED_OBJECT(ompi_mpi_ldblcplex, DATATYPE_BYTES, NUMBER_MPI_C_LONG_DOUBLE_COMPLEX);
EXPORTED_OBJECT(ompi_mpi_c_short_float_complex, DATATYPE_BYTES, NUMBER_MPI_COMPLEX4);
EXPORTED_OBJECT(ompi_mpi_cxx_sfltcplex, DATATYPE_BYTES, NUMBER_MPI_COMPLEX4);
EXPORTED_OBJECT(ompi_mpi_unavailable, DATATYPE_BYTES, NUMBER_MPI_DATATYPE_NULL);

static int copy_nothing(abi_handle object, int keyval, void *extra_state, void *value, void *copy,
                        int *flag)
{
    *flag = false;
    return MPI_SUCCESS;
}

static int copy_value(abi_handle object, int keyval, void *extra_state, void *value, void *copy,
                      int *flag)
{
    *(void **)copy = value;
    *flag = true;
    return MPI_SUCCESS;
}

static int delete_nothing(abi_handle object, int keyval, void *value, void *extra_state)
{
    return MPI_SUCCESS;
}

WEAK_ALIAS(OMPI_C_MPI_NULL_COPY_FN, copy_nothing);
WEAK_ALIAS(OMPI_C_MPI_DUP_FN, copy_value);
WEAK_ALIAS(OMPI_C_MPI_NULL_DELETE_FN, delete_nothing);
WEAK_ALIAS(OMPI_C_MPI_COMM_NULL_COPY_FN, copy_nothing);
WEAK_ALIAS(OMPI_C_MPI_COMM_DUP_FN, copy_value);
WEAK_ALIAS(OMPI_C_MPI_COMM_NULL_DELETE_FN, delete_nothing);
WEAK_ALIAS(OMPI_C_MPI_TYPE_NULL_COPY_FN, copy_nothing);
WEAK_ALIAS(OMPI_C_MPI_TYPE_DUP_FN, copy_value);
WEAK_ALIAS(OMPI_C_MPI_TYPE_NULL_DELETE_FN, delete_nothing);
WEAK_ALIAS(OMPI_C_MPI_WIN_NULL_COPY_FN, copy_nothing);
WEAK_ALIAS(OMPI_C_MPI_WIN_DUP_FN, copy_value);
WEAK_ALIAS(OMPI_C_MPI_WIN_NULL_DELETE_FN, delete_nothing);
