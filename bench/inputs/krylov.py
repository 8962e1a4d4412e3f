"""Prints the seconds of repeated Poisson solves with the preconditioner that is named."""

import sys
import time

from petsc4py import PETSc

n = 32 if sys.argv[1] == "jacobi" else 64
A = PETSc.Mat().createAIJ([n * n, n * n], nnz=(5, 5))
for r in range(*A.getOwnershipRange()):
    i, j = divmod(r, n)
    A[r, r] = 4
    for inside, c in ((i > 0, r - n), (i < n - 1, r + n), (j > 0, r - 1), (j < n - 1, r + 1)):
        if inside:
            A[r, c] = -1
A.assemble()
x, b = A.createVecs()
b.set(1)
solver = PETSc.KSP().create()
solver.setOperators(A)
solver.setType("cg")
solver.setTolerances(rtol=1e-10)
solver.getPC().setType(sys.argv[1])
solver.solve(b, x)
start = time.perf_counter()
for _ in range(1000 if n == 32 else 150):
    solver.solve(b, x)
assert solver.getConvergedReason() > 0
PETSc.Sys.Print("seconds", time.perf_counter() - start)
