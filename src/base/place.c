#include "base/place.h"

#include "base/allocate.h"
#include "base/compiler.h"

#include <ctype.h>
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <link.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_FRAMES = 32 };

/* The linker defines it at the start of this library. */
INTERNAL const ElfW(Ehdr) own_header __asm__("__ehdr_start");

static bool is_own(const void *address)
{
    uintptr_t offset = (uintptr_t)address - (uintptr_t)&own_header;
    const ElfW(Phdr) *segments = (const void *)((uintptr_t)&own_header + own_header.e_phoff);
    for (int i = 0; i < own_header.e_phnum; i++)
        if (segments[i].p_type == PT_LOAD && offset - segments[i].p_vaddr < segments[i].p_memsz)
            return true;
    return false;
}

void place_capture(struct place *place)
{
    void *frames[MOST_FRAMES];
    int count = backtrace(frames, MOST_FRAMES);
    int next = 0;
    *place = (struct place){0};
    while (next < count && !is_own(frames[next])) /* a sanitizer's backtrace() */
        next++;
    while (next < count && is_own(frames[next]))
        place->entry = frames[next++];
    for (int i = 0; i < PLACE_DEPTH && next < count; i++)
        place->callers[i] = frames[next++];
}

char *place_call(const struct place *place)
{
    Dl_info symbol;
    const char *name = dladdr(place->entry, &symbol) && symbol.dli_sname
                           ? strcasestr(symbol.dli_sname, "mpi_")
                           : NULL;
    if (!name)
        return duplicate_text("an MPI call");
    char *call = duplicate_text(name);
    size_t length = strlen(call);
    for (size_t i = 0; i < length; i++)
        call[i] = (char)(i < sizeof "MPI_" ? toupper(call[i]) : tolower(call[i]));
    while (call[length - 1] == '_')
        call[--length] = '\0';
    char *suffix = strstr(call, "_f08");
    if (suffix)
        *suffix = '\0';
    return call;
}

/* A line for each caller: the offset, a space and the path. */
char *place_export(const struct place *place)
{
    char program[PATH_MAX] = "";
    if (readlink("/proc/self/exe", program, sizeof program - 1) < 0)
        program[0] = '\0';
    char *lines = duplicate_text("");
    for (int i = 0; i < PLACE_DEPTH && place->callers[i]; i++) {
        Dl_info unused;
        struct link_map *file = NULL;
        if (!dladdr1(place->callers[i], &unused, (void **)&file, RTLD_DL_LINKMAP))
            break;
        char *earlier = lines;
        /* A return address may be on the line after its call. */
        lines = text_format("%s%#" PRIxPTR " %s\n", earlier,
                            (uintptr_t)place->callers[i] - 1 - file->l_addr,
                            *file->l_name ? file->l_name : program);
        free(earlier);
    }
    return lines;
}

static char *source_line(char *path, char *offset)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC))
        return NULL;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    pid_t process = 0;
    int error =
        posix_spawnp(&process, "addr2line", &actions, NULL,
                     (char *[]){"addr2line", "-s", "-e", path, offset, NULL}, (char *[]){NULL});
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    char line[NAME_MAX + 32] = "";
    bool answered = !error && TEMP_FAILURE_RETRY(read(ends[0], line, sizeof line - 1)) > 0;
    close(ends[0]);
    if (!error)
        TEMP_FAILURE_RETRY(waitpid(process, NULL, 0));

    /* "FILE:LINE", perhaps with a remark after it. An unknown line is 0 or a question mark. */
    char *number = answered ? strrchr(line, ':') : NULL;
    if (!number || number[1] < '1' || number[1] > '9')
        return NULL;
    number[strcspn(number, " \n")] = '\0';
    return duplicate_text(line);
}

char *place_resolve(const char *exported)
{
    char *lines = duplicate_text(exported);
    char *bare = NULL;
    char *found = NULL;
    for (char *rest = lines, *path; !found && (path = strsep(&rest, "\n")) && *path;) {
        char *offset = strsep(&path, " ");
        /* The C library may have debug information, but only ever called main(). */
        if (!path || strstr(path, "/libc.so"))
            break;
        found = source_line(path, offset);
        if (!bare)
            bare = text_format("%s+%s", basename(path), offset);
    }
    free(lines);
    if (!found)
        return bare ? bare : duplicate_text("");
    free(bare);
    return found;
}
