/* What a model of single calls does not show: neighbourhoods, repeatable bits, operations that
 * overlap, wrong arguments, and the life of a communicator's shared memory. */
// run: 1
// run: 2
// run: 7
// run: 5 WEFT_SHARED_COLLECTIVES=off
#include "check.h"
#include "random.h"

#include <stdbool.h>
#include <string.h>
#include <time.h>

// NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): it knows few of the calls that make requests

#define WORLD MPI_COMM_WORLD

static int rank, size;

/* Enough calls for it to be given shared memory. */
static MPI_Comm seasoned_copy(void)
{
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    for (int i = 0; i < 5; i++)
        MPI_Barrier(comm);
    return comm;
}

static void run_persistent(MPI_Request request)
{
    MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Request_free(&request);
}

static void periodic_line_tells_its_two_neighbors_apart(void)
{
    MPI_Comm line;
    MPI_Request request;
    MPI_Cart_create(WORLD, 1, &size, (int[]){true}, false, &line);
    int out[2] = {10 * rank, 10 * rank + 1}, in[3][2];
    MPI_Neighbor_alltoall(out, 1, MPI_INT, in[0], 1, MPI_INT, line);
    MPI_Ineighbor_alltoall(out, 1, MPI_INT, in[1], 1, MPI_INT, line, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Neighbor_alltoall_init(out, 1, MPI_INT, in[2], 1, MPI_INT, line, MPI_INFO_NULL, &request);
    run_persistent(request);
    for (int form = 0; form < 3; form++) {
        CHECK_EQUAL(in[form][0], 10 * ((rank + size - 1) % size) + 1);
        CHECK_EQUAL(in[form][1], 10 * ((rank + 1) % size));
    }
    MPI_Comm_free(&line);
}

static void open_line_leaves_its_ends_alone(void)
{
    MPI_Comm line;
    MPI_Cart_create(WORLD, 1, &size, (int[]){false}, false, &line);
    int in[2] = {-1, -1}, reversed[2] = {-1, -1};
    MPI_Neighbor_allgather(&rank, 1, MPI_INT, in, 1, MPI_INT, line);
    MPI_Neighbor_allgatherv(&rank, 1, MPI_INT, reversed, (int[]){1, 1}, (int[]){1, 0}, MPI_INT,
                            line);
    CHECK_EQUAL(in[0], rank - 1);
    CHECK_EQUAL(in[1], rank + 1 < size ? rank + 1 : -1);
    CHECK(reversed[0] == in[1] && reversed[1] == in[0]);
    MPI_Comm_free(&line);
}

static void repeated_edges_keep_their_order(void)
{
    MPI_Comm graph;
    int next = (rank + 1) % size, previous = (rank + size - 1) % size;
    MPI_Dist_graph_create_adjacent(WORLD, 2, (int[]){previous, previous}, (int[]){1, 1}, 2,
                                   (int[]){next, next}, (int[]){1, 1}, MPI_INFO_NULL, false,
                                   &graph);
    int out[3] = {rank, 100 + rank, 200 + rank}, by_v[3], by_w[3];
    MPI_Neighbor_alltoallv(out, (int[]){1, 2}, (int[]){0, 1}, MPI_INT, by_v, (int[]){1, 2},
                           (int[]){2, 0}, MPI_INT, graph);
    MPI_Datatype types[2] = {MPI_INT, MPI_2INT};
    MPI_Neighbor_alltoallw(out, (int[]){1, 1}, (MPI_Aint[]){0, sizeof(int)}, types, by_w,
                           (int[]){1, 1}, (MPI_Aint[]){2 * sizeof(int), 0}, types, graph);
    int expected[3] = {100 + previous, 200 + previous, previous};
    CHECK(!memcmp(by_v, expected, sizeof expected) && !memcmp(by_w, expected, sizeof expected));
    MPI_Comm_free(&graph);
}

static void ranks_may_describe_a_million_ints_differently(MPI_Comm comm)
{
    enum { INTS = 1000000 };
    MPI_Datatype thousand;
    MPI_Type_vector(500, 2, 2, MPI_INT, &thousand);
    MPI_Type_commit(&thousand);
    MPI_Datatype type = rank % 2 ? thousand : MPI_INT;
    int count = rank % 2 ? INTS / 1000 : INTS, wrong = 0;
    int *mine = malloc(INTS * sizeof *mine);
    int *all = malloc((rank ? 1 : (size_t)size * INTS) * sizeof *all);
    for (int i = 0; i < INTS; i++)
        mine[i] = rank * INTS + i;
    MPI_Gather(mine, count, type, all, INTS, MPI_INT, 0, comm);
    MPI_Bcast(mine, count, type, size - 1, comm);
    for (int i = 0; i < INTS; i++)
        wrong += mine[i] != (size - 1) * INTS + i;
    for (int i = 0; rank == 0 && i < size * INTS; i++)
        wrong += all[i] != i;
    CHECK_EQUAL(wrong, 0);
    free(mine);
    free(all);
    MPI_Type_free(&thousand);
}

/* The terms differ so in size that any other order of addition gives other bits. */
static void sums_have_the_same_bits_by_every_route(MPI_Comm comm)
{
    enum { TERMS = 100000 };
    static double terms[TERMS], reference[TERMS], sums[TERMS];
    uint64_t seed = (uint64_t)rank;
    for (int i = 0; i < TERMS; i++)
        terms[i] = (double)(int64_t)random_next(&seed) / (double)(1 << random_below(&seed, 30)) / 3;
    MPI_Reduce(terms, reference, TERMS, MPI_DOUBLE, MPI_SUM, size / 2, comm);
    MPI_Bcast(reference, TERMS, MPI_DOUBLE, size / 2, comm);
    for (int count = 10; count <= TERMS; count *= 10) {
        MPI_Request request;
        size_t bytes = (size_t)count * sizeof *sums;
        MPI_Allreduce(terms, memset(sums, 0, bytes), count, MPI_DOUBLE, MPI_SUM, comm);
        CHECK(!memcmp((void *)sums, (void *)reference, bytes));
        MPI_Iallreduce(terms, memset(sums, 0, bytes), count, MPI_DOUBLE, MPI_SUM, comm, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK(!memcmp((void *)sums, (void *)reference, bytes));
        MPI_Reduce(terms, memset(sums, 0, bytes), count, MPI_DOUBLE, MPI_SUM, size - 1, comm);
        CHECK(rank < size - 1 || !memcmp((void *)sums, (void *)reference, bytes));
    }
}

static void pairs_with_padding_are_reduced(MPI_Comm comm)
{
    enum { PAIRS = 5000 };
    static struct {
        double value;
        int owner;
    } pairs[PAIRS];
    for (int count = 5; count <= PAIRS; count *= 10) {
        for (int i = 0; i < count; i++) {
            pairs[i].value = i % size == rank;
            pairs[i].owner = rank;
        }
        MPI_Allreduce(MPI_IN_PLACE, pairs, count, MPI_DOUBLE_INT, MPI_MAXLOC, comm);
        for (int i = 0; i < count; i++)
            CHECK(pairs[i].value == 1 && pairs[i].owner == i % size);
    }
}

static void barrier_waits_for_the_last_rank_asleep(MPI_Comm comm)
{
    double left = 0, arrived = 0;
    if (rank == size - 1) {
        nanosleep(&(struct timespec){.tv_nsec = 200000000}, NULL);
        arrived = MPI_Wtime();
    }
    clock_t start = clock();
    MPI_Barrier(comm);
    left = MPI_Wtime();
    CHECK(clock() - start < CLOCKS_PER_SEC / 20);
    MPI_Bcast(&arrived, 1, MPI_DOUBLE, size - 1, comm);
    CHECK(left >= arrived);
}

// NOLINTNEXTLINE(readability-non-const-parameter): MPI gives the signature
static void add_pairs(void *in, void *inout, int *count, MPI_Datatype *type)
{
    (void)type;
    for (int i = 0; i < 2 * *count; i++)
        ((int *)inout)[i] += ((int *)in)[i];
}

/* Persistent ones start in another order on each rank, after their type and operation are freed. */
static void operations_overlap_without_mixing(MPI_Comm comm)
{
    enum { EACH = 20 };
    MPI_Request requests[2 * EACH];
    MPI_Datatype pair;
    MPI_Op add;
    int sums[EACH][2], values[EACH], blocking = 1;
    MPI_Type_contiguous(2, MPI_INT, &pair);
    MPI_Type_commit(&pair);
    MPI_Op_create(add_pairs, true, &add);
    for (int i = 0; i < EACH; i++) {
        sums[i][0] = sums[i][1] = i;
        values[i] = rank + i;
        MPI_Allreduce_init(MPI_IN_PLACE, sums[i], 1, pair, add, comm, MPI_INFO_NULL, &requests[i]);
        MPI_Ibcast(&values[i], 1, MPI_INT, i % size, comm, &requests[EACH + i]);
    }
    MPI_Type_free(&pair);
    MPI_Op_free(&add);
    for (int i = 0; i < EACH; i++)
        MPI_Start(&requests[(i + 7 * rank) % EACH]);
    /* Rank 0 stays in the blocking call until the others have finished, which takes its help. */
    if (rank)
        MPI_Waitall(2 * EACH, requests, MPI_STATUSES_IGNORE);
    MPI_Allreduce(MPI_IN_PLACE, &blocking, 1, MPI_INT, MPI_SUM, comm);
    MPI_Waitall(2 * EACH, requests, MPI_STATUSES_IGNORE);
    CHECK_EQUAL(blocking, size);
    for (int i = 0; i < EACH; i++) {
        CHECK(sums[i][0] == i * size && sums[i][1] == i * size && values[i] == i % size + i);
        MPI_Request_free(&requests[i]);
    }
}

static void wrong_arguments_are_refused(MPI_Comm comm)
{
    int one = 1, other = 0, *many = calloc(2 * (size_t)size, sizeof *many);
    CHECK_ERROR(MPI_Bcast(&one, 1, MPI_INT, size, comm), MPI_ERR_ROOT);
    CHECK_ERROR(MPI_Bcast(&one, 1, MPI_INT, MPI_PROC_NULL, comm), MPI_ERR_ROOT);
    CHECK_ERROR(MPI_Bcast(&one, -1, MPI_INT, 0, comm), MPI_ERR_COUNT);
    CHECK_ERROR(MPI_Bcast_c(&one, INT64_MAX / 2, MPI_INT, 0, comm), MPI_ERR_COUNT);
    CHECK_ERROR(MPI_Bcast(NULL, 1, MPI_INT, 0, comm), MPI_ERR_BUFFER);
    CHECK_ERROR(MPI_Reduce(&one, &other, 1, MPI_INT, MPI_SUM, MPI_ROOT, comm), MPI_ERR_ROOT);
    CHECK_ERROR(MPI_Allreduce(&one, &one, 1, MPI_INT, MPI_SUM, comm), MPI_ERR_BUFFER);
    CHECK_ERROR(MPI_Allreduce(&one, MPI_IN_PLACE, 1, MPI_INT, MPI_SUM, comm), MPI_ERR_BUFFER);
    CHECK_ERROR(MPI_Allreduce(&one, &other, 1, MPI_FLOAT, MPI_BAND, comm), MPI_ERR_OP);
    CHECK_ERROR(MPI_Alltoall(many, 1, MPI_INT, many, 1, MPI_INT, comm), MPI_ERR_BUFFER);
    CHECK_ERROR(MPI_Allgatherv(&one, 0, MPI_INT, many, NULL, many, MPI_INT, comm), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Neighbor_alltoall(&one, 1, MPI_INT, many, 1, MPI_INT, comm), MPI_ERR_TOPOLOGY);
    many[size - 1] = -1;
    CHECK_ERROR(MPI_Reduce_scatter(&one, &other, many, MPI_INT, MPI_SUM, comm), MPI_ERR_COUNT);
    if (rank)
        CHECK_ERROR(MPI_Gather(MPI_IN_PLACE, 1, MPI_INT, NULL, 1, MPI_INT, 0, comm),
                    MPI_ERR_BUFFER);
    free(many);
}

static void truncation_is_an_error_and_leaves_the_communicator_usable(MPI_Comm comm)
{
    int words[4] = {rank, rank, rank, rank}, last = size - 1, ranks = 1;
    int *all = calloc(2 * (size_t)size + 1, sizeof *all);
    MPI_Request request;
    CHECK_ERROR(MPI_Bcast(words, rank == last ? 2 : 4, MPI_INT, 0, comm),
                rank == last && last ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
    CHECK_EQUAL(words[2], rank == last ? last : 0);
    MPI_Ibcast(words, rank == last ? 2 : 4, MPI_INT, 0, comm, &request);
    CHECK_ERROR(MPI_Wait(&request, MPI_STATUS_IGNORE),
                rank == last && last ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
    CHECK_ERROR(MPI_Gather(words, 3, MPI_INT, all, 2, MPI_INT, 0, comm),
                rank ? MPI_SUCCESS : MPI_ERR_TRUNCATE);
    CHECK_EQUAL(all[2 * (size_t)size], 0);
    CHECK_ERROR(MPI_Allreduce(MPI_IN_PLACE, &ranks, 1, MPI_INT, MPI_SUM, comm), MPI_SUCCESS);
    CHECK_EQUAL(ranks, size);
    free(all);
}

/* More than get room for large data. A root frees its copy while the others may still read it. */
static void many_communicators_live_and_die(void)
{
    enum { COMMS = 70, WORDS = 100 };
    MPI_Comm comms[COMMS];
    for (int i = 0; i < COMMS; i++)
        comms[i] = seasoned_copy();
    for (int i = 0; i < 2 * COMMS; i++) {
        int words[WORDS] = {[WORDS - 1] = i + rank};
        MPI_Comm *comm = &comms[i % COMMS];
        MPI_Allreduce(MPI_IN_PLACE, words, WORDS, MPI_INT, MPI_MAX, *comm);
        words[WORDS - 1] += rank;
        MPI_Bcast(words, WORDS, MPI_INT, 0, *comm);
        CHECK_EQUAL(words[WORDS - 1], i + size - 1);
        MPI_Comm_free(comm);
        if (i < COMMS)
            *comm = seasoned_copy();
    }
}

/* Memory from MPI_Alloc_mem takes another way if both ranks of a pair send over 512 KiB from it. */
static void blocks_come_from_any_kind_of_memory(MPI_Comm comm)
{
    int block = size == 2 ? 140000 : 20000;
    int *shareable, *plain = malloc(2 * sizeof(int) * (size_t)block * (size_t)size);
    MPI_Alloc_mem((MPI_Aint)sizeof(int) * block * size, MPI_INFO_NULL, &shareable);
    int *in = plain + (size_t)size * block;
    for (int sharers = 0; sharers <= size; sharers++) {
        int *out = rank < sharers ? shareable : plain;
        for (int i = 0; i < size * block; i++)
            out[i] = i * size + rank + sharers;
        MPI_Alltoall(out, block, MPI_INT, in, block, MPI_INT, comm);
        for (int i = 0; i < size * block; i++)
            CHECK_EQUAL(in[i], (rank * block + i % block) * size + i / block + sharers);
        MPI_Allgather(out, block, MPI_INT, in, block, MPI_INT, comm);
        for (int i = 0; i < size * block; i++)
            CHECK_EQUAL(in[i], i % block * size + i / block + sharers);
        MPI_Alltoall(MPI_IN_PLACE, 0, MPI_INT, out, block, MPI_INT, comm);
        for (int i = 0; i < size * block; i++)
            CHECK_EQUAL(out[i], (rank * block + i % block) * size + i / block + sharers);
    }
    MPI_Free_mem(shareable);
    free(plain);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    rank = rank_in(WORLD);
    size = size_of(WORLD);
    periodic_line_tells_its_two_neighbors_apart();
    open_line_leaves_its_ends_alone();
    repeated_edges_keep_their_order();
    MPI_Comm comm = seasoned_copy();
    ranks_may_describe_a_million_ints_differently(comm);
    sums_have_the_same_bits_by_every_route(comm);
    pairs_with_padding_are_reduced(comm);
    blocks_come_from_any_kind_of_memory(comm);
    barrier_waits_for_the_last_rank_asleep(comm);
    operations_overlap_without_mixing(comm);
    wrong_arguments_are_refused(comm);
    truncation_is_an_error_and_leaves_the_communicator_usable(comm);
    MPI_Comm_free(&comm);
    many_communicators_live_and_die();
    return MPI_Finalize();
}

// NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker)
