! One program for mpif.h, use mpi and use mpi_f08, with from_c.c for what is shared with C.

#if defined(F08)
#define HANDLE(name) type(name)
#define STATUS type(MPI_Status)
#define STATUSES(name, count) type(MPI_Status) :: name(count)
#define FIELD(status, name) status%name
#define FIELD_AT(statuses, index, name) statuses(index)%name
#else
#define HANDLE(name) integer
#define STATUS integer, dimension(MPI_STATUS_SIZE)
#define STATUSES(name, count) integer :: name(MPI_STATUS_SIZE, count)
#define FIELD(status, name) status(name)
#define FIELD_AT(statuses, index, name) statuses(name, index)
#endif
#define CHECK(condition) call check(condition, __LINE__)

module cases
#if defined(F08)
  use mpi_f08
#elif defined(MODULE)
  use mpi
#endif
  use, intrinsic :: iso_c_binding
  implicit none
#if defined(INCLUDE)
  include 'mpif.h'
#endif
  integer :: rank, other, ierror, heard = 0, deleted = 0
  integer, parameter :: wide = MPI_ADDRESS_KIND

contains

  subroutine check(condition, line)
    logical, intent(in) :: condition
    integer, intent(in) :: line
    if (condition) return
    print *, 'interfaces.F90 fails at line', line
    stop 1
  end subroutine

  subroutine messages()
    integer :: sent(3), received(3), index, count, indices(2)
    logical :: flag
    HANDLE(MPI_Request) :: requests(2)
    STATUS :: status
    STATUSES(statuses, 2)
    sent = [1, 2, 3] * (rank + 1)
    call MPI_Sendrecv(sent, 3, MPI_INTEGER, other, 7, received, 3, MPI_INTEGER, MPI_ANY_SOURCE, &
                      MPI_ANY_TAG, MPI_COMM_WORLD, status, ierror)
    call MPI_Get_count(status, MPI_INTEGER, count, ierror)
    CHECK(all(received == [1, 2, 3] * (other + 1)) .and. count == 3)
    CHECK(FIELD(status, MPI_SOURCE) == other .and. FIELD(status, MPI_TAG) == 7)

    requests(1) = MPI_REQUEST_NULL
    call MPI_Irecv(received, 3, MPI_INTEGER, other, 1, MPI_COMM_WORLD, requests(2), ierror)
    call MPI_Send(sent, 3, MPI_INTEGER, other, 1, MPI_COMM_WORLD, ierror)
    call MPI_Waitany(2, requests, index, MPI_STATUS_IGNORE, ierror)
    CHECK(index == 2 .and. requests(2) == MPI_REQUEST_NULL)
    call MPI_Testany(2, requests, index, flag, MPI_STATUS_IGNORE, ierror)
    CHECK(flag .and. index == MPI_UNDEFINED)

    call MPI_Irecv(received, 3, MPI_INTEGER, other, 2, MPI_COMM_WORLD, requests(2), ierror)
    call MPI_Send(sent, 3, MPI_INTEGER, other, 2, MPI_COMM_WORLD, ierror)
    call MPI_Waitsome(2, requests, count, indices, statuses, ierror)
    CHECK(count == 1 .and. indices(1) == 2 .and. FIELD_AT(statuses, 1, MPI_TAG) == 2)

    call MPI_Irecv(received, 3, MPI_INTEGER, other, 3, MPI_COMM_WORLD, requests(1), ierror)
    call MPI_Isend(sent, 3, MPI_INTEGER, other, 3, MPI_COMM_WORLD, requests(2), ierror)
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, ierror)
    CHECK(FIELD(MPI_STATUS_IGNORE, MPI_TAG) == 0 .and. FIELD_AT(MPI_STATUSES_IGNORE, 1, MPI_TAG) == 0)
  end subroutine

  subroutine sentinels()
    integer, volatile :: value
    integer :: inward, outward, room(100), size
    integer(wide) :: address(1)
    logical :: weighted
    HANDLE(MPI_Datatype) :: absolute, types(2)
    HANDLE(MPI_Comm) :: graph
    value = rank + 1
    call MPI_Allreduce(MPI_IN_PLACE, value, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, ierror)
    CHECK(value == 3)

    value = 10 + rank
    call MPI_Get_address(value, address(1), ierror)
#if !defined(MPICH)
    CHECK(MPI_Aint_diff(MPI_Aint_add(address(1), 8_wide), address(1)) == 8)
