/* What programs rely on because the libraries that they grew up with do it. test_programs.py also
 * builds this against the two older ABIs, and MPICH's differs in places. */
// run: 2
#include "check.h"

#include <dlfcn.h>
#include <string.h>

#ifdef MPICH_VERSION
enum { LIKE_MPICH = 1 };
#else
enum { LIKE_MPICH = 0 };
#endif

#ifdef OPEN_MPI
#include <mpi-ext.h>
enum { LIKE_OPEN_MPI = 1 };
#else
enum { LIKE_OPEN_MPI = 0 };
#endif

static int rank;

static void null_handles_have_names(void)
{
    char name[MPI_MAX_OBJECT_NAME];
    int length = 0;
    MPI_Comm_get_name(MPI_COMM_NULL, name, &length);
    CHECK(strcmp(name, "MPI_COMM_NULL") == 0);
    MPI_Type_get_name(MPI_DATATYPE_NULL, name, &length);
    CHECK(strcmp(name, "MPI_DATATYPE_NULL") == 0);
    MPI_Win_get_name(MPI_WIN_NULL, name, &length);
    CHECK(strcmp(name, "MPI_WIN_NULL") == 0);
}

static MPI_Aint extent_of(MPI_Datatype type)
{
    MPI_Aint lower_bound = 0;
    MPI_Aint extent = 0;
    MPI_Type_get_extent(type, &lower_bound, &extent);
    MPI_Type_free(&type);
    return extent;
}

static void mpich_pads_only_structs(void)
{
    MPI_Datatype type;
    MPI_Type_create_hvector(2, 1, 5, MPI_INT, &type);
    CHECK_EQUAL(extent_of(type), LIKE_MPICH ? 9 : 12);
    MPI_Type_create_hindexed_block(2, 1, (MPI_Aint[]){17, 0}, MPI_DOUBLE_INT, &type);
    CHECK_EQUAL(extent_of(type), LIKE_MPICH ? 33 : LIKE_OPEN_MPI ? 40 : 32);
    MPI_Type_contiguous(3, MPI_DOUBLE_INT, &type);
    CHECK_EQUAL(extent_of(type), 48);
}

static void halves_are_types(void)
{
    MPI_Datatype type;
    MPI_Type_match_size(MPI_TYPECLASS_REAL, 2, &type);
    MPI_Type_dup(type, &type);
    CHECK_EQUAL(extent_of(type), 2);
#ifdef MPIX_C_FLOAT16
    MPI_Type_dup(MPIX_C_FLOAT16, &type);
    CHECK_EQUAL(extent_of(type), 2);
#endif
}

static void mpich_has_one_grid_of_no_dimensions(void)
{
    MPI_Comm line;
    MPI_Comm point;
    MPI_Cart_create(MPI_COMM_WORLD, 1, (int[]){2}, (int[]){0}, 0, &line);
    MPI_Cart_sub(line, (int[]){0}, &point);
    CHECK_EQUAL(point == MPI_COMM_NULL, LIKE_MPICH && rank == 1);
    if (point != MPI_COMM_NULL)
        MPI_Comm_free(&point);
    MPI_Comm_free(&line);
}

static void mpich_falls_back_on_the_handler_of_the_world(void)
{
    MPI_Comm older;
    MPI_Comm_dup(MPI_COMM_WORLD, &older);
    MPI_Win window;
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_SELF, &window);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    CHECK_ERROR(MPI_Type_size(MPI_DATATYPE_NULL, &(int){0}), MPI_ERR_TYPE);
    if (LIKE_MPICH) {
        CHECK_ERROR(MPI_Send(NULL, 0, MPI_INT, 2, 0, older), MPI_ERR_RANK);
        CHECK_ERROR(MPI_Win_unlock(0, window), MPI_ERR_RMA_SYNC);
    }
    MPI_Win_free(&window);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
    MPI_Comm_free(&older);
}

static void unguided_split_names_its_part(void)
{
#if MPI_VERSION >= 4
    MPI_Info info;
    MPI_Comm part;
    int length = 0;
    int named = 0;
    MPI_Info_create(&info);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_HW_UNGUIDED, 0, info, &part);
    MPI_Info_get_valuelen(info, "mpi_hw_resource_type", &length, &named);
    CHECK_EQUAL(named, part != MPI_COMM_NULL);
    if (named)
        MPI_Comm_free(&part);
    MPI_Info_free(&info);
#endif
}

static void empty_partition_arrives_only_once_sent(void)
{
#if MPI_VERSION >= 4
    MPI_Request requests[2];
    MPI_Psend_init(NULL, 2, 0, MPI_INT, 0, 0, MPI_COMM_SELF, MPI_INFO_NULL, &requests[0]);
    MPI_Precv_init(NULL, 2, 0, MPI_INT, 0, 0, MPI_COMM_SELF, MPI_INFO_NULL, &requests[1]);
    MPI_Startall(2, requests);
    MPI_Pready(0, requests[0]);
    int arrived = 0;
    while (!arrived)
        MPI_Parrived(requests[1], 0, &arrived);
    MPI_Parrived(requests[1], 1, &arrived);
    CHECK(!arrived);
    MPI_Pready(1, requests[0]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
#endif
}

static void accumulate_of_nothing_takes_any_operation(void)
{
    char byte = 0;
    MPI_Win window;
    MPI_Win_create(&byte, 1, 1, MPI_INFO_NULL, MPI_COMM_SELF, &window);
    MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
    MPI_Win_fence(0, window);
    CHECK_ERROR(MPI_Accumulate(&byte, 0, MPI_BYTE, 0, 0, 0, MPI_BYTE, MPI_SUM, window),
                MPI_SUCCESS);
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
}

static void send_to_self_is_cancelled_at_once(void)
{
    MPI_Request request;
    MPI_Status status;
    int flag = 0;
    MPI_Issend(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF, &request);
    MPI_Cancel(&request);
    MPI_Test(&request, &flag, &status);
    CHECK(flag);
    MPI_Test_cancelled(&status, &flag);
    CHECK(flag);
}

static void blocking_collective_may_pass_a_nonblocking_one(void)
{
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    for (int round = 0; round < 8; round++) {
        MPI_Request request;
        int sum = rank + 1;
        if (rank == 0)
            MPI_Barrier(comm);
        MPI_Iallreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comm, &request);
        if (rank == 1)
            MPI_Barrier(comm);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK_EQUAL(sum, 3);
    }
    MPI_Comm_free(&comm);
}

int main(void)
{
    MPI_Init(NULL, NULL);
    rank = rank_in(MPI_COMM_WORLD);
    null_handles_have_names();
    mpich_pads_only_structs();
    halves_are_types();
    CHECK_EQUAL(MPIX_Query_cuda_support(), dlopen("libcuda.so.1", RTLD_LAZY) != NULL);
    mpich_has_one_grid_of_no_dimensions();
    mpich_falls_back_on_the_handler_of_the_world();
    unguided_split_names_its_part();
    empty_partition_arrives_only_once_sent();
    accumulate_of_nothing_takes_any_operation();
    send_to_self_is_cancelled_at_once();
    blocking_collective_may_pass_a_nonblocking_one();
    return MPI_Finalize();
}
