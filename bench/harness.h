/* What every benchmark program shares. Each runs on any MPI library, checks what it is delivered,
 * and has rank 0 print one "name figure" line for each case.
 *
 * To add a group of cases, write bench/NAME.c with a line "// job: JOB RANKS" for each job, and
 * "tcp" after it to force the libraries onto TCP, or "alone" to leave the peers out. compare.py
 * gives the job's name as argument. */
#pragma once

#include "placement.h"

#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
enum { BATCHES = 7, MAX_BYTES = 32 << 20, LINE_WORDS = 8 };
static const double BATCH_SECONDS = 0.02;

static int rank, size, peer;
static uint64_t *out, *in, serial; /* two buffers of MAX_BYTES, and the count of steps */
static const char *running;
static int gap = LINE_WORDS; /* between the words that are checked: 1 in each case's untimed pass */

static inline void require(int holds, const char *what)
{
    if (holds)
        return;
    fprintf(stderr, "rank %d: wrong result in %s\n", rank, what);
    MPI_Abort(WORLD, 1);
}

static inline uint64_t word(int source, int index)
{
    return serial + ((uint64_t)index << 28) + ((uint64_t)source << 54);
}

/* Like an application, write every cache line before sending and read it after receiving. */
static inline void produce(int first, int words)
{
    for (int i = first; i < first + words; i += gap)
        out[i] = word(rank, i);
}

static inline void consume(int first, int words, int source, int first_at_source)
{
    uint64_t difference = 0;
    for (int i = 0; i < words; i += gap)
        difference |= in[first + i] ^ word(source, first_at_source + i);
    require(difference == 0, running);
}

static inline double time_batch(void (*step)(int), int argument, long steps)
{
    MPI_Barrier(WORLD);
    double seconds = -MPI_Wtime();
    for (long i = 0; i < steps; i++, serial++)
        step(argument);
    seconds += MPI_Wtime();
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, WORLD);
    return seconds;
}

static inline int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Prints the median time of one operation; a step holds `operations` of them. */
static inline void measure(const char *name, void (*step)(int), int argument, int operations)
{
    long steps = 2;
    double seconds[BATCHES];
    running = name;
    gap = 1;
    time_batch(step, argument, steps);
    gap = LINE_WORDS;
    while (time_batch(step, argument, steps) < BATCH_SECONDS)
        steps *= 2;
    double before = hand_over_nanoseconds(rank, size);
    for (int i = 0; i < BATCHES; i++)
        seconds[i] = time_batch(step, argument, steps);
    double after = hand_over_nanoseconds(rank, size);
    qsort(seconds, BATCHES, sizeof *seconds, ascending);
    if (rank == 0)
        printf("%s %.4f\n", name, seconds[BATCHES / 2] * 1e6 / (double)steps / operations);
    if (rank == 0 && before)
        printf("%s.before %.0f\n%s.after %.0f\n", name, before, name, after);
}

static inline void begin(const char *job, int thread_level)
{
    int provided;
    MPI_Init_thread(NULL, NULL, thread_level, &provided);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    require(provided >= thread_level && size >= 2, "start-up");
    peer = rank ^ 1;
    out = calloc(1, MAX_BYTES);
    in = calloc(1, MAX_BYTES);
    require(out && in, "allocation");
    serial = 1;
    running = job;
}

static inline int end(void)
{
    free(out);
    free(in);
    return MPI_Finalize();
}
