/* Gets what a rank prints out of its buffer, so that it is not lost when the rank is ended. */
#pragma once

/* What a write that ends in mid-line means. */
enum printing {
    PRINTS_BLOCKS, /* a buffer was full; also assumed of programs that have not said */
    PRINTS_PIECES, /* nothing: there is no buffer, and the rest is about to follow */
    PRINTS_LINES,  /* the program flushed it, and wants it shown in this place */
};

/* Has standard output written line by line, unless the program has chosen a buffer. */
void printing_by_lines(void);

enum printing printing_style(void);

/* Flushes every file of C's and Fortran's, and C++'s cout. */
void printing_flush_all(void);

/* For a signal's handler, just before the process ends: writes what standard output still holds. */
void printing_rescue(void);
