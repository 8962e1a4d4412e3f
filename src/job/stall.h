/* What a thread that has long been waiting says of itself, to mpiexec or to the user.
 *
 * It reads "CALL at PLACE waits for OBJECT rank N CIRCUMSTANCES". The rank is a field of its own so
 * that mpiexec can put ranks that wait alike on one line, and find who waits for whom. */
#pragma once

#include "base/compiler.h"

enum { EXIT_DEADLOCK = 123 };

/* What the rank that is named is to the wait. */
enum role {
    ROLE_SENDER,
    ROLE_RECEIVER,
    ROLE_MEMBER, /* of a collective, and perhaps itself held up in it */
    ROLE_PLACE,  /* of a lock, which any rank may hold */
};

/* Texts are never NULL, and belong to the account. */
struct account {
    char *call;
    char *place; /* a trace of base/stack.h */
    char *object, *circumstances;
    char *near_miss; /* a message that is here and almost matches, or "" */
    char *doubt;     /* how the wait might end although every rank waits, or "" */
    char *remark;    /* a sentence for a line of its own, or "" */
    uint64_t peer_job;
    int peer_rank; /* -1 if it waits for nobody in particular */
    enum role role;
};

/* The span in which a thread is known to have waited with nothing happening to it. Times are on
 * clock_nanoseconds(), which the processes of a host share. */
struct stillness {
    int64_t since, until;
    int thread;
    int threads;      /* those of its process that may call MPI */
    bool is_idle;     /* false if it is no sign of deadlock, as in a loop of tests */
    bool is_spinning; /* in such a loop, and with no work between the tests */
};

/* The sentence, to be freed. `place` is from place_resolve(), and `peer` names the rank. */
char *account_sentence(const struct account *account, const char *place, const char *peer);
void account_free(struct account *account);

/* Whether Weft's mpiexec is there to hear these. */
bool job_is_watched(void);
/* Tells it of a lost peer, which it shows only if it finds no other cause. */
void mpiexec_tell_loss(const char *text);

/* Lines for mpiexec, to be freed. `other_jobs` has the ids, each after a comma, of the jobs that
 * this process has met. */
char *stall_write_account(int thread, const struct account *account, const char *other_jobs);
char *stall_write_stillness(const struct stillness *stillness);

/* mpiexec's side of them. */
void stall_read_account(const char *line, struct account *account);
struct stillness stall_read_stillness(const char *line);
