"""The generated parts of mpi.h."""

from collections.abc import Iterator

from constants import Family
from table import Function

ENUMERATIONS = ("cb_safety", "source_order")


def definitions(families: list[Family]) -> Iterator[str]:
    for family in families:
        if family.name in ENUMERATIONS:
            continue
        yield ""
        for constant in family.members("standard"):
            cast = "" if family.ctype == "int" else f"({family.ctype})"
            value = f"{cast}{constant.value('standard')}"
            yield f"#define {constant.name} {value if value.isdigit() else f'({value})'}"


def enumerators(family: Family) -> list[str]:
    return [",\n".join(f"    {each.name} = {each.value('standard')}" for each in family.constants)]


def prototypes(functions: list[Function]) -> Iterator[str]:
    variants = [
        each for function in functions if function.is_standard for each in function.variants()
    ]
    for prefix in ("", "P"):
        yield ""
        for variant in sorted(variants, key=lambda each: each.name):
            yield f"{variant.prototype(prefix).replace('partition_count', 'int')};"


def conversions(functions: list[Function]) -> Iterator[str]:
    """The older ABIs' c2f and f2c functions, as macros."""
    for function in functions:
        if function.target.startswith("PMPI_"):
            yield f"#define {function.name} {function.target.removeprefix('P')}"
            yield f"#define P{function.name} {function.target}"
        elif function.target == "status_copy":
            copy = "(*(MPI_Status *)(to) = *(const MPI_Status *)(from), MPI_SUCCESS)"
            yield f"#define {function.name}(from, to) {copy}"


def parts(families: list[Family], functions: list[Function]) -> dict[str, list[str]]:
    return {
        "constants": list(definitions(families)),
        "functions": list(prototypes(functions)),
        "conversions": list(conversions(functions)),
        **{each.name: enumerators(each) for each in families if each.name in ENUMERATIONS},
    }
