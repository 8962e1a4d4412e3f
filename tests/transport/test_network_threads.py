"""Threads make first contact together, and then the whole contract runs with real locks."""

import test_transports
from cluster.testbed import Jobs, main


class Threads(Jobs):
    def test_first_contact(self):
        self.each(
            ["shm", *test_transports.NETWORKS],
            lambda name: test_transports.contract(name, "threads"),
            lambda _, job: self.assert_passed(job),
        )


if __name__ == "__main__":
    main()
