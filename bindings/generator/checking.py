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

# Any thread may call these, whatever the thread level.
ANY_THREAD = ("MPI_Session_", "MPI_Info_", "MPI_Errhandler_free", "MPI_T_")
ONE_SIDED_REQUEST = re.compile(r"MPI_R(put|get|accumulate|get_accumulate)")
REQUEST_CALLS = {
    "MPI_Wait": "FINISHED",
    "MPI_Test": "FINISHED",
    "MPI_Request_get_status": "VIEWED",
    "MPI_Request_free": "FREED",
}

# Statements, by the names of the functions that get them.
BEFORE = {
    "Win_fence": "check_window_fence(win, assert)",
    "Win_complete": "check_window_complete(win)",
    "Win_(unlock|flush)": "check_window_flush(win, rank, false)",
    "Win_(unlock|flush)_all": "check_window_flush(win, EVERY_TARGET, false)",
    "Win_flush_local": "check_window_flush(win, rank, true)",
    "Win_flush_local_all": "check_window_flush(win, EVERY_TARGET, true)",
    "Win_free": "void *checked = check_window_before_free(*win)",
    "File_open": 'check_common_argument(comm, "has amode %d", amode)',
    "File_close": 'check_common_argument(file_comm(*fh), "%s", "")',
    "File_(set_size|preallocate)": (
        'check_common_argument(file_comm(fh), "has size %lld", (long long)size)'
    ),
    "File_set_atomicity": 'check_common_argument(file_comm(fh), "has flag %d", flag != 0)',
    "File_set_view": "check_file_view(fh, etype, datarep)",
    "File_seek_shared": "check_file_seek(fh, offset, whence)",
    "File_(sync|(read|write)(_at)?_(all|ordered)(_begin)?)": (
        'check_common_argument(file_comm(fh), "%s", "")'
    ),
    "File_i?(read|write)(?!.*_end).*": "check_file_data(fh, count, datatype)",
}
AFTER_SUCCESS = {
    "Win_(create|allocate)(_shared|_dynamic)?": "check_window_made(*win, comm)",
    "Win_post": "check_window_post(win, group, assert)",
    "Win_start": "check_window_start(win, group, assert)",
    "Win_wait": "check_window_waited(win)",
    "Win_test": "if (*flag) check_window_waited(win)",
    "Win_free": "check_window_freed(checked)",
    "File_open": "check_file_made(*fh)",
    "File_i(read|write)(_at)?_all": "check_collective_call(NAME, file_comm(fh), request)",
    "Psend_init": "check_partitioned(comm, true, partitions * count, datatype, dest, tag)",
    "Precv_init": "check_partitioned(comm, false, partitions * count, datatype, source, tag)",
}

Hooks = tuple[list[str], list[str]]  # what goes before the call, and after it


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
        "rsend": "READY",
        "_replace": "REPLACES",
    }
    flags = "|".join(f"TRANSFER_{flag}" for word, flag in words.items() if word in name.lower())
    ends = ", ".join(each if each in given else "NULL" for each in ("request", "status"))
    return f"{covered} ? check_transfer({flags or 0}, {comm}, {send}, {receive}, {ends})"


def constructor_comm(name: str, handles: list[Argument]) -> str:
    """The communicator over which the call makes a communicator or window, if it does."""
    kinds = [(each.parameter.direction, each.parameter.kind.name) for each in handles]
    makes = any(("out", kind) in kinds for kind in ("comm", "win"))
    if makes and ("in", "comm") in kinds and not re.search("create_group|shrink", name):
        return handles[kinds.index(("in", "comm"))].name
    return ""


def buffers(name: str, given: set[str]) -> list[str]:
    """For messages and files. The checks of collectives and windows list their own."""
    lasting = "BUFFER_PERSISTENT" if name.endswith("_init") else "0"
    receives, sends = "source != MPI_PROC_NULL", "dest != MPI_PROC_NULL"

    def listing(condition: str, data: str, flags: str) -> str:
        return f"if ({condition}) check_buffer({data}, {flags});"

    data = "buf, count, datatype"
    if {"fh", "count"} <= given:
        return [f"check_buffer({data}, {'BUFFER_WRITTEN' if 'read' in name else 0});"]
    if "partitions" in given:
        whole = "buf, (int64_t)((uint64_t)partitions * (uint64_t)count), datatype"
        return [listing(sends if "dest" in given else receives, whole, "BUFFER_SHARED")]
    if not TRANSFER.fullmatch(name):
        return []
    if "message" in given:
        return [listing("!object_is_predefined((struct object *)*message)", data, "BUFFER_WRITTEN")]
    if "sendbuf" in given:
        return [
            listing(receives, "recvbuf, recvcount, recvtype", "BUFFER_WRITTEN"),
            listing(sends, "sendbuf, sendcount, sendtype", "0"),
        ]
    lines = [listing(receives, data, f"BUFFER_WRITTEN | {lasting}")] if "source" in given else []
    if "dest" in given:
        lines.append(("else " if lines else "") + listing(sends, data, lasting))
    return lines


