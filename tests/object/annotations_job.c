/* Attributes, names, info objects, error codes and error handlers. */
// run: 1
#include "check.h"

#include <string.h>

static char deleted[16]; /* values, which are letters, in the order of their deletion */
static int callback_result = MPI_SUCCESS;

static int note_deletion(MPI_Comm comm, int keyval, void *value, void *state)
{
    (void)comm, (void)keyval, (void)state;
    if (callback_result == MPI_SUCCESS)
        deleted[strlen(deleted)] = *(char *)value;
    return callback_result;
}

static int copy_next_letter(MPI_Comm comm, int keyval, void *state, void *value, void *copy,
                            int *flag)
{
    (void)comm, (void)keyval, (void)state;
    *(char **)copy = (char *)value + 1;
    *flag = 1;
    return callback_result;
}

static void check_deleted(const char *expected)
{
    CHECK(strcmp(deleted, expected) == 0);
    memset(deleted, 0, sizeof deleted);
}

static void test_attributes(void)
{
    int keys[3];
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, note_deletion, &keys[0], NULL);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, note_deletion, &keys[1], NULL);
    MPI_Comm_create_keyval(copy_next_letter, note_deletion, &keys[2], NULL);
    MPI_Comm comm;
    MPI_Comm copy;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_attr(comm, keys[0], "z");
    MPI_Comm_set_attr(comm, keys[0], "a");
    check_deleted("z");
    MPI_Comm_set_attr(comm, keys[1], "b");
    MPI_Comm_set_attr(comm, keys[2], "cd");
    CHECK_ERROR(MPI_Type_set_attr(MPI_INT, keys[0], NULL), MPI_ERR_KEYVAL);
    for (int i = 0; i < 3; i++)
        MPI_Comm_free_keyval(&keys[i]);
    CHECK_EQUAL(keys[0], MPI_KEYVAL_INVALID);

    MPI_Comm_dup(comm, &copy);
    MPI_Comm_free(&copy);
    check_deleted("da");
    callback_result = MPI_ERR_IO;
    CHECK_ERROR(MPI_Comm_dup(comm, &copy), MPI_ERR_IO);
    CHECK(copy == MPI_COMM_NULL);
    CHECK_ERROR(MPI_Comm_free(&comm), MPI_ERR_IO);
    callback_result = MPI_SUCCESS;
    MPI_Comm_free(&comm);
    check_deleted("cba");

    int *bound = NULL;
    int flag = 0;
    MPI_Comm_get_attr(MPI_COMM_SELF, MPI_TAG_UB, &bound, &flag);
    CHECK(flag && *bound == INT32_MAX);
    CHECK_ERROR(MPI_Comm_set_attr(MPI_COMM_WORLD, MPI_TAG_UB, NULL), MPI_ERR_KEYVAL);
}

static void test_names(void)
{
    char name[2 * MPI_MAX_OBJECT_NAME] = "";
    int length = 0;
    MPI_Comm_get_name(MPI_COMM_WORLD, name, &length);
    CHECK(strcmp(name, "MPI_COMM_WORLD") == 0);
    MPI_Type_set_name(MPI_INT, " padded  ");
    MPI_Type_get_name(MPI_INT, name, &length);
    CHECK(strcmp(name, " padded") == 0 && length == 7);
    memset(name, 'n', sizeof name - 1);
    MPI_Comm_set_name(MPI_COMM_WORLD, name);
    MPI_Comm_get_name(MPI_COMM_WORLD, name, &length);
    CHECK_EQUAL(length, MPI_MAX_OBJECT_NAME - 1);
}

