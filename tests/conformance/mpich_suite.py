#!/usr/bin/env python3
"""Run the tests of MPICH 4.0.2's own suite on Weft, and print the failures.

    mpich_suite.py                          everything
    mpich_suite.py pt2pt errors/pt2pt f08   folders, as built with Debian's MPICH
    mpich_suite.py rebuilt/f90              a Fortran folder, as built with Weft's wrappers
    mpich_suite.py 'coll/allred*' -v        single tests, with their commands and whole output
    mpich_suite.py coll --slice 2/5         the second fifth of a folder

The suite comes from Debian's source package, and each part is built on first use (2 to 3 minutes;
needs libmpich-dev). What is built against libmpich.so.12 runs on MPICH and on Weft alike.
Left out: entries that the suite marks as expected failures or in need of special handling, C
programs that a strict-MPI build omits, and all but the first variant of each generated-datatype
test. Tests in excused.txt are counted as skipped. Every job has loopback as its only network.
"""

import argparse
import hashlib
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
CACHE = Path(os.environ.get("MPICH_SUITE_CACHE", Path.home() / ".cache/mpich-suite"))
SUITE = CACHE / "mpich-4.0.2/test/mpi"
AREAS = (
    "attr coll comm datatype errhan errors group info init io mpi_t part pt2pt rma spawn threads "
    "topo"
)
FORTRAN_AREAS = "f77 f90 f08"
ARCHIVE = "mpich_4.0.2.orig.tar.xz"
# The too_many_ tests expect MPICH's limit on communicators.
SPECIAL = re.compile(r"\b(xfail|mpiexecarg|resultTest|mem)=|^too_many_")
LOOPBACK_ONLY = str(ROOT / "scripts/loopback-only")


@dataclass
class Part:
    """A copy of the suite, of which some areas are built with one MPI's wrappers."""

    root: Path
    areas: list[str]
    prefix: str = ""  # of its tests' names
    weft: Path | None = None  # the tree whose wrappers build it, in place of MPICH's

    @property
    def is_fortran(self) -> bool:
        return self.root != SUITE

    def may_hold(self, pattern: str) -> bool:
        names = [f"{self.prefix}{area}".split("/") for area in self.areas]
        return any(all(map(fnmatchcase, name, pattern.split("/"))) for name in names)

    def wrapper(self, name: str) -> str:
        return str(self.weft / "bin" / name) if self.weft else f"{name}.mpich"

    def stamp(self) -> str:
        """It is built again when this changes."""
        if not self.weft:
            return ""
        headers = sorted(path for path in (self.weft / "include").iterdir() if path.is_file())
        return hashlib.sha256(b"".join(map(Path.read_bytes, headers))).hexdigest()


@dataclass
class Test:
    part: Part
    folder: Path
    words: list[str]  # the program, its ranks, and options, as in the suite's lists

    @property
    def name(self) -> str:
        return f"{self.part.prefix}{(self.folder / self.words[0]).relative_to(self.part.root)}"

    def __str__(self) -> str:
        return " ".join([self.name, *self.words[1:]])

    def option(self, key: str) -> list[str]:
        return [word.partition("=")[2] for word in self.words[2:] if word.startswith(f"{key}=")]

    def is_among(self, patterns: list[str]) -> bool:
        return any(fnmatchcase(self.name, p) or fnmatchcase(self.name, f"{p}/*") for p in patterns)


def download() -> None:
    """Ask the system's own Debian mirror for sources, without touching the system's lists."""
    for folder in ("sources", "lists/partial"):
        (CACHE / folder).mkdir(parents=True, exist_ok=True)
    for listing in [Path("/etc/apt/sources.list"), *Path("/etc/apt/sources.list.d").glob("*")]:
        if listing.is_file():
            text = re.sub(r"(?m)^(Types: *|)deb(?=\s)", r"\1deb-src", listing.read_text())
            (CACHE / "sources" / listing.name).write_text(text)
    apt = [
        "apt-get",
        "-qq",
        "-oDir::Etc::SourceList=/dev/null",
        f"-oDir::Etc::SourceParts={CACHE}/sources",
        f"-oDir::State::Lists={CACHE}/lists",
        f"-oDir::Cache={CACHE}",
    ]
    for step in (
        [*apt, "update"],
        [*apt, "source", "--download-only", "mpich"],
        ["tar", "--no-same-owner", "-xf", ARCHIVE],
    ):
        subprocess.run(step, cwd=CACHE, check=True)


