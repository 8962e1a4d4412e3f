#include "tools/mpiexec/loader.h"

#include "base/report.h"
#include "tools/mpiexec/tool.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define AUDITOR "weft/redirect.so"
#define THREAD_ROOM "glibc.rtld.optional_static_tls"

/* glibc passes over a longer LD_AUDIT entry in silence. */
enum { AUDITOR_PATH_LIMIT = 254 };

static char *folder; /* "PREFIX/lib/", in a spelling that the loader's variables can hold */
static bool folder_is_local;

static int find_folder(void)
{
    char *path = realpath("/proc/self/exe", NULL);
    if (!path)
        return FAIL(1, "cannot tell where Weft is installed: %m. Is /proc mounted?");
    for (int i = 0; i < 2 && strrchr(path, '/'); i++)
        *strrchr(path, '/') = '\0';
    folder = text_format("%s/lib/", path);
    free(path);
    char *auditor = text_format("%s" AUDITOR, folder);
    int status =
        access(auditor, R_OK) ? FAIL(1, "cannot read %s: %m. Install Weft again", auditor) : 0;
    folder_is_local = strlen(auditor) > AUDITOR_PATH_LIMIT || strpbrk(auditor, ":$");
    free(auditor);
    if (folder_is_local) {
        int descriptor = open(folder, O_PATH | O_CLOEXEC);
        free(folder);
        folder = text_format("/proc/%d/fd/%d/", getpid(), descriptor);
    }
    return status;
}

/* Puts `entry` first in a list of the program's. */
static void put_first(struct program *program, const char *name, const char *entry)
{
    const char *others = program_variable(program, name);
    words_add(&program->environment, "%s=%s%s%s", name, entry, others && *others ? ":" : "",
              others ? others : "");
}

/* Preloads those of the file's libraries that the auditor would take from Weft. */
static bool preload_for(struct program *program, const char *file)
{
    char *variable = text_format("LD_AUDIT=%s" AUDITOR, folder);
    char *listing = tool_output((const char *[]){"env", variable, "ldd", "--", file, NULL});
    bool found = false;
    for (char *rest = listing; rest;) {
        char *path = strstr(strsep(&rest, "\n"), folder);
        char *end = path ? strstr(path, " (0x") : NULL;
        if (end && strncmp(strrchr(path, '/'), "/libmpi", strlen("/libmpi")) == 0) {
            *end = '\0';
            put_first(program, "LD_PRELOAD", path);
            found = true;
        }
    }
    free(listing);
    free(variable);
    return found;
}

/* Under any auditor, Valgrind finds faults in glibc's own clean-up. */
static bool preload_for_valgrind(struct program *program)
{
    bool under_valgrind = false;
    if (strchr(folder, ' ')) /* which LD_PRELOAD splits at */
        return false;
    for (char **word = program->arguments.items; *word; word++) {
        char *file = under_valgrind && **word != '-' ? tool_find(*word) : NULL;
        bool found = file && preload_for(program, file);
        free(file);
        if (found)
            return true;
        under_valgrind |= strcmp(basename(*word), "valgrind") == 0;
    }
    return false;
}

int loader_redirect(struct program *program, bool for_other_hosts)
{
    int status = folder ? 0 : find_folder();
    if (status)
        return status;
    if (for_other_hosts && folder_is_local)
        return FAIL(1, "the path of Weft's folder is too long for the dynamic loader, or holds a "
                       "colon or a dollar sign. Move it to run on other hosts");
    const char *auditors = program_variable(program, "LD_AUDIT");
    char *auditor = text_format("%s" AUDITOR, folder);
    if (!(auditors && strstr(auditors, AUDITOR)) && !preload_for_valgrind(program))
        put_first(program, "LD_AUDIT", auditor);
    /* Weft's thread-local variables would take most of what glibc keeps for late libraries. */
    const char *tunables = program_variable(program, "GLIBC_TUNABLES");
    if (!(tunables && strstr(tunables, THREAD_ROOM)))
        put_first(program, "GLIBC_TUNABLES", THREAD_ROOM "=4096");
    free(auditor);
    return 0;
}

void loader_stop_open_mpi(int job_size)
{
    if (job_size == 1)
        return;
    variable_set("OMPI_MCA_pml", "Weft_is_out_of_reach_of_this_program__mount_its_folder");
    /* Version 4 would start a daemon to print that, which now and then loses it. */
    variable_set("OMPI_MCA_ess_singleton_isolated", "1");
}
