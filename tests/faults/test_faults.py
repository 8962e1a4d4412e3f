"""Jobs whose calls fail, whose limits are low, or that lose a rank. Each must give the right result
or an error that names the cause, and leave no process and no file. With ALL_FAULTS set every case
runs, and else a seeded sample."""

import errno
import os
import random
import re
import sys
import unittest
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from cluster.testbed import has_libfabric, has_namespaces
from launching import BUILD, MPIEXEC, SANITIZE, run

HERE = BUILD / "tests/faults"
WORKLOAD = HERE / "workload_job"
JOB = [MPIEXEC, "-n", 3, WORKLOAD]
ALL = "ALL_FAULTS" in os.environ
SEED = int(os.environ.get("SEED", "1"))
TRANSPORTS = ["shm", "tcp"]
VICTIMS = [("mpiexec", "shm", -1)] + [
    ("victim", way, rank) for way in TRANSPORTS for rank in (0, 1)
]

# A job has a network, processes and a folder of its own, and its end takes them all away.
ALONE = """ip link set lo up; mount -t tmpfs none /dev/shm; cd /dev/shm
           HOME=$PWD TMPDIR=$PWD timeout 30 "$@"; status=$?; ls -A; exit $status"""
NAMESPACES = ["unshare", "-rnmp", "--kill-child", "--mount-proc"]

ALLOCATION = "getsid"  # see allocator.c
MOST_TIMES = 50  # a call that polls is made for as long as the rank waits
# With sound arguments these have no way to fail.
INFALLIBLE = re.compile(
    r"close|dup[23]|fcntl|munmap|exit_group|get(e?[ug]|p?p|t)id|rt_sig\w+|kill|wait(4|id)|uname|"
    r"clock_gettime|epoll_p?wait|arch_prctl|prctl|prlimit64|set_tid_address|set_robust_list|rseq"
)
ERRORS = {
    errno.EMFILE: r"openat|socket|accept4|pipe2|eventfd2|epoll_create1|memfd_create|signalfd4",
    errno.EAGAIN: r"clone3?",
    errno.EPERM: r"process_vm_readv|membarrier|userfaultfd|sched_setaffinity",
    errno.ENOMEM: r".*",
}


def start(command, variables, fault=("-", 0, 0, 0, 0)):
    return run(*NAMESPACES, "sh", "-c", ALONE, "sh", HERE / "inject", *fault, "env",
               *(f"{name}={value}" for name, value in variables.items()), *command)  # fmt: skip


def call_names():
    macros = run("cc", "-dM", "-E", "-include", "sys/syscall.h", "-", input="").stdout
    return {int(number): name for name, number in re.findall(r"__NR\w*?_(\w+) (\d+)\n", macros)}


def outcome(job, cause):
    """ "right", "error", or what is wrong with the way that the job ended."""
    if job.returncode == 124:
        return "hung"
    lines = [line for line in job.stdout.splitlines() if not line.startswith("made ")]
    if set(lines) - {"right"}:
        return f"left something behind: {lines}"
    if job.returncode == 0:
        return "right" if lines else "succeeded with no result"
    if re.search(r"_job\.c:\d+|signal (?!9)|Sanitizer", job.stderr):
        return "crashed or got a wrong result"
    return "error" if re.search(cause, job.stderr) else "did not name the cause"


