"""The entry points whose buffers are descriptors, which may be of array sections.

Each wraps the plain entry point in the functions of fortran/sectioned_call.h."""

import re
from collections.abc import Iterator

from arguments import object_kind
from c_binding import HAVE_HANDLERS
from kinds import Form
from table import Variant

USES_ONLY_ADDRESS = re.compile(r"MPI_(Get_address|F_sync_reg|Free_mem|Win_detach|File_.*_end)")
USES_IN_PLACE = re.compile(r"MPI_(Win_create|.*attach.*|Fetch_and_op|Compare_and_swap)")


def address_of(variant: Variant, position: int) -> str:
    function = variant.function
    buffer, *rest = variant.parameters[position:]
    if USES_ONLY_ADDRESS.fullmatch(function.name):
        return f"sectioned_start({buffer.name})"
    if USES_IN_PLACE.fullmatch(function.name):
        is_typed = any(each.name == "datatype" for each in rest)
        return f"sectioned_in_place(&call, {buffer.name}, {'datatype' if is_typed else 'NULL'})"
    partitions = rest.pop(0).name if rest[0].name == "partitions" else "NULL"
    is_collective = "_form(" in function.target or function.name == "MPI_Reduce_local"
    if is_collective or [each.kind.name for each in rest[1:2]] != ["datatype"]:
        return f"sectioned_by_copy(&call, {buffer.name}, {int(buffer.is_output)})"
    count, datatype = rest[:2]
    counted = f"&{count.name}, {int(variant.ctype(count) != 'int')}, &{datatype.name}"
    return f"sectioned_by_type(&call, {buffer.name}, {partitions}, {counted})"


def entry_point(variant: Variant, symbol: str, plain: str) -> Iterator[str]:
    parameters = variant.parameters
    names = [each.name for each in parameters]
    lengths = [f"{each.name}_length" for each in parameters if each.kind.form is Form.STRING]
    has_error = not variant.function.returns
    declarations = [
        *(f"void *{name}" for name in names),
        *["int *ierror"] * has_error,
        *(f"size_t {name}" for name in lengths),
    ]
    owners = [
        f"{each.name}, {object_kind(each)}"
        for each in parameters
        if each.kind.family in HAVE_HANDLERS and each.is_input
    ]
    ends = [
        f'"{variant.name}"',
        owners[0] if owners else "NULL, OBJECT_COMM",
        "request" if "request" in names else "NULL",
        "ierror" if has_error else "NULL",
    ]
    yield f"\nEXPORT void {symbol}({', '.join(declarations)})\n{{"
    yield "    struct sectioned_call call;\n    sectioned_begin(&call);"
    for position, parameter in enumerate(parameters):
        if parameter.kind.name == "buffer":
            yield f"    {parameter.name} = {address_of(variant, position)};"
    arguments = ", ".join([*names, *["&call.error"] * has_error, *lengths])
    yield f"    if (!call.refusal) {plain}({arguments});"
    yield f"    sectioned_end(&call, {', '.join(ends)});\n}}"
