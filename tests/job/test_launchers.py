"""Under another library's launcher there is one job or a clear error, never several of one rank."""

import shutil
import socket
import subprocess
import unittest

from launching import BUILD, RANK, SANITIZE, Case, greetings, run

SPAWNER = BUILD / "tests/runtime/processes_job"
LOOPBACK_ONLY = [
    "unshare",
    "-rnu",
    "sh",
    "-c",
    'ip link set lo up; hostname localhost; exec "$@"',
    "sh",
]
HYDRA = ["mpiexec.hydra"]
OPEN_MPI = ["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe"]


class Launchers(Case):
    def launch(self, launcher, *words):
        if not shutil.which(launcher[0]) or run(*LOOPBACK_ONLY, "true").returncode:
            self.skipTest(f"this needs {launcher[0]} and namespaces")
        # libpmix keeps memory until the end.
        quiet = {"ASAN_OPTIONS": "detect_leaks=0"} if SANITIZE and launcher is OPEN_MPI else {}
        return run(*LOOPBACK_ONLY, *launcher, *words, env={"TMPDIR": str(self.folder)} | quiet)

    def test_ranks_join_and_their_children_do_not(self):
        for launcher in (HYDRA, [*HYDRA, "-pmi-port"], OPEN_MPI):
            with self.subTest(launcher):
                result = self.launch(launcher, "-n", 2, RANK, "child")
                self.assert_prints(result, greetings(2) + 2 * greetings(1))

    def test_programs_are_numbered(self):
        for launcher in (HYDRA, OPEN_MPI):
            with self.subTest(launcher):
                result = self.launch(
                    launcher, "-n", 1, RANK, "appnum", ":", "-n", 2, RANK, "appnum"
                )
                self.assert_prints(result, ["0 0", "1 1", "2 1"])

    def test_failures_end_the_job(self):
        self.assertEqual(self.launch(HYDRA, "-n", 2, RANK, "abort", 7).returncode, 7)
        self.assert_fails(
            self.launch(HYDRA, "-n", 2, RANK, "exit", 0), None, "without calling MPI_Finalize"
        )

    def test_sessions_end_in_good_order(self):
        for launcher in (HYDRA, OPEN_MPI):
            with self.subTest(launcher):
                self.assert_prints(self.launch(launcher, "-n", 2, RANK, "session"), [])

    def test_spawning_and_names(self):
        self.assert_prints(self.launch(HYDRA, "-n", 2, SPAWNER, "portable"), [])

    def test_spawning_and_names_by_pmix(self):
        # Open MPI 4.1's mpirun now and then never answers a spawned process, also one of its own.
        try:
            result = self.launch(OPEN_MPI, "-n", 2, SPAWNER, "portable")
        except subprocess.TimeoutExpired:
            result = self.launch(OPEN_MPI, "-n", 2, SPAWNER, "portable")
        self.assert_prints(result, [])

    def test_a_launcher_out_of_reach_is_an_error(self):
        for variables, message in [
            ({"PMI_FD": "99", "PMI_RANK": "0", "PMI_SIZE": "2"}, "PMI_FD is 99"),
            ({"PMI_PORT": "junk"}, "PMI_PORT"),
            ({"PMI_SIZE": "2"}, "PMI_SIZE is 2"),
            ({"OMPI_COMM_WORLD_SIZE": "2"}, "OMPI_COMM_WORLD_SIZE is 2"),
            ({"SLURM_STEP_NUM_TASKS": "2"}, "srun --mpi=pmi2"),
            ({"PALS_RANKID": "0"}, "PALS_RANKID is 0"),
            ({"ALPS_APP_PE": "0"}, "ALPS_APP_PE is 0"),
            ({"FLUX_JOB_SIZE": "2"}, "FLUX_JOB_SIZE is 2"),
            ({"WEFT_JOB_SOCKET": "gone"}, "WEFT_JOB_SOCKET"),
        ]:
            with self.subTest(variables):
                self.assert_fails(run(RANK, env=variables), None, message)

    def test_a_launcher_that_answers_junk_is_an_error(self):
        ours, theirs = socket.socketpair()
        with ours, theirs:
            ours.sendall(b"\xff junk = =\n")
            variables = {"PMI_FD": str(theirs.fileno()), "PMI_RANK": "0", "PMI_SIZE": "2"}
            result = run(RANK, env=variables, pass_fds=[theirs.fileno()])
        self.assert_fails(result, None, "does not answer as PMI-1 says")

    def test_a_batch_script_may_run_a_program_alone(self):
        self.assert_prints(run(RANK, env={"SLURM_JOB_ID": "1", "SLURM_NTASKS": "8"}), greetings(1))


if __name__ == "__main__":
    unittest.main()