@unittest.skipUnless(has_namespaces(), "namespaces cannot be made here")
class Faults(unittest.TestCase):
    def try_each(self, cases, attempt, sample):
        """`attempt` gives a job that has ended, and a pattern for the cause."""
        if not ALL:
            cases = random.Random(SEED).sample(cases, sample)
        tally = Counter()
        with ThreadPoolExecutor(2 * len(os.sched_getaffinity(0))) as pool:
            for case, (job, cause) in zip(cases, pool.map(attempt, cases), strict=True):
                verdict = outcome(job, cause)
                tally[verdict] += 1
                with self.subTest(case):
                    self.assertIn(verdict, ("right", "error"), f"{job.returncode}\n{job.stderr}")
        print(f"{self.id().rpartition('.')[2]}: {dict(tally)}", file=sys.stderr)
        return tally

    def inject(self, victim, fault):
        name, transport, rank = victim
        variables = {"WEFT_TRANSPORTS": transport, "VICTIM": rank, "WEFT_SPIN_MICROSECONDS": 0}
        return start(JOB, variables | {"LD_PRELOAD": HERE / "allocator.so"}, (name, *fault))

    def calls(self):
        """Each call that each victim makes when nothing fails: its name, number and count."""
        if SANITIZE:
            self.skipTest("a sanitizer's own calls must not fail")
        names = call_names()
        for victim in VICTIMS:
            job = self.inject(victim, (-1, 0, 0, 0))
            if job.returncode == 77:
                self.skipTest("seccomp cannot hand calls to a listener here")
            self.assertEqual(outcome(job, ""), "right", job.stderr)
            for number, times in re.findall(r"made (\d+) (\d+)", job.stdout):
                yield victim, names[int(number)], number, int(times)

    def test_each_allocation_fails_once_or_for_good(self):
        cases = [
            (victim, number, time, last)
            for victim, name, number, times in self.calls()
            if name == ALLOCATION
            for time in range(1, times + 1)
            for last in (time, sys.maxsize)
        ]

        def attempt(case):
            return self.inject(case[0], (*case[1:], errno.ENOMEM)), "(of|allocate|no) memory"

        self.assertTrue(self.try_each(cases, attempt, 12)["error"])

    def test_each_system_call_fails(self):
        """But for those of malloc, which has its own test, and of the loader."""
        cases = [
            (victim, name, number, time)
            for victim, name, number, times in self.calls()
            if name not in (ALLOCATION, "brk") and not INFALLIBLE.fullmatch(name)
            if (victim[0], name) != ("mpiexec", "mmap")
            for time in range(1, min(times, MOST_TIMES) + 1)
        ]

        def attempt(case):
            victim, name, number, time = case
            error = next(error for error, names in ERRORS.items() if re.fullmatch(names, name))
            cause = f"{os.strerror(error)}|ulimit|error while loading shared"
            return self.inject(victim, (number, time, time, error)), cause

        self.assertTrue(self.try_each(cases, attempt, 20)["error"])

    def try_limits(self, resource, values, cause, transports=TRANSPORTS):
        """Each limit is set for the whole job, and for one rank alone."""

        def attempt(case):
            transport, value, is_for_all = case
            limit = ["prlimit", f"--{resource}={value}"]
            one = [MPIEXEC, "-n", 1, *limit, WORKLOAD, ":", "-n", 2, WORKLOAD]
            variables = {"WEFT_TRANSPORTS": transport, "WEFT_OFI_PROVIDER": "tcp"}
            return start(limit + JOB if is_for_all else one, variables), cause

        cases = [(way, value, wide) for way in transports for value in values for wide in (0, 1)]
        return self.try_each(cases, attempt, 6)

    @unittest.skipIf(SANITIZE, "a sanitizer needs descriptors of its own")
    def test_few_descriptors(self):
        self.try_limits("nofile", range(4, 33), "open files|ulimit -n")

    @unittest.skipIf(SANITIZE, "a sanitizer reserves terabytes")
    def test_little_address_space(self):
        sizes = [int(4e6 * 1.1**step) for step in range(48)]
        self.try_limits("as", sizes, "(of|allocate|no) memory|ulimit|error while loading shared")

    def test_no_locked_memory_is_needed(self):
        transports = TRANSPORTS + ["ofi"] * (ALL and has_libfabric())
        self.assertEqual(set(self.try_limits("memlock", [0, 65536], "", transports)), {"right"})

    def test_a_rank_is_killed_at_a_random_moment(self):
        """Of a job that would not end by itself, from within MPI_Init to many rounds later."""
        chance = random.Random(SEED)
        cases = [
            (transport, chance.randrange(3), int(10 ** chance.uniform(1.7, 5.5)))
            for transport in 100 * TRANSPORTS
        ]

        def attempt(case):
            names = ["WEFT_TRANSPORTS", "VICTIM", "KILL_MICROSECONDS"]
            job = start(JOB, dict(zip(names, case, strict=True)) | {"ROUNDS": 10**9})
            return job, f"mpiexec: rank {case[1]} was killed by signal 9"

        self.assertEqual(set(self.try_each(cases, attempt, 8)), {"error"})


if __name__ == "__main__":
    unittest.main()