#endif
    types = MPI_INTEGER
    call MPI_Type_create_struct(1, [1], address, types, absolute, ierror)
    call MPI_Type_commit(absolute, ierror)
    call MPI_Bcast(MPI_BOTTOM, 1, absolute, 1, MPI_COMM_WORLD, ierror)
    call MPI_Type_free(absolute, ierror)
    CHECK(value == 11 .and. absolute == MPI_DATATYPE_NULL)

    room(1:2) = 10 * rank + [0, 1]
    call MPI_Alltoallw(MPI_IN_PLACE, [0], [0], types, room, [1, 1], [0, 4], types, &
                       MPI_COMM_WORLD, ierror)
    CHECK(all(room(1:2) == rank + [0, 10]))

    call MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, [other], MPI_UNWEIGHTED, 1, [other], &
                                        MPI_UNWEIGHTED, MPI_INFO_NULL, .false., graph, ierror)
    call MPI_Dist_graph_neighbors_count(graph, inward, outward, weighted, ierror)
    CHECK(inward == 1 .and. .not. weighted)
    call MPI_Comm_free(graph, ierror)

    room = 5
    call MPI_Buffer_attach(room, 400, ierror)
#if defined(F08)
    block
      type(c_ptr) :: detached
      integer, pointer :: first
      call MPI_Buffer_detach(detached, size)
      call c_f_pointer(detached, first)
      CHECK(first == 5)
    end block
#else
    call MPI_Buffer_detach(room, size, ierror)
#endif
    CHECK(size == 400 .and. all(room == 5))
  end subroutine

  subroutine strings_and_logicals()
    character(len=MPI_MAX_LIBRARY_VERSION_STRING) :: version
    character(len=MPI_MAX_OBJECT_NAME) :: name
    character(len=12) :: value
    integer :: length, sizes(2), coordinates(2)
    logical :: flag, periodic(2)
    HANDLE(MPI_Info) :: info
    HANDLE(MPI_Comm) :: grid
    call MPI_Get_library_version(version, length, ierror)
    CHECK(version(1:4) == 'Weft' .and. len_trim(version) == length)
    call MPI_Comm_set_name(MPI_COMM_WORLD, '  all of us   ', ierror)
    call MPI_Comm_get_name(MPI_COMM_WORLD, name, length, ierror)
    CHECK(name == '  all of us' .and. length == 11)

    call MPI_Info_create(info, ierror)
    call MPI_Info_set(info, ' key ', '  two words ', ierror)
    value = 'untouched'
    call MPI_Info_get(info, 'absent', len(value), value, flag, ierror)
    CHECK(.not. flag .and. value == 'untouched')
    call MPI_Info_get(info, 'key', len(value), value, flag, ierror)
    CHECK(flag .and. value == 'two words')
#if defined(STANDARD)
    length = 3
    call MPI_Info_get_string(info, 'key', length, value, flag, ierror)
    CHECK(value == 'two' .and. length == 9)
#endif
    call MPI_Info_free(info, ierror)

    call MPI_Cart_create(MPI_COMM_WORLD, 2, [2, 1], [.false., .true.], .true., grid, ierror)
    call MPI_Cart_get(grid, 2, sizes, periodic, coordinates, ierror)
    CHECK(all(periodic .eqv. [.false., .true.]))
    call MPI_Comm_free(grid, ierror)
  end subroutine

  subroutine multiply(in, inout, count, datatype)
    integer :: count
    HANDLE(MPI_Datatype) :: datatype
#if defined(F08)
    type(c_ptr), value :: in, inout
    integer, pointer :: left, right
    call c_f_pointer(in, left)
    call c_f_pointer(inout, right)
    right = left * right
#else
    integer :: in, inout
    inout = in * inout
