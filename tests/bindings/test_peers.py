"""Weft has what MPICH's and Open MPI's libraries export and what their headers define, with the
same values, but for what left_out.txt names. Debian's are compared, and conda-forge's newer ones
if `make apps` has installed them."""

import os
import re
import unittest
from pathlib import Path

from abis import HERE, LIBRARIES, SANITIZE, Case

APPS = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "weft-apps"
NEWER = {"mpich": APPS / "cp2k", "openmpi": APPS / "h5py"}
LEFT_OUT = re.compile(
    "|".join(re.sub("#.*", "", (HERE / "left_out.txt").read_text()).split()), re.IGNORECASE
)
PUBLIC = re.compile(r"(p?o?mpi|__mpi_)", re.IGNORECASE)
CONSTANT = re.compile(r"\b(?:MPIX?|MPICH|OMPI_COMM_TYPE)_[A-Z0-9_]+\b")
FIELDS = {"MPI_SOURCE", "MPI_TAG", "MPI_ERROR"}

# Weft's own version and support for GPUs; addresses, which each library chooses; and what MPICH has
# changed since 4.0.
MAY_DIFFER = re.compile(
    r"MPI_(SUB)?VERSION|\w+_FN\w*|MPI_F(08)?_STATUS\w*IGNORE|\w+_FMT_\w+|MPICH_VERSION|MPI_[LU]B|"
    r"MPI_UNWEIGHTED|MPI_WEIGHTS_EMPTY|MPI_T_PVAR_ALL_HANDLES|MPI_COMBINER_\w+_INTEGER|"
    r"MPICH_CALC_VERSION|MPI_INTEGER16|MPIX_COMM_TYPE_NEIGHBORHOOD|MPIX_CUDA_AWARE_SUPPORT"
)


def missing(theirs, ours):
    return sorted(name for name in theirs - ours if not LEFT_OUT.fullmatch(name))


@unittest.skipIf(SANITIZE, "the names are the same as without sanitizers")
class Peers(Case):
    maxDiff = None

    def exports(self, paths):
        lines = self.output("nm", "-DPA", "--defined-only", *paths).splitlines()
        return {name for line in lines if PUBLIC.match(name := line.split()[1])}

    def libraries_in(self, folder, abi):
        """Those that have the sonames of Weft's."""
        names = [path.name for path in LIBRARIES[abi].parent.glob("*.so.*")]
        return [folder / name for name in names if "cxx" not in name and (folder / name).exists()]

    def test_exports(self):
        debian = Path("/usr/lib") / self.output("cc", "-print-multiarch").strip()
        for abi, newer in NEWER.items():
            self.wrapper(abi)
            paths = [*self.libraries_in(debian, abi), *self.libraries_in(newer / "lib", abi)]
            ours = self.exports(self.libraries_in(LIBRARIES[abi].parent, abi))
            theirs = self.exports(paths)
            self.assertGreater(len(theirs), 4000)
            with self.subTest(abi):
                self.assertEqual(missing(theirs, ours), [])

    def includes(self, abi):
        return "#include <mpi.h>\n" + "#include <mpi-ext.h>\n" * abi.endswith("openmpi")

    def constants(self, abi, *compiler):
        (self.folder / "headers.c").write_text(self.includes(abi))
        text = self.output(*compiler, "-E", "-P", "-dD", "headers.c")
        return set(CONSTANT.findall(re.sub(r'"[^"\n]*"', "", text))) - FIELDS

    def values(self, abi, names):
        """Open MPI's handles are addresses, so they are printed by their symbols."""
        lines = [f'show("{name}", (long){name});' for name in sorted(names)]
        (self.folder / "values.c").write_text(
            f"#define _GNU_SOURCE\n{self.includes(abi)}#include <dlfcn.h>\n#include <stdio.h>\n"
            "void show(char *name, long value) { Dl_info at;\n"
            'if (dladdr((void *)value, &at)) printf("%s %s\\n", name, at.dli_sname);\n'
            'else printf("%s %ld\\n", name, value); }\n'
            f"int main(void) {{ {' '.join(lines)} }}\n"
        )
        return self.launch(1, self.build(abi, "-w", "values.c")).splitlines()

    def test_constants_in_c(self):
        for abi, newer in NEWER.items():
            ours = self.constants(abi, self.wrapper(f"weft-{abi}"))
            theirs = self.constants(abi, self.wrapper(abi))
            latest = self.constants(abi, "cc", f"-I{newer}/include") if newer.exists() else set()
            shared = {name for name in theirs & ours if not MAY_DIFFER.fullmatch(name)}
            self.assertGreater(len(shared), 300)
            with self.subTest(abi):
                self.assertEqual(missing(theirs | latest, ours), [])
                self.assertEqual(self.values(f"weft-{abi}", shared), self.values(abi, shared))

    def parameters(self, abi):
        (self.folder / "empty.f90").write_text("include 'mpif.h'\nend\n")
        options = ["-fsyntax-only", "-fdump-fortran-original", "empty.f90"]
        dump = self.output(self.wrapper(abi, "mpif90"), *options)
        found = re.findall(r"symbol: '(\w+)'.*\n.*\n.*PARAMETER.*\n +value: (\S+)", dump)
        return {name.upper(): value.removesuffix("_8") for name, value in found}

    def test_constants_in_fortran(self):
        for abi in NEWER:
            ours, theirs = self.parameters(f"weft-{abi}"), self.parameters(abi)
            shared = [name for name in theirs if name in ours and not MAY_DIFFER.fullmatch(name)]
            self.assertGreater(len(shared), 200)
            with self.subTest(abi):
                self.assertEqual(missing(set(theirs), set(ours)), [])
                self.assertEqual(
                    {name: ours[name] for name in shared}, {name: theirs[name] for name in shared}
                )


if __name__ == "__main__":
    unittest.main()
