#!/usr/bin/env python3
"""Sweep Intel's IMB-MPI1 over message sizes on Weft, Intel MPI and Debian's MPICH.

Prints microseconds at each size, which go up in half powers of two, with the best peer's figure
divided by Weft's. Each figure is the best of the rounds, so that on a host that moves its cores
about, all libraries are seen with them at their nearest. --plot draws ping-pong's latency and
bandwidth, with gnuplot.
"""

import argparse
import re
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from compare import LOOPBACK_ONLY, PEERS, Library, install_peers, peers, run_with, weft

SIZES = sorted({round(2 ** (half / 2)) for half in range(4, 47)})
TITLES = {"weft": "Weft", "intel+": "Intel MPI", "mpich4+": "MPICH 4"}
# Microseconds by benchmark, size and library.
Times = dict[str, dict[int, dict[str, list[float]]]]

PLOT = """
set terminal svg size 900,360 font 'sans,13' background 'white'
set output
set multiplot layout 1,2
set logscale x 2
set xtics 16 format '%.0b %BB'
set key top left Left reverse
set grid
set style data lines
set logscale y
set title 'Ping-pong latency (µs)'
plot [4:65536] for [n=2:4] $times using 1:n linewidth 2 title columnheader(n)
unset logscale y
set title 'Ping-pong bandwidth (GB/s)'
plot [1024:] for [n=2:4] $times using 1:($1/column(n)/1000) linewidth 2 title columnheader(n)
unset multiplot
"""


def libraries(prefix: Path) -> list[Library]:
    """The program names Intel's library, so MPICH's has to be loaded ahead of it."""
    by_name = {library.name: library for library in peers()}
    mpich = by_name["mpich4+"]
    preloaded = (*mpich.launcher, "-genv", "LD_PRELOAD", "libmpich.so.12")
    return [weft(prefix, "mpich"), by_name["intel+"], replace(mpich, launcher=preloaded)]


def measure(library: Library, benchmarks: list[str], sizes: str, times: Times) -> None:
    program = [str(PEERS / "impi/bin/IMB-MPI1"), "-msglen", sizes, "-iter", "2000,100", *benchmarks]
    done = run_with(library.settings, [LOOPBACK_ONLY, *library.launcher, "-n", "2", *program])
    if done.returncode:
        sys.exit(f"{library.name} failed with {done.returncode}: {done.stderr.strip()[-300:]}")
    for table in done.stdout.split("# Benchmarking ")[1:]:
        column = 4 if "t_avg" in table else 2
        for row in map(str.split, re.findall(r"(?m)^ +\d+ +\d+ .*", table)):
            by_size = times.setdefault(table.split()[0], {})
            by_size.setdefault(int(row[0]), defaultdict(list))[library.name] += [float(row[column])]


def fastest(by_library: dict[str, list[float]]) -> list[float]:
    return [min(by_library[name]) for name in TITLES]


def report(times: Times) -> None:
    for benchmark, by_size in times.items():
        print(f"\n{benchmark:12}" + "".join(f"{name:>10}" for name in [*TITLES, "ahead"]))
        ratios = []
        for size, by_library in by_size.items():
            own, *rivals = row = fastest(by_library)
            ratios.append(min(rivals) / own)
            print(f"{size:12}" + "".join(f"{value:10.2f}" for value in [*row, ratios[-1]]))
        print(f"geomean {statistics.geometric_mean(ratios):.2f} worst {min(ratios):.2f}")


def plot(by_size: dict[int, dict[str, list[float]]], target: Path) -> None:
    rows = [" ".join(f'"{title}"' for title in ["bytes", *TITLES.values()])]
    rows += [" ".join(map(str, [size, *fastest(each)])) for size, each in by_size.items()]
    script = "\n".join(["$times << END", *rows, "END", PLOT])
    target.write_bytes(subprocess.check_output(["gnuplot"], input=script.encode()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=Path, help="folder with Weft's bin/")
    parser.add_argument("--benchmarks", nargs="+", default=[], help="IMB's, besides PingPong")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--plot", type=Path, metavar="FILE.svg")
    options = parser.parse_args()
    install_peers()
    times: Times = {}
    with tempfile.NamedTemporaryFile("w") as sizes:
        print(*SIZES, sep="\n", file=sizes, flush=True)
        for _ in range(options.rounds):
            for library in libraries(options.prefix.resolve()):
                measure(library, ["PingPong", *options.benchmarks], sizes.name, times)
    report(times)
    if options.plot:
        plot(times["PingPong"], options.plot)


if __name__ == "__main__":
    main()
