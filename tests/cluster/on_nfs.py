"""MPI-IO in an emulated guest, with each rank on an NFS client of its own. `make nfs` runs this."""

from cluster.testbed import BUILD, HERE, MPIEXEC, Jobs, main, run

NFS = HERE / "nfs"


class Nfs(Jobs):
    def on_two_clients(self, name):
        self.need("qemu-system-x86_64")
        a, b = (["-n", 1, NFS, "--client", each, BUILD / "tests/file" / name] for each in "ab")
        self.assert_passed(run([NFS, MPIEXEC, *a, ":", *b], seconds=600))

    def test_ranks_see_each_others_changes_as_mpi_promises(self):
        self.on_two_clients("consistency_job")

    def test_every_call_behaves_as_on_a_local_disk(self):
        self.on_two_clients("behavior_job")


if __name__ == "__main__":
    main()
