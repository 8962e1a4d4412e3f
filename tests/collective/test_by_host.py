"""The collectives' models on three test hosts."""

from cluster.testbed import BUILD, Jobs, has_hosts, hydra, main, on_hosts

MODELS = BUILD / "tests/collective/models_job"


class ByHost(Jobs):
    def setUp(self):
        if not has_hosts():
            self.skipTest("the test hosts' namespaces cannot be made here")
        self.need("mpiexec.hydra")

    def test_each_host_has_a_range_of_ranks(self):
        self.assert_passed(on_hosts(hydra("h1:3,h2:1,h3:2", MODELS)))

    def test_hosts_take_turns(self):
        self.assert_passed(on_hosts(hydra("h1:1,h2:2,h1:2", MODELS)))

    def test_long_vectors_cross_in_segments(self):
        self.assert_passed(on_hosts(hydra("h1:2,h2:3,h3:1", MODELS, "1", "segments")))


if __name__ == "__main__":
    main()
