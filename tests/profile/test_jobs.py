"""Who waited, how jobs of each kind end up in a profile, and what becomes of users' texts."""

import os
import re
import shutil
import unittest

from launching import run
from pages import POINT_TO_POINT, SCENES, Case

DELAY = 400_000_000  # the scenes', in nanoseconds
PAIR = {(0, 1): (1, 100), (1, 0): (1, 100)}
AWKWARD = b"<script>alert(1)<!--&amp;\"'\\\n\x1b[2J\xff\xc2\x9b\xc3\xa9"


class Waiting(Case):
    def test_the_rank_that_is_kept_waiting_is_the_waiter(self):
        page = self.profile("-n", 2, SCENES, "late")
        late, waiter = page.rows
        self.assertGreaterEqual(late.elapsed - late.inside, DELAY)
        self.assertGreater(waiter.waiting, DELAY / 2)
        self.assertEqual(page.calls["MPI_Wait"]["mostRow"], 1)
        self.assertGreater(page.calls["MPI_Wait"]["waiting"], DELAY / 2)
        self.assertIn("rank 1 waited most", self.summary)
        self.assertRegex(self.summary, r"call +count.*\nmpiexec: MPI_Wait +1 ")

    def test_tests_that_find_nothing_are_waiting(self):
        call = self.profile("-n", 3, SCENES, "late").calls["MPI_Test"]
        self.assertTrue(0 < call["waiting"] < call["time"], call)

    def test_a_callback_is_not_waiting_and_its_calls_are_not_timed_twice(self):
        page = self.profile("-n", 1, SCENES, "callback")
        self.assertGreaterEqual(page.rows[0].inside - page.rows[0].waiting, DELAY)
        inner = page.calls["MPI_Sendrecv"]
        self.assertEqual((inner["count"], inner["bytes"], inner["time"]), (1, 100, 0))


class Jobs(Case):
    def test_sessions(self):
        page = self.profile("-n", 2, SCENES, "session")
        self.assertEqual(page.flows(POINT_TO_POINT), PAIR)
        self.assertFalse(any(row.unfinished for row in page.rows))

    def test_several_programs(self):
        (self.folder / "other").symlink_to(SCENES)
        page = self.profile(SCENES, "ring", ":", "./other", "ring")
        self.assertEqual([row.program for row in page.rows], ["scenes_job", "other"])
        self.assertEqual(page.flows(POINT_TO_POINT), PAIR)

    def test_a_job_that_fails_shows_where_its_ranks_were(self):
        for scene, status in (("crash", 137), ("abort", 7)):
            with self.subTest(scene):
                page = self.profile("-n", 2, SCENES, scene, status=status)
                self.assertEqual(page.flows(POINT_TO_POINT)[0, 1], (1, 100))
                self.assertEqual([row.unfinished for row in page.rows], [True, True])
                self.assertEqual(page.rows[0].stopped_in, -1)
                stuck = page.data["calls"][page.rows[1].stopped_in]
                self.assertEqual(stuck["name"], "MPI_Ssend")
                self.assertGreater(stuck["waiting"], 0)
                self.assertIn("2 of them did not finish", self.summary)

    def test_a_deadlock_has_its_report_and_a_page(self):
        page = self.profile("-n", 2, SCENES, "deadlock", status=123)
        calls = [page.data["calls"][row.stopped_in]["name"] for row in page.rows]
        self.assertEqual(calls, ["MPI_Recv", "MPI_Ssend"])
        self.assertRegex(self.summary, r"rank 0: MPI_Recv .* on </script><b>")
        self.assertNotIn("<b>", page.text)


class Files(Case):
    def test_a_job_with_no_profile_leaves_files_alone(self):
        (self.folder / "old.html").write_text("kept")
        for path in ("old.html", "new.html"):
            self.assert_fails(self.launch("./missing", path=path), 127, "missing")
            self.assert_fails(self.launch("true", path=path), 0, "no rank started MPI")
        self.assertEqual(os.listdir(self.folder), ["old.html"])
        self.assertEqual((self.folder / "old.html").read_text(), "kept")

    def test_a_bad_path_is_refused_before_any_rank_starts(self):
        (self.folder / "folder.html").mkdir()
        for path, message in (
            ("missing/page.html", "No such file or directory"),
            ("folder.html", "Is a directory"),
            ("./wrapper.sh", "ends in .html"),
            ("", "ends in .html"),
        ):
            result = self.launch("echo", "started", path=path)
            self.assert_fails(result, 2, message)
            self.assertEqual(result.stdout, "")

    def test_a_full_disk_fails_the_job(self):
        (self.folder / "profile.html").symlink_to("/dev/full")
        self.assert_fails(self.launch("-n", 1, SCENES), 1, "No space left")


class Texts(Case):
    def test_names_stay_text_in_the_page(self):
        name, argument = os.fsdecode(AWKWARD), os.fsdecode(b"</script>" + AWKWARD)
        (self.folder / name).symlink_to(SCENES)
        page = self.profile("-n", 1, f"./{name}", argument)
        self.assertEqual(page.rows[0].program.encode("latin-1"), AWKWARD)
        words = [word.encode("latin-1") for word in page.data["programs"][0]]
        self.assertEqual(words[2:], [b"./" + AWKWARD, b"</script>" + AWKWARD])
        self.assertEqual(re.findall(r"</?script|<!--", page.text), ["<script", "</script"] * 2)

    @unittest.skipUnless(shutil.which("chromium"), "chromium is missing")
    def test_a_browser_draws_the_page_and_shows_names_as_text(self):
        self.profile("-n", 2, SCENES, "ring", "</script><img>\n\u00e9")
        shown = run(
            *("chromium", "--headless", "--disable-gpu", "--disable-quic", "--no-first-run"),
            *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
            "--host-resolver-rules=MAP * ~NOTFOUND",
            *(["--no-sandbox"] if os.geteuid() == 0 else []),
            *(f"--user-data-dir={self.folder}/browser", "--dump-dom", self.folder / "profile.html"),
        ).stdout
        self.assertIn("ring '&lt;/script&gt;&lt;img&gt;\\u{a}\u00e9'</pre>", shown)
        self.assertNotIn("<img", shown)
        self.assertIn("<td>MPI_Sendrecv</td>", shown)
        self.assertEqual(shown.count(">100 B</span>"), 3)  # two cells of the map, and its scale

    def test_the_page_loads_nothing_and_parses_no_text_as_markup(self):
        page = self.profile("-n", 1, SCENES)
        self.assertIn("default-src 'none'", page.text)
        self.assertNotRegex(page.text, r"src=|href=|url\(|(inner|outer|Adjacent)HTML|\.write\(")

    def test_a_path_is_harmless_on_the_terminal(self):
        for path, status in ((AWKWARD + b".html", 0), (AWKWARD + b"/no.html", 2), (AWKWARD, 2)):
            result = self.launch("-n", 1, SCENES, path=os.fsdecode(path))
            self.assert_fails(result, status, "\\x0a\\x1b[2J\\xff")
            self.assertRegex(result.stderr, r"\A(mpiexec: [ -~]*\n)+\Z")


if __name__ == "__main__":
    unittest.main()
