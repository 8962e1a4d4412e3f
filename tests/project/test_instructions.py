"""The library must not slow the program that calls it."""

import os
import re
import subprocess
import unittest
from pathlib import Path

LIBRARY = Path(os.environ["BUILD"]) / "lib/libmpi_abi.so.1"


class Instructions(unittest.TestCase):
    @unittest.skipIf(os.environ.get("SANITIZE"), "users do not run this build")
    def test_none_lowers_the_clock(self):
        """With 512-bit loops in the library, even a reduction of one element did so."""
        command = ["objdump", "-d", "--no-show-raw-insn", LIBRARY]
        code = subprocess.run(command, check=True, capture_output=True, text=True).stdout
        self.assertIn("MPI_Allreduce>:", code)
        self.assertEqual(re.findall(r".*%zmm.*", code)[:3], [])


if __name__ == "__main__":
    unittest.main()
