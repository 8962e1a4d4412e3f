/* What MPI promises that one rank sees of another's changes. `make nfs` runs it with each rank on a
 * client of its own. */
// run: 2
#include "file/scratch.h"

#include <string.h>
#include <sys/stat.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE
#define OK(call) CHECK_ERROR(call, MPI_SUCCESS)

enum { TURNS = 4, LONGEST = 70000 };

static int rank;
static char bytes[2 * LONGEST + 1];

static MPI_File open_on(MPI_Comm comm, const char *name, int mode)
{
    MPI_File file;
    OK(MPI_File_open(comm, name, mode, MPI_INFO_NULL, &file));
    MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL);
    return file;
}

static void delete_once(const char *name)
{
    MPI_Barrier(WORLD);
    if (rank == 0)
        OK(MPI_File_delete(name, MPI_INFO_NULL));
    MPI_Barrier(WORLD);
}

static void sync_barrier_sync(MPI_File file)
{
    MPI_File_sync(file);
    MPI_Barrier(WORLD);
    MPI_File_sync(file);
}

static int int_at(MPI_File file, int index)
{
    int value = -1;
    MPI_File_read_at(file, index * (MPI_Offset)sizeof value, &value, 1, MPI_INT, IGNORE);
    return value;
}

static MPI_Offset length_of(MPI_File file)
{
    MPI_Offset length = -1;
    MPI_File_get_size(file, &length);
    return length;
}

static void writes_side_by_side(MPI_Comm comm, int length, int last_to_close)
{
    MPI_File file = open_on(comm, "sides", MPI_MODE_CREATE | MPI_MODE_RDWR);
    for (int round = 0; round < 2; round++) { /* the second finds its pages cached */
        MPI_File_read_at(file, 0, bytes, 2 * length, MPI_CHAR, IGNORE);
        MPI_Barrier(WORLD);
        memset(bytes, 'a' + 2 * round + rank, (size_t)length);
        MPI_File_write_at(file, (MPI_Offset)rank * length, bytes, length, MPI_CHAR, IGNORE);
        MPI_Barrier(WORLD);
    }
    if (comm == MPI_COMM_SELF && rank == last_to_close)
        MPI_Barrier(WORLD);
    MPI_File_close(&file);
    if (comm != MPI_COMM_SELF || rank != last_to_close)
        MPI_Barrier(WORLD);
    file = open_on(WORLD, "sides", MPI_MODE_RDONLY);
    CHECK_EQUAL(length_of(file), 2 * length);
    MPI_File_read_at(file, 0, bytes, 2 * length, MPI_CHAR, IGNORE);
    for (int i = 0; i < 2 * length; i++)
        CHECK_EQUAL(bytes[i], 'c' + i / length);
    MPI_File_close(&file);
    delete_once("sides");
}

/* The reader has a handle of its own if `mode` is not 0. */
static void sync_shows_writes(int mode)
{
    MPI_File file = scratch_file("turns"), reader = mode ? open_on(WORLD, "turns", mode) : file;
    for (int turn = 0; turn < TURNS; turn++) {
        if (rank == turn % 2)
            MPI_File_write_at(file, 0, (int[TURNS]){turn}, turn + 1, MPI_INT, IGNORE);
        MPI_File_sync(file);
        MPI_Barrier(WORLD);
        MPI_File_sync(reader);
        CHECK_EQUAL(int_at(reader, 0), turn);
        CHECK_EQUAL(length_of(reader), (turn + 1) * sizeof turn);
        sync_barrier_sync(reader);
    }
    if (mode)
        MPI_File_close(&reader);
    MPI_File_close(&file);
}

static void atomic_mode_needs_no_sync(void)
{
    MPI_File file = scratch_file("atomic");
    MPI_File_set_atomicity(file, 1);
    for (int turn = 0; turn < TURNS; turn++) {
        if (rank == turn % 2)
            MPI_File_write_at(file, 0, (int[TURNS]){turn}, turn + 1, MPI_INT, IGNORE);
        MPI_Barrier(WORLD);
        CHECK_EQUAL(length_of(file), (turn + 1) * sizeof turn);
        CHECK_EQUAL(int_at(file, 0), turn);
        MPI_Barrier(WORLD);
    }
    MPI_File_close(&file);
}

static void sizes_are_seen_at_once(void)
{
    MPI_File file = scratch_file("sizes");
    MPI_File_write_at(file, rank * (MPI_Offset)sizeof rank, &(int){7}, 1, MPI_INT, IGNORE);
    MPI_File_set_size(file, sizeof rank);
    CHECK_EQUAL(length_of(file), sizeof rank);
    MPI_File_preallocate(file, 9000);
    CHECK_EQUAL(length_of(file), 9000);
    sync_barrier_sync(file);
    CHECK(int_at(file, 0) == 7 && int_at(file, 1) == 0);
    MPI_File_close(&file);
}

static void shared_pointers_lose_nothing(void)
{
    enum { RECORDS = 10 };
    MPI_File file = scratch_file("log");
    for (int i = 0; i < RECORDS; i++)
        (i % 2 ? MPI_File_write_ordered : MPI_File_write_shared)(file, &(int){rank + 1}, 1, MPI_INT,
                                                                 IGNORE);
    sync_barrier_sync(file);
    int sum = 0;
    for (int i = 0; i < 2 * RECORDS; i++)
        sum += int_at(file, i);
    CHECK_EQUAL(sum, 3 * RECORDS);
    MPI_File_close(&file);
}

static void write_alone(const char *name, int value)
{
    MPI_File file =
        open_on(MPI_COMM_SELF, name, MPI_MODE_CREATE | MPI_MODE_WRONLY | MPI_MODE_UNIQUE_OPEN);
    MPI_File_write(file, &value, 1, MPI_INT, IGNORE);
    MPI_File_close(&file);
}

/* The file is new in a new folder, then rewritten, then replaced. */
static void open_sees_what_another_closed(void)
{
    MPI_File file;
    CHECK_ERROR(MPI_File_open(WORLD, "step/data", MPI_MODE_RDONLY, MPI_INFO_NULL, &file),
                MPI_ERR_NO_SUCH_FILE);
    for (int turn = 0; turn < 3; turn++) {
        CHECK(rank == 0 || turn != 0 || mkdir("step", 0700) == 0);
        CHECK(rank == 0 || turn != 2 || rename("step/data", "step/old") == 0);
        if (rank == 1)
            write_alone("step/data", turn);
        MPI_Barrier(WORLD);
        file = open_on(WORLD, "step/data", MPI_MODE_RDONLY);
        CHECK_EQUAL(int_at(file, 0), turn);
        MPI_File_close(&file);
    }
    delete_once("step/data");
    delete_once("step/old");
    CHECK(rank == 0 || rmdir("step") == 0);
}

int main(void)
{
    MPI_Init(NULL, NULL);
    rank = rank_in(WORLD);
    scratch_enter();
    for (int last = 0; last < 2; last++) {
        writes_side_by_side(WORLD, last ? LONGEST : 1000, last);
        writes_side_by_side(MPI_COMM_SELF, 1000, last);
    }
    sync_shows_writes(0);
    sync_shows_writes(MPI_MODE_RDONLY);
    atomic_mode_needs_no_sync();
    sizes_are_seen_at_once();
    shared_pointers_lose_nothing();
    open_sees_what_another_closed();
    scratch_leave();
    return MPI_Finalize();
}
