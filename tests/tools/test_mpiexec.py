"""mpiexec on one host: options, jobs and endings."""

import os
import resource
import signal
import subprocess
import sys
import unittest

from jobs import shell
from launching import BUILD, MPIEXEC, PATIENCE, RANK, Case, greetings, mpiexec, run

PYTHON = (sys.executable, "-SE", "-c")


class Options(Case):
    def test_flags_of_other_launchers_are_accepted(self):
        flags = "--oversubscribe --allow-run-as-root --mca btl self,vader --map-by core -np=3"
        self.assert_prints(run(BUILD / "bin/mpirun", *flags.split(), RANK), greetings(3))

    def test_programs_joined_by_colons_are_one_job(self):
        result = mpiexec("-n", 2, RANK, "appnum", ":", RANK, "appnum")
        self.assert_prints(result, ["0 0", "1 0", "2 1"])

    def test_universe_size(self):
        self.assert_prints(mpiexec("-n", 1, "-usize", 9, RANK, "universe"), ["0 9"])

    def test_variables_and_folders(self):
        show = ("sh", "-c", 'echo "$A,$B,$C,$D,$PWD"')
        result = mpiexec(
            *("-genv", "A", "a b", "-x", "B=1", "-x", "D", "-env", "C", "c", "-wdir", "/", *show),
            *(":", "-x", "B=2", *show),
            env={"D": "$d"},
            cwd=self.folder,
        )
        self.assert_prints(result, ["a b,1,c,$d,/", f"a b,2,,$d,{self.folder}"])

    def test_a_program_is_found_in_the_working_folder_and_by_path(self):
        self.script("here", "echo found")
        self.assert_prints(mpiexec("-n", 1, "here", cwd=self.folder), ["found"])
        self.assert_prints(mpiexec("-n", 1, "-wdir", "/", "./here", cwd=self.folder), ["found"])
        self.assert_prints(mpiexec("-n", 1, "-path", self.folder, "here"), ["found"])

    def test_mistakes_are_told_once(self):
        (self.folder / "plain").touch()
        for words, status, message in [
            ("", 2, "no program"),
            ("-n 2 true :", 2, "after a colon"),
            ("-n", 2, "-n needs a value"),
            ("-n 0 true", 2, 'from 1 up, not "0"'),
            ("-n 2x true", 2, 'not "2x"'),
            ("-n 99999999999 true", 2, "99999999999"),
            ("-n 2000000000 true", 2, "the limit is 8192"),
            ("--frobnicate true", 2, "--frobnicate is not an option"),
            ("--timeout nan true", 2, "number of seconds"),
            ("--bind-to desk true", 2, "hwthread, core"),
            ("-n 2 --stdin 2 true", 2, "no such rank"),
            ("-n 3 -x WEFT_EAGER_LIMIT=big true", 2, "WEFT_EAGER_LIMIT"),
            ("-n 3 ./absent", 127, "./absent: there is no such file"),
            ("-n 3 ./plain", 126, "not an executable"),
            ("-n 3 -wdir absent true", 126, "absent: No such file"),
        ]:
            with self.subTest(words):
                result = mpiexec(*words.split(), cwd=self.folder)
                self.assert_fails(result, status, message)
                self.assertEqual(result.stderr.count("\n"), 1)

    def test_a_misspelt_setting_is_told_once(self):
        result = mpiexec("-n", 3, RANK, env={"WEFT_EAGER_LIMT": "1"})
        self.assert_prints(result, greetings(3))
        self.assertEqual(result.stderr.count("Did you mean WEFT_EAGER_LIMIT"), 1)

    def test_counters_are_added_up(self):
        result = mpiexec("-n", 2, "--counters", RANK, env={"WEFT_SHARED_COLLECTIVES": "off"})
        self.assertIn("counters of 2 ranks", result.stderr)
        self.assertRegex(result.stderr, r"collectives_scheduled +2 +1 ")

    def test_weft_info(self):
        result = run(BUILD / "bin/weft-info", env={"WEFT_EAGER_LIMIT": "8k"})
        self.assertRegex(result.stdout, r"^Weft \d")
        self.assertRegex(result.stdout, r"shm +usable")
        self.assertIn("WEFT_EAGER_LIMIT=8K  (default: ", result.stdout)
        self.assert_fails(run(BUILD / "bin/weft-info", "--what"), 2, "--what is not an option")


