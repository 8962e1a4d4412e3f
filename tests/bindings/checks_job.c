/* A wrong argument gives the standard's class, and a text that names it. test_programs.py also
 * builds this against the two older ABIs. */
// run: 1
#include "check.h"

#include <stdbool.h>
#include <string.h>

#define CHECK_REFUSAL(call, expected_class, words) \
    check_refusal(call, expected_class, words, __LINE__)

static void check_refusal(int error, int expected_class, const char *words, int line)
{
    char text[MPI_MAX_ERROR_STRING];
    int length;
    MPI_Error_string(error, text, &length);
    check_equal(class_of(error), expected_class, text, __FILE__, line);
    check_equal(strstr(text, words) != NULL, true, text, __FILE__, line);
}

static void check_messages(MPI_Comm comm)
{
    int data = 0;
    MPI_Request request;
    CHECK_REFUSAL(MPI_Send(&data, -5, MPI_INT, 0, 0, comm), MPI_ERR_COUNT, "MPI_Send: count is -5");
    CHECK_REFUSAL(MPI_Send(&data, 1, MPI_INT, 1, 0, comm), MPI_ERR_RANK, "dest is 1");
    CHECK_REFUSAL(MPI_Send(&data, 1, MPI_INT, MPI_ANY_SOURCE, 0, comm), MPI_ERR_RANK, "dest is -");
    CHECK_REFUSAL(MPI_Send(&data, 1, MPI_INT, 0, MPI_ANY_TAG, comm), MPI_ERR_TAG, "tag is -");
    CHECK_REFUSAL(MPI_Send(NULL, 1, MPI_INT, 0, 0, comm), MPI_ERR_BUFFER, "buf is a null pointer");
    CHECK_REFUSAL(MPI_Send(MPI_IN_PLACE, 1, MPI_INT, 0, 0, comm), MPI_ERR_BUFFER, "MPI_IN_PLACE");
    CHECK_REFUSAL(MPI_Isend(&data, 1, MPI_INT, 0, 0, comm, NULL), MPI_ERR_ARG, "request is a null");
    CHECK_EQUAL(MPI_Send(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, comm), MPI_SUCCESS);
    CHECK_EQUAL(MPI_Send(NULL, 0, MPI_DATATYPE_NULL, MPI_PROC_NULL, 0, comm), MPI_SUCCESS);

    /* Each of these is a wildcard in one ABI, and must be none in the others. */
    for (int wrong = -5; wrong < 0; wrong++) {
        if (wrong != MPI_ANY_SOURCE && wrong != MPI_PROC_NULL)
            CHECK_ERROR(MPI_Irecv(&data, 1, MPI_INT, wrong, 0, comm, &request), MPI_ERR_RANK);
        if (wrong != MPI_ANY_TAG)
            CHECK_ERROR(MPI_Irecv(&data, 1, MPI_INT, 0, wrong, comm, &request), MPI_ERR_TAG);
    }
}

static void check_handles(MPI_Comm comm)
{
    int data = 0;
    MPI_Datatype pair, made;
    MPI_Type_contiguous(2, MPI_INT, &pair);
    CHECK_REFUSAL(MPI_Send(&data, 1, pair, 0, 0, comm), MPI_ERR_TYPE, "MPI_Type_commit");
    CHECK_REFUSAL(MPI_Send(&data, 1, MPI_DATATYPE_NULL, 0, 0, comm), MPI_ERR_TYPE,
                  "datatype is MPI_DATATYPE_NULL");
    CHECK_REFUSAL(MPI_Comm_size(MPI_COMM_NULL, &data), MPI_ERR_COMM, "comm is MPI_COMM_NULL");
    CHECK_REFUSAL(MPI_Comm_size((MPI_Comm)0, &data), MPI_ERR_COMM, "comm is 0");
    CHECK_REFUSAL(MPI_Comm_size((MPI_Comm)pair, &data), MPI_ERR_COMM, "needs a communicator");
    CHECK_REFUSAL(MPI_Comm_size((MPI_Comm)MPI_INT, &data), MPI_ERR_COMM, "needs a communicator");
    CHECK_REFUSAL(MPI_Comm_size(MPI_Comm_f2c(987654), &data), MPI_ERR_COMM, "needs a communicator");
    CHECK_REFUSAL(MPI_Comm_size(comm, NULL), MPI_ERR_ARG, "size is a null pointer");
    CHECK_REFUSAL(MPI_Win_sync(MPI_WIN_NULL), MPI_ERR_WIN, "win is MPI_WIN_NULL");

    MPI_Datatype types[] = {MPI_INT, MPI_DATATYPE_NULL};
    CHECK_REFUSAL(MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 4}, types, &made),
                  MPI_ERR_TYPE, "array_of_types[1] is MPI_DATATYPE_NULL");
    MPI_Request requests[] = {MPI_REQUEST_NULL, (MPI_Request)pair};
    CHECK_REFUSAL(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE), MPI_ERR_REQUEST,
                  "array_of_requests[1]");
    CHECK_REFUSAL(MPI_Waitall(-1, requests, MPI_STATUSES_IGNORE), MPI_ERR_COUNT, "count is -1");
    CHECK_REFUSAL(MPI_Get_count(MPI_STATUS_IGNORE, MPI_INT, &data), MPI_ERR_ARG, "status is");
    MPI_Type_free(&pair);
}

/* What the standard calls insignificant may be anything, even a stray pointer. */
static void check_ignored_arguments(MPI_Comm comm)
{
    MPI_Datatype stray = (MPI_Datatype)0x7654320;
    int data = 7, zero = 0, one = 1;
    MPI_Datatype type = MPI_INT;
    CHECK_EQUAL(MPI_Gather(MPI_IN_PLACE, -1, stray, &data, 1, MPI_INT, 0, comm), MPI_SUCCESS);
    CHECK_EQUAL(MPI_Scatter(&data, 1, MPI_INT, MPI_IN_PLACE, -1, stray, 0, comm), MPI_SUCCESS);
    CHECK_EQUAL(MPI_Alltoallw(MPI_IN_PLACE, NULL, NULL, NULL, &data, &one, &zero, &type, comm),
                MPI_SUCCESS);
    CHECK_EQUAL(data, 7);
}

int main(int argc, char **argv)
{
    int size;
    if (argc > 1)
        return MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Init(&argc, &argv);
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    check_messages(comm);
    check_ignored_arguments(comm);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    check_handles(comm);
    MPI_Comm_free(&comm);
    return MPI_Finalize();
}
