/* Finds a program's file as its ranks would, so that a mistake is told once and not by each. */
#include "tools/mpiexec/plan.h"

#include "base/report.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct program_search {
    struct program *program;
    const char *here, *directory; /* absolute: mpiexec's folder, and the ranks' */
    bool saw_unusable;
};

static char *absolute(const char *base, const char *path)
{
    return *path == '/' ? text_format("%s", path) : text_format("%s/%s", base, path);
}

static void try_folder(struct program_search *search, const char *folder)
{
    if (search->program->file)
        return;
    char *base = absolute(search->directory, folder);
    char *path = absolute(base, search->program->arguments.items[0]);
    free(base);
    struct stat file;
    bool exists = stat(path, &file) == 0;
    if (exists && S_ISREG(file.st_mode) && access(path, X_OK) == 0) {
        search->program->file = path;
        return;
    }
    search->saw_unusable |= exists;
    free(path);
}

static void try_folders(struct program_search *search, const char *list)
{
    char *copy = text_format("%s", list ? list : "");
    for (char *rest = list ? copy : NULL; rest;)
        try_folder(search, strsep(&rest, ":"));
    free(copy);
}

const char *program_variable(const struct program *program, const char *name)
{
    size_t length = strlen(name);
    for (int i = program->environment.count; i--;) {
        const char *entry = program->environment.items[i];
        if (strncmp(entry, name, length) == 0 && entry[length] == '=')
            return entry + length + 1;
    }
    return getenv(name);
}

static int search_everywhere(struct program_search *search)
{
    struct program *program = search->program;
    const char *name = program->arguments.items[0];
    char *inside = text_format("%s/.", search->directory);
    int error = access(inside, X_OK) ? errno : 0;
    free(inside);
    if (error)
        return FAIL(EXIT_CANNOT_RUN, "cannot run in the folder %s: %s", search->directory,
                    strerror(error));
    try_folders(search, program->search_path);
    const char *path = program_variable(program, "PATH");
    if (!strchr(name, '/'))
        try_folders(search, path ? path : "/usr/local/bin:/usr/bin:/bin");
    try_folder(search, search->directory);
    try_folder(search, search->here);
    if (program->file)
        return 0;
    if (search->saw_unusable)
        return FAIL(EXIT_CANNOT_RUN, "cannot run %s: it is not an executable file", name);
    return FAIL(EXIT_NOT_FOUND, "cannot run %s: there is no such file%s", name,
                strchr(name, '/') ? "" : " in PATH or in the working folder");
}

int program_find(struct program *program)
{
    char *known = get_current_dir_name();
    const char *here = known ? known : ".";
    char *directory =
        program->directory ? absolute(here, program->directory) : text_format("%s", here);
    int status = search_everywhere(&(struct program_search){program, here, directory, false});
    free(directory);
    free(known);
    return status;
}