class Jobs(Case):
    def test_with_no_launcher_there_is_one_rank(self):
        self.assert_prints(run(RANK), greetings(1))

    def test_with_no_launcher_a_program_may_spawn(self):
        self.assert_prints(run(BUILD / "tests/runtime/processes_job"), [])

    @unittest.skipIf(run("setpriv", "--reuid=65534", "true").returncode, "this needs root")
    def test_another_user_cannot_join(self):
        intruder = """if True:
            import os, socket
            link = socket.socket(socket.AF_UNIX)
            os.setuid(65534)
            link.connect("\\0weft-" + os.environ["WEFT_JOB_SOCKET"])
            try:
                link.send(b"cmd=join world=0 rank=0\\n")
                print(link.recv(1000))
            except ConnectionError:
                print(b"")
        """
        self.assert_prints(mpiexec("-n", 1, *PYTHON, intruder), ["b''"])

    def test_a_program_that_a_rank_starts_is_a_job_of_its_own(self):
        self.assert_prints(mpiexec("-n", 2, RANK, "child"), greetings(2) + 2 * greetings(1))

    def test_a_script_may_run_programs_one_after_another(self):
        self.assert_prints(shell(3, f"{RANK} && {RANK} && {RANK}"), 3 * greetings(3))

    def test_a_wrapper_may_close_descriptors(self):
        wrapper = f"import subprocess; subprocess.run([{str(RANK)!r}], check=True)"
        self.assert_prints(mpiexec("-n", 2, *PYTHON, wrapper), greetings(2))

    def test_a_rank_may_run_mpiexec(self):
        self.assert_prints(mpiexec("-n", 2, MPIEXEC, "-n", 3, RANK), 2 * greetings(3))

    def test_descriptor_limits(self):
        def limit(soft, hard):
            return lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))

        self.assert_prints(shell(30, "ulimit -n", preexec_fn=limit(40, 200)), 30 * ["40"])
        self.assert_fails(shell(30, "true", preexec_fn=limit(40, 40)), 1, "ulimit -Hn")

    def test_a_container_needs_no_flag(self):
        """Root, no ssh, no network, a name that does not resolve, and more ranks than cores."""
        container = [
            "unshare",
            "--map-root-user",
            "--net",
            "--uts",
            "--pid",
            "--fork",
            "--mount-proc",
        ]
        if run(*container, "true").returncode:
            self.skipTest("namespaces cannot be made here")
        ranks = len(os.sched_getaffinity(0)) + 3
        text = f"hostname nowhere.invalid; PATH=/nowhere exec {MPIEXEC} -n {ranks} {RANK}"
        self.assert_prints(run(*container, "sh", "-c", text), greetings(ranks))


