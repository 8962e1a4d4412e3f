"""What mpiexec --dry-run makes of defaults, allocations, files and mistakes."""

import random
import unittest

from launching import Case
from placement.pretend import TOPOLOGIES, preview, processor_count

SMALL = "pack:2 [numa] core:4 pu:1"
UNBOUND = "--bind-to none"


def processors(text):
    bounds = [list(map(int, part.split("-"))) for part in text.split(",")]
    return {number for pair in bounds for number in range(pair[0], pair[-1] + 1)}


class Previews(Case):
    def check(self, command, expected, topology=SMALL, **variables):
        with self.subTest(command=command, **variables):
            result = preview(topology, command, {k: str(v) for k, v in variables.items()})
            self.assertEqual((result.returncode, result.map), (0, expected), result.stderr)

    def refuse(self, command, message, **variables):
        with self.subTest(command=command, **variables):
            result = preview(SMALL, command, {k: str(v) for k, v in variables.items()})
            self.assert_fails(result, 2, message)
            self.assertEqual(result.stderr.count("\n"), 1)

    def file(self, content, name="file"):
        path = self.folder / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path


class Defaults(Previews):
    def test_ranks_that_divide_the_host_share_it_out(self):
        self.check("-n 2", "0-3 4-7")
        self.check("-n 4", "0-1 2-3 4-5 6-7")
        self.check("", "0 1 2 3 4 5 6 7")
        self.check("", "0-1 2-3", "core:2 pu:2")
        self.check("-n 4", "0 1 2 3", "core:2 pu:2")
        self.check("-n 2", "0-319,640-959 320-639,960-1279", "huge")

    def test_other_jobs_are_left_to_the_kernel(self):
        for ranks in (1, 3, 5, 7, 9, 16):
            self.check(f"-n {ranks}", " ".join("*" * ranks))

    def test_no_share_straddles_numa_nodes(self):
        self.check("-n 3", "* * *", "pack:2 [numa] core:3 pu:1")
        self.check("-n 6", "0-5 0-5 0-5 6-11 6-11 6-11", "pack:2 group:2 [numa] core:3 pu:1")

    def test_two_small_jobs_never_share_a_core_while_another_is_idle(self):
        generator = random.Random(1)
        for topology in TOPOLOGIES:
            count = processor_count(TOPOLOGIES[topology])
            for _ in range(8):
                ranks, threads = generator.choice([2, 3, 4, 6, 8, 10]), generator.randint(1, 4)
                shares = preview(topology, f"OMP_NUM_THREADS={threads} -n {ranks}").map.split()
                with self.subTest(topology=topology, ranks=ranks, threads=threads):
                    self.assertEqual(len(shares), ranks)
                    if shares != ["*"] * ranks:
                        sets = [processors(share) for share in shares]
                        self.assertEqual(len({len(share) for share in sets}), 1)
                        self.assertGreaterEqual(len(sets[0]), threads)
                        self.assertEqual(len(set().union(*sets)), len(sets[0]) * ranks)
                        self.assertGreater(2 * len(sets[0]) * ranks, count)

    def test_threads_tell_how_many_cores_a_rank_wants(self):
        self.check("", "0-3 4-7", OMP_NUM_THREADS=4)
        self.check("-genv OMP_NUM_THREADS 2,2", "0-1 2-3 4-5 6-7")
        self.check("-n 2", "0-3 4-7", OMP_NUM_THREADS=2)
        self.check("-n 3", "0-1 2-3 4-5", OMP_NUM_THREADS=2)
        self.check("-n 8", "* * * * * * * *", OMP_NUM_THREADS=2)

    def test_a_default_count_fits_the_parts(self):
        self.check("--map-by socket:PE=3", "0-2 5-7", "pack:2 core:5 pu:1")

    def test_the_table(self):
        self.assertEqual(
            preview("two-sockets", "-n 1 ./where : -n 1 bin/other").stdout,
            "Rank  Host       Program  Sockets  NUMA  L3  Cores  Processors\n"
            "   0  localhost  where    0        0     0   0-7    0-7,16-23\n"
            "   1  localhost  other    1        1     1   8-15   8-15,24-31\n",
        )


