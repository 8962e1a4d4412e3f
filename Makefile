# The everyday commands. CMake does the building; docs/testing.md tells what each command runs.
BUILD ?= build
PREFIX ?= /usr/local
CORES := $(shell nproc)
# OPTIONS go to CMake, and ARGS to the command's own program.
OPTIONS ?=
ARGS ?=

.PHONY: all demo test install lint sanitize fuzz models faults stress kills collectives counts bench programs placement sweep networks conformance apps maps slurm rdma portals4 xpmem nfs gpu package aarch64 clean

all:
	@scripts/need build
	cmake -S . -B $(BUILD) -G Ninja $(OPTIONS)
	cmake --build $(BUILD) -j $(CORES)

demo: all
	$(BUILD)/bin/mpicc -O2 examples/heat.c -o $(BUILD)/heat -lm
	$(BUILD)/bin/mpiexec -n $(CORES) $(BUILD)/heat

test:
	@scripts/need build test
	@$(MAKE) --no-print-directory all
	cmake --build $(BUILD) -j $(CORES) --target tests
	ctest --test-dir $(BUILD) -j $(CORES) --output-on-failure --no-tests=error $(ARGS)

install: all
	cmake --install $(BUILD) --prefix $(PREFIX)

lint:
	@scripts/need build test lint
	scripts/lint $(ARGS)

sanitize:
	$(MAKE) test BUILD=build-address OPTIONS="$(OPTIONS) -DWEFT_SANITIZE=address,undefined"
	cmake -S . -B build-thread -G Ninja $(OPTIONS) -DWEFT_SANITIZE=thread
	cmake --build build-thread -j $(CORES) --target mpiexec tests
	ctest --test-dir build-thread -j $(CORES) --output-on-failure --no-tests=error -R 'thread|stress'

fuzz:
	@scripts/need build test clang libclang-rt-dev
	cmake -S . -B build-fuzz -G Ninja -DCMAKE_C_COMPILER=clang -DWEFT_SANITIZE=fuzzer-no-link,address,undefined
	cmake --build build-fuzz -j $(CORES) --target fuzzers
	scripts/loopback-only tests/fuzz/run build-fuzz $(ARGS)

models:
	@scripts/need gcc python3 spin
	tests/models/check.py

faults: all
	cmake --build $(BUILD) --target faults_inject faults_workload_job
	ALL_FAULTS=1 BUILD=$(abspath $(BUILD)) PYTHONPATH=tests python3 -B tests/faults/test_faults.py $(ARGS)

stress: all
	cmake --build $(BUILD) --target message_stress_job
	scripts/loopback-only tests/message/stress $(BUILD) $(ARGS)

kills: all
	@scripts/need test
	cmake --build $(BUILD) --target message_stress_job
	BUILD=$(abspath $(BUILD)) PYTHONPATH=tests python3 -B tests/message/kills.py $(ARGS)

collectives: all
	cmake --build $(BUILD) -j $(CORES) --target tests
	tests/collective/long $(BUILD)

counts: all
	cmake -S . -B build-thread -G Ninja $(OPTIONS) -DWEFT_SANITIZE=thread
	cmake --build build-thread -j $(CORES) --target counts
	$(BUILD)/bin/mpiexec -n 128 build-thread/tests/counts/counts

bench: all
	@scripts/need bench
	bench/compare.py $(BUILD) $(ARGS)

programs: all
	@scripts/need bench openmpi-bin lammps hpcc python3-petsc4py-real python3-mpi4py python3-numpy
	bench/programs.py $(BUILD) $(ARGS)

placement: all
	@scripts/need bench
	bench/placement.py $(BUILD) $(ARGS)

sweep: all
	@scripts/need bench gnuplot-nox
	bench/sweep.py $(BUILD) $(ARGS)

networks: all
	@scripts/need bench valgrind
	bench/networks.py $(BUILD) $(ARGS)

conformance: all
	@scripts/need conformance
	tests/conformance/mpich_suite.py --launcher $(BUILD)/bin/mpiexec $(ARGS)

apps: all
	tests/apps/run.py $(BUILD) $(ARGS)

CLUSTER = BUILD=$(abspath $(BUILD)) PYTHONPATH=tests python3 -B tests/cluster

maps: all
	@scripts/need test
	cmake --build $(BUILD) --target placement_affinity
	BUILD=$(abspath $(BUILD)) PYTHONPATH=tests python3 -B tests/placement/record.py

slurm: all
	@scripts/need test slurmctld slurmd slurm-client
	cmake --build $(BUILD) --target tools_stuck_job cluster_traffic comm_outage_job
	$(CLUSTER)/under_slurm.py $(ARGS)

rdma: all
	@scripts/need test qemu-system-x86 busybox-static kmod cpio ibverbs-providers
	cmake --build $(BUILD) --target cluster_traffic transport_contract
	$(CLUSTER)/on_rdma.py $(ARGS)

portals4:
	$(if $(PORTALS4),,$(error Say where Portals 4 is installed: make portals4 PORTALS4=FOLDER))
	@scripts/need test
	@$(MAKE) --no-print-directory all OPTIONS="$(OPTIONS) -DWEFT_PORTALS4=$(abspath $(PORTALS4))"
	cmake --build $(BUILD) -j $(CORES) --target portals4_tests
	PORTALS4=$(abspath $(PORTALS4)) $(CLUSTER)/on_portals4.py $(ARGS)

xpmem: all
	$(if $(XPMEM),,$(error Give the folder that has xpmem.ko and libxpmem, as in make xpmem XPMEM=/opt/xpmem))
	@scripts/need test qemu-system-x86 busybox-static kmod cpio
	cmake --build $(BUILD) --target memory_single_copy_job window_model_job window_contention_job
	XPMEM=$(XPMEM) $(CLUSTER)/on_xpmem.py $(ARGS)

nfs: all
	@scripts/need test qemu-system-x86 busybox-static kmod cpio
	cmake --build $(BUILD) --target file_consistency_job file_behavior_job
	$(CLUSTER)/on_nfs.py $(ARGS)

gpu: all
	@scripts/need test
	cmake --build $(BUILD) -j $(CORES) --target tests device_bench
	tests/device/run $(BUILD)

package: all
	@scripts/need dpkg-dev file meson autoconf
	cpack --config $(BUILD)/CPackConfig.cmake -B $(BUILD)
	BUILD=$(abspath $(BUILD)) python3 -B tests/packaging/consumers.py $(ARGS)

aarch64:
	scripts/aarch64 build-aarch64 $(ARGS)

clean:
	rm -rf $(BUILD) build-address build-thread build-fuzz build-lint build-aarch64
