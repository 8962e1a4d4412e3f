/* Names of communicators, datatypes and windows. Each `object` starts with `struct annotated`. */
#pragma once

#include "object/object.h"

/* Drops trailing blanks, and whatever exceeds MPI_MAX_OBJECT_NAME. */
int name_set(void *object, const char *name);

/* Gives `null_name` if `object` is NULL. */
int name_get(const char *null_name, void *object, char *text, int capacity, int *length);

/* Names an object with a predefined handle, without copying. `name` must last for good. */
void name_preset(void *object, const char *name);

void name_clear(void *object);

/* Copies as much of `source` as fits, with its terminator. `length` may be NULL. */
void text_copy(char *text, int capacity, int *length, const char *source);
