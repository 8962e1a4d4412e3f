#include "tools/mpiexec/profile.h"

#include "base/clock.h"
#include "base/report.h"
#include "job/wire.h"
#include "tools/mpiexec/profile_sums.h"
#include "tools/mpiexec/supervisor.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

enum { CALLS_SHOWN = 5 };

static struct profiled_run *runs;
static int run_count;

/* A copy, to be freed, that a terminal only prints. */
static char *harmless(const char *text)
{
    char *copy = allocate(4 * strlen(text) + 1, 1);
    char *end = copy;
    for (const unsigned char *byte = (const unsigned char *)text; *byte; byte++)
        end += sprintf(end, *byte < ' ' || *byte > '~' ? "\\x%02x" : "%c", *byte);
    return copy;
}

static bool is_writable(const char *path)
{
    int file = open(path, O_WRONLY | O_CREAT | O_EXCL, 0666);
    if (file >= 0)
        unlink(path);
    else if (errno == EEXIST)
        file = open(path, O_WRONLY | O_NONBLOCK);
    return file >= 0 && close(file) == 0;
}

int profile_check_path(const char *path)
{
    char *shown = harmless(path);
    const char *suffix = strrchr(path, '.');
    int error = MPI_SUCCESS;
    /* Where the name was forgotten, the next word is a program, which must not be overwritten. */
    if (!suffix || (strcasecmp(suffix, ".html") != 0 && strcasecmp(suffix, ".htm") != 0))
        error = FAIL(EXIT_USAGE, "--profile needs a file name that ends in .html, not \"%.200s\"",
                     shown);
    else if (!is_writable(path))
        error = FAIL(EXIT_USAGE, "--profile cannot write \"%.200s\": %m", shown);
    free(shown);
    return error;
}

static const struct ledger *map_ledger(int descriptor)
{
    if (descriptor < 0) {
        errno = EMFILE; /* the one reason for which the kernel drops it */
        return NULL;
    }
    void *ledger = mmap(NULL, sizeof(struct ledger), PROT_READ, MAP_SHARED, descriptor, 0);
    return ledger == MAP_FAILED ? NULL : ledger;
}

static void add_run(struct connection *connection, const struct ledger *ledger)
{
    runs = reallocate(runs, (size_t)run_count + 1, sizeof *runs);
    runs[run_count++] = (struct profiled_run){connection->rank, ledger, 0};
    connection->run = run_count;
}

/* Only the pages in use exist, as in a ledger that is shared. */
void profile_take_copy(struct connection *connection, const char *line, int64_t its_time)
{
    if (!connection->run) {
        void *memory = mmap(NULL, sizeof(struct ledger), PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (memory == MAP_FAILED)
            return;
        add_run(connection, memory);
    }
    struct profiled_run *run = &runs[connection->run - 1];
    struct ledger *ledger = (struct ledger *)run->ledger;
    wire_decode(wire_find(line, "head"), ledger, offsetof(struct ledger, flows));
    wire_decode(wire_find(line, "flows"), ledger->flows, sizeof ledger->flows);
    run->ended = its_time;
}

void profile_take_ledger(struct connection *connection, const char *request)
{
    (void)request;
    const struct ledger *ledger = map_ledger(connection->passed);
    if (ledger) {
        add_run(connection, ledger);
    } else {
        output_note("the profile will lack %s, whose memory cannot be mapped: %s",
                    connection->rank->name, strerror(errno));
    }
    close(connection->passed);
    connection->passed = -1;
    server_answer(connection, "cmd=profile");
}

void profile_see_hangup(struct connection *connection)
{
    if (connection->run && runs)
        runs[connection->run - 1].ended = clock_nanoseconds();
}

static double percent(double part, double whole)
{
    return whole > 0 ? 100 * part / whole : 0;
}

static void print_shares(const struct sums *sums)
{
    const struct row *least = NULL;
    const struct row *most = NULL;
    for (const struct row *row = sums->rows; row < sums->rows + sums->row_count; row++) {
        if (row->is_profiled && (!least || row->waiting < least->waiting))
            least = row;
        if (row->is_profiled && (!most || row->waiting > most->waiting))
            most = row;
    }
    output_note("profile of %d rank%s, %.3f s on average: %.1f%% in MPI calls, %.1f%% waiting",
                sums->profiled_count, sums->profiled_count == 1 ? "" : "s",
                sums->elapsed / sums->profiled_count / SECOND, percent(sums->inside, sums->elapsed),
                percent(sums->waiting, sums->elapsed));
    if (least != most)
        output_note("%s waited most, %.3f s; %s least, %.3f s", most->rank->name,
                    most->waiting / SECOND, least->rank->name, least->waiting / SECOND);
    if (sums->profiled_count < sums->row_count)
        output_note("%d more gave no figures", sums->row_count - sums->profiled_count);
    if (sums->unfinished_count)
        output_note("%d of them did not finish; their figures go up to their end",
                    sums->unfinished_count);
}

static int compare_times(const void *first, const void *second)
{
    double one = ((const struct call_sum *)first)->time;
    double other = ((const struct call_sum *)second)->time;
    return (one < other) - (one > other);
}

/* Renumbers the calls, so it comes after the page. */
static void print_calls(struct sums *sums)
{
    qsort(sums->calls, (size_t)sums->call_count, sizeof *sums->calls, compare_times);
    output_note("%-26s %12s %12s %8s %15s", "call", "count", "seconds", "of run", "bytes");
    for (int i = 0; i < smaller(sums->call_count, CALLS_SHOWN); i++) {
        const struct call_sum *call = &sums->calls[i];
        char *name = harmless(call->name);
        output_note("%-26s %12.0f %12.3f %7.1f%% %15.0f", name, call->count, call->time / SECOND,
                    percent(call->time, sums->elapsed), call->bytes);
        free(name);
    }
}

static bool write_page(const struct sums *sums, const struct plan *plan)
{
    FILE *file = fopen(plan->profile_path, "we");
    if (!file)
        return false;
    sums_write_page(sums, plan, file);
    bool failed = ferror(file);
    return fclose(file) == 0 && !failed;
}

static void report(const struct plan *plan, const char *shown_path)
{
    for (int i = 0; i < run_count; i++)
        if (!runs[i].ended)
            runs[i].ended = clock_nanoseconds();
    struct sums *sums = sums_add_up(runs, run_count);
    int error = write_page(sums, plan) ? 0 : errno;
    print_shares(sums);
    print_calls(sums);
    if (error) {
        output_note("cannot write the profile to %s: %s", shown_path, strerror(error));
        supervisor_end_job(1);
    } else {
        output_note("the whole profile is in %s", shown_path);
    }
    sums_free(sums);
}

void profile_report(const struct plan *plan)
{
    char *shown_path = harmless(plan->profile_path);
    if (run_count)
        report(plan, shown_path);
    else
        output_note("%s is not written, because no rank %s", shown_path,
                    world_is_far() ? "gave its figures" : "started MPI");
    free(shown_path);
    free(runs);
    runs = NULL;
}
