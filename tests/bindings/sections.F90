! Array sections as buffers, against what Fortran's own assignments give. For 2 ranks.

#if defined(F08)
#define HANDLE(name) type(name)
#else
#define HANDLE(name) integer
#endif
#define CHECK(condition) call check(condition, __LINE__)

program sections
#if defined(F08)
  use mpi_f08
#else
  use mpi
#endif
  implicit none
  integer, parameter :: wide = MPI_ADDRESS_KIND
  integer :: rank, other, ierror
  HANDLE(MPI_Request) :: request, requests(2)

  call MPI_Init(ierror)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierror)
  other = 1 - rank
  CHECK(MPI_SUBARRAYS_SUPPORTED)
  call random_sections()
  call types_across_elements()
  call collectives()
  call persistent()
  call one_sided()
  call files()
  call refusals()
#if !defined(MPICH)
  call components()
#endif
  call MPI_Finalize(ierror)
  if (rank == 0) print '(a)', 'passed'

contains

  subroutine check(condition, line)
    logical, intent(in) :: condition
    integer, intent(in) :: line
    if (condition) return
    print *, 'sections.F90 fails at line', line
    stop 1
  end subroutine

  integer function pick(most)
    integer, intent(in) :: most
    integer(8), save :: state = 12345
    state = mod(state * 48271, 2147483647_8)
    pick = 1 + int(mod(state / 7, int(most, 8)))
  end function

  ! Any bounds and strides, backward ones too, and any count that fits.
  subroutine random_sections()
    integer, asynchronous :: from(5, 4, 6), to(5, 4, 6)
    integer :: expected(5, 4, 6), a(3), b(3), s(3), round, d, count, i
    integer, allocatable :: line(:)
    from = reshape([(i, i = 1, size(from))], shape(from))
    do round = 1, 400
      do d = 1, 3
        a(d) = pick(size(from, d))
        b(d) = pick(size(from, d))
        s(d) = sign(pick(2), b(d) - a(d))
        if (pick(3) > 1) cycle
        a(d) = 1; b(d) = size(from, d); s(d) = 1
      end do
