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
        return f"descriptor_base({buffer.name})"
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
    buffers = {each.name for each in parameters if each.kind.name == "buffer"}
    given = [*names, *["ierror"] * has_error, *lengths]

    yield f"\nstatic NEVER_INLINE void sectioned_{variant.name}({', '.join(declarations)})\n{{"
    yield "    struct sectioned_call call;\n    sectioned_begin(&call);"
    for position, parameter in enumerate(parameters):
        if parameter.name in buffers:
            yield f"    {parameter.name} = {address_of(variant, position)};"
    arguments = ", ".join("&call.error" if name == "ierror" else name for name in given)
    yield f"    if (!call.refusal) {plain}({arguments});"
    yield f"    sectioned_end(&call, {', '.join(ends)});\n}}"

    are_simple = " && ".join(f"descriptor_is_simple({name})" for name in names if name in buffers)
    bases = ", ".join(f"descriptor_base({name})" if name in buffers else name for name in given)
    yield f"\nEXPORT void {symbol}({', '.join(declarations)})\n{{"
    yield f"    if (LIKELY({are_simple})) {{\n        {plain}({bases});\n        return;\n    }}"
    yield "    sentinel_original(NULL); /* the plain entry point will not see who the caller is */"
    # No tail call: reports take the call's name from the exported function's frame.
    yield f'    sectioned_{variant.name}({", ".join(given)});\n    __asm__ volatile("");\n}}'