def build_c() -> None:
    configure = (
        "./configure CC=mpicc.mpich MPICC=mpicc.mpich 'CFLAGS=-O1 -w' --enable-strictmpi "
        "--enable-threads=multiple --disable-fortran --disable-cxx --disable-perftest "
        "--disable-ft-tests"
    )
    for step in (shlex.split(configure), ["make", f"-j{os.cpu_count()}"]):
        subprocess.run(step, cwd=SUITE, check=True, stdout=subprocess.DEVNULL)


def build_fortran(part: Part) -> None:
    """A program that does not compile fails later, as a test."""
    shutil.rmtree(part.root, ignore_errors=True)
    part.root.mkdir()
    unpack = ["tar", "--no-same-owner", "--strip-components=3", "-xf", str(CACHE / ARCHIVE)]
    subprocess.run([*unpack, str(SUITE.relative_to(CACHE))], cwd=part.root, check=True)
    script = part.root / "configure"  # which enables mpi_f08 only inside MPICH's own build
    condition = '"$enable_f08" = "yes"'
    script.write_text(
        script.read_text().replace(f'{condition} -a "$FROM_MPICH" = "yes"', condition)
    )
    configure = ["./configure", "--enable-strictmpi", "--disable-cxx", "--disable-perftest"]
    configure += ["--disable-ft-tests", "--disable-static", "--disable-dependency-tracking"]
    configure += ["--disable-maintainer-mode", "--enable-fortran=all"]
    for name, wrapper in (("CC", "mpicc"), ("F77", "mpif77"), ("FC", "mpifort")):
        configure += [f"{prefix}{name}={part.wrapper(wrapper)}" for prefix in ("", "MPI")]
    configure += [f"{name}FLAGS=-O0 -w" for name in ("C", "F", "FC")]
    with (part.root / "build.log").open("w") as log:
        subprocess.run([LOOPBACK_ONLY, *configure], cwd=part.root, check=True, stdout=log)
        for area in ("util", *part.areas):
            make = ["make", "-k", f"-j{os.cpu_count()}", "-C", area]
            subprocess.run(make, cwd=part.root, check=False, stdout=log, stderr=log)
            for test in tests_in(part, part.root / area):
                if not (test.folder / test.words[0]).exists():  # some are made only on request
                    make = ["make", test.words[0]]
                    subprocess.run(make, cwd=test.folder, check=False, stdout=log, stderr=log)


def build(part: Part) -> None:
    if not SUITE.exists():
        download()
    stamp = part.root / "built"
    if stamp.exists() and stamp.read_text() == part.stamp():
        return
    if part.is_fortran:
        build_fortran(part)
    else:
        build_c()
    stamp.write_text(part.stamp())


def name_library(launcher: list[str]) -> None:
    """Print which library these binaries get, and stop unless the launcher makes one job."""
    probe = CACHE / "probe"
    if not probe.exists():
        subprocess.run(["mpicc.mpich", HERE / "probe.c", "-o", probe], check=True)
    command = [LOOPBACK_ONLY, "timeout", "30", *launcher, "-n", "2", str(probe)]
    done = subprocess.run(command, text=True, stdout=subprocess.PIPE, check=False)
    if done.returncode:
        sys.exit(f"{shlex.join(launcher)} cannot run a job of 2 ranks built with mpicc.mpich")
    print("library:", done.stdout.splitlines()[0], flush=True)


def tests_in(part: Part, folder: Path) -> Iterator[Test]:
    seen = set()
    for listing in (folder / "testlist", folder / "testlist.dtp"):
        for line in dict.fromkeys(listing.read_text().splitlines()) if listing.exists() else []:
            words = line.partition("#")[0].split()
            if not words or SPECIAL.search(line) or (listing.suffix and words[0] in seen):
                continue
            seen.add(words[0])
            if (folder / words[0]).is_dir():
                yield from tests_in(part, folder / words[0])
            elif part.is_fortran or (folder / words[0]).exists():
                yield Test(part, folder, words)


