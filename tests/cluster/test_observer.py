"""Deadlock reports and profiles of jobs on the test hosts."""

import sys
import tempfile
from pathlib import Path

from cluster.test_hosts import BY_HYDRA, NETWORKS, SECOND_RAIL
from cluster.testbed import BUILD, HERE, MPIEXEC, TRAFFIC, Jobs, has_hosts, main, on_hosts, words

# Python has a module named profile of its own.
sys.path.append(str(HERE.parent / "profile"))
from pages import POINT_TO_POINT, SCENES, Page

STUCK = BUILD / "tests/tools/stuck_job"
DEADLOCK = 123
BY_OPEN_MPI = ["--mca", "plm_rsh_agent", HERE / "ssh"]
OPEN_MPI_VARIABLES = {"OMPI_MCA_oob_tcp_if_include": "eth0", "PRTE_MCA_prte_if_include": "eth0"}


def spread(*command, start=BY_HYDRA):
    return words(MPIEXEC, *start, "-H", "h1,h2:2,h3", *command)


class Observer(Jobs):
    def setUp(self):
        if not has_hosts():
            self.skipTest("the test hosts' namespaces cannot be made here")
        self.need("mpiexec.hydra")
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.page = Path(folder.name) / "profile.html"

    def assert_deadlocked(self, job, *texts):
        self.assertEqual(job.returncode, DEADLOCK, job.stdout)
        self.assertEqual(job.stdout.count("mpiexec: deadlock: every rank is waiting"), 1)
        for text in texts:
            self.assertRegex(job.stdout, text)

    def test_a_deadlock_on_each_network(self):
        self.each(
            NETWORKS,
            lambda name: on_hosts(
                spread(STUCK, "wrong_tag"), SECOND_RAIL | {"WEFT_TRANSPORTS": f"shm,{name}"}
            ),
            lambda _, job: self.assert_deadlocked(
                job, r"ranks 0-3: MPI_Recv .* from \(rank \+ 1\) with tag 7"
            ),
        )

    def test_a_deadlock_under_open_mpi(self):
        self.need("orterun")
        job = on_hosts(spread(STUCK, "both_receive", start=BY_OPEN_MPI), OPEN_MPI_VARIABLES)
        self.assert_deadlocked(job, "the cycle: rank 0 waits for rank 1")

    def test_a_job_that_can_go_on_is_left_alone(self):
        """In the second, every rank waits while the message crawls over its link."""
        slow = "tc qdisc add dev eth1 root tbf rate 2mbit burst 16k latency 2s; "
        pair = words(MPIEXEC, *BY_HYDRA, "-H", "h1,h2", TRAFFIC)
        cases = [(pair + " brief", {"RECEIVER_DOES": "sleep 4"})]
        for name in NETWORKS:
            cases += [(slow + pair + " medium", SECOND_RAIL | {"WEFT_TRANSPORTS": name})]
        self.each(
            cases, lambda case: on_hosts(*case), lambda _, job: self.assert_passed(job, "passed")
        )

    def test_a_profile(self):
        job = on_hosts(spread("--profile", self.page, SCENES, "ring"))
        self.assert_passed(job, "mpiexec: profile of 4 ranks")
        page = Page(self.page)
        self.assertEqual(set(page.flows(POINT_TO_POINT)), {(i, (i + 1) % 4) for i in range(4)})
        self.assertEqual(page.calls["MPI_Finalize"]["count"], 4)
        for row in page.rows:
            self.assertTrue(not row.unfinished and 0 < row.inside <= row.elapsed, row)

    def test_the_profile_of_a_deadlock(self):
        job = on_hosts(spread("--profile", self.page, STUCK, "both_receive"))
        self.assert_deadlocked(job, "4 of them did not finish")
        self.assertEqual(Page(self.page).calls["MPI_Recv"]["count"], 4)

    def test_a_report_with_the_wrong_key_is_not_taken(self):
        spoil = 'WEFT_JOB_OBSERVER="key=$(printf %032d 0) $WEFT_JOB_OBSERVER" exec "$@"'
        job = on_hosts(spread("--profile", self.page, "sh", "-c", spoil, "sh", SCENES, "ring"))
        self.assertEqual(job.returncode, 0, job.stdout)
        self.assertIn("the profile will lack this rank", job.stdout)
        self.assertFalse(self.page.exists())


if __name__ == "__main__":
    main()
