"""What mpiexec --check adds to an entry point. src/check/check.h has the functions."""

import re

from arguments import Argument
from kinds import Form
from table import Variant

TRANSFER = re.compile(r"MPI_(I?[bsr]?send|I?m?recv|I?sendrecv(_replace)?)(_init)?", re.IGNORECASE)
PROBE = re.compile(r"MPI_I?m?probe", re.IGNORECASE)
COLLECTIVE_FORM = re.compile(r"\b(blocking|nonblocking|persistent)_form\([^()]*\)")

# What these hand out need not be freed, or may outlive MPI_Finalize.
UNTRACKED = re.compile(
    r"MPI_(T_.*|Session_init|Comm_get_parent|Type_(create_f90_.*|match_size|get_value_index))"
)


def leg(*fields: str) -> str:
    return f"&(struct leg){{{', '.join(fields)}}}"


def transfer(name: str, given: set[str]) -> str:
    """The condition for checking a point-to-point call, and the call that then takes its place."""

    def named(side: str, *words: str) -> list[str]:
        return [side + word if side + word in given else word for word in words]

    def data(side: str) -> list[str]:
        return [*named(side, "buf", "count"), f"{side}type" if "sendtype" in given else "datatype"]

    send = receive = leg("0")
    covered, comm = "check_covers(comm)", "comm"
    if "dest" in given:
        send = leg(*data("send"), "dest", *named("send", "tag"), "NULL")
    if "source" in given:
        receive = leg(*data("recv"), "source", *named("recv", "tag"), "NULL")
    if "message" in given:
        receive = leg(*data("recv"), "0", "0", "message")
        covered, comm = "check_covers_claimed(*message)", "NULL"
    words = {
        "_init": "PERSISTENT",
        "bsend": "BUFFERED",
        "ssend": "SYNCHRONOUS",
        "_replace": "REPLACES",
    }
    flags = "|".join(f"TRANSFER_{flag}" for word, flag in words.items() if word in name.lower())
    ends = ", ".join(each if each in given else "NULL" for each in ("request", "status"))
    return f'{covered} ? check_transfer("{name}", {flags or 0}, {comm}, {send}, {receive}, {ends})'


def constructor_comm(name: str, handles: list[Argument]) -> str:
    """The communicator over which the call makes a communicator, window or file, if it does."""
    kinds = [(each.parameter.direction, each.parameter.kind.name) for each in handles]
    makes = any(("out", kind) in kinds for kind in ("comm", "win", "file"))
    if makes and ("in", "comm") in kinds and name != "MPI_Comm_create_group":
        return handles[kinds.index(("in", "comm"))].name
    return ""


def around(variant: Variant, arguments: list[Argument], call: list[str]) -> list[str]:
    name = variant.function.name
    given = {each.name for each in arguments}
    handles = [each for each in arguments if each.parameter.kind.form is Form.HANDLE]
    before, after = [], []

    call = [COLLECTIVE_FORM.sub(rf'check_form("{name}", comm, \g<0>)', line) for line in call]
    if TRANSFER.fullmatch(name):
        call = [re.sub("^error = ", f"error = {transfer(name, given)} : ", line) for line in call]
    if PROBE.fullmatch(name):
        after.append(f"if ({'*flag' if 'flag' in given else '!error'}) check_probed(comm, status);")
    if (comm := constructor_comm(name, handles)) and "request" in given:
        after.append(f'if (!error) check_collective_call("{name}", {comm}, request);')
    elif comm:
        before.append(f'check_collective_call("{name}", {comm}, NULL);')

    for handle in [] if UNTRACKED.fullmatch(name) else handles:
        direction, length = handle.parameter.direction, handle.parameter.length
        if direction == "inout":
            objects = f"{length or 1}, {handle.name}"
            before.append(f"void *held = check_handles_before({objects});")
            after.append(f"check_handles_after({objects}, held);")
        elif direction == "out" and length is None:
            after.append(f'check_handle_made("{name}", *{handle.name});')
    return [*before, *call, *after]
