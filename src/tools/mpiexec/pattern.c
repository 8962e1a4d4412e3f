#include "tools/mpiexec/pattern.h"

#include "base/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum { FIELD_BYTES = HOST_NAME_MAX + 1 };

static void write_date(char field[static FIELD_BYTES], int64_t when)
{
    time_t seconds = time(NULL) - (clock_nanoseconds() - when) / SECOND;
    struct tm parts;
    if (localtime_r(&seconds, &parts))
        strftime(field, FIELD_BYTES, "%a %b %e %T %Y", &parts);
}

/* False if the letter stands for nothing. */
static bool write_field(char field[static FIELD_BYTES], char letter,
                        const struct stream_origin *origin, int64_t time, int64_t start)
{
    switch (letter) {
    case 'r':
        return sprintf(field, "%d", origin->rank);
    case 'R':
        return sprintf(field, "%0*d", (int)smaller(snprintf(NULL, 0, "%d", origin->size), 10),
                       origin->rank);
    case 'g':
    case 'j':
        return sprintf(field, "%d", origin->world + (letter == 'j'));
    case 'w':
        return origin->world ? sprintf(field, "%d.%d", origin->world, origin->rank)
                             : sprintf(field, "%d", origin->rank);
    case 'h':
        gethostname(field, FIELD_BYTES);
        return true;
    case 'p':
        return sprintf(field, "0");
    case 's':
        return sprintf(field, "%s", origin->stream == STDERR_FILENO ? "stderr" : "stdout");
    case 'i':
        return sprintf(field, "%d", (int)origin->process);
    case 't':
        return snprintf(field, FIELD_BYTES, "%.6f", (double)(time - start) / SECOND);
    case 'T':
        write_date(field, time);
        return true;
    case '%':
        return sprintf(field, "%%");
    default:
        return false;
    }
}

void pattern_expand(struct byte_queue *text, const char *pattern,
                    const struct stream_origin *origin, int64_t time)
{
    static int64_t start;
    if (!start)
        start = time;
    for (; *pattern; pattern++) {
        char field[FIELD_BYTES] = "";
        if (*pattern == '%' && write_field(field, pattern[1], origin, time, start)) {
            byte_queue_append(text, field, strlen(field));
            pattern++;
        } else {
            byte_queue_append(text, pattern, 1);
        }
    }
}

char *pattern_text(const char *pattern, const struct stream_origin *origin)
{
    struct byte_queue text = {0};
    pattern_expand(&text, pattern, origin, clock_nanoseconds());
    byte_queue_append(&text, "", 1);
    return text.memory;
}

int pattern_open_file(const char *path, bool empties)
{
    char *folder = duplicate_text(path);
    for (char *slash = folder; *slash && (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(folder, 0777); /* open() tells what is wrong */
    }
    free(folder);
    int flags = O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY | (empties ? O_TRUNC : 0);
    return TEMP_FAILURE_RETRY(open(path, flags, 0666));
}
