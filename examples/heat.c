/* Heat spreading through a square plate whose edges are held at zero.
 *
 *     mpicc -O2 heat.c -o heat -lm && mpiexec -n 4 ./heat
 *
 * Each rank owns a tile of the grid and swaps its borders with four neighbours at every step. The
 * plate starts as a product of sines, which this scheme shrinks by a known factor at each step, so
 * every cell of the result can be checked. */
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { CELLS = 512, STEPS = 2000 };
static const double PI = 3.14159265358979323846;
static const double DIFFUSION = 0.2; /* stable up to 0.25 */

/* Its cells are rows 1 to `rows` and columns 1 to `columns`, inside a halo one cell wide. */
struct tile {
    MPI_Comm grid;
    MPI_Datatype column;
    int first_row, first_column, rows, columns;
    int north, south, west, east;
};

static size_t at(const struct tile *tile, int row, int column)
{
    return (size_t)row * (tile->columns + 2) + column;
}

static struct tile make_tile(void)
{
    struct tile tile;
    int ranks, parts[2] = {0, 0}, periodic[2] = {0, 0}, place[2];
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_Dims_create(ranks, 2, parts);
    if (parts[0] > CELLS) {
        fprintf(stderr, "heat: %d ranks would cut %d rows into %d parts\n", ranks, CELLS, parts[0]);
        MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    }
    MPI_Cart_create(MPI_COMM_WORLD, 2, parts, periodic, 0, &tile.grid);
    MPI_Cart_get(tile.grid, 2, parts, periodic, place);
    MPI_Cart_shift(tile.grid, 0, 1, &tile.north, &tile.south);
    MPI_Cart_shift(tile.grid, 1, 1, &tile.west, &tile.east);
    tile.first_row = CELLS * place[0] / parts[0];
    tile.first_column = CELLS * place[1] / parts[1];
    tile.rows = CELLS * (place[0] + 1) / parts[0] - tile.first_row;
    tile.columns = CELLS * (place[1] + 1) / parts[1] - tile.first_column;
    MPI_Type_vector(tile.rows, 1, tile.columns + 2, MPI_DOUBLE, &tile.column);
    MPI_Type_commit(&tile.column);
    return tile;
}

static double exact(const struct tile *tile, int row, int column, int steps)
{
    double angle = PI / (CELLS + 1);
    double shrinking = 1 - DIFFUSION * (4 - 2 * cos(2 * angle) - 2 * cos(3 * angle));
    return pow(shrinking, steps) * sin(2 * angle * (tile->first_row + row)) *
           sin(3 * angle * (tile->first_column + column));
}

/* At the plate's edge a neighbour is MPI_PROC_NULL, and the halo stays zero. */
static void exchange_halos(const struct tile *tile, double *heat)
{
    int rows = tile->rows, columns = tile->columns;
    MPI_Comm grid = tile->grid;
    MPI_Request requests[8];
    MPI_Irecv(&heat[at(tile, 0, 1)], columns, MPI_DOUBLE, tile->north, 0, grid, &requests[0]);
    MPI_Irecv(&heat[at(tile, rows + 1, 1)], columns, MPI_DOUBLE, tile->south, 0, grid,
              &requests[1]);
    MPI_Irecv(&heat[at(tile, 1, 0)], 1, tile->column, tile->west, 0, grid, &requests[2]);
    MPI_Irecv(&heat[at(tile, 1, columns + 1)], 1, tile->column, tile->east, 0, grid, &requests[3]);
    MPI_Isend(&heat[at(tile, 1, 1)], columns, MPI_DOUBLE, tile->north, 0, grid, &requests[4]);
    MPI_Isend(&heat[at(tile, rows, 1)], columns, MPI_DOUBLE, tile->south, 0, grid, &requests[5]);
    MPI_Isend(&heat[at(tile, 1, 1)], 1, tile->column, tile->west, 0, grid, &requests[6]);
    MPI_Isend(&heat[at(tile, 1, columns)], 1, tile->column, tile->east, 0, grid, &requests[7]);
    MPI_Waitall(8, requests, MPI_STATUSES_IGNORE);
}

static void step(const struct tile *tile, const double *heat, double *next)
{
    size_t down = at(tile, 1, 0);
    for (int row = 1; row <= tile->rows; row++)
        for (size_t i = at(tile, row, 1); i <= at(tile, row, tile->columns); i++)
            next[i] = heat[i] + DIFFUSION * (heat[i - down] + heat[i + down] + heat[i - 1] +
                                             heat[i + 1] - 4 * heat[i]);
}

static long count_wrong_cells(const struct tile *tile, const double *heat)
{
    long wrong = 0;
    for (int row = 1; row <= tile->rows; row++)
        for (int column = 1; column <= tile->columns; column++)
            wrong += !(fabs(heat[at(tile, row, column)] - exact(tile, row, column, STEPS)) < 1e-10);
    MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_LONG, MPI_SUM, tile->grid);
    return wrong;
}

static void report(long wrong, double seconds)
{
    char library[MPI_MAX_LIBRARY_VERSION_STRING];
    int length, rank, ranks;
    MPI_Get_library_version(library, &length);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (rank != 0)
        return;
    printf("%s\n%d steps on %d x %d cells with %d ranks: %.3f s\n", library, STEPS, CELLS, CELLS,
           ranks, seconds);
    if (wrong)
        printf("%ld cells are WRONG\n", wrong);
    else
        printf("Every cell matches the exact answer.\n");
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    struct tile tile = make_tile();
    size_t cells = at(&tile, tile.rows + 2, 0);
    double *plates = calloc(2 * cells, sizeof *plates);
    if (!plates)
        return MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    for (int row = 1; row <= tile.rows; row++)
        for (int column = 1; column <= tile.columns; column++)
            plates[at(&tile, row, column)] = exact(&tile, row, column, 0);

    double start = MPI_Wtime();
    for (int i = 0; i < STEPS; i++) {
        double *heat = plates + i % 2 * cells;
        exchange_halos(&tile, heat);
        step(&tile, heat, plates + (i + 1) % 2 * cells);
    }
    double seconds = MPI_Wtime() - start;
    long wrong = count_wrong_cells(&tile, plates + STEPS % 2 * cells);
    report(wrong, seconds);

    free(plates);
    MPI_Type_free(&tile.column);
    MPI_Comm_free(&tile.grid);
    MPI_Finalize();
    return wrong ? EXIT_FAILURE : EXIT_SUCCESS;
}
