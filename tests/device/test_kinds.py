"""What a job is told of CUDA, with and without a driver to load, in each ABI."""

import ctypes.util
import unittest

from launching import BUILD, SANITIZE, Case, mpiexec, run

STAND_IN = {"LD_LIBRARY_PATH": str(BUILD / "tests/device/stand_in")}
PROGRAM = r"""
#include <mpi.h>
#include <stdio.h>

int main(void)
{
    char kinds[100];
    int length = sizeof kinds, found;
    MPI_Init(NULL, NULL);
    MPI_Info_get_string(MPI_INFO_ENV, "mpi_memory_alloc_kinds", &length, kinds, &found);
    printf("%s %d\n", kinds, MPIX_Query_cuda_support());
    return MPI_Finalize();
}
"""


class Kinds(Case):
    def test_the_driver_is_loaded_only_to_answer(self):
        program, flag = self.folder / "program", ("-memory-alloc-kinds", "cuda:device,rocm")
        (self.folder / "program.c").write_text(PROGRAM)
        for abi in ([], ["--abi=mpich"], ["--abi=openmpi"]):
            options = [f"-fsanitize={SANITIZE}"] if SANITIZE else []
            built = run(BUILD / "bin/mpicc", *abi, *options, f"{program}.c", "-o", program)
            self.assertEqual(built.returncode, 0, built.stderr)
            self.assert_prints(mpiexec("-n", 1, program, env=STAND_IN), ["mpi,system 1"])
            self.assert_prints(
                mpiexec("-n", 1, *flag, program, env=STAND_IN), ["mpi,system,cuda:device,cuda 1"]
            )
            if not ctypes.util.find_library("cuda"):
                self.assert_prints(mpiexec("-n", 1, *flag, program), ["mpi,system 0"])


if __name__ == "__main__":
    unittest.main()
