"""What the tests of mpiexec and of other launchers share."""

import os
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

BUILD = Path(os.environ["BUILD"])
MPIEXEC = BUILD / "bin/mpiexec"
RANK = BUILD / "tests/tools/rank_job"
SANITIZE = os.environ.get("SANITIZE", "")
PATIENCE = 60


def run(*command, env=None, **options):
    options.setdefault("text", True)
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    return subprocess.run(
        [str(word) for word in command],
        capture_output=True,
        timeout=PATIENCE,
        check=False,
        env=os.environ | (env or {}),
        **options,
    )


def mpiexec(*words, **options):
    return run(MPIEXEC, *words, **options)


def greetings(size):
    return [f"Weft {rank} of {size}" for rank in range(size)]


def is_alive(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


class Case(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory())).resolve()

    def script(self, name, text):
        path = self.folder / name
        path.write_text(f"#!/bin/sh\n{text}\n")
        path.chmod(0o755)
        return path

    def assert_prints(self, result, lines):
        """The job succeeded, and printed these lines in some order."""
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertCountEqual(result.stdout.splitlines(), lines, result.stderr)

    def assert_fails(self, result, status, message):
        """With a status of None, any failure will do."""
        self.assertIn(message, result.stderr)
        if status is None:
            self.assertNotEqual(result.returncode, 0)
        else:
            self.assertEqual(result.returncode, status, result.stderr)

    def assert_gone(self, processes):
        deadline = time.monotonic() + PATIENCE
        while any(map(is_alive, processes)) and time.monotonic() < deadline:
            time.sleep(0.01)
        self.assertEqual([process for process in processes if is_alive(process)], [])
