"""Writes a chapter's entry points for C. The text is the same for every ABI; "abi.h" differs."""

import re
from collections.abc import Iterable, Iterator

import checking
import devices
import profiling
import revocation
from arguments import Argument, lower, object_kind
from kinds import Form
from table import Chapter, Function, Variant

HAVE_HANDLERS = ("comm", "window", "file", "session")
GUARDS = {
    "older": "#ifndef STANDARD_ABI",
    "mpich": "#ifdef MPICH_ABI",
    "openmpi": "#ifdef OPENMPI_ABI",
}


def call_expression(variant: Variant, arguments: list[Argument]) -> str:
    """The row's target, with "..." standing for the arguments that it does not name."""
    target = variant.function.target
    if target.isidentifier():
        target += "(...)"
    named = set(re.findall(r"(?<![.>\w])\w+", target))
    rest = [each.passed for each in arguments if each.name not in named]
    absent = {
        each.name: each.passed for each in arguments if each.parameter not in variant.parameters
    }
    absent["large"] = str(variant.large).lower()
    return re.sub(r"\w+", lambda word: absent.get(word[0], word[0]), target).replace(
        "...", ", ".join(rest)
    )


def first_input(arguments: list[Argument], families: tuple[str, ...]) -> Argument | None:
    for argument in arguments:
        parameter = argument.parameter
        if (
            parameter.kind.form is Form.HANDLE
            and parameter.is_input
            and parameter.kind.family in families
        ):
            return argument
    return None


def route_errors(variant: Variant, arguments: list[Argument]) -> tuple[Argument | None, str]:
    """The argument whose error handler hears of a failure, and the call that tells it."""
    name = f'"{variant.name}"'
    if variant.name.startswith("MPI_T_"):
        return None, "tool_error(error)"
    if variant.function.raises:
        return None, f"raise_on({variant.function.raises}, error, {name})"
    if owner := first_input(arguments, HAVE_HANDLERS):
        is_file = owner.parameter.kind.family == "file"
        return (
            owner,
            f"raise_on({'file_or_null_file(owner)' if is_file else 'owner'}, error, {name})",
        )
    made = arguments[-1].parameter if arguments else None
    if (owner := first_input(arguments, ("errhandler",))) and made and made.direction == "out":
        return owner, f"raise_with(owner, {object_kind(made)}, error, {name})"
    if source := first_input(arguments, ("request", "message")):
        is_one_request = (
            source.parameter.kind.name == "request"
            and not source.parameter.is_output
            and source.parameter.length is None
        )
        return source if is_one_request else None, f"raise_for_request(owner, error, {name})"
    return None, f"raise_on(NULL, error, {name})"


def buffer_checks(arguments: list[Argument]) -> Iterator[str]:
    """For each buffer that is followed by its count and datatype."""
    for buffer, count, datatype in zip(arguments, arguments[1:], arguments[2:], strict=False):
        kinds = [each.parameter.kind.name for each in (buffer, count, datatype)]
        if kinds == ["buffer", "count", "datatype"] and not buffer.parameter.optional:
            guard = f"{datatype.name} && " if datatype.condition else ""
            wrong = f"{guard}buffer_is_bad({buffer.name}, {count.name}, {datatype.name})"
            yield f'REFUSE_IF({wrong}, refuse_buffer("{buffer.name}", {buffer.name}));'


