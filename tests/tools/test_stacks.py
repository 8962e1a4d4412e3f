"""A rank that crashes or aborts is shown with its stack, first and alone. Debuggers find ranks."""

import re
import resource
import shutil
import signal
import socket
import subprocess
import sys
import unittest
from pathlib import Path

from jobs import NAMES_FRAMES, together
from launching import BUILD, MPIEXEC, PATIENCE, RANK, SANITIZE, Case, greetings, mpiexec, run

HERE = Path(__file__).parent
CRASH = BUILD / "tests/tools/crash_job"
ISOLATED = HERE.parents[1] / "scripts/loopback-only"
GDB = ("gdb", "-nx", "-q", "-batch", "-iex", "set debuginfod enabled off")
# Then the sanitizer leaves these signals to Weft.
QUIET = {"ASAN_OPTIONS": "handle_segv=0:handle_sigbus=0:detect_leaks=0"}
PROCESS = rf"\n  in process \d+ on {re.escape(socket.gethostname())}\n"
CALLERS = r"    solve at crash_job\.c:\d+\n    main at crash_job\.c:\d+\n$"
SEGV = r"killed by signal 11 \(Segmentation fault\): "


def at(marker):
    lines = (HERE / "crash_job.c").read_text().splitlines()
    return f"at crash_job.c:{1 + next(i for i, s in enumerate(lines) if f'/* {marker} */' in s)}"


STORE = f"no memory at address 0xc{PROCESS}    store {at('store')}\n    go_wrong {at('inlined')}\n"
ANY = "(    .*\n)*"


def setUpModule():
    resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))


@unittest.skipUnless(NAMES_FRAMES, "Weft was built without libdw")
class Crashes(Case):
    def test_each_is_shown_first_and_alone(self):
        was, aborted = "^mpiexec: rank 3 was ", "mpiexec: rank 3 aborted the job with status"
        cases = [
            ("store", 139, f"{was}{SEGV}{STORE}{CALLERS}"),
            ("thread", 139, rf"{was}{SEGV}{STORE}    solve at \S+\n$"),
            (
                "overflow",
                139,
                rf"{was}{SEGV}the stack.*{PROCESS}{ANY}.*of the same\)\n{ANY}{CALLERS}",
            ),
            ("call", 139, f"{was}{SEGV}.*{PROCESS}    a jump to 0x0\n    go_wrong .*\n{CALLERS}"),
            ("assert", 134, rf"{was}killed by signal 6 \(Aborted\){PROCESS}{ANY}{CALLERS}"),
            ("damage", 135, f"{was}killed by signal 7 .*{PROCESS}{ANY}    go_wrong .*\n{ANY}$"),
            ("abort", 5, f"^weft: rank 3: .*\n{aborted} 5{PROCESS}    go_wrong .*\n{CALLERS}"),
            (
                "error",
                1,
                f"^weft: rank 3: MPI_Send.*\n{aborted} 1{PROCESS}.*{at('error')}\n{CALLERS}",
            ),
            (
                "handled",
                11,
                "^mpiexec: rank 3 exited with status 11 without calling MPI_Finalize\n$",
            ),
        ]
        results = together(
            *(
                lambda way=way: mpiexec("-n", 4, CRASH, way, env=QUIET, cwd=self.folder)
                for way, _, _ in cases
            )
        )
        for (way, status, pattern), result in zip(cases, results, strict=True):
            with self.subTest(way):
                self.assertRegex(result.stderr, pattern)
                self.assertEqual(result.returncode, status)
        self.assertIn("kept\n", (self.folder / "log").read_text())

    def test_peers_stay_quiet_on_tcp_and_under_a_script(self):
        for words in [("-x", "WEFT_TRANSPORTS=tcp", CRASH), ("sh", "-c", '"$0" 2>&-; true', CRASH)]:
            with self.subTest(words):
                result = mpiexec("-n", 4, *words, env=QUIET)
                self.assertRegex(result.stderr, f"^mpiexec: rank 3 was {SEGV}{STORE}{CALLERS}")
                self.assertEqual(result.returncode, 139)

    def test_ranks_that_all_abort_give_one_stack(self):
        self.assertEqual(mpiexec("-n", 4, CRASH, "all_abort").stderr.count("go_wrong"), 1)

    def test_a_fork_is_no_rank(self):
        result = mpiexec("-n", 2, CRASH, "fork", env=QUIET)
        self.assertEqual((result.returncode, result.stderr), (0, ""))

    def test_with_no_launcher_and_before_mpi_init(self):
        result = run(CRASH, env=QUIET)
        self.assertRegex(result.stderr, f"^weft: rank 0: {SEGV}{STORE}{CALLERS}")
        self.assertEqual(result.returncode, -signal.SIGSEGV)
        self.assertRegex(run(CRASH, "early").stderr, f"{at('error')}\n{CALLERS}")

    def test_under_another_launcher(self):
        if not shutil.which("mpiexec.hydra") or run(ISOLATED, "true").returncode:
            self.skipTest("this needs Hydra and namespaces")
        said = run(ISOLATED, "mpiexec.hydra", "-n", 4, CRASH, env=QUIET).stderr
        self.assertRegex(said, f"^weft: rank 3: {SEGV}.*\n.*\n    store {at('store')}\n")
        self.assertEqual(said.count("weft:"), 1)
        said = run(ISOLATED, "mpiexec.hydra", "-n", 4, CRASH, "all_abort").stderr
        self.assertEqual(said.count("go_wrong"), 1)

    @unittest.skipIf(SANITIZE, "these programs would need the sanitizer")
    def test_names_of_cxx_and_python(self):
        source = self.folder / "grid.cpp"
        source.write_text("""extern "C" int MPI_Init(int *, char ***);
            namespace mesh { struct Grid { int *cells; void fill(int n) { cells[n] = 1; } }; }
            int main() { MPI_Init(0, 0); mesh::Grid{}.fill(1); }""")
        run(BUILD / "bin/mpicxx", "-g", source, "-o", self.folder / "grid")
        self.assertIn("mesh::Grid::fill(int) at grid.cpp:2", run(self.folder / "grid").stderr)
        if sys.version_info >= (3, 13):
            return
        script = self.folder / "solver.py"
        script.write_text(f"""import ctypes
def exchange(): ctypes.string_at(8)
ctypes.CDLL("{BUILD}/lib/libmpi_abi.so.1").MPI_Init(None, None)
exchange()""")
        said = mpiexec("-n", 1, sys.executable, "-S", script).stderr
        self.assertIn("    exchange at solver.py:2\n    <module> at solver.py:4\n", said)

    @unittest.skipIf(SANITIZE or not (BUILD / "bin/mpifort").exists(), "this needs plain Fortran")
    def test_fortran_keeps_its_handler_and_its_files(self):
        (self.folder / "f.f90").write_text("""use mpi
            call MPI_Init(ierror)
            open(9, file='log')
            write(9, '(a)') 'kept'
            if (command_argument_count() > 0) call kill(getpid(), 11)
            call MPI_Abort(MPI_COMM_WORLD, 4, ierror)
            end""")
        run(BUILD / "bin/mpifort", "-g", "f.f90", cwd=self.folder)
        self.assert_fails(mpiexec("-n", 1, "./a.out", cwd=self.folder), 4, " at f.f90:6\n")
        self.assertEqual((self.folder / "log").read_text(), "kept\n")
        crashed = mpiexec("-n", 1, "./a.out", "crash", cwd=self.folder)
        self.assert_fails(crashed, 139, "Program received signal SIGSEGV")

    @unittest.skipUnless("address" in SANITIZE, "this needs AddressSanitizer")
    def test_a_sanitizer_keeps_its_handler(self):
        self.assertIn("AddressSanitizer: SEGV", mpiexec("-n", 2, CRASH).stderr)


