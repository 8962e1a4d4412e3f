"""Whatever Debian's MPICH or Open MPI lets pass in odd_calls.c has the same outcome on Weft."""

import re
import unittest

from abis import HERE, ROOT, SANITIZE, Case

LAUNCHERS = {
    "mpich": ["mpiexec.mpich"],
    "openmpi": ["mpiexec.openmpi", "--allow-run-as-root", "--oversubscribe"],
}
# Misaligned types, whose extents the standard does define.
EXTENT = re.compile(r"[a-z]+\(")


@unittest.skipIf(SANITIZE, "the program leaves what its odd calls have made")
class OddCalls(Case):
    def assert_outcomes(self, program, expected):
        """None stands for any outcome."""
        lines = self.launch(2, program).splitlines()
        self.assertEqual(len(lines), len(expected))
        self.assertEqual([want or line for want, line in zip(expected, lines, strict=True)], lines)

    def test_each_abi(self):
        accepted = []
        for abi, launcher in LAUNCHERS.items():
            program = self.build(abi, "-w", HERE / "odd_calls.c")
            own = self.output(ROOT / "scripts/loopback-only", *launcher, "-n", 2, program)
            lines = [None if line.endswith(": refused") else line for line in own.splitlines()]
            self.assertGreater(len(lines), 800)
            accepted.append(set(lines) - {None})
            with self.subTest(abi):
                self.assert_outcomes(program, lines)

        with self.subTest("what both do holds for source that is rebuilt"):
            ours = self.launch(2, self.build("standard", "-w", HERE / "odd_calls.c")).splitlines()
            shared = {line for line in accepted[0] & accepted[1] if not EXTENT.match(line)}
            self.assertEqual(shared - set(ours), set())


if __name__ == "__main__":
    unittest.main()
