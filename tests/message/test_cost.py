"""The instructions that an 8-byte send and its receive take, counted by callgrind."""

import platform
import re
import shutil
import sys
import unittest

from launching import BUILD, SANITIZE, Case, mpiexec

MESSAGES = 500
# With the caller's loop, and a tenth or so to spare for other compilers.
BUDGETS = {"send": 140, "receive": 225}


class Cost(Case):
    def test_eight_bytes_stay_within_budget(self):
        result = mpiexec(
            *("-n", 2, "valgrind", "-q", "--tool=callgrind", "--toggle-collect=counted*"),
            f"--callgrind-out-file={self.folder}/%q{{WEFT_JOB_RANK}}",
            BUILD / "tests/message/cost_job",
        )
        self.assertEqual(result.returncode, 0, result.stderr)
        for rank, (side, budget) in enumerate(BUDGETS.items()):
            total = re.search(r"(?m)^totals: (\d+)", (self.folder / str(rank)).read_text())
            each = int(total[1]) / MESSAGES
            print(f"{side}: {each:.0f} instructions")
            self.assertTrue(20 < each <= budget, f"a {side} takes {each:.0f} instructions")


if __name__ == "__main__":
    optimised = "CMAKE_BUILD_TYPE:STRING=Release" in (BUILD / "CMakeCache.txt").read_text()
    if SANITIZE or not optimised or platform.machine() != "x86_64" or not shutil.which("valgrind"):
        print("skipped: the budgets are for a plain release build on x86-64, and need valgrind")
        sys.exit(77)
    unittest.main()
