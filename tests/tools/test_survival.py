"""What mpiexec does with --with-ft, and the example that uses it."""

import unittest
from pathlib import Path

from launching import BUILD, SANITIZE, Case, mpiexec, run

OUTAGE = BUILD / "tests/comm/outage_job"
EXAMPLE = Path(__file__).resolve().parents[2] / "examples/survive.c"
KILL = {"OUTAGE": "kill -9 $PPID"}
TWO_ARE_LEFT = ["rank 0 is one of 2", "rank 1 is one of 2"]


def survive(*words, **options):
    return mpiexec("--with-ft", "ulfm", *words, **options)


class Survival(Case):
    def test_each_spelling(self):
        for flag in ("--with-ft=mpi", "--enable-recovery", "-disable-auto-cleanup"):
            job = mpiexec(flag, "-n", 4, OUTAGE, 2, env=KILL)
            self.assert_prints(job, TWO_ARE_LEFT)
            self.assertCountEqual(
                job.stderr.splitlines(),
                [f"mpiexec: rank {n} is lost: it was killed by signal 9 (Killed)" for n in (2, 3)],
            )

    def test_without_the_flag_a_death_ends_the_job(self):
        job = mpiexec("--with-ft", "no", "-n", 3, OUTAGE, 2, env=KILL)
        self.assert_fails(job, 137, "rank 2 was killed by signal 9")

    def test_the_status_is_the_survivors(self):
        job = survive("-n", 3, OUTAGE, 2, env=KILL | {"STATUS": "5"})
        self.assert_fails(job, 5, "exited with status 5")

    def test_a_job_without_survivors_fails(self):
        self.assert_fails(survive("-n", 2, OUTAGE, 0, env=KILL), 137, "no rank has survived")

    def test_a_crash_shows_its_stack(self):
        job = survive("-n", 3, OUTAGE, 2, env={"OUTAGE": "kill -ABRT $PPID"})
        self.assert_prints(job, TWO_ARE_LEFT)
        self.assertRegex(job.stderr, r"rank 2 is lost: it was killed by signal 6.*\n  in process")

    def test_a_rank_under_a_script(self):
        job = survive("-n", 3, "sh", "-c", f"{OUTAGE} 2; exit", env=KILL)
        self.assert_prints(job, TWO_ARE_LEFT)
        self.assertIn("rank 2 is lost", job.stderr)

    def test_a_rank_that_dies_before_it_joins(self):
        job = survive("-n", 2, OUTAGE, 2, ":", "-n", 1, "sh", "-c", "kill -9 $$")
        self.assert_prints(job, TWO_ARE_LEFT)

    def test_with_checks(self):
        self.assert_prints(survive("--check", "-n", 3, OUTAGE, 2, env=KILL), TWO_ARE_LEFT)

    def test_the_example_gets_the_same_result(self):
        program = self.folder / "survive"
        flags = [f"-fsanitize={SANITIZE}"] if SANITIZE else []
        self.assert_prints(run(BUILD / "bin/mpicc", *flags, EXAMPLE, "-o", program), [])
        (result,) = mpiexec("-n", 1, program).stdout.splitlines()
        job = survive("-n", 6, program, "0:150", "4:420", "2:420", "5:599")
        self.assertEqual(job.returncode, 0, job.stderr)
        self.assertEqual(job.stdout.splitlines()[-2:], ["2 ranks go on from step 500", result])


if __name__ == "__main__":
    unittest.main()
