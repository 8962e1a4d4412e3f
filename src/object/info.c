#include "object/info.h"

#include "base/allocate.h"
#include "base/report.h"
#include "object/name.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct info_entry {
    char *key, *value;
};

struct info info_environment;

__attribute__((constructor)) static void predefine_info(void)
{
    object_predefine(&info_environment.object, OBJECT_INFO, NUMBER_MPI_INFO_ENV);
}

void info_clear(struct info *info)
{
    for (int i = 0; i < info->count; i++) {
        free(info->entries[i].key);
        free(info->entries[i].value);
    }
    free(info->entries);
    info->entries = NULL;
    info->count = info->capacity = 0;
}

static void destroy_info(struct object *object)
{
    info_clear((struct info *)object);
    free(object);
}

struct info *info_new(void)
{
    struct info *info = allocate(1, sizeof *info);
    object_init(&info->object, OBJECT_INFO, destroy_info);
    return info;
}

static struct info_entry *find_entry(const struct info *info, const char *key)
{
    for (int i = 0; i < info->count; i++)
        if (strcmp(info->entries[i].key, key) == 0)
            return &info->entries[i];
    return NULL;
}

static void append_entry(struct info *info, const char *key, const char *value)
{
    if (info->count == info->capacity) {
        info->capacity = 2 * info->capacity + 8;
        info->entries = reallocate(info->entries, (size_t)info->capacity, sizeof *info->entries);
    }
    info->entries[info->count++] = (struct info_entry){duplicate_text(key), duplicate_text(value)};
}

struct info *info_copy(struct info *info)
{
    struct info *copy = info_new();
    if (!info)
        return copy;
    lock_acquire(&info->lock);
    for (int i = 0; i < info->count; i++)
        append_entry(copy, info->entries[i].key, info->entries[i].value);
    lock_release(&info->lock);
    return copy;
}

int info_create(struct info **info)
{
    *info = info_new();
    return MPI_SUCCESS;
}

int info_duplicate(struct info *info, struct info **copy)
{
    *copy = info_copy(info);
    return MPI_SUCCESS;
}

int info_free(struct info **info)
{
    if (*info == &info_environment)
        return FAIL(MPI_ERR_INFO, "MPI_INFO_ENV is predefined and cannot be freed");
    object_release(*info);
    *info = NULL;
    return MPI_SUCCESS;
}

static int check_key(const char *key)
{
    if (!key || !*key)
        return FAIL(MPI_ERR_INFO_KEY, "the key is %s", key ? "empty" : "a null pointer");
    if (strnlen(key, MPI_MAX_INFO_KEY) == MPI_MAX_INFO_KEY)
        return FAIL(MPI_ERR_INFO_KEY, "the key \"%.40s...\" is too long; use at most %d characters",
                    key, MPI_MAX_INFO_KEY - 1);
    return MPI_SUCCESS;
}

int info_set(struct info *info, const char *key, const char *value)
{
    int error = check_key(key);
    if (error)
        return error;
    if (!value)
        return FAIL(MPI_ERR_INFO_VALUE, "the value for \"%s\" is a null pointer", key);
    if (strnlen(value, MPI_MAX_INFO_VAL + 1) > MPI_MAX_INFO_VAL)
        return FAIL(MPI_ERR_INFO_VALUE,
                    "the value for \"%s\" is too long; use at most %d characters", key,
                    MPI_MAX_INFO_VAL);
    lock_acquire(&info->lock);
    struct info_entry *entry = find_entry(info, key);
    if (entry) {
        char *old = entry->value; /* `value` may be this very text */
        entry->value = duplicate_text(value);
        free(old);
    } else {
        append_entry(info, key, value);
    }
    lock_release(&info->lock);
    return MPI_SUCCESS;
}

void info_set_number(struct info *info, const char *key, int64_t value)
{
    char text[sizeof "-9223372036854775808"];
    snprintf(text, sizeof text, "%" PRId64, value);
    info_set(info, key, text);
}

