"""Jobs on the test hosts that outlive a rank or a host."""

from cluster.testbed import (
    BUILD,
    HERE,
    MPIEXEC,
    Jobs,
    has_hosts,
    has_libfabric,
    has_ucx,
    main,
    on_hosts,
    words,
)

OUTAGE = BUILD / "tests/comm/outage_job"
NETWORKS = ["shm,tcp"] + ["shm,ofi"] * has_libfabric() + ["shm,ucx"] * has_ucx()
BY_HYDRA = ["-launcher", "ssh", "-launcher-exec", HERE / "ssh", "-iface", "eth0"]
BY_OPEN_MPI = ["--mca", "plm_rsh_agent", HERE / "ssh"]
# The launcher talks on eth0, so eth1 can be cut without its knowing.
SECOND_RAIL = {"WEFT_TCP_INCLUDE": "eth1", "FI_TCP_IFACE": "eth1", "UCX_NET_DEVICES": "eth1"}
SECOND_RAIL |= {"WEFT_PEER_TIMEOUT": "3"}
KILL = "kill -9 $PPID"


def start(survivors, outage, variables=None, launcher=BY_HYDRA):
    command = [MPIEXEC, "--with-ft", "ulfm", *launcher, "-x", f"OUTAGE={outage}"]
    return on_hosts(
        words(*command, "--host", "h1:2,h2:2,h3:2", "-n", 6, OUTAGE, survivors), variables
    )


class Survival(Jobs):
    def setUp(self):
        if not has_hosts():
            self.skipTest("the test hosts' namespaces cannot be made here")
        self.need("mpiexec.hydra")

    def assert_survivors(self, job, count):
        self.assertEqual(job.returncode, 0, job.stdout)
        self.assertCountEqual(
            [line for line in job.stdout.splitlines() if "is one of" in line],
            [f"rank {rank} is one of {count}" for rank in range(count)],
            job.stdout,
        )

    def test_most_hosts_lose_all_their_ranks(self):
        def check(_, job):
            self.assert_survivors(job, 1)
            self.assertIn("mpiexec: rank 3 on h2 is lost: it was killed by signal 9", job.stdout)

        self.each(
            NETWORKS, lambda name: start(1, KILL, SECOND_RAIL | {"WEFT_TRANSPORTS": name}), check
        )

    def test_all_die(self):
        self.assert_failed(start(0, KILL), "no rank has survived")

    def test_under_open_mpis_launcher(self):
        self.need("prterun")
        self.assert_survivors(start(5, KILL, launcher=BY_OPEN_MPI), 5)

    def test_a_host_that_is_cut_off_ends_its_ranks(self):
        """Even if its link comes back once the others have given it up."""
        cut = "ip link set eth1 down"
        cases = [(name, f"{cut}; sleep 5; ip link set eth1 up") for name in NETWORKS]
        cases.append(("shm,tcp", cut))

        def check(_, job):
            self.assert_survivors(job, 4)
            self.assertRegex(job.stdout, r"rank 5 on h3 is lost")

        self.each(
            cases, lambda case: start(4, case[1], SECOND_RAIL | {"WEFT_TRANSPORTS": case[0]}), check
        )


if __name__ == "__main__":
    main()
