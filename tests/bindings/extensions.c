/* What MPICH and Open MPI add to the standard. For 2 ranks. */
#include "check.h"

#include <dlfcn.h>

#ifdef OPEN_MPI
#include <mpi-ext.h>

static int size_of_part(int type)
{
    MPI_Comm part;
    int size = 0;
    MPI_Comm_split_type(MPI_COMM_WORLD, type, 0, MPI_INFO_NULL, &part);
    MPI_Comm_size(part, &size);
    MPI_Comm_free(&part);
    return size;
}

static void test_extensions(void)
{
    for (int type = OMPI_COMM_TYPE_HWTHREAD; type < OMPI_COMM_TYPE_SOCKET; type++)
        CHECK(size_of_part(type) <= size_of_part(type + 1));
    CHECK_EQUAL(size_of_part(OMPI_COMM_TYPE_HOST), 2);
    CHECK_EQUAL(size_of_part(OMPI_COMM_TYPE_CLUSTER), 2);

    int sum = 21;
    MPI_Request request;
    MPIX_Allreduce_init(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, MPI_INFO_NULL,
                        &request);
    MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Request_free(&request);
    CHECK_EQUAL(sum, 42);
}

#elif defined MPICH

/* Completes at the last of so many polls. */
struct countdown {
    int polls;
    MPI_Request request;
};

static int count_down(void *state, MPI_Status *status)
{
    struct countdown *countdown = state;
    return --countdown->polls ? MPI_SUCCESS : MPI_Grequest_complete(countdown->request);
}

static int finish(int count, void **states, double timeout, MPI_Status *statuses)
{
    return MPI_Grequest_complete(((struct countdown *)states[0])->request);
}

static int fail(void *state, MPI_Status *status)
{
    return MPI_ERR_IO;
}

static void polled_requests(void)
{
    struct countdown slow = {1000}, quick = {3}, waited = {0};
    MPIX_Grequest_class class;
    int flag, index;
    MPIX_Grequest_class_create(NULL, NULL, NULL, count_down, NULL, &class);
    MPIX_Grequest_class_allocate(class, &slow, &slow.request);
    MPIX_Grequest_start(NULL, NULL, NULL, count_down, NULL, &quick, &quick.request);
    MPIX_Grequest_start(NULL, NULL, NULL, NULL, finish, &waited, &waited.request);
    MPI_Request requests[] = {slow.request, quick.request, waited.request};
    MPI_Testall(3, requests, &flag, MPI_STATUSES_IGNORE);
    CHECK(!flag && quick.polls == 2);
    MPI_Waitany(2, requests, &index, MPI_STATUS_IGNORE);
    CHECK(index == 1 && slow.polls == 997);
    MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
    CHECK_EQUAL(slow.polls, 0);

    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPIX_Grequest_start(NULL, NULL, NULL, fail, NULL, NULL, requests);
    CHECK_ERROR(MPI_Wait(requests, MPI_STATUS_IGNORE), MPI_ERR_IO);
    MPI_Grequest_complete(requests[0]);
    MPI_Wait(requests, MPI_STATUS_IGNORE);
    CHECK_ERROR(MPIX_Grequest_class_allocate(class + 1, NULL, requests), MPI_ERR_ARG);
}

static void test_extensions(void)
{
    int is_supported = 1;
    MPIX_GPU_query_support(MPIX_GPU_SUPPORT_HIP, &is_supported);
    CHECK(!is_supported && !MPIX_Query_ze_support());
    polled_requests();
#ifdef MPIX_BFLOAT16
    /* 256 + 1 and 258 + 1 lie halfway, and go to the even 256 and 260. */
    uint16_t ones[] = {0x3f80, 0x3f80, 0x3f80}, values[] = {0x4380, 0x4381, 0xc000};
    MPI_Reduce_local(ones, values, 3, MPIX_BFLOAT16, MPI_SUM);
    CHECK(values[0] == 0x4380 && values[1] == 0x4382 && values[2] == 0xbf80);
    MPI_Reduce_local(ones, values, 3, MPIX_BFLOAT16, MPI_MIN);
    CHECK(values[0] == 0x3f80 && values[2] == 0xbf80);
#endif
}

#else

static void test_extensions(void)
{
}

#endif

int main(void)
{
    MPI_Init(NULL, NULL);
    CHECK_EQUAL(MPIX_Query_cuda_support(), dlopen("libcuda.so.1", RTLD_LAZY) != NULL);
    test_extensions();
    return MPI_Finalize();
}