static void test_info(void)
{
    MPI_Info info;
    MPI_Info copy;
    MPI_Info_create(&info);
    MPI_Info_set(info, "one", "1");
    MPI_Info_set(info, "two", "2");
    MPI_Info_set(info, "three", "3");
    MPI_Info_set(info, "two", "second");
    MPI_Info_delete(info, "one");
    MPI_Info_dup(info, &copy);
    MPI_Info_free(&info);
    char text[MPI_MAX_INFO_VAL + 2] = "";
    MPI_Info_get_nthkey(copy, 0, text);
    CHECK(strcmp(text, "two") == 0);
    int capacity = 4;
    int flag = 0;
    MPI_Info_get_string(copy, "two", &capacity, text, &flag);
    CHECK(flag && strcmp(text, "sec") == 0 && capacity == 7);
    MPI_Info_get(copy, "two", 4, text, &flag);
    CHECK(strcmp(text, "seco") == 0);
    CHECK_ERROR(MPI_Info_delete(copy, "one"), MPI_ERR_INFO_NOKEY);
    CHECK_ERROR(MPI_Info_get_nthkey(copy, 2, text), MPI_ERR_ARG);
    memset(text, 'x', sizeof text - 1);
    CHECK_ERROR(MPI_Info_set(copy, text, "1"), MPI_ERR_INFO_KEY);
    CHECK_ERROR(MPI_Info_set(copy, "one", text), MPI_ERR_INFO_VALUE);
    MPI_Info_free(&copy);

    MPI_Info_get(MPI_INFO_ENV, "command", MPI_MAX_INFO_VAL, text, &flag);
    CHECK(flag && strstr(text, "annotations_job"));
}

static int last_used_code(void)
{
    int *code = NULL;
    int flag = 0;
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_LASTUSEDCODE, &code, &flag);
    return *code;
}

static int handled_code;

/* NOLINTNEXTLINE(readability-non-const-parameter): MPI fixes the signature */
static void note_error(MPI_Comm *comm, int *code, ...)
{
    CHECK(*comm != MPI_COMM_WORLD);
    handled_code = *code;
}

static void test_errors(void)
{
    int error_class = 0;
    int code = 0;
    char text[MPI_MAX_ERROR_STRING];
    int length = 0;
    MPI_Add_error_class(&error_class);
    MPI_Add_error_code(error_class, &code);
    MPI_Add_error_string(code, "100%s mine");
    CHECK(error_class > MPI_ERR_LASTCODE && last_used_code() >= error_class);
    CHECK_EQUAL(class_of(code), error_class);

    MPI_Errhandler handler;
    MPI_Comm parent;
    MPI_Comm child;
    MPI_Comm_create_errhandler(note_error, &handler);
    CHECK_ERROR(MPI_File_set_errhandler(MPI_FILE_NULL, handler), MPI_ERR_ARG);
    MPI_Comm_dup(MPI_COMM_WORLD, &parent);
    MPI_Comm_set_errhandler(parent, handler);
    MPI_Errhandler_free(&handler);
    MPI_Comm_split(parent, 0, 0, &child);
    MPI_Comm_free(&parent);
    CHECK_EQUAL(MPI_Comm_call_errhandler(child, code), MPI_SUCCESS);
    CHECK_EQUAL(handled_code, code);
    MPI_Error_string(code, text, &length);
    CHECK(strcmp(text, "100%s mine") == 0);

    CHECK_EQUAL(MPI_Send(NULL, 0, MPI_INT, 9, 0, child), MPI_ERR_RANK);
    MPI_Error_string(handled_code, text, &length);
    CHECK(strstr(text, "MPI_Send: dest is 9") && strstr(text, "MPI_ERR_RANK"));
    MPI_Comm_free(&child);

    CHECK_ERROR(MPI_Remove_error_class(error_class), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Add_error_string(MPI_ERR_RANK, "mine"), MPI_ERR_ARG);
    MPI_Remove_error_string(code);
    MPI_Remove_error_code(code);
    MPI_Remove_error_class(error_class);
    CHECK_EQUAL(last_used_code(), MPI_ERR_LASTCODE);
    for (int each = MPI_SUCCESS; each <= MPI_ERR_ABI; each++)
        CHECK(MPI_Error_string(each, text, &length) == MPI_SUCCESS && strstr(text, "MPI_"));
}

static int use_mpi_at_the_end(MPI_Comm comm, int keyval, void *value, void *state)
{
    int finalized = 1;
    MPI_Finalized(&finalized);
    CHECK(!finalized && MPI_Barrier(MPI_COMM_WORLD) == MPI_SUCCESS);
    return note_deletion(comm, keyval, value, state);
}

int main(void)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    test_attributes();
    test_names();
    test_info();
    test_errors();
    for (int i = 0; i < 2; i++) {
        int key = 0;
        MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, use_mpi_at_the_end, &key, NULL);
        MPI_Comm_set_attr(MPI_COMM_SELF, key, i ? "b" : "a");
        MPI_Comm_free_keyval(&key);
    }
    MPI_Finalize();
    check_deleted("ba");
    return 0;
}
