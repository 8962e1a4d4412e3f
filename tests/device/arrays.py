"""mpi4py on CuPy's arrays, for two ranks. CuPy needs a real GPU, so the stand-in has bare ones."""

import ctypes
import os

import numpy
from mpi4py import MPI

world = MPI.COMM_WORLD
rank, other = world.rank, 1 - world.rank

# Only now, so that the driver comes after MPI_Init.
if os.environ.get("GPU") == "real":
    import cupy

    def to_gpu(array):
        copy = cupy.asarray(array)
        cupy.cuda.get_current_stream().synchronize()
        return copy

    to_host = cupy.asnumpy
else:
    cuda, context = ctypes.CDLL(os.environ["STAND_IN"]), ctypes.c_void_p()
    assert not cuda.cuInit(0)
    assert not cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
    assert not cuda.cuCtxSetCurrent(context)

    class BareArray:
        def __init__(self, array):
            self.like, self.size = array, ctypes.c_size_t(array.nbytes)
            self.address = ctypes.c_void_p()
            assert not cuda.cuMemAlloc_v2(ctypes.byref(self.address), self.size)
            assert not cuda.cuMemcpyHtoD_v2(self.address, array.ctypes, self.size)
            self.__cuda_array_interface__ = array.__array_interface__ | {
                "data": (self.address.value, False)
            }

    def to_host(array):
        copy = numpy.empty_like(array.like)
        assert not cuda.cuMemcpyDtoH_v2(copy.ctypes, array.address, array.size)
        return copy

    to_gpu = BareArray


def check(array, expected):
    numpy.testing.assert_array_equal(to_host(array), expected)


assert "cuda" in world.Get_info()["mpi_memory_alloc_kinds"].split(",")
for length in (2, 5000, 400_000):
    for kind in ("f4", "f8", "i8", "c16"):
        base = numpy.arange(length).astype(kind)
        mine, result = to_gpu(base + rank), to_gpu(0 * base)
        world.Sendrecv(mine, other, recvbuf=result, source=other)
        check(result, base + other)
        world.Allreduce(mine, result)
        check(result, 2 * base + 1)
        world.Ibcast(result if rank else mine).Wait()
        check(result if rank else mine, base)
        world.Alltoall(mine, result)
        half = numpy.split(base, 2)[rank]
        check(result, numpy.concatenate([half, half + 1]))

    base = numpy.arange(length, dtype="f8")
    mine, result = to_gpu(base + rank), to_gpu(numpy.zeros(length // 2))
    evens = MPI.DOUBLE.Create_vector(length // 2, 1, 2).Commit()
    world.Sendrecv([mine, 1, evens], other, recvbuf=result, source=other)
    check(result, base[::2] + other)

    window, operand = MPI.Win.Create(mine, comm=world), to_gpu(base)
    window.Fence()
    window.Accumulate(operand, other)
    window.Fence()
    window.Free()
    check(mine, 2 * base + rank)

if rank == 0:
    print("mpi4py's results are right")
