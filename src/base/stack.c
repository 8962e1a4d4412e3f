#include "base/stack.h"

#include "base/descriptor.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <link.h>
#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>
#include <unwind.h>

enum { MOST_STEPS = 1 << 20 }; /* through a recursion */

/* The linker defines it at the start of this library. */
INTERNAL const ElfW(Ehdr) own_header __asm__("__ehdr_start");

/* What Python's own faulthandler uses. */
IF_LOADED void *python_thread(void) __asm__("PyGILState_GetThisThreadState");
IF_LOADED void python_write_frames(int file, void *thread) __asm__("_Py_DumpTraceback");

void trace_add(struct trace_text *trace, const char *format, ...)
{
    size_t room = sizeof trace->bytes - trace->length;
    va_list arguments;
    va_start(arguments, format);
    size_t count = (size_t)vsnprintf(trace->bytes + trace->length, room, format, arguments);
    va_end(arguments);
    if (count < room)
        trace->length += count;
    trace->bytes[trace->length] = '\0';
}

struct object_file {
    uintptr_t address; /* to look for */
    uintptr_t bias;
    const char *path; /* "" for the program, and NULL if none holds the address */
};

static int see_object(struct dl_phdr_info *object, size_t size, void *wanted)
{
    (void)size;
    struct object_file *file = wanted;
    for (const ElfW(Phdr) *part = object->dlpi_phdr; part < object->dlpi_phdr + object->dlpi_phnum;
         part++) {
        if (part->p_type == PT_LOAD &&
            file->address - object->dlpi_addr - part->p_vaddr < part->p_memsz) {
            file->bias = object->dlpi_addr;
            file->path = object->dlpi_name;
            return true;
        }
    }
    return false;
}

static struct object_file file_at(uintptr_t address)
{
    struct object_file file = {.address = address};
    dl_iterate_phdr(see_object, &file);
    return file;
}

bool address_is_in_library(uintptr_t address)
{
    struct dl_phdr_info own = {.dlpi_addr = (uintptr_t)&own_header,
                               .dlpi_phdr =
                                   (const void *)((uintptr_t)&own_header + own_header.e_phoff),
                               .dlpi_phnum = own_header.e_phnum};
    return see_object(&own, sizeof own, &(struct object_file){.address = address});
}

static void write_path(char path[static PATH_MAX], const char *name)
{
    if (!*name) {
        path[larger(readlink("/proc/self/exe", path, PATH_MAX - 1), 0)] = '\0';
        return;
    }
    size_t length = *name != '/' && getcwd(path, PATH_MAX - 1) ? strlen(path) : 0;
    snprintf(path + length, PATH_MAX - length, "%s%s", length ? "/" : "", name);
}

void trace_add_address(struct trace_text *trace, uintptr_t address)
{
    struct object_file file = file_at(address);
    if (!file.path) {
        trace_add(trace, "=0x%" PRIxPTR "\n", address);
        return;
    }
    char path[PATH_MAX];
    write_path(path, file.path);
    path[strcspn(path, "\n")] = '\0';
    trace_add(trace, "0x%" PRIxPTR " %s\n", address - file.bias, path);
}

static int scratch_file(void)
{
    return descriptor_keep(memfd_create("weft-stack", MFD_CLOEXEC));
}

/* The interpreter's own frames would say nothing of the script. False if it runs none here. */
static bool add_python_frames(struct trace_text *trace, uintptr_t address)
{
    if (!python_write_frames || !python_thread ||
        file_at(address).path != file_at((uintptr_t)python_write_frames).path || !python_thread())
        return false;
    int file = scratch_file();
    python_write_frames(file, python_thread());
    char *end = trace->bytes + trace->length;
    ssize_t count = pread(file, end, sizeof trace->bytes - trace->length - 1, 0);
    close(file);
    char *last = count > 0 && memchr(end, '"', (size_t)count) ? memrchr(end, '\n', count) : NULL;
    trace->length += last ? (size_t)(last + 1 - end) : 0;
    trace->bytes[trace->length] = '\0';
    return last;
}

struct walk {
    struct trace_text *trace;
    bool awaits_signal, awaits_program;
    int depth, steps, repeats;
    uintptr_t latest;
};

static void add_repeats(struct walk *walk)
{
    if (walk->repeats)
        trace_add(walk->trace, "=(%d more of the same)\n", walk->repeats);
    walk->repeats = 0;
}

static _Unwind_Reason_Code step(struct _Unwind_Context *frame, void *state)
{
    struct walk *walk = state;
    int was_interrupted = 0;
    uintptr_t address = _Unwind_GetIPInfo(frame, &was_interrupted);
    if (!address || ++walk->steps > MOST_STEPS || walk->depth == STACK_DEPTH)
        return _URC_END_OF_STACK;
    address -= !was_interrupted; /* a return address may be on the line after its call */
    walk->awaits_signal &= !was_interrupted;
    walk->awaits_program &= address_is_in_library(address);
    if (walk->awaits_signal || walk->awaits_program)
        return _URC_NO_REASON;
    if (address == walk->latest) {
        walk->repeats++;
        return _URC_NO_REASON;
    }
    add_repeats(walk);
    if (add_python_frames(walk->trace, address))
        return _URC_END_OF_STACK;
    trace_add_address(walk->trace, address);
    walk->latest = address;
    walk->depth++;
    return _URC_NO_REASON;
}

