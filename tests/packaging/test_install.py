"""An installed tree works after a move. consumers.py has the slower tests of build systems."""

import os
import shlex
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

BUILD = Path(os.environ["BUILD"])
ROOT = Path(__file__).resolve().parents[2]
CONSUMER = ROOT / "tests/packaging/consumer"
needs_fortran = unittest.skipUnless((BUILD / "bin/mpifort").exists(), "built without gfortran")


def output(*command, cwd=None, **variables):
    words = [str(word) for word in command]
    result = subprocess.run(
        words, cwd=cwd, env=os.environ | variables, capture_output=True, text=True, timeout=100
    )
    if result.returncode:
        raise AssertionError(f"{shlex.join(words)}\n{result.stdout}{result.stderr}")
    return result.stdout


class TreeCase(unittest.TestCase):
    prefix = None

    def setUp(self):
        self.work = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def assert_uses_installed_tree(self, *names):
        for name in names:
            self.assertEqual(output(self.work / name), "Weft\n")
            self.assertIn(f"=> {self.prefix}/lib/", output("ldd", self.work / name))


@unittest.skipIf(os.environ.get("SANITIZE"), "the same files are installed as without sanitizers")
class Installed(TreeCase):
    @classmethod
    def setUpClass(cls):
        folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        output("cmake", "--install", BUILD, "--prefix", folder / "first")
        cls.prefix = (folder / "first").rename(folder / "moved")

    def test_launcher_finds_its_libraries(self):
        for wrapper in (self.prefix / "bin/mpicxx", shutil.which("mpicxx.mpich")):
            if wrapper:
                output(wrapper, CONSUMER / "version.cpp", "-o", self.work / "version")
                said = output(self.prefix / "bin/mpirun", "-n", 2, self.work / "version")
                self.assertEqual(said, "Weft\nWeft\n")

    def test_no_file_names_the_build_folder(self):
        for path in self.prefix.rglob("*"):
            self.assertTrue(path.exists(), f"{path} is a dangling link")
            if path.is_file() and path.suffix != ".a":  # which names its source
                self.assertNotIn(f"{BUILD}/lib".encode(), path.read_bytes(), path)

    @needs_fortran
    def test_pkg_config(self):
        for package, compiler, name in (
            ("weft", "c++", "cpp"),
            ("weft-fortran", "gfortran", "f90"),
        ):
            folder = f"{self.prefix}/lib/pkgconfig"
            options = output("pkg-config", "--cflags", "--libs", package, PKG_CONFIG_PATH=folder)
            output(compiler, CONSUMER / f"version.{name}", *options.split(), "-o", self.work / name)
            self.assert_uses_installed_tree(name)

    def test_wrapper_in_a_folder_with_an_odd_name(self):
        prefix = shutil.copytree(self.prefix, self.work / 'a, $b "c"', symlinks=True)
        source = shutil.copy(CONSUMER / "version.cpp", self.work / "my * file.cpp")
        command = [prefix / "bin/mpicxx", source, "-o", "direct"]
        output(*command, cwd=self.work)
        self.assertEqual(output(self.work / "direct"), "Weft\n")
        (self.work / "direct").unlink()
        output("sh", "-c", output(*command, "-show"), cwd=self.work)
        self.assertEqual(output(self.work / "direct"), "Weft\n")

    def test_wrapper_options(self):
        mpicc = self.prefix / "bin/mpicc"
        self.assertNotIn("-lmpi_abi", output(mpicc, "-show", "-c", "x.c"))
        self.assertRegex(output(mpicc, "-show", WEFT_CC="my cc"), "^my cc -I.* -lmpi_abi$")
        self.assertIn("WEFT_CC", output(mpicc, "--help"))
        output(mpicc, "-v")  # which would fail if it tried to link
        with self.assertRaisesRegex(AssertionError, "cannot find the compiler 'absent'.*WEFT_CC"):
            output(mpicc, "x.c", WEFT_CC="absent")

    def test_other_wrappers_ways_to_name_a_compiler(self):
        for name, variables, options in (
            ("mpicc", {"OMPI_CC": "mine"}, []),
            ("mpicc", {"MPICH_CC": "other", "WEFT_CC": "mine"}, []),
            ("mpicc", {"WEFT_CC": "other"}, ["-cc=mine"]),
            ("mpicxx", {"I_MPI_CXX": "mine", "OMPI_CC": "other"}, []),
            ("mpicxx", {}, ["-cxx=mine"]),
        ):
            said = output(self.prefix / "bin" / name, *options, "--showme:command", **variables)
            self.assertEqual(said, "mine\n", (variables, options))

    def test_parts_of_the_command(self):
        for name, part, expected in (
            ("mpicc", "incdirs", f"{self.prefix}/include"),
            ("mpicc", "libdirs", f"{self.prefix}/lib"),
            ("mpicc", "libs", "mpi_abi"),
            ("mpicc-mpich", "compile", f"-I{self.prefix}/include/weft/mpich"),
            ("mpicxx-openmpi", "libs", "mpi"),
        ):
            self.assertEqual(
                output(self.prefix / "bin" / name, f"--showme:{part}"), f"{expected}\n"
            )
        for option, reason in (("--showme:all", "no -showme:all"), ("--abi=lam", "no ABI 'lam'")):
            with self.assertRaisesRegex(AssertionError, reason):
                output(self.prefix / "bin/mpicc", option)

    def test_each_abi_links_weft_whatever_the_makefile_names(self):
        for abi in ("standard", "mpich", "openmpi"):
            options = [
                f"--abi={abi}",
                CONSUMER / "version.cpp",
                "-lmpi",
                "-l",
                "mpich",
                "-Wl,-lmpi_cxx",
            ]
            output(
                self.prefix / "bin/mpicxx", "-Wl,--no-as-needed", *options, "-o", self.work / abi
            )
            self.assert_uses_installed_tree(abi)
            self.assertNotRegex(output("ldd", self.work / abi), r"=> /(usr/)?lib/\S*libmpi")

    def test_removed_classes_are_explained(self):
        (self.work / "old.cpp").write_text("#include <mpi.h>\nint main() { MPI::Init(); }\n")
        with self.assertRaisesRegex(AssertionError, "old.cpp uses the MPI:: classes"):
            output(self.prefix / "bin/mpicxx", "-c", "old.cpp", cwd=self.work)

    def test_headers_are_strict_c_and_cxx(self):
        for language, standard in (("c", "c99"), ("c++", "c++11")):
            options = ["-x", language, f"-std={standard}", "-pedantic-errors", "-Wall", "-Werror"]
            output("cc", *options, "-fsyntax-only", *self.prefix.glob("include/**/mpi.h"))


if __name__ == "__main__":
    unittest.main()
