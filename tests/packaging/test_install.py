"""An installed tree works after a move, and each build system finds it."""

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


def needs(program):
    return unittest.skipUnless(shutil.which(program), f"{program} is missing")


@unittest.skipIf(os.environ.get("SANITIZE"), "the same files are installed as without sanitizers")
class Installed(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        output("cmake", "--install", BUILD, "--prefix", folder / "first")
        cls.prefix = (folder / "first").rename(folder / "moved")
        cls.path = f"{cls.prefix}/bin:{os.environ['PATH']}"

    def setUp(self):
        self.work = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def assert_uses_installed_tree(self, *names):
        for name in names:
            self.assertEqual(output(self.work / name), "Weft\n")
            self.assertIn(f"=> {self.prefix}/lib/", output("ldd", self.work / name))

    def test_no_file_names_the_build_folder(self):
        for path in self.prefix.rglob("*"):
            self.assertTrue(path.exists(), f"{path} is a dangling link")
            if path.is_file() and path.suffix != ".a":  # which names its source
                self.assertNotIn(f"{BUILD}/lib".encode(), path.read_bytes(), path)

    @needs_fortran
    def test_cmake(self):
        example = f"-DEXAMPLE={ROOT}/examples/heat.c"
        output("cmake", "-G", "Ninja", "-S", CONSUMER, "-B", self.work, example, PATH=self.path)
        output("cmake", "--build", self.work, "--target", "all", "run")
        self.assert_uses_installed_tree("from_cxx", "from_fortran", "by_name")

    @needs_fortran
    @needs("meson")
    def test_meson(self):
        output("meson", "setup", self.work, CONSUMER, PATH=self.path)
        output("ninja", "-C", self.work)
        self.assert_uses_installed_tree("from_cxx", "from_fortran")

    @needs_fortran
    def test_pkg_config(self):
        for package, compiler, name in (("weft", "c++", "cpp"), ("weft-fortran", "gfortran", "f90")):
            folder = f"{self.prefix}/lib/pkgconfig"
            options = output("pkg-config", "--cflags", "--libs", package, PKG_CONFIG_PATH=folder)
            output(compiler, CONSUMER / f"version.{name}", *options.split(), "-o", self.work / name)
            self.assert_uses_installed_tree(name)

    @needs("autoconf")
    def test_configure(self):
        output("autoconf", "-o", "configure", CONSUMER / "configure.ac", cwd=self.work)
        said = output("./configure", "CC=mpicc", cwd=self.work, PATH=self.path)
        self.assertIn("MPI_Abi_get_version... yes", said)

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

    def test_header_is_strict_c_and_cxx(self):
        for language, standard in (("c", "c99"), ("c++", "c++11")):
            options = ["-x", language, f"-std={standard}", "-pedantic-errors", "-Wall", "-Werror"]
            output("cc", *options, "-fsyntax-only", self.prefix / "include/mpi.h")

    @needs("dpkg-shlibdeps")
    def test_debian_package_takes_no_name_of_another_mpi(self):
        output("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", self.work)
        [package] = self.work.glob("weft_*.deb")
        self.assertNotIn("mpi", output("dpkg-deb", "--field", package, "Depends"))
        output("dpkg-deb", "--extract", package, self.work / "root")
        files = [path for path in (self.work / "root").rglob("*") if path.is_symlink() or path.is_file()]
        for path in files:
            self.assertIn("weft", str(path.relative_to(self.work)))
        self.assertEqual(
            (self.work / "root/usr/bin/mpiexec.weft").readlink(), Path("/opt/weft/bin/mpiexec")
        )


if __name__ == "__main__":
    unittest.main()