/* Not backtrace(), whose first call loads a library. */
static void unwind(struct walk walk)
{
    _Unwind_Backtrace(step, &walk);
    add_repeats(&walk);
}

void trace_add_callers(struct trace_text *trace)
{
    unwind((struct walk){trace, .awaits_program = true});
}

void trace_add_interrupted(struct trace_text *trace)
{
    unwind((struct walk){trace, .awaits_signal = true});
}

/* This code lies in PREFIX/bin, PREFIX/lib or PREFIX/lib/weft/ABI. */
static bool find_namer(char path[static PATH_MAX])
{
    static const char *const WAYS[] = {"/../lib/weft/weft-stack", "/../weft-stack"};
    write_path(path, file_at((uintptr_t)&own_header).path);
    char *slash = strrchr(path, '/');
    for (size_t i = 0; slash && i < COUNT_OF(WAYS); i++) {
        snprintf(slash, PATH_MAX - (size_t)(slash - path), "%s", WAYS[i]);
        if (access(path, X_OK) == 0)
            return true;
    }
    return false;
}

struct namer {
    char *path;
    int input, output;
};

/* With no variables, libdw asks no server. */
__attribute__((no_sanitize("address", "thread"))) static int become_namer(void *argument)
{
    const struct namer *namer = argument;
    dup2(namer->input, STDIN_FILENO);
    dup2(namer->output, STDOUT_FILENO);
    dup2(open("/dev/null", O_WRONLY), STDERR_FILENO);
    return execve(namer->path, (char *[]){namer->path, NULL}, (char *[]){NULL});
}

/* posix_spawn()'s file actions allocate, and fork() copies the page tables of a huge process.
 * Sanitizers stand in for vfork() and clone(), and fail on a handler's stack. */
int plain_clone(int (*run)(void *), void *stack, int flags, void *argument, ...) __asm__("__clone");

static pid_t start_namer(struct namer namer)
{
    _Alignas(16) char stack[16 << 10];
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pid_t process =
        plain_clone(become_namer, stack + sizeof stack, CLONE_VM | CLONE_VFORK | SIGCHLD, &namer);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return process;
}

int stack_name(const char *traces, size_t length)
{
    char path[PATH_MAX];
    if (!find_namer(path))
        return -1;
    int input = scratch_file();
    int output = scratch_file();
    bool is_ready = output >= 0 && pwrite(input, traces, length, 0) == (ssize_t)length &&
                    pwrite(input, "\n", 1, (off_t)length) == 1;
    pid_t process = is_ready ? start_namer((struct namer){path, input, output}) : -1;
    if (process > 0)
        TEMP_FAILURE_RETRY(waitpid(process, NULL, 0));
    close(input);
    lseek(output, 0, SEEK_SET);
    return output;
}

void text_make_harmless(char *text)
{
    for (; *text; text++)
        if (((unsigned char)*text < ' ' && *text != '\n') || *text == '\x7f')
            *text = '?';
}

void stack_describe_bare(struct trace_text *text, const char *trace, const char *indent)
{
    size_t start = text->length;
    for (const char *end; (end = strchr(trace, '\n')); trace = end + 1) {
        const char *slash = memrchr(trace, '/', (size_t)(end - trace));
        if (*trace == '0' && slash)
            trace_add(text, "%s%.*s+%.*s\n", indent, (int)(end - slash - 1), slash + 1,
                      (int)strcspn(trace, " "), trace);
        else if (*trace == '=' || *trace == ' ')
            trace_add(text, "%s%.*s\n", indent, (int)(end - trace - 1), trace + 1);
    }
    text_make_harmless(text->bytes + start);
}

void stack_describe(struct trace_text *text, const char *trace, const char *indent)
{
    char names[sizeof text->bytes];
    int file = *trace ? stack_name(trace, strlen(trace)) : -1;
    names[larger(read(file, names, sizeof names - 1), 0)] = '\0';
    close(file);
    text_make_harmless(names);
    if (!strchr(names, '\n'))
        stack_describe_bare(text, trace, indent);
    for (const char *line = names, *end; (end = strchr(line, '\n')) && end > line; line = end + 1)
        trace_add(text, "%s%.*s\n", indent, (int)(end - line), line);
}

/* A tracer is told even of a signal that is ignored. */
void stack_show_to_debugger(void)
{
    sigset_t trap;
    sigemptyset(&trap);
    sigaddset(&trap, SIGTRAP);
    signal(SIGTRAP, SIG_IGN);
    pthread_sigmask(SIG_UNBLOCK, &trap, NULL);
    raise(SIGTRAP);
}
