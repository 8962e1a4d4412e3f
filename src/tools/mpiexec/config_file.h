/* The file of -configfile or --app: a command line, with a line for each program. */
#pragma once

#include "base/words.h"

/* The word that follows each line's own. No word of a line can equal it. */
#define END_OF_LINE "\n"

/* These add the words, or fail with an explanation. Quotes keep blanks in a word, # starts a
 * comment, and a backslash at a line's end continues it. */
int config_parse(struct words *words, const char *text, size_t length, const char *source);
int config_read_file(struct words *words, const char *path);
