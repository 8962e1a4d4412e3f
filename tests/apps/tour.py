"""A short tour of MPI's chapters through mpi4py."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from mpi4py import MPI

world = MPI.COMM_WORLD
rank, size = world.rank, world.size
left, right = world.Create_cart([size], periods=[True]).Shift(0, 1)


def ring(tag):
    return world.sendrecv({"from": rank, "text": "x" * 10**tag}, right, tag, None, left, tag)


with ThreadPoolExecutor(4) as pool:
    for tag, got in enumerate(pool.map(ring, range(7))):
        assert got == {"from": left, "text": "x" * 10**tag}

assert world.allgather(rank) == list(range(size))
assert world.Split(0, -rank).rank == size - 1 - rank
values = np.arange(100_000.0) + rank
world.Iallreduce(MPI.IN_PLACE, values).Wait()
assert (values == np.arange(100_000.0) * size + size * (size - 1) / 2).all()

column = MPI.DOUBLE.Create_vector(10, 1, 10).Commit()
first_column = np.empty(10)
world.Sendrecv([np.arange(100.0) + rank, 1, column], right, 0, first_column, left)
assert (first_column == np.arange(0, 100, 10) + left).all()
column.Free()

window = MPI.Win.Allocate(8, 8, comm=world)
window.Fence()
window.Put(np.array([rank]), right)
window.Fence()
assert np.frombuffer(window.tomemory(), dtype=np.int64)[0] == left
window.Free()

file = MPI.File.Open(world, "tour.data", MPI.MODE_CREATE | MPI.MODE_WRONLY)
file.Write_ordered(np.full(3, rank))
file.Close()
assert (np.fromfile("tour.data", dtype=np.int64) == np.arange(size).repeat(3)).all()

try:
    world.send(None, size)
    raise AssertionError("a send to a rank that does not exist was accepted")
except MPI.Exception as error:
    assert error.Get_error_class() == MPI.ERR_RANK

world.Barrier()
if rank == 0:
    print(f"ranks {size} toured")
