"""The Debian package keeps out of other MPIs' way, and each build system finds what it holds."""

import os
import tempfile
import unittest
from pathlib import Path

from test_install import BUILD, CONSUMER, ROOT, TreeCase, output


class Packaged(TreeCase):
    @classmethod
    def setUpClass(cls):
        cls.package = max(BUILD.glob("weft_*.deb"), key=os.path.getmtime)
        cls.root = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        output("dpkg-deb", "--extract", cls.package, cls.root)
        cls.prefix = cls.root / "opt/weft"
        cls.path = f"{cls.prefix}/bin:{os.environ['PATH']}"

    def test_needs_no_other_mpi(self):
        self.assertNotIn("mpi", output("dpkg-deb", "--field", self.package, "Depends"))

    def test_outside_its_folder_are_only_links_with_its_name(self):
        links = [path for path in (self.root / "usr").rglob("*") if not path.is_dir()]
        self.assertIn(self.root / "usr/bin/mpiexec.weft", links)
        for link in links:
            self.assertIn("weft", link.name)
            self.assertTrue((self.prefix / link.readlink().relative_to("/opt/weft")).exists(), link)

    def test_cmake(self):
        example = f"-DEXAMPLE={ROOT}/examples/heat.c"
        output("cmake", "-G", "Ninja", "-S", CONSUMER, "-B", self.work, example, PATH=self.path)
        output("cmake", "--build", self.work, "--target", "all", "run")
        self.assert_uses_installed_tree("from_cxx", "from_fortran", "by_name", "fortran_by_name")

    def test_cmake_for_an_older_abi(self):
        names = {"C": "mpicc", "CXX": "mpicxx", "Fortran": "mpifort"}
        options = [f"-DMPI_{language}_COMPILER={name}-openmpi" for language, name in names.items()]
        options.append(f"-DEXAMPLE={ROOT}/examples/heat.c")
        output("cmake", "-G", "Ninja", "-S", CONSUMER, "-B", self.work, *options, PATH=self.path)
        output("cmake", "--build", self.work, "--target", "from_cxx", "from_fortran")
        self.assert_uses_installed_tree("from_cxx", "from_fortran")
        self.assertIn("libmpi.so.40", output("ldd", self.work / "from_fortran"))

    def test_meson(self):
        output("meson", "setup", self.work, CONSUMER, PATH=self.path)
        output("ninja", "-C", self.work)
        self.assert_uses_installed_tree("from_cxx", "from_fortran")

    def test_configure(self):
        output("autoconf", "-o", "configure", CONSUMER / "configure.ac", cwd=self.work)
        said = output("./configure", "CC=mpicc", cwd=self.work, PATH=self.path)
        self.assertIn("MPI_Abi_get_version... yes", said)


if __name__ == "__main__":
    unittest.main()
