/* Stacks. A thread takes its own trace, which means the same in any process of the host. The
 * program lib/weft/weft-stack then names its frames, so that libdw is never loaded into a rank.
 *
 * A trace has a line for each frame, innermost first:
 *   0xOFFSET PATH   an address in a file
 *   =TEXT           a remark
 *     File ...      a frame of Python's, as it writes them
 *
 * All of these may be called from a signal's handler, and when memory has run out. */
#pragma once

#include "base/compiler.h"

/* Declares a symbol of another language's runtime, which is null in programs without it. */
#define IF_LOADED __attribute__((weak, visibility("default")))

enum { STACK_DEPTH = 64, STACK_NAMING_SECONDS = 20 };

/* All zeroes is an empty one. What does not fit is left out. */
struct trace_text {
    size_t length;
    char bytes[16 << 10];
};

PRINTF_LIKE(2, 3) void trace_add(struct trace_text *trace, const char *format, ...);

/* Adds the line for an instruction. */
void trace_add_address(struct trace_text *trace, uintptr_t address);

/* Adds the frames from the program's call of this library on; or from where a signal came. */
void trace_add_callers(struct trace_text *trace);
void trace_add_interrupted(struct trace_text *trace);

bool address_is_in_library(uintptr_t address);

/* Names the frames of traces with an empty line between them. Returns a file to read the result
 * from and to close, in which an empty line ends each trace that could be named; or -1. */
int stack_name(const char *traces, size_t length);

/* Adds a line to `text` for each frame of `trace`: its name, or else its file and offset. */
void stack_describe(struct trace_text *text, const char *trace, const char *indent);
void stack_describe_bare(struct trace_text *text, const char *trace, const char *indent);

/* Names and paths are the user's, and must not steer a terminal. Newlines stay. */
void text_make_harmless(char *text);

/* Stops here if a debugger is attached. */
void stack_show_to_debugger(void);
