AC_INIT([consumer], [1])
AC_PROG_CC
AC_CHECK_HEADER([mpi.h], [], [AC_MSG_ERROR([no mpi.h])])
AC_CHECK_FUNC([MPI_Abi_get_version], [], [AC_MSG_ERROR([no standard ABI])])
AC_OUTPUT
