"""relocation.py OUTPUT: writes the entry points of relocation.h, from the table of functions."""

import re
import sys
from pathlib import Path

BINDINGS = Path(__file__).resolve().parents[2] / "bindings"
sys.path.insert(0, str(BINDINGS / "generator"))

from table import read_chapter  # noqa: E402

CHAPTERS = "messages buffered requests collectives datatypes windows files"
STARTS = re.compile(r"MPI_(Start(all)?|Pready.*)")
VIEWS = re.compile(r"MPI_(Request_get_status.*|Request_free|Parrived)")
SYNCHRONIZES = re.compile(
    r"MPI_Win_(fence|post|start|complete|wait|test|(un)?lock.*|flush.*|sync|free)"
)
COMPLETES = re.compile(r"MPI_Win_(fence|complete|unlock.*|flush.*|free)")


def collective_side(name, side, names):
    """What to relocate of `sendbuf` or `recvbuf`."""
    sends = side == "send"
    blocks = "1"
    if "neighbor" in name:
        blocks = f"neighbors_of(comm, {int(sends)})"
        blocks = f"({blocks} > 0)" if sends and "allgather" in name else blocks
    elif "alltoall" in name or ("allgather" in name and not sends):
        blocks = "peers_of(comm)"
    elif "root" in names:
        is_roots = sends == ("scatter" in name)
        many = "1" if "reduce" in name else "peers_of(comm)"
        blocks = f"(is_root_of(comm, root) ? {many} : 0)" if is_roots else "(root >= 0)"
    if "reduce_scatter" in name:
        whole = (
            "recvcount * members_of(comm)"
            if "recvcount" in names
            else "sum_of(COLUMN(recvcounts), members_of(comm))"
        )
        own = (
            "recvcount"
            if "recvcount" in names
            else "(recvcounts && !PMPI_Comm_rank(comm, &own) ? recvcounts[own] : 0)"
        )
        count = whole if sends else f"sendbuf == MPI_IN_PLACE ? {whole} : {own}"
        return f"want(&call, &{side}buf, {count}, datatype);"
    if f"{side}counts" not in names:
        count, datatype = (
            ("count", "datatype") if "op" in names else (f"{side}count", f"{side}type")
        )
        return (
            f"if ({side}buf != MPI_IN_PLACE) "
            f"want(&call, &{side}buf, (MPI_Count){count} * {blocks}, {datatype});"
        )
    displacements = "displs" if "displs" in names else f"{side[0]}displs"
    types = f"MPI_DATATYPE_NULL, {side}types" if f"{side}types" in names else f"{side}type, 0"
    columns = f"COLUMN({side}counts), COLUMN({displacements})"
    return f"want_blocks(&call, &{side}buf, {blocks}, {columns}, {types});"


def wants(variant):
    names = [each.name for each in variant.parameters]
    kinds = [each.kind.name for each in variant.parameters]
    name = variant.function.name.lower()
    if "_form(" in variant.function.target and "sendbuf" in names:
        return [collective_side(name, side, names) for side in ("send", "recv")]
    if name == "mpi_win_create":
        return ["want(&call, &base, size, MPI_BYTE);"]
    if "datatype" not in kinds:
        return []
    lines = []
    for i in (i for i, kind in enumerate(kinds) if kind == "buffer"):
        if names[i + 1] in ("insize", "outsize"):
            amount = f"{names[i + 1]}, MPI_BYTE"
        else:
            at = kinds.index("datatype", i)
            count = "1" if kinds[at - 1] == "buffer" else names[at - 1]
            amount = f"{'partitions * ' if 'partitions' in names else ''}{count}, {names[at]}"
        lines.append(f"want(&call, &{names[i]}, {amount});")
    return lines


def body(variant):
    name = variant.function.name
    names = [each.name for each in variant.parameters]
    call = f"P{variant.name}({', '.join(names)})"
    lines = wants(variant)
    if lines or name == "MPI_Barrier":
        owner = "0, 0"
        if "request" in names:
            owner = "error ? 0 : *request, NO_RANK"
        elif "target_rank" in names:
            owner = "error ? 0 : win, target_rank"
        elif name == "MPI_Win_create":
            owner = "error ? 0 : *win, ALL_RANKS"
        lasting = int(name.endswith("_init") or name == "MPI_Win_create")
        return [
            "struct relocation call = {0};",
            "int own __attribute__((unused));",
            *lines,
            "relocation_begin(&call);",
            f"int error = {call};",
            f"return relocation_end(&call, error, {owner}, {lasting});",
        ]
    if SYNCHRONIZES.fullmatch(name):
        rank = "rank" if "rank" in names else "ALL_RANKS"
        frees = name == "MPI_Win_free"
        return [
            f"MPI_Win window = {'win ? *win : 0' if frees else 'win'};",
            "relocation_begin(&(struct relocation){0});",
            f"return window_end({call}, window, "
            f"{rank if COMPLETES.fullmatch(name) else 'NO_RANK'}, {int(frees)});",
        ]
    for each in variant.parameters:
        if each.kind.name == "request" and each.is_input and name != "MPI_Grequest_complete":
            is_value = each.direction == "in" and each.length is None
            requests = f"{each.length or 1}, {'&' if is_value else ''}{each.name}"
            starts, views = (int(bool(kind.fullmatch(name))) for kind in (STARTS, VIEWS))
            return [
                f"struct shadow **held = requests_begin({requests}, {starts});",
                f"return requests_end({call}, held, {requests}, {views});",
            ]
    return []


def source():
    yield '#include "device/relocation.h"'
    yield "typedef int partition_count;"
    for chapter in CHAPTERS.split():
        for function in read_chapter(BINDINGS / f"table/{chapter}.txt").functions:
            for variant in function.variants() if function.is_standard else ():
                if lines := body(variant):
                    yield f'__attribute__((visibility("default"))) {variant.prototype()}'
                    yield from ("{", *lines, "}")


if __name__ == "__main__":
    Path(sys.argv[1]).write_text("\n".join(source()) + "\n")
