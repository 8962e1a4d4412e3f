/* The standard ABI's queries. Weft has its own Fortran bindings, so it knows the compiler's sizes
 * and truth values from the start, and the program cannot set others. */
#include "base/report.h"
#include "runtime/lifetime.h"
#include "runtime/runtime.h"

#include <stdio.h>
#include <string.h>

struct fortran_type {
    const char *name;
    int number;
};

static const struct fortran_type sized_types[] = {
    {"logical", NUMBER_MPI_LOGICAL},
    {"integer", NUMBER_MPI_INTEGER},
    {"real", NUMBER_MPI_REAL},
    {"double_precision", NUMBER_MPI_DOUBLE_PRECISION},
};

static const struct fortran_type optional_types[] = {
    {"logical1", NUMBER_MPI_LOGICAL1},
    {"logical2", NUMBER_MPI_LOGICAL2},
    {"logical4", NUMBER_MPI_LOGICAL4},
    {"logical8", NUMBER_MPI_LOGICAL8},
    {"logical16", NUMBER_MPI_LOGICAL16},
    {"integer1", NUMBER_MPI_INTEGER1},
    {"integer2", NUMBER_MPI_INTEGER2},
    {"integer4", NUMBER_MPI_INTEGER4},
    {"integer8", NUMBER_MPI_INTEGER8},
    {"integer16", NUMBER_MPI_INTEGER16},
    {"real2", NUMBER_MPI_REAL2},
    {"real4", NUMBER_MPI_REAL4},
    {"real8", NUMBER_MPI_REAL8},
    {"real16", NUMBER_MPI_REAL16},
    {"complex4", NUMBER_MPI_COMPLEX4},
    {"complex8", NUMBER_MPI_COMPLEX8},
    {"complex16", NUMBER_MPI_COMPLEX16},
    {"complex32", NUMBER_MPI_COMPLEX32},
    {"double_complex", NUMBER_MPI_DOUBLE_COMPLEX},
};

int abi_get_version(int *major, int *minor)
{
    *major = MPI_ABI_VERSION;
    *minor = MPI_ABI_SUBVERSION;
    return MPI_SUCCESS;
}

int abi_get_info(struct info **info)
{
    *info = info_new();
    info_set_number(*info, "mpi_aint_size", sizeof(intptr_t));
    info_set_number(*info, "mpi_count_size", sizeof(int64_t));
    info_set_number(*info, "mpi_offset_size", sizeof(int64_t));
    return MPI_SUCCESS;
}

int abi_get_fortran_info(struct info **info)
{
    lifetime_open_datatypes();
    *info = info_new();
    char key[MPI_MAX_INFO_KEY];
    for (size_t i = 0; i < COUNT_OF(sized_types); i++) {
        snprintf(key, sizeof key, "mpi_%s_size", sized_types[i].name);
        info_set_number(*info, key, datatype_predefined(sized_types[i].number)->size);
    }
    for (size_t i = 0; i < COUNT_OF(optional_types); i++) {
        snprintf(key, sizeof key, "mpi_%s_supported", optional_types[i].name);
        info_set(*info, key, datatype_predefined(optional_types[i].number) ? "true" : "false");
    }
    return MPI_SUCCESS;
}

int abi_set_fortran_info(struct info *info)
{
    (void)info;
    return FAIL(MPI_ERR_ABI, "Fortran's sizes are already set; read them with "
                             "MPI_Abi_get_fortran_info");
}

int abi_get_fortran_booleans(int size, void *true_value, void *false_value, int *is_set)
{
    enum { LARGEST_LOGICAL = 16 };
    if (size < 1 || size > LARGEST_LOGICAL || (size & (size - 1)))
        return FAIL(MPI_ERR_ARG, "logical_size is %d; it must be 1, 2, 4, 8 or 16", size);
    memset(false_value, 0, (size_t)size);
    memset(true_value, 0, (size_t)size);
    ((char *)true_value)[__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? 0 : size - 1] = 1;
    *is_set = true;
    return MPI_SUCCESS;
}

int abi_set_fortran_booleans(int size, void *true_value, void *false_value)
{
    (void)size, (void)true_value, (void)false_value;
    return FAIL(MPI_ERR_ABI, "Fortran's truth values are already set; read them with "
                             "MPI_Abi_get_fortran_booleans");
}
