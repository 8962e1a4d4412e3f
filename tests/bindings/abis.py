"""Builds programs against each ABI's own headers, and runs them on Weft."""

import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

BUILD = Path(os.environ["BUILD"])
HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
SANITIZE = [f"-fsanitize={os.environ['SANITIZE']}"] if os.environ.get("SANITIZE") else []

LIBRARIES = {
    "standard": BUILD / "lib/libmpi_abi.so.1",
    "mpich": BUILD / "lib/weft/mpich/libmpi.so.12",
    "openmpi": BUILD / "lib/weft/openmpi/libmpi.so.40",
}


def run(*command, **options):
    words = [str(word) for word in command]
    return subprocess.run(words, capture_output=True, text=True, timeout=100, **options)


class Case(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def output(self, *command, **options):
        result = run(*command, cwd=self.folder, **options)
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
        return result.stdout

    def wrapper(self, abi, name="mpicc"):
        """Debian's for mpich and openmpi; Weft's for standard, weft-mpich and weft-openmpi."""
        own = BUILD / "bin" / name.replace("mpif90", "mpifort")
        if abi.startswith("weft"):
            own = f"{own}{abi.removeprefix('weft')}"
        path = shutil.which(f"{name}.{abi}" if abi in ("mpich", "openmpi") else own)
        if not path:
            self.skipTest(f"there is no {name} for the {abi} ABI")
        return path

    def build(self, abi, *arguments, compiler="mpicc"):
        program = self.folder / "program"
        self.output(
            self.wrapper(abi, compiler), *SANITIZE, "-I", HERE.parent, *arguments, "-o", program
        )
        return program

    def launch(self, ranks, *command):
        return self.output(BUILD / "bin/mpiexec", "-n", ranks, *command)
