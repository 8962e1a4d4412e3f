"""What mpiexec --profile adds to an entry point: its timing, and what data it moves."""

import re

from arguments import Argument
from table import Variant

# A function is timed if it works on one of these, unless it only looks something up or notes it.
TIMED_FAMILIES = {"comm", "window", "file", "request", "message", "session"}
BOOKKEEPING = re.compile(
    r"""_get(?!_status|_accumulate)(_|$) | [Aa]ttr | [Ee]rrhandler | _set_name$ | neighbors
        | (Comm|Comm_remote|Pack|Cart)_(size|rank|group|compare|test_inter|coords|shift)$
        | _(map|query)$ | Topo_test | Group_ | Session_init""",
    re.VERBOSE,
)
ALSO_TIMED = re.compile(
    r"MPI_(Finalize|Alloc_mem|Free_mem|Buffer_detach|Buffer_flush|Reduce_local|Type_commit)$"
)

# By the name of the blocking form: when the rank gives data, and the call that says which.
TO_ROOT = "send(TRAFFIC_COLLECTIVE, comm, root, sendcount, sendtype)"
COLLECTIVES = {
    "bcast": ("is_root(comm, root)", "share(count, datatype)"),
    "reduce": ("!comm->inter || root >= 0", "share(count, datatype)"),
    "allreduce": ("", "share(count, datatype)"),
    "scan": ("", "share(count, datatype)"),
    "exscan": ("", "share(count, datatype)"),
    "reduce_scatter": ("", "shares(comm, recvcounts, datatype)"),
    "reduce_scatter_block": ("", "share(recvcount * comm->members.size, datatype)"),
    "gather": ("has_share(sendbuf, comm, root)", TO_ROOT),
    "gatherv": ("has_share(sendbuf, comm, root)", TO_ROOT),
}


def tell(call: str, condition: str = "") -> str:
    statement = "profile_" + call.replace("(", "(&profiled, ", 1) + ";"
    return f"if ({condition}) {statement}" if condition else statement


def blocks(side: str, names: set[str], *, to_neighbors: bool = False) -> str:
    fields = [
        f".{field} = {side}{field}"
        for field in ("count", "counts", "type", "types")
        if side + field in names
    ]
    fields += [".to_neighbors = true"] if to_neighbors else []
    return f"blocks(comm, &(struct profiled_blocks){{{', '.join(fields)}}})"


def unless_in_place(usual: str, in_place: str) -> list[str]:
    return [tell(usual, "sendbuf != MPI_IN_PLACE"), f"else {tell(in_place)}"]


def collective_data(name: str, names: set[str]) -> list[str]:
    if name in COLLECTIVES:
        condition, call = COLLECTIVES[name]
        return [tell(call, condition)]
    if name.startswith("scatter"):
        return [tell(blocks("send", names), "is_root(comm, root)")]
    if name.startswith("neighbor"):
        return [tell(blocks("send", names, to_neighbors=True))]
    if name.startswith("alltoall"):
        return unless_in_place(blocks("send", names), blocks("recv", names))
    if name.startswith("allgather"):
        own = "numbers_at(recvcounts, comm->team.rank)" if "recvcounts" in names else "recvcount"
        return unless_in_place("share(sendcount, sendtype)", f"share({own}, recvtype)")
    return []


def data(function: str, names: set[str]) -> list[str]:
    """The statements that say what a successful call has moved."""
    if "dest" in names:
        amount = "sendcount, sendtype" if "sendcount" in names else "count, datatype"
        factor = "partitions * " if "partitions" in names else ""
        return [tell(f"send(TRAFFIC_POINT_TO_POINT, comm, dest, {factor}{amount})")]
    if "target_rank" in names:
        amount = "target_count, target_datatype" if "target_count" in names else "1, datatype"
        is_get = function in ("MPI_Get", "MPI_Rget")
        writes = "op != op_predefined(NUMBER_MPI_NO_OP)" if "op" in names else int(not is_get)
        reads = int(is_get or "result_addr" in names)
        return [tell(f"access(win, target_rank, {amount}, {writes}, {reads})")]
    if {"fh", "count"} <= names:
        return [tell("file(count, datatype)")]
    if function.startswith("MPI_Start"):
        return [
            tell(f"starts({'count, array_of_requests' if 'count' in names else '1, &request'})")
        ]
    blocking = re.sub(r"^mpi_i?|_init$", "", function.lower())
    return collective_data(blocking, names) if "comm" in names else []


def found_nothing(function: str, names: set[str]) -> str:
    if not re.search(r"[Tt]est|probe|get_status|Parrived", function):
        return "false"
    if "flag" in names:
        return "!error && !*flag"
    return "!error && !*outcount" if "outcount" in names else "false"


def is_timed(variant: Variant) -> bool:
    name = variant.function.name
    families = {each.kind.family for each in variant.parameters if each.kind.is_handle}
    return bool(
        ALSO_TIMED.match(name) or (families & TIMED_FAMILIES and not BOOKKEEPING.search(name))
    )


def around(variant: Variant, arguments: list[Argument], call: list[str]) -> list[str]:
    if not is_timed(variant):
        return call
    function = variant.function.name
    names = {each.name for each in arguments}
    end = f"profile_end(&profiled, {found_nothing(function, names)})"
    moved = data(function, names)
    if moved and function.endswith("_init"):
        moved.insert(0, "profiled.keep_by = *request;")
    return [
        "static int profiled_number;",
        "struct profiled profiled;",
        *(["profile_forget(*request);"] if function == "MPI_Request_free" else []),
        f'profile_begin(&profiled, &profiled_number, "{function}");',
        *call,
        *([f"if ({end} && !error) {{", *moved, "}"] if moved else [f"{end};"]),
    ]
