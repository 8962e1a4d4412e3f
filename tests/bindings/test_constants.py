"""constants.txt and the layouts in abi/ agree with the headers of Debian's MPICH and Open MPI."""

import re
import sys
import unittest
from pathlib import Path

from abis import BUILD, LIBRARIES, ROOT, Case

sys.path.insert(0, str(ROOT / "bindings/generator"))
from constants import read_constants

FAMILIES = read_constants(ROOT / "bindings/constants.txt")

# Weft follows the latest release of each ABI, which gives a value to what Debian's leaves null.
NEWER_THAN_DEBIAN = {"mpich": {"MPI_INTEGER16", "MPIX_COMM_TYPE_NEIGHBORHOOD"}, "openmpi": set()}
# Programs load these from the library, which chooses their values.
VARIABLES = {"MPI_UNWEIGHTED", "MPI_WEIGHTS_EMPTY", "MPI_T_PVAR_ALL_HANDLES"}

LAYOUT = """
    printf("status %zu %zu %zu %zu\\n", sizeof(MPI_Status), offsetof(MPI_Status, MPI_SOURCE),
           offsetof(MPI_Status, MPI_TAG), offsetof(MPI_Status, MPI_ERROR));
    printf("ignore %ld %ld\\n", (long)ABI_STATUS_IGNORE, (long)ABI_STATUSES_IGNORE);
""" + "".join(
    f'    printf("{name} %zu\\n", sizeof(MPI_{name}));\n'
    for name in [
        "Comm",
        "Datatype",
        "Errhandler",
        "File",
        "Group",
        "Info",
        "Message",
        "Op",
        "Request",
        "Win",
        "Aint",
        "Count",
    ]
)
THEIR_START = """
#include <mpi.h>
#define ABI_STATUS_IGNORE MPI_STATUS_IGNORE
#define ABI_STATUSES_IGNORE MPI_STATUSES_IGNORE
"""
OUR_START = """
#include "support/statuses.h"
#define MPI_SOURCE source
#define MPI_TAG tag
#define MPI_ERROR error
#define ABI_STATUSES_IGNORE ABI_STATUS_IGNORE
"""


class Constants(Case):
    def probe(self, start, body, *compiler):
        source = self.folder / "probe.c"
        source.write_text(
            f"{start}#include <stddef.h>\n#include <stdio.h>\nint main(void) {{\n{body}}}\n"
        )
        self.output(*compiler, "-w", source, "-o", "probe")
        return self.output("./probe").splitlines()

    def known_constants(self, abi):
        header = self.folder / "header.c"
        header.write_text("#include <mpi.h>\n")
        words = set(re.findall(r"\w+", self.output(self.wrapper(abi), "-E", "-dD", header)))
        for family in FAMILIES:
            for constant in family.constants:
                if constant.name in words and family.name != "version":
                    yield family, constant

    def check_values(self, abi):
        body, expected = "", []
        for family, constant in self.known_constants(abi):
            name, value = constant.name, constant.values[abi]
            if name in NEWER_THAN_DEBIAN[abi] or (abi == "mpich" and name in VARIABLES):
                continue
            if abi == "openmpi" and re.fullmatch("MPI_([LU]B|COMBINER_H?[A-EG-Z]+_INTEGER)", name):
                continue  # the header has them only to refuse them
            if abi == "openmpi" and family.sort == "handles":
                body += f'printf("{name} %d\\n", (void *){name} == &{value});\n'
                expected.append(f"{name} 1")
            else:
                body += f'printf("{name} %u\\n", (unsigned)(long){name});\n'
                expected.append(f"{name} {constant.value(abi) % 2**32}")
        self.assertGreater(len(expected), 280)
        start = "#include <mpi.h>\n"
        self.assertEqual(self.probe(start, body, self.wrapper(abi)), expected)

    def test_mpich_values(self):
        self.check_values("mpich")

    def test_openmpi_values(self):
        self.check_values("openmpi")

    def test_openmpi_handles_in_fortran(self):
        folder = Path(self.output(self.wrapper("openmpi"), "--showme:incdirs").split()[0])
        text = "".join(path.read_text() for path in folder.glob("mpif-*handles.h"))
        theirs = dict(re.findall(r"parameter \((\w+)=(\d+)\)", text))
        ours = {each.name: each.openmpi_integer for family in FAMILIES for each in family.constants}
        shared = [name for name in theirs if name in ours]
        self.assertGreater(len(shared), 95)
        self.assertEqual([ours[name] for name in shared], [theirs[name] for name in shared])

    def test_layouts(self):
        for abi in LIBRARIES:
            folders = [ROOT / "bindings", ROOT / "bindings/abi" / abi, ROOT / "src"]
            folders += [BUILD / "generated", BUILD / "generated" / abi]
            with self.subTest(abi):
                ours = self.probe(OUR_START, LAYOUT, "cc", *(f"-I{each}" for each in folders))
                self.assertEqual(ours, self.probe(THEIR_START, LAYOUT, self.wrapper(abi)))


if __name__ == "__main__":
    unittest.main()
