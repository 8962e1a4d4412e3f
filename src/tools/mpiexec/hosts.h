/* Lists of hosts, as --host and host files spell them for Open MPI, MPICH and Intel MPI. */
#pragma once

#include "base/compiler.h"

enum { HOST_LIMIT = 1 << 20, SLOT_LIMIT = 1 << 20, SLOTS_UNSAID = -1 };

/* Each text is the host's own, or NULL. */
struct host {
    char *name, *user;
    int port;       /* of its ssh server, or 0 */
    int slots;      /* or SLOTS_UNSAID */
    int most_slots; /* or 0 */
    int mentions;   /* the entries in a row that this one sums up */
    int cpus;       /* that an allocation grants, or 0 */
    char *bind_to;  /* its own value of -bind-to */
    char *list;     /* and its own `list` and `within` for struct rules */
    char *within;
};

/* In the order given; a host may come again after another. All zeroes is an empty list. */
struct hosts {
    struct host *items;
    int count;
};

/* These add to the list, or fail with an explanation. `source` names the text in it. */
int hosts_parse(struct hosts *hosts, const char *text, size_t length, const char *source);
int hosts_read_file(struct hosts *hosts, const char *path);

/* Adds copies of the host's texts. The last of the list then stands for it. */
int hosts_add(struct hosts *hosts, const struct host *host);

/* Reads "[USER@]NAME", which it changes and points into. "+nN" passes, for the caller to resolve.
 */
int host_parse_name(struct host *host, char *text);

void hosts_free(struct hosts *hosts);

/* Whether the name or address is this host's. It asks no name server. */
bool host_is_local(const char *name);
bool hosts_are_local(const struct hosts *hosts);