#endif
    CHECK(count == 1 .and. datatype == MPI_INTEGER)
  end subroutine

  subroutine listen(comm, code)
    HANDLE(MPI_Comm) :: comm
    integer :: code
    if (comm == MPI_COMM_WORLD) heard = code
  end subroutine

  subroutine copy_attribute(comm, keyval, state, value, copy, flag, error)
    HANDLE(MPI_Comm) :: comm
    integer :: keyval, error
    integer(wide) :: state, value, copy
    logical :: flag
    copy = value + state
    flag = comm == MPI_COMM_WORLD
    error = MPI_SUCCESS
  end subroutine

  subroutine delete_attribute(comm, keyval, value, state, error)
    HANDLE(MPI_Comm) :: comm
    integer :: keyval, error
    integer(wide) :: value, state
    if (value > 2_wide**40 .and. state == 2) deleted = deleted + 1
    error = MPI_SUCCESS
  end subroutine

  subroutine query(state, status, error)
    integer(wide) :: state
    STATUS :: status
    integer :: error
    FIELD(status, MPI_TAG) = int(state)
    call MPI_Status_set_elements(status, MPI_INTEGER, 4, error)
  end subroutine

  subroutine release(state, error)
    integer(wide) :: state
    integer :: error
    error = MPI_SUCCESS
  end subroutine

  subroutine cancel(state, complete, error)
    integer(wide) :: state
    logical :: complete
    integer :: error
    error = MPI_SUCCESS
  end subroutine

  subroutine callbacks()
    HANDLE(MPI_Op) :: op
    HANDLE(MPI_Errhandler) :: handler
    HANDLE(MPI_Request) :: request
    STATUS :: status
    integer :: product, count
    integer(wide), save :: state = 77
    call MPI_Op_create(multiply, .true., op, ierror)
    call MPI_Allreduce(rank + 2, product, 1, MPI_INTEGER, op, MPI_COMM_WORLD, ierror)
    call MPI_Op_free(op, ierror)
    CHECK(product == 6)

    call MPI_Comm_create_errhandler(listen, handler, ierror)
    call MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler, ierror)
    call MPI_Errhandler_free(handler, ierror)
    call MPI_Bcast(product, 1, MPI_INTEGER, 5, MPI_COMM_WORLD, ierror)
    CHECK(ierror == MPI_ERR_ROOT .and. heard == MPI_ERR_ROOT)
    call MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL, ierror)

    call MPI_Grequest_start(query, release, cancel, state, request, ierror)
    call MPI_Grequest_complete(request, ierror)
    call MPI_Wait(request, status, ierror)
    call MPI_Get_count(status, MPI_INTEGER, count, ierror)
    CHECK(FIELD(status, MPI_TAG) == 77 .and. count == 4)
  end subroutine

  subroutine attributes()
    integer :: own, plain, wrong
    integer(wide) :: value
    logical :: flag
    HANDLE(MPI_Comm) :: copy
    call MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, value, flag, ierror)
    CHECK(flag .and. value >= 32767 .and. value <= huge(0))
    call MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_HOST, value, flag, ierror)
    CHECK(flag .and. value == MPI_PROC_NULL)

    call MPI_Comm_create_keyval(copy_attribute, delete_attribute, own, 2_wide, ierror)
    call MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, plain, 0_wide, ierror)
    call MPI_Comm_set_attr(MPI_COMM_WORLD, own, 2_wide**40, ierror)
    call MPI_Comm_set_attr(MPI_COMM_WORLD, plain, -5_wide, ierror)
    call MPI_Comm_dup(MPI_COMM_WORLD, copy, ierror)
    call MPI_Comm_get_attr(copy, own, value, flag, ierror)
    CHECK(flag .and. value == 2_wide**40 + 2)

    call meet_c(copy, plain, MPI_STATUS_IGNORE, wrong)
    call MPI_Comm_get_attr(copy, plain, value, flag, ierror)
    CHECK(wrong == 0 .and. value == 1234)
    call MPI_Comm_free(copy, ierror)
    CHECK(deleted == 1)
    call MPI_Comm_delete_attr(MPI_COMM_WORLD, own, ierror)
    call MPI_Comm_delete_attr(MPI_COMM_WORLD, plain, ierror)
    call MPI_Comm_free_keyval(own, ierror)
    call MPI_Comm_free_keyval(plain, ierror)
    CHECK(own == MPI_KEYVAL_INVALID)
#if !defined(F08)
    call MPI_Keyval_create(MPI_DUP_FN, MPI_NULL_DELETE_FN, own, 0, ierror)
    call MPI_Attr_put(MPI_COMM_WORLD, own, -9, ierror)
    call MPI_Comm_dup(MPI_COMM_WORLD, copy, ierror)
    call MPI_Attr_get(copy, own, plain, flag, ierror)
    call MPI_Comm_get_attr(copy, own, value, flag, ierror)
    CHECK(plain == -9 .and. value == -9)
    call MPI_Comm_free(copy, ierror)
    call MPI_Attr_delete(MPI_COMM_WORLD, own, ierror)
    call MPI_Keyval_free(own, ierror)
