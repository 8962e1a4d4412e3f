"""Jobs in an emulated guest with a soft-RoCE device, where a stale registration really reads the
old pages and local buffers must be registered. `make rdma` runs this."""

from cluster.testbed import CONTRACT, HERE, MPIEXEC, TRAFFIC, Jobs, main, run, words

VERBS = ["env", "WEFT_TRANSPORTS=ofi", "WEFT_OFI_PROVIDER=verbs;ofi_rxm", "WEFT_PEER_TIMEOUT=120"]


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

    def test_rdma_is_chosen_between_hosts_by_default(self):
        self.need("mpiexec.hydra")
        start = ["mpiexec.hydra", "-launcher", "fork", "-hosts", "localhost,192.0.2.1", "-n", 2]
        job = self.in_guest(
            words("env", "WEFT_JOB_COUNTERS=1", *start, TRAFFIC, "medium"), "passed"
        )
        self.assertRegex(job.stdout, r"ofi_bytes\s+[1-9]")
        self.assertNotRegex(job.stdout, r"tcp_bytes\s+[1-9]")


if __name__ == "__main__":
    main()
