"""A folder includes only itself and the folders below it, and no transport's own headers."""

import re
import unittest
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

# From the bottom up. Folders on one level do not know each other.
LEVELS = [
    ["base"],
    ["hardware"],
    ["object"],
    ["job"],
    ["memory"],
    ["progress"],
    ["transport"],
    ["datatype"],
    ["device"],
    ["message"],
    ["collective"],
    ["comm"],
    ["window"],
    ["file"],
    ["check", "profile"],
    ["runtime"],
    ["bindings"],
    ["tools"],
]
LEVEL_OF = {folder: level for level, folders in enumerate(LEVELS) for folder in folders}


def folder_of(path):
    parts = path.resolve().relative_to(ROOT).parts
    return parts[1] if parts[0] == "src" else parts[0]


def wrong_includes(path, text):
    """The headers that a file at `path` must not include."""
    folder = folder_of(path)
    for header in re.findall(r'(?m)^\s*#\s*include\s*["<](.*?)[">]', text):
        used = folder_of(path.parent / header) if ".." in header else header.partition("/")[0]
        upward = used != folder and LEVEL_OF.get(used, -1) >= LEVEL_OF[folder]
        is_private = re.search(r"(?:^|/)transport/(\w+)/", header)
        intrudes = is_private and folder != "transport" and is_private[1] != "network"
        if upward or intrudes or (header == "mpi.h" and LEVEL_OF[folder] < LEVEL_OF["bindings"]):
            yield header


class Layers(unittest.TestCase):
    def test_every_folder_has_a_level(self):
        folders = {path.name for path in (ROOT / "src").iterdir() if path.is_dir()}
        self.assertEqual(folders - LEVEL_OF.keys(), set())

    def test_includes_point_down(self):
        files = [*ROOT.glob("src/*/**/*.[ch]"), *ROOT.glob("bindings/**/*.[ch]")]
        self.assertTrue(files)
        wrong = [
            f"{path.relative_to(ROOT)} includes {header}"
            for path in files
            for header in wrong_includes(path, path.read_text())
        ]
        self.assertFalse(wrong, "\n" + "\n".join(wrong))

    def test_each_type_name_has_one_meaning(self):
        homes = defaultdict(set)
        for path in [*ROOT.glob("src/**/*.[ch]"), *ROOT.glob("bindings/**/*.[ch]")]:
            for name in re.findall(r"(?m)^(?:struct|enum|union) (\w+) {", path.read_text()):
                homes[name].add(str(path.relative_to(ROOT)))
        self.assertIn("request", homes)
        self.assertEqual({name: paths for name, paths in homes.items() if len(paths) > 1}, {})

    def test_the_check_sees_each_kind_of_fault(self):
        text = """#include "comm/comm.h"
                  #include "window/window.h"
                  #include "file/file.h"
                  #include "../runtime/session.h"
                  #include "transport/peer.h"
                  #include "transport/shm/shm.h"
                  #include <mpi.h>
                  #include <sys/mman.h>"""
        self.assertEqual(
            list(wrong_includes(ROOT / "src/window/any.c", text)),
            ["file/file.h", "../runtime/session.h", "transport/shm/shm.h", "mpi.h"],
        )


if __name__ == "__main__":
    unittest.main()
