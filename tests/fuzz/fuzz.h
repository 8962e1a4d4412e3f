/* What the fuzzers share. Each is linked with libFuzzer by `make fuzz`, and else with replay.c. */
#pragma once

#include "base/allocate.h"
#include "base/report.h"
#include "transport/network/bytes.h"

#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);

#define REQUIRE(condition) ((condition) ? (void)0 : give_up(#condition, __FILE__, __LINE__))

static inline _Noreturn void give_up(const char *condition, const char *file, int line)
{
    dprintf(STDERR_FILENO, "%s:%d: %s is false\n", file, line, condition);
    abort();
}

/* The bytes with a zero after them, to be freed. */
static inline char *text_of(const uint8_t *bytes, size_t length)
{
    return memcpy(allocate(length + 1, 1), bytes, length);
}

/* What a reader has left, up to `most` bytes. */
static inline struct reader take(struct reader *reader, size_t most)
{
    struct reader taken = {reader->next, smaller(most, reader->left), false};
    reader->next += taken.left;
    reader->left -= taken.left;
    return taken;
}

static inline void silence_reports(void)
{
    static FILE *nowhere;
    stderr = nowhere = nowhere ? nowhere : fopen("/dev/null", "we");
}

static jmp_buf after_the_end;

static inline void leap_past_the_end(int status)
{
    longjmp(after_the_end, status);
}

/* Runs `step`, and says whether it ended the job with a message. */
static inline bool ends_the_job(void (*step)(void))
{
    silence_reports();
    report_identify(0, leap_past_the_end);
    bool ended = true;
    if (!setjmp(after_the_end)) {
        step();
        ended = false;
    }
    report_identify(0, NULL);
    return ended;
}
