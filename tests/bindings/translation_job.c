/* Wherever the ABIs differ, a program sees its own header's values. test_programs.py also builds
 * this against the two older ABIs. */
// run: 2
#include "check.h"

#include <string.h>

#define WORLD MPI_COMM_WORLD

static int rank;

static void check_statuses(void)
{
    int data[3] = {0}, count;
    MPI_Status status = {.MPI_ERROR = 12345};
    MPI_Sendrecv_replace(data, 3, MPI_INT, !rank, 9, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
    MPI_Get_count(&status, MPI_INT, &count);
    CHECK(status.MPI_SOURCE == !rank && status.MPI_TAG == 9 && count == 3);
    CHECK_EQUAL(status.MPI_ERROR, 12345);

    MPI_Recv(data, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &status);
    CHECK(status.MPI_SOURCE == MPI_PROC_NULL && status.MPI_TAG == MPI_ANY_TAG);
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Wait(&request, &status);
    CHECK(status.MPI_SOURCE == MPI_ANY_SOURCE && status.MPI_TAG == MPI_ANY_TAG);

    MPI_Irecv(data, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &request);
    status.MPI_ERROR = 12345;
    MPI_Waitall(1, &request, &status);
    CHECK_EQUAL(status.MPI_ERROR, MPI_SUCCESS);

    MPI_Count large;
    int flag;
    MPI_Status_set_elements_x(&status, MPI_BYTE, 5000000000);
    MPI_Status_set_cancelled(&status, 1);
    MPI_Fint fortran[8];
    MPI_Status copy;
    CHECK_EQUAL(MPI_Status_c2f(&status, fortran), MPI_SUCCESS);
    CHECK_EQUAL(MPI_Status_f2c(fortran, &copy), MPI_SUCCESS);
    MPI_Get_elements_x(&copy, MPI_BYTE, &large);
    MPI_Get_count(&copy, MPI_BYTE, &count);
    MPI_Test_cancelled(&copy, &flag);
    CHECK(large == 5000000000 && count == MPI_UNDEFINED && flag);

    MPI_Message message;
    MPI_Mprobe(MPI_PROC_NULL, 0, WORLD, &message, MPI_STATUS_IGNORE);
    CHECK(message == MPI_MESSAGE_NO_PROC);
    MPI_Mrecv(data, 1, MPI_INT, &message, MPI_STATUS_IGNORE);
    CHECK(message == MPI_MESSAGE_NULL);
}

/* Lengths on both sides of the room that a binding has on its stack. */
static void check_request_arrays(int pairs)
{
    MPI_Request *requests = calloc(2 * pairs + 1, sizeof(MPI_Request));
    MPI_Status *statuses = calloc(2 * pairs + 1, sizeof *statuses);
    int *received = calloc(pairs, sizeof *received);
    for (int i = 0; i < pairs; i++) {
        MPI_Irecv(&received[i], 1, MPI_INT, !rank, i, WORLD, &requests[i]);
        MPI_Isend(&rank, 1, MPI_INT, !rank, i, WORLD, &requests[pairs + 1 + i]);
    }
    requests[pairs] = MPI_REQUEST_NULL;
    MPI_Waitall(2 * pairs + 1, requests, statuses);
    for (int i = 0; i < pairs; i++) {
        CHECK(received[i] == !rank && statuses[i].MPI_TAG == i);
        CHECK(requests[i] == MPI_REQUEST_NULL && requests[pairs + 1 + i] == MPI_REQUEST_NULL);
    }
    CHECK_EQUAL(statuses[pairs].MPI_SOURCE, MPI_ANY_SOURCE);
    free(requests);
    free(statuses);
    free(received);
}

static void check_ranks_and_kinds(void)
{
    MPI_Comm line, graph;
    int lower, upper, result, translated[2];
    MPI_Cart_create(WORLD, 1, (int[]){2}, (int[]){0}, 0, &line);
    MPI_Cart_shift(line, 0, 1, &lower, &upper);
    CHECK_EQUAL(rank ? upper : lower, MPI_PROC_NULL);
    MPI_Topo_test(line, &result);
    CHECK_EQUAL(result, MPI_CART);
    MPI_Comm_compare(line, WORLD, &result);
    CHECK_EQUAL(result, MPI_CONGRUENT);
    MPI_Comm_free(&line);
    CHECK(line == MPI_COMM_NULL);

    int *volatile unweighted = MPI_UNWEIGHTED; /* or the compiler warns of reading it */
    MPI_Dist_graph_create_adjacent(WORLD, 1, (int[]){!rank}, unweighted, 1, (int[]){!rank},
                                   unweighted, MPI_INFO_NULL, 0, &graph);
    MPI_Dist_graph_neighbors_count(graph, &lower, &upper, &result);
    CHECK(lower == 1 && !result);
    MPI_Comm_free(&graph);

    MPI_Group group, empty;
    MPI_Comm_group(WORLD, &group);
    MPI_Group_translate_ranks(group, 2, (int[]){MPI_PROC_NULL, 1}, group, translated);
    CHECK(translated[0] == MPI_PROC_NULL && translated[1] == 1);
    MPI_Group_difference(group, group, &empty);
    CHECK(empty == MPI_GROUP_EMPTY);
    MPI_Group_free(&group);

    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &line);
    CHECK_EQUAL(size_of(line), 2);
    MPI_Comm_free(&line);
    MPI_Comm_split_type(WORLD, MPI_UNDEFINED, 0, MPI_INFO_NULL, &line);
    CHECK(line == MPI_COMM_NULL);
}

