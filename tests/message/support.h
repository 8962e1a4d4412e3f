/* What the point-to-point tests share. */
#pragma once

#include "check.h"
#include "random.h"

#include <stdbool.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define LENGTH(array) ((int)(sizeof(array) / sizeof *(array)))

enum { KIB = 1 << 10, MIB = 1 << 20, UNTOUCHED = 0xee };

static inline void *untouched_bytes(size_t count)
{
    void *memory = malloc(count + 1);
    CHECK(memory);
    return memset(memory, UNTOUCHED, count + 1);
}

/* Differs between messages, and does not repeat at any power of two. */
static inline unsigned char pattern_byte(uint64_t seed, int64_t index)
{
    return (unsigned char)(((uint64_t)index + seed * 0x1234567) * 0x9e3779b97f4a7c15U >> 56);
}

static inline void write_pattern(void *memory, int64_t count, uint64_t seed)
{
    for (int64_t i = 0; i < count; i++)
        ((unsigned char *)memory)[i] = pattern_byte(seed, i);
}

static inline void *patterned_bytes(int64_t count, uint64_t seed)
{
    void *memory = untouched_bytes((size_t)count);
    write_pattern(memory, count, seed);
    return memory;
}

/* The index of the first wrong byte, or `count`. */
static inline int64_t right_bytes(const void *memory, int64_t count, uint64_t seed)
{
    int64_t i = 0;
    while (i < count && ((const unsigned char *)memory)[i] == pattern_byte(seed, i))
        i++;
    return i;
}

#define CHECK_PATTERN(memory, count, seed) CHECK_EQUAL(right_bytes(memory, count, seed), count)

static inline int64_t bytes_in(const MPI_Status *status)
{
    MPI_Count count = -1;
    MPI_Get_count_c(status, MPI_BYTE, &count);
    return count;
}

#define CHECK_STATUS(status, source, tag, bytes)                                   \
    (CHECK_EQUAL((status).MPI_SOURCE, source), CHECK_EQUAL((status).MPI_TAG, tag), \
     CHECK_EQUAL(bytes_in(&(status)), bytes))

static inline bool was_cancelled(const MPI_Status *status)
{
    int flag = -1;
    MPI_Test_cancelled(status, &flag);
    return flag;
}

/* Whether a request stays pending through some polls. */
static inline bool stays_pending(MPI_Request request)
{
    int done = 0;
    for (int i = 0; i < 20 && !done; i++)
        MPI_Request_get_status(request, &done, MPI_STATUS_IGNORE);
    return !done;
}

/* Starts MPI with errors returned, and gives the rank. */
static inline int start_mpi(int thread_level)
{
    int provided = 0;
    MPI_Init_thread(NULL, NULL, thread_level, &provided);
    CHECK(provided >= thread_level);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    return rank_in(WORLD);
}

#define OK(call) CHECK_EQUAL(call, MPI_SUCCESS)

/* Runs each case, and checks that it leaves no message behind. */
static inline void run_cases(void (*const cases[])(void), int count)
{
    for (int i = 0; i < count; i++) {
        int stray = 1;
        cases[i]();
        OK(MPI_Barrier(WORLD));
        OK(MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &stray, MPI_STATUS_IGNORE));
        CHECK_EQUAL(stray ? i : -1, -1);
        OK(MPI_Barrier(WORLD));
    }
}

/* Watches one of the library's counters, from zero. */
struct watch {
    MPI_T_pvar_session session;
    MPI_T_pvar_handle handle;
};

static inline struct watch watch_counter(const char *name)
{
    int provided = 0, index = -1, count = 0;
    struct watch watch;
    OK(MPI_T_init_thread(MPI_THREAD_SINGLE, &provided));
    OK(MPI_T_pvar_get_index(name, MPI_T_PVAR_CLASS_COUNTER, &index));
    OK(MPI_T_pvar_session_create(&watch.session));
    OK(MPI_T_pvar_handle_alloc(watch.session, index, NULL, &watch.handle, &count));
    OK(MPI_T_pvar_start(watch.session, MPI_T_PVAR_ALL_HANDLES));
    return watch;
}

static inline long long end_watch(struct watch watch)
{
    long long value = -1;
    OK(MPI_T_pvar_read(watch.session, watch.handle, &value));
    OK(MPI_T_pvar_session_free(&watch.session));
    OK(MPI_T_finalize());
    return value;
}
