/* MPI_T's start and end, its control variables and its categories. */
#include "base/counters.h"
#include "base/settings.h"
#include "object/name.h"
#include "runtime/lifetime.h"
#include "runtime/tool_parts.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { NAME_BYTES = 64, TEXT_BYTES = 512 };

static pthread_mutex_t tool_mutex = PTHREAD_MUTEX_INITIALIZER;
atomic_int tool_users;

void tool_lock(void)
{
    pthread_mutex_lock(&tool_mutex);
}

void tool_unlock(void)
{
    pthread_mutex_unlock(&tool_mutex);
}

bool tool_list_holds(const struct list *list, const void *item)
{
    const struct link *link = list->first;
    while (link && link != item)
        link = link->next;
    return link != NULL;
}

void tool_list_free(struct list *list)
{
    for (struct link *link = list->first, *next = NULL; link; link = next) {
        next = link->next;
        free(link);
    }
    *list = (struct list){0};
}

int tool_check_index(int index, size_t count)
{
    return tool_check(index >= 0 && (size_t)index < count, MPI_T_ERR_INVALID_INDEX);
}

int tool_give_count(int *output, size_t count)
{
    int error = tool_check(output, MPI_T_ERR_INVALID);
    if (!error)
        *output = (int)count;
    return error;
}

void tool_give_text(char *text, int *length, const char *source)
{
    if (!length)
        return;
    int copied = (int)strlen(source);
    if (text && *length > 0)
        text_copy(text, *length, &copied, source);
    *length = copied + 1;
}

int tool_init(int required, int *provided)
{
    if (!thread_level_name(required))
        return MPI_T_ERR_INVALID;
    tool_lock();
    int error = settings_load();
    tool_users += !error;
    tool_unlock();
    if (error) {
        report_warning("MPI_T_init_thread: %s", failure_take_explanation());
        return MPI_T_ERR_CANNOT_INIT;
    }
    lifetime_open_datatypes();
    *provided = required;
    return MPI_SUCCESS;
}

int tool_finalize(void)
{
    tool_lock();
    int error = tool_check(true, MPI_SUCCESS);
    if (!error && --tool_users == 0) {
        pvar_sessions_clear();
        event_registrations_clear();
    }
    tool_unlock();
    return error;
}

static int check_setting(const struct setting *setting)
{
    return tool_check((uintptr_t)setting - (uintptr_t)setting_table <
                          setting_count * sizeof *setting,
                      MPI_T_ERR_INVALID_HANDLE);
}

static void give_setting_name(const struct setting *setting, char *name, int *length)
{
    char variable[NAME_BYTES];
    setting_variable(setting, variable, sizeof variable);
    tool_give_text(name, length, variable);
}

static int count_choices(const struct setting *setting)
{
    int count = 0;
    for (const char *word = setting->choices; word; word = strchr(word + 1, '|'))
        count++;
    return count;
}

int tool_enum_get_info(const struct setting *setting, int *count, char *name, int *name_length)
{
    int error = check_setting(setting);
    if (error)
        return error;
    tool_give(count, count_choices(setting));
    give_setting_name(setting, name, name_length);
    return MPI_SUCCESS;
}

static void *field_of(struct settings *values, const struct setting *setting)
{
    return (char *)values + setting->offset;
}

/* A number or a choice, as a user would type it. */
static void spell(const struct setting *setting, int64_t value, char text[static NAME_BYTES])
{
    struct settings values = setting_defaults;
    *(int64_t *)field_of(&values, setting) = value;
    setting_format(setting, &values, text, NAME_BYTES);
}

int tool_enum_get_item(const struct setting *setting, int index, int *value, char *name,
                       int *name_length)
{
    int error = check_setting(setting);
    if (error || (error = tool_check_index(index, (size_t)count_choices(setting))))
        return error;
    char word[NAME_BYTES];
    spell(setting, index, word);
    tool_give(value, index);
    tool_give_text(name, name_length, word);
    return MPI_SUCCESS;
}

int cvar_count(int *count)
{
    return tool_give_count(count, setting_count);
}

int cvar_get_index(const char *name, int *index)
{
    for (size_t i = 0; name && i < setting_count; i++) {
        char variable[NAME_BYTES];
        setting_variable(&setting_table[i], variable, sizeof variable);
        if (strcmp(name, variable) == 0)
            return tool_give_count(index, i);
    }
    return tool_check(false, MPI_T_ERR_INVALID_NAME);
}

/* A tool that comes after MPI_Init can only read. The answer must never change once given. */
static int scope_of_settings(void)
{
    static atomic_int scope;
    atomic_compare_exchange_strong(
        &scope, &(int){0}, lifetime_has_begun() ? MPI_T_SCOPE_READONLY : MPI_T_SCOPE_ALL_EQ);
    return scope;
}

int cvar_get_info(int index, char *name, int *name_length, int *verbosity, struct datatype **type,
                  const struct setting **choices, char *help, int *help_length, int *bind,
                  int *scope)
{
    static const int types[] = {[SETTING_NUMBER] = NUMBER_MPI_UNSIGNED_LONG_LONG,
                                [SETTING_CHOICE] = NUMBER_MPI_INT,
                                [SETTING_TEXT] = NUMBER_MPI_CHAR};
    int error = tool_check_index(index, setting_count);
    if (error)
        return error;
    const struct setting *setting = &setting_table[index];
    give_setting_name(setting, name, name_length);
    tool_give_text(help, help_length, setting->help);
    tool_give(verbosity, MPI_T_VERBOSITY_TUNER_BASIC);
    tool_give(bind, MPI_T_BIND_NO_OBJECT);
    tool_give(scope, scope_of_settings());
    if (type)
        *type = datatype_predefined(types[setting->type]);
    if (choices)
        *choices = setting->type == SETTING_CHOICE ? setting : NULL;
    return MPI_SUCCESS;
}

