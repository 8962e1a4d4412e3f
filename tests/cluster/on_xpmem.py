"""Jobs in the emulated guest, with the XPMEM module loaded. `make xpmem XPMEM=FOLDER` runs this."""

import os
import re
from pathlib import Path

from cluster.testbed import BUILD, HERE, MPIEXEC, Jobs, main, run, words

SINGLE_COPY = BUILD / "tests/memory/single_copy_job"
MESSAGES = 28  # of 96 KiB, in that job


def installed(name):
    found = sorted(Path(os.environ["XPMEM"]).resolve().rglob(name))
    if not found:
        raise SystemExit(f"{os.environ['XPMEM']} has no {name}")
    return found[0]


def counted(*command, ranks=2, **variables):
    settings = [f"WEFT_{name}={text}" for name, text in ({"SINGLE_COPY": "on"} | variables).items()]
    return words("env", *settings, MPIEXEC, "--counters", "-n", ranks, *command)


class Xpmem(Jobs):
    """One guest runs all the jobs, since it takes long to start."""

    @classmethod
    def setUpClass(cls):
        folder = installed("libxpmem.so.0").parent
        jobs = {
            "no module": counted(SINGLE_COPY),
            "loading": words("insmod", installed("xpmem.ko")),
            "no library": "LD_LIBRARY_PATH= " + counted(SINGLE_COPY),
            "info": words(BUILD / "bin/weft-info", "--transports"),
            "usual": counted(SINGLE_COPY),
            "tiny cache": counted(SINGLE_COPY, REGISTRATION_CACHE_LIMIT="3M"),
            "off": counted(SINGLE_COPY, SINGLE_COPY="off"),
            "model": counted(BUILD / "tests/window/model_job"),
            "contention": counted(BUILD / "tests/window/contention_job", ranks=3),
        }
        script = f"export LD_LIBRARY_PATH={words(folder)}"
        for name, command in jobs.items():
            script += f"; echo @{name}; {command}; echo status $?"
        cls.guest = run([HERE / "verbs", "sh", "-c", script], {"LIMIT": "600"}, seconds=620)

    def output_of(self, name):
        found = re.search(rf"@{name}\n([^@]*)", self.guest.stdout)
        self.assertRegex(found[1] if found else "", r"(?m)^status 0", self.guest.stdout)
        return found[1]

    def counter(self, name, counter):
        found = re.search(rf"{counter}\s+(\d+)", self.output_of(name))
        return int(found[1]) if found else 0

    def test_messages_and_windows_use_plain_loads(self):
        self.assertEqual(self.counter("usual", "bytes_attached"), MESSAGES * 96 << 10)
        self.assertGreater(self.counter("usual", "cache_hits"), MESSAGES / 3)
        self.assertEqual(self.counter("usual", "window_messages"), 0)
        self.assertIn("with XPMEM", self.output_of("info"))

    def test_eviction(self):
        self.assertEqual(self.counter("tiny cache", "bytes_attached"), MESSAGES * 96 << 10)
        self.assertGreater(self.counter("tiny cache", "cache_evictions"), 0)

    def test_without_it_nothing_changes(self):
        for name in ("no module", "no library", "off"):
            self.assertEqual(self.counter(name, "bytes_attached"), 0)
            self.assertGreater(self.counter(name, "window_messages"), 0)

    def test_windows(self):
        self.output_of("model")
        self.assertEqual(self.counter("contention", "window_messages"), 0)


if __name__ == "__main__":
    main()