#endif
  end subroutine

  subroutine windows_and_files()
    type(c_ptr) :: base
    integer, pointer :: cell
    integer(wide) :: size
    integer :: both(2)
    logical :: flag
    HANDLE(MPI_Win) :: win
    HANDLE(MPI_File) :: file
    call MPI_Win_allocate(4_wide, 4, MPI_INFO_NULL, MPI_COMM_WORLD, base, win, ierror)
    call c_f_pointer(base, cell)
    call MPI_Win_fence(0, win, ierror)
    call MPI_Put(rank, 1, MPI_INTEGER, other, 0_wide, 1, MPI_INTEGER, win, ierror)
    call MPI_Win_fence(MPI_MODE_NOSUCCEED, win, ierror)
    call MPI_Win_get_attr(win, MPI_WIN_SIZE, size, flag, ierror)
    CHECK(cell == other .and. size == 4)
    call MPI_Win_free(win, ierror)

    call MPI_File_open(MPI_COMM_WORLD, 'fortran.data   ', MPI_MODE_CREATE + MPI_MODE_RDWR + &
                       MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, file, ierror)
    inquire(file='fortran.data', exist=flag)
    CHECK(flag)
    call MPI_File_set_atomicity(file, .true., ierror)
    call MPI_File_set_view(file, 0_MPI_OFFSET_KIND, MPI_INTEGER, MPI_INTEGER, 'native', &
                           MPI_INFO_NULL, ierror)
    call MPI_File_write_ordered(file, rank + 5, 1, MPI_INTEGER, MPI_STATUS_IGNORE, ierror)
    call MPI_Barrier(MPI_COMM_WORLD, ierror)
    call MPI_File_read(file, both, 2, MPI_INTEGER, MPI_STATUS_IGNORE, ierror)
    call MPI_File_close(file, ierror)
    CHECK(all(both == [5, 6]) .and. file == MPI_FILE_NULL)
  end subroutine

  subroutine module_features()
#if !defined(INCLUDE)
    double precision :: array(3)
    integer :: size
    call MPI_Sizeof(array, size, ierror)
    CHECK(size == 8)
    call MPI_Sizeof(rank, size, ierror)
    CHECK(size == 4)
    call PMPI_Bcast(array, 3, MPI_DOUBLE_PRECISION, 0, MPI_COMM_WORLD, ierror)
#endif
#if defined(F08) && defined(STANDARD)
    block
      type(MPI_Datatype) :: huge_type
      integer(MPI_COUNT_KIND) :: bytes
      call MPI_Type_contiguous(3000000000_MPI_COUNT_KIND, MPI_INTEGER, newtype=huge_type)
      call MPI_Type_size(huge_type, bytes)
      call MPI_Type_size(huge_type, size)
      CHECK(bytes == 12000000000_MPI_COUNT_KIND .and. size == MPI_UNDEFINED)
      CHECK(huge_type /= MPI_INTEGER)
      call MPI_Type_free(huge_type)
    end block
#endif
  end subroutine

  ! Each child tells rank 0 how long its arguments are.
  subroutine spawning(program)
    character(len=*), intent(in) :: program
    character(len=len(program)) :: commands(2)
    character(len=8) :: arguments(2, 3)
    integer :: lengths(2)
    HANDLE(MPI_Comm) :: children
    HANDLE(MPI_Info) :: infos(2)
    commands = program
    infos = MPI_INFO_NULL
    arguments(1, :) = ['a b     ', '  cd    ', '        ']
    arguments(2, :) = ['efgh    ', '        ', 'ignored ']
    call MPI_Comm_spawn_multiple(2, commands, arguments, [1, 1], infos, 0, MPI_COMM_WORLD, &
                                 children, MPI_ERRCODES_IGNORE, ierror)
    call MPI_Allgather(rank, 0, MPI_INTEGER, lengths, 1, MPI_INTEGER, children, ierror)
    call MPI_Comm_disconnect(children, ierror)
    CHECK(all(lengths == [5, 4]))
    call MPI_Comm_spawn(program, MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, children, &
                        MPI_ERRCODES_IGNORE, ierror)
    call MPI_Allgather(rank, 0, MPI_INTEGER, lengths, 1, MPI_INTEGER, children, ierror)
    call MPI_Comm_disconnect(children, ierror)
    CHECK(lengths(1) == 0)
  end subroutine

  subroutine answer_parent(parent)
    HANDLE(MPI_Comm) :: parent
    integer :: i, length, total
    total = 0
    do i = 1, command_argument_count()
      call get_command_argument(i, length=length)
      total = total + length
    end do
    call MPI_Allgather(total, 1, MPI_INTEGER, length, 0, MPI_INTEGER, parent, ierror)
    call MPI_Comm_disconnect(parent, ierror)
  end subroutine
end module

program interfaces
  use cases
  implicit none
  HANDLE(MPI_Comm) :: parent
  character(len=4096) :: path
  integer :: provided
  call MPI_Init_thread(MPI_THREAD_FUNNELED, provided, ierror)
  CHECK(provided == MPI_THREAD_FUNNELED .and. MPI_Wtime() > 0 .and. MPI_Wtick() < 1)
  call MPI_Comm_get_parent(parent, ierror)
  if (parent /= MPI_COMM_NULL) then
    call answer_parent(parent)
  else
    call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierror)
    other = 1 - rank
    call messages()
    call sentinels()
    call strings_and_logicals()
    call callbacks()
    call attributes()
    call module_features()
    call windows_and_files()
    call get_command_argument(0, path)
    call spawning(path)
    if (rank == 0) print '(a)', 'passed'
  end if
  call MPI_Finalize(ierror)
end program
