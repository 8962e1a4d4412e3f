/* Making and joining jobs. */
#pragma once

#include "comm/comm.h"

int processes_open_port(struct info *info, char *name, int capacity);
int processes_close_port(const char *name);
int processes_accept(const char *port, struct info *info, int root, struct comm *comm,
                     struct comm **result);
int processes_connect(const char *port, struct info *info, int root, struct comm *comm,
                      struct comm **result);
int processes_join(int socket, struct comm **result);

int processes_publish_name(const char *service, struct info *info, const char *port);
int processes_unpublish_name(const char *service, struct info *info, const char *port);
int processes_lookup_name(const char *service, struct info *info, char *port, int capacity);

/* Each of `codes`, which may be NULL, is `failure_code` if its process has not started. */
int processes_spawn(const char *command, char **arguments, int count, struct info *info, int root,
                    struct comm *comm, struct comm **result, int *codes, int failure_code);
int processes_spawn_multiple(int command_count, char **commands, char ***arguments,
                             const int *counts, struct info **infos, int root, struct comm *comm,
                             struct comm **result, int *codes, int failure_code);

/* For the runtime. */

/* Sets comm_parent if this job was spawned. MPI_COMM_WORLD must exist. */
int processes_meet_parent(void);

int processes_check_root(const struct comm *comm, int root);

/* Joins `comm` to the group at the other end of the root's socket. All members call it. The root
 * gives the `error`, if any, that kept it from having a socket. */
int processes_meet(struct comm *comm, int root, int socket, int error, struct comm **result);
