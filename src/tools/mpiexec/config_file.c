#include "tools/mpiexec/config_file.h"

#include "base/report.h"
#include "tools/mpiexec/text_file.h"

#include <string.h>

enum { WORD_LIMIT = 1 << 20 };

static bool ends_here(const char *text)
{
    text += strspn(text, BLANKS);
    return !*text || *text == '#';
}

static bool continues(const char *text)
{
    return *text == '\\' && ends_here(text + 1);
}

static void end_line(struct words *words)
{
    if (words->count && strcmp(words->items[words->count - 1], END_OF_LINE) != 0)
        words_add(words, END_OF_LINE);
}

static int parse_line(char *line, void *context)
{
    struct words *words = context;
    if (ends_here(line) && strchr(line, '#')) /* also between continued lines */
        return MPI_SUCCESS;
    while (line += strspn(line, BLANKS), !ends_here(line) && !continues(line)) {
        char *word = line;
        int length = 0;
        char quote = '\0';
        for (; *line && (quote || !(strchr(BLANKS, *line) || continues(line))); line++) {
            if (quote ? *line == quote : *line == '"' || *line == '\'')
                quote = quote ? '\0' : *line;
            else
                word[length++] = *line;
        }
        if (quote)
            return FAIL(MPI_ERR_ARG, "a %c is not closed", quote);
        if (words->count >= WORD_LIMIT)
            return FAIL(MPI_ERR_ARG, "the file passes the limit of %d words", WORD_LIMIT);
        words_add(words, "%.*s", length, word);
    }
    if (!continues(line))
        end_line(words);
    return MPI_SUCCESS;
}

static int finish(int error, struct words *words, const char *source)
{
    end_line(words);
    return error || words->count ? error : FAIL(MPI_ERR_ARG, "%s names no program", source);
}

int config_parse(struct words *words, const char *text, size_t length, const char *source)
{
    return finish(text_each_line(text, length, source, parse_line, words), words, source);
}

int config_read_file(struct words *words, const char *path)
{
    return finish(text_file_each_line(path, "config file", parse_line, words), words, path);
}
