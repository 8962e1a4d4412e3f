#include "tools/redirect/thread_storage.h"

#include "tools/redirect/plain.h"

#include <fcntl.h>
#include <sys/syscall.h>

enum {
    DEFAULT_ROOM = 1536, /* of glibc's 1,952, leaving some for libraries that come later */
    SPARE_ROOM = 4096,
};

static const char TUNABLES[] = "GLIBC_TUNABLES=";
static const char ROOM[] = "glibc.rtld.optional_static_tls=";

static char **first_arguments; /* NULL when starting again is impossible, or too late */
static char **first_variables;
static size_t needed;

/* Not so for a program that was named to the loader, or to Valgrind: exec would leave those. */
static bool was_started_by_kernel(char **variables)
{
    for (const char *name = variable_in(variables, "LD_PRELOAD="); name && *name; name++)
        if (after(name, "/vgpreload_core"))
            return false;
    while (*variables++)
        continue;
    for (const ElfW(auxv_t) *entry = (const void *)variables; entry->a_type != AT_NULL; entry++)
        if (entry->a_type == AT_BASE)
            return entry->a_un.a_val != 0;
    return false;
}

static size_t room(void)
{
    size_t bytes = 0;
    for (const char *text = variable_in(first_variables, TUNABLES); text && *text; text++) {
        const char *digit = after(text, ROOM);
        if (digit)
            for (bytes = 0; *digit >= '0' && *digit <= '9'; digit++)
                bytes = 10 * bytes + (size_t)(*digit - '0');
    }
    return bytes > DEFAULT_ROOM ? bytes : DEFAULT_ROOM;
}

static void start_again(void)
{
    static struct text tunables;
    static char program[PATH_MAX];
    const char *others = variable_in(first_variables, TUNABLES);
    append(&tunables, (const char *const[]){TUNABLES, others ? others : "", others ? ":" : "", ROOM,
                                            decimal(needed + SPARE_ROOM), NULL});
    size_t count = 0;
    while (first_variables[count])
        count++;
    char **variables = __builtin_alloca((count + 2) * sizeof *variables);
    count = 0;
    for (char **variable = first_variables; *variable; variable++)
        if (!after(*variable, TUNABLES))
            variables[count++] = *variable;
    variables[count++] = tunables.bytes;
    variables[count] = NULL;
    long length = call_kernel(SYS_readlinkat, AT_FDCWD, (long)"/proc/self/exe", (long)program,
                              sizeof program - 1);
    if (length > 0 && tunables.length < sizeof tunables.bytes - 1)
        call_kernel(SYS_execve, (long)program, (long)first_arguments, (long)variables, 0);
    thread_storage_end();
}

void thread_storage_begin(char **arguments, char **variables)
{
    first_arguments = was_started_by_kernel(variables) ? arguments : NULL;
    first_variables = variables;
}

void thread_storage_add(const struct link_map *object)
{
    /* The program itself, which has no name here, has its room already. */
    if (!first_arguments || !*object->l_name || !object->l_addr)
        return;
    /* A library's header is at its base, unless it was linked for another address. */
    const ElfW(Ehdr) *header = (const void *)object->l_addr;
    if (call_kernel(SYS_msync, (long)header, 1, 0, 0) < 0 ||
        !after((const char *)header->e_ident, ELFMAG))
        return;
    const ElfW(Phdr) *segments = (const void *)(object->l_addr + header->e_phoff);
    for (int i = 0; i < header->e_phnum; i++)
        if (segments[i].p_type == PT_TLS)
            needed += segments[i].p_memsz + segments[i].p_align;
    if (needed > room())
        start_again();
}

void thread_storage_end(void)
{
    first_arguments = NULL;
}
