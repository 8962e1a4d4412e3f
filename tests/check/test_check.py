"""mpiexec --check gives each wrong program its diagnosis."""

import re
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from launching import BUILD, SANITIZE, Case, mpiexec, run

HERE = Path(__file__).parent
JOB = BUILD / "tests/check/wrong_job"
TWINS_JOB = BUILD / "tests/check/twins_job"
# These programs leak on purpose.
QUIET = {"LSAN_OPTIONS": "detect_leaks=0"}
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

# The same for twins_job.c, whose programs have two ranks and are wrong if told to be.
TWINS = {
    "single": ["breaks the thread level", "MPI_Barrier ... is not on the main thread", "_SINGLE"],
    "funneled": ["is not on the main thread, under MPI_THREAD_FUNNELED"],
    "serialized": ["under MPI_THREAD_SERIALIZED while another thread is in MPI_"],
    "changed_send": ["send buffer is changed", "MPI_Isend ... starts", "MPI_Wait ... finds"],
    "changed_persistent": ["send buffer is changed", "MPI_Send_init ...", "MPI_Waitall ..."],
    "changed_collective": ["send buffer is changed", "MPI_Iallreduce ..."],
    "changed_file": ["send buffer is changed", "MPI_File_iwrite_at ..."],
    "changed_put": ["send buffer is changed", "MPI_Put ...", "MPI_Win_unlock ..."],
    "changed_get": ["result buffer is changed", "MPI_Get ...", "MPI_Win_fence ..."],
    "overlapping_receives": ["two pending receives overlap", "MPI_Irecv ... is still receiving"],
    "sent_while_received": ["sent and received at once", "MPI_Send ... sends from"],
    "overlapping_exchange": ["own buffers overlap", "MPI_Sendrecv ... receives into bytes that"],
    "overlapping_blocks": ["own buffers overlap", "MPI_Allgatherv ... receives twice"],
    "overlapping_type": ["own buffers overlap", "MPI_Recv ... receives twice"],
    "unmapped": ["outside the process's memory", "MPI_Send ..."],
    "ready_send": ["before its receive", "0: MPI_Rsend ...", "1: MPI_Irecv ... is posted after"],
    "fence_conflict": [
        "conflict in one epoch on the window from MPI_Win_create ...",
        "rank 0: MPI_Put ... writes bytes 0 to 7 of rank 0's window",
        "rank 1: MPI_Get ... reads bytes 4 to 7",
    ],
    "lock_conflict": ["conflict in one epoch", "MPI_Put ... writes", "MPI_Get ... reads"],
    "exposure_conflict": ["conflict in one epoch", "rank 0: MPI_Put", "rank 1: MPI_Put"],
    "accumulate_conflict": ["updates bytes 0 to 3 of rank 0's window, as MPI_FLOAT"],
    "origin_conflict": ["conflict in one epoch", "which are its origin buffer"],
    "target_type": ["origin and target disagree", "moves 1 MPI_INT to the target, as 1 MPI_FLOAT"],
    "fence_assertions": ["disagree on an argument", "asserts neither", "asserts MPI_MODE_NOSUC"],
    "no_put": ["assertion is false", "asserts MPI_MODE_NOPUT", "0: MPI_Put ... writes"],
    "no_precede": ["assertion is false", "asserts MPI_MODE_NOPRECEDE, but completes"],
    "missing_fence": ["different collectives on the window", "MPI_Win_fence", "MPI_Win_free"],
    "partition_type": ["type of a partitioned", "sends 4 MPI_INT", "expects 4 MPI_FLOAT"],
    "partition_size": ["size of a partitioned", "sends 4 MPI_INT", "expects 6 MPI_INT"],
    "partition_tag": ["never paired", "MPI_Psend_init ... has no", "MPI_Precv_init ... has no"],
    "file_order": ["different collectives on the file from MPI_File_open", "1: MPI_File_sync"],
    "file_view": ["disagree on an argument", "etype of extent 4", "etype of extent 8"],
    "file_seek": ["has offset 0 from MPI_SEEK_SET", "has offset 0 from MPI_SEEK_END"],
    "file_type": ["names 1 MPI_FLOAT, where the view has 1 MPI_INT"],
}
if not SANITIZE:  # which has a heap of its own, and finds these itself
    TWINS |= {
        "short_block": ["too short", "MPI_Allgather ... names 42 MPI_INT", "on the heap has room"],
        "short_large_block": ["too short", "MPI_Recv ...", "its block on the heap"],
        "freed_window": ["memory is gone", "MPI_Win_free ... finds that it has been freed"],
        "returned_function": ["memory is gone", "MPI_Irecv ...", "MPI_Wait ... finds that the fun"],
    }
if not SANITIZE and "LIBDW_HEADERS-NOTFOUND" not in (BUILD / "CMakeCache.txt").read_text():
    TWINS |= {
        "short_global": ["span 68 bytes, but the variable in has room for 64"],
        "short_local": ["span 16 bytes, but the variable pair has room for 8"],
    }


def pattern(text):
    return re.escape(text).replace(re.escape("..."), r"at \w+_job\.c:\d+")


class Findings(Case):
    def test_each_wrong_program_gets_its_diagnosis(self):
        def check(row):
            return mpiexec("--check", "-n", row[1], JOB, row[0], cwd=self.folder, env=QUIET)

        with ThreadPoolExecutor(len(WRONG)) as pool:
            results = list(pool.map(check, WRONG))
        for (name, _, status, expected), result in zip(WRONG, results, strict=True):
            with self.subTest(name):
                self.assertEqual(result.returncode, status, result.stderr)
                self.assertLessEqual(result.stderr.count("check: error"), 1, result.stderr)
                for text in expected:
                    self.assertRegex(result.stderr, pattern(text))

    def run_twins(self, *arguments, flags=("--check",)):
        return mpiexec(*flags, "-n", 2, TWINS_JOB, *arguments, env=QUIET)

    def test_each_wrong_twin_gets_its_diagnosis(self):
        with ThreadPoolExecutor(8) as pool:
            results = list(pool.map(lambda name: self.run_twins("wrong", name), TWINS))
        for (name, expected), result in zip(TWINS.items(), results, strict=True):
            with self.subTest(name):
                self.assertEqual(result.returncode, ERROR, result.stderr)
                for text in expected:
                    self.assertRegex(result.stderr, pattern(text))

    def test_each_right_twin_gets_none(self):
        for names in (["single"], ["funneled"], ["serialized"], list(TWINS)[3:]):
            result = self.run_twins("right", *names)
            self.assertEqual((result.returncode, result.stderr), (0, ""))

    def test_it_can_go_on_and_tells_each_finding_once(self):
        names = ["ready_send", "ready_send", "lock_conflict", "partition_type", "library"]
        result = self.run_twins("wrong", *names, flags=["--check-continue"])
        self.assertEqual((result.returncode, result.stdout), (ERROR, "done\n"), result.stderr)
        self.assertEqual(result.stderr.count("check: error"), 6, result.stderr)

    def test_findings_inside_named_libraries_are_left_out(self):
        self.assert_fails(self.run_twins("wrong", "library"), ERROR, "at sloppy.c:")
        result = self.run_twins("wrong", "library", flags=["--check-ignore", "a.b, libSloppy"])
        self.assertEqual((result.returncode, result.stderr), (0, ""))
        result = self.run_twins(
            "wrong", "library", "target_type", flags=["--check-ignore", "sloppy"]
        )
        self.assert_fails(result, ERROR, "origin and target disagree")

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
