! Uses each sentinel, and gives the line of the first that was not recognised, or 0. For 2 ranks.

#define CHECK(condition) if (line == 0 .and. .not. (condition)) line = __LINE__

integer(c_int) function missed_sentinel() bind(C) result(line)
  use, intrinsic :: iso_c_binding, only: c_int
#if defined(MODULE)
  use mpi
#endif
  implicit none
#if !defined(MODULE)
  include 'mpif.h'
#endif
  integer, volatile :: value(1)
  integer :: rank, other(1), absolute, graph, inward, outward, requests(1), ierror
  integer(MPI_ADDRESS_KIND) :: address(1)
  logical :: weighted
  line = 0
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierror)
  other = 1 - rank

  value = 20 + rank
  call MPI_Allreduce(MPI_IN_PLACE, value, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, ierror)
  CHECK(value(1) == 41)

  value = rank
  call MPI_Get_address(value, address(1), ierror)
  call MPI_Type_create_hindexed(1, [1], address, MPI_INTEGER, absolute, ierror)
  call MPI_Type_commit(absolute, ierror)
  call MPI_Ibcast(MPI_BOTTOM, 1, absolute, 1, MPI_COMM_WORLD, requests(1), ierror)
  call MPI_Waitall(1, requests, MPI_STATUSES_IGNORE, ierror)
  call MPI_Type_free(absolute, ierror)
  CHECK(value(1) == 1 .and. all(MPI_STATUSES_IGNORE == 0))

  call MPI_Sendrecv_replace(value, 1, MPI_INTEGER, other(1), 5, other(1), 5, MPI_COMM_WORLD, &
                            MPI_STATUS_IGNORE, ierror)
  CHECK(all(MPI_STATUS_IGNORE == 0))

  call MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, other, MPI_UNWEIGHTED, 1, other, &
                                      MPI_UNWEIGHTED, MPI_INFO_NULL, .false., graph, ierror)
  call MPI_Dist_graph_neighbors_count(graph, inward, outward, weighted, ierror)
  call MPI_Comm_free(graph, ierror)
  CHECK(.not. weighted)
end function
