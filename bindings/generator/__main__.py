"""Turns bindings/table and bindings/constants.txt into sources: generator BUILD_FOLDER."""

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import c_binding
import c_header
import constants
from table import Function, TableError, read_chapter

BINDINGS = Path(__file__).resolve().parent.parent


def write(path: Path, lines: Iterable[str]) -> None:
    """Leaves an unchanged file alone, so that nothing is rebuilt for it."""
    text = "".join(f"{line}\n" for line in lines)
    if not path.exists() or path.read_text() != text:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def fill(template: Path, **parts: Iterable[str]) -> Iterator[str]:
    """The template, with each line "@part@" replaced."""
    for line in template.read_text().splitlines():
        yield from parts.get(line.strip("@"), [line]) if line.startswith("@") else [line]


def missing_list(functions: list[Function]) -> Iterator[str]:
    yield "/* The functions that answer MPI_ERR_UNSUPPORTED_OPERATION, and then NULL. */"
    yield "static const char *const missing_functions[] = {"
    for function in functions:
        if not function.target and function.name.startswith("MPI_"):
            yield f'    "{function.name}",'
    yield "    0,\n};"


def generate(build: Path) -> None:
    families = constants.read_constants(BINDINGS / "constants.txt")
    chapters = [read_chapter(path) for path in sorted((BINDINGS / "table").glob("*.txt"))]
    functions = [function for chapter in chapters for function in chapter.functions]
    generated = build / "generated"

    callbacks = fill(BINDINGS / "support/callback_types.h")
    header = fill(BINDINGS / "mpi.h.in", callbacks=callbacks, **c_header.parts(families, functions))
    write(build / "include/mpi.h", header)
    write(generated / "standard.h", constants.core_header(families))
    write(generated / "missing_functions.h", missing_list(functions))
    for abi in constants.ABIS:
        write(generated / abi / "abi_constants.h", constants.abi_header(families, abi))
        write(generated / abi / "predefined.c", constants.abi_tables(families, abi))
    for chapter in chapters:
        write(generated / "c" / f"{chapter.name}.c", c_binding.chapter_source(chapter))


if __name__ == "__main__":
    try:
        generate(Path(sys.argv[1]))
    except TableError as error:
        sys.exit(str(error))
