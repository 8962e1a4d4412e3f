#include "tools/mpiexec/hosts.h"

#include "base/allocate.h"
#include "base/report.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { FILE_LIMIT = 16 << 20, NAME_LIMIT = 255, SLOT_LIMIT = 1 << 20 };

static const char BLANKS[] = " \t\v\f";
static const char BYTE_ORDER_MARK[] = "\xef\xbb\xbf";

static int parse_slots(const char *text, int *slots)
{
    char *end = NULL;
    long number = text ? strtol(text, &end, 10) : 0;
    if (number < 1 || number > SLOT_LIMIT || *end)
        return FAIL(MPI_ERR_ARG, "\"%.40s\" is not a number of slots from 1 to %d",
                    text ? text : "", SLOT_LIMIT);
    *slots = (int)number;
    return MPI_SUCCESS;
}

/* The name ends up on a command line of ssh, where it must stay a name. */
static int check_name(const char *name)
{
    bool good = isalnum((unsigned char)*name) && strlen(name) <= NAME_LIMIT;
    for (const char *letter = name; *letter; letter++)
        good &= isalnum((unsigned char)*letter) || strchr(".-_@", *letter);
    return good ? MPI_SUCCESS : FAIL(MPI_ERR_ARG, "\"%.80s\" is not a host's name", name);
}

static bool is_one_of(const char *word, const char *const *list)
{
    for (; *list; list++)
        if (strcasecmp(word, *list) == 0)
            return true;
    return false;
}

static int parse_field(char *field, int *slots, int *most)
{
    static const char *const SLOTS[] = {"slots", "cpu", "count", NULL};
    static const char *const MOST[] = {"max_slots", "max-slots", "slots_max", "slots-max", NULL};
    static const char *const IGNORED[] = {"ifhn", "binding", "user", "username", "port", NULL};
    const char *key = strsep(&field, "=");
    if (is_one_of(key, SLOTS))
        return parse_slots(field, slots);
    if (is_one_of(key, MOST))
        return parse_slots(field, most);
    if (field && is_one_of(key, IGNORED))
        return MPI_SUCCESS;
    return FAIL(MPI_ERR_ARG, "\"%.40s\" is not understood; write NAME:SLOTS or NAME slots=N", key);
}

/* "a : 2" and "slots = 2" mean the same without their blanks. */
static void close_up(char *text)
{
    char *kept = text;
    for (const char *letter = text; *letter; letter++) {
        char next = letter[strspn(letter, BLANKS)];
        bool touches = next == ':' || next == '=' || (kept > text && strchr(":=", kept[-1]));
        if (strchr(BLANKS, *letter))
            letter += strspn(letter, BLANKS) - 1;
        if (!strchr(BLANKS, *letter) || !touches)
            *kept++ = *letter;
    }
    *kept = '\0';
}

/* Schedulers write a host once for each of its slots. */
static void add_host(struct hosts *hosts, const char *name, int slots)
{
    struct host *last = hosts->count ? &hosts->items[hosts->count - 1] : NULL;
    if (last && strcasecmp(last->name, name) == 0 && last->slots + slots <= SLOT_LIMIT) {
        last->slots += slots;
        return;
    }
    if ((hosts->count & (hosts->count - 1)) == 0)
        hosts->items = reallocate(hosts->items, 2 * (size_t)hosts->count + 1, sizeof *hosts->items);
    hosts->items[hosts->count++] = (struct host){duplicate_text(name), slots};
}

static int parse_entry(struct hosts *hosts, char *entry)
{
    close_up(entry);
    char *rest = NULL;
    char *count = strtok_r(entry, BLANKS, &rest);
    if (!count)
        return MPI_SUCCESS;
    const char *name = strsep(&count, ":");
    int slots = 0;
    int most = 1;
    int error = check_name(name);
    if (!error && count)
        error = parse_slots(count, &slots);
    for (char *field; !error && (field = strtok_r(NULL, BLANKS, &rest));)
        error = parse_field(field, &slots, &most);
    if (!error)
        add_host(hosts, name, slots ? slots : most);
    return error;
}

