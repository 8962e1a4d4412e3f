/* Shared pointers, atomic mode, representations and errors. */
// run: 1
// run: 3
// run: 3 WEFT_TRANSPORTS=tcp
#include "scratch.h"

#include <dirent.h>
#include <string.h>
#include <sys/stat.h>

#define WORLD MPI_COMM_WORLD

static int rank, size;

static MPI_Offset position_of(int (*get)(MPI_File, MPI_Offset *), MPI_File file)
{
    MPI_Offset position = -1;
    CHECK_ERROR(get(file, &position), MPI_SUCCESS);
    return position;
}

static int entries_in_folder(void)
{
    int count = -2;
    DIR *folder = opendir(".");
    CHECK(folder);
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

/* Each rank sees every size-th int. */
static void interleave(MPI_File file)
{
    MPI_Datatype spaced;
    MPI_Type_create_resized(MPI_INT, 0, size * (MPI_Aint)sizeof(int), &spaced);
    MPI_Type_commit(&spaced);
    MPI_File_set_view(file, rank * (MPI_Offset)sizeof(int), MPI_INT, spaced, "native",
                      MPI_INFO_NULL);
    MPI_Type_free(&spaced);
}

static void seeking_finds_the_end_of_a_large_file(void)
{
    MPI_File file = scratch_file("large"), appending;
    MPI_File_set_size(file, 10 << 20);
    MPI_File_seek(file, 0, MPI_SEEK_END);
    MPI_File_seek_shared(file, -5, MPI_SEEK_END);
    CHECK_EQUAL(position_of(MPI_File_get_position, file), 10485760);
    CHECK_EQUAL(position_of(MPI_File_get_position_shared, file), 10485755);
    MPI_File_open(WORLD, "ufs:large", MPI_MODE_WRONLY | MPI_MODE_APPEND, MPI_INFO_NULL, &appending);
    CHECK_EQUAL(position_of(MPI_File_get_position, appending), 10485760);
    CHECK_EQUAL(position_of(MPI_File_get_position_shared, appending), 10485760);
    MPI_File_close(&appending);

    /* Far-apart data, past 32 bits, costs no rounds for the space between. */
    int values[] = {rank, 10 + rank}, found[2];
    interleave(file);
    MPI_File_write_at_all(file, (MPI_Offset)rank << 32, values, 2, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_read_at_all(file, (MPI_Offset)rank << 32, found, 2, MPI_INT, MPI_STATUS_IGNORE);
    CHECK(found[0] == rank && found[1] == 10 + rank);
    CHECK_EQUAL(position_of(MPI_File_get_size, file),
                size > 1 ? (((MPI_Offset)(size - 1) << 32) + 2) * size * 4 : 10485760);
    MPI_File_close(&file);
}

static void shared_writes_each_get_a_place(void)
{
    enum { RECORDS = 100 };
    MPI_File file = scratch_file("shared");
    MPI_File_set_view(file, 3, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
    for (int i = 0; i < RECORDS; i++)
        MPI_File_write_shared(file, (int[]){rank, i}, 2, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_sync(file);
    CHECK_EQUAL(entries_in_folder(), 1);
    CHECK_EQUAL(position_of(MPI_File_get_position_shared, file), 2 * RECORDS * size);
    int own = 0, record[2];
    for (int i = 0; i < RECORDS * size; i++) {
        MPI_File_read(file, record, 2, MPI_INT, MPI_STATUS_IGNORE);
        CHECK(record[0] != rank || record[1] == own++);
    }
    CHECK_EQUAL(own, RECORDS);

    int mine[] = {rank, rank, rank}, all[6];
    MPI_File_seek_shared(file, 1, MPI_SEEK_SET);
    MPI_File_write_ordered(file, mine, rank + 1, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_seek_shared(file, -size * (size + 1) / 2, MPI_SEEK_CUR);
    MPI_File_read_at(file, 1, all, 6, MPI_INT, MPI_STATUS_IGNORE);
    CHECK(memcmp(all, (int[]){0, 1, 1, 2, 2, 2}, sizeof(int) * size * (size + 1) / 2) == 0);
    MPI_File_read_ordered_begin(file, all, rank + 1, MPI_INT);
    MPI_File_read_ordered_end(file, all, MPI_STATUS_IGNORE);
    CHECK(all[0] == rank && all[rank] == rank);
    MPI_File_close(&file);
}

static void a_sequential_view_goes_on_from_the_shared_pointer(void)
{
    MPI_File file;
    MPI_File_open(WORLD, "sequential",
                  MPI_MODE_WRONLY | MPI_MODE_CREATE | MPI_MODE_SEQUENTIAL |
                      MPI_MODE_DELETE_ON_CLOSE,
                  MPI_INFO_NULL, &file);
    MPI_File_write_ordered(file, "abc", 3, MPI_CHAR, MPI_STATUS_IGNORE);
    MPI_File_set_view(file, MPI_DISPLACEMENT_CURRENT, MPI_INT, MPI_INT, "internal", MPI_INFO_NULL);
    MPI_Offset displacement;
    MPI_Datatype etype, filetype;
    char representation[MPI_MAX_DATAREP_STRING];
    MPI_File_get_view(file, &displacement, &etype, &filetype, representation);
    CHECK(displacement == 3L * size && etype == MPI_INT && !strcmp(representation, "internal"));
    CHECK_ERROR(MPI_File_write(file, &rank, 1, MPI_INT, MPI_STATUS_IGNORE),
                MPI_ERR_UNSUPPORTED_OPERATION);
    MPI_File_close(&file);
}

static void atomic_accesses_are_never_mixed(void)
{
    enum { COUNT = 64, ROUNDS = 100 };
    MPI_File file = scratch_file("atomic");
    MPI_Datatype spaced;
    MPI_Type_create_resized(MPI_INT, 0, 8192, &spaced);
    MPI_Type_commit(&spaced);
    MPI_File_set_view(file, 0, MPI_INT, spaced, "native", MPI_INFO_NULL);
    MPI_File_set_atomicity(file, 1);
    for (int round = 0; round < ROUNDS; round++) {
        int values[COUNT];
        for (int i = 0; i < COUNT; i++)
            values[i] = round * size + rank;
        MPI_File_write_at(file, 0, values, COUNT, MPI_INT, MPI_STATUS_IGNORE);
        MPI_File_read_at(file, 0, values, COUNT, MPI_INT, MPI_STATUS_IGNORE);
        for (int i = 0; i < COUNT; i++)
            CHECK_EQUAL(values[i], values[0]);
    }
    MPI_Type_free(&spaced);
    MPI_File_close(&file);
}

/* Rank 0 starts both writes before any other rank starts one, and the view changes under them. */
static void nonblocking_collectives_wait_for_nobody(void)
{
    MPI_File file = scratch_file("started");
    MPI_Request requests[2];
    int values[] = {rank, size + rank, 2 * size + rank, 3 * size + rank}, found[12];
    interleave(file);
    if (rank > 0)
        MPI_Barrier(WORLD);
    MPI_File_iwrite_all(file, values, 2, MPI_INT, &requests[0]);
    MPI_File_iwrite_all(file, values + 2, 2, MPI_INT, &requests[1]);
    if (rank == 0)
        MPI_Barrier(WORLD);
    MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
    for (int i = 0; i < 2; i++)
        MPI_Waitany(2, requests, &(int){0}, MPI_STATUS_IGNORE);
    MPI_File_read_all(file, found, 4 * size, MPI_INT, MPI_STATUS_IGNORE);
    for (int i = 0; i < 4 * size; i++)
        CHECK_EQUAL(found[i], i);
    MPI_File_close(&file);
}

static void a_view_for_reading_may_repeat_bytes(void)
{
    MPI_File file = scratch_file("repeated"), reading;
    MPI_Datatype overlapping;
    char text[7] = "";
    MPI_File_write_all(file, "abcd", 4, MPI_CHAR, MPI_STATUS_IGNORE);
    MPI_Type_vector(3, 2, 1, MPI_CHAR, &overlapping);
    MPI_Type_commit(&overlapping);
    MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
    CHECK_ERROR(MPI_File_set_view(file, 0, MPI_CHAR, overlapping, "native", MPI_INFO_NULL),
                MPI_ERR_IO);
    MPI_File_open(WORLD, "repeated", MPI_MODE_RDONLY, MPI_INFO_NULL, &reading);
    MPI_File_set_view(reading, 0, MPI_CHAR, overlapping, "native", MPI_INFO_NULL);
    MPI_File_read_all(reading, text, 6, MPI_CHAR, MPI_STATUS_IGNORE);
    MPI_File_close(&reading);
    CHECK(strcmp(text, "abbccd") == 0);
    MPI_Type_free(&overlapping);
    MPI_File_close(&file);
}

static int write_digits(void *ints, MPI_Datatype type, int count, void *digits, MPI_Offset position,
                        void *state)
{
    (void)state;
    for (int i = 0; i < count; i++)
        ((char *)digits)[i] = (char)('0' + ((int *)ints)[position + i]);
    return type == MPI_INT ? MPI_SUCCESS : MPI_ERR_TYPE;
}

static int read_digits(void *ints, MPI_Datatype type, int count, void *digits, MPI_Offset position,
                       void *state)
{
    (void)state;
    for (int i = 0; i < count; i++)
        ((int *)ints)[position + i] = ((char *)digits)[i] - '0';
    return type == MPI_INT ? MPI_SUCCESS : MPI_ERR_TYPE;
}

static int digit_extent(MPI_Datatype type, MPI_Aint *extent, void *state)
{
    (void)type;
    *extent = *(int *)state;
    return MPI_SUCCESS;
}

static void representations_scale_the_view(void)
{
    static int one = 1;
    MPI_Register_datarep("digits", read_digits, write_digits, digit_extent, &one);
    CHECK_ERROR(MPI_Register_datarep("digits", read_digits, write_digits, digit_extent, &one),
                MPI_ERR_DUP_DATAREP);
    MPI_File file = scratch_file("digits");
    MPI_Datatype spaced;
    MPI_Type_vector(2, 1, 2, MPI_INT, &spaced);
    MPI_Type_commit(&spaced);
    MPI_File_set_view(file, 0, MPI_INT, spaced, "digits", MPI_INFO_NULL);
    MPI_File_write_all(file, (int[]){1, 2, 3, 4}, 4, MPI_INT, MPI_STATUS_IGNORE);
    int found[6] = {0}, count;
    MPI_Status status;
    MPI_File_read_at_all(file, 1, found, 6, MPI_INT, &status);
    MPI_Get_count(&status, MPI_INT, &count);
    CHECK(count == 3 && found[0] == 2 && found[2] == 4 && found[3] == 0);
    MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
    CHECK_ERROR(MPI_File_write(file, found, 1, MPI_FLOAT, &status), MPI_ERR_CONVERSION);

    char text[6];
    MPI_Aint extent;
    MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "external32", MPI_INFO_NULL);
    MPI_File_read(file, text, 6, MPI_BYTE, MPI_STATUS_IGNORE);
    CHECK(memcmp(text, (char[]){'1', 0, '2', '3', 0, '4'}, 6) == 0);
    MPI_File_get_type_extent(file, MPI_LONG, &extent);
    CHECK_EQUAL(extent, 4);
    MPI_File_get_type_extent(file, MPI_SHORT_INT, &extent);
    CHECK_EQUAL(extent, 6);
    MPI_Type_free(&spaced);
    MPI_File_close(&file);
}

static void check_failure(int error, int expected, const char *path)
{
    char text[MPI_MAX_ERROR_STRING];
    MPI_Error_string(error, text, &(int){0});
    CHECK_ERROR(error, expected);
    CHECK(strstr(text, path));
}

static void check_opening_fails(const char *path, int mode, int expected)
{
    MPI_File file;
    check_failure(MPI_File_open(WORLD, path, mode, MPI_INFO_NULL, &file), expected, path);
    CHECK(file == MPI_FILE_NULL);
}

static void opening_names_the_path_and_the_cause(void)
{
    MPI_File file = scratch_file("there"), other;
    check_opening_fails("absent", MPI_MODE_RDWR, MPI_ERR_NO_SUCH_FILE);
    check_opening_fails("there", MPI_MODE_RDWR | MPI_MODE_CREATE | MPI_MODE_EXCL,
                        MPI_ERR_FILE_EXISTS);
    check_opening_fails("there/below", MPI_MODE_RDONLY, MPI_ERR_BAD_FILE);
    check_opening_fails(scratch_folder, MPI_MODE_RDONLY, MPI_ERR_BAD_FILE);
    check_failure(MPI_File_delete("absent", MPI_INFO_NULL), MPI_ERR_NO_SUCH_FILE, "absent");
    CHECK_ERROR(
        MPI_File_open(WORLD, "there", MPI_MODE_RDONLY | MPI_MODE_RDWR, MPI_INFO_NULL, &other),
        MPI_ERR_AMODE);
    if (size > 1) {
        check_opening_fails("there", rank ? MPI_MODE_RDONLY : MPI_MODE_RDWR, MPI_ERR_NOT_SAME);
        CHECK_ERROR(MPI_File_open(WORLD, rank == 1 ? "absent" : "there", MPI_MODE_RDWR,
                                  MPI_INFO_NULL, &other),
                    MPI_ERR_NO_SUCH_FILE);
    }
    MPI_File_open(WORLD, "there", MPI_MODE_RDONLY, MPI_INFO_NULL, &other);
    check_failure(MPI_File_write_all(other, "x", 1, MPI_CHAR, MPI_STATUS_IGNORE), MPI_ERR_READ_ONLY,
                  "there");
    MPI_File_close(&other);
    CHECK_EQUAL(chmod("there", 0), 0);
    if (access("there", R_OK) != 0)
        check_opening_fails("there", MPI_MODE_RDONLY, MPI_ERR_ACCESS);
    MPI_File_close(&file);
}

static void one_ranks_mistake_holds_up_no_other(void)
{
    MPI_File file = scratch_file("mistake");
    int values[2] = {0};
    MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
    interleave(file);
    CHECK_ERROR(MPI_File_write_at_all(file, rank ? 0 : -1, values, 2, MPI_INT, MPI_STATUS_IGNORE),
                rank ? MPI_SUCCESS : MPI_ERR_ARG);
    CHECK_ERROR(MPI_File_write(file, values, 3, MPI_CHAR, MPI_STATUS_IGNORE), MPI_ERR_TYPE);
    CHECK_ERROR(MPI_File_write_at(file, INT64_MAX / 4, values, 2, MPI_INT, MPI_STATUS_IGNORE),
                MPI_ERR_ARG);
    CHECK_ERROR(MPI_File_seek(file, -1, MPI_SEEK_CUR), MPI_ERR_ARG);
    CHECK_ERROR(MPI_File_read_all_end(file, values, MPI_STATUS_IGNORE), MPI_ERR_IO);
    CHECK_ERROR(
        MPI_File_set_view(file, 0, MPI_INT, MPI_INT, rank ? "native" : "none", MPI_INFO_NULL),
        MPI_ERR_UNSUPPORTED_DATAREP);
    MPI_File_close(&file);
}

/* Only one rank gathers these few bytes, but all must hear that they were lost. */
static void a_full_disk_is_reported_to_every_rank(void)
{
    MPI_File file;
    MPI_Request request;
    int values[4] = {0};
    CHECK_ERROR(MPI_File_open(WORLD, "/dev/full", MPI_MODE_WRONLY, MPI_INFO_NULL, &file),
                MPI_SUCCESS);
    interleave(file);
    check_failure(MPI_File_write(file, values, 4, MPI_INT, MPI_STATUS_IGNORE), MPI_ERR_NO_SPACE,
                  "/dev/full");
    check_failure(MPI_File_write_all(file, values, 4, MPI_INT, MPI_STATUS_IGNORE), MPI_ERR_NO_SPACE,
                  "/dev/full");
    int error = MPI_File_iwrite_all(file, values, 4, MPI_INT, &request);
    check_failure(error ? error : MPI_Waitany(1, &request, &(int){0}, MPI_STATUS_IGNORE),
                  MPI_ERR_NO_SPACE, "/dev/full");
    MPI_File_close(&file);
}

int main(void)
{
    MPI_Init(NULL, NULL);
    rank = rank_in(WORLD);
    size = size_of(WORLD);
    scratch_enter();
    seeking_finds_the_end_of_a_large_file();
    shared_writes_each_get_a_place();
    a_sequential_view_goes_on_from_the_shared_pointer();
    atomic_accesses_are_never_mixed();
    nonblocking_collectives_wait_for_nobody();
    a_view_for_reading_may_repeat_bytes();
    representations_scale_the_view();
    opening_names_the_path_and_the_cause();
    one_ranks_mistake_holds_up_no_other();
    a_full_disk_is_reported_to_every_rank();
    scratch_leave();
    return MPI_Finalize();
}
