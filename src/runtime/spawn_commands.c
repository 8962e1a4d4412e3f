#include "runtime/spawn_commands.h"

#include "base/report.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static char *absolute(const char *base, const char *path)
{
    return *path == '/' ? duplicate_text(path) : text_format("%s/%s", base, path);
}

static char *program_in(const char *base, const char *folder, const char *name)
{
    char *whole = absolute(base, folder);
    char *path = absolute(whole, name);
    free(whole);
    struct stat file;
    if (stat(path, &file) == 0 && S_ISREG(file.st_mode) && access(path, X_OK) == 0)
        return path;
    free(path);
    return NULL;
}

/* A name that is in none of the caller's folders is left for the launcher to seek in PATH. */
static char *find_program(const char *name, const char *search_path, const char *here,
                          const char *directory)
{
    char *folders = duplicate_text(search_path ? search_path : "");
    char *path = NULL;
    for (char *rest = search_path ? folders : NULL; rest && !path;)
        path = program_in(here, strsep(&rest, ":"), name);
    free(folders);
    if (!path)
        path = program_in(here, directory, name);
    if (!path)
        path = program_in(here, here, name);
    return path ? path : duplicate_text(name);
}

/* The children must run on Weft too, and with this job's settings. */
static void add_inherited_variables(struct words *variables)
{
    for (char **entry = environ; entry && *entry; entry++)
        if (strncmp(*entry, "LD_AUDIT=", strlen("LD_AUDIT=")) == 0 ||
            (strncmp(*entry, "WEFT_", strlen("WEFT_")) == 0 &&
             strncmp(*entry, "WEFT_JOB_", strlen("WEFT_JOB_")) != 0))
            words_add(variables, "%s", *entry);
}

static void add_asked_variables(struct words *variables, struct info *info)
{
    const char *handler = info_value(info, "mpi_initial_errhandler");
    if (handler)
        words_add(variables, "WEFT_JOB_ERRHANDLER=%s", handler);
    const char *kinds = info_value(info, "mpi_memory_alloc_kinds");
    if (kinds)
        words_add(variables, "WEFT_MEMORY_ALLOC_KINDS=%s", kinds);
    char *lines = duplicate_text(info_value(info, "env") ? info_value(info, "env") : "");
    for (char *rest = lines; rest;) {
        const char *line = strsep(&rest, "\r\n");
        if (strchr(line, '='))
            words_add(variables, "%s", line);
        else if (line[strspn(line, " \t")])
            report_warning("the spawn key env has \"%.80s\", which is left out. Write NAME=VALUE",
                           line);
    }
    free(lines);
}

/* Reads "a", "a:b" or "a:b:c", and raises `best` to the largest of its numbers up to `most`. */
static bool take_triplet(const char **text, int most, int64_t *best)
{
    int64_t parts[3] = {0, 0, 1};
    int count = 0;
    do {
        const char *start = *text + (count > 0);
        char *end = NULL;
        parts[count] = strtoll(start, &end, 10);
        if (end == start || parts[count] < INT_MIN || parts[count] > INT_MAX)
            return false;
        *text = end + strspn(end, " \t");
    } while (++count < 3 && **text == ':');
    int64_t first = parts[0], last = count > 1 ? parts[1] : first, stride = llabs(parts[2]);
    if (!stride || (last - first) * parts[2] < 0)
        return false;
    int64_t lowest = first <= last ? first : first - (first - last) / stride * stride;
    int64_t bound = smaller(larger(first, last), most);
    if (lowest <= bound)
        *best = larger(*best, lowest + (bound - lowest) / stride * stride);
    return true;
}

/* Lowers `count` to the largest number that `soft` allows. */
static int soften(const char *soft, int *count)
{
    int64_t best = -1;
    const char *rest = soft;
    bool is_valid = take_triplet(&rest, *count, &best);
    while (is_valid && *rest)
        is_valid = *rest++ == ',' && take_triplet(&rest, *count, &best);
    if (!is_valid)
        return FAIL(MPI_ERR_INFO_VALUE,
                    "soft is \"%.80s\"; it must be a list of a, a:b or a:b:c, such as 1:4,8", soft);
    if (best < 0)
        return FAIL(MPI_ERR_SPAWN,
                    "soft is \"%.80s\", which allows no count from 0 to maxprocs, %d", soft,
                    *count);
    *count = (int)best;
    return MPI_SUCCESS;
}

/* The standard's, MPICH's and Open MPI's keys that would start children elsewhere or otherwise. */
static void warn_of_unread_keys(struct info *info)
{
    static const char *const KEYS[] = {
        "arch",    "file",    "hostfile", "add-host", "add-hostfile", "map_by",           "mapper",
        "rank_by", "bind_to", "npernode", "pernode",  "ppr",          "ompi_stdin_target"};
    static atomic_bool has_warned[COUNT_OF(KEYS)];
    for (size_t i = 0; i < COUNT_OF(KEYS); i++)
        if (info_value(info, KEYS[i]) && !atomic_exchange(&has_warned[i], true))
            report_warning("the spawn key %s has no effect. Only host chooses where children run",
                           KEYS[i]);
}

static int describe(const struct spawn_arguments *order, int position, bool follows_empty,
                    const char *here, struct job_command *command)
{
    struct info *info = order->infos ? order->infos[position] : NULL;
    const char *folder = info_value(info, "wdir"), *soft = info_value(info, "soft");
    command->directory = folder ? absolute(here, folder) : duplicate_text(here);
    command->host = info_value(info, info_value(info, "host") ? "host" : "hosts");
    char *program =
        find_program(order->commands[position], info_value(info, "path"), here, command->directory);
    words_add(&command->arguments, "%s", program);
    free(program);
    for (char **word = order->arguments ? order->arguments[position] : NULL; word && *word; word++)
        words_add(&command->arguments, "%s", *word);
    add_inherited_variables(&command->environment);
    command->inherited_count = command->environment.count;
    add_asked_variables(&command->environment, info);
    if (follows_empty) /* which the launcher does not count */
        words_add(&command->environment, "WEFT_JOB_APPNUM=%d", position);
    warn_of_unread_keys(info);
    command->count = order->counts[position];
    return soft ? soften(soft, &command->count) : MPI_SUCCESS;
}

int spawn_commands_make(const struct spawn_arguments *order, struct job_command **commands)
{
    char *here = getcwd(NULL, 0);
    if (!here)
        return FAIL(MPI_ERR_SPAWN, "the working folder is gone: %m");
    struct job_command *made = allocate((size_t)order->command_count, sizeof *made);
    int error = MPI_SUCCESS, count = 0, total = 0;
    for (bool has_empty = false; count < order->command_count && !error; count++) {
        error = describe(order, count, has_empty, here, &made[count]);
        has_empty |= !made[count].count;
        total += made[count].count;
    }
    free(here);
    if (!error && !total)
        error = FAIL(MPI_ERR_SPAWN, "soft allows no count from 1 to maxprocs");
    if (error)
        spawn_commands_free(made, count);
    else
        *commands = made;
    return error;
}

void spawn_commands_free(struct job_command *commands, int count)
{
    for (int i = 0; i < count; i++) {
        words_free(&commands[i].arguments);
        words_free(&commands[i].environment);
        free(commands[i].directory);
    }
    free(commands);
}