def body(variant: Variant, arguments: list[Argument], call: list[str]) -> Iterator[str]:
    owner, raising = route_errors(variant, arguments)
    scratches = [f"{each.name}_scratch" for each in arguments if each.has_scratch]
    # The owner hears of the other refusals; conditions and lengths may use any plain argument.
    ordered = sorted(
        arguments,
        key=lambda each: (
            each is not owner,
            each.parameter.length is not None,
            bool(each.condition),
        ),
    )
    before = [line for argument in ordered for line in argument.before] + [
        *buffer_checks(arguments)
    ]
    after = [line for argument in arguments for line in argument.after]
    if owner:
        keep = f"owner = {owner.name}{'_value' if owner.parameter.is_output else ''};"
        before.insert(len(owner.before), keep)
        after += [keep] if owner.parameter.is_output else []
    if on_success := [line for argument in arguments for line in argument.after_success]:
        after += ["if (LIKELY(!error)) {", *on_success, "}"]

    yield "int error;"
    if "owner" in raising:
        yield "void *owner = NULL;"
    yield from (f"struct scratch {name}; {name}.heap = NULL;" for name in scratches)
    yield from before
    yield from call
    yield from after
    if any("REFUSE_IF" in line for line in before):
        yield "refused:"
    yield from (f"scratch_release(&{name});" for name in scratches)
    yield f"return LIKELY(!error) ? MPI_SUCCESS : {raising};"


def missing_body(variant: Variant, arguments: list[Argument]) -> str:
    owner = first_input(arguments, HAVE_HANDLERS)
    known = owner.handle_in(owner.name) if owner and not owner.parameter.is_output else "NULL"
    return f'return raise_missing({known}, "{variant.name}");'


def function_text(head: str, lines: Iterable[str]) -> list[str]:
    return [f"\n{head}\n{{", *(f"    {line}" for line in lines), "}"]


def calling_core(
    variant: Variant, arguments: list[Argument], specifier: str, prefix: str
) -> Iterator[str]:
    """Checking, profiling and GPUs share one test, which is all that they cost. A hot function's
    observed form stands apart, or the plain one would save registers for it."""
    names = [each.given for each in arguments if each.parameter in variant.parameters]
    expression = call_expression(variant, arguments)
    call = [f"error = {expression};"]
    first, placed, last = devices.around(variant, arguments, expression)
    observed = profiling.around(variant, arguments, [f"error = {placed};"])
    observed = [*first, *checking.around(variant, arguments, observed), *last]
    observed = revocation.around(variant, arguments, observed)
    condition = "buffers_need_attention()" if first else "calls_are_observed"
    test, detour = f"if (UNLIKELY({condition}))", []
    if observed != call and "hot" in variant.function.flags:
        head = f"static NEVER_INLINE {variant.prototype('observed_', names)}"
        yield from function_text(head, body(variant, arguments, observed))
        # No tail call: reports take the call's name from the exported function's frame.
        observing = f"int result = observed_{variant.name}({', '.join(names)});"
        detour = [f"{test} {{", observing, '__asm__ volatile("");', "return result;", "}"]
    elif observed != call:
        call = [f"{test} {{", *observed, "} else {", *call, "}"]
    head = f"{specifier} {variant.prototype(prefix, names)}"
    yield from function_text(head, [*detour, *body(variant, arguments, call)])


def definition(variant: Variant, specifier: str, prefix: str) -> Iterable[str]:
    function = variant.function
    arguments = [lower(parameter, variant) for parameter in function.parameters]
    if function.returns:
        line = f"return {call_expression(variant, arguments)};"
    elif function.target:
        return calling_core(variant, arguments, specifier, prefix)
    else:
        line = missing_body(variant, arguments)
    return function_text(f"{specifier} {variant.prototype(prefix)}", [line])


def guarded(function: Function, lines: Iterable[str]) -> list[str]:
    guards = [guard for flag, guard in GUARDS.items() if flag in function.flags]
    return [*guards, *lines, *("#endif" for _ in guards)]


def entry_points(function: Function) -> Iterator[str]:
    for variant in function.variants():
        yield from definition(variant, "EXPORT", "P")
        yield f"WEAK_ALIAS({variant.name}, P{variant.name});"
    if name := function.openmpi_name:
        yield "#ifdef OPENMPI_ABI"
        yield from (f"WEAK_ALIAS({prefix}{name}, P{function.name});" for prefix in ("", "P"))
        yield "#endif"


def chapter_source(chapter: Chapter) -> Iterator[str]:
    yield '#include "support/binding.h"'
    yield from (f'#include "{header}"' for header in chapter.includes)
    for function in chapter.functions:
        if function.is_in_c:
            yield from guarded(function, entry_points(function))
