/* Messages to the user. Each names the cause and, where there is one, the remedy. */
#pragma once

#include "base/compiler.h"
#include "standard.h"

/* Keeps the explanation for this thread's next raised error. */
COLD PRINTF_LIKE(1, 2) void failure_explain(const char *format, ...);

/* Every core function fails with `return FAIL(MPI_ERR_RANK, "dest is %d, but ...", dest);`. */
#define FAIL(error_class, ...) (failure_explain(__VA_ARGS__), (error_class))

/* This thread's latest explanation, or "". Taking it clears it; the text lasts until the next. */
const char *failure_take_explanation(void);

/* A thread's texts are on the heap from its first failure: the loader has little thread-local room
 * for a library that is loaded late. */
struct failure_texts {
    char explanation[320];
    char raised[MPI_MAX_ERROR_STRING];
};

struct failure_texts *failure_texts(void);

/* Frees the calling thread's, when the process ends. */
void failure_texts_close(void);

/* "WHAT: errno's text. REMEDY", which lasts until the next call. */
const char *explain_errno(const char *what, const char *remedy);

/* One line on standard error, after "weft: rank N: ". */
COLD PRINTF_LIKE(1, 2) void report_warning(const char *format, ...);

/* The same, and then ends the job. For faults that no caller could mend. */
COLD PRINTF_LIKE(1, 2) _Noreturn void report_fatal(const char *format, ...);

/* The same for a fault that another process's death would explain. It is told only if the
 * launcher finds no other cause. */
COLD PRINTF_LIKE(1, 2) _Noreturn void report_lost_peer(const char *format, ...);

/* Fatal if errno says that the kernel is short of memory, which would else be blamed on a peer. */
void report_if_short(const char *what);

/* Tells reports which rank this is and how to end its job. `end_job` does not return. */
void report_identify(int rank, void (*end_job)(int status));
bool report_is_identified(void);

/* The same for report_lost_peer(). */
void report_losses_to(void (*lose_peer)(const char *text));
