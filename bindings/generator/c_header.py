"""The generated parts of an ABI's mpi.h."""

from collections.abc import Iterator

from constants import Family, declared
from table import Function

ENUMERATIONS = ("cb_safety", "source_order")


def handle_definitions(family: Family, abi: str) -> Iterator[str]:
    for constant in family.members(abi):
        value = constant.values[abi]
        if abi == "openmpi":
            yield f"extern struct ompi_predefined {value};"
            value = f"(void *)&{value}"
        yield f"#define {constant.name} (({family.ctype}){value})"


def definitions(families: list[Family], abi: str) -> Iterator[str]:
    for family in families:
        if family.name in ENUMERATIONS or (abi, family.name) == ("standard", "old_combiner"):
            continue
        yield ""
        if family.sort == "handles":
            yield from handle_definitions(family, abi)
            continue
        for name, number in declared(family, abi):
            value = f"{'' if family.ctype == 'int' else f'({family.ctype})'}{number}"
            yield f"#define {name} {value if value.isdigit() else f'({value})'}"


def enumerators(family: Family, abi: str) -> list[str]:
    return [",\n".join(f"    {name} = {value}" for name, value in declared(family, abi))]


def prototypes(functions: list[Function], abi: str) -> Iterator[str]:
    variants = [each for row in functions if row.exists_in(abi) for each in row.variants()]
    partition_count = "int" if abi == "standard" else "MPI_Count"
    for prefix in ("", "P"):
        yield ""
        for variant in sorted(variants, key=lambda each: each.name):
            yield f"{variant.prototype(prefix).replace('partition_count', partition_count)};"
    for function in functions if abi == "openmpi" else []:
        if function.openmpi_name:
            yield f"#define {function.openmpi_name} {function.name}"


def conversions(functions: list[Function]) -> Iterator[str]:
    """The older ABIs' c2f and f2c functions, as macros."""
    for function in functions:
        if function.target.startswith("PMPI_"):
            yield f"#define {function.name} {function.target.removeprefix('P')}"
            yield f"#define P{function.name} {function.target}"
        elif function.target == "status_copy":
            copy = "(*(MPI_Status *)(to) = *(const MPI_Status *)(from), MPI_SUCCESS)"
            yield f"#define {function.name}(from, to) {copy}"


def parts(families: list[Family], functions: list[Function], abi: str) -> dict[str, list[str]]:
    return {
        "constants": list(definitions(families, abi)),
        "functions": list(prototypes(functions, abi)),
        "conversions": list(conversions(functions)),
        **{each.name: enumerators(each, abi) for each in families if each.name in ENUMERATIONS},
    }
