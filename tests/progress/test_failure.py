"""Each kind of wait ends with the error of an endpoint that has failed."""

import unittest
from concurrent.futures import ThreadPoolExecutor

from launching import BUILD, Case, mpiexec

CALLS = ["send", "receive", "probe", "board", "schedule", "lock", "any", "all"]


def outcome(call):
    return mpiexec("-n", 2, BUILD / "tests/progress/failure", call).stdout


class Failure(Case):
    def test_every_wait_returns_the_error(self):
        with ThreadPoolExecutor(len(CALLS)) as pool:
            outcomes = dict(zip(CALLS, pool.map(outcome, CALLS), strict=True))
        self.assertEqual(outcomes, dict.fromkeys(CALLS, "failed\n"))


if __name__ == "__main__":
    unittest.main()
