#!/usr/bin/env python3
"""Run the benchmarks on Weft and on its peers in turn, and print the medians side by side.

Figures are microseconds an operation unless the case names a unit. "bare" is bare.c. The last
column is the best peer's figure divided by Weft's: above 1, Weft is ahead. A + marks a peer that
is given settings for one host instead of its defaults. It needs Debian's libmpich-dev and iproute2,
and installs the other peers from conda-forge, with micromamba, on first use. Every job runs with
loopback as its only network. Cores shared with other work spoil the figures.
"""

import argparse
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from pathlib import Path

HERE = Path(__file__).resolve().parent
PEERS = Path(os.environ.get("YARDSTICK_PEERS", Path.home() / ".cache/yardstick-peers"))
PACKAGES = {"ompi": "openmpi=5.0", "mpich": "mpich=5.0", "impi": "impi_rt"}
LOOPBACK_ONLY = str(HERE.parent / "scripts/loopback-only")

Command = tuple[str, ...]
Settings = dict[str, str]
Figures = dict[str, float]
Samples = dict[str, list[float]]  # of one case, by library


@dataclass
class Job:
    name: str
    source: Path
    ranks: int
    over_tcp: bool
    without_peers: bool


@dataclass
class Library:
    name: str
    launcher: Command
    compiler: Command
    settings: Settings
    tcp_settings: Settings


def find_jobs() -> dict[str, Job]:
    sources = sorted(HERE.glob("*.c"), key=lambda path: (path.stem != "yardstick", path))
    return {
        name: Job(name, source, int(ranks), flag == "tcp", flag == "alone")
        for source in sources
        for name, ranks, flag in re.findall(
            r"(?m)^// job: (\w+) (\d+) ?(tcp|alone)?$", source.read_text()
        )
    }


def install_peers() -> None:
    for name, package in PACKAGES.items():
        if (PEERS / name / "bin/mpiexec").exists():
            continue
        if not shutil.which("micromamba"):
            sys.exit(
                "the peers come from conda-forge: install micromamba, or give an empty --peers"
            )
        create = ["micromamba", "create", "-qy", "-p", str(PEERS / name), "-c", "conda-forge"]
        subprocess.run([*create, package], check=True, stdout=sys.stderr)


def compiler_for(package: str) -> Command:
    prefix = PEERS / package
    run_path = f"-Wl,--enable-new-dtags,-rpath,{prefix}/lib"
    return ("gcc", f"-I{prefix}/include", f"-L{prefix}/lib", "-lmpi", run_path)


def peers() -> list[Library]:
    ompi, mpich, impi = (PEERS / name for name in PACKAGES)
    ompi_run = (f"{ompi}/bin/mpiexec", "--allow-run-as-root", "--oversubscribe")
    ompi_tcp = {
        "OMPI_MCA_pml": "ob1",
        "OMPI_MCA_btl": "self,tcp",
        "OMPI_MCA_btl_tcp_if_include": "lo",
    }
    ompi_tuned = {
        "OMPI_MCA_pml": "ob1",
        "OMPI_MCA_btl": "self,sm",
        "OMPI_MCA_osc": "sm",
        "OMPI_MCA_mtl": "^ofi",
        "OMPI_MCA_coll": "^ucc,han",
    }
    debian_run = ("mpiexec.mpich", "-bind-to", "core")
    mpich_tcp = {"MPIR_CVAR_NOLOCAL": "1", "UCX_TLS": "tcp,self"}
    intel = {
        "I_MPI_ROOT": str(impi),
        "LD_LIBRARY_PATH": f"{impi}/lib",
        "FI_PROVIDER_PATH": f"{impi}/lib",
        "I_MPI_FABRICS": "shm",
    }
    intel_tcp = {"I_MPI_FABRICS": "ofi", "FI_PROVIDER": "tcp"}
    return [
        Library("ompi5", ompi_run, compiler_for("ompi"), {}, ompi_tcp),
        Library("ompi5+", ompi_run, compiler_for("ompi"), ompi_tuned, ompi_tcp),
        Library("mpich5", (f"{mpich}/bin/mpiexec",), compiler_for("mpich"), {}, mpich_tcp),
        Library("mpich4+", debian_run, ("mpicc.mpich", "-w"), {}, mpich_tcp),
        Library("intel+", (f"{impi}/bin/mpiexec.hydra",), compiler_for("mpich"), intel, intel_tcp),
    ]


def weft(prefix: Path, abi: str) -> Library:
    """For a foreign ABI, it runs the very program that was built for that peer."""
    compiler = (f"{prefix}/bin/mpicc",) if abi == "standard" else compiler_for(abi)
    return Library("weft", (f"{prefix}/bin/mpiexec",), compiler, {}, {"WEFT_TRANSPORTS": "tcp"})


@cache
def program(compiler: Command, source: Path, scratch: str) -> str:
    target = f"{tempfile.mkdtemp(dir=scratch)}/{source.stem}"
    name, *flags = compiler
    subprocess.run([name, "-O2", source, "-o", target, *flags], check=True)
    return target


