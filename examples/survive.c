/* Heat flows along a rod while ranks die. Each rank keeps a checkpoint of its own cells and of its
 * left neighbour's. After a failure the survivors share the rod out anew, and go on from there. The
 * result is the same to the last bit.
 *
 *   mpicc -O2 survive.c -o survive
 *   mpiexec --with-ft ulfm -n 6 ./survive 2:150 4:420     # rank 2 dies at step 150, and 4 at 420
 */
#include <math.h>
#include <mpi-ext.h>
#include <mpi.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CELLS = 6000, STEPS = 600, STEPS_PER_CHECKPOINT = 100 };

/* Cells [first, end), with one more on either side. */
struct piece {
    int first, end;
    double *cells;
};

struct checkpoint {
    int step;
    struct piece pieces[2]; /* this rank's and its neighbour's */
};

static MPI_Comm comm;
static int rank, size;

static struct piece share_of(int member)
{
    return (struct piece){CELLS * member / size, CELLS * (member + 1) / size, NULL};
}

static struct piece new_piece(int member)
{
    struct piece piece = share_of(member);
    piece.cells = calloc((size_t)piece.end - piece.first + 2, sizeof(double));
    return piece;
}

/* A rank that meets a failure must release those that wait for it, and not for the dead one. */
static int all_succeed(int error)
{
    int flag = error == MPI_SUCCESS;
    if (error)
        MPIX_Comm_revoke(comm);
    return MPIX_Comm_agree(comm, &flag) == MPI_SUCCESS && flag;
}

static int take_step(struct piece *rod)
{
    double *cells = rod->cells;
    int count = rod->end - rod->first;
    int left = rank > 0 ? rank - 1 : MPI_PROC_NULL;
    int right = rank + 1 < size ? rank + 1 : MPI_PROC_NULL;
    int error = MPI_Sendrecv(&cells[1], 1, MPI_DOUBLE, left, 0, &cells[count + 1], 1, MPI_DOUBLE,
                             right, 0, comm, MPI_STATUS_IGNORE);
    if (!error)
        error = MPI_Sendrecv(&cells[count], 1, MPI_DOUBLE, right, 0, &cells[0], 1, MPI_DOUBLE, left,
                             0, comm, MPI_STATUS_IGNORE);
    double before = cells[0];
    for (int i = 1; i <= count; i++) {
        double own = cells[i];
        cells[i] = (before + 2 * own + cells[i + 1]) / 4;
        before = own;
    }
    return error;
}

/* The old checkpoint stays until every rank has the new one. */
static int save(const struct piece *rod, int step, int error, struct checkpoint *saved)
{
    int left = (rank + size - 1) % size, count = rod->end - rod->first;
    struct checkpoint fresh = {step, {new_piece(rank), new_piece(left)}};
    struct piece *copy = &fresh.pieces[1];
    memcpy(&fresh.pieces[0].cells[1], &rod->cells[1], count * sizeof(double));
    if (!error)
        error =
            MPI_Sendrecv(&rod->cells[1], count, MPI_DOUBLE, (rank + 1) % size, 1, &copy->cells[1],
                         copy->end - copy->first, MPI_DOUBLE, left, 1, comm, MPI_STATUS_IGNORE);
    int is_safe = all_succeed(error);
    for (int i = 0; i < 2; i++)
        free((is_safe ? saved : &fresh)->pieces[i].cells);
    if (is_safe)
        *saved = fresh;
    return is_safe;
}

/* How many cells of `other` lie in `piece`, and where. */
static int overlap(struct piece piece, struct piece other, int *offset)
{
    int first = piece.first > other.first ? piece.first : other.first;
    int end = piece.end < other.end ? piece.end : other.end;
    *offset = first < end ? first - piece.first + 1 : 0;
    return first < end ? end - first : 0;
}

/* Every rank hands the cells of a piece that it holds to their new owners. */
static int hand_out(const struct piece *held, struct piece *rod)
{
    int(*ranges)[2] = calloc(size, sizeof *ranges), *sent = calloc(4 * (size_t)size, sizeof(int));
    int *from = sent + size, *received = from + size, *to = received + size;
    int error =
        MPI_Allgather((int[]){held->first, held->end}, 2, MPI_INT, ranges, 2, MPI_INT, comm);
    for (int other = 0; other < size; other++) {
        sent[other] = overlap(*held, share_of(other), &from[other]);
        received[other] =
            overlap(*rod, (struct piece){ranges[other][0], ranges[other][1], NULL}, &to[other]);
    }
    if (!error)
        error = MPI_Alltoallv(held->cells, sent, from, MPI_DOUBLE, rod->cells, received, to,
                              MPI_DOUBLE, comm);
    free(ranges);
    free(sent);
    return error;
}

static int restore(const struct checkpoint *saved, struct piece *rod)
{
    MPI_Comm survivors;
    MPIX_Comm_shrink(comm, &survivors);
    MPI_Comm_free(&comm);
    comm = survivors;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    free(rod->cells);
    *rod = new_piece(rank);
    for (int i = 1; i <= rod->end - rod->first; i++)
        rod->cells[i] = NAN;
    int error = hand_out(&saved->pieces[0], rod);
    error = error ? error : hand_out(&saved->pieces[1], rod);
    for (int i = 1; !error && i <= rod->end - rod->first; i++)
        if (isnan(rod->cells[i])) {
            fputs("two neighbours have died together, and taken both copies with them\n", stderr);
            MPI_Abort(comm, 1);
        }
    if (!error && rank == 0)
        printf("%d ranks go on from step %d\n", size, saved->step);
    return error;
}

static void die_if_told(char **orders, int step)
{
    int own;
    MPI_Comm_rank(MPI_COMM_WORLD, &own);
    for (char *end; *orders; orders++)
        if (strtol(*orders, &end, 10) == own && *end && strtol(end + 1, NULL, 10) == step)
            raise(SIGKILL);
}

static int sum_bits(const struct piece *rod, uint64_t *sum)
{
    *sum = 0;
    for (int i = 1; i <= rod->end - rod->first; i++) {
        uint64_t bits;
        memcpy(&bits, &rod->cells[i], sizeof bits);
        *sum += bits * (uint64_t)(rod->first + i);
    }
    return MPI_Allreduce(MPI_IN_PLACE, sum, 1, MPI_UINT64_T, MPI_SUM, comm);
}

static struct piece first_state(int member)
{
    struct piece piece = new_piece(member);
    for (int i = 1; i <= piece.end - piece.first; i++)
        piece.cells[i] = (piece.first + i) % 100 < 50 ? 100 : 20;
    return piece;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);

    struct piece rod = first_state(rank);
    struct checkpoint saved = {0, {first_state(rank), first_state((rank + size - 1) % size)}};
    uint64_t sum = 0;
    for (int is_sound = 1; saved.step < STEPS;) {
        /* After a recovery the copies are made again at once, before anything else can fail. */
        int error = is_sound ? MPI_SUCCESS : restore(&saved, &rod);
        int step = saved.step, end = is_sound ? step + STEPS_PER_CHECKPOINT : step;
        for (; step < end && !error; step++) {
            die_if_told(argv + 1, step);
            error = take_step(&rod);
        }
        if (!error && step == STEPS)
            error = sum_bits(&rod, &sum);
        is_sound = save(&rod, step, error, &saved);
    }
    if (rank == 0)
        printf("checksum %016llx\n", (unsigned long long)sum);

    free(rod.cells);
    free(saved.pieces[0].cells);
    free(saved.pieces[1].cells);
    MPI_Comm_free(&comm);
    return MPI_Finalize();
}
