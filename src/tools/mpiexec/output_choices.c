#include "tools/mpiexec/output_choices.h"

#include "base/byte_queue.h"
#include "base/report.h"
#include "tools/mpiexec/text_file.h"

struct output_reading {
    struct stream_options *streams;
    struct words *texts;
    bool tag, timestamp, no_copy, no_job;
    const char *folder, *stem;
};

/* A user's name for a file is no pattern. */
static const char *pattern_after(struct output_reading *reading, const char *name,
                                 const char *pattern)
{
    struct byte_queue plain = {0};
    for (; *name; name++)
        byte_queue_append(&plain, *name == '%' ? "%%" : name, *name == '%' ? 2 : 1);
    words_add(reading->texts, "%.*s%s", (int)plain.length, plain.memory, pattern);
    free(plain.memory);
    return words_last(reading->texts);
}

static void cut_qualifiers(struct output_reading *reading, char *text)
{
    for (char *colon; (colon = strrchr(text, ':')) && word_is(colon + 1, "nocopy|nojobid|raw");) {
        reading->no_copy |= word_is(colon + 1, "nocopy");
        reading->no_job |= word_is(colon + 1, "nojobid");
        *colon = '\0';
    }
}

/* Open MPI 5's --output. */
static bool read_directive(struct output_reading *reading, char *value)
{
    cut_qualifiers(reading, value);
    const char *name = strsep(&value, "=");
    if (value && *value && word_is(name, "dir|directory"))
        reading->folder = value;
    else if (value && *value && word_is(name, "file|filename"))
        reading->stem = value;
    else if (word_is(name, "tag|tag-detailed|tag-fullname|rank"))
        reading->tag = true;
    else if (word_is(name, "timestamp"))
        reading->timestamp = true;
    else if (word_is(name, "merge-stderr-to-stdout|merge"))
        reading->streams->merge = true;
    else if (word_is(name, "nocopy"))
        reading->no_copy = true;
    else
        return word_is(name, "raw");
    return true;
}

int output_choices_read(struct stream_options *streams, const struct choices *choices,
                        struct words *texts)
{
    const struct chosen *items = choices->items;
    struct output_reading reading = {streams, texts, .tag = chosen_is_on(&items[CHOICE_TAG]),
                                     .timestamp = chosen_is_on(&items[CHOICE_TIMESTAMP])};
    streams->merge = chosen_is_on(&items[CHOICE_MERGE]);
    if (items[CHOICE_OUTPUT_FOLDER].value) {
        words_add(texts, "%s", items[CHOICE_OUTPUT_FOLDER].value);
        cut_qualifiers(&reading, words_last(texts));
        reading.folder = words_last(texts);
        if (!*reading.folder)
            return chosen_refuse(&items[CHOICE_OUTPUT_FOLDER], "name a folder");
    }
    if (items[CHOICE_OUTPUT].value) {
        words_add(texts, "%s", items[CHOICE_OUTPUT].value);
        for (char *rest = words_last(texts); rest;)
            if (!read_directive(&reading, strsep(&rest, ",")))
                return chosen_refuse(&items[CHOICE_OUTPUT],
                                     "use tag, timestamp, merge-stderr-to-stdout, dir=FOLDER or "
                                     "file=NAME, with commas between");
    }
    for (int i = 0; i < 2; i++) {
        const char *pattern = items[i ? CHOICE_ERROR_FILE : CHOICE_OUTPUT_FILE].value;
        if (pattern)
            streams->files[i] = pattern;
        else if (reading.folder)
            streams->files[i] = pattern_after(&reading, reading.folder,
                                              reading.no_job ? "/rank.%R/%s" : "/%j/rank.%R/%s");
        else if (reading.stem)
            streams->files[i] =
                pattern_after(&reading, reading.stem, i ? ".%j.%R.err" : ".%j.%R.out");
    }
    streams->copy = (reading.folder || reading.stem) && !reading.no_copy;
    const char *prefix = items[CHOICE_PREFIX].value;
    if (prefix || reading.tag || reading.timestamp) {
        words_add(texts, "%s%s", reading.timestamp ? "[%T] " : "",
                  prefix        ? prefix
                  : reading.tag ? "[%w] "
                                : "");
        streams->prefix = words_last(texts);
    }
    return MPI_SUCCESS;
}
