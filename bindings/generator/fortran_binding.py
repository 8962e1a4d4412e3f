"""Writes a chapter's entry points for Fortran.

Each has the body that C's has, with integers for handles, inside a shell that deals with Fortran's
way of calling: arguments by address, sentinels, padded strings and indices from 1."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from c_binding import definition, guarded
from kinds import Form
from table import Chapter, Function, Parameter, Variant

ONLY_IN_C = ("handles", "tools")
BY_VALUE = (Form.PLAIN, Form.NUMBER, Form.CONSTANT, Form.HANDLE)


def select(chapters: list[Chapter]) -> list[Chapter]:
    """The rows that Fortran has. One that is flagged `fortran` replaces C's of the same name."""
    own = {each.name for chapter in chapters for each in chapter.functions if not each.is_in_c}

    def is_kept(function: Function) -> bool:
        return not function.is_in_c or (function.name not in own and "mpich" not in function.flags)

    return [
        replace(chapter, functions=list(filter(is_kept, chapter.functions)))
        for chapter in chapters
        if chapter.name not in ONLY_IN_C
    ]


def variants(function: Function) -> list[Variant]:
    """The large form exists where its arguments differ, which MPI_Aint and MPI_Count do not."""
    small, *large = function.variants(fortran=True)
    differs = any(
        each.kind.large_ctype and not small.ctype(each).startswith(("MPI_Aint", "MPI_Count"))
        for each in function.parameters
    )
    return [small, *large] if differs else [small]


@dataclass
class Shell:
    declarations: list[str] = field(default_factory=list)
    lengths: list[str] = field(default_factory=list)  # of strings, which follow all else
    arguments: list[str] = field(default_factory=list)
    before: list[str] = field(default_factory=list)
    after: list[str] = field(default_factory=list)

    def add(self, declaration: str, argument: str) -> None:
        self.declarations.append(declaration)
        self.arguments.append(argument)


def add_text(shell: Shell, parameter: Parameter, variant: Variant) -> None:
    name, kind = parameter.name, parameter.kind.name
    given = f"{name}, {name}_length"
    if kind != "string":  # of a spawn, where they matter only at the root
        count = "*count" if variant.name.endswith("multiple") else "0"
        made = f"{kind}_from_fortran({given}, {count}, *comm, *root)"
    elif parameter.is_output:
        made = f"text_room({name}_length)"
        shell.after.append(f"text_to_fortran({given}, {name}_text);")
    else:
        keeps_indent = variant.name.endswith(("_set_name", "_error_string"))
        made = f"text_from_fortran({given}, {str(keeps_indent).lower()})"
    shell.add(f"char *{name}", f"{name}_text")
    shell.lengths.append(f"size_t {name}_length")
    shell.before.append(f"void *{name}_text = {made};")
    shell.after.append(f"free({name}_text);")


def adjust_counting(shell: Shell, variant: Variant) -> None:
    """Fortran's indices start at 1, and its capacities do not count a terminator."""
    for previous, parameter in zip(variant.parameters, variant.parameters[1:], strict=False):
        if parameter.kind.name == "index":
            is_array = parameter.length is not None
            shell.before.append(
                f"*{previous.name if is_array else parameter.name} = MPI_UNDEFINED;"
            )
            count = f"*{previous.name}" if is_array else "1"
            shell.after.append(f"indices_to_fortran({parameter.name}, {count});")
        elif parameter.kind.form is Form.STRING and previous.direction == "inout":
            shell.before.append(f"*{previous.name} += *{previous.name} > 0;")
            shell.after.append(f"*{previous.name} -= *{previous.name} > 0;")


def add_parameter(shell: Shell, parameter: Parameter, variant: Variant, *, f08: bool) -> None:
    name, kind, ctype = parameter.name, parameter.kind, variant.ctype(parameter)
    is_scalar = parameter.direction == "in" and parameter.length is None
    if kind.name.startswith("string"):
        add_text(shell, parameter, variant)
    elif kind.name == "buffer_address":  # only mpi_f08 gives the address back
        shell.add(f"void *{name}", name if f08 else "&(void *){NULL}")
        shell.after += [f"address_to_fortran({name});"] if f08 else []
    elif kind.form in BY_VALUE and is_scalar and ctype.isidentifier():
        shell.add(
            f"const {ctype} *{name}", f"*{name} != 0" if kind.name == "logical" else f"*{name}"
        )
    elif kind.form in (Form.BUFFER, Form.STATUS) or kind.name == "Datarep_conversion_function":
        shell.add(f"void *{name}", f"{kind.name.lower()}_from_fortran({name})")
    elif name == "array_of_errcodes":
        shell.add(f"void *{name}", f"error_codes_from_fortran({name})")
    else:
        shell.add(f"{'int' if ctype == 'int' else 'void'} *{name}", name)


def entry_point(variant: Variant, symbol: str, *, f08: bool) -> Iterator[str]:
    shell = Shell()
    for parameter in variant.parameters:
        add_parameter(shell, parameter, variant, f08=f08)
    adjust_counting(shell, variant)
    call = f"fortran_{variant.name}({', '.join(shell.arguments)})"
    if returns := variant.function.returns:
        lines = [f"return {call};"]
    else:
        shell.declarations.append("int *ierror")
        lines = [
            *shell.before,
            f"int error = {call};",
            *shell.after,
            "if (ierror) *ierror = error;",
        ]
    declarations = ", ".join(shell.declarations + shell.lengths) or "void"
    yield f"\nEXPORT {returns or 'void'} p{symbol}({declarations})\n{{"
    yield from (f"    {line}" for line in lines)
    yield f"}}\nWEAK_ALIAS({symbol}, p{symbol});"


def aliases(symbol: str, same: str) -> list[str]:
    return [f"WEAK_ALIAS({prefix}{symbol}, p{same});" for prefix in ("", "p")]


def entry_points(function: Function) -> Iterator[str]:
    small, *large = variants(function)
    name = function.name.lower()
    kinds = {each.kind.name for each in function.parameters}
    yield from definition(small, "static", "fortran_")
    yield from entry_point(small, f"{name}_", f08=False)
    if "address" in kinds:
        yield from aliases(f"{name}_cptr_", f"{name}_")
    yield "#ifndef MPICH_ABI"  # whose mpi_f08 passes descriptors
    if "buffer_address" in kinds:
        yield from entry_point(small, f"{name}_f08_", f08=True)
    elif function.is_standard:
        yield from aliases(f"{name}_f08_", f"{name}_")
    yield "#endif"
    for variant in large:
        yield "#ifdef STANDARD_ABI"
        yield from definition(variant, "static", "fortran_")
        yield from entry_point(variant, f"{name}_c_f08_", f08=True)
        yield "#endif"


def chapter_source(chapter: Chapter) -> Iterator[str]:
    yield '#include "fortran/fortran.h"'
    yield from (f'#include "{header}"' for header in chapter.includes)
    for function in chapter.functions:
        if "callback" not in function.flags:
            yield from guarded(function, entry_points(function))
