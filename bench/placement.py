#!/usr/bin/env python3
"""Compare Weft with its peers only while the two cores are equally far apart.

A virtual machine's host may move them at any time. So each case has a cache line's hand-over timed
before and after it, and is put in the class of both times, or dropped. A case is shown if every
library has a figure in that class. The libraries take turns at going first.
"""

import argparse
import tempfile
from bisect import bisect
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from compare import (
    LOOPBACK_ONLY,
    Job,
    Library,
    Samples,
    find_jobs,
    install_peers,
    peers,
    report,
    run_job,
    weft,
)

Classes = dict[int, dict[str, Samples]]  # by class and case


def sample(library: Library, job: Job, bounds: list[int], classes: Classes, scratch: str) -> None:
    with tempfile.NamedTemporaryFile() as file:
        placed = replace(
            library,
            launcher=(LOOPBACK_ONLY, *library.launcher),
            settings=library.settings | {"PLACEMENT_FILE": file.name},
        )
        printed = run_job(placed, job, scratch)
    for case, value in printed.items():
        probes = [printed.get(f"{case}.{when}", 0) for when in ("before", "after")]
        first, last = (bisect(bounds, probe) for probe in probes)
        if all(probes) and first == last:
            samples = classes[first].setdefault(case, defaultdict(list))
            samples[library.name].append(value)
            if case == "pingpong_8B" and library.name == "weft":
                samples["bare"].append(sum(probes) / 2000)


def main() -> None:
    jobs = {name: job for name, job in find_jobs().items() if job.ranks == 2}
    names = [library.name for library in peers()]
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("prefix", type=Path, help="folder with Weft's bin/")
    add("--jobs", nargs="+", choices=jobs, default=["pair", "windows", "threads"])
    add("--peers", nargs="+", choices=names, default=["ompi5+", "mpich4+", "intel+"])
    add("--rounds", type=int, default=12)
    add("--bounds", nargs="+", type=int, default=[50, 190], help="between the classes, in ns")
    options = parser.parse_args()
    install_peers()
    bounds = sorted(options.bounds)
    libraries = [library for library in peers() if library.name in options.peers]
    libraries.append(weft(options.prefix.resolve(), "standard"))
    columns = [library.name for library in libraries]
    classes: Classes = defaultdict(dict)
    with tempfile.TemporaryDirectory() as scratch:
        for _ in range(options.rounds):
            for job in options.jobs:
                for library in libraries:
                    sample(library, jobs[job], bounds, classes, scratch)
            libraries.append(libraries.pop(0))
    for number, cases in sorted(classes.items()):
        whole = {case: each for case, each in cases.items() if each.keys() >= set(columns)}
        if whole:
            print(f"\nA hand-over takes {[0, *bounds][number]} ns or more")
            report({"": whole}, {}, ["bare", *columns])


if __name__ == "__main__":
    main()
