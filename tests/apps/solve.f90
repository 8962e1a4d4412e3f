! Solves (I + ones) x = b with ScaLAPACK, on a row of processes, for x = 1, 2, ...
program solve
  use mpi_f08
  implicit none
  integer, parameter :: n = 40, block = 4
  integer :: rank, ranks, grid, columns, i, j, info, pivots(n + block), of_a(9), of_b(9)
  integer, external :: numroc, indxl2g
  real(8), allocatable :: a(:, :)
  real(8) :: b(n), total
  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)
  grid = MPI_COMM_WORLD%MPI_VAL
  call blacs_gridinit(grid, 'R', 1, ranks)
  columns = numroc(n, block, rank, 0, ranks)
  allocate(a(n, columns), source=1d0)
  do j = 1, columns
    a(indxl2g(j, block, rank, 0, ranks), j) = 2
  end do
  b = [(i + n * (n + 1) / 2, i = 1, n)]
  call descinit(of_a, n, n, block, block, 0, 0, grid, n, info)
  call descinit(of_b, n, 1, block, block, 0, 0, grid, n, info)
  call pdgesv(n, 1, a, 1, 1, of_a, pivots, b, 1, 1, of_b, info)
  total = merge(sum(b), 0d0, rank == 0)
  call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_REAL8, MPI_SUM, MPI_COMM_WORLD)
  if (rank == ranks - 1) print '(a, i0, a, f0.6)', 'ranks ', ranks, ' sum ', total
  call blacs_gridexit(grid)
  call MPI_Finalize()
end program
