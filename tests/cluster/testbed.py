"""Starts jobs on loopback alone, or on the test hosts that ./hosts makes."""

import os
import re
import shlex
import shutil
import subprocess
import unittest
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

HERE = Path(__file__).resolve().parent
BUILD = Path(os.environ.get("BUILD", HERE.parents[1] / "build")).resolve()
MPIEXEC = BUILD / "bin/mpiexec"
TRAFFIC = BUILD / "tests/cluster/traffic"
CONTRACT = BUILD / "tests/transport/contract"
LOOPBACK_ONLY = HERE.parents[1] / "scripts/loopback-only"


def run(command, variables=None, seconds=60):
    """Both streams come back in `stdout`."""
    inherited = {name: text for name, text in os.environ.items() if not name.startswith("WEFT_")}
    return subprocess.run(
        ["timeout", "-k", "2", str(seconds), *map(str, command)],
        env=inherited | (variables or {}),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )


def words(*command):
    return shlex.join(map(str, command))


def on_hosts(script, variables=None):
    """Runs a shell script on h1, where `on HOST COMMAND` reaches the others."""
    path = {"PATH": f"{HERE}:{os.environ['PATH']}:/usr/sbin"}
    return run([HERE / "hosts", "bash", "-ec", script], path | (variables or {}))


def hydra(hosts, *command):
    ranks = sum(int(host.partition(":")[2]) for host in hosts.split(","))
    start = ["mpiexec.hydra", "-launcher", "ssh", "-launcher-exec", HERE / "ssh", "-iface", "eth0"]
    return words(*start, "-hosts", hosts, "-n", ranks, *command)


@cache
def has_namespaces():
    return run([LOOPBACK_ONLY, "true"]).returncode == 0


@cache
def has_hosts():
    return on_hosts("true").returncode == 0


@cache
def has_libfabric():
    return "LIBFABRIC_INCLUDE_DIR-NOTFOUND" not in (BUILD / "CMakeCache.txt").read_text()


@cache
def has_ucx():
    return "UCX_INCLUDE_DIR-NOTFOUND" not in (BUILD / "CMakeCache.txt").read_text()


# Prints a rank, its host and its processors.
WHERE = ["sh", "-c", "echo @$PMI_RANK $(hostname) $(taskset -cp $$ | cut -d: -f2)"]


def places(job):
    return " ".join(sorted(line for line in job.stdout.splitlines() if line.startswith("@")))


def has_two_cores():
    """Whether processors 0 and 1 are separate cores, and this process may use them."""
    siblings = Path("/sys/devices/system/cpu/cpu0/topology/thread_siblings_list")
    return {0, 1} <= os.sched_getaffinity(0) and not re.match(r"0[,-]1\b", siblings.read_text())


class Jobs(unittest.TestCase):
    def need(self, *programs):
        for program in programs:
            if not shutil.which(program):
                self.skipTest(f"{program} is not installed")

    def each(self, cases, start, check):
        """Runs the cases side by side, since most of their time is spent waiting."""
        with ThreadPoolExecutor(8) as pool:
            for case, job in zip(cases, pool.map(start, cases), strict=True):
                with self.subTest(case):
                    check(case, job)

    def assert_passed(self, job, *texts):
        self.assertEqual(job.returncode, 0, job.stdout)
        self.assertNotRegex(job.stdout, r"(?m)^weft: (?!rank \d+: \w+ \d+$)")  # but for counters
        for text in texts:
            self.assertIn(text, job.stdout)

    def assert_failed(self, job, pattern):
        self.assertNotIn(job.returncode, (0, 124, -9), job.stdout)
        self.assertNotIn("passed", job.stdout)
        self.assertRegex(job.stdout, pattern)


def main():
    """Exits with CTest's status for a skipped test if nothing could run."""
    result = unittest.main(exit=False, verbosity=2).result
    if not result.wasSuccessful():
        raise SystemExit(1)
    raise SystemExit(77 if len(result.skipped) >= result.testsRun else 0)
