/* A folder of the job's own, which must be empty again at the end. */
#pragma once

#include "check.h"

#include <unistd.h>

static char scratch_folder[4096];

static void scratch_enter(void)
{
    const char *parent = getenv("TMPDIR");
    snprintf(scratch_folder, sizeof scratch_folder, "%s/weft-file-XXXXXX",
             parent ? parent : "/tmp");
    if (rank_in(MPI_COMM_WORLD) == 0)
        CHECK(mkdtemp(scratch_folder));
    MPI_Bcast(scratch_folder, sizeof scratch_folder, MPI_CHAR, 0, MPI_COMM_WORLD);
    CHECK_EQUAL(chdir(scratch_folder), 0);
}

static void scratch_leave(void)
{
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank_in(MPI_COMM_WORLD) == 0)
        CHECK_EQUAL(rmdir(scratch_folder), 0);
}

/* A new file, on which errors are fatal and which goes when it is closed. */
static MPI_File scratch_file(const char *name)
{
    MPI_File file;
    CHECK_ERROR(
        MPI_File_open(MPI_COMM_WORLD, name,
                      MPI_MODE_RDWR | MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_DELETE_ON_CLOSE,
                      MPI_INFO_NULL, &file),
        MPI_SUCCESS);
    MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL);
    return file;
}