class Allocations(Previews):
    def slurm(self, command, expected, hosts, tasks, cpus, **more):
        shape = {"SLURM_TASKS_PER_NODE": tasks, "SLURM_JOB_CPUS_PER_NODE": cpus}
        self.check(command, expected, SLURM_JOB_ID=1, SLURM_JOB_NODELIST=hosts, **shape, **more)

    def test_slurm_gives_hosts_and_counts(self):
        names = "n08:* n08:* n09:* n09:* n10:* r1c3:* r2c3:* b:*"
        self.slurm(UNBOUND, names, "n[08-10],r[1,2]c[3],b", "2(x2),1(x4)", "8(x6)", SLURM_NTASKS=8)
        self.slurm("-ppn 1", "a:* b:*", "a,b", "4(x2)", "8(x2)", SLURM_NTASKS=8)
        self.slurm("-H +n1", "b:*", "a,b", "4(x2)", "8(x2)", SLURM_NTASKS=8)
        self.slurm("-H localhost", "*", "a,b", "4(x2)", "8(x2)")
        self.slurm("--mca ras ^slurm -n 1", "*", "a,b", "4(x2)", "8(x2)")

    def test_slurm_gives_cores(self):
        hybrid = {"SLURM_NTASKS": 2, "SLURM_CPUS_PER_TASK": 2}
        self.slurm("", "0-1 4-5", "localhost", "2", "8", **hybrid)
        # Others use this host too, and no cpuset tells which part is the job's.
        self.slurm("", "0-3 4-7", "localhost", "2", "4", **hybrid)
        self.slurm("-n 8", "0 1 2 3 4 5 6 7", "localhost", "2", "8", **hybrid)
        self.slurm("", "a:0-3 a:4-7 b:0-3 b:4-7", "a,b", "8(x2)", "8(x2)", OMP_NUM_THREADS=4)
        self.slurm("-n 3 --map-by slot:PE=4", "a:0-3 a:4-7 b:0-3", "a,b", "8(x2)", "8(x2)")

    def test_a_rank_of_another_job_starts_its_own_here(self):
        self.slurm("-n 1", "*", "a,b", "2(x2)", "8(x2)", SLURM_STEP_NUM_TASKS=4)
        self.check("-n 2", "0-3 4-7", PMI_RANK=0, I_MPI_PIN_PROCESSOR_LIST=7, HYDRA_HOST_FILE="x")

    def test_pbs_lsf_and_grid_engine(self):
        nodes = self.file("a\na\nb\nb\n")
        self.check("", "a:0-3 a:4-7 b:0-3 b:4-7", PBS_NODEFILE=nodes, OMP_NUM_THREADS=4)
        self.check(UNBOUND, "a:* b:* b:*", LSB_MCPU_HOSTS="a 1 b 2 ")
        tasks = self.file("a 0,1\na 4,5 1 2\nb 2,3\n")
        self.check("", "a:0-1 a:4-5 b:2-3", LSB_MCPU_HOSTS="a 2 b 1", LSB_AFFINITY_HOSTFILE=tasks)
        grid = self.file("a 1 all.q@a UNDEFINED\nb 2 all.q@b 0,3:1,0\n")
        self.check("", "a:* b:3 b:4", PE_HOSTFILE=grid)

    def test_flux(self):
        flux = {"FLUX_URI": "local:///nowhere", "PATH": self.folder}
        self.refuse("", "flux is not in PATH", **flux)
        self.script("flux", "echo 'flux: a warning' >&2; echo 'weft 2 16 f[1-2]'")
        self.check("--map-by slot:PE=4", "f1:0-3 f1:4-7 f2:0-3 f2:4-7", **flux)

    def test_a_broken_allocation_is_explained(self):
        for hosts in ("a[1", "a[2-1]", "a[1-999999999]", "a,,b", "a[1]]", "a" * 300):
            self.refuse("", "SLURM_JOB_NODELIST: ", SLURM_JOB_NODELIST=hosts)
        for cpus in ("2", "2(x3)", "2(x2", "2,2,"):
            self.refuse(
                "", "each of 2 hosts", SLURM_JOB_NODELIST="a,b", SLURM_JOB_CPUS_PER_NODE=cpus
            )


def as_people_save(text):
    yield text.encode()
    yield text.rstrip().encode()
    yield text.replace("\n", "\r").encode()
    for encoding in ("utf-8-sig", "utf-16"):
        yield text.replace("\n", "\r\n").encode(encoding)
    yield b"\xfe\xff" + text.encode("utf-16-be")
    yield ("# größer\n\n" + text.replace("\n", " \t\n")).encode("latin-1") + b"\x1a"
    yield text.replace(" ", "\N{NO-BREAK SPACE}\t").encode()


