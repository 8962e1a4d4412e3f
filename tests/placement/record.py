"""Fills in maps.txt by running each line under its own launcher. `make maps` runs this."""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from placement.pretend import MAPS, Line, launch, map_of, read_lines

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "bench"))
from compare import PEERS, install_peers

LAUNCHERS = {
    "ompi4": ["orterun", "--allow-run-as-root"],
    "ompi5": [str(PEERS / "ompi/bin/mpirun"), "--allow-run-as-root"],
    "hydra": [str(PEERS / "mpich/bin/mpiexec.hydra")],
    "intel": [str(PEERS / "impi/bin/mpiexec.hydra")],
}


def record(line: Line) -> str:
    for _ in range(3):  # Open MPI's daemons now and then fail to start
        result = launch(LAUNCHERS[line.peer], line.topology, line.command)
        if result.returncode == 0:
            return str(map_of(result))
    print(f"{line.peer} refused {line.command}:\n{result.stderr}", file=sys.stderr)
    return "refused"


def main() -> None:
    install_peers()
    with ThreadPoolExecutor(2) as pool:
        maps = pool.map(record, read_lines())
    texts = []
    for text in MAPS.read_text().splitlines():
        if not text.lstrip().startswith("= "):
            texts.append(text)
        if text.partition(" ")[0] in LAUNCHERS:
            texts.append(f"    = {next(maps)}")
    MAPS.write_text("\n".join(texts) + "\n")


if __name__ == "__main__":
    main()
