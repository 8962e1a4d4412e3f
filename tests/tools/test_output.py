"""What ranks print arrives: all of it, unchanged, in order, and where it was asked for."""

import os
import pty
import random
import select
import signal
import subprocess
import sys
import time
import unittest
from collections import Counter

from jobs import PRINTER, shell, together
from launching import BUILD, MPIEXEC, PATIENCE, SANITIZE, Case, mpiexec, run

PYTHON = (sys.executable, "-S", "-c")
OUTPUT, ERRORS, BOTH = 1, 2, 3


class Streams(Case):
    def test_input_reaches_rank_0_alone(self):
        data = random.Random(1).randbytes(5_000_000)
        result = mpiexec("-n", 3, "cat", input=data, text=False)
        self.assertTrue(result.stdout == data)

    def test_input_may_go_elsewhere(self):
        text = 'echo "$WEFT_JOB_RANK $(cat)"'
        self.assert_prints(shell(2, text, "--stdin", 1, input="x"), ["0 ", "1 x"])
        self.assert_prints(shell(2, text, "--stdin", "none", input="x"), ["0 ", "1 "])

    def assert_lines_stay_whole(self, *reader):
        writer = """if True:
            import os, time
            mark = os.environ["WEFT_JOB_RANK"].encode()
            for length in [1, 10, 5000, 70000] * 20:
                os.write(1, mark * length)
                os.write(1, mark * length + b"\\n")
            os.write(1, mark)
            time.sleep(0.2)
            os.write(1, mark + b"\\n")
        """
        lengths = [1, 10, 5000, 70000] * 20 + [1]
        lines = [f"[{rank}] {str(rank) * 2 * length}" for rank in range(4) for length in lengths]
        result = run(*reader, MPIEXEC, "-n", 4, "--tag-output", *PYTHON, writer)
        strays = Counter(result.stdout.splitlines()) - Counter(lines)
        self.assertEqual([(line[:8], len(line)) for line in strays], [], result.stderr)
        self.assertEqual(result.stdout.count("\n"), len(lines), result.stderr)

    def test_lines_stay_whole(self):
        self.assert_lines_stay_whole()

    def test_lines_stay_whole_while_the_reader_pauses(self):
        self.assert_lines_stay_whole("sh", "-c", '"$@" | { sleep 2.5; cat; }', "sh")

    def test_streams_stay_apart_and_no_byte_is_added(self):
        result = shell(2, "printf out; printf err >&2")
        self.assertEqual((result.stdout, result.stderr), ("outout", "errerr"))

    def test_a_prompt_is_shown_before_its_answer(self):
        command = [MPIEXEC, "-n", "1", "sh", "-c", 'printf "name? "; read name; echo "hi $name"']
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as launcher:
            self.assertEqual(launcher.stdout.read(6), b"name? ")
            self.assertEqual(launcher.communicate(b"you\n", PATIENCE)[0], b"hi you\n")

    def test_a_reader_may_leave(self):
        self.assert_prints(run("sh", "-c", f"{MPIEXEC} -n 2 yes | head -n 1"), ["y"])

    def test_lost_output_is_a_failure(self):
        result = run("sh", "-c", f"{MPIEXEC} -n 1 echo text >/dev/full")
        self.assert_fails(result, 1, "No space left")

    def test_on_a_terminal_ranks_see_one_and_get_ctrl_c_once(self):
        counter = """if True:
            import os, signal
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            print("terminal", os.isatty(1))
            first = signal.sigwaitinfo([signal.SIGINT])
            print("from", first.si_pid, "then", signal.sigtimedwait([signal.SIGINT], 0.1))
        """
        launcher, terminal = pty.fork()
        if launcher == 0:
            os.execv(MPIEXEC, [MPIEXEC, "-n", "2", "-x", "PYTHONUNBUFFERED=1", *PYTHON, counter])
        self.addCleanup(os.close, terminal)

        def read_until_twice(text):
            seen = b""
            while seen.count(text) < 2:
                self.assertTrue(select.select([terminal], [], [], PATIENCE)[0], seen)
                seen += os.read(terminal, 1000)

        read_until_twice(b"terminal True\r\n")
        os.write(terminal, b"\x03")
        read_until_twice(b"from 0 then None\r\n")
        self.assertEqual(os.waitpid(launcher, 0)[1], 0)