class Files(Previews):
    def check_saved(self, option, text, expected):
        for content in as_people_save(text):
            with self.subTest(content):
                self.check(f"{option} {self.file(content)}", expected)

    def test_host_files(self):
        self.check_saved(f"{UNBOUND} -f", "a slots=2\nhead slots=0\nb\n", "a:* a:* b:*")
        for text in ("a:2\nb", "a\nA\nb", "a : 2, b", " a\tSLOTS = 2 max_slots=8 # x, y\nb ifhn=c"):
            self.check(f"{UNBOUND} -f {self.file(text)}", "a:* a:* b:*")
        addresses = self.file("2001:db8::1\nme@[2001:db8::2]:2\n")
        self.check(f"{UNBOUND} -f {addresses}", "2001:db8::1:* 2001:db8::2:* 2001:db8::2:*")

    def test_rank_files(self):
        self.check_saved("-rf", "rank 1=b slot=1:0-1\nrank 0=a slot=2\n", "a:2 b:4-5")
        self.check(f"-rf {self.file('RANK 0 = +n1  Slot = 0 : 1; 1:*')} -H a,b", "b:1,4-7")
        physical = f"--mca rmaps_rank_file_physical 1 -rf {self.file('rank 0=a slot=1,17')}"
        self.check(physical, "a:1,17", "two-sockets")

    def test_config_files(self):
        text = "--bind-to core\n-n 1 -host a ./where 'x y'\n-n 2 \\\n -host b:2 ./where\n"
        self.check_saved("-configfile", text, "a:0 b:0 b:1")
        self.check(f"--app {self.file('-n 1 a : -n 2 b :')} {UNBOUND}", "* * *")

    def test_mistakes_are_explained(self):
        for option, content, message in [
            ("-f", "a\r\nb:x\r\n", 'line 2: "x" is not a number of slots'),
            ("-f", "a 4", '"4" is not understood'),
            ("-f", "-oProxyCommand=x", "is not a host's name"),
            ("-f", "a;b", "is not a host's name"),
            ("-f", "a user=-oX", "is not a user's name"),
            ("-f", "a port=0", "is not a port"),
            ("-f", "a binding=desk", 'binding is "desk"'),
            ("-f", "a slots=0", "no host has a slot"),
            ("-f", "# none\n", "names no host"),
            ("-f", "a\n".encode("utf-16-le"), "save it as UTF-8"),
            ("-n 3 -f", "a max_slots=2", "more than max_slots allows"),
            ("-rf", "rank 0=a slot=0\nrank 2=a slot=1", "no line for rank 1"),
            ("-rf", "rank 0=a slot=0\nrank 0=a slot=1", "rank 0 twice"),
            ("-rf", "rank 0=a", "line 1: write rank N=HOST"),
            ("-rf", "rank 0=a slot=2:0", "no socket 2"),
            ("-rf", "rank 0=+n1 slot=0", "+n1 is past the hosts"),
            ("-n 2 -rf", "rank 0=a slot=0", "more than the rank file allows"),
            ("--app", "-n 1 'a", "line 1: a ' is not closed"),
            ("--app", "-n\n1 a", "-n needs a value"),
            ("--app", "--app other", "second config file"),
            ("--app", "-n 1", "no program is named"),
        ]:
            self.refuse(f"{option} {self.file(content)}", message)

    def test_sizes_are_bounded(self):
        for option in ("-f", "-rf", "--app"):
            self.refuse(f"{option} /dev/zero", "limit of 16 MiB")
        self.refuse("-H a:1000000,b:1000000 -n 5000000", "the limit is 4194304")


class Options(Previews):
    def test_an_option_comes_before_a_key_and_that_before_a_variable(self):
        variable = {"OMPI_MCA_hwloc_base_binding_policy": "socket"}
        key = "-n 2 --mca hwloc_base_binding_policy core"
        self.check("-n 2", "0-3 4-7", **variable)
        self.check(key, "0 1", **variable)
        self.check(f"{key} {UNBOUND}", "* *", **variable)
        self.check("-n 2 --bind-to core", "0 1", I_MPI_PIN_DOMAIN="socket")
        self.check("-n 2", "0 4", I_MPI_PIN_DOMAIN="core", **variable)

    def test_a_program_with_its_own_host_takes_slots_of_the_common_list(self):
        command = f"{UNBOUND} -f {self.file('a:2,b:2')} -H a -n 1 ./where : -n 3 ./where"
        self.check(command, "a:* a:* b:* b:*")

    def test_what_cannot_be_honoured_is_refused(self):
        for command, message in [
            ("--map-by dist:span", '--map-by is "dist:span"'),
            ("--map-by ppr:0:node", "ppr:N:LEVEL"),
            ("--map-by socket:PE=x", ":PE=N"),
            ("--map-by l3cache", "shows no L3 cache"),
            ("--rank-by board:odd", "use slot, node"),
            ("-bind-to gpu", "hwthread, core"),
            ("-bind-to user:0,99", "processor 99 is not among the 8"),
            ("--cpu-set 7-9", "no core 8"),
            ("-n 3 --cpus-per-proc 3", "do not fit"),
            ("-ppn 0", "from 1 up"),
            ("--nolocal", "this one is left out"),
            ("-membind interleave:0", "numactl"),
            ("-soft 1:4", "Weft lacks it"),
            ("--tune file", "Weft lacks it"),
            ("--output xml", '--output is "xml"'),
            ("--mca rmaps_dist_device mlx5_0", "rmaps_dist_device"),
            ("-genv I_MPI_PIN_PROCESSOR_LIST allcores:grain=2", "I_MPI_PIN_PROCESSOR_LIST"),
            ("-ppn 1 ./where : -ppn 2 ./where", "applies to the whole job"),
            ("./where : -env I_MPI_PIN_DOMAIN core ./where", "applies to the whole job"),
            ("--with-ft restart", "use ulfm"),
        ]:
            self.refuse(command, message)


if __name__ == "__main__":
    unittest.main()
