/* The hosts that --host and --hostfile name, in Open MPI's and MPICH's spellings. */
#pragma once

#include "tools/mpiexec/plan.h"

struct host {
    char *name;
    int slots;
};

/* In the order given. All zeroes is an empty list. */
struct hosts {
    struct host *items;
    int count;
};

/* These add to the list, or fail with an explanation. `source` names the text in it. */
int hosts_parse(struct hosts *hosts, const char *text, size_t length, const char *source);
int hosts_read(struct hosts *hosts, const struct plan *plan);

void hosts_free(struct hosts *hosts);

int64_t hosts_slots(const struct hosts *hosts);

/* Whether each is this host. It asks no name server. */
bool hosts_are_local(const struct hosts *hosts);
