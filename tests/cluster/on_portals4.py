"""Jobs on the Portals 4 that is installed in $PORTALS4, on loopback. `make portals4` runs this."""

import os
import tempfile

from cluster.testbed import BUILD, CONTRACT, LOOPBACK_ONLY, MPIEXEC, TRAFFIC, Jobs, main, run

HERE = BUILD / "tests/cluster"
PORTALS4 = {
    "WEFT_TRANSPORTS": "portals4",
    "PTL_IFACE_NAME": "lo",
    "LD_LIBRARY_PATH": "{0}/lib:{0}/lib64".format(os.environ["PORTALS4"]),
    "LD_PRELOAD": str(HERE / "libreference_mends.so"),
}
# Two entries for packets, so senders must often try again, and two regions at a time.
SHORT_LISTS = {"PTL_LIM_MAX_LIST_SIZE": "2"}


def job(ranks, *command, **variables):
    start = [LOOPBACK_ONLY, MPIEXEC, "--counters", "-n", ranks]
    return run([*start, *command], PORTALS4 | variables, seconds=300)


def contract(mode, ranks=3, **variables):
    with tempfile.TemporaryDirectory() as folder:
        return job(ranks, CONTRACT, mode, folder, **variables)


class Portals4(Jobs):
    def test_the_contract(self):
        """It has a failed get, and gets and puts of many pieces."""
        for mode in ("plain", "unruly", "threads", "shuffled"):
            with self.subTest(mode):
                self.assert_passed(contract(mode))

    def test_the_contract_with_short_lists(self):
        self.assert_passed(contract("plain", **SHORT_LISTS))

    def test_a_peer_that_ends_in_good_order_is_no_fault(self):
        self.assert_passed(contract("departure", WEFT_PEER_TIMEOUT="4"))

    def test_a_rank_without_the_secret_is_not_heard(self):
        result = contract("impostor", ranks=2, WEFT_PEER_TIMEOUT="2")
        self.assert_failed(result, r"rank 0: cannot reach rank 1 on \S+ portals4 nid")
        self.assertNotIn("delivered", result.stdout)

    def test_the_stress_program(self):
        self.assert_passed(job(3, BUILD / "tests/message/stress_job"))

    def test_windows_run_on_the_nic(self):
        result = job(2, TRAFFIC, "everything")
        self.assert_passed(result, "passed")
        for counter in ("portals4_bytes", "window_rdma", "messages_rendezvous_get"):
            self.assertRegex(result.stdout, rf"{counter}\s+[1-9]")

    def test_a_dropped_event_ends_the_job(self):
        self.assert_failed(job(1, HERE / "dropped_event"), "portals4 has dropped an event")


if __name__ == "__main__":
    main()
