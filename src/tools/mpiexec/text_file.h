/* The files that users write for mpiexec, as any editor saves them. */
#pragma once

#include "base/digits.h"

#define BLANKS " \t\v\f"

enum { TEXT_FILE_LIMIT = 16 << 20 };

/* Takes a line that it may change, with no line ending. Fails with an explanation. */
typedef int line_reader(char *line, void *context);

/* Gives each line to `take`, and puts `source` and the line's number before its explanation. */
int text_each_line(const char *text, size_t length, const char *source, line_reader *take,
                   void *context);

/* The same for a file. `kind` is what messages call it, such as "host file". */
int text_file_each_line(const char *path, const char *kind, line_reader *take, void *context);

/* Whether all of `text` is a number within these bounds. */
bool text_is_number(const char *text, int least, int most, int *number);

/* Whether one of `names`, which have | between them, is the first `length` bytes of `text`. */
bool text_is_among(const char *names, const char *text, size_t length,
                   int (*compare)(const char *, const char *, size_t));

/* The same for all of `word`, in any letter case. */
bool word_is(const char *word, const char *names);

/* Takes out the blanks around each of `signs`, so that "slots = 2" is one word. */
void text_close_up(char *text, const char *signs);
