"""Parses the table of functions. docs/bindings.md gives its grammar."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from kinds import KINDS, Form, Kind

PARAMETER = re.compile(
    r"""(?P<name>\w+) (?: :\s* (?: (?P<direction>out|inout|ref)\b \s* )? (?P<kind>\w+)? )?
        (?P<optional>\?)? (?: \[ (?P<length>.*) \] )? (?: \s+if\s+ (?P<condition>.+) )?""",
    re.VERBOSE,
)
TAIL = re.compile(
    r"""(?: \s*->\s* (?P<returns>\w+) )?
        (?P<flags> (?: \s+(?:hot|older|mpich|openmpi|fortran|callback)\b )* )
        (?: \s+raises\s+ (?P<raises>\S+) )? (?: \s*=\s* (?P<target>.+) )?""",
    re.VERBOSE,
)


class TableError(Exception):
    pass


@dataclass(frozen=True)
class Parameter:
    name: str
    kind: Kind
    direction: str  # "in", "out", "inout", or "ref" for an input that is passed by address
    optional: bool
    length: str | None  # of an array; "" if the table does not know it
    condition: str  # without which the argument is ignored

    @property
    def is_input(self) -> bool:
        return self.direction != "out"

    @property
    def is_output(self) -> bool:
        return self.direction in ("out", "inout")

    def declaration(self, name: str, ctype: str) -> str:
        const = "" if self.is_output else "const "
        if "{}" in ctype or ctype == "...":
            return ctype.format(name)
        if self.kind.form in (Form.BUFFER, Form.STRING):
            return f"{const}{ctype} *{name}"
        if self.length is not None:
            return f"{const}{ctype} {name}[]"
        if self.kind.form is Form.STATUS:
            return f"{const}{ctype} *{name}"
        star = "" if self.direction == "in" else "*"
        return f"{ctype}{'' if ctype.endswith('*') else ' '}{star}{name}"


@dataclass(frozen=True)
class Function:
    name: str
    parameters: list[Parameter]
    returns: str  # "" for an error code
    flags: frozenset[str]
    raises: str
    target: str  # "" if the function is missing

    @property
    def is_standard(self) -> bool:
        return not self.flags & {"older", "mpich", "openmpi"}

    def exists_in(self, abi: str) -> bool:
        only = self.flags & {"mpich", "openmpi"}
        return abi in only if only else abi != "standard" or self.is_standard

    @property
    def openmpi_name(self) -> str:
        """Open MPI 4 had the persistent collectives as an extension."""
        return self.name.replace("MPI_", "MPIX_") if "persistent_form" in self.target else ""

    @property
    def is_in_c(self) -> bool:
        return not self.flags & {"fortran", "callback"}

    def variants(self, *, fortran: bool = False) -> Iterator["Variant"]:
        absent = ("argc", "argv") if fortran else ()
        small = [
            each
            for each in self.parameters
            if each.condition != "large" and each.kind.name not in absent
        ]
        yield Variant(self, self.name, small, large=False, fortran=fortran)
        if self.is_standard and any(each.kind.large_ctype for each in self.parameters):
            yield Variant(self, f"{self.name}_c", self.parameters, large=True, fortran=fortran)


@dataclass(frozen=True)
class Variant:
    """A function's plain or _c form, for C or for Fortran."""

    function: Function
    name: str
    parameters: list[Parameter]
    large: bool
    fortran: bool

    @property
    def handle(self) -> str:
        """What stands for an object, as it is called in the names of the converting functions."""
        return "integer" if self.fortran else "handle"

    def ctype(self, parameter: Parameter) -> str:
        kind = parameter.kind
        if self.fortran and kind.is_handle:
            return "int"
        large = self.large or (self.fortran and kind.name == "partition_count")
        return kind.large_ctype if large and kind.large_ctype else kind.ctype

    def prototype(self, prefix: str = "", names: list[str] | None = None) -> str:
        names = names or [each.name for each in self.parameters]
        pairs = zip(self.parameters, names, strict=True)
        declarations = ", ".join(each.declaration(name, self.ctype(each)) for each, name in pairs)
        return f"{self.function.returns or 'int'} {prefix}{self.name}({declarations or 'void'})"


@dataclass(frozen=True)
class Chapter:
    name: str
    includes: list[str] = field(default_factory=list)
    functions: list[Function] = field(default_factory=list)


def split_list(text: str) -> tuple[list[str], str]:
    """The items up to the first unmatched ")", and the text after it."""
    items, start, depth = [], 0, 0
    for position, character in enumerate(text):
        depth += (character in "([") - (character in ")]")
        if depth < 0 or (character == "," and depth == 0):
            items.append(text[start:position].strip())
            start = position + 1
        if depth < 0:
            return [item for item in items if item], text[start:]
    raise TableError("a parenthesis is not closed")


def parse_parameter(text: str) -> Parameter:
    match = PARAMETER.fullmatch(text)
    if not match:
        raise TableError(f"cannot read the parameter '{text}'")
    kind = match["kind"] or match["name"]
    if kind not in KINDS:
        raise TableError(f"'{kind}' is not a kind of parameter; kinds.py lists them")
    return Parameter(
        name=match["name"],
        kind=KINDS[kind],
        direction=match["direction"] or "in",
        optional=bool(match["optional"]),
        length=match["length"],
        condition=match["condition"] or "",
    )


def full_name(name: str) -> str:
    return name if name.startswith(("MPIX_", "OMPI_")) else f"MPI_{name}"


def parse_function(row: str, earlier: list[Function]) -> Function:
    name, _, rest = row.partition("(")
    items, rest = split_list(rest)
    parameters: list[Parameter] = []
    for item in items:
        if not item.endswith("..."):
            parameters.append(parse_parameter(item))
        elif same := [each for each in earlier if each.name == full_name(item[:-3])]:
            parameters += same[0].parameters
        else:
            raise TableError(f"{item[:-3]} is not an earlier row of this chapter")
    tail = TAIL.fullmatch(rest)
    if not tail:
        raise TableError(f"cannot read '{rest.strip()}'")
    return Function(
        name=full_name(name),
        parameters=parameters,
        returns=tail["returns"] or "",
        flags=frozenset(tail["flags"].split()),
        raises=tail["raises"] or "",
        target=tail["target"] or "",
    )


def read_chapter(path: Path) -> Chapter:
    chapter = Chapter(path.stem)
    text = re.sub(r"#.*", "", path.read_text())
    for match in re.finditer(r"^\S.*(\n[ \t]+\S.*)*", text, re.MULTILINE):
        row = " ".join(match[0].split())
        try:
            if row.startswith("include "):
                chapter.includes.extend(row.split()[1:])
            else:
                chapter.functions.append(parse_function(row, chapter.functions))
        except TableError as error:
            line = text.count("\n", 0, match.start()) + 1
            raise TableError(f"{path}:{line}: {error}") from None
    return chapter
