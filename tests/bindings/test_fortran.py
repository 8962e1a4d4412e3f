"""Fortran's interfaces, with Weft's mpifort and with Debian's two."""

import unittest

from abis import HERE, SANITIZE, Case

FIXED_FORM = """\
      PROGRAM OLD
      INCLUDE 'mpif.h'
      DOUBLE PRECISION X
      X = 2.5D0
      CALL MPI_INIT(IERROR)
      CALL MPI_COMM_SIZE(MPI_COMM_WORLD, N, IERROR)
      CALL MPI_BCAST(N, 1, MPI_INTEGER, 0, MPI_COMM_WORLD, IERROR)
      CALL MPI_BCAST(X, 1, MPI_REAL8, 0, MPI_COMM_WORLD, IERROR)
      PRINT '(F4.1)', N * X
      CALL MPI_FINALIZE(IERROR)
      END
"""

# As Python does with mpi4py and then an extension in Fortran: neither load is global.
LATE_LOADER = """
#include <dlfcn.h>
static int call(const char *library, const char *name) {
    return ((int (*)(void *, void *))dlsym(dlopen(library, RTLD_NOW), name))(0, 0);
}
int main(void) {
    call("libmpich.so.12", "MPI_Init");
    int total = call("./extension.so", "total_");
    return call("libmpich.so.12", "MPI_Finalize") || total != 42;
}
"""
EXTENSION = """
integer function total()
  use mpi
  total = 21
  call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, ierror)
end function
"""


class Fortran(Case):
    def check(self, abi, *interfaces):
        self.output(self.wrapper(abi), *SANITIZE, "-c", HERE / "from_c.c")
        options = ["-w", "-fallow-argument-mismatch", "-ffree-line-length-none", f"-D{abi.upper()}"]
        for interface in interfaces:
            with self.subTest(interface):
                sources = [HERE / "interfaces.F90", "from_c.o"]
                program = self.build(abi, *options, f"-D{interface}", *sources, compiler="mpif90")
                self.assertEqual(self.launch(2, program), "passed\n")

    def test_standard(self):
        self.check("standard", "INCLUDE", "MODULE", "F08")

    def test_mpich(self):
        self.check("mpich", "INCLUDE", "MODULE")

    def test_openmpi(self):
        self.check("openmpi", "INCLUDE", "MODULE", "F08")

    def test_sentinels_of_a_library_that_is_loaded_late(self):
        (self.folder / "extension.f90").write_text(EXTENSION)
        (self.folder / "loader.c").write_text(LATE_LOADER)
        compiler = self.wrapper("mpich", "mpif90")
        self.output(compiler, "-shared", "-fPIC", "extension.f90", "-o", "extension.so")
        self.output("cc", *SANITIZE, "loader.c", "-o", "loader")
        self.launch(2, "./loader")

    def test_fixed_form_needs_no_options(self):
        (self.folder / "old.f").write_text(FIXED_FORM)
        program = self.build("standard", "old.f", compiler="mpif77")
        self.assertEqual(self.launch(2, program), " 5.0\n 5.0\n")


if __name__ == "__main__":
    unittest.main()