static void check_contents(void)
{
    int distributions[] = {MPI_DISTRIBUTE_CYCLIC, MPI_DISTRIBUTE_BLOCK};
    int arguments[] = {3, MPI_DISTRIBUTE_DFLT_DARG}, integers[12], counts[3], combiner;
    MPI_Datatype array, inner;
    MPI_Type_create_darray(2, rank, 2, (int[]){12, 4}, distributions, arguments, (int[]){2, 1},
                           MPI_ORDER_FORTRAN, MPI_DOUBLE_INT, &array);
    MPI_Type_get_envelope(array, &counts[0], &counts[1], &counts[2], &combiner);
    CHECK(combiner == MPI_COMBINER_DARRAY && counts[0] == 12);
    MPI_Type_get_contents(array, 12, 0, 1, integers, NULL, &inner);
    CHECK(!memcmp(&integers[5], distributions, sizeof distributions));
    CHECK(!memcmp(&integers[7], arguments, sizeof arguments));
    CHECK(integers[11] == MPI_ORDER_FORTRAN && inner == MPI_DOUBLE_INT);
    CHECK(MPI_Type_f2c(MPI_Type_c2f(array)) == array);
    MPI_Type_free(&array);
    CHECK(MPI_Type_f2c(MPI_Type_c2f(array)) == MPI_DATATYPE_NULL);
}

static int integer_attribute(int keyval)
{
    int *value, flag;
    MPI_Comm_get_attr(WORLD, keyval, &value, &flag);
    CHECK(flag);
    return *value;
}

static void check_attributes(void)
{
    CHECK_EQUAL(integer_attribute(MPI_HOST), MPI_PROC_NULL);
    CHECK_EQUAL(integer_attribute(MPI_IO), MPI_ANY_SOURCE);
    CHECK(integer_attribute(MPI_TAG_UB) >= 32767);

    int copied, dropped, flag, *value;
    MPI_Comm original, copy;
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, &copied, NULL);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &dropped, NULL);
    MPI_Comm_dup(WORLD, &original);
    MPI_Comm_set_attr(original, copied, &rank);
    MPI_Comm_set_attr(original, dropped, &rank);
    MPI_Comm_dup(original, &copy);
    MPI_Comm_get_attr(copy, copied, &value, &flag);
    CHECK(flag && value == &rank);
    MPI_Comm_get_attr(copy, dropped, &value, &flag);
    CHECK(!flag);
    MPI_Comm_free(&original);
    MPI_Comm_free(&copy);
    MPI_Comm_free_keyval(&copied);
    MPI_Comm_free_keyval(&dropped);
    CHECK_EQUAL(copied, MPI_KEYVAL_INVALID);
}

static void check_windows_and_files(void)
{
    MPI_Win win;
    int *base, *value, flag, mode;
    MPI_Win_allocate(sizeof(int), sizeof(int), MPI_INFO_NULL, WORLD, &base, &win);
    MPI_Win_get_attr(win, MPI_WIN_CREATE_FLAVOR, &value, &flag);
    CHECK_EQUAL(*value, MPI_WIN_FLAVOR_ALLOCATE);
    MPI_Win_get_attr(win, MPI_WIN_MODEL, &value, &flag);
    CHECK_EQUAL(*value, MPI_WIN_UNIFIED);
    MPI_Win_fence(MPI_MODE_NOPRECEDE, win);
    MPI_Put(&rank, 1, MPI_INT, !rank, 0, 1, MPI_INT, win);
    MPI_Put(&rank, 1, MPI_INT, MPI_PROC_NULL, 0, 1, MPI_INT, win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED | MPI_MODE_NOPUT, win);
    CHECK_EQUAL(*base, !rank);
    MPI_Win_free(&win);

    MPI_File file;
    MPI_Offset position;
    int wanted = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE;
    CHECK_EQUAL(MPI_File_open(WORLD, "translation.data", wanted, MPI_INFO_NULL, &file),
                MPI_SUCCESS);
    MPI_File_get_amode(file, &mode);
    MPI_File_set_size(file, 100);
    MPI_File_seek(file, -1, MPI_SEEK_END);
    MPI_File_get_position(MPI_File_f2c(MPI_File_c2f(file)), &position);
    CHECK(mode == wanted && position == 99);
    MPI_File_close(&file);
    CHECK(file == MPI_FILE_NULL);
}

