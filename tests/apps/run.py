#!/usr/bin/env python3
"""Run the packaged programs of programs.toml, unmodified, on an installed copy of Weft.

Each run is checked for its result, for its rank count, and for Weft being the only MPI library
that was loaded. Packages come from Debian, and from conda-forge by micromamba, on first use.
"""

import argparse
import os
import re
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import tomllib
from dataclasses import dataclass, field
from pathlib import Path

HERE = Path(__file__).resolve().parent
SCRIPTS = HERE.parents[1] / "scripts"
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "weft-apps"
MPI_LIBRARY = re.compile(r"calling init: (\S*/lib(?:mpi|mpich|mpifort|mpichfort|mpi_\w+)\.so\S*)")


class WrongRun(Exception):
    pass


@dataclass
class Program:
    name: str
    command: str
    counted: str
    expect: list[str]
    own: str = ""
    debian: list[str] = field(default_factory=list)
    conda: list[str] = field(default_factory=list)
    prepare: str = "true"
    variables: dict[str, str] = field(default_factory=dict)
    ranks: list[int] = field(default_factory=lambda: [2])
    read: list[str] = field(default_factory=list)

    @property
    def conda_prefix(self) -> Path:
        return CACHE / self.conda[0].partition("=")[0]


def install(program: Program) -> None:
    subprocess.run([SCRIPTS / "need", "iproute2", *program.debian], check=True)
    if program.conda and not (program.conda_prefix / "bin").exists():
        if not shutil.which("micromamba"):
            raise WrongRun("it comes from conda-forge: install micromamba")
        create = ["micromamba", "create", "-qy", "-p", str(program.conda_prefix)]
        subprocess.run([*create, "-c", "conda-forge", *program.conda], check=True)


def environment(program: Program, ranks: int) -> dict[str, str]:
    variables = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "RANKS": str(ranks)}
    if program.conda:
        variables["CONDA"] = str(program.conda_prefix)
        variables["PATH"] = f"{program.conda_prefix}/bin:{os.environ['PATH']}"
    return os.environ | variables | program.variables


def check_libraries(folder: Path, prefix: Path, ranks: int) -> None:
    """Reads the logs that LD_DEBUG made, one for each process."""
    loaded = [MPI_LIBRARY.findall(log.read_text()) for log in folder.glob("loader.*")]
    foreign = {path for paths in loaded for path in paths if not path.startswith(f"{prefix}/")}
    if foreign:
        raise WrongRun(f"it loaded {', '.join(sorted(foreign))}")
    if sum(map(bool, loaded)) < ranks:
        raise WrongRun(f"fewer than {ranks} processes loaded Weft")


def run(program: Program, ranks: int, launcher: str, limit: int, weft: Path | None = None) -> float:
    """Gives the seconds that a right run took. With `weft`, checks that it was what ran."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        shutil.copytree(HERE, folder, dirs_exist_ok=True)
        variables = environment(program, ranks) | {"WEFT": str(weft)}

        def shell(command: str) -> str:
            done = subprocess.run(
                [SCRIPTS / "loopback-only", "sh", "-c", command],
                cwd=folder,
                env=variables,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                errors="replace",
            )
            if done.returncode:
                raise WrongRun(f"status {done.returncode} from {command}\n{done.stdout[-1500:]}")
            return done.stdout

        shell(program.prepare)
        tracing = f"env LD_DEBUG=libs LD_DEBUG_OUTPUT={folder}/loader" if weft else ""
        started = time.perf_counter()
        output = shell(f"{tracing} timeout -k 2 {limit} {launcher} -n {ranks} {program.command}")
        seconds = time.perf_counter() - started
        output += "".join(path.read_text() for name in program.read for path in folder.glob(name))
        for pattern in [program.counted.replace("RANKS", str(ranks)), *program.expect]:
            if not re.search(pattern, output):
                raise WrongRun(f"the output lacks {pattern!r}\n{output[-1500:]}")
        if "every rank is waiting" in output:
            raise WrongRun(f"it was taken for a deadlock\n{output[-1500:]}")
        if weft:
            check_libraries(folder, weft, ranks)
        return seconds


def compare(program: Program, ranks: int, launchers: list[str], options: argparse.Namespace) -> str:
    rounds = [
        [run(program, ranks, launcher, options.seconds) for launcher in launchers]
        for _ in range(options.time)
    ]
    weft, own = (statistics.median(times[side] for times in rounds) for side in (0, 1))
    return f"Weft {weft:.2f} s, its own MPI {own:.2f} s, ratio {own / weft:.2f}"


def passes(
    program: Program, ranks: int, own: str | None, weft: Path, options: argparse.Namespace
) -> bool:
    print(f"{program.name} on {ranks} ranks: ", end="", flush=True)
    launcher = shlex.quote(f"{weft}/bin/mpiexec")
    try:
        install(program)
        if options.time and own:
            print(compare(program, ranks, [launcher, own], options))
        else:
            print(f"right in {run(program, ranks, launcher, options.seconds, weft):.1f} s")
    except (WrongRun, subprocess.CalledProcessError) as fault:
        print(f"FAILED: {fault}")
        return False
    return True


def main() -> None:
    table = tomllib.loads((HERE / "programs.toml").read_text())
    programs = {name: Program(name, **fields) for name, fields in table["programs"].items()}
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("build", type=Path, help="Weft's build folder")
    add("--only", nargs="+", choices=programs, default=list(programs))
    add("--ranks", type=int, help="only the runs of this size")
    add("--seconds", type=int, default=300, help="time limit for each run")
    add("--time", type=int, metavar="ROUNDS", help="time each on Weft and on its own MPI instead")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as prefix:
        install_weft = ["cmake", "--install", options.build, "--prefix", prefix]
        subprocess.run(install_weft, check=True, stdout=subprocess.DEVNULL)
        results = [
            passes(program, ranks, table["launchers"].get(program.own), Path(prefix), options)
            for program in map(programs.__getitem__, options.only)
            for ranks in program.ranks
            if options.ranks in (None, ranks)
        ]
    print(f"{sum(results)} passed, {results.count(False)} failed")
    sys.exit(not results or not all(results))


if __name__ == "__main__":
    main()
