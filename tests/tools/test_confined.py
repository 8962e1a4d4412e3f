"""Ranks whose namespaces, user or permissions differ from mpiexec's are served like any others."""

import os
import shutil
import socket
import subprocess
import unittest
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from jobs import PRINTER, together
from launching import BUILD, MPIEXEC, PATIENCE, RANK, SANITIZE, Case, greetings, mpiexec, run

NOBODY = 65534
AS_NOBODY = ("setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups")
OWN_USERS = ("unshare", "--user", "--map-current-user")
OWN_PROCESSES = (*OWN_USERS, "--pid", "--fork", "--mount-proc")
STUCK = BUILD / "tests/tools/stuck_job"


def hold_connections(name, count):
    os.setuid(NOBODY)
    hold_connections.links = [socket.socket(socket.AF_UNIX) for _ in range(count)]
    for link in hold_connections.links:
        link.connect(f"\0weft-{name}")


@unittest.skipIf(SANITIZE, "a sanitizer needs to trace its own process")
class Confined(Case):
    def setUp(self):
        super().setUp()
        ways = [OWN_USERS, OWN_PROCESSES, AS_NOBODY]
        self.ways = [way for way in ways if run(*way, RANK).returncode == 0]
        if not self.ways:
            self.skipTest("ranks cannot be confined here")

    def each(self, *words, options=()):
        calls = (lambda way=way: mpiexec(*options, "-n", 3, *way, *words) for way in self.ways)
        return zip(self.ways, together(*calls), strict=True)

    def test_they_join_and_are_profiled(self):
        for way, result in self.each(RANK, options=("--profile", self.folder / "page.html")):
            with self.subTest(way):
                self.assert_prints(result, greetings(3))
                self.assertIn("profile of 3 ranks", result.stderr)

    def test_they_may_hide_after_mpi_init_or_be_unreadable(self):
        profile = ("--profile", self.folder / "page.html", "-n", 3)
        results = [mpiexec(*profile, RANK, "hide")]
        if AS_NOBODY in self.ways:
            self.folder.chmod(0o777)
            (self.folder / "page.html").unlink()
            Path(shutil.copy(RANK, self.folder / "sealed")).chmod(0o111)
            results.append(run(*AS_NOBODY, MPIEXEC, *profile, self.folder / "sealed"))
        for result in results:
            self.assert_prints(result, greetings(3))
            self.assertIn("profile of 3 ranks", result.stderr)

    def test_a_deadlock_is_found_and_a_slow_rank_is_none(self):
        stuck, slow = together(
            lambda: list(self.each(STUCK, "both_receive")),
            lambda: list(self.each(STUCK, "slow_rank")),
        )
        for way, result in stuck:
            with self.subTest(way):
                self.assert_fails(result, 123, "ranks 0-2: MPI_Recv at stuck_job.c")
        for way, result in slow:
            with self.subTest(way):
                self.assertEqual((result.returncode, result.stderr), (0, ""))

    def test_what_they_print_survives(self):
        for way, result in self.each(PRINTER, "abort"):
            with self.subTest(way):
                self.assertEqual((result.returncode, result.stdout[:13]), (3, "first\nsecond\n"))

    def test_the_key_is_needed(self):
        result = mpiexec("-n", 1, "env", f"WEFT_JOB_KEY={64 * '0'}", RANK)
        self.assert_fails(result, None, "did not accept this process")

    def test_idle_callers_of_another_user_do_not_end_a_job(self):
        if AS_NOBODY not in self.ways or not shutil.which("prlimit"):
            self.skipTest("this needs root")
        text = f"echo $WEFT_JOB_SOCKET; read go; exec {' '.join(AS_NOBODY)} {RANK}"
        command = ["prlimit", "--nofile=40", MPIEXEC, "-n", "1", "sh", "-c", text]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with (
            subprocess.Popen(command, **pipes) as job,
            ProcessPoolExecutor(1, get_context("fork")) as other,
        ):
            other.submit(hold_connections, job.stdout.readline().strip(), 200).result()
            self.assertEqual(job.communicate("\n", PATIENCE)[0].splitlines(), greetings(1))


if __name__ == "__main__":
    unittest.main()
