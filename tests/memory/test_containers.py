"""Ranks in namespaces of their own, as under Apptainer, meet on shared memory with no setting."""

import socket
import subprocess
import unittest
from pathlib import Path

from launching import BUILD, MPIEXEC, PATIENCE, Case, mpiexec, run

GUARDED = BUILD / "tests/memory/guarded_job"
USER = ["unshare", "--user", "--map-current-user"]
PROCESSES = [*USER, "--pid", "--fork", "--mount-proc"]


class Containers(Case):
    def meet_inside(self, wrapper, **options):
        if run(*wrapper, "true").returncode:
            self.skipTest("such namespaces cannot be made here")
        self.assert_prints(mpiexec("-n", 3, *wrapper, GUARDED, **options), [])

    def test_a_user_namespace_each(self):
        self.meet_inside(USER)

    def test_a_process_namespace_each(self):
        self.meet_inside(PROCESSES)

    def test_sleepers_that_also_watch_a_network_are_woken(self):
        variables = {"WEFT_TRANSPORTS": "shm,tcp", "WEFT_SPIN_MICROSECONDS": "0"}
        self.meet_inside(USER, env=variables)

    def test_a_caller_without_the_secret_gets_no_descriptor(self):
        command = [MPIEXEC, "-n", "3", *USER, BUILD / "tests/faults/workload_job"]
        if run(*USER, "true").returncode:
            self.skipTest("such namespaces cannot be made here")
        with subprocess.Popen(
            ["env", "PAUSE=1", *command], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        ) as job:
            job.stdout.readline()
            targets = list(segments_under(job.pid))
            self.assertGreaterEqual(len(targets), 3)
            for target in targets:
                self.assertEqual(ask(*target), [])
            self.assertEqual(job.communicate(timeout=PATIENCE)[0], "right\n")


def segments_under(process):
    """The passing socket's name, the descriptor and the inode of each segment of each rank."""
    rows = [line.split() for line in Path("/proc/net/unix").read_text().splitlines()]
    names = {f"socket:[{row[6]}]": row[-1] for row in rows if row[-1].startswith("@weft.")}
    for child in run("ps", "-o", "pid=", "--ppid", process).stdout.split():
        yield from segments_under(child)
        links = {path: str(path.readlink()) for path in Path(f"/proc/{child}/fd").iterdir()}
        for name in (names[link] for link in links.values() if link in names):
            for path in (path for path, link in links.items() if "memfd:weft" in link):
                yield name, int(path.name), path.stat().st_ino


def ask(name, descriptor, inode):
    request = bytes(20) + descriptor.to_bytes(4, "little") + (inode % 2**32).to_bytes(4, "little")
    ours, theirs = socket.socketpair()
    with ours, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as caller:
        with theirs:
            caller.connect("\0" + name[1:])
            socket.send_fds(caller, [request + bytes(12)], [theirs.fileno()])
        ours.settimeout(PATIENCE)
        return socket.recv_fds(ours, 1, 1)[1]


if __name__ == "__main__":
    unittest.main()