static MPI_Comm heard_on;
static int heard;

static void listen_for_errors(MPI_Comm *comm, int *code, ...)
{
    heard_on = *comm;
    heard = *code;
}

static void check_errors(void)
{
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(listen_for_errors, &handler);
    MPI_Comm_set_errhandler(WORLD, handler);
    int own_class, own_code, data[2] = {0};
    MPI_Add_error_class(&own_class);
    MPI_Add_error_code(own_class, &own_code);
    CHECK(own_class > MPI_ERR_LASTCODE && integer_attribute(MPI_LASTUSEDCODE) >= own_class);
    MPI_Comm_call_errhandler(WORLD, own_code);
    CHECK(heard_on == WORLD && heard == own_code && class_of(heard) == own_class);

    MPI_Request request;
    MPI_Status status;
    MPI_Irecv(data, 1, MPI_INT, rank, 0, WORLD, &request);
    MPI_Send(data, 2, MPI_INT, rank, 0, WORLD);
    CHECK_ERROR(MPI_Waitall(1, &request, &status), MPI_ERR_IN_STATUS);
    CHECK_ERROR(status.MPI_ERROR, MPI_ERR_TRUNCATE);

#ifndef MPI_ABI_VERSION
    /* Programs from before MPI 4 set only MPI_COMM_WORLD's handler. */
    CHECK_ERROR(MPI_Type_size(MPI_DATATYPE_NULL, data), MPI_ERR_TYPE);
    CHECK(heard_on == WORLD && heard == MPI_ERR_TYPE);
#endif
    MPI_Comm_set_errhandler(MPI_COMM_SELF, handler);
    CHECK_ERROR(MPI_Type_size(MPI_DATATYPE_NULL, data), MPI_ERR_TYPE);
    CHECK(heard_on == MPI_COMM_SELF);
    MPI_Errhandler_free(&handler);
}

static void add_integers(void *in, void *inout, int *count, MPI_Datatype *type)
{
    CHECK(*type == MPI_INT && *count == 1);
    *(int *)inout += *(int *)in;
}

static void check_reductions(void)
{
    MPI_Op add;
    int value = rank + 1;
    MPI_Op_create(add_integers, 1, &add);
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, add, WORLD);
    CHECK_EQUAL(value, 3);
    MPI_Op_free(&add);
}

static void check_limits(void)
{
    struct {
        char text[MPI_MAX_OBJECT_NAME], guard;
    } name = {.guard = '!'};
    char longest[300] = {0}, version[MPI_MAX_LIBRARY_VERSION_STRING];
    int length;
    MPI_Comm_set_name(WORLD, memset(longest, 'x', sizeof longest - 1));
    MPI_Comm_get_name(WORLD, name.text, &length);
    CHECK(length == MPI_MAX_OBJECT_NAME - 1 && name.guard == '!');
    MPI_Get_library_version(version, &length);
    CHECK(!strncmp(version, "Weft", 4));

    char room[sizeof(int) + MPI_BSEND_OVERHEAD];
    void *detached;
    MPI_Buffer_attach(room, sizeof room);
    CHECK_EQUAL(MPI_Bsend(&rank, 1, MPI_INT, !rank, 0, WORLD), MPI_SUCCESS);
    MPI_Recv(&length, 1, MPI_INT, !rank, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Buffer_detach(&detached, &length);
    CHECK(detached == room && length == sizeof room);
}

int main(int argc, char **argv)
{
    CHECK(MPI_Comm_f2c(MPI_Comm_c2f(WORLD)) == WORLD);
    int provided;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    CHECK_EQUAL(provided, MPI_THREAD_FUNNELED);
    rank = rank_in(WORLD);
    check_statuses();
    for (int pairs = 1; pairs < 1000; pairs *= 3)
        check_request_arrays(pairs);
    check_ranks_and_kinds();
    check_contents();
    check_attributes();
    check_windows_and_files();
    check_reductions();
    check_limits();
    check_errors();
    return MPI_Finalize();
}
