"""Weft's map of each line in maps.txt is its own launcher's, or the docs say why not."""

import os
import unittest
from concurrent.futures import ThreadPoolExecutor

from placement.pretend import HERE, preview, read_lines


class Maps(unittest.TestCase):
    def test_each_line(self):
        lines = read_lines()
        self.assertGreaterEqual(len(lines), 80)
        manual = (HERE.parents[1] / "docs/placement.md").read_text()
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            results = list(pool.map(lambda line: preview(line.topology, line.command), lines))
        for line, result in zip(lines, results, strict=True):
            with self.subTest(f"[{line.topology}] {line.peer} {line.command}"):
                self.assertIn(result.returncode, (0, 2), result.stderr)
                shown = "refused" if result.returncode else result.map
                if line.difference:
                    self.assertNotEqual(shown, line.map)
                    self.assertIn(f"| {line.difference} |", manual)
                else:
                    self.assertEqual(shown, line.map, result.stderr)


if __name__ == "__main__":
    unittest.main()