class Endings(Case):
    def start(self, *words):
        """Returns the launcher, and the process that each of two ranks names when it is ready."""
        launcher = subprocess.Popen(
            [MPIEXEC, "-n", "2", *words],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            cwd=self.folder,
            env=os.environ | {"TMPDIR": str(self.folder)},
        )
        self.enterContext(launcher)
        self.addCleanup(launcher.kill)
        return launcher, [int(launcher.stdout.readline()) for _ in range(2)]

    def test_the_ranks_status_is_the_launchers_every_time(self):
        for _ in range(10):
            self.assert_fails(mpiexec("-n", 4, RANK, "finish", 3), 3, "exited with status 3")

    def test_a_failing_rank_is_named_and_ends_the_job(self):
        for way, value, status, message in [
            ("exit", 0, 1, "exited with status 0 without calling MPI_Finalize"),
            ("exit", 5, 5, "exited with status 5 without calling MPI_Finalize"),
            ("abort", 7, 7, "aborted the job with status 7"),
            ("abort", 256, 1, "aborted the job"),
            ("kill", 9, 137, "was killed by signal 9"),
        ]:
            with self.subTest(way=way, value=value):
                result = mpiexec("-n", 3, RANK, way, value)
                self.assert_fails(result, status, f"mpiexec: rank 2 {message}")
                self.assertEqual(result.stderr.count("mpiexec:"), 1)

    def test_a_rank_that_never_joins_is_named(self):
        for late in ("", "sleep 0.2"):
            result = mpiexec(RANK, ":", "sh", "-c", late)
            self.assert_fails(result, 1, "rank 1 exited without calling MPI_Init")

    def test_a_program_that_dies_under_a_script_is_noticed(self):
        result = shell(2, f"{RANK} exit 0; exec sleep 1000")
        self.assert_fails(result, 1, "rank 1 ran a program that ended without calling MPI_Finalize")

    def test_a_failing_child_ends_its_parent(self):
        result = mpiexec("-n", 2, RANK, "spawn", "true")
        self.assert_fails(result, 1, "of spawn 1 exited without calling MPI_Init")
        result = run(RANK, "spawn", RANK, "exit", 5)
        self.assert_fails(result, -signal.SIGTERM, "rank 1 of spawn 1 exited with status 5")

    def test_children_do_not_outlive_a_parent_with_no_launcher(self):
        command = [RANK, "spawn", RANK, "pause"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as parent:
            children = [int(parent.stdout.readline()) for _ in range(2)]
            parent.kill()
            self.assert_gone(children)

    def test_no_mpi_and_only_sessions_are_no_fault(self):
        result = mpiexec("true", ":", "-n", 2, RANK, "session")
        self.assertEqual((result.returncode, result.stderr), (0, ""))

    def test_ranks_finish_their_work_after_one_finalized_and_failed(self):
        result = mpiexec(RANK, "finish", 4, ":", "sh", "-c", f"{RANK} finish; sleep .6; echo done")
        self.assertEqual((result.returncode, result.stdout), (4, "done\n"))

    def test_ranks_finish_their_work_after_one_finalized_and_was_killed(self):
        text = f"{RANK} finish; [ $WEFT_JOB_RANK = 1 ] || kill -9 $$; sleep .6; echo done"
        result = shell(2, text)
        self.assertEqual((result.returncode, result.stdout), (137, "done\n"))

    def test_programs_that_start_after_their_scripts_have_ended_do_not_run_alone(self):
        result = shell(2, f"(while [ -e /proc/$$ ]; do sleep .1; done; {RANK}) &")
        self.assertEqual(result.stdout, "")
        self.assertIn("Have it wait for this program", result.stderr)

    def test_signals_arrive_unchanged(self):
        names = ["INT", "TERM", "HUP", "QUIT", "USR1", "USR2"]
        traps = "".join(f"trap 'echo {name}; exit 6' {name};" for name in names)
        for name in names:
            with self.subTest(name):
                launcher, ranks = self.start(
                    "sh", "-c", f"{traps} echo $$; while :; do sleep .02; done"
                )
                launcher.send_signal(signal.Signals[f"SIG{name}"])
                self.assertEqual(launcher.stdout.read(), 2 * f"{name}\n")
                self.assertEqual(launcher.wait(PATIENCE), 6)
                self.assert_gone(ranks)

    def test_nothing_outlives_the_launcher(self):
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGKILL):
            for words in ([RANK, "pause"], ["sh", "-c", f"setsid {RANK} pause; true"]):
                with self.subTest(signal=number, words=words):
                    launcher, ranks = self.start(*words)
                    launcher.send_signal(number)
                    self.assertIn(launcher.wait(PATIENCE), (128 + number, -signal.SIGKILL))
                    self.assert_gone(ranks)
                    self.assertEqual(list(self.folder.iterdir()), [])

    def test_nothing_outlives_the_supervisor(self):
        launcher, (supervisor, _) = self.start(
            "sh", "-c", f"echo $PPID; sleep .1; {RANK} pause; true"
        )
        ranks = [int(launcher.stdout.readline()) for _ in range(2)]
        os.kill(supervisor, signal.SIGKILL)
        self.assertEqual(launcher.wait(PATIENCE), 137)
        self.assert_gone(ranks)

    def test_ranks_that_ignore_the_signal_are_killed(self):
        launcher, ranks = self.start(
            "--kill-after", "0.1", "sh", "-c", "trap '' TERM; echo $$; sleep 999"
        )
        launcher.terminate()
        self.assertEqual(launcher.wait(PATIENCE), 143)
        self.assert_gone(ranks)

    def test_what_a_failed_job_leaves_running_is_ended(self):
        result = shell(2, "sleep 1000 & echo $!; exit 3")
        self.assertEqual(result.returncode, 3)
        self.assert_gone(result.stdout.split())

    def test_time_limit_holds_even_if_nobody_reads(self):
        self.assert_fails(mpiexec("-n", 2, "--timeout", 0.1, RANK, "pause"), 124, "time limit")
        launcher, _ = self.start("--timeout", "0.5", "--kill-after", "0.1", "yes", "1")
        self.assertEqual(launcher.wait(PATIENCE), 124)


if __name__ == "__main__":
    unittest.main()
