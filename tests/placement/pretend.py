"""Runs a launcher on pretend hosts with a pretend topology, and tells where its ranks went."""

import itertools
import os
import re
import shlex
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
FILES = HERE / "files"
MAPS = HERE / "maps.txt"
BUILD = Path(os.environ.get("BUILD", HERE.parents[1] / "build")).resolve()
AFFINITY = BUILD / "tests/placement/pretend_affinity.so"

# In hwloc's synthetic form. Linux numbers every core's first thread, and then the second ones.
TOPOLOGIES = {
    "two-sockets": "pack:2 [numa] l3:1 l2:8 l1:1 core:1 pu:2(indexes=2*16:1*2)",
    "many-caches": "pack:2 group:2 [numa] l3:4 l2:4 l1:1 core:1 pu:1",
    "memory-only-nodes": "[numa] pack:2 [numa] [numa] l3:1 l2:4 l1:1 core:1 pu:2(indexes=2*8:1*2)",
    "huge": "pack:4 [numa] l3:4 l2:40 l1:1 core:1 pu:2(indexes=2*640:1*2)",
}

# PRRTE's daemons use no loopback. The link leads nowhere.
ALONE = """ip link set lo up && hostname localhost && ip link add near type veth peer name far &&
    ip address add 192.0.2.1/24 dev near && ip link set near up && ip link set far up && exec "$@"
"""
LAUNCHERS_OWN = re.compile("(OMPI|PRTE|HYDRA|I_MPI|SLURM|PBS|LSB|FLUX|OMP|PMI|PMIX|WEFT)_|PE_HOST")


@dataclass
class Line:
    topology: str
    peer: str
    command: str
    map: str = ""
    difference: str = ""


def read_lines():
    lines, topology = [], ""
    for text in MAPS.read_text().splitlines():
        key, _, rest = text.strip().partition(" ")
        if key.startswith("["):
            topology = key.strip("[]")
        elif key == "=":
            lines[-1].map = rest
        elif key == "differs:":
            lines[-1].difference = rest
        elif key and key != "#":
            lines.append(Line(topology, key, rest.strip()))
    return lines


def split(command):
    """The variables that lead a command line, and its words, with a program if it names none."""
    words = shlex.split(command)
    leading = list(itertools.takewhile(re.compile(r"\w+=").match, words))
    words = words[len(leading) :]
    named = {"./where", "--app", "-configfile"} & set(words)
    return dict(word.split("=", 1) for word in leading), words if named else [*words, "./where"]


def ranges(numbers):
    groups = itertools.groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])
    runs = [[number for _, number in group] for _, group in groups]
    return ",".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs)


def place(host, processors):
    """Such as "0-3", or "h2:*" for an unbound rank on 127.0.0.2."""
    where = "" if host == "localhost" else host.replace("127.0.0.", "h") + ":"
    return where + (processors or "*")


def processor_count(topology):
    count = 1
    for number in re.findall(r"\w:(\d+)", re.sub(r"\(.*\)", "", topology)):
        count *= int(number)
    return count


def clean_environment():
    return {name: text for name, text in os.environ.items() if not LAUNCHERS_OWN.match(name)}


def has_namespaces():
    command = ["unshare", "-rnu", "sh", "-c", ALONE, "sh", "true"]
    return subprocess.run(command, capture_output=True, check=False).returncode == 0


def launch(launcher, topology, command, more=None, **options):
    """The finished process, with `ssh` for the lines that ssh was started with."""
    variables, words = split(command)
    topology = TOPOLOGIES.get(topology, topology)
    with tempfile.TemporaryDirectory() as folder:
        variables = {
            "PRETEND_MASKS": folder,
            "PRETEND_PROCESSORS": processor_count(topology),
            "HWLOC_SYNTHETIC": topology,
            "HWLOC_THISSYSTEM": 1,
            "LD_PRELOAD": AFFINITY,
            "ASAN_OPTIONS": "verify_asan_link_order=0",
            "TMPDIR": folder,
            "PATH": f"{FILES}:{os.environ['PATH']}",
            "HYDRA_LAUNCHER": "ssh",
            "HYDRA_LAUNCHER_EXEC": FILES / "ssh",
            "I_MPI_HYDRA_BOOTSTRAP": "ssh",
            "I_MPI_HYDRA_BOOTSTRAP_EXEC": FILES / "ssh",
            **(more or {}),
            **variables,
        }
        start = ["unshare", "-rnu", "sh", "-c", ALONE, "sh", "timeout", "-k", "2", "60", "env"]
        if "input" not in options:
            options["stdin"] = subprocess.DEVNULL
        result = subprocess.run(
            [*start, *(f"{name}={text}" for name, text in variables.items()), *launcher, *words],
            cwd=FILES,
            env=clean_environment(),
            capture_output=True,
            text=True,
            check=False,
            **options,
        )
        log = Path(folder, "ssh.log")
        result.ssh = log.read_text().splitlines() if log.exists() else []
    return result


def map_of(result):
    """What the ranks of ./where said, in their order."""
    rows = [line.split()[1:] for line in result.stdout.splitlines() if line.startswith("@ ")]
    rows.sort(key=lambda row: int(row[0]))
    return " ".join(place(host, ranges(map(int, numbers))) for _, host, *numbers in rows)


def preview(topology, command, more=None):
    """Runs mpiexec --dry-run. The finished process also has the `map` that it showed."""
    variables, words = split(command)
    pretend = {"HWLOC_SYNTHETIC": TOPOLOGIES.get(topology, topology)}
    result = subprocess.run(
        [BUILD / "bin/mpiexec", "--dry-run", *words],
        cwd=FILES,
        env=clean_environment() | pretend | (more or {}) | variables,
        capture_output=True,
        text=True,
        timeout=60,
        check=False,
    )
    rows = [line.split() for line in result.stdout.splitlines() if re.match(r" *\d", line)]
    result.map = " ".join(place(row[1], row[-1].replace("unbound", "")) for row in rows)
    return result
