"""Another user of the host can neither read nor join a job. Each attempt aims at a job that the
test has started, and is also made as the job's own user, to show that it could have worked."""

import os
import socket
import subprocess
import unittest
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from launching import BUILD, MPIEXEC, PATIENCE, Case, run

NOBODY = 65534


def become_nobody():
    os.setgroups([])
    os.setgid(NOBODY)
    os.setuid(NOBODY)


def readable(paths):
    def opens(path):
        try:
            os.close(os.open(path, os.O_RDONLY | os.O_NONBLOCK))
        except OSError:
            return False
        return True

    return [path for path in paths if opens(path)]


def answer(name, request):
    with socket.socket(socket.AF_UNIX) as link:
        link.settimeout(PATIENCE)
        link.connect(f"\0weft-{name}")
        try:
            link.send(request)
            return link.recv(1000)
        except ConnectionError:
            return b""


def family(process):
    children = run("ps", "-o", "pid=", "--ppid", process).stdout.split()
    return [Path(f"/proc/{process}"), *(member for child in children for member in family(child))]


@unittest.skipIf(run("setpriv", f"--reuid={NOBODY}", "true").returncode, "this needs root")
class OtherUser(Case):
    def setUp(self):
        super().setUp()
        self.nobody = self.enterContext(ProcessPoolExecutor(1, get_context("fork"), become_nobody))
        self.assertEqual(self.as_nobody(os.getuid), NOBODY)
        command = [
            MPIEXEC,
            "--timeout",
            str(PATIENCE),
            "-n",
            "3",
            BUILD / "tests/faults/workload_job",
        ]
        self.job = self.enterContext(
            subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True,
                             env=os.environ | {"PAUSE": "1"}, umask=0)
        )  # fmt: skip
        self.socket_name = self.job.stdout.readline().strip()

    def tearDown(self):
        self.assertEqual(self.job.communicate()[0], "right\n")
        self.assertEqual(self.job.returncode, 0)

    def as_nobody(self, function, *arguments):
        return self.nobody.submit(function, *arguments).result()

    def test_memory_and_descriptors_stay_closed(self):
        patterns = ["mem", "environ", "fd/*", "map_files/*"]
        paths = [path for one in family(self.job.pid) for it in patterns for path in one.glob(it)]
        segments = [path for path in paths if "memfd:weft" in os.path.realpath(path)]
        self.assertGreaterEqual(len(readable(segments)), 3)
        self.assertEqual({path.stat().st_mode & 0o077 for path in readable(segments)}, {0})
        self.assertEqual(self.as_nobody(readable, paths), [])

    def test_no_shared_memory_has_a_name(self):
        maps = "".join((one / "maps").read_text() for one in family(self.job.pid))
        shared = {line.split()[5] for line in maps.splitlines() if line.split()[1] == "rw-s"}
        self.assertEqual(shared, {"/memfd:weft"})

    def test_mpiexec_answers_nothing(self):
        for request in b"cmd=report\n", b"cmd=join world=0 rank=0\n":
            self.assertEqual(self.as_nobody(answer, self.socket_name, request), b"")
            self.assertNotEqual(answer(self.socket_name, request), b"")


if __name__ == "__main__":
    unittest.main()
