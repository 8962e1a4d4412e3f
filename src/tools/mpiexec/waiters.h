/* The threads that have said that they wait, and whether that amounts to a deadlock. */
#pragma once

#include "job/stall.h"
#include "tools/mpiexec/server.h"

struct waiter {
    struct link link; /* among those of its connection */
    struct account account;
    struct stillness stillness;
    bool knows_strangers; /* processes that another mpiexec runs */
};

/* Requests. */
void waiters_take_account(struct connection *connection, const char *request);
void waiters_take_stillness(struct connection *connection, const char *request);

/* For ranks on other hosts, whose times need converting, and who report only so often. */
void waiters_note_stillness(struct connection *connection, struct stillness stillness);
void waiters_expect_interval(int64_t interval);

void waiters_forget(struct connection *connection);

/* A rank's threads that were still waiting at the latest waiters_look(); NULL after the last. */
void waiters_look(void);
struct waiter *waiter_first(const struct rank *rank);
struct waiter *waiter_next(const struct waiter *waiter);

/* The rank that an account names, or NULL if it names none that this mpiexec runs. */
struct rank *waiter_peer(const struct waiter *waiter);
