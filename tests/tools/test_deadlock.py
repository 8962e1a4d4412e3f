"""Jobs that hang are explained and ended; jobs that can go on are left alone."""

import re
import shutil
import signal
import subprocess
import time
import unittest
from pathlib import Path

from jobs import NAMES_FRAMES, together
from launching import BUILD, MPIEXEC, PATIENCE, SANITIZE, Case, mpiexec, run

HERE = Path(__file__).parent
STUCK = BUILD / "tests/tools/stuck_job"
DEADLOCK = 123
YAMA = Path("/proc/sys/kernel/yama/ptrace_scope")
MAY_TRACE = not YAMA.exists() or int(YAMA.read_text()) < 2
WORLD = "on MPI_COMM_WORLD"
PAIR = "the cycle: rank 0 waits for rank 1, which waits for rank 0"


def at(marker):
    lines = (HERE / "stuck_job.c").read_text().splitlines()
    return f"at stuck_job.c:{1 + next(i for i, s in enumerate(lines) if f'/* {marker} */' in s)}"


RECEIVE = f"MPI_Recv {at('both_receive')} waits for a message from"

# A program, its ranks, and what its report must hold. "..." stands for a source line.
WRONG = [
    ("both_receive", 2, [f"rank 0: {RECEIVE} rank 1 with tag 7 {WORLD}\n", PAIR]),
    ("both_receive", 24, [f"ranks 0-23: {RECEIVE} (rank + 1) with", "through 24 ranks"]),
    (
        "odd_one_out",
        20,
        ["rank 19: MPI_Send", "both_send ...\nmpiexec:       odd_one_out ...", "other states"],
    ),
    ("both_send", 2, ["rank 1: MPI_Send ... waits for a receive by rank 0", PAIR, "MPI_Irecv"]),
    ("synchronous_to_self", 1, ["MPI_Ssend ... waits for a receive by rank 0", "for itself"]),
    ("wrong_tag", 2, [f"rank 1 with tag 7 {WORLD}; one has come, but with tag 8"]),
    ("wrong_source", 3, [f"rank 1 with tag 7 {WORLD}; one has come, but from rank 2"]),
    ("wrong_communicator", 2, ["one has come, but on halo?[2J%s\n"]),
    (
        "skipped_barrier",
        5,
        [f"ranks 0-3: MPI_Barrier {at('skipped_barrier')} waits", f"rank 4: {RECEIVE} rank 0"],
    ),
    (
        "crossed_collectives",
        2,
        ["rank 1: MPI_Allreduce ... waits for other ranks on an unnamed communicator", "--check"],
    ),
    ("sender_has_left", 3, [f"rank 0: {RECEIVE} rank 1", "ranks 1-2: MPI_Finalize"]),
    ("probe_for_anything", 4, ["ranks 0-3: MPI_Probe ... waits for a message from any rank"]),
    ("wait_for_any", 2, ["MPI_Waitany ... waits for a message", "or for 2 other requests"]),
    ("lone_nonblocking_barrier", 2, ["rank 0: MPI_Wait ... waits for other ranks", PAIR]),
    ("crossed_locks", 2, ["rank 0: MPI_Win_lock ... waits for the lock of rank 1 on table"]),
    ("skipped_fence", 2, ["rank 0: MPI_Win_fence ... waits for other ranks on table", PAIR]),
    ("unreceived_at_finalize", 2, ["rank 1: MPI_Finalize ... waits for a receive by rank 0"]),
    ("with_spawned_child", 1, ["rank 0 waits for rank 0 of spawn 1, which waits for rank 0"]),
    ("threads_all_wait", 2, ["from rank 1 with tag 7", "from rank 1 with tag 9"]),
]


def pattern(text):
    return re.escape(text).replace(re.escape("..."), r"at stuck_job\.c:\d+")


@unittest.skipUnless(NAMES_FRAMES, "Weft was built without libdw")
class Deadlocks(Case):
    def test_each_wrong_program_gets_its_diagnosis(self):
        results = together(*(lambda row=row: mpiexec("-n", row[1], STUCK, row[0]) for row in WRONG))
        for (name, _, expected), result in zip(WRONG, results, strict=True):
            with self.subTest(name):
                self.assert_fails(result, DEADLOCK, "deadlock: every rank is waiting")
                self.assertLess(result.stderr.count("\n"), 30)
                self.assertRegex(result.stderr, pattern("mpiexec:       main ...\n"))
                for text in expected:
                    self.assertRegex(result.stderr, pattern(text))

    def test_in_other_settings_and_languages(self):
        fortran = self.folder / "stuck"
        compilers = [] if SANITIZE else [BUILD / "bin/mpifort", "mpif90.mpich", "mpif90.openmpi"]
        for number, compiler in enumerate(compilers):
            built = run(compiler, "-g", HERE / "stuck.f90", "-o", f"{fortran}{number}")
            self.assertEqual(built.returncode, 0, built.stderr)
        job = ("-n", 2, STUCK, "both_send")
        alone, *results = together(
            lambda: run(STUCK, "both_receive"),
            lambda: mpiexec(*job, env={"WEFT_TRANSPORTS": "tcp"}),
            lambda: mpiexec(*job, env={"WEFT_PROGRESS_THREAD": "on"}),
            *(lambda n=n: mpiexec("-n", 2, f"{fortran}{n}") for n in range(len(compilers))),
        )
        self.assert_fails(alone, DEADLOCK, f"a job of one rank: {RECEIVE} rank 0")
        for result in results:
            self.assert_fails(result, DEADLOCK, PAIR)
        for result in results[2:]:
            self.assertIn("rank 1: MPI_Recv at stuck.f90:8 waits", result.stderr)