@unittest.skipIf(SANITIZE or not shutil.which("gdb"), "this needs gdb, and no sanitizer")
class Debuggers(Case):
    def test_a_core_dump_shows_the_fault(self):
        if Path("/proc/sys/kernel/core_pattern").read_text() != "core\n":
            self.skipTest("core dumps go elsewhere")
        run("prlimit", "--core=unlimited", MPIEXEC, "-n", 2, CRASH, cwd=self.folder)
        for core in self.folder.glob("core*"):
            self.assertRegex(run(*GDB, "-ex", "bt", CRASH, core).stdout, r"#0 .*store .*cells=0x0")
            return
        self.assertNotEqual(resource.getrlimit(resource.RLIMIT_CORE)[1], resource.RLIM_INFINITY)

    def test_gdb_stops_at_a_fatal_error(self):
        rank = (CRASH, "error")
        result = mpiexec(*rank, ":", *GDB, "-ex", "run", "-ex", "bt", "--args", *rank)
        self.assertRegex(result.stdout, f"(?s)SIGTRAP.* in go_wrong .*{at('error')[3:]}")

    def test_mpir_holds_the_ranks_for_a_debugger_that_starts_the_job(self):
        commands = [
            *("starti", "set MPIR_being_debugged = 1", "break MPIR_Breakpoint", "continue"),
            *("print MPIR_debug_state", "print *MPIR_proctable @ MPIR_proctable_size"),
            # gdb's own echo, since a shell's would overtake what gdb has buffered.
            *("shell sleep 0.3", r"echo released\n", "continue"),
        ]
        words = [word for command in commands for word in ("-ex", command)]
        said = run(*GDB, *words, "--args", MPIEXEC, "-n", 2, RANK).stdout
        before, _, after = said.partition("released\n")
        self.assertIn("$1 = 1\n", before)
        self.assertEqual(len(re.findall(rf'"{RANK.resolve()}", pid = [1-9]', before)), 2, said)
        self.assertCountEqual(after.splitlines()[:2], greetings(2))

    def test_mpir_names_the_programs_under_scripts_to_a_debugger_that_attaches(self):
        command = [MPIEXEC, "-n", "2", "sh", "-c", f"{RANK} pause; true"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as job:
            ranks = [job.stdout.readline().strip() for _ in range(2)]
            show = "print *MPIR_proctable @ MPIR_proctable_size"
            for _ in range(PATIENCE):
                result = run(*GDB, "-p", job.pid, "-ex", show)
                if "pid = " in result.stdout or "ptrace" in result.stderr:
                    break
            job.terminate()
        if "ptrace" not in result.stderr:
            self.assertCountEqual(re.findall(r"pid = (\d+)", result.stdout), ranks)


if __name__ == "__main__":
    unittest.main()