def run_with(settings: Settings, command: list[str]) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        ["timeout", "-k", "2", "90", *command],
        text=True,
        env=os.environ | settings,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        check=False,
    )


def figures(name: str, command: list[str], settings: Settings) -> Figures | None:
    """The figures that a command printed, or None where it failed."""
    done = run_with(settings, command)
    if done.returncode:
        said = done.stderr.strip()[-300:]
        print(f"{name} failed with {done.returncode}: {said}", file=sys.stderr)
        return None
    rows = (line.split() for line in done.stdout.splitlines())
    return {row[0]: float(row[1]) for row in rows if len(row) == 2 and row[1][0].isdigit()}


def run_job(library: Library, job: Job, scratch: str) -> Figures:
    if job.without_peers and library.name != "weft":
        return {}
    settings = library.settings | (library.tcp_settings if job.over_tcp else {})
    if job.name.startswith("patterns"):
        settings.pop("OMPI_MCA_osc", None)  # its sm windows cannot be made on ordinary memory
    built = program(library.compiler, job.source, scratch)
    command = [*library.launcher, "-n", str(job.ranks), built, job.name]
    started = time.perf_counter()
    printed = figures(f"{library.name} {job.name}", command, settings)
    if printed is None and library.name == "weft":
        sys.exit(f"weft failed in {job.name}")
    if printed is not None and job.name.startswith("start"):
        return {f"{job.name}_ms": (time.perf_counter() - started) * 1e3}
    return printed or {}


def report_case(case: str, samples: Samples, columns: list[str]) -> list[float]:
    """Prints a row, and gives the ratio to the best peer if there is one."""
    median = {name: statistics.median(values) for name, values in samples.items()}
    if "weft" in columns and "weft" not in median:
        sys.exit(f"weft gave no figure for {case}")
    rivals = [value for name, value in median.items() if name not in ("weft", "bare")]
    ratio = [min(rivals) / median["weft"]] if rivals and median.get("weft") else []
    row = "".join(f"{median[c]:11.5g}" if c in median else f"{'-':>11}" for c in columns)
    print(f"{case:26}{row}" + "".join(f"{value:11.2f}" for value in ratio))
    return ratio


def summarize(title: str, ratios: list[float]) -> None:
    if ratios:
        print(f"{title}geomean {statistics.geometric_mean(ratios):.2f} worst {min(ratios):.2f}")


def report(results: dict[str, dict[str, Samples]], bare: Samples, columns: list[str]) -> None:
    print(f"{'case':26}" + "".join(f"{column:>11}" for column in [*columns, "ahead"]))
    ratios: dict[str, list[float]] = defaultdict(list)
    for job, cases in results.items():
        for case, samples in cases.items():
            floor = {"bare": bare[case]} if case in bare else {}
            ratios[job] += report_case(case, samples | floor, columns)
    for job, values in ratios.items() if len(ratios) > 1 else []:
        summarize(f"{job}: ", values)
    summarize("", [value for values in ratios.values() for value in values])


def compare(libraries: list[Library], jobs: list[Job], rounds: int, scratch: str) -> None:
    results: dict[str, dict[str, Samples]] = {job.name: {} for job in jobs}
    bare: Samples = defaultdict(list)
    for _ in range(rounds):
        for job in jobs:
            for library in libraries:
                for case, value in run_job(library, job, scratch).items():
                    results[job.name].setdefault(case, defaultdict(list))[library.name] += [value]
        if results.keys() & {"pair", "network"}:
            floors = figures(
                "bare", [program(("gcc", "-D_GNU_SOURCE"), HERE / "bare.c", scratch)], {}
            )
            for case, value in (floors or {}).items():
                bare[case].append(value)
    report(results, bare, ["bare", *(library.name for library in libraries)])


def main() -> None:
    jobs = find_jobs()
    names = [library.name for library in peers()]
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("prefix", nargs="?", type=Path, help="folder with Weft's bin/; omit for peers only")
    add("--jobs", nargs="+", choices=jobs, default=list(jobs))
    add("--peers", nargs="*", choices=names, default=names, help="none runs Weft alone")
    add("--rounds", type=int, default=5)
    add("--abi", choices=["standard", "mpich", "ompi"], default="standard")
    options = parser.parse_args()
    if not os.environ.get("YARDSTICK_ISOLATED"):
        if options.peers or options.abi != "standard":
            install_peers()
        isolated = os.environ | {"YARDSTICK_ISOLATED": "1"}
        os.execve(LOOPBACK_ONLY, [LOOPBACK_ONLY, sys.executable, *sys.argv], isolated)
    libraries = [library for library in peers() if library.name in options.peers]
    if options.prefix:
        libraries.append(weft(options.prefix.resolve(), options.abi))
    with tempfile.TemporaryDirectory() as scratch:
        compare(libraries, [jobs[name] for name in options.jobs], options.rounds, scratch)


if __name__ == "__main__":
    main()