#define PART(array) array(a(1):b(1):s(1), a(2):b(2):s(2), a(3):b(3):s(3))
      line = pack(PART(from), .true.)
      count = pick(size(line) + 1) - 1
      line(count + 1:) = 0
      expected = 0
      PART(expected) = reshape(line, shape(PART(from)))
      to = 0
      call MPI_Irecv(PART(to), count, MPI_INTEGER, other, 0, MPI_COMM_WORLD, requests(1), ierror)
      call MPI_Isend(PART(from), count, MPI_INTEGER, other, 0, MPI_COMM_WORLD, requests(2), ierror)
      call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, ierror)
      CHECK(all(to == expected))
      to = 0
      call MPI_Sendrecv(line, count, MPI_INTEGER, other, 0, PART(to), count, MPI_INTEGER, other, 0, &
                        MPI_COMM_WORLD, MPI_STATUS_IGNORE, ierror)
      CHECK(all(to == expected))
      to = 0
      call MPI_Iallreduce(PART(from), PART(to), count, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, &
                          request, ierror)
      call MPI_Wait(request, MPI_STATUS_IGNORE, ierror)
      CHECK(all(to == 2 * expected))
    end do
  end subroutine

  ! A type describes the section's elements as if they were contiguous.
  subroutine types_across_elements()
    integer, asynchronous :: grid(2, 8)
    HANDLE(MPI_Datatype) :: gapped
    call MPI_Type_vector(2, 2, 3, MPI_INTEGER, gapped, ierror)
    call MPI_Type_commit(gapped, ierror)
    grid = 0
    call MPI_Irecv(grid(2, :), 1, gapped, other, 0, MPI_COMM_WORLD, request, ierror)
    call MPI_Type_free(gapped, ierror)
    call MPI_Send([1, 2, 3, 4], 4, MPI_INTEGER, other, 0, MPI_COMM_WORLD, ierror)
    call MPI_Wait(request, MPI_STATUS_IGNORE, ierror)
    CHECK(all(grid(2, :) == [1, 2, 0, 3, 4, 0, 0, 0]) .and. all(grid(1, :) == 0))
    call MPI_Irecv(grid(1, :), 2, MPI_2INTEGER, other, 0, MPI_COMM_WORLD, request, ierror)
    call MPI_Send([5, 6, 7, 8], 2, MPI_2INTEGER, other, 0, MPI_COMM_WORLD, ierror)
    call MPI_Wait(request, MPI_STATUS_IGNORE, ierror)
    CHECK(all(grid(1, :) == [5, 6, 7, 8, 0, 0, 0, 0]))
  end subroutine

  subroutine collectives()
    integer, asynchronous :: grid(3, 6), counts(2), places(2)
    grid = 0
    grid(1, :) = 10 * rank + [1, 2, 3, 4, 5, 6]
    counts = [1, 2]
    places = [4, 0]
    call MPI_Iallgatherv(grid(1, :), rank + 1, MPI_INTEGER, grid(3, :), counts, places, &
                         MPI_INTEGER, MPI_COMM_WORLD, request, ierror)
    grid(3, 3) = 99 ! which the call does not fill
    call MPI_Wait(request, MPI_STATUS_IGNORE, ierror)
    CHECK(all(grid(3, :) == [11, 12, 99, 0, 1, 0]) .and. all(grid(2, :) == 0))
    call MPI_Allreduce(MPI_IN_PLACE, grid(1, :), 6, MPI_INTEGER, MPI_MAX, MPI_COMM_WORLD, ierror)
    CHECK(all(grid(1, :) == [11, 12, 13, 14, 15, 16]))
    call MPI_Iscan(grid(1, :), grid(2, :), 6, MPI_INTEGER, MPI_SUM, MPI_COMM_SELF, request, ierror)
    call MPI_Wait(request, MPI_STATUS_IGNORE, ierror)
    CHECK(all(grid(2, :) == grid(1, :)))
  end subroutine

  subroutine persistent()
    integer, asynchronous :: grid(3, 4)
    integer :: round
    grid = 0
    call MPI_Allreduce_init(MPI_IN_PLACE, grid(2, :), 4, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, &
                            MPI_INFO_NULL, request, ierror)
    do round = 1, 3
      grid(2, :) = round * [1, 2, 3, 4]
      call MPI_Start(request, ierror)
      call MPI_Wait(request, MPI_STATUS_IGNORE, ierror)
      CHECK(all(grid(2, :) == 2 * round * [1, 2, 3, 4]))
    end do
    call MPI_Request_free(request, ierror)

    call MPI_Psend_init(grid(2, :), 2, 2_MPI_COUNT_KIND, MPI_INTEGER, other, 0, MPI_COMM_WORLD, &
                        MPI_INFO_NULL, requests(1), ierror)
    call MPI_Precv_init(grid(3, :), 4, 1_MPI_COUNT_KIND, MPI_INTEGER, other, 0, MPI_COMM_WORLD, &
                        MPI_INFO_NULL, requests(2), ierror)
    call MPI_Startall(2, requests, ierror)
    call MPI_Pready_range(0, 1, requests(1), ierror)
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, ierror)
    CHECK(all(grid(3, :) == grid(2, :)) .and. all(grid(1, :) == 0))
    call MPI_Request_free(requests(1), ierror)
    call MPI_Request_free(requests(2), ierror)
  end subroutine

  subroutine one_sided()
    integer, asynchronous :: exposed(3), grid(2, 3)
    HANDLE(MPI_Win) :: window
    exposed = 100
    grid = reshape([1, 0, 2, 0, 3, 0], shape(grid))
    call MPI_Win_create(exposed, 12_wide, 4, MPI_INFO_NULL, MPI_COMM_WORLD, window, ierror)
    call MPI_Win_fence(0, window, ierror)
    call MPI_Accumulate(grid(1, :), 3, MPI_INTEGER, other, 0_wide, 3, MPI_INTEGER, MPI_SUM, &
                        window, ierror)
    call MPI_Win_fence(0, window, ierror)
    call MPI_Get(grid(2, 3:1:-1), 3, MPI_INTEGER, other, 0_wide, 3, MPI_INTEGER, window, ierror)
    call MPI_Win_fence(0, window, ierror)
    CHECK(all(grid(2, :) == [103, 102, 101]))
    call MPI_Win_free(window, ierror)
  end subroutine

  subroutine files()
    integer, asynchronous :: grid(3, 4)
    HANDLE(MPI_File) :: file
    grid = 0
    grid(1, :) = 10 * rank + [1, 2, 3, 4]
    call MPI_File_open(MPI_COMM_WORLD, 'sections.data', MPI_MODE_CREATE + MPI_MODE_RDWR, &
                       MPI_INFO_NULL, file, ierror)
    call MPI_File_iwrite_at(file, 16_wide * rank, grid(1, :), 4, MPI_INTEGER, request, ierror)
    call MPI_Wait(request, MPI_STATUS_IGNORE, ierror)
    call MPI_File_read_at_all_begin(file, 16_wide * rank, grid(3, :), 4, MPI_INTEGER, ierror)
    call MPI_File_read_at_all_end(file, grid(3, :), MPI_STATUS_IGNORE, ierror)
    CHECK(all(grid(3, :) == grid(1, :)) .and. all(grid(2, :) == 0))
    call MPI_File_close(file, ierror)
  end subroutine

  subroutine refusals()
    integer, asynchronous :: line(8)
    integer :: class, code
    HANDLE(MPI_Comm) :: comm
    call MPI_Comm_dup(MPI_COMM_WORLD, comm, ierror)
    call MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN, ierror)
    call MPI_Irecv(line(1:8:2), 5, MPI_INTEGER, other, 0, comm, request, code)
    call MPI_Error_class(code, class, ierror)
    CHECK(class == MPI_ERR_COUNT)
    call MPI_Irecv(line(1:8:2), 4, MPI_INTEGER, 7, 0, comm, request, code)
    call MPI_Error_class(code, class, ierror)
    CHECK(class == MPI_ERR_RANK)
    call MPI_Comm_free(comm, ierror)
  end subroutine

#if !defined(MPICH)
  ! Through MPICH's interfaces, gfortran passes a temporary copy of these.
  subroutine components()
    type particle
      integer :: label
      real(8) :: mass
    end type
    type(particle), asynchronous :: particles(3)
    character(len=4), asynchronous :: words(2)
    particles = particle(7, 0)
    words = '....'
    call MPI_Irecv(particles%mass, 3, MPI_REAL8, other, 1, MPI_COMM_WORLD, requests(1), ierror)
    call MPI_Irecv(words(:)(2:3), 4, MPI_CHARACTER, other, 2, MPI_COMM_WORLD, requests(2), ierror)
    call MPI_Send([1d0, 2d0, 3d0], 3, MPI_REAL8, other, 1, MPI_COMM_WORLD, ierror)
    call MPI_Send('abcd', 4, MPI_CHARACTER, other, 2, MPI_COMM_WORLD, ierror)
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, ierror)
    CHECK(all(particles%mass == [1, 2, 3]) .and. all(particles%label == 7))
    CHECK(all(words == ['.ab.', '.cd.']))
  end subroutine
#endif
end program
