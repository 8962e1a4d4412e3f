"""A program recovers from a death in each ABI and each language."""

import unittest

from abis import HERE, Case


class Recovery(Case):
    def check(self, program):
        self.assertEqual(self.launch(3, "--with-ft", "ulfm", program), "survivors: 2\n" * 2)

    def test_c(self):
        for abi in ("mpich", "weft-openmpi"):
            with self.subTest(abi):
                self.check(self.build(abi, HERE / "recovery.c"))

    def test_fortran(self):
        for abi, form in [("standard", "F08"), ("weft-openmpi", "MODULE"), ("weft-mpich", "MPIF")]:
            with self.subTest(abi):
                self.check(self.build(abi, f"-D{form}", HERE / "recovery.F90", compiler="mpif90"))


if __name__ == "__main__":
    unittest.main()
