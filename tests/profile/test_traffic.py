"""The counts and bytes of known programs, in each ABI and language."""

import shutil
import unittest
from pathlib import Path

from launching import BUILD, SANITIZE, run
from pages import COLLECTIVE, ONE_SIDED, POINT_TO_POINT, SCENES, Case

KNOWN_CALLS = {
    "MPI_Comm_split": (4, 0),
    "MPI_Irecv": (40, 0),
    "MPI_Send": (44, 10000),
    "MPI_Wait": (44, 0),
    "MPI_Recv_init": (8, 0),
    "MPI_Send_init": (8, 0),
    "MPI_Startall": (12, 48000),
    "MPI_Waitall": (12, 0),
    "MPI_Request_free": (16, 0),
    "MPI_Type_commit": (4, 0),
    "MPI_Sendrecv": (4, 8),
    "MPI_Gather": (8, 36),
    "MPI_Win_allocate": (4, 0),
    "MPI_Win_fence": (8, 0),
    "MPI_Put": (1, 64),
    "MPI_Get": (1, 128),
    "MPI_Fetch_and_op": (2, 12),
    "MPI_Win_free": (4, 0),
    "MPI_Bcast": (4, 400),
    "MPI_Allreduce": (4, 80),
    "MPI_Allgather": (4, 112),
    "MPI_Alltoall": (4, 12000),
    "MPI_Scatterv": (4, 120),
    "MPI_Cart_create": (4, 0),
    "MPI_Ineighbor_allgather": (4, 1200),
    "MPI_Comm_free": (8, 0),
    "MPI_Finalize": (4, 0),
}
KNOWN_SENDS = {
    **{(rank, (rank + 1) % 4): (10, 1000 * (rank + 1)) for rank in range(4)},
    **{(rank, (rank - 1) % 4): (3, 12000) for rank in range(4)},
    (1, 3): (1, 8),
}
KNOWN_ACCESSES = {(0, 3): (1, 64), (2, 0): (1, 128), (0, 1): (1, 4), (1, 0): (2, 8)}

FORTRAN = """
use mpi
integer :: rank, error, numbers(6) = 0
call MPI_Init(error)
call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
if (rank == 0) call MPI_Send(numbers, 6, MPI_INTEGER, 1, 0, MPI_COMM_WORLD, error)
if (rank == 1) &
  call MPI_Recv(numbers, 6, MPI_INTEGER, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, error)
call MPI_Alltoall(MPI_IN_PLACE, 0, MPI_INTEGER, numbers, 3, MPI_INTEGER, MPI_COMM_WORLD, error)
call MPI_Finalize(error)
end
"""


def known_blocks(sender, receiver):
    blocks = [1000]
    blocks += [12] if receiver == 3 else []
    blocks += [40 * (receiver - 1)] if sender == 0 and receiver > 1 else []
    blocks += [200] if abs(sender - receiver) == 1 else []
    return len(blocks), sum(blocks)


class Traffic(Case):
    def in_each_abi(self, wrapper, source, ranks, check):
        for name in (BUILD / "bin" / wrapper, f"{wrapper}.mpich", f"{wrapper}.openmpi"):
            with self.subTest(name):
                if not shutil.which(name):
                    self.skipTest(f"{name} is missing")
                options = [f"-fsanitize={SANITIZE}"] if SANITIZE else []
                built = run(name, *options, source, "-o", "program", cwd=self.folder)
                self.assertEqual(built.returncode, 0, built.stderr)
                check(self.profile("-n", ranks, "./program"))

    def check_known(self, page):
        self.assertEqual(page.counts_and_bytes(), KNOWN_CALLS)
        self.assertEqual(page.flows(POINT_TO_POINT), KNOWN_SENDS)
        self.assertEqual(page.flows(ONE_SIDED), KNOWN_ACCESSES)
        pairs = [(one, other) for one in range(4) for other in range(4) if one != other]
        self.assertEqual(page.flows(COLLECTIVE), {pair: known_blocks(*pair) for pair in pairs})
        self.assertEqual(
            page.sizes(POINT_TO_POINT),
            {4: (1, 8), 7: (10, 1000), 8: (10, 2000), 9: (20, 7000), 12: (12, 48000)},
        )
        self.assertEqual(
            (page.calls["MPI_Put"]["callers"], page.calls["MPI_Put"]["mostRow"]), (1, 0)
        )

    def test_c(self):
        self.in_each_abi("mpicc", Path(__file__).with_name("known.c"), 4, self.check_known)

    def check_fortran(self, page):
        self.assertEqual(
            page.counts_and_bytes(),
            {
                "MPI_Send": (1, 24),
                "MPI_Recv": (1, 0),
                "MPI_Alltoall": (2, 24),
                "MPI_Finalize": (2, 0),
            },
        )
        self.assertEqual(page.flows(POINT_TO_POINT), {(0, 1): (1, 24)})
        self.assertEqual(page.flows(COLLECTIVE), {(0, 1): (1, 12), (1, 0): (1, 12)})

    def test_fortran(self):
        (self.folder / "known.f90").write_text(FORTRAN)
        self.in_each_abi("mpif90", "known.f90", 2, self.check_fortran)

    def test_partitions_persistent_collectives_large_counts_and_files(self):
        page = self.profile("-n", 2, SCENES, "newer")
        self.assertEqual(page.flows(POINT_TO_POINT), {(0, 1): (3, 300)})
        self.assertEqual(page.flows(COLLECTIVE), {(0, 1): (3, 90), (1, 0): (3, 90)})
        calls = page.counts_and_bytes()
        self.assertEqual(calls["MPI_Start"], (12, 480))
        self.assertEqual(calls["MPI_Reduce_scatter"], (2, 22))
        self.assertEqual(calls["MPI_File_write_at_all"], (2, 80))

    def test_threads_lose_no_count(self):
        page = self.profile("-n", 2, SCENES, "threads")
        self.assertEqual(page.counts_and_bytes()["MPI_Sendrecv"], (4000, 32000))
        self.assertEqual(page.flows(POINT_TO_POINT), {(0, 1): (2000, 16000), (1, 0): (2000, 16000)})

    def test_spawned_ranks_follow_their_parents(self):
        page = self.profile("-n", 2, SCENES, "spawn")
        self.assertEqual([row[:2] for row in page.rows], [(0, 0), (0, 1), (1, 0), (1, 1), (1, 2)])
        self.assertEqual(page.flows(COLLECTIVE), {(1, child): (1, 70) for child in (2, 3, 4)})
        self.assertEqual(
            page.flows(POINT_TO_POINT), dict.fromkeys([(2, 3), (3, 4), (4, 2)], (1, 100))
        )

    def test_programs_that_a_script_runs_in_turn_add_up(self):
        page = self.profile("-n", 2, self.script("twice", f"{SCENES} ring && {SCENES} session"))
        self.assertEqual(page.flows(POINT_TO_POINT), {(0, 1): (2, 200), (1, 0): (2, 200)})
        self.assertEqual(page.calls["MPI_Sendrecv"]["callers"], 2)

    @unittest.skipIf(SANITIZE, "so many sanitized ranks take too long")
    def test_many_ranks_share_cells(self):
        page = self.profile("-n", 259, SCENES, "ring")
        self.assertEqual((len(page.rows), page.data["side"]), (259, 130))
        pairs = [(rank // 2, (rank + 1) % 259 // 2) for rank in range(259)]
        self.assertEqual(page.flows(POINT_TO_POINT), dict.fromkeys(pairs, (1, 100)))
        self.assertLess(len(page.text), 60_000)


if __name__ == "__main__":
    unittest.main()
