"""Prints the seconds of a slab-decomposed 2-D transform, as spectral solvers in Python do it."""

import numpy as np
from mpi4py import MPI

world, n = MPI.COMM_WORLD, 256
rows = n // world.size
slab = np.ones((rows, n), complex)
turned = np.empty((world.size, rows, rows), complex)
world.Barrier()
start = MPI.Wtime()
for _ in range(1000):
    blocks = np.fft.fft(slab).reshape(rows, world.size, rows).swapaxes(0, 1).copy()
    world.Alltoall(blocks, turned)
    total = world.allreduce(np.fft.fft(turned.reshape(n, rows), axis=0)[0, 0])
assert abs(total - n * n) < 1e-6
if world.rank == 0:
    print("seconds", MPI.Wtime() - start)
