"""The generated parts of mpif.h and of the modules mpi and mpi_f08."""

import textwrap
from collections.abc import Iterable, Iterator

from constants import Family, declared
from fortran_binding import variants
from fortran_names import keeps_buffer
from kinds import Form
from table import Chapter, Function, Parameter, Variant

TYPES = {
    "int": "integer",
    "MPI_Aint": "integer(MPI_ADDRESS_KIND)",
    "MPI_Offset": "integer(MPI_OFFSET_KIND)",
    "MPI_Count": "integer(MPI_COUNT_KIND)",
    "double": "double precision",
}
TEXT_SHAPES = {"string": "", "strings": "(*)", "string_lists": "(count, *)"}
NOT_IN_F08 = ("MPI_Attr_", "MPI_Keyval_")


def status_layout(families: list[Family], abi: str) -> dict[str, int]:
    """The length of a status, and the position of each field, from 1."""
    family = next(each for each in families if each.name == "fortran_status")
    return {
        name.replace("_F_", "_"): value + (name != "MPI_F_STATUS_SIZE")
        for name, value in declared(family, abi)
    }


def status_members(layout: dict[str, int]) -> Iterator[str]:
    before, after = layout["MPI_SOURCE"] - 1, layout["MPI_STATUS_SIZE"] - layout["MPI_ERROR"]
    yield from [f"  integer(c_int), private :: hidden({before})"] if before else []
    yield "  integer(c_int) :: MPI_SOURCE, MPI_TAG, MPI_ERROR"
    yield from [f"  integer(c_int), private :: hidden({after})"] if after else []


def integer_constants(families: list[Family], abi: str) -> Iterator[tuple[str, str, int]]:
    """The type, name and value of each constant that is not a handle."""
    yield from (("integer", name, value) for name, value in status_layout(families, abi).items())
    for family in families:
        for name, value in declared(family, abi) if family.ctype in TYPES else []:
            if not name.startswith(("MPI_T_", "MPI_F_")):
                terminator = name.startswith("MPI_MAX_")
                is_shifted = abi == "mpich" and family.name == "keyval" and "INVALID" not in name
                yield TYPES[family.ctype], name, value - terminator + is_shifted
                if name.startswith(("MPIX_ERR_", "MPIX_FT")):  # Open MPI's names
                    yield TYPES[family.ctype], name.replace("MPIX", "MPI"), value + is_shifted


def handle_constants(families: list[Family], abi: str) -> Iterator[tuple[str, str, int]]:
    for family in families:
        for constant in family.constants if family.sort == "handles" else []:
            if constant.exists_in(abi) or constant.name in ("MPI_LB", "MPI_UB"):
                yield family.ctype, constant.name, (constant.integer(abi) + 2**31) % 2**32 - 2**31


def parameters(constants: Iterable[tuple[str, str, int]]) -> Iterator[str]:
    """In a form that is both fixed and free."""
    for ftype, name, value in constants:
        yield f"      {ftype} {name}\n      parameter ({name}={value})"


def type_and_shape(parameter: Parameter, variant: Variant, *, f08: bool) -> tuple[str, str]:
    kind = parameter.kind
    shape = "" if parameter.length is None else "(*)"
    if kind.name in TEXT_SHAPES:
        return "character(len=*)", TEXT_SHAPES[kind.name]
    if kind.form is Form.STATUS and not f08:
        return "integer", "(MPI_STATUS_SIZE, *)" if shape else "(MPI_STATUS_SIZE)"
    if (kind.is_handle or kind.form is Form.STATUS) and f08:
        return f"type({kind.ctype})", shape
    if kind.form is Form.CALLBACK:
        return f"procedure({variant.ctype(parameter).rstrip(' *')})" if f08 else "external", ""
    if kind.name in ("weights", "ranges"):
        return "integer", "(*)" if kind.name == "weights" else "(3, *)"
    if kind.name == "logical":
        return "logical", shape
    if kind.name == "pointer" and "callback" in variant.function.flags:
        return "type(c_ptr), value", ""
    return (
        (TYPES[variant.ctype(parameter)], shape)
        if variant.ctype(parameter) in TYPES
        else ("type(*)", "(*)")
    )


def intent(parameter: Parameter, variant: Variant) -> str:
    """None where a sentinel may be passed, or an output be left as it was."""
    if "callback" in variant.function.flags or parameter.kind.form is Form.CALLBACK:
        return ""
    if not parameter.is_output:
        return ", intent(in)"
    is_kept = parameter.length is not None or parameter.kind.form in (
        Form.STATUS,
        Form.STRING,
        Form.BUFFER,
    )
    has_flag = any(each.name == "flag" and each is not parameter for each in variant.parameters)
    return "" if is_kept or has_flag else f", intent({parameter.direction})"


