/* MPI_T: the settings as control variables, the counters as performance variables, and events.
 * These calls are thread-safe, work before MPI_Init, and return their errors with no explanation.
 * The outputs of a get_info may be NULL. A string's length comes in as its capacity, and goes out
 * counting the terminator. */
#pragma once

#include "datatype/datatype.h"
#include "object/info.h"

/* A control variable's handle and its enumeration are both its row of the settings. */
struct setting;
struct pvar_session;
struct pvar_handle;
struct event_registration;
struct event_instance;

#define PVAR_ALL_HANDLES ((struct pvar_handle *)1)

int tool_init(int required, int *provided);
int tool_finalize(void);

int tool_enum_get_info(const struct setting *setting, int *count, char *name, int *name_length);
int tool_enum_get_item(const struct setting *setting, int index, int *value, char *name,
                       int *name_length);

int cvar_count(int *count);
int cvar_get_index(const char *name, int *index);
int cvar_get_info(int index, char *name, int *name_length, int *verbosity, struct datatype **type,
                  const struct setting **choices, char *help, int *help_length, int *bind,
                  int *scope);
int cvar_open(int index, void *object, const struct setting **handle, int *count);
int cvar_close(const struct setting **handle);
int cvar_read(const struct setting *setting, void *value);
int cvar_write(const struct setting *setting, const void *value);

int pvar_count(int *count);
int pvar_get_index(const char *name, int pvar_class, int *index);
int pvar_get_info(int index, char *name, int *name_length, int *verbosity, int *pvar_class,
                  struct datatype **type, const struct setting **choices, char *help,
                  int *help_length, int *bind, int *read_only, int *continuous, int *atomic);
int pvar_session_create(struct pvar_session **session);
int pvar_session_free(struct pvar_session **session);
int pvar_open(struct pvar_session *session, int index, void *object, struct pvar_handle **handle,
              int *count);
int pvar_close(struct pvar_session *session, struct pvar_handle **handle);
int pvar_start(struct pvar_session *session, struct pvar_handle *handle);
int pvar_stop(struct pvar_session *session, struct pvar_handle *handle);
int pvar_reset(struct pvar_session *session, struct pvar_handle *handle);
int pvar_read(struct pvar_session *session, struct pvar_handle *handle, void *value);
int pvar_read_and_reset(struct pvar_session *session, struct pvar_handle *handle, void *value);
int pvar_write(struct pvar_session *session, struct pvar_handle *handle, const void *value);

int category_count(int *count);
int category_changed(int *update);
int category_get_index(const char *name, int *index);
int category_get_info(int index, char *name, int *name_length, char *help, int *help_length,
                      int *cvars, int *pvars, int *subcategories);
int category_count_events(int index, int *count);
int category_get_cvars(int index, int capacity, int *indices);
int category_get_pvars(int index, int capacity, int *indices);
int category_get_events(int index, int capacity, int *indices);
int category_get_categories(int index, int capacity, int *indices);

typedef void event_trampoline(void (*function)(void), struct event_instance *instance,
                              struct event_registration *registration, int safety, void *data);
typedef void event_free_trampoline(void (*function)(void), struct event_registration *registration,
                                   int safety, void *data);
typedef void event_dropped_trampoline(void (*function)(void), int64_t count,
                                      struct event_registration *registration, int source,
                                      int safety, void *data);

int event_source_count(int *count);
int event_source_get_info(int index, char *name, int *name_length, char *help, int *help_length,
                          int *ordering, int64_t *ticks_per_second, int64_t *most_ticks,
                          struct info **info);
int event_source_get_time(int index, int64_t *time);

int event_count(int *count);
int event_get_index(const char *name, int *index);
int event_get_info(int index, char *name, int *name_length, int *verbosity, struct datatype **types,
                   int64_t *displacements, int *elements, const struct setting **choices,
                   struct info **info, char *help, int *help_length, int *bind);
int event_open(int index, void *object, struct info *info,
               struct event_registration **registration);
int event_close(struct event_registration *registration, void *data, struct callback farewell);
int event_set_hints(struct event_registration *registration, struct info *info);
int event_get_hints(struct event_registration *registration, struct info **info);
int event_set_callback(struct event_registration *registration, int safety, struct info *info,
                       void *data, struct callback callback);
int event_set_callback_hints(struct event_registration *registration, int safety,
                             struct info *info);
int event_get_callback_hints(struct event_registration *registration, int safety,
                             struct info **info);
int event_set_dropped_handler(struct event_registration *registration, struct callback handler);
int event_read(struct event_instance *instance, int element, void *value);
int event_copy(struct event_instance *instance, void *values);
int event_get_time(struct event_instance *instance, int64_t *time);
int event_get_source(struct event_instance *instance, int *source);
