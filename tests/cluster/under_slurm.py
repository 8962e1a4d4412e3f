"""Jobs that Slurm starts on the test hosts. `make slurm` runs this, as root."""

import shutil

from cluster.testbed import (
    BUILD,
    HERE,
    MPIEXEC,
    TRAFFIC,
    WHERE,
    Jobs,
    has_hosts,
    has_two_cores,
    main,
    on_hosts,
    places,
    run,
    words,
)

SHAPE = ["-N", 3, "-n", 4]


class Slurm(Jobs):
    def setUp(self):
        self.need("slurmctld", "slurmd", "srun")
        if not has_hosts():
            self.skipTest("the test hosts' namespaces cannot be made here")

    def check(self, *command, variables=None):
        job = on_hosts(words("slurm", *command), variables)
        self.assert_passed(job, "4 ranks on 3 hosts", "passed")

    def built_with(self, compiler):
        if not shutil.which(compiler):
            self.skipTest(f"{compiler} is not installed")
        program = TRAFFIC.with_name(f"traffic-{compiler}")
        build = run([compiler, "-w", f"-I{HERE.parent}", HERE / "traffic.c", "-o", program])
        self.assertEqual(build.returncode, 0, build.stdout)
        return program

    def test_each_way_to_join_with_each_network(self):
        for protocol in ("pmi2", "pmix"):
            for transports in ("", "shm,ofi"):
                with self.subTest(protocol=protocol, transports=transports):
                    command = ["srun", f"--mpi={protocol}", *SHAPE, TRAFFIC, "everything"]
                    self.check(*command, variables={"WEFT_TRANSPORTS": transports})

    def test_a_deadlock_inside_an_allocation(self):
        stuck = [BUILD / "tests/tools/stuck_job", "both_receive"]
        job = on_hosts(words("slurm", "salloc", *SHAPE, MPIEXEC, "-n", 4, *stuck))
        self.assert_failed(job, r"deadlock: every rank is waiting.*\n.*ranks 0-3: MPI_Recv")

    def test_mpiexec_inside_an_allocation(self):
        self.check("salloc", *SHAPE, MPIEXEC, "-n", 4, TRAFFIC, "everything")

    def test_a_job_that_survives(self):
        job = [MPIEXEC, "--with-ft", "ulfm", "-n", 4, BUILD / "tests/comm/outage_job", 2]
        result = on_hosts(words("slurm", "salloc", *SHAPE, *job), {"OUTAGE": "kill -9 $PPID"})
        self.assert_passed(result, "rank 0 is one of 2", "rank 3 on h3 is lost")

    def test_a_hybrid_job_gets_its_cores(self):
        if not has_two_cores():
            self.skipTest("this needs the cores 0 and 1")
        for shape, options, expected in [
            ("-N2 --ntasks-per-node=1 -c2", "", "@0 h1 0,1 @1 h2 0,1"),
            ("-N1 -w h3 -n1 -c2", "", "@0 h3 0,1"),
            ("-N2 --exclusive", "--map-by slot:PE=2", "@0 h1 0,1 @1 h2 0,1"),
            ("-N2 --exclusive", "-x OMP_NUM_THREADS=2", "@0 h1 0,1 @1 h2 0,1"),
            ("-N2 -n4", "--map-by node", "@0 h1 0 @1 h2 0 @2 h1 1 @3 h2 1"),
            ("-N2 -n4", "-n 3 -bind-to user:1,0", "@0 h1 1 @1 h1 0 @2 h2 1"),
        ]:
            with self.subTest(shape=shape, options=options):
                command = ["slurm", "salloc", *shape.split(), MPIEXEC, *options.split(), *WHERE]
                job = on_hosts(words(*command), {"TASK_PLUGIN": "task/affinity", "CPUS": "2"})
                self.assertEqual(places(job), expected, job.stdout)

    def test_programs_of_other_libraries_under_a_bare_srun(self):
        # Only Weft reads these, so the failure shows whose library ran.
        variables = {"WEFT_TRANSPORTS": "shm,tcp", "WEFT_TCP_INCLUDE": "nothing0"}
        start = ["srun", "--mpi=pmi2", *SHAPE, "env", f"LD_AUDIT={BUILD}/lib/weft/redirect.so"]
        for compiler in ("mpicc.mpich", "mpicc.openmpi"):
            with self.subTest(compiler):
                command = [*start, self.built_with(compiler), "everything"]
                self.check(*command)
                self.assert_failed(
                    on_hosts(words("slurm", *command), variables), "leave no interface"
                )

    def test_no_way_to_join_is_an_error_and_not_four_jobs(self):
        job = on_hosts(words("slurm", "srun", "--mpi=none", *SHAPE, TRAFFIC, "everything"))
        self.assert_failed(job, "--mpi=")


if __name__ == "__main__":
    main()
