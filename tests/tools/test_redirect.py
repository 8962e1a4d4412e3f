"""Programs that were linked with another MPI run on Weft, or stop with a message."""

import shutil
import sys
import unittest
from pathlib import Path

from launching import BUILD, SANITIZE, Case, greetings, mpiexec, run

SOURCE = Path(__file__).with_name("rank_job.c")


@unittest.skipIf(SANITIZE, "a sanitized library cannot be put under a plain program")
class Redirect(Case):
    def compile(self, name, text, *flags):
        output = self.folder / name
        result = run("cc", "-x", "c", "-", "-x", "none", "-o", output, *flags, input=text)
        self.assertEqual(result.returncode, 0, result.stderr)
        return output

    def library(self, soname, text="", name=None):
        """Stands for another MPI: it ends any process that really loads it."""
        text = text or "#include <stdlib.h>\n__attribute__((constructor)) void f(void) {exit(9);}"
        return self.compile(name or soname, text, "-shared", "-fPIC", f"-Wl,-soname,{soname}")

    def program(self, *libraries):
        flags = ("-Wl,--no-as-needed,--disable-new-dtags", f"-Wl,-rpath,{self.folder}")
        return self.compile("program", "int main(void) {}", *flags, *libraries)

    def load_late(self, *names, env=None):
        text = """if True:
            import ctypes, sys
            version = ctypes.create_string_buffer(9000)
            for name in sys.argv[1:]:
                ctypes.CDLL(name).MPI_Get_library_version(version, ctypes.byref(ctypes.c_int()))
            print(version.value[:4].decode())
        """
        return mpiexec("-n", 1, sys.executable, "-SE", "-c", text, *names, env=env)

    def test_programs_of_the_other_abis(self):
        for wrapper in ("mpicc.mpich", "mpicc.openmpi"):
            with self.subTest(wrapper):
                if not shutil.which(wrapper):
                    self.skipTest(f"{wrapper} is not installed")
                program = self.folder / "program"
                run(wrapper, f"-I{SOURCE.parent.parent}", SOURCE, "-o", program)
                self.assert_prints(mpiexec("-n", 2, program), greetings(2))

    @unittest.skipUnless(shutil.which("mpicc.mpich"), "MPICH is not installed")
    def test_an_mpich_that_escapes_does_not_run_as_jobs_of_one(self):
        program = self.folder / "program"
        run("mpicc.mpich", f"-I{SOURCE.parent.parent}", SOURCE, "-o", program)
        result = mpiexec("-n", 2, "env", "-u", "LD_AUDIT", program)
        self.assert_fails(result, None, "rebuild_it_with_the_mpicc_of_Weft")

    def test_an_rpath_does_not_win(self):
        for soname in ("libmpi.so.12", "libmpich.so.12", "libmpi.so.40", "libmpi_abi.so.1"):
            with self.subTest(soname):
                program = self.program(self.library(soname))
                self.assertEqual(run(program).returncode, 9)
                self.assert_prints(mpiexec("-n", 1, program), [])

    def test_late_loading_by_any_name(self):
        file = self.library("libmpi.so.40", name="libmpi.so.40.30.4")
        (self.folder / "libmpi.so").symlink_to(file)
        for name in ("libmpi.so.12", file, self.folder / "libmpi.so", "libmpi.so"):
            with self.subTest(name):
                result = self.load_late(name, env={"LD_LIBRARY_PATH": str(self.folder)})
                self.assert_prints(result, ["Weft"])

    def test_an_unknown_mpi_is_refused(self):
        program = self.program(self.library("libmpi.so.20"))
        self.assert_fails(mpiexec("-n", 1, program), 127, "(libmpi.so.20), part of an MPI that")
        renamed = self.library("libmpi.so.12", name="vendor.so")
        self.assert_fails(self.load_late(renamed), 127, "vendor.so (libmpi.so.12)")

    def test_two_abis_are_refused(self):
        result = self.load_late("libmpi.so.12", "libmpi.so.40")
        self.assert_fails(result, 127, "both libmpi.so.12 and libmpi.so.40")

    def test_a_library_may_need_much_thread_storage(self):
        text = """__attribute__((tls_model("initial-exec"))) __thread char room[300000];
                  __attribute__((constructor)) void touch(void) { room[299999] = 1; }"""
        self.assert_prints(mpiexec("-n", 1, self.program(self.library("libbig.so", text))), [])

    def test_late_libraries_have_room_beside_weft(self):
        text = """__attribute__((tls_model("initial-exec"))) __thread char room[1500];
                  char *MPI_Get_library_version(void) { return room; }"""
        self.assert_prints(
            self.load_late(self.library("libbig.so", text), "libmpi.so.12"), ["Weft"]
        )

    def test_an_awkward_prefix(self):
        prefix = self.folder / ("a: $b" + "c" * 240)
        (prefix / "bin").mkdir(parents=True)
        shutil.copy(BUILD / "bin/mpiexec", prefix / "bin")
        (prefix / "lib").symlink_to(BUILD / "lib")
        program = self.program(self.library("libmpi.so.12"))
        self.assert_prints(run(prefix / "bin/mpiexec", "-n", 1, program), [])

    @unittest.skipUnless(shutil.which("valgrind"), "valgrind is not installed")
    def test_under_valgrind_an_rpath_does_not_win_either(self):
        valgrind = ("valgrind", "-q", "--error-exitcode=8", "--read-inline-info=no")
        program = self.program(self.library("libmpi.so.12"))
        self.assert_prints(mpiexec("-n", 1, *valgrind, program), [])


if __name__ == "__main__":
    unittest.main()