@unittest.skipUnless(NAMES_FRAMES, "Weft was built without libdw")
class Running(Case):
    def start(self, *words, launcher=MPIEXEC):
        job = subprocess.Popen(
            [str(word) for word in (launcher, *words)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        self.enterContext(job)
        self.addCleanup(job.terminate)
        return job

    def finish(self, job):
        """Lets it go on, and returns what else it said."""
        _, errors = job.communicate("go\n", timeout=PATIENCE)
        self.assertEqual(job.returncode, 0, errors)
        return errors

    def await_report(self, job, text):
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            answers = re.split(r"(?m)^mpiexec ", mpiexec("--report").stdout)
            answer = "".join(each for each in answers if each.startswith(f"{job.pid},"))
            if re.search(pattern(text), answer):
                return answer
            time.sleep(0.2)
        return self.fail(f"the last report was: {answer}")

    def test_jobs_that_can_go_on_do(self):
        quiet = [self.start("-n", 3, STUCK, name) for name in ("slow_rank", "slow_relay")]
        reader = self.start("-n", 3, STUCK, "rank_reads_input")
        threaded = self.start("-n", 2, STUCK, "thread_reads_input")
        server = self.start("-n", 2, STUCK, "await_caller")
        port = server.stdout.readline().strip()
        unjudged = self.start("-n", 2, "-x", "WEFT_DETECT_DEADLOCK=off", STUCK, "both_receive")

        spinner = self.start("-n", 3, STUCK, "spin_until_input")

        report = self.await_report(reader, "ranks 1-2: MPI_Barrier")
        if MAY_TRACE:
            self.assertRegex(report, pattern("await_input ...\n      rank_reads_input ..."))
        self.assertIn("rank 0: running", report)
        self.assertIn("is held up by rank 0, which is running", report)
        self.await_report(server, "rank 0: MPI_Comm_accept ... waits for another job")
        self.assertIn("runs on because rank 0 has another thread", threaded.stderr.readline())
        client = self.start("-n", 1, "-x", f"PORT={port}", STUCK, "call_and_read_input")
        self.assertIn("has met a job that this mpiexec does not run", server.stderr.readline())

        self.assertIn("because rank 0 is in a loop of tests", spinner.stderr.readline())
        self.assertRegex(spinner.stderr.readline(), pattern("rank 0: MPI_Iprobe ... is called"))

        for job in (*quiet, reader, client):
            self.assertEqual(self.finish(job), "")
        for job in (threaded, server, spinner):
            self.finish(job)
        self.await_report(unjudged, PAIR)
        unjudged.terminate()
        self.assertEqual(unjudged.communicate()[1], "")
        self.assertEqual(unjudged.returncode, 128 + signal.SIGTERM)

    def test_a_time_limit_shows_what_the_ranks_were_doing(self):
        for seconds in (2, 8, 32):  # a loaded machine may need long to start the job
            result = mpiexec("--timeout", seconds, "-n", 2, STUCK, "test_in_vain")
            if "running" not in result.stderr:
                break
        self.assert_fails(result, 124, f"rank 0: {RECEIVE} rank 1")
        self.assertRegex(result.stderr, pattern("rank 1: MPI_Iprobe ... is called again and again"))

    def test_under_another_launcher_each_rank_speaks_for_itself(self):
        isolated = HERE.parents[1] / "scripts/loopback-only"
        if not shutil.which("mpiexec.hydra") or run(isolated, "true").returncode:
            self.skipTest("this needs Hydra and namespaces")
        job = self.start(
            *("mpiexec.hydra", "-n", 2, "-genv", "WEFT_STALL_SECONDS", 1),
            *(STUCK, "rank_reads_input"),
            launcher=isolated,
        )
        self.assertRegex(
            job.stderr.readline(),
            r"weft: rank 1: after \d+ seconds, "
            + pattern(f"MPI_Barrier ... waits for rank 0 {WORLD}"),
        )
        self.assertRegex(job.stderr.readline(), pattern("    rank_reads_input ..."))
        # Hydra fails if its input ends just as the ranks do, so it stays open.
        print("go", file=job.stdin, flush=True)
        self.assertEqual(job.wait(PATIENCE), 0)


if __name__ == "__main__":
    unittest.main()
