/* The one table of settings. Each is the environment variable WEFT_<NAME>; a released name is
 * kept for good, so add one only where no default can be right for everyone. */
#pragma once

#include "base/compiler.h"

#define KIB INT64_C(1024)
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)

/* A choice is stored as its position among the words, so switches list "off" first. */
enum { SETTING_OFF, SETTING_ON, SETTING_AUTO };

/* NUMBER(name, default, least, most, help)     an integer, which may end in K, M or G
 * CHOICE(name, default, "word|word", help)
 * TEXT(name, default, help) */
// clang-format off
#define SETTINGS(NUMBER, CHOICE, TEXT) \
    TEXT(transports, "", \
         "Transports to use, with commas between: shm, tcp, ucx, ofi, portals4. Empty picks.") \
    NUMBER(eager_limit, 64 * KIB, 64, 16 * MIB, \
           "Bytes of a message that are sent before its receive is known to be posted.") \
    NUMBER(unexpected_limit, 256 * MIB, 0, 1024 * GIB, \
           "Memory that unreceived messages take in a rank; each sender has a share, or 256K.") \
    NUMBER(spin_microseconds, 20000, 0, 60000000, \
           "How long a waiting rank polls before it sleeps; 200 at most if ranks outnumber cores.") \
    CHOICE(progress_thread, SETTING_AUTO, "off|on|auto", \
           "A thread that moves messages while the program computes; auto starts it when needed.") \
    CHOICE(single_copy, SETTING_AUTO, "off|on|auto", \
           "Read large messages with process_vm_readv; auto does so where that is the faster way.") \
    NUMBER(shm_queue_size, 64 * KIB, 8 * KIB, 1 * MIB, \
           "Bytes in each shared-memory queue, rounded up to a power of two.") \
    NUMBER(shm_rings, 16, 0, 64, \
           "Senders busy at once that get a queue of their own to a rank; the others share one.") \
    CHOICE(shared_collectives, SETTING_ON, "off|on", \
           "Run collectives within a host directly on shared memory.") \
    CHOICE(direct_windows, SETTING_ON, "off|on", \
           "Reach windows by loads, stores and RDMA where possible; off always uses messages.") \
    CHOICE(processor, 0, "native|plain|intel|ice_lake|amd|amd_near|amd_far", \
           "For tests: the processor whose ways of copying and polling are used.") \
    NUMBER(registration_cache_limit, 4 * GIB, 0, 1024 * GIB, \
           "Bytes of idle registrations and attachments that are kept for reuse.") \
    TEXT(memory_alloc_kinds, "", \
         "Kinds of memory that the program asks for, as mpiexec -memory-alloc-kinds does.") \
    TEXT(tcp_include, "", \
         "Interfaces or subnets that tcp may use, with commas between. Empty allows all.") \
    TEXT(tcp_exclude, "", \
         "Interfaces or subnets that tcp must not use, with commas between.") \
    TEXT(ofi_provider, "", \
         "The libfabric provider, such as verbs;ofi_rxm. Empty picks RDMA hardware.") \
    NUMBER(peer_timeout, 30, 1, 86400, \
           "Seconds after which a silent host or a cut link counts as lost.") \
    CHOICE(fault_tolerance, SETTING_OFF, "off|on", \
           "Let the job outlive its ranks, as mpiexec --with-ft ulfm does.") \
    CHOICE(detect_deadlock, SETTING_ON, "off|on", \
           "Report a job in which every rank waits, and end it if none can go on.") \
    NUMBER(stall_seconds, 600, 0, 86400 * 365, \
           "Without Weft's mpiexec, a rank that has waited this long says for what; 0 is never.") \
    CHOICE(check, SETTING_OFF, "off|on", \
           "Look for mistakes in the program's use of MPI, as mpiexec --check does.") \
    CHOICE(check_continue, SETTING_OFF, "off|on", \
           "Let a checked job go on after a finding, where it can.") \
    TEXT(check_ignore, "", \
         "Libraries whose findings are left out, by parts of their names, with commas between.") \
    TEXT(cc, "", "The compiler that mpicc runs. Empty is cc.") \
    TEXT(cxx, "", "The compiler that mpicxx runs. Empty is c++.") \
    TEXT(fc, "", "The compiler that mpifort runs. Empty is gfortran.")
// clang-format on

#define SETTING_INTEGER_FIELD(name, ...) int64_t name;
#define SETTING_TEXT_FIELD(name, ...) const char *name;

struct settings {
    SETTINGS(SETTING_INTEGER_FIELD, SETTING_INTEGER_FIELD, SETTING_TEXT_FIELD)
};

/* Holds the defaults until settings_load(). */
INTERNAL struct settings settings;

enum setting_type { SETTING_NUMBER, SETTING_CHOICE, SETTING_TEXT };

struct setting {
    const char *name; /* in lower case, without the prefix */
    enum setting_type type;
    size_t offset; /* in struct settings */
    int64_t least, most;
    const char *choices;
    const char *help;
};

extern const struct setting setting_table[];
extern const size_t setting_count;
extern const struct settings setting_defaults;

/* Reads the environment, once. A bad value fails with MPI_ERR_ARG and names the range. */
int settings_load(void);

/* Warns of each WEFT_ variable that is no setting, naming the nearest one. Variables that start
 * with WEFT_JOB_ are the launcher's own and pass. One process of a job calls this. */
void settings_warn_of_unknown(void);

/* Parses and stores one value. `text` must outlive its use. */
int setting_assign(const struct setting *setting, const char *text);

/* Writes "WEFT_NAME", or the value in `values` as a user would type it. */
void setting_variable(const struct setting *setting, char *text, size_t capacity);
void setting_format(const struct setting *setting, const struct settings *values, char *text,
                    size_t capacity);
