#include "base/settings.h"

#include "base/report.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define DEFAULT(name, value, ...) .name = (value),
#define NUMBER_ROW(name, value, least, most, help) \
    {#name, SETTING_NUMBER, offsetof(struct settings, name), least, most, NULL, help},
#define CHOICE_ROW(name, value, choices, help) \
    {#name, SETTING_CHOICE, offsetof(struct settings, name), 0, 0, choices, help},
#define TEXT_ROW(name, value, help) \
    {#name, SETTING_TEXT, offsetof(struct settings, name), 0, 0, NULL, help},

enum { NAME_BYTES = 64 };
static const char UNITS[] = "KMG";

struct settings settings = {SETTINGS(DEFAULT, DEFAULT, DEFAULT)};
const struct settings setting_defaults = {SETTINGS(DEFAULT, DEFAULT, DEFAULT)};
const struct setting setting_table[] = {SETTINGS(NUMBER_ROW, CHOICE_ROW, TEXT_ROW)};
const size_t setting_count = COUNT_OF(setting_table);

void setting_variable(const struct setting *setting, char *text, size_t capacity)
{
    snprintf(text, capacity, "WEFT_%s", setting->name);
    for (; *text; text++)
        *text = (char)toupper((unsigned char)*text);
}

/* The word at `position`, which ends at '|' or the end of the text; NULL past the last. */
static const char *choice_at(const char *choices, int64_t position)
{
    for (; choices && position > 0; position--) {
        choices = strchr(choices, '|');
        choices = choices ? choices + 1 : NULL;
    }
    return choices;
}

static bool is_blank(const char *text)
{
    return text[strspn(text, " \t\r\n")] == '\0';
}

static bool parse_choice(const char *choices, const char *text, int64_t *value)
{
    text += strspn(text, " \t");
    const char *word = NULL;
    for (*value = 0; (word = choice_at(choices, *value)); ++*value) {
        size_t length = strcspn(word, "|");
        if (strncasecmp(word, text, length) == 0 && is_blank(text + length))
            return true;
    }
    /* Scripts write switches as digits too. */
    *value = *text - '0';
    return strncmp(choices, "off|on", strlen("off|on")) == 0 && (*text == '0' || *text == '1') &&
           is_blank(text + 1);
}

static bool parse_number(const char *text, int64_t *value)
{
    char *end = NULL;
    errno = 0;
    *value = strtoll(text, &end, 10);
    if (errno || end == text)
        return false;
    const char *unit = *end ? strchr(UNITS, toupper((unsigned char)*end)) : NULL;
    if (unit && __builtin_mul_overflow(*value, KIB << (10 * (unit - UNITS)), value))
        return false;
    return is_blank(unit ? end + 1 : end);
}

static void format_number(int64_t value, char *text, size_t capacity)
{
    int unit = -1;
    for (; value && value % KIB == 0 && UNITS[unit + 1]; unit++)
        value /= KIB;
    snprintf(text, capacity, "%" PRId64 "%.*s", value, unit >= 0, UNITS + larger(unit, 0));
}

int setting_assign(const struct setting *setting, const char *text)
{
    void *field = (char *)&settings + setting->offset;
    if (setting->type == SETTING_TEXT) {
        *(const char **)field = text;
        return MPI_SUCCESS;
    }
    int64_t value = 0;
    char variable[NAME_BYTES];
    setting_variable(setting, variable, sizeof variable);
    if (setting->type == SETTING_CHOICE) {
        if (!parse_choice(setting->choices, text, &value))
            return FAIL(MPI_ERR_ARG, "%s is \"%.80s\"; set it to one of %s", variable, text,
                        setting->choices);
    } else if (!parse_number(text, &value) || value < setting->least || value > setting->most) {
        char least[NAME_BYTES];
        char most[NAME_BYTES];
        format_number(setting->least, least, sizeof least);
        format_number(setting->most, most, sizeof most);
        return FAIL(MPI_ERR_ARG, "%s is \"%.80s\"; set it to a whole number from %s to %s",
                    variable, text, least, most);
    }
    *(int64_t *)field = value;
    return MPI_SUCCESS;
}

void setting_format(const struct setting *setting, const struct settings *values, char *text,
                    size_t capacity)
{
    const void *field = (const char *)values + setting->offset;
    if (setting->type == SETTING_TEXT) {
        snprintf(text, capacity, "%s", *(const char *const *)field);
    } else if (setting->type == SETTING_NUMBER) {
        format_number(*(const int64_t *)field, text, capacity);
    } else {
        const char *word = choice_at(setting->choices, *(const int64_t *)field);
        snprintf(text, capacity, "%.*s", (int)strcspn(word, "|"), word);
    }
}

int settings_load(void)
{
    static bool loaded;
    for (size_t i = 0; !loaded && i < setting_count; i++) {
        char variable[NAME_BYTES];
        setting_variable(&setting_table[i], variable, sizeof variable);
        const char *text = getenv(variable);
        int error = text && !is_blank(text) ? setting_assign(&setting_table[i], text) : MPI_SUCCESS;
        if (error)
            return error;
    }
    loaded = true;
    return MPI_SUCCESS;
}

/* Insertions, deletions and replacements between two names, whatever their letter case. */
static int edit_distance(const char *typed, const char *name)
{
    int row[NAME_BYTES];
    int length = (int)strlen(name);
    for (int j = 0; j < NAME_BYTES; j++)
        row[j] = j;
    for (; *typed; typed++) {
        int diagonal = row[0]++;
        for (int j = 1; j <= length; j++) {
            int replaced = diagonal + (toupper((unsigned char)*typed) != name[j - 1]);
            diagonal = row[j];
            row[j] = (int)smaller(replaced, smaller(row[j], row[j - 1]) + 1);
        }
    }
    return row[length];
}

static void warn_if_unknown(const char *typed)
{
    char nearest[NAME_BYTES] = "";
    for (size_t i = 0; i < setting_count; i++) {
        char variable[NAME_BYTES];
        setting_variable(&setting_table[i], variable, sizeof variable);
        if (i == 0 || edit_distance(typed, variable) < edit_distance(typed, nearest))
            memcpy(nearest, variable, sizeof nearest);
    }
    if (strcmp(typed, nearest) != 0)
        report_warning("%s is not a setting and is ignored. Did you mean %s? weft-info lists them",
                       typed, nearest);
}

void settings_warn_of_unknown(void)
{
    for (char **entry = environ; entry && *entry; entry++) {
        if (strncasecmp(*entry, "WEFT_", strlen("WEFT_")) != 0 ||
            strncmp(*entry, "WEFT_JOB_", strlen("WEFT_JOB_")) == 0)
            continue;
        char typed[NAME_BYTES];
        snprintf(typed, sizeof typed, "%.*s", (int)strcspn(*entry, "="), *entry);
        warn_if_unknown(typed);
    }
}
