/* What a reduction does while the progress thread stands in for a computing rank. */
// run: 2 WEFT_PROGRESS_THREAD=on
// silent
#include "message/support.h"

#include <fenv.h>
#include <float.h>
#include <pthread.h>
#include <unistd.h>

enum { COMPUTING_MICROSECONDS = 40000 };

static int rank;
static pthread_t main_thread;
static int calls_here, calls_elsewhere;

/* Rank 1's part arrives while rank 0 computes. */
static void reduce_while_away(const void *in, void *out, MPI_Datatype type, MPI_Op op, int rounding)
{
    MPI_Request request;
    OK(MPI_Barrier(WORLD));
    usleep(rank * COMPUTING_MICROSECONDS / 4);
    CHECK_EQUAL(fesetround(rounding), 0);
    OK(MPI_Iallreduce(in, out, 1, type, op, WORLD, &request));
    CHECK_EQUAL(fesetround(FE_TONEAREST), 0);
    usleep(!rank * COMPUTING_MICROSECONDS);
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    CHECK_EQUAL(fegetround(), FE_TONEAREST);
}

// NOLINTNEXTLINE(readability-non-const-parameter)
static void add(void *in, void *inout, int *count, MPI_Datatype *type)
{
    (void)count, (void)type;
    ++*(pthread_equal(pthread_self(), main_thread) ? &calls_here : &calls_elsewhere);
    *(int *)inout += *(int *)in;
}

static void an_operation_runs_on_the_programs_thread(void)
{
    MPI_Op op;
    int sum = 0;
    OK(MPI_Op_create(add, true, &op));
    reduce_while_away(&(int){rank + 1}, &sum, MPI_INT, op, FE_TONEAREST);
    OK(MPI_Op_free(&op));
    CHECK_EQUAL(sum, 3);
    CHECK_EQUAL(calls_here, 1);
    CHECK_EQUAL(calls_elsewhere, 0);
}

static void sums_round_as_the_starting_call_did(void)
{
    double sum = 0;
    long double long_sum = 0;
    reduce_while_away(&(double){rank ? 1e-40 : 1}, &sum, MPI_DOUBLE, MPI_SUM, FE_UPWARD);
    CHECK(sum == 1 + DBL_EPSILON);
    reduce_while_away(&(double){rank ? 1e-40 : 1}, &sum, MPI_DOUBLE, MPI_SUM, FE_TONEAREST);
    CHECK(sum == 1);
    reduce_while_away(&(long double){rank ? 1e-40L : 1}, &long_sum, MPI_LONG_DOUBLE, MPI_SUM,
                      FE_UPWARD);
    CHECK(long_sum == 1 + LDBL_EPSILON);
}

static void an_accumulate_rounds_as_its_origin_does(void)
{
    static double sums[2] = {1, 1};
    MPI_Win window;
    OK(MPI_Win_create(sums, sizeof sums, sizeof *sums, MPI_INFO_NULL, WORLD, &window));
    OK(MPI_Win_fence(0, window));
    for (int i = 0; rank && i < 2; i++) {
        CHECK_EQUAL(fesetround(i ? FE_TONEAREST : FE_UPWARD), 0);
        OK(MPI_Accumulate(&(double){1e-40}, 1, MPI_DOUBLE, 0, i, 1, MPI_DOUBLE, MPI_SUM, window));
    }
    OK(MPI_Win_fence(0, window));
    OK(MPI_Win_free(&window));
    CHECK(rank || (sums[0] == 1 + DBL_EPSILON && sums[1] == 1));
}

int main(void)
{
    main_thread = pthread_self();
    rank = start_mpi(MPI_THREAD_SINGLE);
    void (*const cases[])(void) = {an_operation_runs_on_the_programs_thread,
                                   sums_round_as_the_starting_call_did,
                                   an_accumulate_rounds_as_its_origin_does};
    run_cases(cases, LENGTH(cases));
    return MPI_Finalize();
}
