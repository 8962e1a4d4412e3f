/* mpiexec --profile: keeps the ranks' ledgers, and reports on them when the job is over. */
#pragma once

#include "tools/mpiexec/server.h"

/* Fails with an explanation if the page could not be written. It changes no file. */
int profile_check_path(const char *path);

void profile_take_ledger(struct connection *connection, const char *request);
/* From a rank on another host, whose clock read `its_time`. It replaces an earlier one. */
void profile_take_copy(struct connection *connection, const char *line, int64_t its_time);
void profile_see_hangup(struct connection *connection);

/* Writes the page, and a summary to the terminal. */
void profile_report(const struct plan *plan);