def excused_patterns() -> list[str]:
    lines = (HERE / "excused.txt").read_text().splitlines()
    return [line.split()[0] for line in lines if line.strip() and not line.startswith("#")]


def passes(test: Test, options: argparse.Namespace) -> bool:
    if not (test.folder / test.words[0]).exists():
        print(f"{test}: did not compile; see {test.part.root}/build.log")
        return False
    seconds = options.seconds or max([180, *map(int, test.option("timeLimit"))])
    job = ["env", *test.option("env"), *options.launcher, "-n", test.words[1]]
    job += [f"./{test.words[0]}", *test.option("arg")]
    started = time.monotonic()
    done = subprocess.run(
        [LOOPBACK_ONLY, "timeout", "-k", "2", str(seconds), *job],
        cwd=test.folder,
        text=True,
        errors="replace",
        stdin=subprocess.DEVNULL,
        capture_output=True,
        check=False,
    )
    elapsed = time.monotonic() - started
    false_alarm = "every rank is waiting" in done.stderr
    passed = done.returncode == 0 and "no errors" in done.stdout.lower() and not false_alarm
    said = done.stdout + done.stderr
    if options.verbose:
        print(f"cd {test.folder} && {shlex.join(job)}\n{said}", end="")
        print(f"{'passed' if passed else 'FAILED'} in {elapsed:.1f} s, status {done.returncode}")
    elif not passed:
        print(f"{test}: status {done.returncode}: {' '.join(said.split())[:200]}")
    elif elapsed > options.slow:
        print(f"{test}: passed, but took {elapsed:.0f} s")
    sys.stdout.flush()
    return passed


def parse_slice(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d+)/(\d+)", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise argparse.ArgumentTypeError(f"{text!r} is not K/N with K from 1 to N")
    return int(match[1]), int(match[2])


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("patterns", nargs="*", metavar="NAME", help="a folder or test; may hold * and ?")
    add("--launcher", type=shlex.split, help="with any flags (default: build/bin/mpiexec)")
    add("--slice", type=parse_slice, default=(1, 1), metavar="K/N", help="the Kth of N parts")
    add("--seconds", type=int, help="time for each test (default: what it asks for, or 180)")
    add("--slow", type=float, default=10, help="name tests that take more seconds than this")
    add("--excused", action="store_true", help="run the excused tests too")
    add("--list", action="store_true", help="only list the tests")
    add("-v", "--verbose", action="store_true", help="print each command and all its output")
    options = parser.parse_args()
    program, *flags = options.launcher or [str(ROOT / "build/bin/mpiexec")]
    options.launcher = [str(Path(program).absolute()) if "/" in program else program, *flags]
    return options


def choose(options: argparse.Namespace) -> list[Test]:
    weft = Path(options.launcher[0]).parent.parent
    parts = [
        Part(SUITE, AREAS.split()),
        Part(CACHE / "fortran", FORTRAN_AREAS.split()),
    ]
    if (weft / "bin/weft-info").exists():
        parts.append(Part(CACHE / "fortran-rebuilt", FORTRAN_AREAS.split(), "rebuilt/", weft))
    patterns = [pattern.rstrip("/") for pattern in options.patterns] or ["*"]
    tests: list[Test] = []
    for part in parts:
        if any(map(part.may_hold, patterns)):
            build(part)
            tests += [test for area in part.areas for test in tests_in(part, part.root / area)]
    for pattern in patterns:
        if not any(test.is_among([pattern]) for test in tests):
            sys.exit(f"no test matches {pattern!r}; --list shows them all")
    tests = [test for test in tests if test.is_among(patterns)]
    nth, slices = options.slice
    return tests[len(tests) * (nth - 1) // slices : len(tests) * nth // slices]


def main() -> None:
    options = parse_options()
    chosen = choose(options)
    if options.list:
        print(*chosen, sep="\n")
        return
    name_library(options.launcher)
    excused = [] if options.excused else excused_patterns()
    results = [passes(test, options) for test in chosen if not test.is_among(excused)]
    skipped = len(chosen) - len(results)
    print(f"{sum(results)} passed, {results.count(False)} failed, {skipped} skipped")
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
