"""Jobs on three test hosts."""

import sys

from cluster.testbed import (
    HERE,
    MPIEXEC,
    TRAFFIC,
    WHERE,
    Jobs,
    has_hosts,
    has_libfabric,
    has_two_cores,
    has_ucx,
    hydra,
    main,
    on_hosts,
    places,
    words,
)

NETWORKS = ["tcp"] + ["ofi"] * has_libfabric() + ["ucx"] * has_ucx()
# The launcher talks on eth0, so eth1 can be cut without its knowing.
SECOND_RAIL = {"WEFT_TCP_INCLUDE": "eth1", "FI_TCP_IFACE": "eth1", "UCX_NET_DEVICES": "eth1"}
BY_HYDRA = ["-launcher", "ssh", "-launcher-exec", HERE / "ssh", "-iface", "eth0"]
COUNT_BYTES = "; on h2 cat /sys/class/net/eth[01]/statistics/rx_bytes"
# A rail with more than this has carried data. Its share depends on how the cores are shared.
IDLE_RAIL_BYTES = 256 << 10


def pair(scene):
    return hydra("h1:1,h2:1", TRAFFIC, scene)


def slowed(interface, megabits):
    return f"tc qdisc add dev {interface} root tbf rate {megabits}mbit burst 64k latency 100ms; "


def bytes_by_rail(job):
    return [int(count) for count in job.stdout.split()[-2:]]


