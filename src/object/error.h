/* Error classes, codes and their texts. The library's own codes are its classes, so a program may
 * compare them directly. Those that the program adds lie above MPI_ERR_LASTCODE. */
#pragma once

#include "base/report.h"

int error_get_class(int code, int *error_class);

/* For the code that this thread raised last, the text includes the call and the explanation. */
int error_get_string(int code, char *text, int capacity, int *length);

int error_add_class(int *error_class);
int error_add_code(int error_class, int *code);
int error_add_string(int code, const char *text);
int error_remove_class(int error_class);
int error_remove_code(int code);
int error_remove_string(int code);

/* Whether `code` is one of the standard's classes, or was added by the program. */
bool error_is_known(int code);

/* Makes `code`, with the pending explanation, this thread's latest error, and returns its text. */
const char *error_record(int code, const char *call);

/* Gives the attribute MPI_LASTUSEDCODE its value. */
void errors_publish_last_code(void);

/* Frees the program's classes and codes, when the process ends. */
void errors_close(void);
