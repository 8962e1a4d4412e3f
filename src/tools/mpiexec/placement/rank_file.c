#include "tools/mpiexec/placement/rank_file.h"

#include "base/allocate.h"
#include "base/report.h"
#include "tools/mpiexec/text_file.h"

#include <stdlib.h>
#include <string.h>

struct rank_file_reading {
    struct hosts lines; /* `mentions` holds each one's rank, from 1 */
    bool physical;
};

static bool skip_word(const char **text, const char *word)
{
    *text += strspn(*text, " ");
    bool found = strncasecmp(*text, word, strlen(word)) == 0;
    *text += found ? strlen(word) : 0;
    *text += strspn(*text, " ");
    return found;
}

static int parse_line(char *line, void *context)
{
    struct rank_file_reading *reading = context;
    line[strcspn(line, "#")] = '\0';
    text_close_up(line, "=:,;-");
    if (!*line)
        return MPI_SUCCESS;
    const char *rest = line;
    int rank = 0;
    bool good = skip_word(&rest, "rank") && text_take_number(&rest, HOST_LIMIT - 1, &rank) &&
                skip_word(&rest, "=");
    char *name = line + (rest - line);
    rest += strcspn(rest, " ");
    char *end = line + (rest - line);
    good = good && (skip_word(&rest, "slot=") || skip_word(&rest, "slots=")) && *rest &&
           !rest[strspn(rest, reading->physical ? "0123456789,-" : "0123456789,-:;*")];
    if (!good)
        return FAIL(MPI_ERR_ARG,
                    "write rank N=HOST slot=CORES, with N below %d and cores such as 0-3,8%s",
                    HOST_LIMIT, reading->physical ? "" : " or SOCKET:0-3");
    *end = '\0';
    struct host host = {.slots = 1, .mentions = rank + 1};
    if (host_parse_name(&host, name))
        return MPI_ERR_ARG;
    host.list = text_format("%s%s", reading->physical ? "#" : "", rest);
    int error = hosts_add(&reading->lines, &host);
    free(host.list);
    return error;
}

static int compare_ranks(const void *first, const void *second)
{
    return ((const struct host *)first)->mentions - ((const struct host *)second)->mentions;
}

static int finish(int error, struct hosts *lines, struct hosts *hosts, const char *source)
{
    if (!error && !lines->count)
        error = FAIL(MPI_ERR_ARG, "%s names no rank", source);
    if (!error)
        qsort(lines->items, (size_t)lines->count, sizeof *lines->items, compare_ranks);
    for (int rank = 0; !error && rank < lines->count; rank++) {
        struct host *line = &lines->items[rank];
        if (line->mentions <= rank)
            error = FAIL(MPI_ERR_ARG, "%s names rank %d twice", source, rank - 1);
        else if (line->mentions > rank + 1)
            error = FAIL(MPI_ERR_ARG, "%s has no line for rank %d", source, rank);
        line->mentions = 1;
        error = error ? error : hosts_add(hosts, line);
    }
    hosts_free(lines);
    return error;
}

int rank_file_parse(struct hosts *hosts, const char *text, size_t length, const char *source,
                    bool physical)
{
    struct rank_file_reading reading = {.physical = physical};
    int error = text_each_line(text, length, source, parse_line, &reading);
    return finish(error, &reading.lines, hosts, source);
}

int rank_file_read(struct hosts *hosts, const char *path, bool physical)
{
    struct rank_file_reading reading = {.physical = physical};
    int error = text_file_each_line(path, "rank file", parse_line, &reading);
    return finish(error, &reading.lines, hosts, path);
}
