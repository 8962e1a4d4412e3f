"""The tests of messages, collectives, windows and files, with their buffers moved to a GPU.

`make test` runs a sample. With ALL_RUNS=1, each runs once for each of its "// run:" lines."""

import os
import re
import unittest
from pathlib import Path

import launching
from launching import BUILD, SANITIZE, Case, mpiexec

TESTS = Path(__file__).resolve().parents[1]
JOBS = {
    "message": "modes matching requests buffered partitioned short threads stress",
    "collective": "behavior models",
    "window": "model threads",
    "file": "behavior model",
}
SAMPLE = [
    ("message/modes", "2"),
    ("message/buffered", "2 WEFT_EAGER_LIMIT=64"),
    ("message/partitioned", "2 RELOCATE=mixed"),
    ("collective/behavior", "3 RELOCATE=mixed"),
    ("collective/models", "3 RELOCATE=mixed"),
    ("window/model", "2"),
    ("file/behavior", "2"),
]


def all_runs():
    for folder, names in JOBS.items():
        for name in names.split():
            text = (TESTS / folder / f"{name}_job.c").read_text()
            for i, line in enumerate(re.findall(r"(?m)^// run: (.*)", text)):
                yield f"{folder}/{name}", line + (" RELOCATE=mixed" if i % 2 else "")


def make_test(job, line):
    def test(self):
        ranks, *variables = line.split()
        result = mpiexec(
            *("-n", ranks, "env", f"LD_PRELOAD={BUILD}/tests/device/relocation.so", *variables),
            BUILD / f"tests/{job}_job",
            env={"ASAN_OPTIONS": "verify_asan_link_order=0"} if SANITIZE else {},
        )
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertRegex(result.stderr, r"relocated \d+ buffers")

    return test


class Relocated(Case):
    """Its tests are added below."""


for run in all_runs() if os.environ.get("ALL_RUNS") else SAMPLE:
    setattr(Relocated, "test_" + re.sub(r"\W+", "_", " ".join(run)), make_test(*run))

if __name__ == "__main__":
    launching.PATIENCE *= 10 if os.environ.get("ALL_RUNS") else 1
    unittest.main()
