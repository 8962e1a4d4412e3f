"""Programs built with each ABI's own compiler wrapper run on Weft."""

import unittest

from abis import BUILD, HERE, LIBRARIES, Case, run

OLDER = ("mpich", "openmpi")

PROFILED = """
#include <mpi.h>
void mpi_barrier_(MPI_Fint *comm, MPI_Fint *error);
int main(void) {
    MPI_Comm copy;
    MPI_Fint world = MPI_Comm_c2f(MPI_COMM_WORLD), error;
    MPI_Init(0, 0);
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    MPI_Barrier(copy);
    MPI_Barrier(copy);
    mpi_barrier_(&world, &error);
    MPI_Comm_free(&copy);
    return MPI_Finalize() || error;
}
"""

CXX = """
#include <mpi.h>
static void add(const void *in, void *inout, int, const MPI::Datatype &type) {
    *(int *)inout += *(const int *)in * type.Get_size();
}
int main() {
    MPI_Init(0, 0);
    MPI::Op op;
    op.Init(add, true);
    int in = 10, inout = 2;
    MPI_Reduce_local(&in, &inout, 1, MPI_INT, op);
    op.Free();
    MPI::Datatype pair = MPI::Datatype(MPI_INT).Create_contiguous(2);
    pair.Free();
    return MPI_Finalize() || inout != 42 || (MPI_Datatype)pair != MPI_DATATYPE_NULL;
}
"""

CLASSES = "#include <mpi.h>\nint main() { MPI::Init(); return MPI::COMM_WORLD.Get_rank(); }\n"


class Programs(Case):
    def test_checks(self):
        for abi in LIBRARIES:
            with self.subTest(abi):
                program = self.build(abi, "-w", HERE / "checks_job.c")
                self.launch(1, program)
                early = run(BUILD / "bin/mpiexec", "-n", 1, program, "before MPI_Init")
                self.assertNotEqual(early.returncode, 0)
                self.assertRegex(
                    early.stderr, "MPI_Comm_size.*comm is MPI_COMM_WORLD, but MPI_Init has not"
                )

    def test_habits(self):
        for abi in OLDER:
            with self.subTest(abi):
                self.launch(2, self.build(abi, "-w", HERE / "habits_job.c"))

    def test_translation(self):
        for abi in OLDER:
            with self.subTest(abi):
                self.launch(2, self.build(abi, "-w", HERE / "translation_job.c"))

    def test_extensions(self):
        for abi in (*OLDER, "weft-mpich", "weft-openmpi"):
            with self.subTest(abi):
                self.launch(2, self.build(abi, "-w", HERE / "extensions.c"))

    def test_removed_functions(self):
        for abi in OLDER:
            with self.subTest(abi):
                self.launch(1, self.build(abi, "-w", HERE / "removed.c"))

    def test_profiler_sees_only_the_programs_calls(self):
        (self.folder / "main.c").write_text(PROFILED)
        fortran = {"standard": [], "mpich": ["-lmpichfort"], "openmpi": ["-lmpi_mpifh"]}
        for abi, libraries in fortran.items():
            with self.subTest(abi):
                program = self.build(abi, "main.c", HERE / "profiler.c", *libraries)
                from_c = 3 if abi == "mpich" else 2  # whose Fortran calls pass through C's
                self.assertEqual(self.launch(1, program), f"{from_c} from C, 1 from Fortran\n")

    def test_cxx_symbols_of_openmpi(self):
        (self.folder / "main.cpp").write_text(CXX)
        self.launch(1, self.build("openmpi", "-w", "main.cpp", compiler="mpicxx"))

    def test_program_that_uses_the_classes_is_told_so(self):
        (self.folder / "main.cpp").write_text(CLASSES)
        for abi in OLDER:
            with self.subTest(abi):
                program = self.build(abi, "-w", "main.cpp", compiler="mpicxx")
                result = run(BUILD / "bin/mpiexec", "-n", 1, program)
                self.assertIn("uses the MPI:: classes", result.stderr)


if __name__ == "__main__":
    unittest.main()