static int parse_line(struct hosts *hosts, char *line)
{
    int error = MPI_SUCCESS;
    if (strncmp(line, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
        line += strlen(BYTE_ORDER_MARK);
    line[strcspn(line, "#\x1a")] = '\0';
    while (line && !error)
        error = parse_entry(hosts, strsep(&line, ","));
    return error;
}

int hosts_parse(struct hosts *hosts, const char *text, size_t length, const char *source)
{
    if (memchr(text, '\0', length))
        return FAIL(MPI_ERR_ARG, "%s holds zero bytes, as UTF-16 does; save it as plain text",
                    source);
    char *copy = memcpy(allocate(length + 1, 1), text, length);
    int error = MPI_SUCCESS;
    int before = hosts->count;
    int number = 0;
    for (char *line = copy; line < copy + length && !error; number++) {
        size_t size = strcspn(line, "\r\n");
        char *next = line + size + (strncmp(line + size, "\r\n", 2) == 0 ? 2 : 1);
        line[size] = '\0';
        error = parse_line(hosts, line);
        line = next;
    }
    free(copy);
    if (error && *source == '-')
        return FAIL(error, "%s: %s", source, failure_take_explanation());
    if (error)
        return FAIL(error, "%s, line %d: %s", source, number, failure_take_explanation());
    return before || hosts->count ? MPI_SUCCESS : FAIL(MPI_ERR_ARG, "%s names no host", source);
}

static int read_file(struct hosts *hosts, const char *path)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return FAIL(MPI_ERR_ARG, "cannot read the host file %s: %m", path);
    char *text = allocate_bytes(FILE_LIMIT);
    size_t length = fread(text, 1, FILE_LIMIT, file);
    int error = MPI_SUCCESS;
    if (ferror(file))
        error = FAIL(MPI_ERR_ARG, "cannot read the host file %s: %m", path);
    else if (length == FILE_LIMIT)
        error = FAIL(MPI_ERR_ARG, "the host file %s passes the limit of %d MiB", path,
                     FILE_LIMIT >> 20);
    else
        error = hosts_parse(hosts, text, length, path);
    free(text);
    fclose(file);
    return error;
}

int hosts_read(struct hosts *hosts, const struct plan *plan)
{
    int error = MPI_SUCCESS;
    for (int i = 0; i < plan->host_lists.count && !error; i++) {
        const char *list = plan->host_lists.items[i];
        error = hosts_parse(hosts, list, strlen(list), "--host");
    }
    /* Beside a file, --host picks some of its hosts. */
    for (int i = 0; i < plan->host_files.count && !plan->host_lists.count && !error; i++)
        error = read_file(hosts, plan->host_files.items[i]);
    for (int i = 0; i < hosts->count && plan->ranks_per_host; i++)
        hosts->items[i].slots = plan->ranks_per_host;
    return error;
}

void hosts_free(struct hosts *hosts)
{
    for (int i = 0; i < hosts->count; i++)
        free(hosts->items[i].name);
    free(hosts->items);
    *hosts = (struct hosts){0};
}

int64_t hosts_slots(const struct hosts *hosts)
{
    int64_t slots = 0;
    for (int i = 0; i < hosts->count; i++)
        slots += hosts->items[i].slots;
    return slots;
}

bool hosts_are_local(const struct hosts *hosts)
{
    char own[HOST_NAME_MAX + 1] = "";
    char brief[sizeof own];
    gethostname(own, HOST_NAME_MAX);
    snprintf(brief, sizeof brief, "%.*s", (int)strcspn(own, "."), own);
    const char *const names[] = {"localhost", "localhost.localdomain", "127.0.0.1", own, brief,
                                 NULL};
    for (int i = 0; i < hosts->count; i++)
        if (!is_one_of(hosts->items[i].name, names))
            return false;
    return true;
}
