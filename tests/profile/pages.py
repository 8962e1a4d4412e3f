"""Runs a job with --profile, and reads the figures that its page draws."""

import json
import re
from collections import namedtuple

import launching

SCENES = launching.BUILD / "tests/profile/scenes_job"
POINT_TO_POINT, ONE_SIDED, COLLECTIVE = range(3)

Row = namedtuple("Row", "world rank profiled unfinished stopped_in elapsed inside waiting program")


def used_cells(runs):
    triples = zip(runs[::3], runs[1::3], runs[2::3], strict=True)
    cells = [(messages, size) for length, messages, size in triples for _ in range(length)]
    return {index: cell for index, cell in enumerate(cells) if cell != (0, 0)}


class Page:
    def __init__(self, path):
        self.text = path.read_text(encoding="ascii")
        self.data = json.loads(re.search(r'(?s)<script id="data".*?>(.*?)</script', self.text)[1])
        self.rows = [Row(*row) for row in self.data["rows"]]
        self.calls = {call["name"]: call for call in self.data["calls"]}

    def counts_and_bytes(self):
        return {name: (call["count"], call["bytes"]) for name, call in self.calls.items()}

    def flows(self, kind):
        """Messages and bytes, by sender and receiver."""
        cells = used_cells(self.data["traffic"][kind]["map"])
        return {divmod(index, self.data["side"]): cell for index, cell in cells.items()}

    def sizes(self, kind):
        """Messages and bytes, by the number of bits in a message's size."""
        return used_cells(self.data["traffic"][kind]["sizes"])


class Case(launching.Case):
    def launch(self, *words, path="profile.html", **options):
        return launching.mpiexec("--profile", path, *words, cwd=self.folder, **options)

    def profile(self, *words, status=0):
        result = self.launch(*words)
        self.assertEqual(result.returncode, status, result.stderr)
        self.summary = result.stderr
        page = Page(self.folder / "profile.html")
        for row in page.rows:
            self.assertTrue(0 <= row.waiting <= row.inside <= row.elapsed, row)
        return page
