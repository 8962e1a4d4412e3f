"""Turns bindings/table and bindings/constants.txt into sources: generator BUILD_FOLDER."""

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import c_binding
import c_header
import constants
import fortran_binding
import fortran_modules
import fortran_names
import module_symbols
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


def write_c_header(folder: Path, families: list[Family], rows: list[Function], abi: str) -> None:
    parts = c_header.parts(families, rows, abi)
    parts["callbacks"] = list(fill(BINDINGS / "support/callback_types.h"))
    for name in ("types", "extras"):
        parts[name] = list(fill(BINDINGS / f"abi/{abi}/{name}.h.in", **parts))
    write(folder / "mpi.h", fill(BINDINGS / "mpi.h.in", **parts))
    write(folder / "mpi-ext.h", fill(BINDINGS / "mpi-ext.h"))


def fortran_parts(
    families: list[Family], chapters: list[Chapter], abi: str
) -> dict[str, list[str]]:
    parts = fortran_modules.parts(families, chapters, abi)
    blocks = "mpich_blocks" if abi == "mpich" else "blocks"
    parts["blocks"] = list(fill(BINDINGS / f"fortran/{blocks}.in"))
    for name in ("shared", "sentinels", "untyped"):
        parts[name] = list(fill(BINDINGS / f"fortran/{name}.in", **parts))
    return parts


def write_abi(build: Path, families: list[Family], chapters: list[Chapter], abi: str) -> None:
    folder = build / "generated" / abi
    include = build / ("include" if abi == "standard" else f"include/weft/{abi}")
    write_c_header(include, families, rows_in_c(chapters), abi)
    write(folder / "abi_constants.h", constants.abi_header(families, abi))

    in_fortran = fortran_binding.select(chapters, abi)
    parts = fortran_parts(families, in_fortran, abi)
    write(include / "mpif.h", fill(BINDINGS / "fortran/mpif.h.in", **parts))
    write(include / "mpif-ext.h", fill(BINDINGS / "fortran/mpif-ext.h.in"))
    write(folder / "modules.f90", fill(BINDINGS / "fortran/modules.f90.in", **parts))
    exported = [each for part in in_fortran for each in fortran_binding.exported_variants(part)]
    write(folder / "spellings.c", fortran_names.other_spellings(exported, abi))

    sources = {
        folder / "predefined.c": constants.abi_tables(families, abi),
        folder / "module_symbols.c": module_symbols.source(families, abi),
    }
    for chapter in in_fortran:
        sources[folder / f"fortran/{chapter.name}.c"] = fortran_binding.chapter_source(chapter, abi)
    write_sources(folder, sources)


def write_sources(folder: Path, sources: dict[Path, Iterator[str]]) -> None:
    for path, lines in sources.items():
        write(path, lines)
    write(folder / "sources.txt", map(str, sources))


def rows_in_c(chapters: list[Chapter]) -> list[Function]:
    return [each for chapter in chapters for each in chapter.functions if each.is_in_c]


def write_common(folder: Path, families: list[Family], chapters: list[Chapter]) -> None:
    write(folder / "standard.h", constants.core_header(families))
    write(folder / "missing_functions.h", missing_list(rows_in_c(chapters)))
    sources = {
        folder / f"c/{chapter.name}.c": c_binding.chapter_source(chapter)
        for chapter in chapters
        if rows_in_c([chapter])
    }
    write_sources(folder, sources)


def main() -> None:
    build = Path(sys.argv[1])
    families = constants.read_constants(BINDINGS / "constants.txt")
    try:
        chapters = [read_chapter(path) for path in sorted((BINDINGS / "table").glob("*.txt"))]
    except TableError as error:
        sys.exit(str(error))
    write_common(build / "generated", families, chapters)
    for abi in constants.ABIS:
        write_abi(build, families, chapters, abi)


if __name__ == "__main__":
    main()
