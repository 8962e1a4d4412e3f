#include "tools/mpiexec/placement/deal.h"

#include <stdlib.h>

struct lap {
    struct entry_slots **open, **with_room; /* the first may get more in a later lap */
    int open_count, room_count;
};

static void begin_lap(struct lap *lap, bool is_first, enum excess excess)
{
    int kept = 0;
    for (int i = 0; i < lap->open_count; i++) {
        struct entry_slots *entry = lap->open[i];
        if (!is_first)
            entry->limit += excess == EXCESS_IS_SPREAD ? 1 : entry->slots;
        if (entry->most)
            entry->limit = smaller(entry->limit, entry->most);
        if (entry->used < entry->limit)
            lap->with_room[lap->room_count++] = entry;
        if (excess != EXCESS_IS_REFUSED && entry->slots && entry->limit != entry->most)
            lap->open[kept++] = entry;
    }
    lap->open_count = kept;
}

bool deal_ranks(struct entry_slots *entries, int entry_count, int turn, enum excess excess,
                int *hosts, int count)
{
    struct lap lap = {allocate((size_t)entry_count + 1, sizeof(struct entry_slots *)),
                      allocate((size_t)entry_count + 1, sizeof(struct entry_slots *)), entry_count,
                      0};
    for (int i = 0; i < entry_count; i++)
        lap.open[i] = &entries[i];
    begin_lap(&lap, true, excess);
    int dealt = 0;
    while (dealt < count && (lap.room_count || lap.open_count)) {
        if (!lap.room_count)
            begin_lap(&lap, false, excess);
        int kept = 0;
        for (int i = 0; i < lap.room_count; i++) {
            struct entry_slots *entry = lap.with_room[i];
            for (int j = 0; j < turn && entry->used < entry->limit && dealt < count; j++) {
                hosts[dealt++] = entry->host;
                entry->used++;
            }
            if (entry->used < entry->limit)
                lap.with_room[kept++] = entry;
        }
        lap.room_count = kept;
    }
    free(lap.open);
    free(lap.with_room);
    return dealt == count;
}

void deal_renumber(int *hosts, int count, int host_count, int turn)
{
    int *positions = allocate((size_t)host_count, sizeof *positions); /* from 1 */
    struct entry_slots *entries = allocate((size_t)smaller(host_count, count), sizeof *entries);
    int entry_count = 0;
    for (int rank = 0; rank < count; rank++) {
        int *position = &positions[hosts[rank]];
        if (!*position)
            *position = ++entry_count;
        entries[*position - 1].host = hosts[rank];
        entries[*position - 1].limit++;
    }
    deal_ranks(entries, entry_count, turn, EXCESS_IS_REFUSED, hosts, count);
    free(entries);
    free(positions);
}