class Order(Case):
    def test_ranks_that_take_turns_are_heard_in_turn(self):
        def attempt(stream, rounds, length, width, letter):
            words = ("-n", 3, PRINTER, "turns", stream, rounds, length, width, letter)
            got = run("sh", "-c", 'exec "$@" 2>&1', "sh", MPIEXEC, *words, text=False).stdout
            texts = [
                bytes(letter + rank if (i + 1) % width else 10 for i in range(length))
                for rank in range(3)
            ]
            return got == b"".join(texts) * rounds

        never, text, binary = 10**9, ord("a"), 0
        cases = [
            *((stream, 300, 8, 8, text) for stream in (OUTPUT, ERRORS, BOTH)),
            *((stream, 300, 2, never, text) for stream in (OUTPUT, ERRORS)),
            (OUTPUT, 100, 20, 8, text),
            (BOTH, 5, 200000, 8, text),
            (ERRORS, 100, 20, 8, text),
            *((OUTPUT, 10, length, 50, text) for length in (4096, 5000, 65536)),
            (OUTPUT, 10, 8192, never, text),
            (OUTPUT, 10, 8192, 100, binary),
        ]
        results = together(*(lambda case=case: attempt(*case) for case in cases))
        self.assertEqual(
            [case for case, right in zip(cases, results, strict=True) if not right], []
        )

    def test_a_line_keeps_its_place_in_another_ranks_flood(self):
        lines = mpiexec("-n", 2, PRINTER, "flood", OUTPUT, 20, 2000).stdout.split()
        self.assertTrue(lines == 20 * (2000 * ["0"] + ["1"]))

    def test_ranks_that_print_at_once_keep_their_lines_whole(self):
        for stream, rounds, length in [(OUTPUT, 300, 9), (ERRORS, 300, 9), (OUTPUT, 10, 20000)]:
            with self.subTest(stream=stream, length=length):
                result = mpiexec("-n", 4, PRINTER, "crowd", stream, rounds, length)
                lines = sorted((result.stdout + result.stderr).splitlines())
                self.assertTrue(lines == [c * 2 * length for c in "abcd" for _ in range(rounds)])

    def test_programs_with_buffers_of_their_own_keep_their_lines_whole(self):
        lines = sorted(3 * [str(number) for number in range(1, 20001)])
        self.assertTrue(sorted(mpiexec("-n", 3, "seq", 20000).stdout.splitlines()) == lines)
        filtered = shell(3, f"{PRINTER} crowd 1 1000 9 | sed s/^/-/").stdout.splitlines()
        self.assertEqual(set(filtered), {"-" + 18 * letter for letter in "abc"})

    def test_one_rank_keeps_the_order_of_its_two_streams(self):
        text = "for i in $(seq 200); do echo $i; echo $i >&2; done"
        result = run("sh", "-c", f"{MPIEXEC} -n 1 sh -c '{text}' 2>&1")
        self.assertEqual(result.stdout.split(), [str(1 + i // 2) for i in range(400)])


class Options(Case):
    BOTH = "echo out $WEFT_JOB_RANK; echo err $WEFT_JOB_RANK >&2"

    def files(self):
        paths = (path for path in self.folder.rglob("*") if path.is_file())
        return {str(path.relative_to(self.folder)): path.read_text() for path in paths}

    def test_a_file_for_each_rank_and_one_for_all(self):
        (self.folder / "errors").write_text("from an earlier run\n")
        options = ("-outfile-pattern", "a/b/%r%%", "-errfile-pattern", "errors")
        result = shell(2, self.BOTH, *options, cwd=self.folder)
        self.assertEqual((result.stdout, result.stderr), ("", ""))
        files = self.files()
        self.assertCountEqual(files.pop("errors").splitlines(), ["err 0", "err 1"])
        self.assertEqual(files, {"a/b/0%": "out 0\n", "a/b/1%": "out 1\n"})

    def test_files_may_be_copies_and_merged(self):
        options = ("--output-filename", "logs", "--merge-stderr-to-stdout")
        result = shell(2, self.BOTH, *options, cwd=self.folder)
        self.assert_prints(result, ["out 0", "err 0", "out 1", "err 1"])
        self.assertCountEqual(self.files().values(), ["out 0\nerr 0\n", "out 1\nerr 1\n"])

    def test_a_file_that_cannot_be_written_keeps_the_rank_from_starting(self):
        result = shell(1, "touch ran", "-outfile-pattern", "/dev/null/%r", cwd=self.folder)
        self.assert_fails(result, 1, 'cannot write output to "/dev/null/0"')
        self.assertEqual(self.files(), {})

    def test_prefixes(self):
        result = shell(10, "echo $$; printf x >&2", "-prepend-pattern", "%R %s %t %i|")
        self.assertRegex(result.stdout, r"^(0\d stdout \d+\.\d{6} (\d+)\|\2\n){10}$")
        self.assertRegex(result.stderr + "\n", r"^(0\d stderr \S+ \d+\|x\n){10}$")
        self.assertRegex(shell(1, "echo x", "--timestamp-output").stdout, r"\d\d:\d\d:\d\d.*x\n$")

    def test_input_for_all_ranks_waits_for_none(self):
        data = random.Random(2).randbytes(3_000_000)
        (self.folder / "data").write_bytes(data)
        text = """case $WEFT_JOB_RANK in
                  0) cmp - data && touch read;;
                  1) until [ -e read ]; do sleep .02; done; cmp - data;;
                  2) head -c 5 >/dev/null;; esac"""
        piped = shell(3, text, "--stdin", "all", input=data, text=False, cwd=self.folder)
        with (self.folder / "data").open() as file:
            direct = shell(3, text, "--stdin", "all", stdin=file, cwd=self.folder)
        self.assertEqual((piped.returncode, direct.returncode), (0, 0))


class Survival(Case):
    def test_what_was_printed_survives_each_ending(self):
        ways = ["abort", "exit", "kill", *([] if SANITIZE else ["crash"])]
        results = together(*(lambda way=way: mpiexec("-n", 2, PRINTER, way) for way in ways))
        for way, result in zip(ways, results, strict=True):
            with self.subTest(way):
                self.assertNotEqual(result.returncode, 0)
                self.assertEqual(result.stdout, "first\nsecond\nunfinished")

    def test_handled_signals_cost_no_lines(self):
        for number in (signal.SIGALRM, signal.SIGUSR1, signal.SIGCHLD, signal.SIGRTMIN + 3):
            command = [MPIEXEC, "-n", "1", PRINTER, "timer", "50", str(int(number))]
            with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as job:
                self.assertEqual(job.stdout.readline(), b"timer\n")
                self.assertEqual(len(job.communicate(b"\n", PATIENCE)[0].split()), 50, number)

    def test_in_other_languages(self):
        text = "import os; print('kept'); os.kill(os.getpid(), 9)"
        result = run("env", "-u", "PYTHONUNBUFFERED", MPIEXEC, "-n", 1, *PYTHON, text)
        self.assertEqual(result.stdout, "kept\n")
        if SANITIZE or not (BUILD / "bin/mpifort").exists():
            return
        source = self.folder / "kept.f90"
        source.write_text("print '(a)', 'kept'\ncall kill(getpid(), 9)\nend\n")
        run("gfortran", source, "-o", self.folder / "kept")
        shell(1, "exec ./kept >log", cwd=self.folder)
        self.assertEqual((self.folder / "log").read_text(), "kept\n")

    def test_a_reader_that_comes_after_the_time_limit_loses_nothing(self):
        words = ["-n", "1", "--timeout", "1", "--kill-after", "0.1", "sh", "-c"]
        with subprocess.Popen(
            [MPIEXEC, *words, "seq 30000; touch done; sleep 999"],
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            cwd=self.folder,
        ) as launcher:
            self.assertEqual(launcher.wait(PATIENCE), 124)
            count = len(launcher.stdout.read().split())
        self.assertTrue(count == 30000 or not (self.folder / "done").exists())

    def test_what_a_successful_job_leaves_running_is_let_finish(self):
        os.mkfifo(self.folder / "go")
        text = """(sleep 0.5; echo soon) & (cat go; echo late) &
                  setsid sh -c 'cat go >/dev/null; touch detached' >/dev/null 2>&1 &"""
        log = self.folder / "log"
        go = os.open(self.folder / "go", os.O_RDWR)
        result = run("sh", "-c", '"$0" -n 1 sh -c "$1" >log 2>&1', MPIEXEC, text, cwd=self.folder)
        self.assertEqual(result.returncode, 0)
        self.assertRegex(log.read_text(), "^soon\nmpiexec: .* left to finish\n$")
        os.close(go)
        deadline = time.monotonic() + PATIENCE
        while not (log.read_text().endswith("late\n") and (self.folder / "detached").exists()):
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.01)


if __name__ == "__main__":
    unittest.main()
