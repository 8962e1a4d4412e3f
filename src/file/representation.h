/* Data representations: what basic types look like in a file. */
#pragma once

#include "datatype/datatype.h"

/* The trampolines. Each returns what the user's function returned. Unless the representation is
 * `large`, `count` is at most INT_MAX. */
typedef int representation_extent_trampoline(void (*function)(void), struct datatype *type,
                                             int64_t *extent, void *state);
typedef int representation_conversion_trampoline(void (*function)(void), void *user_buffer,
                                                 struct datatype *type, int64_t count,
                                                 void *file_buffer, int64_t position, void *state);

struct representation {
    const char *name;
    bool native;
    bool large;
    struct callback read, write, extent; /* a user's; a conversion's function may be NULL */
    void *state;
    struct representation *next;
};

int representation_register(const char *name, struct callback read, struct callback write,
                            struct callback extent, void *state, bool large);
int representation_find(const char *name, const struct representation **found);

/* Frees those that the program registered, when the process ends. */
void representations_close(void);

/* `type` as it lies in a file. The caller releases it. */
int representation_scale(const struct representation *representation, struct datatype *type,
                         struct datatype **scaled);

/* Converts the first `elements` basic elements at `buffer` to or from their form in a file, end to
 * end at `stored`. `scaled` is what representation_scale() made of `type`. */
int representation_convert(const struct representation *representation, bool writing, void *buffer,
                           struct datatype *type, const struct datatype *scaled, int64_t elements,
                           char *stored);
