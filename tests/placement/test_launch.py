"""Ranks get what the map shows, and their output takes the form asked for, under each launcher."""

import os
import shutil
import sys
import unittest

from launching import MPIEXEC, RANK, Case, greetings, mpiexec, run
from placement.pretend import FILES, has_namespaces, launch, map_of, preview

FAR = "-H 127.0.0.2:2,127.0.0.3"
BY_OPEN_MPI = f"--mca plm_rsh_agent {FILES / 'ssh'}"


class Here(Case):
    def masks(self, allowed, *options):
        show = "import os; print(os.environ['WEFT_JOB_RANK'], *sorted(os.sched_getaffinity(0)))"
        result = mpiexec(
            *(*options, sys.executable, "-SE", "-c", show),
            preexec_fn=lambda: os.sched_setaffinity(0, allowed),
        )
        self.assertEqual(result.returncode, 0, result.stderr)
        rows = sorted(list(map(int, line.split())) for line in result.stdout.splitlines())
        return [row[1:] for row in rows]

    def test_binding_stays_within_the_mask(self):
        pair = sorted(os.sched_getaffinity(0))[:2]
        if len(pair) < 2:
            self.skipTest("there is one processor")
        first, second = pair
        self.assertEqual(self.masks(pair, "-n", 2), [[first], [second]])
        self.assertEqual(self.masks(pair, "-n", 3), 3 * [pair])
        self.assertEqual(self.masks(pair, "-n", 2, "--bind-to", "none"), 2 * [pair])
        self.assertEqual(self.masks(pair, "--map-by", "slot:PE=2:hwtcpus"), [pair])
        self.assertEqual(self.masks([second], "-n", 2, "--bind-to", "core"), 2 * [[second]])

    def test_a_default_job_loads_no_hwloc(self):
        self.assertNotIn("libhwloc", mpiexec("-n", 2, "true", env={"LD_DEBUG": "files"}).stderr)

    def test_this_host_needs_no_other_launcher(self):
        hosts = f"localhost:2,{os.uname().nodename},[::1],far:0"
        self.assert_prints(mpiexec("--host", hosts, RANK, env={"PATH": "/none"}), greetings(4))

    def test_a_config_file_keeps_words_and_variables_apart(self):
        (self.folder / "app").write_text(
            """-x A=1 sh -c 'echo "$A#$0"' "b  c"\nsh -c 'echo "$A"'"""
        )
        self.assert_prints(mpiexec("--app", self.folder / "app"), ["1#b  c", ""])

    def test_a_dry_run_starts_nothing(self):
        result = mpiexec("--display-map", "--do-not-launch", "-n", 1, "touch", "x", cwd=self.folder)
        self.assertRegex(result.stdout, r"\n +0 +localhost +touch ")
        self.assertEqual(list(self.folder.iterdir()), [])


class Launched(Case):
    def setUp(self):
        super().setUp()
        if not (has_namespaces() and shutil.which("mpiexec.hydra") and shutil.which("orterun")):
            self.skipTest("this needs namespaces, Hydra and Open MPI")

    def start(self, command, topology="two-sockets", status=0, **options):
        result = launch([MPIEXEC], topology, command, **options)
        self.assertEqual(result.returncode, status, result.stderr)
        return result

    def shell(self, options, script, **keywords):
        self.script("where", script)
        return self.start(f"{options} {self.folder}/where ./where", **keywords)

    def test_ranks_get_what_the_map_shows(self):
        for topology, command in [
            ("huge", "-n 4"),
            ("huge", f"{FAR} --map-by ppr:1:package:PE=100"),
            ("two-sockets", "-f uneven --map-by node"),
            ("two-sockets", "-rf far-ranks"),
            ("two-sockets", "-f bindings"),
            ("many-caches", "I_MPI_PIN_DOMAIN=numa -f bare -ppn 2"),
            (
                "many-caches",
                f"{BY_OPEN_MPI} -H 127.0.0.3,localhost -n 2 ./where : {FAR} -n 3 ./where",
            ),
        ]:
            with self.subTest(command):
                self.assertEqual(
                    map_of(self.start(command, topology)), preview(topology, command).map
                )

    def test_each_host_divides_its_own_processors(self):
        ssh = self.script("ssh", f'PRETEND_PROCESSORS=4 exec {FILES / "ssh"} "$@"')
        smaller = f"HYDRA_LAUNCHER_EXEC={ssh} -H localhost:2,127.0.0.2:2"
        # Hydra passes mpiexec's variables on, unless told not to.
        self.script("mpiexec.hydra", f'exec {shutil.which("mpiexec.hydra")} -genvlist "$KEPT" "$@"')
        kept = {"KEPT": "WEFT_JOB_PLACEMENT", "PATH": f"{self.folder}:{os.environ['PATH']}"}
        topology = "pack:2 core:4 pu:1"
        self.assertEqual(map_of(self.start(smaller, topology, more=kept)), "0-3 4-7 h2:0-1 h2:2-3")
        failed = launch([MPIEXEC], topology, f"{smaller} -npersocket 1", kept)
        self.assert_fails(failed, None, "laid out for 2 sockets")

    def test_ranks_know_their_neighbours(self):
        show = "echo $OMPI_COMM_WORLD_RANK $OMPI_COMM_WORLD_LOCAL_RANK $MPI_LOCALNRANKS"
        result = self.shell("-f uneven --map-by node", show)
        self.assert_prints(result, ["0 0 3", "1 0 1", "2 1 3", "3 2 3"])

    def test_users_and_ports_reach_ssh(self):
        hosts = self.folder / "hosts"
        for text, words in [
            ("127.0.0.2 user=me port=2201", ["me@127.0.0.2", "-p 2201"]),
            ("me@127.0.0.2 port=2201\n127.0.0.3 port=2202", ["me@127.0.0.2 -p 2201", "3 -p 2202"]),
            ("2001:db8::2", ["2001:db8::2"]),
        ]:
            hosts.write_text(text)
            said = " ".join(self.start(f"-f {hosts}").ssh)
            for word in words:
                self.assertIn(word, said)

    def test_prefixes_and_merging(self):
        script = "echo out; echo err >&2"
        for hosts in ("-n 2", "-H 127.0.0.2,127.0.0.3"):
            with self.subTest(hosts):
                result = self.shell(f"{hosts} -l --merge-stderr-to-stdout", script)
                self.assert_prints(result, ["[0] out", "[0] err", "[1] out", "[1] err"])
                result = self.shell(f"{hosts} -prepend-pattern %r/", script)
                self.assert_prints(result, ["0/out", "1/out"])
                self.assertCountEqual(result.stderr.split(), ["0/err", "1/err"])
                result = self.shell(f"{hosts} --output tag,timestamp", script)
                self.assertRegex(result.stdout, r"(?m)^\[\w+ \w+ +\d+ [\d:]+ \d+\] \[1\] out$")

    def test_files(self):
        script = "echo out$PMI_RANK; echo err$PMI_RANK >&2"
        for hosts in ("-n 2", "-H 127.0.0.2,127.0.0.3"):
            with self.subTest(hosts):
                result = self.shell(f"{hosts} --output-filename {self.folder}/50%r", script)
                self.assert_prints(result, ["out0", "out1"])
                self.assertEqual((self.folder / "50%r/1/rank.1/stderr").read_text(), "err1\n")
                patterns = f"-outfile-pattern {self.folder}/%r -errfile-pattern {self.folder}/all"
                self.assert_prints(self.shell(f"{hosts} {patterns}", script), [])
                self.assertEqual((self.folder / "1").read_text(), "out1\n")
                self.assertCountEqual((self.folder / "all").read_text().split(), ["err0", "err1"])

    def test_a_rank_behind_a_prefix_ends_as_itself(self):
        result = self.shell("-H 127.0.0.2 -l", "seq 30000; exit 7", status=7)
        self.assertIn("[0] 30000\n", result.stdout)

    def test_input_for_all(self):
        for hosts in ("-n 2", "-H 127.0.0.2,127.0.0.3"):
            result = self.shell(f"{hosts} --stdin all", "head -n 1", input="text\n")
            self.assert_prints(result, ["text", "text"])


