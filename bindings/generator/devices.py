"""What an entry point does for buffers that may be on a GPU. src/device/twin.h tells how."""

import re

from arguments import Argument
from table import Variant

# They take memory with no datatype, and the core sees to it.
TAKES_MEMORY = re.compile(r"MPI_(Win_create|Win_attach|Buffer_attach|\w+_attach_buffer)")

# The inline forms of one-sided calls would touch a buffer or the window themselves.
GENERAL_FORMS = {
    "window_put": "window_start_put({}, NULL)",
    "window_get": "window_start_get({}, NULL)",
    "window_accumulate": "window_start_accumulate({}, NULL)",
    "window_get_accumulate": "window_start_get_accumulate({}, NULL)",
    "window_fetch_and_op": "window_fetch_and_op_slowly({})",
}


def touches_buffers(variant: Variant) -> bool:
    kinds = {each.kind.name for each in variant.parameters}
    return {"buffer", "datatype"} <= kinds or bool(TAKES_MEMORY.fullmatch(variant.function.name))


def buffers(variant: Variant, arguments: list[Argument]) -> list[tuple[str, str, bool]]:
    """Each one's datatype, its `struct buffer`, and whether fewer bytes may come than it has room
    for. Collectives and windows know their own."""
    names = [each.name for each in arguments]
    if "_form(" in variant.function.target or "target_rank" in names:
        return []
    found = []
    for position, argument in enumerate(arguments):
        if argument.parameter.kind.name != "buffer":
            continue
        name, rest = argument.name, arguments[position + 1 :]
        datatypes = [
            each.name for each in rest + arguments if each.parameter.kind.name == "datatype"
        ]
        if not datatypes:
            continue
        if rest[0].name in ("insize", "outsize"):
            data, may_be_short = f"buffer_of_bytes(displace({name}, *position), 1)", False
        else:
            count = names[names.index(datatypes[0]) - 1]
            if "partitions" in names:
                count = "(int64_t)((uint64_t)partitions * (uint64_t)count)"
            data = f"(struct buffer){{(void *){name}, {count}, {datatypes[0]}}}"
            may_be_short = argument.parameter.direction == "out" and "fh" not in names
            may_be_short &= "position" not in names
        found.append((datatypes[0], data, may_be_short))
    return found


def around(
    variant: Variant, arguments: list[Argument], call: str
) -> tuple[list[str], str, list[str]]:
    """What goes before all else, the expression in place of the call, and what goes after."""
    if not touches_buffers(variant):
        return [], call, []
    function, _, passed = call.partition("(")
    if function in GENERAL_FORMS:
        general = GENERAL_FORMS[function].format(passed[:-1])
        return ["bool has_driver = driver_is_present();"], f"has_driver ? {general} : {call}", []
    found = buffers(variant, arguments)
    if not found:
        return ["driver_is_present();"], call, []
    types = dict.fromkeys(datatype for datatype, _, _ in found)
    looks = " ?: ".join(
        f"twin_consider(&{datatype}_twin, {datatype}, {data}, {int(may_be_short)})"
        for datatype, data, may_be_short in found
    )
    for datatype in types:
        call = re.sub(rf"\b{datatype}\b", f"({datatype}_twin ?: {datatype})", call)
    return (
        [
            *(f"struct datatype *{datatype}_twin = NULL;" for datatype in types),
            f"int misplaced = driver_is_present() ? {looks} : MPI_SUCCESS;",
        ],
        f"misplaced ?: {call}",
        [f"object_release({datatype}_twin);" for datatype in types],
    )
