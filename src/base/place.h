/* Where in the program an MPI call was made. It is read off the stack, so that calls pay nothing
 * until somebody asks. Texts that these return are to be freed. */
#pragma once

enum { PLACE_DEPTH = 6 };

struct place {
    void *entry;                /* in the function that the program called */
    void *callers[PLACE_DEPTH]; /* innermost first, then NULL */
};

/* Takes a few microseconds. */
void place_capture(struct place *place);

/* "MPI_Recv", in any language. */
char *place_call(const struct place *place);

/* The callers as a trace of base/stack.h. */
char *place_export(const struct place *place);

/* "heat.c:42", for the innermost caller with debug information; else "solve in libpetsc.so",
 * "libpetsc.so+0x1a2b" or "". Slow: it runs a program. */
char *place_resolve(const char *exported);

/* The same from what stack_describe() gave. */
char *place_among(const char *frames);
