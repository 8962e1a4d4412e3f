#include "tools/mpiexec/placement/display.h"

#include "base/report.h"
#include "tools/mpiexec/placement/processor_list.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { RANK, HOST, PROGRAM, SOCKETS, NUMA_NODES, CACHES, CORES, PROCESSORS, COLUMNS };

typedef char *row[COLUMNS];

static char *describe_parts(const struct topology *topology, const struct processors *share,
                            enum level level)
{
    struct processors parts = {0};
    for (int i = 0; i < topology->count; i++) {
        const struct processor *processor = &topology->processors[i];
        if (processors_have(share, processor->number) && processor->part[level] != NO_PART)
            processors_add(&parts, processor->part[level]);
    }
    return processors_count(&parts) ? processor_list_format(&parts) : duplicate_text("-");
}

static void describe_share(row cells, const struct topology *topology,
                           const struct processors *share)
{
    static const enum level LEVELS_SHOWN[] = {[SOCKETS] = LEVEL_SOCKET,
                                              [NUMA_NODES] = LEVEL_NUMA,
                                              [CACHES] = LEVEL_L3,
                                              [CORES] = LEVEL_CORE};
    for (int column = SOCKETS; column < PROCESSORS; column++)
        cells[column] = describe_parts(topology, share, LEVELS_SHOWN[column]);
    cells[PROCESSORS] =
        processors_count(share) ? processor_list_format(share) : duplicate_text("unbound");
}

/* `next` links each rank to the following one of its host, up to a 0. */
static int describe_host(struct placement *placement, row *rows, int first, const int *next)
{
    static const struct processors UNBOUND;
    int count = 1;
    for (int rank = first; next[rank]; rank = next[rank])
        count++;
    struct rules rules;
    struct processors *shares = NULL;
    int error = placement_rules(placement, placement->host_of[first], &rules);
    error = error ? error : placement_shares(placement, &rules, count, &shares);
    for (int i = 0, rank = first; !error && i < count; i++, rank = next[rank])
        describe_share(rows[rank], placement_topology(placement), shares ? &shares[i] : &UNBOUND);
    free(shares);
    return error;
}

static int fill_rows(struct placement *placement, const struct plan *plan, row *rows)
{
    int *next = allocate((size_t)placement->size, sizeof *next);
    int *firsts = allocate((size_t)placement->hosts.count, sizeof *firsts);
    for (int rank = placement->size, program = plan->program_count, left = 0; rank--; left--) {
        left = left ? left : plan->programs[--program].count;
        int host = placement->host_of[rank];
        next[rank] = firsts[host];
        firsts[host] = rank;
        rows[rank][RANK] = text_format("%d", rank);
        rows[rank][HOST] = duplicate_text(placement->hosts.items[host].name);
        rows[rank][PROGRAM] = duplicate_text(basename(plan->programs[program].arguments.items[0]));
    }
    int error = MPI_SUCCESS;
    for (int rank = 0; rank < placement->size && !error; rank++)
        if (firsts[placement->host_of[rank]] == rank)
            error = describe_host(placement, rows, rank, next);
    free(next);
    free(firsts);
    return error;
}

static void print_rows(row *rows, int count)
{
    static const row TITLES = {"Rank", "Host", "Program", "Sockets",
                               "NUMA", "L3",   "Cores",   "Processors"};
    int widths[COLUMNS] = {0};
    for (int i = -1; i < count; i++)
        for (int column = 0; column < PROCESSORS; column++)
            widths[column] =
                (int)larger(widths[column], (int64_t)strlen((i < 0 ? TITLES : rows[i])[column]));
    for (int i = -1; i < count; i++)
        for (int column = 0; column < COLUMNS; column++)
            printf(column == PROCESSORS ? "%*s\n" : "%*s  ",
                   column == RANK ? widths[column] : -widths[column],
                   (i < 0 ? TITLES : rows[i])[column]);
}

int display_map(struct placement *placement, const struct plan *plan)
{
    row *rows = allocate((size_t)placement->size, sizeof *rows);
    int error = fill_rows(placement, plan, rows);
    if (!error)
        print_rows(rows, placement->size);
    if (!error && !placement->is_local)
        puts("Processors are shown for hosts like this one; each host divides its own.");
    for (int rank = 0; rank < placement->size; rank++)
        for (int column = 0; column < COLUMNS; column++)
            free(rows[rank][column]);
    free(rows);
    return error || !fflush(stdout) ? error : FAIL(MPI_ERR_IO, "cannot print the map: %m");
}

void display_binding(int rank, const char *host, const struct processors *share)
{
    char *list = share && processors_count(share) ? processor_list_format(share) : NULL;
    fprintf(stderr, "mpiexec: rank %d%s%s is %s%s\n", rank, host ? " on " : "", host ? host : "",
            list ? "bound to processors " : "not bound", list ? list : "");
    free(list);
}
