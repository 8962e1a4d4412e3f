#include "tools/stack/attach.h"

#include "base/stack.h"
#include "tools/stack/names.h"

#include <elfutils/libdwfl.h>
#include <inttypes.h>
#include <poll.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

enum { PATIENCE_MILLISECONDS = 500 }; /* a process in the kernel's deep sleep does not stop */

static pid_t traced;
static int frame_count;

static int find_file(Dwfl_Module *module, void **data, const char *path, Dwarf_Addr base,
                     char **name, Elf **image)
{
    int file = *path == '/' ? open_as(traced, path) : -1;
    return file < 0 ? dwfl_linux_proc_find_elf(module, data, path, base, name, image) : file;
}

static int write_frame(Dwfl_Frame *frame, void *out)
{
    Dwarf_Addr address = 0;
    Dwarf_Addr bias = 0;
    bool is_exact = false;
    if (!dwfl_frame_pc(frame, &address, &is_exact))
        return DWARF_CB_ABORT;
    address -= !is_exact;
    Dwfl_Module *module = dwfl_addrmodule(dwfl_thread_dwfl(dwfl_frame_thread(frame)), address);
    const char *path = dwfl_module_info(module, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
    if (path && *path == '/' && dwfl_module_getelf(module, &bias))
        fprintf(out, "%#" PRIx64 " %s\n", address - bias, path);
    return ++frame_count < STACK_DEPTH ? DWARF_CB_OK : DWARF_CB_ABORT;
}

/* Not libdw's own way, whose SIGSTOP would stay behind if this process were killed. */
static bool stop(pid_t process, int *status)
{
    if (ptrace(PTRACE_SEIZE, process, NULL, NULL) || ptrace(PTRACE_INTERRUPT, process, NULL, NULL))
        return false;
    for (int i = 0; i < PATIENCE_MILLISECONDS; i++) {
        if (waitpid(process, status, __WALL | WNOHANG) == process)
            return WIFSTOPPED(*status);
        poll(NULL, 0, 1);
    }
    return false;
}

void attach_write_trace(FILE *out, pid_t process)
{
    static const Dwfl_Callbacks CALLBACKS = {.find_elf = find_file,
                                             .find_debuginfo = dwfl_standard_find_debuginfo};
    traced = process;
    frame_count = 0;
    int status = 0;
    Dwfl *session = dwfl_begin(&CALLBACKS);
    if (session && dwfl_linux_proc_report(session, process) == 0 &&
        dwfl_report_end(session, NULL, NULL) == 0 && stop(process, &status)) {
        if (dwfl_linux_proc_attach(session, process, true) == 0)
            dwfl_getthread_frames(session, process, write_frame, out);
        /* It may have stopped for a signal instead, which it must still get. */
        long signal = status >> 16 ? 0 : WSTOPSIG(status);
        ptrace(PTRACE_DETACH, process, NULL, signal);
    }
    dwfl_end(session);
}
