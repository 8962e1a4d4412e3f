"""Fortran's interfaces, with Weft's wrappers for each ABI and with Debian's two."""

import shutil
import unittest

from abis import HERE, LIBRARIES, SANITIZE, Case, run

LENIENT = ["-w", "-fallow-argument-mismatch", "-ffree-line-length-none"]

FIXED_FORM = """\
      PROGRAM OLD
      INCLUDE 'mpif.h'
      DOUBLE PRECISION X
      X = 2.5D0
      CALL MPI_INIT(IERROR)
      CALL MPI_COMM_SIZE(MPI_COMM_WORLD, N, IERROR)
      CALL MPI_TYPE_EXTENT(MPI_REAL8, M, IERROR)
      CALL MPI_BCAST(N, 1, MPI_INTEGER, 0, MPI_COMM_WORLD, IERROR)
      CALL MPI_BCAST(X, 1, MPI_REAL8, 0, MPI_COMM_WORLD, IERROR)
      PRINT '(F4.1)', N * M * X
      CALL MPI_FINALIZE(IERROR)
      END
"""

SENTINEL_CALLER = """
interface
  integer function missed_sentinel() bind(C)
  end function
end interface
call MPI_Init(ierror)
if (missed_sentinel() /= 0) stop 1
call MPI_Finalize(ierror)
end
"""

CLOCK = """
{}
real(8) :: start
call MPI_Init(ierror)
start = MPI_Wtime()
do while (PMPI_Wtime() - start < 0.01 .and. n < 100000000)
  n = n + 1
end do
if (.not. (n < 100000000 .and. MPI_Wtime() - start < 50)) stop 1
if (.not. (MPI_Wtick() > 1e-12 .and. MPI_Wtick() < 0.1)) stop 2
call MPI_Finalize(ierror)
end
"""

WIDE_INTEGERS = """
{}
integer{} :: size, ierror
call MPI_Init(ierror)
call MPI_Comm_size(MPI_COMM_WORLD, size, ierror)
call MPI_Finalize(ierror)
if (size /= 2) stop 1
end
"""

# Each line imports something that the module itself defines.
POLYMORPHIC = """
use mpi_f08
class(*), allocatable :: box, copy
allocate(box, source=MPI_COMM_WORLD)
allocate(copy, source=box)
call MPI_Sizeof(1d0, n, ierror)
if (MPI_COMM_SELF == MPI_COMM_WORLD .or. .not. same_type_as(box, copy)) stop 1
print '(i0)', n + storage_size(copy)
deallocate(box, copy)
end
"""


class Fortran(Case):
    def build_text(self, abi, text, *options, name="main.f90"):
        (self.folder / name).write_text(text)
        return self.build(abi, *options, name, compiler="mpif90")

    def check(self, abi, source, *interfaces):
        self.output(self.wrapper(abi), *SANITIZE, "-c", HERE / "from_c.c")
        maker = "STANDARD" if abi.startswith("weft") else abi.upper()
        objects = ["from_c.o"] if source == "interfaces.F90" else []
        for interface in interfaces:
            with self.subTest(interface):
                options = [*LENIENT, f"-D{maker}", f"-D{interface}", HERE / source, *objects]
                program = self.build(abi, *options, compiler="mpif90")
                self.assertEqual(self.launch(2, program), "passed\n")

    def test_standard(self):
        self.check("standard", "interfaces.F90", "INCLUDE", "MODULE", "F08")

    def test_mpich(self):
        self.check("mpich", "interfaces.F90", "INCLUDE", "MODULE", "F08")
        self.check("weft-mpich", "interfaces.F90", "F08")

    def test_openmpi(self):
        self.check("openmpi", "interfaces.F90", "INCLUDE", "MODULE", "F08")
        self.check("weft-openmpi", "interfaces.F90", "F08")

    def test_sections(self):
        self.check("standard", "sections.F90", "MODULE", "F08")
        self.assertEqual(self.launch(2, "--check", self.folder / "program"), "passed\n")
        self.check("mpich", "sections.F90", "F08")
        self.check("weft-openmpi", "sections.F90", "MODULE")

    def test_sentinels_of_libraries_that_are_loaded_late(self):
        self.output("cc", *SANITIZE, "-D_GNU_SOURCE", HERE / "plugin_host.c", "-o", "host")
        for abi, library in LIBRARIES.items():
            options = [*LENIENT, "-shared", "-fPIC", HERE / "sentinels.F90", "-o", "one.so"]
            self.output(self.wrapper(abi, "mpif90"), *options)
            shutil.copy(self.folder / "one.so", self.folder / "two.so")
            for mode in ("local", "global", *([] if SANITIZE else ["deep"])):
                with self.subTest(abi=abi, mode=mode):
                    self.launch(2, "./host", mode, library, "./one.so", "./two.so")

    def test_other_underscores(self):
        for abi in ("standard", "weft-mpich"):
            for options in (["-fsecond-underscore"], ["-fno-underscoring", "-DMODULE"]):
                with self.subTest(abi=abi, options=options):
                    sources = [*LENIENT, *options, HERE / "sentinels.F90"]
                    self.launch(2, self.build_text(abi, SENTINEL_CALLER, *sources))

    def test_clock_with_wider_default_reals(self):
        for interface, option in (
            ("include 'mpif.h'", "-fdefault-real-8"),
            ("include 'mpif.h'", "-fdefault-real-16"),
            ("use mpi", "-freal-8-real-16"),
            ("use mpi", "-fdefault-real-8"),
        ):
            with self.subTest(interface=interface, option=option):
                text = CLOCK.format(f"{interface}\ninteger :: n = 0")
                self.launch(1, self.build_text("standard", text, option))

    def test_other_kinds_work_or_are_refused(self):
        text = WIDE_INTEGERS.format("use mpi_f08", "(MPI_INTEGER_KIND)")
        self.launch(2, self.build_text("standard", text, "-fdefault-integer-8"))
        for interface, option, reason in (
            ("use mpi", "-fdefault-integer-8", "Type mismatch"),
            ("include 'mpif.h'", "-fdefault-integer-8", "needs 4-byte default INTEGERs"),
            ("include 'mpif.h'", "-freal-8-real-16", "needs REAL(8) to have 8 bytes"),
        ):
            (self.folder / "main.f90").write_text(WIDE_INTEGERS.format(interface, ""))
            compiler = self.wrapper("standard", "mpif90")
            result = run(compiler, option, "-c", "main.f90", cwd=self.folder)
            self.assertNotEqual(result.returncode, 0)
            self.assertIn(reason, result.stderr)

    def test_what_the_modules_define(self):
        for abi in LIBRARIES:
            with self.subTest(abi):
                self.assertEqual(self.launch(1, self.build_text(abi, POLYMORPHIC)), "40\n")

    def test_fixed_form_needs_no_options(self):
        program = self.build_text("standard", FIXED_FORM, name="old.f")
        self.assertEqual(self.launch(2, program), "40.0\n40.0\n")


if __name__ == "__main__":
    unittest.main()
