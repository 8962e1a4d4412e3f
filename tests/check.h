/* Assertions for tests that are MPI programs. */
#pragma once

#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(condition) check_equal(!!(condition), 1, #condition, __FILE__, __LINE__)
#define CHECK_EQUAL(actual, expected) \
    check_equal((long long)(actual), (long long)(expected), #actual, __FILE__, __LINE__)
#define CHECK_ERROR(call, expected_class) CHECK_EQUAL(class_of(call), expected_class)

static inline void check_equal(long long actual, long long expected, const char *text,
                               const char *file, int line)
{
    if (actual == expected)
        return;
    fprintf(stderr, "%s:%d: %s is %lld, not %lld\n", file, line, text, actual, expected);
    _Exit(1);
}

static inline int class_of(int error)
{
    int error_class = -1;
    MPI_Error_class(error, &error_class);
    return error_class;
}

static inline int rank_in(MPI_Comm comm)
{
    int rank = -1;
    MPI_Comm_rank(comm, &rank);
    return rank;
}

static inline int size_of(MPI_Comm comm)
{
    int size = -1;
    MPI_Comm_size(comm, &size);
    return size;
}
