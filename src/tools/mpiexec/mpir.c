#include "tools/mpiexec/mpir.h"

#include "job/wire.h"
#include "tools/mpiexec/server.h"

#include <limits.h>
#include <stdio.h>
#include <unistd.h>

/* The interface fixes these names, and a debugger reads the types from this file's DWARF. */
typedef struct {
    char *host_name;
    char *executable_name;
    int pid;
} MPIR_PROCDESC;

enum { MPIR_DEBUG_SPAWNED = 1 };

#define FOR_DEBUGGER __attribute__((used, visibility("default")))
FOR_DEBUGGER MPIR_PROCDESC *volatile MPIR_proctable;
FOR_DEBUGGER volatile int MPIR_proctable_size;
FOR_DEBUGGER volatile int MPIR_being_debugged;
FOR_DEBUGGER volatile int MPIR_debug_state;
/* That these exist says: mpiexec is no rank, and it releases the ranks itself. */
FOR_DEBUGGER int MPIR_i_am_starter, MPIR_partial_attach_ok;

FOR_DEBUGGER void MPIR_Breakpoint(void);

NEVER_INLINE void MPIR_Breakpoint(void)
{
    __asm__ volatile("" : : : "memory");
}

bool mpir_holds_ranks(void)
{
    return MPIR_being_debugged;
}

/* "PID PATH" and a zero for each rank, and then one more zero. */
void mpir_send_table(int socket)
{
    struct byte_queue table = {0};
    for (int i = 0; i < worlds[0]->size; i++) {
        const struct rank *rank = &worlds[0]->ranks[i];
        pid_t process = server_process_of(rank) ? server_process_of(rank) : rank->process;
        char link[sizeof "/proc/2147483647/exe"];
        snprintf(link, sizeof link, "/proc/%d/exe", (int)process);
        char entry[PATH_MAX];
        int length = snprintf(entry, sizeof entry, "%d ", (int)process);
        length += (int)larger(readlink(link, entry + length, sizeof entry - (size_t)length), 0);
        byte_queue_append(&table, entry, (size_t)length);
        byte_queue_append(&table, "", 1);
    }
    byte_queue_append(&table, "", 1);
    wire_send(socket, table.memory, table.length);
    free(table.memory);
}

static void show_table(char *table)
{
    static char host[HOST_NAME_MAX + 1];
    gethostname(host, sizeof host - 1);
    int count = 0;
    for (const char *entry = table; *entry; entry += strlen(entry) + 1)
        count++;
    MPIR_PROCDESC *process = MPIR_proctable = calloc((size_t)count + 1, sizeof *process);
    if (!process)
        return;
    for (char *entry = table; *entry; entry += strlen(entry) + 1)
        *process++ = (MPIR_PROCDESC){host, strchr(entry, ' ') + 1, (int)strtol(entry, NULL, 10)};
    MPIR_proctable_size = count;
    MPIR_debug_state = MPIR_DEBUG_SPAWNED;
    MPIR_Breakpoint();
}

/* With no memory for the table, the job goes on without it. */
bool mpir_take_table(int socket)
{
    static char *table;
    static size_t length;
    static bool is_lost;
    static char last[2] = {1, 1};
    char bytes[4096];
    for (ssize_t count; (count = read(socket, bytes, sizeof bytes)) > 0; length += (size_t)count) {
        last[0] = (char)(count > 1 ? bytes[count - 2] : last[1]);
        last[1] = bytes[count - 1];
        char *longer = is_lost ? NULL : realloc(table, length + (size_t)count);
        is_lost = !longer;
        if (longer)
            memcpy((table = longer) + length, bytes, (size_t)count);
    }
    if (last[0] || last[1])
        return false;
    if (table && !is_lost)
        show_table(table);
    return true;
}
