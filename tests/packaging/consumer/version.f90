program version
  use mpi_f08
  character(len=MPI_MAX_LIBRARY_VERSION_STRING) :: text
  integer :: length
  call MPI_Get_library_version(text, length)
  if (MPI_COMM_WORLD /= MPI_COMM_SELF) print '(a)', text(1:4)
end program
