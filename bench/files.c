/* A collective write and read of interleaved 64-byte records, 256 MiB in all, from opening the file
 * to closing it. The file is in $TMPDIR, and the time is mostly that of the page cache. */
// job: files 2
#include "harness.h"

#include <unistd.h>

enum { FILE_BYTES = 256 << 20, RECORD_WORDS = 8, RECORD_BYTES = 8 * RECORD_WORDS, PASSES = 3 };

static char path[4096];
static uint64_t *records;
static int words;

static double time_access(int mode)
{
    MPI_File file;
    MPI_Datatype filetype;
    MPI_Type_vector(words / RECORD_WORDS, RECORD_WORDS, RECORD_WORDS * size, MPI_UINT64_T,
                    &filetype);
    MPI_Type_commit(&filetype);
    MPI_Barrier(WORLD);
    double seconds = -MPI_Wtime();
    MPI_File_open(WORLD, path, mode, MPI_INFO_NULL, &file);
    MPI_File_set_view(file, (MPI_Offset)rank * RECORD_BYTES, MPI_UINT64_T, filetype, "native",
                      MPI_INFO_NULL);
    if (mode & MPI_MODE_RDONLY)
        MPI_File_read_all(file, records, words, MPI_UINT64_T, MPI_STATUS_IGNORE);
    else
        MPI_File_write_all(file, records, words, MPI_UINT64_T, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
    seconds += MPI_Wtime();
    MPI_Type_free(&filetype);
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, WORLD);
    return seconds;
}

/* Reads the file with no help from the library. */
static void check_file(void)
{
    FILE *file = fopen(path, "rb");
    require(file != NULL, "opening the file");
    for (int first = 0; first < words; first += RECORD_WORDS) {
        require(fread(in, RECORD_BYTES, (size_t)size, file) == (size_t)size, "the file's length");
        consume(rank * RECORD_WORDS, RECORD_WORDS, rank, first);
    }
    fclose(file);
}

static void report(const char *name, double *seconds)
{
    qsort(seconds, PASSES, sizeof *seconds, ascending);
    if (rank == 0)
        printf("%s %.0f\n", name, seconds[PASSES / 2] * 1e6);
}

int main(void)
{
    begin("files", MPI_THREAD_SINGLE);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    const char *folder = getenv("TMPDIR");
    snprintf(path, sizeof path, "%s/records-%d", folder ? folder : "/tmp", (int)getpid());
    MPI_Bcast(path, sizeof path, MPI_CHAR, 0, WORLD);
    words = FILE_BYTES / RECORD_BYTES / size * RECORD_WORDS;
    records = malloc((size_t)words * sizeof *records);
    require(records != NULL, "allocation");
    gap = 1;
    double writes[PASSES], reads[PASSES];
    for (int pass = 0; pass < PASSES; pass++, serial++) {
        for (int i = 0; i < words; i++)
            records[i] = word(rank, i);
        writes[pass] = time_access(MPI_MODE_WRONLY | MPI_MODE_CREATE | MPI_MODE_EXCL);
        check_file();
        memset(records, 0, (size_t)words * sizeof *records);
        reads[pass] = time_access(MPI_MODE_RDONLY);
        for (int i = 0; i < words; i++)
            require(records[i] == word(rank, i), "the collective read");
        if (rank == 0)
            unlink(path);
    }
    report("file_write_64B_records", writes);
    report("file_read_64B_records", reads);
    free(records);
    return end();
}
