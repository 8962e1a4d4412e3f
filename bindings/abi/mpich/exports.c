/* What MPICH's header names besides MPI's functions. */
#include "support/binding.h"

/* Programs load these sentinels from the library, so they can have the standard values. */
EXPORT int *const exported_unweighted __asm__("MPI_UNWEIGHTED") = MPI_UNWEIGHTED;
EXPORT int *const exported_weights_empty __asm__("MPI_WEIGHTS_EMPTY") = MPI_WEIGHTS_EMPTY;
EXPORT void *const exported_all_handles __asm__("MPI_T_PVAR_ALL_HANDLES") = MPI_T_PVAR_ALL_HANDLES;

EXPORT MPI_Comm_copy_attr_function MPIR_Dup_fn;

int MPIR_Dup_fn(MPI_Comm comm, int keyval, void *extra_state, void *value, void *copy, int *flag)
{
    *(void **)copy = value;
    *flag = true;
    return MPI_SUCCESS;
}
