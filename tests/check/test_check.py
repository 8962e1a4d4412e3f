"""mpiexec --check gives each wrong program its diagnosis."""

import re
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from launching import BUILD, SANITIZE, Case, mpiexec, run

HERE = Path(__file__).parent
JOB = BUILD / "tests/check/wrong_job"
NOTE, ERROR, DEADLOCK = 0, 1, 123


def at(marker):
    lines = (HERE / "wrong_job.c").read_text().splitlines()
    return f"at wrong_job.c:{1 + next(i for i, s in enumerate(lines) if f'/* {marker} */' in s)}"


# A program, its ranks, its exit status, and what it must print. "..." stands for a source line.
WRONG = [
    ("kind", 3, ERROR, [f"0: MPI_Bcast {at('bcast')}\n  rank 2: MPI_Barrier {at('barrier')}\n"]),
    ("blocking_and_not", 2, ERROR, ["different collectives on MPI_COMM_WORLD", "1: MPI_Ibarrier"]),
    ("skipped_collective", 2, ERROR, ["rank 0: MPI_Bcast ...\n  rank 1: MPI_Finalize ..."]),
    ("skipped_constructor", 2, ERROR, ["rank 0: MPI_Comm_dup ...\n  rank 1: MPI_Barrier ..."]),
    ("root", 2, ERROR, [at("split"), "rank 1 (0 in the communicator): MPI_Bcast ... has root 1"]),
    ("root_across", 2, ERROR, ["has root MPI_ROOT", "the rest of its group MPI_PROC_NULL"]),
    ("operation", 2, ERROR, ["applies MPI_SUM\n  rank 1: MPI_Iallreduce ... applies MPI_MAX"]),
    ("count", 2, ERROR, ["the size", "1: MPI_Allreduce_init ... sends 3", "expects 4 MPI_INT"]),
    ("one_of_the_counts", 3, ERROR, ["2: MPI_Gatherv ... sends 2", "3 MPI_INT from rank 2"]),
    ("collective_type", 2, ERROR, ["the type of", "sends 2 MPI_INT", "expects 2 MPI_FLOAT"]),
    ("neighbor_count", 2, ERROR, ["sends 2 MPI_INT to rank 0", "expects 1 MPI_INT from rank 1"]),
    (
        "message_type",
        2,
        ERROR,
        [f"{at('send')} sends 4 MPI_INT to rank 1 with tag 7", f"{at('receive')} receives it as 2"],
    ),
    ("field_order", 2, ERROR, ["sends 1 MPI_INT, 1 MPI_FLOAT", "as 1 MPI_FLOAT, 1 MPI_INT"]),
    ("truncation", 2, ERROR, ["has 16 bytes, but the buffer has room for 12"]),
    (
        "unreceived",
        3,
        ERROR,
        [f"never received (6 times, on 2 ranks)\n  rank 1: MPI_Send {at('unreceived')} sends 1"],
    ),
    ("unreceived_buffered", 2, ERROR, ["never received", "MPI_Bsend ... sends 2 MPI_INT to"]),
    ("unreceived_probed", 2, ERROR, ["probed message was never received\n  rank 1: MPI_Mprobe"]),
    ("lost_request", 2, ERROR, [f"never completed\n  rank 0: MPI_Isend {at('lost')}", "MPI_Wait"]),
    ("open_file", 2, ERROR, ["a file was never closed", "MPI_File_open ..."]),
    ("leaks", 2, NOTE, ["freed (10 times, on 2 ranks)", at("leak"), "MPI_Comm_dup ..."]),
    ("bytes", 1, NOTE, ["MPI_Sendrecv ... receives 1 MPI_INT as 4 MPI_BYTE"]),
    ("both_send", 2, DEADLOCK, [f"1: MPI_Send {at('both')} waits", "--check relies on buffering"]),
    ("leaves_early", 2, DEADLOCK, ["0: MPI_Bcast ... waits", "relies on leaving one early"]),
]


def pattern(text):
    return re.escape(text).replace(re.escape("..."), r"at wrong_job\.c:\d+")


class Findings(Case):
    def test_each_wrong_program_gets_its_diagnosis(self):
        def check(row):
            # These programs leak on purpose.
            quiet = {"LSAN_OPTIONS": "detect_leaks=0"}
            return mpiexec("--check", "-n", row[1], JOB, row[0], cwd=self.folder, env=quiet)

        with ThreadPoolExecutor(len(WRONG)) as pool:
            results = list(pool.map(check, WRONG))
        for (name, _, status, expected), result in zip(WRONG, results, strict=True):
            with self.subTest(name):
                self.assertEqual(result.returncode, status, result.stderr)
                self.assertLessEqual(result.stderr.count("check: error"), 1, result.stderr)
                for text in expected:
                    self.assertRegex(result.stderr, pattern(text))

    def test_without_the_option_nothing_is_said(self):
        for name in ("both_send", "message_type", "collective_type"):
            result = mpiexec("-n", 2, JOB, name)
            self.assertEqual((result.returncode, result.stderr), (0, ""))

    def test_the_setting_needs_no_launcher(self):
        self.assert_fails(run(JOB, "bytes", env={"WEFT_CHECK": "on"}), NOTE, "as 4 MPI_BYTE")

    def test_a_rank_without_the_setting_is_named(self):
        program = (JOB, "message_type")
        result = mpiexec("-n", 1, *program, ":", "-n", 1, "env", "WEFT_CHECK=on", *program)
        self.assert_fails(result, None, "rank 0 sent a message without WEFT_CHECK")

    @unittest.skipIf(SANITIZE, "other compilers do not link the sanitizer")
    def test_fortran_in_each_abi(self):
        program = self.folder / "wrong"
        for compiler in (BUILD / "bin/mpifort", "mpif90.mpich", "mpif90.openmpi"):
            with self.subTest(compiler):
                built = run(compiler, "-g", HERE / "wrong.f90", "-o", program)
                self.assertEqual(built.returncode, 0, built.stderr)
                result = mpiexec("--check", "-n", 2, program)
                self.assert_fails(result, ERROR, "MPI_Send at wrong.f90:8 sends 2 MPI_INTEGER")
                self.assertIn("MPI_Recv at wrong.f90:9 receives it as 2 MPI_REAL", result.stderr)


if __name__ == "__main__":
    unittest.main()
