// run: 1
// run: 7
#include "check.h"

static int rank, size;

static int least_spread_of_three(int nodes)
{
    int least = nodes;
    for (int a = 1; a * a * a <= nodes; a++)
        for (int b = a; a * b * b <= nodes; b++)
            if (nodes % (a * b) == 0 && nodes / (a * b) - a < least)
                least = nodes / (a * b) - a;
    return least;
}

static void test_dims_create(void)
{
    for (int nodes = 1; nodes < 2000; nodes++) {
        int dims[4] = {0, 3, 0, 0};
        MPI_Dims_create(3 * nodes, 4, dims);
        CHECK(dims[0] >= dims[2] && dims[2] >= dims[3] && dims[1] == 3);
        CHECK_EQUAL(dims[0] * dims[2] * dims[3], nodes);
        CHECK_EQUAL(dims[0] - dims[3], least_spread_of_three(nodes));
    }
    /* A prime, and the int with the most divisors. */
    const int hard[] = {INT32_MAX, 2095133040, 1 << 30};
    for (int i = 0; i < 3; i++) {
        for (int count = 1; count <= 40; count++) {
            int dims[40] = {0};
            MPI_Dims_create(hard[i], count, dims);
            int64_t product = 1;
            for (int j = 0; j < count; j++)
                product *= dims[j];
            CHECK_EQUAL(product, hard[i]);
        }
    }
    CHECK_ERROR(MPI_Dims_create(7, 2, (int[]){2, 0}), MPI_ERR_DIMS);
    CHECK_ERROR(MPI_Dims_create(8, 2, (int[]){2, 2}), MPI_ERR_DIMS);
}

/* Two rows of three, of which only the rows wrap round. */
static void test_grid(void)
{
    MPI_Comm grid;
    MPI_Cart_create(MPI_COMM_WORLD, 3, (int[]){2, 1, 3}, (int[]){0, 0, 5}, 1, &grid);
    CHECK_EQUAL(grid == MPI_COMM_NULL, rank >= 6);
    if (grid == MPI_COMM_NULL)
        return;
    int row = rank / 3;
    int column = rank % 3;
    int dims[3];
    int periods[3];
    int coords[3];
    MPI_Cart_get(grid, 3, dims, periods, coords);
    CHECK(dims[2] == 3 && !periods[0] && periods[2] && coords[0] == row && coords[2] == column);
    int from = 0;
    int to = 0;
    MPI_Cart_shift(grid, 0, 1, &from, &to);
    CHECK_EQUAL(from, row ? column : MPI_PROC_NULL);
    CHECK_EQUAL(to, row ? MPI_PROC_NULL : 3 + column);
    MPI_Cart_shift(grid, 2, INT32_MIN, &from, &to);
    CHECK_EQUAL(to, 3 * row + (column + 1) % 3);
    CHECK_EQUAL(from, 3 * row + (column + 2) % 3);
    MPI_Cart_rank(grid, (int[]){1, 0, -1}, &to);
    CHECK_EQUAL(to, 5);
    CHECK_ERROR(MPI_Cart_rank(grid, (int[]){2, 0, 0}, &to), MPI_ERR_ARG);

    for (int kept = 0; kept < 4; kept++) {
        int rows = kept & 1;
        int columns = kept >> 1;
        MPI_Comm part;
        MPI_Cart_sub(grid, (int[]){rows, 0, columns}, &part);
        int members[6];
        MPI_Allgather(&rank, 1, MPI_INT, members, 1, MPI_INT, part);
        int count = 0;
        for (int each = 0; each < 6; each++)
            if ((rows || each / 3 == row) && (columns || each % 3 == column))
                CHECK_EQUAL(members[count++], each);
        CHECK_EQUAL(size_of(part), count);
        MPI_Cartdim_get(part, &count);
        CHECK_EQUAL(count, rows + columns);
        MPI_Comm_free(&part);
    }
    MPI_Comm_free(&grid);
}

static void test_graph(void)
{
    MPI_Comm graph;
    MPI_Comm copy;
    MPI_Graph_create(MPI_COMM_WORLD, 3, (int[]){2, 2, 3}, (int[]){2, 0, 0}, 0, &graph);
    CHECK_EQUAL(graph == MPI_COMM_NULL, rank >= 3);
    if (graph == MPI_COMM_NULL)
        return;
    MPI_Comm_dup(graph, &copy);
    MPI_Comm_free(&graph);
    int found[2] = {-1, -1};
    MPI_Graph_neighbors(copy, 0, 1, found);
    CHECK(found[0] == 2 && found[1] == -1);
    MPI_Graph_neighbors_count(copy, 1, found);
    CHECK_EQUAL(found[0], 0);
    MPI_Graphdims_get(copy, &found[0], &found[1]);
    CHECK(found[0] == 3 && found[1] == 3);
    CHECK_ERROR(MPI_Cartdim_get(copy, found), MPI_ERR_TOPOLOGY);
    MPI_Comm_free(&copy);
}

/* A ring whose edges weigh ten times their source. Frees it. */
static void check_ring(MPI_Comm ring)
{
    int in = 0;
    int out = 0;
    int weighted = 0;
    MPI_Dist_graph_neighbors_count(ring, &in, &out, &weighted);
    CHECK(in == 1 && out == 1 && weighted);
    int in_weight = -1;
    int out_weight = -1;
    MPI_Dist_graph_neighbors(ring, 1, &in, &in_weight, 1, &out, &out_weight);
    CHECK_EQUAL(in, (rank + size - 1) % size);
    CHECK_EQUAL(out, (rank + 1) % size);
    CHECK(in_weight == 10 * in && out_weight == 10 * rank);
    MPI_Comm_free(&ring);
}

static void test_distributed_graphs(void)
{
    MPI_Comm ring;
    int before = (rank + size - 1) % size;
    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, &before, (int[]){10 * before}, 1,
                                   (int[]){(rank + 1) % size}, (int[]){10 * rank}, MPI_INFO_NULL, 0,
                                   &ring);
    check_ring(ring);
    int far = (rank + 3) % size;
    MPI_Dist_graph_create(MPI_COMM_WORLD, 1, &far, (int[]){1}, (int[]){(far + 1) % size},
                          (int[]){10 * far}, MPI_INFO_NULL, 0, &ring);
    check_ring(ring);
    CHECK_ERROR(MPI_Dist_graph_create(MPI_COMM_WORLD, 1, &far, (int[]){1}, &size, MPI_UNWEIGHTED,
                                      MPI_INFO_NULL, 0, &ring),
                MPI_ERR_RANK);
}

int main(void)
{
    MPI_Init(NULL, NULL);
    rank = rank_in(MPI_COMM_WORLD);
    size = size_of(MPI_COMM_WORLD);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Comm grid;
    CHECK_ERROR(
        MPI_Cart_create(MPI_COMM_WORLD, 2, (int[]){1 << 16, 1 << 16}, (int[]){0, 0}, 0, &grid),
        MPI_ERR_ARG);
    if (size == 1) {
        test_dims_create();
    } else {
        test_grid();
        test_graph();
    }
    test_distributed_graphs();
    return MPI_Finalize();
}
