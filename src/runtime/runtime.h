/* Starting and ending the library, in the world model and in sessions, and what it tells of itself
 * and of its host. */
#pragma once

#include "comm/comm.h"

/* MPI_Init is runtime_init(MPI_THREAD_SINGLE, NULL). */
int runtime_init(int required, int *provided);
int runtime_finalize(void);
int runtime_initialized(int *flag);
int runtime_finalized(int *flag);
int runtime_query_thread(int *provided);
int runtime_is_thread_main(int *flag);
/* `comm` may be NULL. Ends the whole job. */
_Noreturn int runtime_abort(struct comm *comm, int status);

/* Why MPI_COMM_WORLD and MPI_COMM_SELF do not exist now, as in "MPI_Init has not been called";
 * NULL while they do. */
const char *runtime_why_no_world(void);

int runtime_get_version(int *version, int *subversion);
int runtime_get_library_version(char *text, int capacity, int *length);
int runtime_get_processor_name(char *text, int capacity, int *length);
int runtime_get_hardware_info(struct info **info);
int runtime_create_environment_info(int argc, char **argv, struct info **info);
double runtime_time(void);
double runtime_tick(void);

int abi_get_version(int *major, int *minor);
int abi_get_info(struct info **info);
int abi_get_fortran_info(struct info **info);
int abi_set_fortran_info(struct info *info);
int abi_get_fortran_booleans(int size, void *true_value, void *false_value, int *is_set);
int abi_set_fortran_booleans(int size, void *true_value, void *false_value);

int session_init(struct info *info, struct errhandler *errhandler, struct session **session);
int session_finalize(struct session **session);
int session_get_info(struct session *session, struct info **info);
int session_count_sets(struct session *session, struct info *info, int *count);
int session_get_set(struct session *session, struct info *info, int position, int *capacity,
                    char *name);
int session_get_set_info(struct session *session, const char *name, struct info **info);
int session_get_group(struct session *session, const char *name, struct group **group);
