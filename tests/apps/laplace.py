"""Solves Poisson's equation on a square with four of PETSc's solvers."""

from petsc4py import PETSc

SIDE = 64
matrix = PETSc.Mat().createAIJ([SIDE**2, SIDE**2], nnz=(5, 5))
for row in range(*matrix.getOwnershipRange()):
    i, j = divmod(row, SIDE)
    matrix[row, row] = 4
    for inside, step in ((i > 0, -SIDE), (i < SIDE - 1, SIDE), (j > 0, -1), (j < SIDE - 1, 1)):
        if inside:
            matrix[row, row + step] = -1
matrix.assemble()
solution, source = matrix.createVecs()
source.set(1)
PETSc.Sys.Print(f"ranks {PETSc.COMM_WORLD.size}")
for method in ("gamg", "hypre", "mumps", "superlu_dist"):
    solver = PETSc.KSP().create()
    solver.setOperators(matrix)
    solver.setTolerances(rtol=1e-12)
    if method in ("gamg", "hypre"):
        solver.getPC().setType(method)
    else:
        solver.getPC().setType("lu")
        solver.getPC().setFactorSolverType(method)
    solver.solve(source, solution)
    PETSc.Sys.Print(f"{method} norm {solution.norm():.4f}")
    solver.destroy()
