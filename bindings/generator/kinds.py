"""The kinds of parameter that the table may name. docs/bindings.md describes them."""

from dataclasses import dataclass
from enum import Enum, auto


class Form(Enum):
    """How a value reaches the core."""

    PLAIN = auto()  # unchanged
    NUMBER = auto()  # as int64_t
    CONSTANT = auto()  # through its family's translation
    HANDLE = auto()
    STATUS = auto()
    BUFFER = auto()
    STRING = auto()
    CALLBACK = auto()
    OPAQUE = auto()  # as void *


@dataclass(frozen=True)
class Kind:
    name: str
    form: Form
    ctype: str  # with {} for the name, where that does not come last
    large_ctype: str = ""  # in the _c form, if it differs
    family: str = ""  # of constants or handles; a callback's trampoline
    wrong: str = ""  # a C condition on the converted input {0} that refuses it
    refusal: str = ""  # then gives the error; {0} is the name, {1} the value as given

    @property
    def is_handle(self) -> bool:
        return self.form is Form.HANDLE or self.name == "any_comm"


NEGATIVE_COUNT = 'refuse_negative("{0}", {1}, MPI_ERR_COUNT)'
OUTSIDE_TEAM = "(unsigned){0} >= (unsigned)comm->team.map.size && {0} != MPI_PROC_NULL"

HANDLE_TYPES = {
    "comm": "Comm",
    "group": "Group",
    "type": "Datatype",
    "op": "Op",
    "request": "Request",
    "message": "Message",
    "info": "Info",
    "errhandler": "Errhandler",
    "win": "Win",
    "file": "File",
    "session": "Session",
}

INTEGER_FAMILIES = (
    "rank error amode assert thread_level order distribution darg combiner typeclass comparison "
    "topology split_type lock_type whence keyval verbosity bind scope pvar_class"
)

CALLBACKS = {
    "Comm_errhandler_function": "call_errhandler",
    "Win_errhandler_function": "call_errhandler",
    "File_errhandler_function": "call_errhandler",
    "Session_errhandler_function": "call_errhandler",
    "Copy_function": "call_attribute_copy",
    "Comm_copy_attr_function": "call_attribute_copy",
    "Type_copy_attr_function": "call_attribute_copy",
    "Win_copy_attr_function": "call_attribute_copy",
    "Delete_function": "call_attribute_delete",
    "Comm_delete_attr_function": "call_attribute_delete",
    "Type_delete_attr_function": "call_attribute_delete",
    "Win_delete_attr_function": "call_attribute_delete",
    "Grequest_query_function": "call_request_query",
    "Grequest_free_function": "call_request_free",
    "Grequest_cancel_function": "call_request_cancel",
    "Datarep_extent_function": "call_datarep_extent",
}

POLYMORPHIC_CALLBACKS = {
    "User_function": "call_reduction",
    "Datarep_conversion_function": "call_datarep_conversion",
}

MPICH_CALLBACKS = {
    "Grequest_poll_function": "call_request_query",
    "Grequest_wait_function": "call_request_wait",
}

TOOL_TYPES = "enum cvar_handle pvar_session event_registration event_instance"

TOOL_CALLBACKS = {
    "event_cb_function": "call_event",
    "event_free_cb_function": "call_event_free",
    "event_dropped_cb_function": "call_event_dropped",
}

