#include "tools/mpiexec/totals.h"

#include "base/counters.h"
#include "base/words.h"
#include "job/wire.h"
#include "tools/mpiexec/output.h"

#include <inttypes.h>

static struct total {
    int64_t sum, most;
} totals[sizeof(struct counters) / sizeof(int64_t)];
static int reports;

void totals_add(const char *request)
{
    for (size_t i = 0; i < counter_count; i++) {
        if (!wire_equals(request, "name", counter_table[i].name))
            continue;
        int64_t value = wire_number(request, "value", 0);
        totals[i].sum = (int64_t)((uint64_t)totals[i].sum + (uint64_t)value);
        totals[i].most = larger(totals[i].most, value);
        reports += i == 0;
    }
}

void totals_print(void)
{
    if (!reports) {
        output_note("there are no counters, because no rank reached MPI_Finalize");
        return;
    }
    char *title = text_format("counters of %d rank%s", reports, reports == 1 ? "" : "s");
    output_note("%-26s %14s %14s", title, "total", "busiest rank");
    free(title);
    for (size_t i = 0; i < counter_count; i++)
        output_note("%-26s %14" PRId64 " %14" PRId64 "  %s", counter_table[i].name, totals[i].sum,
                    totals[i].most, counter_table[i].help);
}
