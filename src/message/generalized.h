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

/* MPICH's extension: a request with `poll` or `wait` needs no thread, since the calls that test and
 * wait for it advance it. `poll` has a query's trampoline. */
typedef int generalized_wait_trampoline(void (*function)(void), void *state, struct status *status);

struct generalized_functions {
    struct callback query, release, cancel, poll, wait;
};

int generalized_start_polled(const struct generalized_functions *functions, void *state,
                             struct request **request);
int generalized_add_class(const struct generalized_functions *functions, int *number);
int generalized_start_in_class(int number, void *state, struct request **request);

/* How many such requests exist. */
INTERNAL atomic_int polled_requests;

/* Advances those among `requests`, and returns when the ordinary call can take over. */
enum polling { POLL_ONCE, UNTIL_ANY, UNTIL_ALL };
int generalized_poll(enum polling until, int count, struct request **requests);
