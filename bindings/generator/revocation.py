"""What a revoked communicator adds to an entry point's observed form."""

from arguments import Argument
from checking import COLLECTIVE_FORM
from table import Variant

MADE_TOGETHER = ("comm", "window", "file")


def around(variant: Variant, arguments: list[Argument], call: list[str]) -> list[str]:
    """Calls that involve other ranks fail, but for those of recovery and persistent requests."""
    function = variant.function
    parameters = [each.parameter for each in arguments]
    comms = [each for each in parameters if each.kind.name == "comm" and each.direction == "in"]
    involves_others = COLLECTIVE_FORM.search(function.target) or any(
        each.kind.name in ("dest", "source")
        or (each.direction == "out" and each.kind.is_handle and each.kind.family in MADE_TOGETHER)
        for each in parameters
    )
    is_exempt = function.name.startswith("MPIX_Comm_") or function.name.endswith("_init")
    if not comms or not involves_others or is_exempt:
        return call
    comm = comms[0].name
    request = "request" if any(each.name == "request" for each in parameters) else "NULL"
    return [
        f"if (UNLIKELY(comm_is_revoked({comm}))) {{",
        f"error = comm_refuse_revoked({comm}, {request});",
        "} else {",
        *call,
        "}",
    ]
