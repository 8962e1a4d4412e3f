"""Test hosts that pretend to have RDMA devices, which fabric_stand_in.c drives."""

import re

from cluster.testbed import BUILD, TRAFFIC, Jobs, has_hosts, hydra, main, on_hosts, words

STAND_IN = BUILD / "tests/cluster/stand-in"
VERBS = "verbs;ofi_rxm"
KERNEL_DRIVERS = {VERBS: "mlx5_core", "efa": "efa", "opx": "hfi1", "psm2": "hfi1", "cxi": "cxi_ss1"}
THREE_HOSTS = hydra("h1:2,h2:1,h3:1", TRAFFIC, "medium")


def with_devices(provider, hosts="h1 h2 h3", cores=("0-8191", "")):
    """eth0 and eth1 become devices on two NUMA nodes, which have `cores`."""
    folder = "/sys/class/cxi" if provider == "cxi" else "/sys/class/infiniband"
    script = "cd /sys/devices/system; mount -t tmpfs none node; mount -t tmpfs none /sys/class"
    script += "; echo 0-1 >node/online"
    for node, distances in enumerate(["10 32", "32 10"]):
        device = f"{folder}/eth{node}/device"
        script += f"""; mkdir -p {device} node/node{node}; echo {node} >{device}/numa_node
            ln -s ../drivers/{KERNEL_DRIVERS[provider]} {device}/driver
            echo {distances} >node/node{node}/distance
            echo {cores[node]} >node/node{node}/cpulist"""
    return "".join(words("on", host, "sh", "-ec", script) + "; " for host in hosts.split())


def start(script, provider=VERBS, **variables):
    usual = {"LD_LIBRARY_PATH": str(STAND_IN), "WEFT_JOB_COUNTERS": "1", "FI_TCP_IFACE": "eth0"}
    usual |= {"STAND_IN": provider} if provider else {}
    return on_hosts(script, {name: text for name, text in (usual | variables).items() if text})


class Providers(Jobs):
    def setUp(self):
        if not has_hosts() or not STAND_IN.exists():
            self.skipTest("this needs the test hosts' namespaces, and libfabric")
        self.need("mpiexec.hydra")

    def assert_used_rdma(self, job):
        self.assert_passed(job, "passed", "ofi_bytes")
        self.assertNotIn("tcp_bytes", job.stdout)
        self.assertNotIn("stand-in:", job.stdout)

    def assert_told_once(self, job, pattern):
        self.assertEqual(job.returncode, 0, job.stdout)
        self.assertIn("tcp_bytes", job.stdout)
        self.assertEqual(job.stdout.count("much slower"), 1, job.stdout)
        self.assertRegex(job.stdout, re.compile(pattern, re.DOTALL))

    def test_each_provider_is_chosen_and_gets_what_it_needs(self):
        def run(case):
            command = hydra("h1:1,h2:1", TRAFFIC, "medium")
            return start(with_devices(case[0], "h1 h2") + command, case[0], **case[1])

        cases = [(provider, {}) for provider in KERNEL_DRIVERS]
        cases += [("cxi", {"FI_MR_CACHE_MONITOR": "userfaultfd"})]
        cases += [(VERBS, {"STAND_IN_LACKS_SRQ": "1"})]
        self.each(cases, run, lambda _, job: self.assert_used_rdma(job))

    def test_a_job_that_does_without_its_devices_says_so_once(self):
        cases = {
            r"h1 cannot use RDMA.*ofi: .*IPoIB": (with_devices(VERBS), None, {}),
            r"h2 cannot use RDMA": (with_devices(VERBS, "h2 h3"), None, {}),
            r"ofi: .*provider 'nonesuch'": ("", None, {"WEFT_OFI_PROVIDER": "nonesuch"}),
            r"opx cannot open eth0: (?!.*ulimit)": (
                with_devices("opx"),
                "opx",
                {"FI_MR_CACHE_MONITOR": "disabled"},
            ),
            r"not reach rank 3 on h3.*ofi: it does not": (with_devices(VERBS, "h1 h2"), VERBS, {}),
            r"RDMA does not reach.*ofi: no answer": (
                with_devices(VERBS) + "on h3 ip link set eth1 arp off; ",
                VERBS,
                {"FI_TCP_IFACE": "eth1", "WEFT_TCP_INCLUDE": "eth0", "WEFT_PEER_TIMEOUT": "6"},
            ),
        }
        self.each(
            cases,
            lambda key: start(cases[key][0] + THREE_HOSTS, cases[key][1], **cases[key][2]),
            lambda key, job: self.assert_told_once(job, key),
        )

    def test_a_kernel_that_is_not_safe_for_fork_gets_no_window_on_private_pages(self):
        def transfers(start_as):
            command = hydra("h1:1,h2:1", *start_as, TRAFFIC, "everything")
            job = start(with_devices(VERBS, "h1 h2") + command)
            self.assert_used_rdma(job)
            return sum(map(int, re.findall(r"window_rdma (\d+)", job.stdout)))

        self.assertTrue(0 < transfers(["setarch", "--uname-2.6"]) < transfers([]))

    def test_late_sockets_keep_off_the_standard_streams(self):
        command = hydra("h1:1,h2:1,h3:1", TRAFFIC, "closed")
        self.assert_used_rdma(
            on_hosts(command, {"WEFT_TRANSPORTS": "ofi", "WEFT_JOB_COUNTERS": "1"})
        )

    def test_a_user_who_names_tcp_is_not_told(self):
        job = start(with_devices(VERBS) + THREE_HOSTS, None, WEFT_TRANSPORTS="shm,tcp")
        self.assert_passed(job, "passed")

    def test_a_rank_takes_the_nearest_device(self):
        def run(cores):
            script = with_devices(VERBS, "h1", cores) + "ip link delete docker0; "
            return start(script + words(BUILD / "bin/weft-info", "--transports"), FI_TCP_IFACE="")

        everywhere = "0-8191"
        cases = {
            (everywhere, ""): "on eth0\n",
            ("", everywhere): "on eth1, eth0 (distant",
            (everywhere, everywhere): "on eth0, eth1\n",
        }
        self.each(
            cases, run, lambda cores, job: self.assert_passed(job, cases[cores], "ofi between")
        )

    def test_ranks_near_different_planes_meet_on_the_first(self):
        script = with_devices(VERBS, "h1") + with_devices(VERBS, "h2", ("", "0-8191"))
        script += "ip link delete docker0; on h2 ip link delete docker0; "
        script += "on h2 ip link set eth1 arp off; "
        self.assert_used_rdma(
            start(script + hydra("h1:1,h2:1", TRAFFIC, "medium"), FI_TCP_IFACE="")
        )


if __name__ == "__main__":
    main()
