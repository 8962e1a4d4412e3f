/* Writes profile.html, and after it the JSON that its script draws. */
#include "tools/mpiexec/profile_sums.h"

#include "hardware/cores.h"

#include <limits.h>
#include <time.h>
#include <unistd.h>

static const unsigned char PAGE[] = {
#include "profile.html.bytes"
};

/* Each byte is a character of its own, which the page decodes as UTF-8. None that is left bare
 * means anything to JSON or to HTML. */
static void write_text(FILE *file, const char *before, const char *text)
{
    fprintf(file, "%s\"", before);
    for (const unsigned char *byte = (const unsigned char *)text; *byte; byte++)
        fprintf(file, *byte < ' ' || *byte > '~' || strchr("\"\\<>&", *byte) ? "\\u%04x" : "%c",
                *byte);
    fputc('"', file);
}

static void write_job(FILE *file, const struct plan *plan)
{
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    write_text(file, "\"host\":", world_is_far() ? "other hosts" : host);
    fprintf(file, ",\"cores\":%d,\"date\":%jd,\"programs\":[",
            world_is_far() ? INT_MAX : cores_here(), (intmax_t)time(NULL));
    for (int i = 0; i < plan->program_count; i++) {
        fprintf(file, "%s[\"-n\",\"%d\"", i ? "," : "", plan->programs[i].count);
        for (char **word = plan->programs[i].arguments.items; *word; word++)
            write_text(file, ",", *word);
        fputc(']', file);
    }
    fputc(']', file);
}

static void write_calls(FILE *file, const struct sums *sums)
{
    fputs(",\n\"calls\":[", file);
    for (int i = 0; i < sums->call_count; i++) {
        const struct call_sum *call = &sums->calls[i];
        write_text(file, i ? ",\n{\"name\":" : "{\"name\":", call->name);
        fprintf(file,
                ",\"count\":%.0f,\"time\":%.0f,\"waiting\":%.0f,\"bytes\":%.0f,\"callers\":%d,"
                "\"least\":%.0f,\"most\":%.0f,\"mostRow\":%d}",
                call->count, call->time, call->waiting, call->bytes, call->callers, call->least,
                call->most, call->most_row);
    }
    fputc(']', file);
}

static void write_rows(FILE *file, const struct sums *sums)
{
    fputs(",\n\"rows\":[", file);
    for (int i = 0; i < sums->row_count; i++) {
        const struct row *row = &sums->rows[i];
        fprintf(file, "%s[%d,%d,%d,%d,%d,%.0f,%.0f,%.0f", i ? ",\n" : "", row->rank->world->number,
                row->rank->number, row->is_profiled, row->is_unfinished, row->stopped_in,
                row->elapsed, row->inside, row->waiting);
        write_text(file, ",", row->program);
        fputc(']', file);
    }
    fputc(']', file);
}

/* Runs of equal cells, each as its length, messages and bytes: short whether few ranks talk or all
 * do alike. */
static void write_runs(FILE *file, const struct volume_sum *cells, int count)
{
    int length = 0;
    for (int i = 0; i < count; i++) {
        struct volume_sum cell = cells[i];
        length++;
        if (i + 1 < count && cells[i + 1].messages == cell.messages &&
            cells[i + 1].bytes == cell.bytes)
            continue;
        fprintf(file, "%s%d,%.0f,%.0f", length > i ? "[" : ",", length, cell.messages, cell.bytes);
        length = 0;
    }
    fputc(']', file);
}

void sums_write_page(const struct sums *sums, const struct plan *plan, FILE *file)
{
    fwrite(PAGE, 1, sizeof PAGE, file);
    fputs("<script id=\"data\" type=\"application/json\">{", file);
    write_job(file, plan);
    write_calls(file, sums);
    write_rows(file, sums);
    fprintf(file, ",\n\"rowsPerCell\":%d,\"side\":%d,\"traffic\":[", sums->rows_per_cell,
            sums->side);
    for (int kind = 0; kind < TRAFFIC_KINDS; kind++) {
        fputs(kind ? ",\n{\"sizes\":" : "\n{\"sizes\":", file);
        write_runs(file, sums->sizes[kind], SIZE_CLASSES);
        fputs(",\"map\":", file);
        write_runs(file, sums->map[kind], sums->side * sums->side);
        fputc('}', file);
    }
    fputs("]}</script>\n", file);
}
