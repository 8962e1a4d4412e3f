#include "job/printing.h"

#include "base/stack.h"

#include <errno.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <unistd.h>

IF_LOADED void python_start(void) __asm__("Py_Initialize");
IF_LOADED void julia_start(void) __asm__("jl_init");
IF_LOADED void flush_fortran_unit(const int *unit) __asm__("_gfortran_flush_i4");
IF_LOADED bool sync_with_stdio(bool wanted) __asm__("_ZNSt8ios_base15sync_with_stdioEb");
IF_LOADED void *flush_stream(void *stream) __asm__("_ZNSo5flushEv");
IF_LOADED extern char cout __asm__("_ZSt4cout");

/* Asking for true changes nothing. */
static bool cout_has_buffer(void)
{
    return sync_with_stdio && !sync_with_stdio(true);
}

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
    if (python_start || julia_start || __fbufsize(stdout) == 1)
        return PRINTS_PIECES;
    return __flbf(stdout) && !cout_has_buffer() ? PRINTS_LINES : PRINTS_BLOCKS;
}

void printing_flush_all(void)
{
    if (cout_has_buffer() && &cout && flush_stream)
        flush_stream(&cout);
    fflush(NULL);
    if (flush_fortran_unit)
        flush_fortran_unit(NULL);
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
