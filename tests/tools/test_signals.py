"""A signal from outside reaches each rank once, and the rank has the time that it needs."""

import os
import signal
import subprocess
import time
import unittest
from pathlib import Path

from jobs import PRINTER, together
from launching import MPIEXEC, PATIENCE, Case, run

LONGER_THAN_THE_GRACE = 3800  # milliseconds


class Signals(Case):
    def start(self, *words, under=()):
        """Returns once two ranks are ready."""
        job = subprocess.Popen(
            [str(word) for word in (*under, MPIEXEC, *words)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            process_group=0,
        )
        self.enterContext(job)
        self.addCleanup(job.kill)
        self.assert_says(job, "ready")
        return job

    def assert_says(self, job, word):
        self.assertEqual([job.stdout.readline() for _ in range(2)], 2 * [f"{word}\n"])

    def assert_saves(self, job, status=0):
        self.assertCountEqual(job.stdout.read().split(), 2 * ["TERM", "saved"])
        self.assertEqual((job.wait(PATIENCE), job.stderr.read()), (status, ""))

    def test_once_however_it_is_sent(self):
        def to_all_named_mpiexec(process, number):
            family = [process, *map(int, run("ps", "-o", "pid=", "--ppid", process).stdout.split())]
            for member in family:
                if Path(f"/proc/{member}/exe").resolve() == MPIEXEC.resolve():
                    os.kill(member, number)

        job = self.start("-n", 1, PRINTER, "signals", 500, ":", "setsid", PRINTER, "signals", 500)
        for send in (os.killpg, os.kill, os.killpg, os.killpg, to_all_named_mpiexec, os.kill):
            send(job.pid, signal.SIGUSR1)
            self.assert_says(job, "USR1")
        os.killpg(job.pid, signal.SIGTERM)
        self.assert_saves(job)

    def test_once_under_timeout(self):
        job = self.start("-n", 2, PRINTER, "signals", 500, under=("timeout", "999"))
        job.terminate()  # which it passes to its child, and then to the group
        self.assert_saves(job)

    def test_a_rank_has_the_time_that_it_needs_unless_it_only_waits(self):
        def attempt(send, status, *words):
            job = self.start(*words)
            send(job.pid, signal.SIGTERM)
            self.assert_saves(job, status)

        slow = (PRINTER, "signals", LONGER_THAN_THE_GRACE)
        script = ("sh", "-c", '"$@"; true', "sh")
        together(
            lambda: attempt(os.kill, 0, "-n", 2, *slow),
            lambda: attempt(os.kill, 143, "-n", 2, *script, *slow),
            lambda: attempt(os.killpg, 143, "-n", 2, *script, *slow),
            self.lose_one_rank_while_another_saves,
            self.lose_one_rank_while_another_waits_for_it,
        )

    def lose_one_rank_while_another_saves(self):
        saver = "trap 'sleep 4; echo saved; exit' TERM; echo ready; while :; do sleep .1; done"
        job = self.start("sh", "-c", "echo ready; exec sleep 999", ":", "sh", "-c", saver)
        job.terminate()
        self.assertEqual((job.stdout.read(), job.wait(PATIENCE)), ("saved\n", 143))

    def lose_one_rank_while_another_waits_for_it(self):
        job = self.start("-n", 2, PRINTER, "wait")
        job.terminate()
        self.assertEqual(job.wait(PATIENCE), 143)

    def test_a_job_can_be_stopped_and_continued(self):
        def await_states(stopped):
            deadline = time.monotonic() + PATIENCE
            while (run("ps", "-o", "s=", "-p", ",".join(map(str, processes))).stdout.count("T")
                   != stopped):  # fmt: skip
                self.assertLess(time.monotonic(), deadline)

        job = self.start("-n", 2, "sh", "-c", "echo ready; sleep .2; echo $$; exec sleep 999")
        processes = [job.pid, *(int(job.stdout.readline()) for _ in range(2))]
        for send in (os.killpg, os.kill):
            send(job.pid, signal.SIGTSTP)
            await_states(3)
            send(job.pid, signal.SIGCONT)
            await_states(0)


if __name__ == "__main__":
    unittest.main()
