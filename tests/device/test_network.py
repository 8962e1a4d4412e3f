"""Messages between GPUs by a network that reaches their memory, or refuses to: see gpudirect.c."""

import os
import sys
import unittest

from launching import BUILD, Case, mpiexec

NIC = BUILD / "tests/device/gpudirect"


class Network(Case):
    def check_messages(self, **variables):
        settings = {"WEFT_TRANSPORTS": "ucx", "UCX_TLS": "tcp"} | variables
        self.assert_prints(mpiexec("-n", 2, BUILD / "tests/device/messages_job", env=settings), [])

    def test_the_nic_gets_device_memory_directly(self):
        self.check_messages(LD_LIBRARY_PATH=str(NIC), NIC_REACHES="1")

    def test_refused_memory_is_staged(self):
        self.check_messages(LD_LIBRARY_PATH=str(NIC), NIC_REFUSES="1")


if __name__ == "__main__":
    if not (NIC / "libucp.so.0").exists() or os.environ.get("GPU") == "real":
        print("skipped: it needs UCX, and the stand-in")
        sys.exit(77)
    unittest.main()
