"""The symbols under which compilers and modules call Fortran's entry points.

Each list starts with a profiling name, which is the one that is defined."""

import re
from collections.abc import Iterable, Iterator

from table import Function, Variant

CALLBACKS = [
    *(
        f"mpi_{kind}{role}_fn_"
        for kind in ("", "comm_", "type_", "win_")
        for role in ("dup", "null_copy", "null_delete")
    ),
    "mpi_conversion_fn_null_",
    "mpi_conversion_fn_null_c_",
]


def has_buffer(function: Function) -> bool:
    return any(each.kind.name == "buffer" for each in function.parameters)


def keeps_buffer(function: Function) -> bool:
    """Whether it outlives the call, so that a compiler's temporary copy would not do."""
    names = {each.name for each in function.parameters}
    is_split = function.name.endswith(("_begin", "_end"))
    return has_buffer(function) and (is_split or bool(names & {"request", "target_rank"}))


def profiled(names: Iterable[str], prefix: str = "p") -> list[str]:
    return [each for name in names for each in (prefix + name, name)]


def stems(variant: Variant, abi: str) -> list[str]:
    other = variant.function.openmpi_name if abi == "openmpi" and not variant.large else ""
    return [name.lower() for name in (variant.name, other) if name]


def old(variant: Variant, abi: str) -> list[str]:
    """For mpif.h and use mpi, as gfortran spells them."""
    names = [] if variant.large else [f"{stem}_" for stem in stems(variant, abi)]
    if names and any(each.kind.name == "address" for each in variant.parameters):
        names.append(f"{names[0]}cptr_")
    return profiled(names)


def of_mpich(variant: Variant, suffix: str) -> list[str]:
    """MPICH 4.0 put `large` after the suffix; later releases follow the standard."""
    names = [f"{variant.name.lower()}_{suffix}_"]
    names += [f"{variant.function.name.lower()}_{suffix}_large_"] if variant.large else []
    twins = (r"p\1r_", "pmpir_")  # which differ for an extension, again by release
    return [
        *dict.fromkeys(re.sub("^(mpix?)_", twin, name) for name in names for twin in twins),
        *names,
    ]


def f08(variant: Variant, abi: str) -> list[str]:
    """For mpi_f08, where buffers are plain addresses."""
    if "older" in variant.function.flags:
        return []
    names = profiled(f"{stem}_f08_" for stem in stems(variant, abi))
    if abi == "mpich" and not has_buffer(variant.function):
        names += [name for name in of_mpich(variant, "f08") if name not in names]
    return names


def with_descriptors(variant: Variant, abi: str) -> list[str]:
    """The binding labels of Weft's modules, and MPICH's names for all calls with a buffer."""
    function, names = variant.function, []
    if keeps_buffer(function):
        suffixes = ("f08ts",) if variant.large else ("f08ts", "fts")
        names += profiled((f"{variant.name}_{suffix}" for suffix in suffixes), "P")
    if abi == "mpich" and has_buffer(function) and function.is_standard:
        names += of_mpich(variant, "f08ts")
    return names


def other_spellings(variants: Iterable[Variant], abi: str) -> Iterator[str]:
    """The source of an ABI's Fortran library. In the real one, names such as mpi_init would take
    the place of those that C libraries define for themselves."""
    yield '#include "fortran/spellings.h"'
    targets = {name: name for name in CALLBACKS}
    for variant in variants:
        for names in (old(variant, abi), f08(variant, abi)):
            targets.update((name, names[0]) for name in names)
    for name, target in targets.items():
        spellings = [name[:-1], f"{name}_"]
        spellings += [] if name.endswith("_f08_") else [name[:-1].upper()]
        yield from (f"FORWARD({spelling}, {target});" for spelling in spellings)