int info_delete(struct info *info, const char *key)
{
    int error = check_key(key);
    if (error)
        return error;
    lock_acquire(&info->lock);
    struct info_entry *entry = find_entry(info, key);
    if (entry) {
        free(entry->key);
        free(entry->value);
        info->count--;
        memmove(entry, entry + 1, (size_t)(info->entries + info->count - entry) * sizeof *entry);
    }
    lock_release(&info->lock);
    return entry ? MPI_SUCCESS : FAIL(MPI_ERR_INFO_NOKEY, "the info has no key \"%s\"", key);
}

/* Copies what fits of the value, and gives its whole length if there is one. */
static int read_value(struct info *info, const char *key, char *value, int capacity, int *length,
                      int *flag)
{
    int error = check_key(key);
    if (error)
        return error;
    lock_acquire(&info->lock);
    const struct info_entry *entry = find_entry(info, key);
    *flag = entry != NULL;
    if (entry) {
        text_copy(value, capacity, NULL, entry->value);
        *length = (int)strlen(entry->value);
    }
    lock_release(&info->lock);
    return MPI_SUCCESS;
}

int info_get(struct info *info, const char *key, int length, char *value, int *flag)
{
    if (length < 0)
        return FAIL(MPI_ERR_ARG, "valuelen is %d; it must not be negative", length);
    if (!value)
        return FAIL(MPI_ERR_ARG, "value is a null pointer");
    return read_value(info, key, value, (int)smaller(length, MPI_MAX_INFO_VAL) + 1, &length, flag);
}

int info_get_string(struct info *info, const char *key, int *capacity, char *value, int *flag)
{
    if (*capacity < 0)
        return FAIL(MPI_ERR_ARG, "buflen is %d; it must not be negative", *capacity);
    if (*capacity > 0 && !value)
        return FAIL(MPI_ERR_ARG, "value is a null pointer, but buflen is %d", *capacity);
    int length = 0;
    int error = read_value(info, key, value, *capacity, &length, flag);
    if (!error && *flag)
        *capacity = length + 1;
    return error;
}

int info_get_value_length(struct info *info, const char *key, int *length, int *flag)
{
    return read_value(info, key, NULL, 0, length, flag);
}

int info_get_key_count(struct info *info, int *count)
{
    lock_acquire(&info->lock);
    *count = info->count;
    lock_release(&info->lock);
    return MPI_SUCCESS;
}

int info_get_key(struct info *info, int position, char *text, int capacity)
{
    int error = MPI_SUCCESS;
    lock_acquire(&info->lock);
    if (position < 0 || position >= info->count)
        error = FAIL(MPI_ERR_ARG, "n is %d, but the info has %d keys", position, info->count);
    else
        text_copy(text, capacity, NULL, info->entries[position].key);
    lock_release(&info->lock);
    return error;
}

const char *info_value(struct info *info, const char *key)
{
    if (!info)
        return NULL;
    lock_acquire(&info->lock);
    const struct info_entry *entry = find_entry(info, key);
    const char *value = entry ? entry->value : NULL;
    lock_release(&info->lock);
    return value;
}

static bool is_blank(const char *text)
{
    return text[strspn(text, " \t\r\n")] == '\0';
}

static bool is_word(const char *text, const char *word)
{
    text += strspn(text, " \t");
    return strncasecmp(text, word, strlen(word)) == 0 && is_blank(text + strlen(word));
}

bool info_flag(struct info *info, const char *key, bool fallback)
{
    const char *value = info_value(info, key);
    if (!value)
        return fallback;
    return fallback ? !is_word(value, "false") : is_word(value, "true");
}

int64_t info_number(struct info *info, const char *key, int64_t fallback)
{
    const char *value = info_value(info, key);
    if (!value)
        return fallback;
    char *end = NULL;
    errno = 0;
    int64_t number = strtoll(value, &end, 10);
    return errno || end == value || !is_blank(end) ? fallback : number;
}

void info_update(struct info *to, struct info *from)
{
    for (int i = 0; i < to->count; i++) {
        const char *value = info_value(from, to->entries[i].key);
        if (value)
            info_set(to, to->entries[i].key, value);
    }
}
