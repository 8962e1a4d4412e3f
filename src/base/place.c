#include "base/place.h"

#include "base/allocate.h"
#include "base/stack.h"

#include <ctype.h>
#include <dlfcn.h>
#include <execinfo.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_FRAMES = 32 };

static bool is_own(const void *address)
{
    return address_is_in_library((uintptr_t)address);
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
    /* Any alias of the entry point may be found: PMPI_Send, mpi_send_, pmpir_send_f08ts_. */
    const char *name = dladdr(place->entry, &symbol) && symbol.dli_sname
                           ? strcasestr(symbol.dli_sname, "mpi")
                           : NULL;
    if (!name || !strchr(name, '_'))
        return duplicate_text("an MPI call");
    char *call = text_format("MPI%s", strchr(name, '_'));
    size_t length = strlen(call);
    for (size_t i = 0; i < length; i++)
        call[i] = (char)(i < sizeof "MPI_" ? toupper(call[i]) : tolower(call[i]));
    while (call[length - 1] == '_')
        call[--length] = '\0';
    char *suffix = strstr(call, "_f08") ?: strstr(call, "_fts");
    if (suffix)
        *suffix = '\0';
    return call;
}

char *place_export(const struct place *place)
{
    struct trace_text *trace = allocate(1, sizeof *trace);
    /* A return address may be on the line after its call. */
    for (int i = 0; i < PLACE_DEPTH && place->callers[i]; i++)
        trace_add_address(trace, (uintptr_t)place->callers[i] - 1);
    char *lines = duplicate_text(trace->bytes);
    free(trace);
    return lines;
}

char *place_among(const char *frames)
{
    const char *at = strstr(frames, " at ");
    const char *place = at ? at + strlen(" at ") : frames;
    return text_format("%.*s", (int)strcspn(place, "\n"), place);
}

char *place_resolve(const char *exported)
{
    struct trace_text *frames = allocate(1, sizeof *frames);
    stack_describe(frames, exported, "");
    char *place = place_among(frames->bytes);
    free(frames);
    return place;
}
