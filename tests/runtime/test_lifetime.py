"""How a job starts and ends, and what it says when a call comes at the wrong time."""

import os
import re
import shutil
import subprocess
import unittest
from pathlib import Path

BUILD = Path(os.environ["BUILD"])
PROGRAM = BUILD / "tests/runtime/lifetime_job"


def run(ranks, *command, **variables):
    return subprocess.run(
        [BUILD / "bin/mpiexec", "-n", str(ranks), *command],
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=100,
        check=False,
    )


class Lifetime(unittest.TestCase):
    def assert_quiet(self, done):
        # LeakSanitizer says this in a forked child, of its parent's threads.
        said = re.sub(r"==\d+==Running thread \d+ was not suspended.*\n", "", done.stderr)
        self.assertEqual((done.returncode, said), (0, ""))

    def test_orderly_endings(self):
        for transports in ("shm", "tcp"):
            for way in ("quick-exit", "fork", "at-exit"):
                with self.subTest(way=way, transports=transports):
                    self.assert_quiet(run(2, PROGRAM, way, WEFT_TRANSPORTS=transports))

    def test_fatal_errors_name_the_call_the_cause_and_the_class(self):
        for way, message in {
            "too-early": "MPI_Barrier: .*MPI_Init has not been called",
            "too-late": "MPI_Barrier: .*MPI_Finalize has already been called",
            "twice": "MPI_Init: MPI has already been initialized",
            "bad-argument": r"rank 0: MPI_Dims_create: dims\[1\] is -3; .*\(MPI_ERR_DIMS",
        }.items():
            with self.subTest(way=way):
                done = run(1, PROGRAM, way)
                self.assertEqual(done.returncode, 1)
                self.assertRegex(done.stderr, message)

    def test_abort_gives_its_status(self):
        done = run(2, PROGRAM, "abort")
        self.assertEqual(done.returncode, 42)
        self.assertRegex(done.stderr, "rank 1.*MPI_Abort")

    @unittest.skipIf(os.environ["SANITIZE"] or not shutil.which("valgrind"), "needs Valgrind")
    def test_valgrind_finds_nothing(self):
        valgrind = ["valgrind", "-q", "--leak-check=full", "--show-leak-kinds=all"]
        self.assert_quiet(run(2, *valgrind, PROGRAM))


if __name__ == "__main__":
    unittest.main()
