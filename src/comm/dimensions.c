/* MPI_Dims_create: the factors with the least difference between the largest and the smallest,
 * and of those the ones with the greatest smallest, then second smallest, and so on. */
#include "base/report.h"
#include "comm/construct.h"
#include "comm/topology.h"

#include <limits.h>
#include <string.h>

/* No int has more divisors, or as many factors above one. */
enum { MOST_DIVISORS = 1600, MOST_FACTORS = 31 };

struct factor_search {
    int divisors[MOST_DIVISORS]; /* rising */
    int divisor_count;
    int length;
    int trial[MOST_FACTORS], best[MOST_FACTORS]; /* falling */
    int best_spread;
};

static void list_divisors(struct factor_search *search, int number)
{
    int count = 0;
    for (int divisor = 1; divisor <= number / divisor; divisor++)
        if (number % divisor == 0)
            search->divisors[count++] = divisor;
    for (int i = count - 1; i >= 0; i--)
        if (number / search->divisors[i] != search->divisors[i])
            search->divisors[count++] = number / search->divisors[i];
    search->divisor_count = count;
}

/* Stops growing once it exceeds every int. */
static int64_t power(int64_t base, int exponent)
{
    int64_t result = 1;
    for (; exponent > 0 && result <= INT_MAX; exponent--)
        result *= base;
    return result;
}

static void keep_if_better(struct factor_search *search)
{
    int last = search->length - 1;
    int spread = search->trial[0] - search->trial[last];
    while (last > 0 && search->trial[last] == search->best[last])
        last--;
    if (spread < search->best_spread || search->trial[last] > search->best[last]) {
        search->best_spread = spread;
        memcpy(search->best, search->trial, sizeof search->best);
    }
}

/* Tries every way to make `rest` of the factors from `position` on that is as even as the best. */
static void try_factors(struct factor_search *search, int position, int rest)
{
    if (position == search->length) {
        keep_if_better(search);
        return;
    }
    int after = search->length - position - 1;
    int most = position ? search->trial[position - 1] : rest;
    for (int i = 0; i < search->divisor_count && search->divisors[i] <= most; i++) {
        int factor = search->trial[position] = search->divisors[i];
        int64_t least = larger(1, (int64_t)search->trial[0] - search->best_spread);
        if (power(least, after) > rest / factor)
            return;
        if (rest % factor == 0 && factor >= least && power(factor, after + 1) >= rest)
            try_factors(search, position + 1, rest / factor);
    }
}

int cart_choose_dimensions(int nodes, int dimensions, int *sizes)
{
    if (nodes < 1)
        return FAIL(MPI_ERR_ARG, "nnodes is %d; it must be positive", nodes);
    if (dimensions < 0)
        return FAIL(MPI_ERR_DIMS, "ndims is %d; it must not be negative", dimensions);
    int error = topology_check_array("ndims", dimensions, "dims", sizes);
    if (error)
        return error;
    int rest = nodes;
    int open = 0;
    for (int i = 0; i < dimensions; i++) {
        if (sizes[i] < 0)
            return FAIL(MPI_ERR_DIMS, "dims[%d] is %d; it must be positive, or 0 to have it chosen",
                        i, sizes[i]);
        if (sizes[i] && rest % sizes[i])
            return FAIL(MPI_ERR_DIMS, "nnodes is %d, which the given dims do not divide", nodes);
        rest /= sizes[i] ? sizes[i] : 1;
        open += !sizes[i];
    }
    if (!open)
        return rest == 1 ? MPI_SUCCESS
                         : FAIL(MPI_ERR_DIMS, "dims make %d, not nnodes, %d; leave one of them 0",
                                nodes / rest, nodes);
    struct factor_search search = {.length = (int)smaller(open, MOST_FACTORS),
                                   .best_spread = INT_MAX};
    list_divisors(&search, rest);
    try_factors(&search, 0, rest);
    for (int i = 0, chosen = 0; i < dimensions; i++)
        if (!sizes[i])
            sizes[i] = chosen < search.length ? search.best[chosen++] : 1;
    return MPI_SUCCESS;
}
