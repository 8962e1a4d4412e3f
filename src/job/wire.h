/* The lines that a rank and its launcher exchange: "cmd=NAME key=value ...", as in PMI-1. Fields
 * come in any order. Bytes, and text that a user chose, travel as hexadecimal digits. */
#pragma once

#include "base/compiler.h"

#include <sys/types.h>

/* No line is longer. The longest holds the arguments of a spawn. */
enum { WIRE_LINE_LIMIT = 8 << 20 };

/* What mpiexec sets PMI_PORT to. An MPICH that escaped the redirect stops and quotes it, where it
 * would have run each rank as a job of one. */
#define WIRE_NO_PMI_PORT "this_program_has_another_MPI_linked_in__rebuild_it_with_the_mpicc_of_Weft"

/* Leads a rank to its observer (transport/observation.h): a line of port= key= size= profile=
 * addresses=, the last with commas between. */
#define OBSERVER_VARIABLE "WEFT_JOB_OBSERVER"

/* A field's value, which lasts until the next space or the line's end; NULL if there is none. */
const char *wire_find(const char *line, const char *key);
size_t wire_length(const char *value);

bool wire_equals(const char *line, const char *key, const char *expected);

/* `fallback` if the field is missing or is no number. */
int64_t wire_number(const char *line, const char *key, int64_t fallback);

/* A copy of the field, to be freed; NULL if it is missing. */
char *wire_copy(const char *line, const char *key);

/* Digits for the bytes, to be freed. */
char *wire_encode(const void *bytes, size_t length);

/* Decodes a value and returns its bytes' count; -1 if it is NULL, malformed or too long. */
ssize_t wire_decode(const char *value, void *bytes, size_t capacity);

/* The same into memory that is to be freed, with a zero after the bytes; NULL if it cannot. */
char *wire_decode_text(const char *value, size_t *length);

/* Sends all of `text`, without SIGPIPE. False if the other end is gone. */
bool wire_send(int socket, const char *text, size_t length);