EVERY_KIND = [
    Kind("int", Form.PLAIN, "int"),
    Kind("logical", Form.PLAIN, "int"),
    Kind("index", Form.PLAIN, "int"),  # Fortran counts it from 1
    Kind(
        "length", Form.PLAIN, "int", "", "", "{0} < 0", 'refuse_negative("{0}", {1}, MPI_ERR_ARG)'
    ),
    Kind("int_count", Form.PLAIN, "int", "", "", "{0} < 0", NEGATIVE_COUNT),
    Kind("any_comm", Form.PLAIN, "MPI_Comm"),  # not converted, so never refused
    Kind("ranges", Form.PLAIN, "int {}[][3]"),
    Kind("pointer", Form.PLAIN, "void *"),
    Kind("argc", Form.PLAIN, "int *"),
    Kind("argv", Form.PLAIN, "char ***"),
    Kind("strings", Form.PLAIN, "char *{}[]"),
    Kind("string_lists", Form.PLAIN, "char **{}[]"),
    Kind("varargs", Form.PLAIN, "..."),
    Kind("number", Form.NUMBER, "int", "MPI_Count"),
    Kind("count", Form.NUMBER, "int", "MPI_Count", "", "{0} < 0", NEGATIVE_COUNT),
    Kind(
        "partition_count",
        Form.NUMBER,
        "partition_count",
        "MPI_Count",
        "",
        "{0} < 0",
        NEGATIVE_COUNT,
    ),
    Kind("disp", Form.NUMBER, "int", "MPI_Aint"),
    Kind("extent", Form.NUMBER, "MPI_Aint", "MPI_Count"),
    Kind("aint", Form.NUMBER, "MPI_Aint"),
    Kind("offset", Form.NUMBER, "MPI_Offset"),
    Kind("wide", Form.NUMBER, "MPI_Count"),
    Kind("dest", Form.CONSTANT, "int", "", "rank", OUTSIDE_TEAM, 'refuse_rank("{0}", {1}, comm)'),
    Kind(
        "source",
        Form.CONSTANT,
        "int",
        "",
        "rank",
        OUTSIDE_TEAM + " && {0} != MPI_ANY_SOURCE",
        'refuse_rank("{0}", {1}, comm)',
    ),
    Kind("tag", Form.PLAIN, "int", "", "", "{0} < 0", 'refuse_negative("{0}", {1}, MPI_ERR_TAG)'),
    Kind(
        "recvtag",
        Form.CONSTANT,
        "int",
        "",
        "tag",
        "{0} < 0 && {0} != MPI_ANY_TAG",
        'refuse_negative("{0}", {1}, MPI_ERR_TAG)',
    ),
    Kind("any_tag", Form.CONSTANT, "int", family="tag"),
    Kind("view_offset", Form.CONSTANT, "MPI_Offset", family="view_offset"),
    Kind("cb_safety", Form.CONSTANT, "MPI_T_cb_safety", family="cb_safety"),
    Kind("source_order", Form.CONSTANT, "MPI_T_source_order", family="source_order"),
    *(Kind(name, Form.CONSTANT, "int", family=name) for name in INTEGER_FAMILIES.split()),
    *(
        Kind(
            name,
            Form.HANDLE,
            f"MPI_{ctype}",
            family={"type": "datatype", "win": "window"}.get(name, name),
        )
        for name, ctype in HANDLE_TYPES.items()
    ),
    Kind(
        "datatype",
        Form.HANDLE,
        "MPI_Datatype",
        "",
        "datatype",
        "!{0}->committed",
        'refuse_uncommitted("{0}")',
    ),
    *(
        Kind(name, Form.CALLBACK, f"MPIX_{name} *", family=call)
        for name, call in MPICH_CALLBACKS.items()
    ),
    Kind("status", Form.STATUS, "MPI_Status"),
    Kind("buffer", Form.BUFFER, "void", family="buffer"),
    Kind("weights", Form.BUFFER, "int", family="weights"),
    Kind("string", Form.STRING, "char"),
    Kind("address", Form.OPAQUE, "void"),  # an output that is really a void **
    Kind("buffer_address", Form.OPAQUE, "void", family="buffer"),
    Kind("pvar_handle", Form.OPAQUE, "MPI_T_pvar_handle", family="pvar_handle"),
    *(Kind(name, Form.OPAQUE, f"MPI_T_{name}") for name in TOOL_TYPES.split()),
    *(
        Kind(name, Form.CALLBACK, f"MPI_T_{name}", family=call)
        for name, call in TOOL_CALLBACKS.items()
    ),
    *(Kind(name, Form.CALLBACK, f"MPI_{name} *", family=call) for name, call in CALLBACKS.items()),
    *(
        Kind(name, Form.CALLBACK, f"MPI_{name} *", f"MPI_{name}_c *", call)
        for name, call in POLYMORPHIC_CALLBACKS.items()
    ),
]

KINDS = {kind.name: kind for kind in EVERY_KIND}