class Hosts(Jobs):
    def setUp(self):
        if not has_hosts():
            self.skipTest("the test hosts' namespaces cannot be made here")
        self.need("mpiexec.hydra")

    def test_hydra(self):
        command = hydra("h1:2,h2:1,h3:1", TRAFFIC, "everything")
        self.each(
            ["", *(f"shm,{name}" for name in NETWORKS[1:])],
            lambda names: on_hosts(command, {"WEFT_TRANSPORTS": names, "UCX_NET_DEVICES": "eth0"}),
            lambda _, job: self.assert_passed(job, "4 ranks on 3 hosts", "passed"),
        )

    def test_a_hybrid_job_gets_its_cores(self):
        """Open MPI's part goes to PRRTE if prterun is in PATH."""
        self.need("orterun")
        if not has_two_cores():
            self.skipTest("this needs the cores 0 and 1")
        by_open_mpi = ["--mca", "plm_rsh_agent", HERE / "ssh"]
        maps = {
            "ppr:1:node:PE=2": "@0 h2 0,1 @1 h3 0,1",
            "node:PE=1": "@0 h2 0 @1 h3 0 @2 h2 1",
        }
        pin = ["taskset", "-c", "0,1", MPIEXEC, "-H", "h2:2,h3"]
        self.each(
            [(start, mapping) for start in (BY_HYDRA, by_open_mpi) for mapping in maps],
            lambda case: on_hosts(
                words(*pin, *case[0], "--map-by", case[1], *WHERE),
                {"OMPI_MCA_oob_tcp_if_include": "eth0", "PRTE_MCA_prte_if_include": "eth0"},
            ),
            lambda case, job: self.assertEqual(places(job), maps[case[1]], job.stdout),
        )

    def test_a_host_that_hydra_is_given_twice_is_one_host(self):
        job = on_hosts(words(MPIEXEC, *BY_HYDRA, "-H", "h1,h2,h1:2", TRAFFIC, "everything"))
        self.assert_passed(job, "4 ranks on 2 hosts", "passed")

    def test_open_mpi_mpirun(self):
        self.need("mpirun.openmpi")
        start = ["mpirun.openmpi", "--allow-run-as-root", "--bind-to", "none"]
        start += ["--mca", "plm_rsh_agent", HERE / "ssh", "--mca", "oob_tcp_if_include", "eth0"]
        start += ["-x", "ASAN_OPTIONS=detect_leaks=0"]  # libpmix leaks two short strings
        job = on_hosts(words(*start, "--host", "h1:2,h2:1,h3:1", "-n", 4, TRAFFIC, "everything"))
        self.assert_passed(job, "4 ranks on 3 hosts", "passed")

    def test_jobs_that_were_started_apart_on_two_hosts(self):
        job = words(MPIEXEC, "-n", 2, TRAFFIC, "everything")
        self.each(
            ["", "tcp;ofi_rxm"] if has_libfabric() else [""],
            lambda provider: on_hosts(
                f"set -o pipefail; {job} serve | on h2 {job} call", {"WEFT_OFI_PROVIDER": provider}
            ),
            lambda _, result: self.assert_passed(result, "4 ranks on 2 hosts", "passed"),
        )

    def test_a_large_transfer_uses_both_rails(self):
        def check(_, job):
            self.assert_passed(job, "passed")
            self.assertGreater(min(bytes_by_rail(job)), IDLE_RAIL_BYTES)

        # At full speed the transfer may be over before the second rail has connected.
        command = slowed("eth0", 300) + slowed("eth1", 300) + pair("large") + COUNT_BYTES
        self.each(
            [name for name in NETWORKS if name != "ucx"],  # whose TCP has no rails for RMA
            lambda name: on_hosts(command, {"WEFT_TRANSPORTS": name}),
            check,
        )

    def test_a_slow_rail_carries_less(self):
        job = on_hosts(slowed("eth1", 20) + pair("large") + COUNT_BYTES)
        self.assert_passed(job, "passed")
        fast_bytes, slow_bytes = bytes_by_rail(job)
        self.assertGreater(fast_bytes, 2 * slow_bytes)

    def test_include_and_exclude(self):
        def start(case):
            return on_hosts(pair("large") + COUNT_BYTES, {case[0]: case[1]})

        def check(case, job):
            self.assert_passed(job, "passed")
            self.assertLess(bytes_by_rail(job)[1 - case[2]], IDLE_RAIL_BYTES)

        cases = [
            ("WEFT_TCP_INCLUDE", "2001:db8::/64", 0),
            ("WEFT_TCP_INCLUDE", "eth1", 1),
            ("WEFT_TCP_EXCLUDE", "192.0.2.0/24,::/0", 1),
        ]
        self.each(cases, start, check)

    def test_the_next_address_is_tried_and_a_stranger_gets_only_a_greeting(self):
        def start(manner):
            decoy = words(sys.executable, HERE / "decoy.py", manner)
            # The launcher cannot reach h2 past the decoy, so rank 1 goes there by way of h3.
            rank = f"[ $PMI_RANK = 0 ] && exec {TRAFFIC} brief; exec on h2 {TRAFFIC} brief"
            script = f"""ip address add 192.0.2.2/32 dev docker0
                on h2 sh -c 'echo 40000 40031 >/proc/sys/net/ipv4/ip_local_port_range'
                {decoy} {hydra("h1:1,h3:1", "sh", "-c", rank)}"""
            return on_hosts(script, {"WEFT_TCP_EXCLUDE": "docker0"})

        self.each(
            ["silent", "echo", "junk"],
            start,
            lambda _, job: self.assert_passed(job, "passed", "the decoy heard 104 bytes"),
        )

    def test_an_address_that_every_host_has_is_named_with_the_rank_and_host(self):
        variables = {"WEFT_TCP_INCLUDE": "docker0", "WEFT_PEER_TIMEOUT": "1"}
        job = on_hosts(pair("brief"), variables)
        self.assert_failed(
            job, r"cannot reach rank (0 on h1|1 on h2) by tcp; tried 203\.0\.113\.1:"
        )

    def test_trouble_that_lasts_longer_than_the_timeout(self):
        cut = "ip link set eth1 down"
        cases = [
            (name, scene, variable, action)
            for name in NETWORKS
            for scene, variable, action in [
                ("many", "RECEIVER_DOES", "sleep 4"),
                ("brief", "RECEIVER_DOES", cut),
                ("many", "RECEIVER_DOES", f"sleep 0.5; {cut}; sleep 60"),
                ("brief", "FINALIZED_DOES", "sleep 4"),
            ]
        ]

        def start(case):
            name, scene, variable, action = case
            variables = {"WEFT_TRANSPORTS": name, "WEFT_PEER_TIMEOUT": "3", variable: action}
            return on_hosts(pair(scene), SECOND_RAIL | variables)

        def check(case, job):
            if cut in case[3]:
                self.assert_failed(
                    job, rf"lost rank (0 on h1|1 on h2): {case[0]} (\S*198\.51\.100\.|.* eth1)"
                )
            else:
                self.assert_passed(job, "passed")

        self.each(cases, start, check)

    def test_a_dead_peer_ends_a_job_that_its_launcher_would_let_wait(self):
        # A shell outlives each rank, and holds its line to the launcher open.
        command = hydra("h1:1,h2:1", "sh", "-c", f"{TRAFFIC} brief; sleep 60")
        variables = {"WEFT_PEER_TIMEOUT": "2", "RECEIVER_DOES": "kill -9 $PPID"} | SECOND_RAIL
        self.each(
            NETWORKS,
            lambda name: on_hosts(command, variables | {"WEFT_TRANSPORTS": name}),
            lambda name, job: self.assert_failed(
                job, rf"rank 0: lost rank 1 on h2: {name} (\S+:\d+|.* eth1)"
            ),
        )


if __name__ == "__main__":
    main()
