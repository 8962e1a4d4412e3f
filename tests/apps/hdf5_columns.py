"""Each rank writes a column of two datasets in one file, and reads its neighbour's back."""

import h5py
import numpy as np
from mpi4py import MPI

world = MPI.COMM_WORLD
layouts = {"plain": {}, "zip": {"chunks": (100, 2), "compression": "gzip"}}
with h5py.File("columns.h5", "w", driver="mpio", comm=world) as file:
    for name, layout in layouts.items():
        dataset = file.create_dataset(name, (1000, world.size), "i8", **layout)
        with dataset.collective:
            dataset[:, world.rank] = np.arange(1000) * (world.rank + 1)
with h5py.File("columns.h5", "r", driver="mpio", comm=world) as file:
    total = world.allreduce(sum(int(file[name][:, world.rank - 1].sum()) for name in layouts))
if world.rank == 0:
    print(f"ranks {world.size} sum {total}")