int cvar_open(int index, void *object, const struct setting **handle, int *count)
{
    (void)object;
    int error = tool_check_index(index, setting_count);
    if (error)
        return error;
    *handle = &setting_table[index];
    *count = (*handle)->type == SETTING_TEXT ? TEXT_BYTES : 1;
    return MPI_SUCCESS;
}

int cvar_close(const struct setting **handle)
{
    int error = check_setting(*handle);
    if (!error)
        *handle = NULL;
    return error;
}

int cvar_read(const struct setting *setting, void *value)
{
    int error = check_setting(setting);
    if (error || (error = tool_check(value, MPI_T_ERR_INVALID)))
        return error;
    tool_lock();
    const int64_t *number = field_of(&settings, setting);
    if (setting->type == SETTING_TEXT)
        setting_format(setting, &settings, value, TEXT_BYTES);
    else if (setting->type == SETTING_CHOICE)
        *(int *)value = (int)*number;
    else
        *(unsigned long long *)value = (unsigned long long)*number;
    tool_unlock();
    return MPI_SUCCESS;
}

static int store_setting(const struct setting *setting, const void *value)
{
    static char texts[sizeof(struct settings) / sizeof(int64_t)][TEXT_BYTES];
    if (setting->type == SETTING_TEXT) {
        if (strnlen(value, TEXT_BYTES) == TEXT_BYTES)
            return MPI_T_ERR_INVALID;
        return setting_assign(setting,
                              memcpy(texts[setting - setting_table], value, strlen(value) + 1));
    }
    bool choice = setting->type == SETTING_CHOICE;
    int64_t number = choice ? *(const int *)value : (int64_t) * (const unsigned long long *)value;
    if (number < setting->least || number > (choice ? count_choices(setting) - 1 : setting->most))
        return MPI_T_ERR_INVALID;
    *(int64_t *)field_of(&settings, setting) = number;
    return MPI_SUCCESS;
}

int cvar_write(const struct setting *setting, const void *value)
{
    int error = check_setting(setting);
    if (error || (error = tool_check(value, MPI_T_ERR_INVALID)))
        return error;
    tool_lock();
    error = lifetime_has_begun() ? MPI_T_ERR_CVAR_SET_NEVER : store_setting(setting, value);
    tool_unlock();
    return error;
}

/* Each category holds everything of one sort. */
enum category { CATEGORY_SETTINGS, CATEGORY_COUNTERS, CATEGORY_EVENTS, CATEGORIES };

static const struct {
    const char *name, *help;
} categories[CATEGORIES] = {
    {"settings", "The WEFT_ variables, which may be written until MPI is first initialized"},
    {"counters", "Counts of which paths the program's communication took"},
    {"events", "Things that happen to communicators"},
};

static int members_of(int index, enum category sort)
{
    if (index != (int)sort)
        return 0;
    if (sort == CATEGORY_EVENTS)
        return EVENT_TYPES;
    return (int)(sort == CATEGORY_SETTINGS ? setting_count : counter_count);
}

int category_count(int *count)
{
    return tool_give_count(count, CATEGORIES);
}

int category_changed(int *update)
{
    return tool_give_count(update, 0); /* they never do */
}

int category_get_index(const char *name, int *index)
{
    for (size_t i = 0; name && i < CATEGORIES; i++)
        if (strcmp(name, categories[i].name) == 0)
            return tool_give_count(index, i);
    return tool_check(false, MPI_T_ERR_INVALID_NAME);
}

int category_get_info(int index, char *name, int *name_length, char *help, int *help_length,
                      int *cvars, int *pvars, int *subcategories)
{
    int error = tool_check_index(index, CATEGORIES);
    if (error)
        return error;
    tool_give_text(name, name_length, categories[index].name);
    tool_give_text(help, help_length, categories[index].help);
    tool_give(cvars, members_of(index, CATEGORY_SETTINGS));
    tool_give(pvars, members_of(index, CATEGORY_COUNTERS));
    tool_give(subcategories, 0);
    return MPI_SUCCESS;
}

int category_count_events(int index, int *count)
{
    int error = tool_check_index(index, CATEGORIES);
    return error ? error : tool_give_count(count, (size_t)members_of(index, CATEGORY_EVENTS));
}

static int list_members(int index, enum category sort, int capacity, int *indices)
{
    int error = tool_check_index(index, CATEGORIES);
    for (int i = 0; !error && i < capacity && i < members_of(index, sort); i++)
        indices[i] = i;
    return error;
}

int category_get_cvars(int index, int capacity, int *indices)
{
    return list_members(index, CATEGORY_SETTINGS, capacity, indices);
}

int category_get_pvars(int index, int capacity, int *indices)
{
    return list_members(index, CATEGORY_COUNTERS, capacity, indices);
}

int category_get_events(int index, int capacity, int *indices)
{
    return list_members(index, CATEGORY_EVENTS, capacity, indices);
}

int category_get_categories(int index, int capacity, int *indices)
{
    return list_members(index, CATEGORIES, capacity, indices);
}
