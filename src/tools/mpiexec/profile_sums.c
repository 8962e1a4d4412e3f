#include "tools/mpiexec/profile_sums.h"

struct adder {
    struct sums *sums;
    int *first_rows; /* by world */
    /* Of the row at hand, by call. */
    double times[LEDGER_CALLS];
    bool called[LEDGER_CALLS];
};

static int compare_runs(const void *first, const void *second)
{
    const struct rank *one = ((const struct profiled_run *)first)->rank;
    const struct rank *other = ((const struct profiled_run *)second)->rank;
    return one->world == other->world ? one->number - other->number
                                      : one->world->number - other->world->number;
}

static int within(int64_t value, int64_t most)
{
    return (int)larger(0, smaller(value, most));
}

static double between(int64_t start, int64_t end)
{
    return start > 0 && end > start ? (double)(end - start) : 0;
}

/* The last place takes all that have no other, which only a damaged ledger can cause. */
static int call_named(struct sums *sums, const char *name)
{
    for (int i = 0; i < sums->call_count; i++)
        if (i == LEDGER_CALLS - 1 || !strncmp(sums->calls[i].name, name, LEDGER_NAME_BYTES - 1))
            return i;
    memcpy(sums->calls[sums->call_count].name, name, LEDGER_NAME_BYTES - 1);
    return sums->call_count++;
}

/* Returns the share of the calls' time that was waiting. */
static double add_calls(struct adder *adder, struct row *row, const struct profiled_run *run)
{
    const struct ledger *ledger = run->ledger;
    double all_time = 0;
    double all_waiting = 0;
    for (int i = 0; i < within(ledger->call_count, LEDGER_CALLS); i++) {
        int number = call_named(adder->sums, ledger->calls[i].name);
        double time = (double)ledger->calls[i].time;
        double waiting = (double)ledger->calls[i].waiting;
        for (const struct visit *visit = ledger->visits; visit < ledger->visits + LEDGER_VISITS;
             visit++) {
            if (!visit->since || visit->call != i)
                continue;
            time += between(visit->since, run->ended);
            waiting += (double)visit->waiting + between(visit->idle_at, run->ended);
            row->stopped_in = number;
        }
        struct call_sum *call = &adder->sums->calls[number];
        call->count += (double)ledger->calls[i].count;
        call->bytes += (double)ledger->calls[i].bytes;
        call->time += time;
        call->waiting += waiting;
        adder->times[number] += time;
        adder->called[number] = true;
        all_time += time;
        all_waiting += waiting;
    }
    return all_time > 0 ? all_waiting / all_time : 0;
}

static void add_times(struct adder *adder, struct row *row, const struct profiled_run *run)
{
    const struct ledger *ledger = run->ledger;
    bool is_unfinished = ledger->is_in_use || ledger->threads_inside;
    double inside = (double)ledger->inside +
                    (ledger->threads_inside ? between(ledger->inside_since, run->ended) : 0);
    row->is_profiled = true;
    row->is_unfinished |= is_unfinished;
    row->elapsed += between(ledger->began, is_unfinished ? run->ended : ledger->latest_return);
    row->inside += inside;
    /* Threads' calls overlap, so their waiting is scaled to the time that any was inside. */
    row->waiting += inside * add_calls(adder, row, run);
    memcpy(row->program, ledger->program, LEDGER_NAME_BYTES - 1);
}

static void add_volume(struct volume_sum *sum, struct volume volume)
{
    sum->messages += (double)volume.messages;
    sum->bytes += (double)volume.bytes;
}

/* -1 for a process that this mpiexec did not start. A job's id is its world's, plus its round. */
static int row_of_peer(const struct adder *adder, struct peer_name peer)
{
    for (int i = 0; i < world_count; i++)
        if (peer.rank >= 0 && peer.rank < worlds[i]->size &&
            peer.job - worlds[i]->id <= (uint64_t)worlds[i]->ranks[peer.rank].round)
            return adder->first_rows[i] + peer.rank;
    return -1;
}

static void add_traffic(struct adder *adder, int row, const struct ledger *ledger)
{
    struct sums *sums = adder->sums;
    for (int kind = 0; kind < TRAFFIC_KINDS; kind++)
        for (int i = 0; i < SIZE_CLASSES; i++)
            add_volume(&sums->sizes[kind][i], ledger->sizes[kind][i]);
    for (int i = 0; i < within(ledger->flow_count, LEDGER_PEERS); i++) {
        const struct flow *flow = &ledger->flows[i];
        int peer_row = row_of_peer(adder, flow->peer);
        if (peer_row < 0)
            continue;
        int own = row / sums->rows_per_cell;
        int other = peer_row / sums->rows_per_cell;
        for (int kind = 0; kind < TRAFFIC_KINDS; kind++)
            add_volume(&sums->map[kind][own * sums->side + other], flow->sent[kind]);
        add_volume(&sums->map[TRAFFIC_ONE_SIDED][other * sums->side + own], flow->fetched);
    }
}

static void finish_row(struct adder *adder, int number)
{
    struct sums *sums = adder->sums;
    const struct row *row = &sums->rows[number];
    sums->profiled_count += row->is_profiled;
    sums->unfinished_count += row->is_unfinished;
    sums->elapsed += row->elapsed;
    sums->inside += row->inside;
    sums->waiting += row->waiting;
    for (int i = 0; i < sums->call_count; i++) {
        struct call_sum *call = &sums->calls[i];
        if (!adder->called[i])
            continue;
        if (!call->callers || adder->times[i] < call->least)
            call->least = adder->times[i];
        if (!call->callers || adder->times[i] > call->most) {
            call->most = adder->times[i];
            call->most_row = number;
        }
        call->callers++;
        adder->times[i] = 0;
        adder->called[i] = false;
    }
}

static void lay_out_rows(struct adder *adder)
{
    struct sums *sums = adder->sums;
    for (int i = 0; i < world_count; i++) {
        adder->first_rows[i] = sums->row_count;
        sums->row_count += worlds[i]->size;
    }
    sums->rows = allocate((size_t)sums->row_count, sizeof *sums->rows);
    for (int i = 0; i < world_count; i++)
        for (int j = 0; j < worlds[i]->size; j++)
            sums->rows[adder->first_rows[i] + j] =
                (struct row){.rank = &worlds[i]->ranks[j], .stopped_in = -1};
    sums->rows_per_cell = (sums->row_count + MAP_SIDE - 1) / MAP_SIDE;
    sums->side = (sums->row_count + sums->rows_per_cell - 1) / sums->rows_per_cell;
}

struct sums *sums_add_up(struct profiled_run *runs, int count)
{
    struct sums *sums = allocate(1, sizeof *sums);
    struct adder adder = {.sums = sums, .first_rows = allocate((size_t)world_count, sizeof(int))};
    lay_out_rows(&adder);
    qsort(runs, (size_t)count, sizeof *runs, compare_runs);
    for (int row = 0, i = 0; row < sums->row_count; row++) {
        for (; i < count && runs[i].rank == sums->rows[row].rank; i++) {
            add_times(&adder, &sums->rows[row], &runs[i]);
            add_traffic(&adder, row, runs[i].ledger);
        }
        finish_row(&adder, row);
    }
    free(adder.first_rows);
    return sums;
}

void sums_free(struct sums *sums)
{
    free(sums->rows);
    free(sums);
}
