/* A profiler that moves a program's buffers to a GPU for the length of each operation, so that
 * tests written for host memory run there unchanged. relocation.py writes its entry points.
 *
 * Only bytes that have changed are copied back, so it need not know which way an operation goes. */
#pragma once

#include <mpi.h>
#include <stdbool.h>

struct wanted {
    void **pointer;
    MPI_Aint first, end; /* displacements */
};

struct relocation {
    struct wanted wanted[3];
    int count;
    struct shadow *shadows;
};

/* An array of ints or of 64-bit numbers. */
struct column {
    const void *values;
    int width;
};

#define COLUMN(array) ((struct column){array, sizeof *(array)})

void want(struct relocation *call, const void *pointer, MPI_Count count, MPI_Datatype type);
void want_blocks(struct relocation *call, const void *pointer, int blocks, struct column counts,
                 struct column displacements, MPI_Datatype type, const MPI_Datatype *types);
MPI_Count sum_of(struct column counts, int count);

int peers_of(MPI_Comm comm);
int members_of(MPI_Comm comm);
int neighbors_of(MPI_Comm comm, bool sending);
bool is_root_of(MPI_Comm comm, int root);

/* Changes the pointers. */
void relocation_begin(struct relocation *call);

/* An operation that goes on belongs to its request or window. It is `lasting` if it is persistent,
 * or the window's own memory. */
int relocation_end(struct relocation *call, int error, void *owner, int rank, bool lasting);

/* These enclose a call on requests, and on a window for operations on `rank`, or on all. */
enum { ALL_RANKS = -100, NO_RANK = -101 };
struct shadow **requests_begin(int count, const MPI_Request *requests, bool starts);
int requests_end(int error, struct shadow **held, int count, const MPI_Request *requests,
                 bool may_be_pending);
int window_end(int error, MPI_Win window, int rank, bool is_freed);
