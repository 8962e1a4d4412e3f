"""Runs contract.c on every transport, and checks how jobs on one host choose and use networks."""

import tempfile

from cluster.testbed import (
    BUILD,
    CONTRACT,
    LOOPBACK_ONLY,
    MPIEXEC,
    TRAFFIC,
    Jobs,
    has_libfabric,
    has_namespaces,
    has_ucx,
    main,
    run,
)

NETWORKS = ["tcp"] + ["ofi"] * has_libfabric() + ["ucx"] * has_ucx()
ISOLATED = [LOOPBACK_ONLY] * has_namespaces()
STUCK = BUILD / "tests/tools/stuck_job"
TINY = {
    "WEFT_EAGER_LIMIT": "100",
    "WEFT_UNEXPECTED_LIMIT": "1K",
    "WEFT_SHM_QUEUE_SIZE": "8K",
    "WEFT_SHM_RINGS": "1",
    "WEFT_SPIN_MICROSECONDS": "0",
    "WEFT_REGISTRATION_CACHE_LIMIT": "8K",
    "FI_OFI_RXM_TX_SIZE": "4",
    "FI_OFI_RXM_RX_SIZE": "4",
}
TINY_SOCKETS = (
    'for way in r w; do echo 4096 16384 16384 >/proc/sys/net/ipv4/tcp_${way}mem; done; "$@"'
)


def contract(transport, mode, variables=None, ranks=3, tiny_sockets=False):
    start = [*ISOLATED]
    if tiny_sockets and has_namespaces():
        start += ["sh", "-c", "ip link set lo mtu 1500; " + TINY_SOCKETS, "sh"]
    variables = {"WEFT_TRANSPORTS": transport} | (variables or {})
    with tempfile.TemporaryDirectory() as folder:
        return run([*start, MPIEXEC, "-n", ranks, CONTRACT, mode, folder], variables)


class Contract(Jobs):
    def passes(self, transports, start):
        self.each(transports, start, lambda _, job: self.assert_passed(job))

    def test_plain(self):
        self.passes(["shm", *NETWORKS], lambda name: contract(name, "plain"))

    def test_delays_refusals_and_tiny_thresholds(self):
        self.passes(
            ["shm", *NETWORKS],
            lambda name: contract(name, "unruly", TINY, tiny_sockets=name == "tcp"),
        )

    def test_transfers_with_tiny_queues(self):
        self.passes(
            NETWORKS, lambda name: contract(name, "plain", TINY, tiny_sockets=name == "tcp")
        )

    def test_a_peer_that_ends_in_good_order_is_no_fault(self):
        self.passes(NETWORKS, lambda name: contract(name, "departure", {"WEFT_PEER_TIMEOUT": "2"}))

    def test_packets_that_overtake_each_other(self):
        self.passes(NETWORKS[1:], lambda name: contract(name, "shuffled"))

    def test_a_deadlock_is_seen_through_the_heartbeats(self):
        def start(name):
            variables = {"WEFT_TRANSPORTS": name, "WEFT_PEER_TIMEOUT": "3"}
            return run([*ISOLATED, MPIEXEC, "-n", 2, STUCK, "both_send"], variables)

        self.each(NETWORKS[1:], start, lambda _, job: self.assert_failed(job, "the cycle: rank 0"))

    def test_keys_that_are_too_long_to_carry_are_asked_for(self):
        self.passes(["ucx"] * has_ucx(), lambda name: contract(name, "long-keys"))

    def test_strangers_change_nothing(self):
        self.assert_passed(contract("tcp", "strangers"))

    def test_a_rank_without_the_secret_is_not_heard(self):
        def check(_, job):
            self.assert_failed(job, r"rank 0: cannot reach rank 1 on .*(127\.0\.0\.1|tcp on lo)")
            self.assertNotIn("delivered", job.stdout)

        timeout = {"WEFT_PEER_TIMEOUT": "1"}
        self.each(NETWORKS, lambda name: contract(name, "impostor", timeout, ranks=2), check)


class OneHost(Jobs):
    def setUp(self):
        if not has_namespaces():
            self.skipTest("network namespaces cannot be made here")

    def test_only_a_network_that_is_asked_for_listens_and_only_on_loopback(self):
        def start(transports):
            script = """ip link add eth0 up type veth peer name eth1; ip link set eth1 up
                        ip address add 192.0.2.1/24 dev eth0; ip link show eth0 >/dev/null; "$@" """
            variables = {"WEFT_TRANSPORTS": transports, "RECEIVER_DOES": "ss -Hlntu"}
            job = [MPIEXEC, "-n", 2, TRAFFIC, "brief"]
            return run([LOOPBACK_ONLY, "sh", "-ec", script, "sh", *job], variables)

        def check(transports, job):
            self.assert_passed(job)
            rows = [line.split() for line in job.stdout.splitlines() if line != "passed"]
            addresses = {row[4].rpartition(":")[0] for row in rows}
            self.assertEqual(addresses, {"127.0.0.1"} if transports else set())

        self.each(["", *NETWORKS], start, check)

    def two_kinds(self, first, second):
        ranks = [
            ["-n", count, "env", f"WEFT_TRANSPORTS={transports}", TRAFFIC, "everything"]
            for count, transports in ((2, first), (1, second))
        ]
        return run([LOOPBACK_ONLY, MPIEXEC, *ranks[0], ":", *ranks[1]])

    def test_a_transport_that_one_rank_has_switched_off(self):
        self.assert_passed(self.two_kinds("shm,tcp", "tcp"), "passed")

    def test_an_unreachable_peer_is_named(self):
        self.assert_failed(
            self.two_kinds("shm", "tcp"), r"no transport reaches rank \d on localhost"
        )

    def test_a_device_that_does_not_exist(self):
        variables = {"WEFT_TRANSPORTS": "ucx", "UCX_NET_DEVICES": "nonesuch"}
        job = run([LOOPBACK_ONLY, MPIEXEC, "-n", 2, TRAFFIC, "brief"], variables)
        self.assert_failed(job, "UCX cannot open tcp on nonesuch|built without UCX")

    def test_a_provider_that_does_not_exist(self):
        variables = {"WEFT_TRANSPORTS": "ofi", "WEFT_OFI_PROVIDER": "nonesuch"}
        job = run([LOOPBACK_ONLY, MPIEXEC, "-n", 2, TRAFFIC, "brief"], variables)
        self.assert_failed(job, "no usable provider 'nonesuch'|built without libfabric")


if __name__ == "__main__":
    main()
