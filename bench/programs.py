#!/usr/bin/env python3
"""Time Debian's builds of real programs on Open MPI, which they were built for, and on Weft.

Each input is small, like one rank's share of a strongly scaled run. Each figure comes from the
program's own timer, so start-up is left out. The last column is how far Weft is ahead.
"""

import argparse
import os
import re
import shutil
import statistics
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path

INPUTS = Path(__file__).resolve().parent / "inputs"
LOOPBACK_ONLY = Path(__file__).resolve().parents[1] / "scripts/loopback-only"
PETSC = "PYTHONPATH=$(echo /usr/lib/petscdir/petsc3*/*-real/lib/python3/dist-packages)"
LOOP, SECONDS = r"Loop time of (\S+) on 2 procs", r"seconds (\S+)"
HPCC = (
    "sed '11s/^2/1/' /usr/share/doc/hpcc/examples/_hpccinf.txt >hpccinf.txt && rm -f hpccoutf.txt"
)
# Shell commands, with $RUN for the launcher. Each case has the pattern of its time or _rate.
RUNS = {
    "$RUN lmp -in liquid.lammps -log none": {"lammps_liquid": LOOP},
    "$RUN lmp -in salt.lammps -log none": {"lammps_salt": LOOP},
    f"{PETSC} $RUN /usr/bin/python3 krylov.py jacobi": {"petsc_cg": SECONDS},
    f"{PETSC} $RUN /usr/bin/python3 krylov.py hypre": {"hypre_multigrid": SECONDS},
    "$RUN /usr/bin/python3 transpose.py": {"mpi4py_transform": SECONDS},
    f"{HPCC} && $RUN hpcc && grep -q Success=1 hpccoutf.txt && cat hpccoutf.txt": {
        "hpcc_random_access_rate": r"MPIRandomAccess_GUPs=(\S+)",
        "hpcc_transpose_rate": r"PTRANS_GBs=(\S+)",
        "hpcc_fft_rate": r"MPIFFT_Gflops=(\S+)",
    },
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=Path, help="folder with Weft's bin/")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    launchers = {
        "ompi4": "mpiexec.openmpi --allow-run-as-root",
        "weft": f"{options.prefix.resolve()}/bin/mpiexec",
    }
    samples: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(INPUTS, folder, dirs_exist_ok=True)
        for _ in range(options.rounds):
            for command, cases in RUNS.items():
                for name, launcher in launchers.items():
                    settings = {
                        "RUN": f"{launcher} -n 2",
                        "OMP_NUM_THREADS": "1",
                        "OPENBLAS_NUM_THREADS": "1",
                    }
                    said = subprocess.run(
                        [LOOPBACK_ONLY, "timeout", "120", "bash", "-c", command],
                        cwd=folder,
                        env=os.environ | settings,
                        text=True,
                        stdin=subprocess.DEVNULL,
                        stdout=subprocess.PIPE,
                        check=True,
                    ).stdout
                    for case, pattern in cases.items():
                        samples[case][name].append(float(re.findall(pattern, said)[0]))
    print(f"{'case':30}{'ompi4':>10}{'weft':>10}{'ahead':>10}")
    ratios = []
    for case, by_library in samples.items():
        own, weft = (statistics.median(by_library[name]) for name in launchers)
        ratios.append(weft / own if case.endswith("_rate") else own / weft)
        print(f"{case:30}{own:10.4g}{weft:10.4g}{ratios[-1]:10.2f}")
    print(f"geomean {statistics.geometric_mean(ratios):.2f} worst {min(ratios):.2f}")


if __name__ == "__main__":
    main()
