"""docs/settings.md says what the table of settings says. With --rewrite, this makes it so."""

import os
import re
import sys
import unittest
from pathlib import Path

from launching import BUILD, run

PAGE = Path(__file__).resolve().parents[2] / "docs/settings.md"
ROWS = r"(?m)(^\| `WEFT_.*\n)+"


def rows_from_library():
    for name in [name for name in os.environ if name.startswith("WEFT_")]:
        del os.environ[name]
    listing = run(BUILD / "bin/weft-info").stdout
    for name, default, lines in re.findall(r"(?m)^  (WEFT_\w+)=(.*)\n((?:      .*\n)+)", listing):
        meaning = " ".join(lines.split()).replace("|", ", ")
        yield f"| `{name}` | {default or 'Empty'} | {meaning} |\n"


class SettingsPage(unittest.TestCase):
    maxDiff = None

    def test_it_lists_every_setting_as_the_library_does(self):
        self.assertEqual(re.search(ROWS, PAGE.read_text())[0], "".join(rows_from_library()))


if __name__ == "__main__":
    if "--rewrite" in sys.argv:
        PAGE.write_text(re.sub(ROWS, "".join(rows_from_library()), PAGE.read_text()))
    else:
        unittest.main()
