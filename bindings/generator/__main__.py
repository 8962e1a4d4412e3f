"""Turns bindings/table and bindings/constants.txt into sources: generator BUILD_FOLDER."""

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import c_binding
import c_header
import constants
import fortran_binding
import fortran_modules
import module_procedures
from constants import Family
from table import Chapter, Function, TableError, read_chapter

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


def write_headers(build: Path, families: list[Family], chapters: list[Chapter]) -> None:
    functions = [each for chapter in chapters for each in chapter.functions if each.is_in_c]
    parts = c_header.parts(families, functions)
    parts["callbacks"] = list(fill(BINDINGS / "support/callback_types.h"))
    write(build / "include/mpi.h", fill(BINDINGS / "mpi.h.in", **parts))
    write(build / "generated/standard.h", constants.core_header(families))
    write(build / "generated/missing_functions.h", missing_list(functions))

    parts = fortran_modules.parts(families, fortran_binding.select(chapters))
    parts |= {name: list(fill(BINDINGS / f"fortran/{name}.in")) for name in ("shared", "untyped")}
    write(build / "include/mpif.h", fill(BINDINGS / "fortran/mpif.h.in", **parts))
    write(build / "generated/modules.f90", fill(BINDINGS / "fortran/modules.f90.in", **parts))


def write_libraries(folder: Path, families: list[Family], chapters: list[Chapter]) -> None:
    for abi in constants.ABIS:
        write(folder / abi / "abi_constants.h", constants.abi_header(families, abi))
        write(folder / abi / "predefined.c", constants.abi_tables(families, abi))
        write(folder / abi / "module_procedures.c", module_procedures.source(abi))
    sources = {
        folder / f"c/{chapter.name}.c": c_binding.chapter_source(chapter)
        for chapter in chapters
        if any(function.is_in_c for function in chapter.functions)
    }
    for chapter in fortran_binding.select(chapters):
        sources[folder / f"fortran/{chapter.name}.c"] = fortran_binding.chapter_source(chapter)
    for path, lines in sources.items():
        write(path, lines)
    write(folder / "chapters.txt", map(str, sources))


def main() -> None:
    build = Path(sys.argv[1])
    families = constants.read_constants(BINDINGS / "constants.txt")
    try:
        chapters = [read_chapter(path) for path in sorted((BINDINGS / "table").glob("*.txt"))]
    except TableError as error:
        sys.exit(str(error))
    write_headers(build, families, chapters)
    write_libraries(build / "generated", families, chapters)


if __name__ == "__main__":
    main()
