#!/usr/bin/env python3
"""Checks each model with spin, once for each "check:" line at its top. A "fault:" line seeds a
fault, which spin must find."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path


def search(model: Path, macros: str) -> str:
    """What spin says after it has visited every state, or found an error."""
    with tempfile.TemporaryDirectory() as folder:
        for command in [
            ["spin", *(f"-D{macro}" for macro in macros.split()), "-a", str(model)],
            ["cc", "-w", "-DSAFETY", "-DNOFAIR", "-o", "pan", "pan.c"],
        ]:
            subprocess.run(command, cwd=folder, check=True)
        return subprocess.check_output(["./pan", "-n", "-w22", "-m200000"], cwd=folder, text=True)


def finding(kind: str, report: str) -> str | None:
    """None unless the report is what that kind of line expects."""
    if kind == "fault":
        found = re.search(r"(?<=pan:1: )(assertion violated|invalid end state)", report)
    elif "errors: 0" in report and not re.search("too small|not completed", report):
        found = re.search(r"\d+ states", report)
    else:
        return None
    return found[0] if found else None


def main() -> bool:
    has_failed = False
    for model in sorted(Path(__file__).resolve().parent.glob("*.pml")):
        for kind, macros in re.findall(r"\* (check|fault): (.*)", model.read_text()):
            report = search(model, macros)
            found = finding(kind, report)
            print(f"{model.name} {kind} {macros}:", found or f"FAILED\n{report}", flush=True)
            has_failed |= not found
    return has_failed


if __name__ == "__main__":
    sys.exit(main())
