#include "base/report.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

enum { EXPLANATION_BYTES = 320, REPORT_BYTES = 2048 };

static _Thread_local char explanation[EXPLANATION_BYTES];
static _Thread_local bool explained;
static int own_rank = -1;
static void (*end_own_job)(int status);

void failure_explain(const char *format, ...)
{
    /* An argument may be the previous explanation. */
    char text[EXPLANATION_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    snprintf(explanation, sizeof explanation, "%s", text);
    explained = true;
}

const char *failure_take_explanation(void)
{
    const char *text = explained ? explanation : "";
    explained = false;
    return text;
}

static PRINTF_LIKE(1, 0) void print_line(const char *format, va_list arguments)
{
    char text[REPORT_BYTES];
    vsnprintf(text, sizeof text, format, arguments);
    if (own_rank < 0)
        fprintf(stderr, "weft: %s\n", text);
    else
        fprintf(stderr, "weft: rank %d: %s\n", own_rank, text);
}

void report_warning(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_line(format, arguments);
    va_end(arguments);
}

void report_fatal(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_line(format, arguments);
    va_end(arguments);
    fflush(stdout);
    if (end_own_job)
        end_own_job(1);
    _exit(1);
}

void report_identify(int rank, void (*end_job)(int status))
{
    own_rank = rank;
    end_own_job = end_job;
}
