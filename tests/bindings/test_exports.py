"""Each library exports all of its ABI, and nothing of Weft's own."""

import re
import unittest

from abis import BUILD, HERE, LIBRARIES, Case

ONLY_IN = {
    "mpich": r"mpifcmb.*|mpipriv.*|MPIX_.*_enqueue|MPI_UNWEIGHTED|MPI_WEIGHTS_EMPTY",
    "openmpi": r"ompi_.*|OMPI_.*|mpi_fortran_.*|_ZN3MPI.*",
}
ALLOWED = {
    "standard": r"P?MPI_[A-Z][a-z_0-9]+|p?mpi_\w+_|P?MPIX_Comm_\w+|p?mpix_comm_\w+_",
    "mpich": r"P?MPIX?_\w+|p?mpi[rx]*_\w+_|__mpi_\w+_MOD_\w+|MPIR_(Dup_fn|F08_\w+)|mpirinitf_|"
    + ONLY_IN["mpich"],
    "openmpi": rf"P?MPIX?_\w+|p?mpix?_\w+_|__mpi_\w+_MOD_\w+|{ONLY_IN['openmpi']}",
}
OTHER_SONAMES = {
    "mpich": "mpifort mpicxx mpich mpichfort mpichcxx",
    "openmpi": "mpi_mpifh mpi_usempi_ignore_tkr mpi_usempif08 mpi_cxx",
}
OBJECT_BYTES = {
    "ompi_mpi_group_empty": 256,
    "ompi_mpi_info_null": 256,
    "ompi_request_null": 256,
    "ompi_message_no_proc": 256,
    "ompi_mpi_comm_world": 512,
    "ompi_mpi_int": 512,
    "ompi_mpi_win_null": 512,
    "ompi_mpi_instance_null": 512,
    "ompi_mpi_errors_return": 1024,
    "ompi_mpi_file_null": 1536,
    "ompi_mpi_op_sum": 2048,
}


class Exports(Case):
    def exports(self, abi):
        """The size of each, by name."""
        lines = self.output("nm", "-DP", "--defined-only", LIBRARIES[abi]).splitlines()
        symbols = {words[0]: int(words[-1], 16) for words in map(str.split, lines)}
        return {name: size for name, size in symbols.items() if "odr_asan" not in name}

    def test_every_function_of_the_header(self):
        declared = set(
            re.findall(r"^\w+ (P?MPI_\w+)\(", (BUILD / "include/mpi.h").read_text(), re.M)
        )
        self.assertEqual(len(declared), 2 * 664)
        for abi in LIBRARIES:
            self.assertEqual(declared - set(self.exports(abi)), set(), abi)
        in_c = {
            each for each in self.exports("standard") if re.match("P?MPI_(?!.*_f(08)?ts)", each)
        }
        self.assertEqual(in_c, declared)

    def test_every_import_of_packaged_programs(self):
        imports = re.sub("#.*", "", (HERE / "imports.txt").read_text()).split()
        for abi, other in (("mpich", "openmpi"), ("openmpi", "mpich")):
            wanted = {name for name in imports if not re.fullmatch(ONLY_IN[other], name)}
            self.assertEqual(wanted - set(self.exports(abi)), set(), abi)

    def test_nothing_else(self):
        for abi, allowed in ALLOWED.items():
            strays = [name for name in self.exports(abi) if not re.fullmatch(allowed, name)]
            self.assertEqual(strays, [], abi)

    def test_no_call_goes_through_a_replaceable_name(self):
        for abi in ("standard", "openmpi"):  # MPICH's Fortran calls are meant to
            relocations = self.output("readelf", "-rW", LIBRARIES[abi])
            slots = re.findall(r"JUMP_SLOT +\w+ (MPI_\w+)", relocations)
            self.assertEqual(slots, [], abi)

    def test_objects_that_programs_copy_have_their_sizes(self):
        exports = self.exports("openmpi")
        self.assertEqual({name: exports[name] for name in OBJECT_BYTES}, OBJECT_BYTES)

    def test_other_sonames_lead_to_the_real_library(self):
        for abi, names in OTHER_SONAMES.items():
            real = LIBRARIES[abi]
            for name in names.split():
                soname = f"lib{name}.so{real.suffix}"
                self.assertIn(f"[{soname}]", self.output("readelf", "-d", real.with_name(soname)))
                self.assertIn(f"=> {real} ", self.output("ldd", real.with_name(soname)))


if __name__ == "__main__":
    unittest.main()
