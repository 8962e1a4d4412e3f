#include "job/printing.h"

#include "base/compiler.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <unistd.h>

void printing_by_lines(void)
{
    static char buffer[BUFSIZ];
    static bool is_done;
    size_t size = __fbufsize(stdout);
    if (!is_done && size != 1 && size <= sizeof buffer && !__flbf(stdout))
        setvbuf(stdout, buffer, _IOLBF, sizeof buffer);
    is_done = true;
}

/* Before main(), lines before MPI_Init are covered too, and the program has the last word. */
__attribute__((constructor)) static void print_by_lines_in_a_rank(void)
{
    if (getenv("WEFT_JOB_SOCKET"))
        printing_by_lines();
}

enum printing printing_style(void)
{
    /* std::ios_base::sync_with_stdio(true) changes nothing, and tells whether cout has a buffer. */
    bool (*cout_uses_stdio)(bool) = dlsym(RTLD_DEFAULT, "_ZNSt8ios_base15sync_with_stdioEb");
    bool is_interpreter = dlsym(RTLD_DEFAULT, "Py_Initialize") || dlsym(RTLD_DEFAULT, "jl_init");
    dlerror();
    if (is_interpreter || __fbufsize(stdout) == 1)
        return PRINTS_PIECES;
    return __flbf(stdout) && (!cout_uses_stdio || cout_uses_stdio(true)) ? PRINTS_LINES
                                                                         : PRINTS_BLOCKS;
}

/* Not fflush(), which is unsafe here. Bytes that may be on their way out must not go twice: those
 * of a locked stream, and those that putc() would be writing without the lock. */
void printing_rescue(void)
{
    const char *text = stdout->_IO_write_base;
    const char *end = stdout->_IO_write_ptr;
    const int *lock = (const int *)stdout->_lock;
    if (text >= end || stdout->_mode > 0 || (lock && *lock) || end == stdout->_IO_buf_end ||
        (__flbf(stdout) && end[-1] == '\n'))
        return;
    for (ssize_t count = 0; text < end && count >= 0; text += count)
        count = TEMP_FAILURE_RETRY(write(fileno(stdout), text, (size_t)(end - text)));
}
