/* Requests for operations that the user carries out. */
#pragma once

#include "message/request.h"

/* The trampolines. Each returns what the user's function returned. The one for a query converts
 * `status`, which is never NULL, to its ABI and back. */
typedef int generalized_query_trampoline(void (*function)(void), void *state,
                                         struct status *status);
typedef int generalized_free_trampoline(void (*function)(void), void *state);
typedef int generalized_cancel_trampoline(void (*function)(void), void *state, int complete);

/* A callback's function may be NULL. */
int generalized_start(struct callback query, struct callback release, struct callback cancel,
                      void *state, struct request **request);
int generalized_complete(struct request *request);