def binding(variant: Variant, prefix: str, *, f08: bool) -> str:
    """A call that keeps its buffer takes a C descriptor. For one of its own, gfortran would make a
    temporary copy of a section such as particles(:)%mass."""
    label = f"{prefix}{variant.name}_{'f08ts' if f08 else 'fts'}"
    return f"bind(C,name='{label}')" if keeps_buffer(variant.function) else ""


def profiling_twin(variant: Variant, name: str, *, f08: bool) -> str:
    attributes = filter(None, (f"procedure({name})", binding(variant, "P", f08=f08)))
    return f"{', '.join(attributes)} &\n  :: P{name}"


def interface_body(variant: Variant, name: str, *, f08: bool) -> Iterator[str]:
    returns = variant.function.returns
    names = [each.name for each in variant.parameters] + ([] if returns else ["ierror"])
    unit = "function" if returns in TYPES else "subroutine"
    head = f"  {unit} {name}({', '.join(names)}) {binding(variant, '', f08=f08)}"
    yield " &\n".join(textwrap.wrap(head, subsequent_indent=" " * 6))
    yield "    import"
    for parameter in variant.parameters:
        ftype, shape = type_and_shape(parameter, variant, f08=f08)
        if ftype == "type(*)" and keeps_buffer(variant.function):
            ftype, shape = "type(*), asynchronous, target", "(..)"
        elif ftype == "type(*)":
            yield f"    !GCC$ ATTRIBUTES NO_ARG_CHECK :: {parameter.name}"
        else:
            ftype += intent(parameter, variant)
        yield f"    {ftype} :: {parameter.name}{shape}"
    if unit == "function":
        yield f"    {TYPES[returns]} :: {name}"
    elif "callback" in variant.function.flags:
        yield "" if returns else "    integer :: ierror"
    elif not returns:
        yield f"    integer, {'optional, ' if f08 else ''}intent(out) :: ierror"
    yield f"  end {unit}"


def interfaces(functions: list[Function]) -> Iterator[str]:
    for function in functions:
        variant = variants(function)[0]
        yield "interface"
        yield from interface_body(variant, function.name, f08=False)
        yield f"end interface\n{profiling_twin(variant, function.name, f08=False)}"


def generic_interfaces(functions: list[Function]) -> Iterator[str]:
    """The large form shares the name, unless only a procedure argument tells them apart."""
    for function in functions:
        has_callback = any(each.kind.form is Form.CALLBACK for each in function.parameters)
        for variant in [] if function.name.startswith(NOT_IN_F08) else variants(function):
            generic, specific = (
                variant.name if has_callback else function.name,
                f"{variant.name}_f08",
            )
            yield f"interface {generic}"
            yield from interface_body(variant, specific, f08=True)
            yield f"end interface\n{profiling_twin(variant, specific, f08=True)}"
            yield f"interface P{generic}\n  procedure P{specific}\nend interface"


def abstract_interfaces(callbacks: list[Function]) -> Iterator[str]:
    for function in callbacks:
        for variant in variants(function):
            yield from interface_body(variant, variant.name, f08=True)


def handle_types(names: list[str]) -> Iterator[str]:
    for name in names:
        yield f"type, bind(C) :: {name}\n  integer(c_int) :: MPI_VAL\nend type"
        for operator, word in (("==", "same"), ("/=", "different")):
            yield f"interface operator({operator})\n  module procedure {word}_{name}\nend interface"
            yield f"private :: {word}_{name}"


def handle_operators(names: list[str]) -> Iterator[str]:
    for name in names:
        for operator, word in (("==", "same"), ("/=", "different")):
            yield f"elemental logical function {word}_{name}(first, second) result(answer)"
            yield f"  type({name}), intent(in) :: first, second"
            yield f"  answer = first%MPI_VAL {operator} second%MPI_VAL\nend function"


def parts(families: list[Family], chapters: list[Chapter], abi: str) -> dict[str, list[str]]:
    rows = [each for chapter in chapters for each in chapter.functions if each.is_standard]
    functions = [each for each in rows if "callback" not in each.flags]
    handles = list(handle_constants(families, abi))
    types = [family.ctype for family in families if family.sort == "handles"]
    return {
        "constants": list(parameters(integer_constants(families, abi))),
        "status": list(status_members(status_layout(families, abi))),
        "integer_handles": list(parameters(("integer", name, value) for _, name, value in handles)),
        "typed_handles": [
            f"type({ctype}), parameter :: {name} = {ctype}({value})"
            for ctype, name, value in handles
        ],
        "handle_types": list(handle_types(types)),
        "handle_operators": list(handle_operators(types)),
        "interfaces": list(interfaces(functions)),
        "generic_interfaces": list(generic_interfaces(functions)),
        "abstract_interfaces": list(
            abstract_interfaces([each for each in rows if "callback" in each.flags])
        ),
    }
