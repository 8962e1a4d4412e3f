"""Lowers one parameter to the C that checks it and converts it for the core.

Afterwards the parameter's own name holds what the core takes. Where that differs from what the
caller gave, the latter is called NAME_given."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise

from kinds import Form
from table import Parameter, Variant


@dataclass
class Argument:
    parameter: Parameter
    variant: Variant
    given: str
    passed: str  # the core's argument or arguments
    before: list[str] = field(default_factory=list)
    after: list[str] = field(default_factory=list)  # whether the call failed or not
    after_success: list[str] = field(default_factory=list)
    has_scratch: bool = False

    @property
    def name(self) -> str:
        return self.parameter.name

    @property
    def condition(self) -> str:
        return "" if self.parameter.condition == "large" else self.parameter.condition

    def handle_in(self, handle: str) -> str:
        verb = "in" if "hot" in self.variant.function.flags else "look_up"
        return f"{self.variant.handle}_{verb}({handle}, {object_kind(self.parameter)})"

    def handle_out(self, pointer: str) -> str:
        verb = "out" if "hot" in self.variant.function.flags else "of"
        return f"{self.variant.handle}_{verb}({pointer}, {object_kind(self.parameter)})"

    @property
    def null_handle(self) -> str:
        return f"null_{self.variant.handle}({object_kind(self.parameter)})"

    def rename(self) -> str:
        self.given = f"{self.name}_given"
        return self.given

    def refuse(self, wrong: str, error: str) -> None:
        test = f"({self.condition}) && {wrong}" if self.condition else wrong
        self.before.append(f"REFUSE_IF({test}, {error});")

    def or_null(self, value: str) -> str:
        return f"({self.condition}) ? {value} : NULL" if self.condition else value

    def require_pointer(self) -> None:
        length = self.parameter.length
        if self.parameter.optional or length == "":
            return
        is_array = length is not None and self.parameter.kind.form is not Form.STRING
        needed = f" && ({length}) > 0" if is_array else ""
        self.refuse(f"!{self.given}{needed}", f'refuse_null("{self.name}")')

    def check_value(self, value: str, only_if: str = "") -> None:
        kind = self.parameter.kind
        if kind.wrong and not self.parameter.optional:
            wrong = kind.wrong.format(value) + only_if
            self.refuse(wrong, kind.refusal.format(self.name, self.given))

    def scratch(self) -> str:
        self.has_scratch = True
        return f"&{self.name}_scratch, {self.parameter.length}"


def lower_plain(argument: Argument) -> None:
    if argument.parameter.direction == "in" and argument.parameter.length is None:
        argument.check_value(argument.name)
    else:
        argument.require_pointer()


def lower_number(argument: Argument) -> None:
    parameter, name = argument.parameter, argument.name
    narrow = argument.variant.ctype(parameter) == "int"
    if parameter.length is not None and not parameter.is_output:
        given = argument.rename()
        argument.require_pointer()
        argument.before.append(f"struct numbers {name} = {{{given}, {str(not narrow).lower()}}};")
    elif parameter.is_output and narrow:
        given = argument.rename()
        argument.require_pointer()
        start = f"*{given}" if parameter.is_input else "0"
        argument.before.append(f"int64_t {name}_value = {start}, *{name} = &{name}_value;")
        argument.after_success.append(f"*{given} = narrow({name}_value);")
    else:
        lower_plain(argument)


def lower_constant(argument: Argument) -> None:
    parameter, name = argument.parameter, argument.name
    inward, outward = f"{parameter.kind.family}_in", f"{parameter.kind.family}_out"
    if parameter.direction == "inout":
        argument.require_pointer()
        argument.before.append(f"*{name} = {inward}(*{name});")
        argument.after.append(f"*{name} = {outward}(*{name});")
    elif parameter.direction == "out" and parameter.length is not None:
        argument.after_success.append(f"translate_each({name}, {parameter.length}, {outward});")
    elif parameter.direction == "out":
        argument.require_pointer()
        guard = f"if ({name}) " if parameter.optional else ""
        argument.after_success.append(f"{guard}*{name} = {outward}(*{name});")
    elif parameter.length is not None:
        given = argument.rename()
        argument.require_pointer()
        copy = f"translated_copy({argument.scratch()}, {given}, {inward})"
        argument.before.append(f"const int *{name} = {argument.or_null(copy)};")
    else:
        argument.before.append(f"{parameter.kind.ctype} {name} = {inward}({argument.rename()});")
        argument.check_value(name)


def object_kind(parameter: Parameter) -> str:
    return f"OBJECT_{parameter.kind.family.upper()}"


def count_of_datatype(argument: Argument) -> str:
    """The name of the count that comes just before a single datatype, if one does."""
    parameters = argument.variant.parameters
    for count, datatype in pairwise(parameters):
        is_pair = count.kind.form is Form.NUMBER and datatype.kind.name == "datatype"
        if is_pair and datatype is argument.parameter and count.length is datatype.length is None:
            return count.name
    return ""


def take_handle(argument: Argument, variable: str, handle: str, index: str = "-1") -> None:
    parameter, kind = argument.parameter, object_kind(argument.parameter)
    argument.before.append(f"{variable} = {argument.or_null(argument.handle_in(handle))};")
    variable = variable.rpartition("*")[2]
    if count := count_of_datatype(argument):  # MPICH's programs rely on this
        is_unused = f"UNLIKELY(!{variable}) && !{count} && {handle} == {argument.null_handle}"
        argument.before.append(
            f"if ({is_unused}) {variable} = datatype_predefined(NUMBER_MPI_BYTE);"
        )
    allowed = f" && {handle} != {argument.null_handle}" if parameter.optional else ""
    refusal = f'refuse_{argument.variant.handle}("{argument.name}", {index}, {handle}, {kind})'
    argument.refuse(f"!{variable}{allowed}", refusal)
    argument.check_value(variable, f" && ({count} || !IS_MPICH_ABI)" if count else "")


def lower_handle_array(argument: Argument) -> None:
    parameter, name, given = argument.parameter, argument.name, argument.rename()
    memory = f"scratch_take({argument.scratch()}, sizeof(void *))"
    loop = f"for (int64_t i = 0; i < {name}_length; i++)"
    length = (
        f"({argument.condition}) ? {parameter.length} : 0"
        if argument.condition
        else parameter.length
    )
    argument.require_pointer()
    argument.before.append(f"int64_t {name}_length = {length};")
    argument.before.append(f"struct {parameter.kind.family} **{name} = {argument.or_null(memory)};")
    if parameter.direction == "out":
        argument.before.append(f"{loop} {name}[i] = NULL;")
        argument.after.append(
            f"{loop} if ({name}[i]) {given}[i] = {argument.handle_out(f'{name}[i]')};"
        )
        return
    argument.before.append(f"{loop} {{")
    take_handle(argument, f"{name}[i]", f"{given}[i]", "i")
    argument.before.append("}")
    if parameter.direction == "inout":
        argument.after.append(f"{loop} if (!{name}[i]) {given}[i] = {argument.null_handle};")


def lower_handle(argument: Argument) -> None:
    parameter, name = argument.parameter, argument.name
    if parameter.length is not None:
        lower_handle_array(argument)
        return
    given, pointer = argument.rename(), f"struct {parameter.kind.family} *"
    if parameter.direction == "in":
        take_handle(argument, pointer + name, given)
    elif parameter.direction == "out":
        argument.require_pointer()
        argument.before.append(f"{pointer}{name}_value = NULL, **{name} = &{name}_value;")
        guard = f"if ({given}) " if parameter.optional else ""
        release = f" else object_release({name}_value);" if parameter.optional else ""
        argument.after.append(f"{guard}*{given} = {argument.handle_out(f'{name}_value')};{release}")
    else:
        argument.refuse(f"!{given}", f'refuse_null("{name}")')
        if parameter.direction == "ref":
            take_handle(argument, pointer + name, f"*{given}")
            return
        take_handle(argument, f"{pointer}{name}_value", f"*{given}")
        argument.before.append(f"{pointer}*{name} = &{name}_value;")
        argument.after.append(f"if (!{name}_value) *{given} = {argument.null_handle};")


def lower_status(argument: Argument) -> None:
    parameter, name, given = argument.parameter, argument.name, argument.rename()
    if parameter.length is not None:
        argument.refuse(f"status_is_bad({given}) && {parameter.length}", f'refuse_null("{name}")')
        argument.before.append(
            f"struct status *{name} = statuses_prepare({argument.scratch()}, {given});"
        )
        argument.after.append(f"statuses_out({given}, {name}, {parameter.length});")
        if argument.variant.function.name.endswith("all"):
            argument.after_success.append(f"statuses_succeed({given}, {parameter.length});")
        return
    if parameter.is_input:
        argument.refuse(f"!{given} || status_is_ignored({given})", f'refuse_status("{name}")')
    else:
        argument.refuse(f"status_is_bad({given})", f'refuse_null("{name}")')
    convert = "status_in" if parameter.is_input else "status_prepare"
    argument.before.append(
        f"struct status {name}_value, *{name} = {convert}({given}, &{name}_value);"
    )
    if parameter.is_output:
        argument.after.append(f"status_out({given}, {name});")


def lower_buffer(argument: Argument) -> None:
    parameter, name = argument.parameter, argument.name
    if parameter.optional:
        value = f"(void *){parameter.kind.family}_in((intptr_t){argument.rename()})"
        argument.before.append(f"{parameter.declaration(name, parameter.kind.ctype)} = {value};")


def lower_string(argument: Argument) -> None:
    argument.require_pointer()
    if argument.parameter.length:
        argument.passed += f", ABI_{argument.parameter.length}"


def lower_callback(argument: Argument) -> None:
    kind = argument.parameter.kind
    trampoline = kind.family + ("_large" if argument.variant.large and kind.large_ctype else "")
    if argument.variant.fortran:  # whose MPI-1 attribute callbacks take plain integers
        trampoline += "_fortran_old" if kind.name.startswith(("Copy", "Delete")) else "_fortran"
    given = argument.rename()
    argument.require_pointer()
    argument.before.append(f"struct callback {argument.name} = CALLBACK({given}, {trampoline});")


def lower_opaque(argument: Argument) -> None:
    family = argument.parameter.kind.family
    argument.passed = f"(void *){argument.name}"
    if argument.parameter.is_output:
        argument.require_pointer()
        if family == "buffer":
            argument.after_success.append(f"buffer_address_out({argument.name});")
    elif family:
        argument.passed = f"(void *){family}_in((intptr_t){argument.name})"


LOWERINGS: dict[Form, Callable[[Argument], None]] = {
    Form.PLAIN: lower_plain,
    Form.NUMBER: lower_number,
    Form.CONSTANT: lower_constant,
    Form.HANDLE: lower_handle,
    Form.STATUS: lower_status,
    Form.BUFFER: lower_buffer,
    Form.STRING: lower_string,
    Form.CALLBACK: lower_callback,
    Form.OPAQUE: lower_opaque,
}


def lower(parameter: Parameter, variant: Variant) -> Argument:
    argument = Argument(parameter, variant, given=parameter.name, passed=parameter.name)
    if parameter in variant.parameters:
        LOWERINGS[parameter.kind.form](argument)
    else:
        argument.passed = "0"
    return argument
