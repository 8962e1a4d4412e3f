#!/usr/bin/env python3
"""Run Weft beside Open MPI and MPICH on the same UCX, and on the same libfabric provider.

All three load the peers' builds of those libraries, so only the MPI layers differ. Figures are
microseconds a message, and the last column is the best peer's divided by Weft's. The stacks over
shared memory make no system calls, so like a NIC they expose the layers' own cost. --instructions
counts, with callgrind, what the sender and the receiver of 8 bytes spend outside the kernel.
"""

import argparse
import re
import sys
import tempfile
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from compare import (
    HERE,
    LOOPBACK_ONLY,
    PEERS,
    Figures,
    Library,
    Samples,
    Settings,
    figures,
    install_peers,
    peers,
    program,
    report,
    weft,
)

STACKS = {
    "ucx-tcp": {"UCX_TLS": "tcp,self", "UCX_NET_DEVICES": "lo"},
    "ucx-shm": {"UCX_TLS": "posix,cma,self", "UCX_POSIX_ERROR_HANDLING": "y"},
    "ofi-tcp": {"FI_PROVIDER": "tcp;ofi_rxm"},
    "ofi-shm": {"FI_PROVIDER": "shm"},
}


def settings_for(name: str, stack: str, scratch: str) -> Settings:
    """Keeps the library off its own shared memory, and on the stack."""
    layer, provider = stack[:3], STACKS[stack].get("FI_PROVIDER", "")
    if name == "weft":
        return {
            "WEFT_TRANSPORTS": layer,
            "WEFT_OFI_PROVIDER": provider,
            "LD_LIBRARY_PATH": f"{scratch}/lib",
        }
    if name == "mpich5":
        return {"MPIR_CVAR_NOLOCAL": "1", "MPIR_CVAR_CH4_NETMOD": layer}
    return {
        "OMPI_MCA_pml": "ucx" if layer == "ucx" else "cm",
        "OMPI_MCA_pml_ucx_tls": "any",
        "OMPI_MCA_pml_ucx_devices": "any",
        "OMPI_MCA_mtl": "ofi",
        "OMPI_MCA_mtl_ofi_provider_include": provider,
        "OMPI_MCA_btl": "self",
        "OMPI_MCA_coll": "^ucc,han",
    }


def lend_libraries(scratch: str) -> None:
    """Gives Weft all of MPICH's libraries but MPI itself."""
    folder = Path(scratch, "lib")
    folder.mkdir()
    for path in (PEERS / "mpich/lib").iterdir():
        if not path.name.startswith("libmpi"):
            (folder / path.name).symlink_to(path)


def run(library: Library, *command: str) -> Figures:
    start = [LOOPBACK_ONLY, *library.launcher, "-n", "2"]
    printed = figures(library.name, [*start, *command], library.settings)
    if printed is None and library.name == "weft":
        sys.exit("weft failed")
    return printed or {}


def count(library: Library, built: str, scratch: str) -> Figures:
    counts = {}
    for scene in ("single", "stream"):
        folder = Path(tempfile.mkdtemp(dir=scratch))
        own = f"{folder}/${{WEFT_JOB_RANK:-${{PMI_RANK:-$PMIX_RANK}}}}"
        under = "exec valgrind -q --tool=callgrind '--toggle-collect=counted*'"
        under += f' --callgrind-out-file={own} "$@"'
        printed = run(library, "sh", "-c", under, "sh", built, scene, f"{folder}/turns")
        for rank, side in enumerate(("send", "receive") if printed else ()):
            total = re.findall(r"(?m)^totals: (\d+)", (folder / str(rank)).read_text())[0]
            counts[f"{side}_{scene}"] = round(int(total) / printed["messages"])
    return {case: float(value) for case, value in counts.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=Path, help="folder with Weft's bin/")
    parser.add_argument("--stacks", nargs="+", choices=STACKS, default=list(STACKS))
    parser.add_argument("--peers", nargs="*", choices=["ompi5", "mpich5"])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--instructions", action="store_true")
    options = parser.parse_args()
    install_peers()
    names = ["ompi5", "mpich5"] if options.peers is None else options.peers
    libraries = [library for library in peers() if library.name in names]
    libraries.append(weft(options.prefix.resolve(), "standard"))
    results: dict[str, dict[str, Samples]] = {stack: {} for stack in options.stacks}
    with tempfile.TemporaryDirectory() as scratch:
        lend_libraries(scratch)
        for stack in options.stacks * (1 if options.instructions else options.rounds):
            for library in libraries:
                settings = STACKS[stack] | settings_for(library.name, stack, scratch)
                placed = replace(library, settings=settings)
                built = program(library.compiler, HERE / "networks.c", scratch)
                found = (
                    count(placed, built, scratch) if options.instructions else run(placed, built)
                )
                for case, value in found.items():
                    samples = results[stack].setdefault(f"{stack}.{case}", defaultdict(list))
                    samples[library.name].append(value)
    report(results, {}, [library.name for library in libraries])


if __name__ == "__main__":
    main()
