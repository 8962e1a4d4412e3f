/* Config files. The words of one that is accepted are the same when written out in quotes. */
#include "fuzz.h"
#include "tools/mpiexec/config_file.h"

static void check_rewritten(const struct words *words)
{
    char *text = NULL;
    size_t length = 0;
    FILE *file = open_memstream(&text, &length);
    for (char **word = words->items; *word; word++) {
        if (strcmp(*word, END_OF_LINE) == 0) {
            fputs(" # and so on\r\n", file);
            continue;
        }
        fputs(" \\\n'", file);
        for (const char *letter = *word; *letter; letter++)
            fprintf(file, *letter == '\'' ? "'\"%c\"'" : *letter & 0x80 ? "%c''" : "%c", *letter);
        fputc('\'', file);
    }
    fclose(file);
    struct words again = {0};
    REQUIRE(!config_parse(&again, text, length, "again") && again.count == words->count);
    for (int i = 0; i < again.count; i++)
        REQUIRE(strcmp(again.items[i], words->items[i]) == 0);
    words_free(&again);
    free(text);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    struct words words = {0};
    if (config_parse(&words, (const char *)bytes, length, "config")) {
        REQUIRE(strncmp(failure_take_explanation(), "config", strlen("config")) == 0);
    } else {
        REQUIRE(words.count > 1 && strcmp(words_last(&words), END_OF_LINE) == 0);
        check_rewritten(&words);
    }
    words_free(&words);
    return 0;
}