class Commands(Case):
    """The other launchers are scripts here, which print their arguments."""

    def hand(self, launchers, command, **variables):
        for name in launchers:
            self.script(name, f'echo {name} "$@" "[$HYDRA_BINDING$HYDRA_LAUNCHER_EXTRA_ARGS]"')
        return mpiexec(*command.split(), "program", env={"PATH": str(self.folder)} | variables)

    def test_with_no_launcher_that_can_a_package_is_named(self):
        self.assert_fails(self.hand([], "-H a,b"), 127, "package mpich")
        self.assert_fails(self.hand(["mpiexec.hydra"], "-H a,b -s all"), 127, "only to rank 0")

    def test_hydra_keeps_free_slots_for_spawns_and_binds_nothing(self):
        variables = {"HYDRA_BINDING": "core", "OMPI_MCA_plm_rsh_args": "-q"}
        said = self.hand(["mpiexec.hydra"], "-H a:2,b:4,c -n 3", **variables).stdout
        self.assertRegex(said, r"-hosts a:2,b:4,c:1 .*-n 3 .* program \[-q\]")

    def test_open_mpi_is_told_what_to_pass_on(self):
        said = self.hand(["prterun"], "-H a,b -x A=1", WEFT_TRANSPORTS="tcp").stdout
        for part in ("-x WEFT_TRANSPORTS=tcp", "-x A=1", "-x LD_AUDIT=/", "--bind-to none"):
            self.assertIn(part, said)

    def test_an_allocation_uses_srun(self):
        slurm = {"SLURM_JOB_ID": "1", "SLURM_JOB_NODELIST": "a,b", "SLURM_TASKS_PER_NODE": "2(x2)"}
        for command, expected in [
            ("", "=block --nodes=2 --ntasks-per-node=2 --nodelist a,b -n 4 "),
            ("--map-by node", "=cyclic --nodes=2 --ntasks-per-node=2 --nodelist a,b -n 4 "),
            ("-n 3", "=arbitrary --nodelist a,a,b -n 3 "),
            ("-H b,a", "=arbitrary --nodelist b,a -n 2 "),
        ]:
            said = self.hand(["srun", "mpiexec.hydra"], command, **slurm).stdout
            self.assertRegex(said, f"^srun --mpi=pmi2 .*{expected}")


class Escapes(Case):
    def test_another_mpi_that_escapes_the_redirect_stops(self):
        source = self.folder / "alone.c"
        source.write_text("#include <mpi.h>\nint main(){MPI_Init(0,0);return MPI_Finalize();}")
        for compiler, word in (("mpicc.openmpi", "Weft_is_out_of_reach"), ("mpicc.mpich", "Weft")):
            if not (shutil.which(compiler) and has_namespaces()):
                self.skipTest(f"this needs namespaces and {compiler}")
            self.assertEqual(run(compiler, source, "-o", self.folder / "alone").returncode, 0)
            command = f"-n 2 env -u LD_AUDIT -u HWLOC_SYNTHETIC {self.folder}/alone ./where"
            self.assert_fails(launch([MPIEXEC], "core:2 pu:1", command), None, word)


if __name__ == "__main__":
    unittest.main()
