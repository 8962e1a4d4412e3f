program wrong
  use mpi
  implicit none
  integer :: rank, error, whole(2) = 0
  real :: fraction(2)
  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  if (rank == 0) call MPI_Send(whole, 2, MPI_INTEGER, 1, 7, MPI_COMM_WORLD, error)
  if (rank == 1) call MPI_Recv(fraction, 2, MPI_REAL, 0, 7, MPI_COMM_WORLD, MPI_STATUS_IGNORE, error)
  call MPI_Finalize(error)
end program
