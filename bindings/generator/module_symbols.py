"""What the modules of MPICH and Open MPI define themselves, as gfortran names it: MPI_SIZEOF,
comparisons of handles, named handles, and the tables of derived types."""

from collections.abc import Iterator

from constants import Family
from kinds import HANDLE_TYPES

HANDLES = [name.lower() for name in HANDLE_TYPES.values()]

# The bytes of each type, by its name in the symbol.
MPICH_SIZES = {"ch": 1, "i": 4, "l": 4, "r": 4, "d": 8, "cx": 8} | {
    name: int(name.lstrip("chilrx"))
    for name in ("ch1", "i1", "i2", "i4", "i8", "l4", "r4", "r8", "cx8", "cx16")
}
NUMBER_SIZES = {
    **{f"int{bits}": bits // 8 for bits in (8, 16, 32, 64)},
    **{f"real{bits}": bits // 8 for bits in (32, 64, 128)},
    **{f"complex{bits}": bits // 4 for bits in (32, 64, 128)},
}
OTHER_SIZES = {"character": 1, "logical": 4}
OPENMPI_SHAPES = ("scalar", *(f"r{rank}" for rank in range(1, 16)))

TYPE_MODULES = {
    "mpich": ("mpi_f08_types", "mpi_constants"),
    "openmpi": ("mpi_f08_types", "mpi_types"),
}
HANDLE_PREFIXES = {
    "mpich": ("__mpi_f08_compile_constants_MOD_",),
    "openmpi": ("__mpi_f08_types_MOD_", "ompi_f08_"),
}
# The modules in which gfortran has left tables for iso_c_binding's two types.
POINTER_MODULES = {"mpich": "mpi_c_interface_types", "openmpi": "mpi_f08_types"}


def size_names(abi: str) -> Iterator[tuple[str, int]]:
    if abi == "mpich":
        for name, size in MPICH_SIZES.items():
            for shape in ("", "v"):
                yield f"__mpi_sizeofs_MOD_mpi_sizeof_{name}{shape}", size
        for prefix, sizes in (("x", NUMBER_SIZES), ("", OTHER_SIZES)):
            for name, size in sizes.items():
                yield f"__mpi_f08_types_MOD_mpi_sizeof_{prefix}{name}", size
        return
    for name, size in (NUMBER_SIZES | OTHER_SIZES).items():
        for shape in OPENMPI_SHAPES:
            yield from ((f"{p}mpi_sizeof_{name}_{shape}_", size) for p in ("", "p"))


def procedure_names(abi: str) -> Iterator[tuple[str, str]]:
    yield from ((name, f"size_{size}") for name, size in size_names(abi))
    if abi == "openmpi":
        for module in TYPE_MODULES[abi]:
            for handle in HANDLES:
                yield f"__{module}_MOD_ompi_{handle}_op_eq", "same"
                yield f"__{module}_MOD_ompi_{handle}_op_ne", "different"
        return
    for handle in HANDLES:
        for word, function in (("eq", "same"), ("neq", "different")):
            yield f"__mpi_constants_MOD_{handle}{word}", function
            for operands in (word, f"f08_{word}_f", f"f_{word}_f08"):
                yield f"__mpi_f08_types_MOD_mpi_{handle}_{operands}", function
    for direction in ("f2f08", "f082f", "c2f08", "f082c"):
        for p in ("", "p"):
            yield f"__mpi_f08_types_MOD_{p}mpi_status_{direction}", "convert_status"


def type_hash(name: str) -> int:
    """gfortran's number for a type, which SELECT TYPE compares."""
    value = 0
    for character in name.encode():
        value = (value * 65599 + character) % 2**32
    return value % 100_000_000


def type_tables(abi: str) -> Iterator[str]:
    for module in TYPE_MODULES[abi]:
        for name in (*HANDLES, "status"):
            unique = f"{module}_Mpi_{name}"
            form = "status" if name == "status" else "handle"
            yield f"DERIVED_TYPE({module}, {unique}, {type_hash(unique)}, {form});"
    for unique in ("__iso_c_binding_C_ptr", "__iso_c_binding_C_funptr"):
        yield f"DERIVED_TYPE({POINTER_MODULES[abi]}, {unique}, {type_hash(unique)}, pointer);"


def named_handles(families: list[Family], abi: str) -> Iterator[str]:
    for family in families:
        for constant in family.members(abi) if family.sort == "handles" else []:
            name = constant.name.lower()
            symbols = [prefix + name for prefix in HANDLE_PREFIXES[abi]]
            if abi == "openmpi" and name.endswith("_t"):
                symbols.append(f"ompi_f08_{name.removesuffix('_t')}")
            yield from (f"EXPORT const int {each} = {constant.integer(abi)}U;" for each in symbols)


def source(families: list[Family], abi: str) -> Iterator[str]:
    yield '#include "fortran/module_symbols.h"'
    if abi == "standard":
        return
    yield from (f"SIZE_PROCEDURE({size})" for size in sorted({n for _, n in size_names(abi)}))
    yield from (f"WEAK_ALIAS({name}, {function});" for name, function in procedure_names(abi))
    yield from type_tables(abi)
    yield from named_handles(families, abi)
