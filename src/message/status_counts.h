/* MPI's calls that read and write a status's length in terms of a datatype. The int forms' bindings
 * answer MPI_UNDEFINED for a count that does not fit. */
#pragma once

#include "datatype/datatype.h"
#include "message/status.h"

int status_get_count(const struct status *status, struct datatype *type, int64_t *count);
int status_get_elements(const struct status *status, struct datatype *type, int64_t *count);
int status_set_elements(struct status *status, struct datatype *type, int64_t count);
