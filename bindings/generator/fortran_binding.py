"""Writes a chapter's entry points for Fortran, in one ABI.

Each is a shell that deals with Fortran's way of calling: arguments by address, sentinels, padded
strings and indices from 1. Most shells call C's entry point. The others have its body, with
integers for handles."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import fortran_names
import fortran_sections
from arguments import object_kind
from c_binding import definition
from kinds import Form
from table import Chapter, Function, Parameter, Variant

ONLY_IN_C = ("handles", "tools", "extensions")
BY_VALUE = (Form.PLAIN, Form.NUMBER, Form.CONSTANT, Form.HANDLE)
# With MPICH's handles, these callbacks are called alike in both languages.
ALIKE_IN_MPICH = ("call_reduction", "call_errhandler")


def select(chapters: list[Chapter], abi: str) -> list[Chapter]:
    """The rows that Fortran has. One that is flagged `fortran` replaces C's of the same name."""
    own = {each.name for chapter in chapters for each in chapter.functions if not each.is_in_c}

    def is_kept(function: Function) -> bool:
        exists = function.exists_in(abi) or "older" in function.flags
        return exists and not (function.is_in_c and function.name in own)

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


def c_entry(variant: Variant, abi: str) -> Variant | None:
    """What the shell calls, unless it needs a body of its own or is worth one."""
    function, parameters = variant.function, variant.parameters
    if not (function.is_in_c and function.exists_in(abi)):
        return None
    callbacks = {each.kind.family for each in parameters if each.kind.form is Form.CALLBACK}
    if abi == "mpich":
        has_body = not callbacks.issubset(ALIKE_IN_MPICH)
    else:
        has_arrays = any(each.kind.is_handle and each.length is not None for each in parameters)
        has_body = bool(callbacks) or has_arrays or ("hot" in function.flags and not variant.large)
    is_wide = abi == "standard" and any(each.kind.name == "partition_count" for each in parameters)
    return None if has_body else list(function.variants())[variant.large or is_wide]


@dataclass
class Shell:
    converts_handles: bool
    declarations: list[str] = field(default_factory=list)
    lengths: list[str] = field(default_factory=list)  # of strings, which follow all else
    arguments: dict[str, str] = field(default_factory=dict)
    before: list[str] = field(default_factory=list)
    after: list[str] = field(default_factory=list)

    def add(self, ctype: str, name: str, argument: str) -> None:
        self.declarations.append(f"{ctype} *{name}")
        self.arguments[name] = argument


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
    shell.add("char", name, f"{name}_text")
    shell.lengths.append(f"size_t {name}_length")
    shell.before.append(f"void *{name}_text = {made};")
    shell.after.append(f"free({name}_text);")


def add_handle(shell: Shell, parameter: Parameter) -> None:
    name = parameter.name
    kind = object_kind(parameter) if parameter.kind.family else "OBJECT_COMM"
    value = f"handle_from_integer(*{name}, {kind})" if parameter.is_input else "UNWRITTEN_HANDLE"
    if parameter.direction == "in":
        shell.add("int", name, value)
        return
    shell.add("int", name, f"&{name}_handle")
    shell.before.append(f"{parameter.kind.ctype} {name}_handle = {value};")
    if parameter.is_output:
        shell.before.append(f"uintptr_t {name}_before = {name}_handle;")
        shell.after.append(f"handle_to_fortran({name}, {name}_handle, {name}_before, {kind});")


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
    elif kind.is_handle and shell.converts_handles:
        add_handle(shell, parameter)
    elif kind.name == "buffer_address":  # only mpi_f08 gives the address back
        shell.add("void", name, name if f08 else "&(void *){NULL}")
        shell.after += [f"address_to_fortran({name});"] if f08 else []
    elif kind.form in BY_VALUE and is_scalar and ctype.isidentifier():
        shell.add(f"const {ctype}", name, f"*{name} != 0" if kind.name == "logical" else f"*{name}")
    elif kind.form in (Form.BUFFER, Form.STATUS) or kind.name == "Datarep_conversion_function":
        shell.add("void", name, f"{kind.name.lower()}_from_fortran({name})")
    elif name == "array_of_errcodes":
        shell.add("void", name, f"error_codes_from_fortran({name})")
    else:
        shell.add("int" if ctype == "int" and not kind.is_handle else "void", name, name)


def entry_point(variant: Variant, abi: str, symbol: str, *, f08: bool) -> Iterator[str]:
    called = c_entry(variant, abi)
    has_file = any(each.kind.name == "file" for each in variant.parameters)
    shell = Shell(converts_handles=bool(called) and (abi != "mpich" or has_file))
    for parameter in variant.parameters:
        add_parameter(shell, parameter, variant, f08=f08)
    adjust_counting(shell, variant)
    arguments = [shell.arguments.get(each.name, "NULL") for each in (called or variant).parameters]
    callee = f"C_ENTRY({called.name})" if called else f"fortran_{variant.name}"
    call = f"{callee}({', '.join(arguments)})"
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
    yield f"\nEXPORT NEVER_INLINE {returns or 'void'} {symbol}({declarations})\n{{"
    yield from (f"    {line}" for line in lines)
    yield "}"


def named(names: list[str], lines: Iterator[str]) -> Iterator[str]:
    yield from lines
    yield from (f"WEAK_ALIAS({name}, {names[0]});" for name in names[1:])


def entry_points(variant: Variant, abi: str) -> Iterator[str]:
    if called := c_entry(variant, abi):
        yield f"\nEXPORT {called.prototype('' if abi == 'mpich' else 'P')};"
    else:
        yield from definition(variant, "static", "fortran_")
    old, new = fortran_names.old(variant, abi), fortran_names.f08(variant, abi)
    if old and any(each.kind.name == "buffer_address" for each in variant.parameters):
        yield from named(old, entry_point(variant, abi, old[0], f08=False))
        old = []
    names = old + new
    yield from named(names, entry_point(variant, abi, names[0], f08=not old))
    if described := fortran_names.with_descriptors(variant, abi):
        yield from named(described, fortran_sections.entry_point(variant, described[0], names[0]))


def exported_variants(chapter: Chapter) -> Iterator[Variant]:
    for function in chapter.functions:
        if "callback" not in function.flags:
            yield from variants(function)


def chapter_source(chapter: Chapter, abi: str) -> Iterator[str]:
    yield '#include "fortran/fortran.h"'
    yield from (f'#include "{header}"' for header in chapter.includes)
    for variant in exported_variants(chapter):
        yield from entry_points(variant, abi)
