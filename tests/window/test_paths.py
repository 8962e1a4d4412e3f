"""Runs the window tests on each path, and checks by the counters that it was the one taken."""

import os
import re

from cluster.testbed import LOOPBACK_ONLY, MPIEXEC, Jobs, has_libfabric, has_namespaces, main, run

OFI = {"WEFT_TRANSPORTS": "ofi", "WEFT_OFI_PROVIDER": "tcp;ofi_rxm"}


class Paths(Jobs):
    def counters_of(self, name, variables):
        start = [LOOPBACK_ONLY] if has_namespaces() else []
        program = f"{os.environ['BUILD']}/tests/window/{name}_job"
        job = run([*start, MPIEXEC, "--counters", "-n", 2, program], variables)
        self.assertEqual(job.returncode, 0, job.stdout)
        return {path: int(count) for path, count in re.findall(r"window_(\w+)\s+(\d+)", job.stdout)}

    def test_mapped_windows_need_no_messages(self):
        usual = self.counters_of("contention", {})
        forced = self.counters_of("contention", {"WEFT_DIRECT_WINDOWS": "off"})
        # One of its two kinds of window is mapped.
        self.assertAlmostEqual(usual["messages"] / forced["messages"], 0.5, delta=0.05)

    def test_rdma(self):
        if not has_libfabric():
            self.skipTest("libfabric is missing")
        for name in ("model", "contention"):
            self.assertGreater(self.counters_of(name, OFI)["rdma"], 0)


if __name__ == "__main__":
    main()
