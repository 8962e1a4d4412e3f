#include "job/mapping.h"

#include "base/allocate.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char START[] = "(vector";

struct mapping_parser {
    const char *text;
    int *hosts;
    int placed, size;
};

static bool skip(struct mapping_parser *reader, char letter)
{
    bool found = *reader->text == letter;
    reader->text += found;
    return found;
}

static bool read_number(struct mapping_parser *reader, long least, long *number)
{
    char *end = NULL;
    if (!isdigit((unsigned char)*reader->text))
        return false;
    *number = strtol(reader->text, &end, 10);
    reader->text = end;
    return *number >= least && *number <= INT_MAX / 2;
}

static bool read_block(struct mapping_parser *reader)
{
    long first = 0;
    long hosts = 1;
    long each = 1;
    bool triple = skip(reader, '(');
    if (!read_number(reader, 0, &first) ||
        (triple && !(skip(reader, ',') && read_number(reader, 1, &hosts) && skip(reader, ',') &&
                     read_number(reader, 1, &each) && skip(reader, ')'))))
        return false;
    for (long i = 0; i < hosts * each && reader->placed < reader->size; i++)
        reader->hosts[reader->placed++] = (int)(first + i / each);
    return true;
}

static void repeat(struct mapping_parser *reader, int from, long times)
{
    int length = reader->placed - from;
    for (long i = 0; i < length * times && reader->placed < reader->size; i++, reader->placed++)
        reader->hosts[reader->placed] = reader->hosts[reader->placed - length];
}

static bool read_item(struct mapping_parser *reader)
{
    if (!skip(reader, '['))
        return read_block(reader);
    int from = reader->placed;
    long times = 0;
    do {
        if (!read_block(reader))
            return false;
    } while (skip(reader, ','));
    if (!skip(reader, ']') || !skip(reader, 'x') || !read_number(reader, 1, &times))
        return false;
    repeat(reader, from, times - 1);
    return true;
}

int *mapping_parse(const char *text, int size)
{
    if (strncmp(text, START, strlen(START)) != 0)
        return NULL;
    struct mapping_parser reader = {text + strlen(START), allocate((size_t)size, sizeof(int)), 0,
                                    size};
    bool good = *reader.text == ',';
    while (good && skip(&reader, ','))
        good = read_item(&reader);
    if (!good || !skip(&reader, ')')) {
        free(reader.hosts);
        return NULL;
    }
    repeat(&reader, 0, size);
    return reader.hosts;
}

/* What the longest border leaves, which Knuth, Morris and Pratt find in linear time. */
int mapping_period(const int *hosts, int size)
{
    int *borders = allocate((size_t)size, sizeof *borders);
    int border = 0;
    for (int rank = 1; rank < size; rank++) {
        while (border && hosts[rank] != hosts[border])
            border = borders[border - 1];
        borders[rank] = border += hosts[rank] == hosts[border];
    }
    free(borders);
    return size - border;
}

static int run_length(const int *hosts, int rank, int size)
{
    int end = rank;
    while (end < size && hosts[end] == hosts[rank])
        end++;
    return end - rank;
}

char *mapping_format(const int *hosts, int size)
{
    int period = mapping_period(hosts, size);
    char *text = allocate_bytes(sizeof START + 1);
    size_t length = strlen(memcpy(text, START, sizeof START));
    for (int rank = 0; rank < period;) {
        int first = hosts[rank];
        int each = run_length(hosts, rank, period);
        int count = 0;
        for (; run_length(hosts, rank, period) == each && hosts[rank] == first + count; count++)
            rank += each;
        char block[48];
        size_t more = (size_t)snprintf(block, sizeof block, ",(%d,%d,%d)", first, count, each);
        text = reallocate(text, length + more + 2, 1);
        memcpy(text + length, block, more);
        length += more;
    }
    memcpy(text + length, ")", 2);
    return text;
}
