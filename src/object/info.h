/* Info objects: keys and values, in the order first set. Thread-safe. */
#pragma once

#include "object/object.h"

struct info {
    struct object object;
    struct lock lock;
    int count, capacity;
    struct info_entry *entries;
};

/* MPI_INFO_ENV. */
INTERNAL struct info info_environment;

int info_create(struct info **info);
int info_duplicate(struct info *info, struct info **copy);
int info_free(struct info **info);
int info_set(struct info *info, const char *key, const char *value);
int info_delete(struct info *info, const char *key);
int info_get(struct info *info, const char *key, int length, char *value, int *flag);
int info_get_string(struct info *info, const char *key, int *capacity, char *value, int *flag);
int info_get_value_length(struct info *info, const char *key, int *length, int *flag);
int info_get_key_count(struct info *info, int *count);
int info_get_key(struct info *info, int position, char *text, int capacity);

/* For the core. Wherever these read an info it may be NULL. */

struct info *info_new(void);
struct info *info_copy(struct info *info);
void info_set_number(struct info *info, const char *key, int64_t value);
void info_clear(struct info *info);

/* NULL if absent. The text lasts until the key is next set or deleted. */
const char *info_value(struct info *info, const char *key);

/* `fallback` if the key is absent or its value is not of the type, as befits a hint. */
bool info_flag(struct info *info, const char *key, bool fallback);
int64_t info_number(struct info *info, const char *key, int64_t fallback);

/* Copies the values of those keys of `from` that `to` already has. */
void info_update(struct info *to, struct info *from);
