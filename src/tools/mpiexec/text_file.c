#include "tools/mpiexec/text_file.h"

#include "base/allocate.h"
#include "base/report.h"

#include <ctype.h>
#include <iconv.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* PowerShell and Notepad's "Unicode" write UTF-16. The result ends in a zero; NULL if it is bad. */
static char *as_utf8(const char *text, size_t *length)
{
    size_t room = 2 * *length;
    char *result = allocate(room + 1, 1);
    if (*length < 2 || (memcmp(text, "\xff\xfe", 2) != 0 && memcmp(text, "\xfe\xff", 2) != 0))
        return memcpy(result, text, *length);
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    char *end = result;
    if (converter != (iconv_t)-1) { /* NOLINT(performance-no-int-to-ptr): POSIX says so */
        iconv(converter, (char **)&text, length, &end, &room);
        iconv_close(converter);
    }
    if (*length) {
        free(result);
        return NULL;
    }
    *length = (size_t)(end - result);
    return result;
}

/* Byte order marks, which joined files have on any line, no-break spaces and DOS's end of file. */
static void blank_out_invisibles(char *line)
{
    static const char *const INVISIBLES[] = {"\xef\xbb\xbf", "\xc2\xa0", "\x1a"};
    for (; *line; line++)
        for (size_t i = 0; i < COUNT_OF(INVISIBLES); i++)
            if (*line == *INVISIBLES[i] && !strncmp(line, INVISIBLES[i], strlen(INVISIBLES[i])))
                memset(line, ' ', strlen(INVISIBLES[i]));
}

int text_each_line(const char *text, size_t length, const char *source, line_reader *take,
                   void *context)
{
    char *copy = as_utf8(text, &length);
    if (!copy || strlen(copy) != length) {
        free(copy);
        return FAIL(MPI_ERR_ARG, "%s is not text, or is UTF-16 with no mark; save it as UTF-8",
                    source);
    }
    int error = MPI_SUCCESS;
    int number = 0;
    for (char *line = copy; line < copy + length && !error; number++) {
        size_t size = strcspn(line, "\r\n");
        char *next = line + size + (strncmp(line + size, "\r\n", 2) == 0 ? 2 : 1);
        line[size] = '\0';
        blank_out_invisibles(line);
        error = take(line, context);
        line = next;
    }
    free(copy);
    if (error && *source == '-')
        return FAIL(error, "%s: %s", source, failure_take_explanation());
    return error ? FAIL(error, "%s, line %d: %s", source, number, failure_take_explanation())
                 : MPI_SUCCESS;
}

int text_file_each_line(const char *path, const char *kind, line_reader *take, void *context)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return FAIL(MPI_ERR_ARG, "cannot read the %s %s: %m", kind, path);
    char *text = allocate_bytes(TEXT_FILE_LIMIT + 1);
    size_t length = fread(text, 1, TEXT_FILE_LIMIT + 1, file);
    int error = MPI_SUCCESS;
    if (ferror(file))
        error = FAIL(MPI_ERR_ARG, "cannot read the %s %s: %m", kind, path);
    else if (length > TEXT_FILE_LIMIT)
        error = FAIL(MPI_ERR_ARG, "the %s %s passes the limit of %d MiB", kind, path,
                     TEXT_FILE_LIMIT >> 20);
    else
        error = text_each_line(text, length, path, take, context);
    free(text);
    fclose(file);
    return error;
}

bool text_is_number(const char *text, int least, int most, int *number)
{
    return text && text_take_number(&text, most, number) && !*text && *number >= least;
}

bool text_is_among(const char *names, const char *text, size_t length,
                   int (*compare)(const char *, const char *, size_t))
{
    for (;; names++) {
        size_t size = strcspn(names, "|");
        if (size == length && compare(names, text, length) == 0)
            return true;
        names += size;
        if (!*names)
            return false;
    }
}

bool word_is(const char *word, const char *names)
{
    return word && text_is_among(names, word, strlen(word), strncasecmp);
}

void text_close_up(char *text, const char *signs)
{
    char *kept = text;
    for (const char *letter = text; *letter;) {
        size_t blanks = strspn(letter, BLANKS);
        if (!blanks) {
            *kept++ = *letter++;
            continue;
        }
        letter += blanks;
        if (*letter && !strchr(signs, *letter) && kept > text && !strchr(signs, kept[-1]))
            *kept++ = ' ';
    }
    *kept = '\0';
}
