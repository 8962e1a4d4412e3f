"""Reads constants.txt, and writes the C that tells the core and each ABI its values."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

ABIS = ("standard", "mpich", "openmpi")


@dataclass(frozen=True)
class Constant:
    name: str
    values: dict[str, str]  # by ABI, as written
    openmpi_integer: str

    def exists_in(self, abi: str) -> bool:
        return self.values[abi] != "-" and not self.values[abi].startswith("(")

    def value(self, abi: str) -> int:
        return int(self.values[abi].strip("()"), 0)

    def integer(self, abi: str) -> int:
        """The value in Fortran."""
        return int(self.openmpi_integer) if abi == "openmpi" else self.value(abi)


@dataclass(frozen=True)
class Family:
    name: str
    sort: str
    ctype: str
    constants: list[Constant] = field(default_factory=list)

    def members(self, abi: str) -> list[Constant]:
        return [constant for constant in self.constants if constant.exists_in(abi)]


def read_constants(path: Path) -> list[Family]:
    families: list[Family] = []
    for line in path.read_text().splitlines():
        if heading := re.fullmatch(r"\[(\w+)\] (\w+) (.+)", line):
            families.append(Family(heading[1], heading[2], heading[3]))
        elif line.strip() and not line.startswith("#"):
            name, *values = line.split()
            constant = Constant(name, dict(zip(ABIS, values, strict=False)), values[-1])
            families[-1].constants.append(constant)
    return families


def handles_in(families: list[Family], abi: str) -> Iterator[tuple[Family, Constant]]:
    """Each distinct predefined handle, under its first name."""
    seen = set()
    for family in families:
        for constant in family.members(abi) if family.sort == "handles" else []:
            if (family.name, constant.values[abi]) not in seen:
                seen.add((family.name, constant.values[abi]))
                yield family, constant


def core_header(families: list[Family]) -> Iterator[str]:
    """standard.h: integers under their own names, addresses as void *, handles as numbers."""
    yield "#pragma once"
    for family in families:
        for constant in family.members("standard"):
            prefix = "NUMBER_" if family.sort == "handles" else ""
            cast = "(void *)" if family.ctype.endswith(("*", "_handle")) else ""
            yield f"#define {prefix}{constant.name} ({cast}{constant.value('standard')})"


def permutation(family: Family, abi: str) -> dict[int, int]:
    """From an ABI's values to the core's. It is one to one, so that a value that means nothing in
    the ABI means nothing in the core either, and survives a round trip."""
    mapping = {constant.value(abi): constant.value("standard") for constant in family.members(abi)}
    spare = sorted(set(mapping) - set(mapping.values()))
    mapping |= zip(sorted(set(mapping.values()) - set(mapping)), spare, strict=True)
    return mapping


def declared(family: Family, abi: str) -> Iterator[tuple[str, int]]:
    """The names and values for an ABI's headers, if the family is not one of handles. What an older
    ABI lacks of the standard has the value that translates to it."""
    for constant in family.constants:
        if constant.values[abi] != "-":
            yield constant.name, constant.value(abi)
        elif constant.exists_in("standard") and not constant.name.startswith("MPI_ABI_"):
            value = constant.value("standard")
            inward = {} if family.sort == "fixed" else permutation(family, abi)
            yield constant.name, {new: old for old, new in inward.items()}.get(value, value)


def translator(name: str, family: Family, mapping: dict[int, int]) -> Iterator[str]:
    changes = {old: new for old, new in sorted(mapping.items()) if old != new}
    ctype = "int" if family.ctype == "int" else "int64_t"
    yield f"\nstatic inline {ctype} {name}({ctype} value)\n{{"
    if changes and family.sort == "bits":
        moves = "".join(f" | (value & {old} ? {new} : 0)" for old, new in changes.items())
        yield f"    return (value & ~{sum(changes)}){moves};\n}}"
        return
    if changes and max(changes) < 0:
        yield "    if (LIKELY(value >= 0))\n        return value;"
    for old, new in changes.items():
        yield f"    if (value == {old})\n        return {new};"
    yield "    return value;\n}"


def abi_header(families: list[Family], abi: str) -> Iterator[str]:
    """An ABI's values as ABI_<name>, and for each family <family>_in() and <family>_out()."""
    yield '#pragma once\n#include "base/compiler.h"'
    for family in families:
        if family.sort == "handles":
            continue
        for constant in family.members(abi):
            yield f"#define ABI_{constant.name} ({constant.value(abi)})"
        if family.sort == "fixed":
            continue
        inward = permutation(family, abi)
        outward = {new: old for old, new in inward.items()}
        for constant in family.constants:
            if constant.values[abi].startswith("("):
                outward[constant.value("standard")] = constant.value(abi)
        yield from translator(f"{family.name}_in", family, inward)
        yield from translator(f"{family.name}_out", family, outward)


def abi_tables(families: list[Family], abi: str) -> Iterator[str]:
    """The tables of predefined handles that support/predefined.h declares."""
    handles = list(handles_in(families, abi))
    by_number = {constant.value("standard"): constant for _, constant in reversed(handles)}
    yield '#include "abi.h"\n'
    yield "const char *const predefined_names[PREDEFINED_NUMBERS] = {"
    yield from (f'    [{number}] = "{constant.name}",' for number, constant in by_number.items())
    yield "};"
    yield "const unsigned predefined_integers[PREDEFINED_NUMBERS] = {"
    yield from (f"    [{number}] = {each.integer(abi)}," for number, each in by_number.items())
    yield "};\nconst uint16_t predefined_numbers[HANDLE_KINDS][SLOTS] = {"
    for family, constant in handles:
        if abi == "openmpi" or constant != family.constants[0]:
            row = f"OBJECT_{family.name.upper()} - OBJECT_COMM"
            yield f"    [{row}][SLOT({constant.integer(abi)}U)] = {constant.value('standard')},"
    yield "};"
    if abi == "openmpi":
        for family, constant in handles:
            symbol, number = constant.values[abi], constant.value("standard")
            yield f"EXPORTED_OBJECT({symbol}, {family.name.upper()}_BYTES, {number});"
        yield "const void *const predefined_addresses[PREDEFINED_NUMBERS] = {"
        yield from (f"    [{number}] = &{each.values[abi]}," for number, each in by_number.items())
        yield "};"
