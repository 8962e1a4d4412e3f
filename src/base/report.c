#include "base/report.h"

#include "base/allocate.h"

#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { REPORT_BYTES = 2048 };

static pthread_once_t texts_once = PTHREAD_ONCE_INIT;
static pthread_key_t texts_key;
static _Thread_local bool explained;
static _Thread_local bool is_ending; /* telling the launcher may fail in the same way */
static int own_rank = -1;
static void (*end_own_job)(int status);
static void (*lose_own_peer)(const char *text);

static void create_texts_key(void)
{
    if (pthread_key_create(&texts_key, free))
        report_fatal("the program has used up the keys for thread-specific data; delete one");
}

static struct failure_texts *existing_texts(void)
{
    pthread_once(&texts_once, create_texts_key);
    return pthread_getspecific(texts_key);
}

struct failure_texts *failure_texts(void)
{
    struct failure_texts *texts = existing_texts();
    if (!texts) {
        texts = allocate(1, sizeof *texts);
        pthread_setspecific(texts_key, texts);
    }
    return texts;
}

void failure_texts_close(void)
{
    free(existing_texts());
    pthread_setspecific(texts_key, NULL);
}

void failure_explain(const char *format, ...)
{
    /* An argument may be the previous explanation. */
    char text[sizeof failure_texts()->explanation];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    memcpy(failure_texts()->explanation, text, strlen(text) + 1);
    explained = true;
}

const char *failure_take_explanation(void)
{
    const char *text = explained ? failure_texts()->explanation : "";
    explained = false;
    return text;
}

const char *explain_errno(const char *what, const char *remedy)
{
    static char reason[200]; /* threads that fail together have the same reason */
    snprintf(reason, sizeof reason, "%s: %m. %s", what, remedy);
    return reason;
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
    if (end_own_job && !is_ending) {
        is_ending = true;
        end_own_job(1);
    }
    _exit(1);
}

void report_lost_peer(const char *format, ...)
{
    char text[REPORT_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (lose_own_peer)
        lose_own_peer(text);
    report_fatal("%s", text);
}

void report_if_short(const char *what)
{
    if (errno == ENOMEM || errno == ENOBUFS)
        report_fatal("%s: %m. Free some of the host's memory", what);
}

void report_identify(int rank, void (*end_job)(int status))
{
    own_rank = rank;
    end_own_job = end_job;
    is_ending = false;
}

bool report_is_identified(void)
{
    return end_own_job;
}

void report_losses_to(void (*lose_peer)(const char *text))
{
    lose_own_peer = lose_peer;
}
