"""Jobs in an emulated guest with a soft-RoCE device, where a stale registration really reads the
old pages and local buffers must be registered. `make rdma` runs this."""

from cluster.testbed import CONTRACT, HERE, MPIEXEC, TRAFFIC, Jobs, main, run, words

VERBS = ["env", "WEFT_TRANSPORTS=ofi", "WEFT_OFI_PROVIDER=verbs;ofi_rxm", "WEFT_PEER_TIMEOUT=120"]

# UCX 1.13 takes the wrong GID of a soft-RoCE device, and drops datagrams for the right one.
UCX = ["env", "UCX_IB_GID_INDEX=1", "UCX_UD_VERBS_ETH_DGID_CHECK=n", "WEFT_PEER_TIMEOUT=120"]
RC_VERBS = [*UCX, "WEFT_TRANSPORTS=ucx", "UCX_TLS=rc_verbs,ud_verbs:aux"]


class Rdma(Jobs):
    def in_guest(self, script, *texts):
        self.need("qemu-system-x86_64")
        job = run([HERE / "verbs", "sh", "-ec", script], seconds=600)
        self.assert_passed(job, *texts)
        return job

    def test_the_contract_with_memory_that_is_mapped_again(self):
        self.in_guest(words(*VERBS, MPIEXEC, "-n", 3, CONTRACT, "plain", "/run"))

    def test_the_contract_with_refusals(self):
        self.in_guest(words(*VERBS, MPIEXEC, "-n", 2, CONTRACT, "unruly", "/run"))

    def test_messages_and_windows_use_rdma_through_the_cache(self):
        job = self.in_guest(words(*VERBS, MPIEXEC, "--counters", "-n", 2, TRAFFIC, "everything"))
        for counter in ("window_rdma", "cache_hits", "cache_invalidations"):
            self.assertRegex(job.stdout, rf"{counter}\s+[1-9]")

    def test_a_message_past_the_locked_memory_limit_goes_by_copies(self):
        # Root is exempt from the limit unless it gives up this capability.
        start = ["setpriv", "--bounding-set=-ipc_lock", *VERBS]
        start += ["RECEIVER_DOES=prlimit --pid $PPID --memlock=0", MPIEXEC, "--counters"]
        job = self.in_guest(words(*start, "-n", 2, TRAFFIC, "medium"))
        self.assertRegex(job.stdout, r"bytes_pipelined\s+[1-9]")

    def test_ucx_is_chosen_between_hosts_by_default_and_else_libfabric(self):
        self.need("mpiexec.hydra")
        start = ["mpiexec.hydra", "-launcher", "fork", "-hosts", "localhost,192.0.2.1", "-n", 2]
        for name, variables in ("ucx", []), ("ofi", ["UCX_TLS=nonesuch"]):
            with self.subTest(name):
                command = words(*UCX, *variables, "WEFT_JOB_COUNTERS=1", *start, TRAFFIC, "medium")
                job = self.in_guest(command, "passed")
                self.assertRegex(job.stdout, rf"{name}_bytes\s+[1-9]")
                self.assertNotRegex(job.stdout, r"tcp_bytes\s+[1-9]")

    def test_the_contract_on_ucx_with_memory_that_is_mapped_again(self):
        self.in_guest(words(*RC_VERBS, MPIEXEC, "-n", 3, CONTRACT, "plain", "/run"))

    def test_messages_and_windows_on_ucx(self):
        job = self.in_guest(words(*RC_VERBS, MPIEXEC, "--counters", "-n", 2, TRAFFIC, "everything"))
        for counter in ("ucx_bytes", "window_rdma", "cache_hits", "cache_invalidations"):
            self.assertRegex(job.stdout, rf"{counter}\s+[1-9]")


if __name__ == "__main__":
    main()
