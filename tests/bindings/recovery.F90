! The last of three ranks dies, and the others recover, by each of Fortran's three interfaces.
program recovery
#if defined(F08)
  use mpi_f08
  use mpi_f08_ext
  implicit none
  type(MPI_Comm) :: shrunk
  type(MPI_Group) :: failed
  type(MPI_Request) :: request
#else
#if defined(MODULE)
  use mpi
  use mpi_ext
  implicit none
#else
  implicit none
  include 'mpif.h'
  include 'mpif-ext.h'
#endif
  integer :: shrunk, failed, request
#endif
  integer :: rank, count, error
  integer, asynchronous :: flag
  logical :: is_revoked

  call MPI_Init(error)
  call MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN, error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  if (rank == 2) call kill(getpid(), 9)
  flag = 6 - rank
  call MPIX_Comm_agree(MPI_COMM_WORLD, flag, error)
  call expect(error == MPIX_ERR_PROC_FAILED .and. error == MPI_ERR_PROC_FAILED .and. flag == 4)
  call MPIX_Comm_get_failed(MPI_COMM_WORLD, failed, error)
  call MPI_Group_size(failed, count, error)
  call MPI_Group_free(failed, error)
  call expect(count == 1)
  call MPIX_Comm_ack_failed(MPI_COMM_WORLD, 3, count, error)
  call MPIX_Comm_iagree(MPI_COMM_WORLD, flag, request, error)
  call MPI_Wait(request, MPI_STATUS_IGNORE, error)
  call expect(count == 1 .and. error == MPI_SUCCESS)
  call MPIX_Comm_revoke(MPI_COMM_WORLD, error)
  call MPIX_Comm_is_revoked(MPI_COMM_WORLD, is_revoked, error)
  call MPI_Barrier(MPI_COMM_WORLD, error)
  call expect(is_revoked .and. error == MPIX_ERR_REVOKED)
  call MPIX_Comm_shrink(MPI_COMM_WORLD, shrunk, error)
  call MPI_Comm_size(shrunk, count, error)
  call MPI_Comm_free(shrunk, error)
  print '(a, i0)', 'survivors: ', count
  call MPI_Finalize(error)
contains
  subroutine expect(holds)
    logical, intent(in) :: holds
    integer :: ignored
    if (.not. holds) call MPI_Abort(MPI_COMM_WORLD, 1, ignored)
  end subroutine
end program