def on_requests(name: str, handles: list[Argument]) -> Hooks:
    for each in handles:
        if each.parameter.kind.name != "request":
            continue
        if each.parameter.direction == "out":
            # That of a one-sided call is not the only way to complete it.
            made = f"if (!error) check_request_made(*{each.name});"
            return [], [] if ONE_SIDED_REQUEST.fullmatch(name) else [made]
        is_array = each.parameter.length or each.parameter.is_output
        requests = f"{each.parameter.length or 1}, {'' if is_array else '&'}{each.name}"
        if name.startswith("MPI_Start"):
            return [f"check_requests_start({requests});"], []
        for start, effect in REQUEST_CALLS.items():
            if name.startswith(start):
                return (
                    [f"void *loans = check_requests_before({requests});"],
                    [f"check_requests_after({requests}, loans, REQUESTS_ARE_{effect});"],
                )
    return [], []


def on_window_access(name: str, given: set[str]) -> Hooks:
    def side(prefix: str) -> str:
        counted = f"{prefix}_count" in given
        amount = f"{prefix}_count, {prefix}_datatype" if counted else "1, datatype"
        return f"{{{'NULL' if prefix == 'target' else prefix + '_addr'}, {amount}}}"

    is_get = name in ("MPI_Get", "MPI_Rget")
    fields = {
        "result" if is_get else "origin": side("origin"),
        "target": side("target"),
        "rank": "target_rank",
        "displacement": "target_disp",
        "op": "op" if "op" in given else "NULL",
        "is_atomic": str(int(bool(given & {"op", "compare_addr"}))),
        "has_request": str(int("request" in given)),
    } | ({"result": side("result")} if "result_addr" in given else {})
    values = ", ".join(f".{field} = {value}" for field, value in fields.items())
    return (
        [f"const struct window_access access = {{{values}}};", "check_access_begin(win, &access);"],
        ["if (!error) error = check_access_end(win, &access);"],
    )


def on_object(name: str, given: set[str]) -> Hooks:
    """For calls on windows, files and partitioned requests."""
    if "target_rank" in given:
        return on_window_access(name, given)
    before, after = (
        [line for pattern, line in table.items() if re.fullmatch(f"MPI_(?:{pattern})", name)]
        for table in (BEFORE, AFTER_SUCCESS)
    )
    after = [line.replace("NAME", f'"{name}"') for line in after]
    return [f"{line};" for line in before], [f"if (!error) {line};" for line in after]


def around(variant: Variant, arguments: list[Argument], call: list[str]) -> list[str]:
    name = variant.function.name
    given = {each.name for each in arguments}
    handles = [each for each in arguments if each.parameter.kind.form is Form.HANDLE]
    before, after = on_object(name, given)
    before += buffers(name, given)

    call = [COLLECTIVE_FORM.sub(rf'check_form("{name}", comm, \g<0>)', line) for line in call]
    if TRANSFER.fullmatch(name):
        call = [re.sub("^error = ", f"error = {transfer(name, given)} : ", line) for line in call]
    if PROBE.fullmatch(name):
        after.append(f"if ({'*flag' if 'flag' in given else '!error'}) check_probed(comm, status);")
    if (comm := constructor_comm(name, handles)) and "request" in given:
        after.append(f'if (!error) check_collective_call("{name}", {comm}, request);')
    elif comm:
        before.append(f'check_collective_call("{name}", {comm}, NULL);')

    first, last = on_requests(name, handles)
    before += first
    after += last

    for handle in [] if UNTRACKED.fullmatch(name) else handles:
        direction, length = handle.parameter.direction, handle.parameter.length
        if direction == "inout":
            objects = f"{length or 1}, {handle.name}"
            before.append(f"void *held = check_handles_before({objects});")
            after.append(f"check_handles_after({objects}, held);")
        elif direction == "out" and length is None:
            after.append(f'check_handle_made("{name}", *{handle.name});')
    lines = [*before, *call, *after]
    # A call that nothing else observes is spared the test.
    if len(lines) == 1 or name.startswith(ANY_THREAD):
        return lines
    return [f'check_enter("{name}");', *lines, "check_leave();"]
