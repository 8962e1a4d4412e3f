"""kills.py [COUNT [PLACE...]]: kills at least COUNT ranks of the stress program in all, in equal
shares over shm, tcp and the test hosts, or over the places named. SEED repeats a job."""

import os
import random
import sys

from cluster.testbed import BUILD, HERE, LOOPBACK_ONLY, MPIEXEC, on_hosts, run, words

STRESS = BUILD / "tests/message/stress_job"
TINY = {"WEFT_EAGER_LIMIT": "200", "WEFT_UNEXPECTED_LIMIT": "8K", "WEFT_SHM_QUEUE_SIZE": "8K"}
SHAPES = [
    (9, 7, {}),
    (6, 5, {"ONE_THREAD": "yes"}),
    (8, 5, TINY | {"WEFT_SHM_RINGS": "0"}),
    (6, 4, {"WEFT_SINGLE_COPY": "on", "WEFT_SPIN_MICROSECONDS": "0"}),
    (21, 12, {"ONE_THREAD": "yes"}),
]
BY_HYDRA = ["-launcher", "ssh", "-launcher-exec", HERE / "ssh", "-iface", "eth0"]


def start(place, ranks, seed, variables):
    job = [MPIEXEC, "--with-ft", "ulfm", "-n", ranks]
    if place != "hosts":
        variables |= {"WEFT_TRANSPORTS": place, "WEFT_OFI_PROVIDER": "tcp;ofi_rxm"}
        if place == "ofi":  # which hears of a death only by silence
            variables |= {"WEFT_PEER_TIMEOUT": "3"}
        return run([LOOPBACK_ONLY, *job, STRESS, 0, seed], variables)
    hosts = ",".join(f"h{number}:{(ranks + 2) // 3}" for number in (1, 2, 3))
    return on_hosts(words(*job, *BY_HYDRA, "-hosts", hosts, STRESS, 0, seed), variables)


def kill_some(place, count):
    killed = jobs = 0
    while killed < count:
        seed = int(os.environ.get("SEED", random.randrange(10**9)))
        ranks, kills, variables = SHAPES[seed % len(SHAPES)]
        job = start(place, ranks, seed, variables | {"KILLS": str(kills)})
        losses = job.stdout.count("is lost: it was killed by signal 9")
        if job.returncode or losses != kills or "were right" not in job.stdout:
            sys.exit(
                f"{job.stdout}{place}, seed {seed}: status {job.returncode} after {killed} kills"
            )
        killed += kills
        jobs += 1
    print(f"{place}: {killed} kills in {jobs} jobs, with no hang and no wrong byte", flush=True)


if __name__ == "__main__":
    places = sys.argv[2:] or ["shm", "tcp", "hosts"]
    for each in places:
        kill_some(each, int(sys.argv[1] if sys.argv[1:] else 1000) / len(places))
