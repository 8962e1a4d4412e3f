"""What the older ABIs' Fortran modules define themselves: MPI_SIZEOF and comparisons of handles.

Each is exported under many names, by type, rank or kind of handle."""

from collections.abc import Iterator

from kinds import HANDLE_TYPES

# The bytes of each type, by its name in the symbol.
MPICH_SIZES = {"ch": 1, "i1": 1, "i2": 2, "i": 4, "l": 4, "r": 4, "i8": 8, "d": 8, "cx": 8}
OPENMPI_SIZES = {
    "character": 1,
    "logical": 4,
    **{f"int{bits}": bits // 8 for bits in (8, 16, 32, 64)},
    **{f"real{bits}": bits // 8 for bits in (32, 64, 128)},
    **{f"complex{bits}": bits // 4 for bits in (32, 64, 128)},
}
OPENMPI_SHAPES = ("scalar", *(f"r{rank}" for rank in range(1, 16)))


def size_names(abi: str) -> Iterator[tuple[str, int]]:
    if abi == "mpich":
        for name, size in MPICH_SIZES.items():
            yield from (
                (f"__mpi_sizeofs_MOD_mpi_sizeof_{name}{shape}", size) for shape in ("", "v")
            )
    else:
        for name, size in OPENMPI_SIZES.items():
            yield from ((f"mpi_sizeof_{name}_{shape}_", size) for shape in OPENMPI_SHAPES)


def comparison_names(abi: str) -> Iterator[tuple[str, str]]:
    for handle in map(str.lower, HANDLE_TYPES.values()):
        if abi == "mpich":
            yield f"__mpi_constants_MOD_{handle}eq", "same"
            yield f"__mpi_constants_MOD_{handle}neq", "different"
        else:
            for module in ("mpi_f08_types", "mpi_types"):
                yield f"__{module}_MOD_ompi_{handle}_op_eq", "same"
                yield f"__{module}_MOD_ompi_{handle}_op_ne", "different"


def source(abi: str) -> Iterator[str]:
    yield '#include "support/binding.h"'
    if abi == "standard":
        return
    for size in sorted({size for _, size in size_names(abi)}):
        yield f"static void size_{size}(const void *x, int *size, int *ierror)"
        yield f"{{\n    *size = {size};\n    if (ierror) *ierror = MPI_SUCCESS;\n}}"
    for name, operator in (("same", "=="), ("different", "!=")):
        yield f"static int {name}(const int *a, const int *b)\n{{\n    return *a {operator} *b;\n}}"
    yield from (f"WEAK_ALIAS({name}, size_{size});" for name, size in size_names(abi))
    yield from (f"WEAK_ALIAS({name}, {function});" for name, function in comparison_names(abi))
