#include "comm/roster.h"

#include "base/allocate.h"
#include "base/report.h"
#include "message/context.h"
#include "transport/peer.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

/* A roster is a row of these, little-endian, each followed by its address. */
struct roster_entry {
    uint64_t job;
    uint32_t rank, address_length;
};

struct roster roster_pack(const struct rank_map *map, bool with_addresses)
{
    uint8_t *bytes = NULL;
    size_t length = 0;
    size_t capacity = 0;
    for (int rank = 0; rank < map->size; rank++) {
        if (capacity - length < sizeof(struct roster_entry) + JOB_ADDRESS_LIMIT) {
            capacity = 2 * capacity + sizeof(struct roster_entry) + JOB_ADDRESS_LIMIT;
            bytes = reallocate(bytes, capacity, 1);
        }
        int index = rank_map_index(map, rank);
        struct peer_name name = peer_name_at(index);
        size_t address_length =
            with_addresses ? peer_address(index, bytes + length + sizeof(struct roster_entry)) : 0;
        struct roster_entry entry = {htole64(name.job), htole32((uint32_t)name.rank),
                                     htole32((uint32_t)address_length)};
        memcpy(bytes + length, &entry, sizeof entry);
        length += sizeof entry + address_length;
    }
    return (struct roster){bytes, (int64_t)length};
}

/* The index of the first process of `rest`, which then starts at the next; -1 if damaged. */
static int take_entry(struct roster *rest)
{
    struct roster_entry entry;
    if (rest->length < (int64_t)sizeof entry)
        return -1;
    memcpy(&entry, rest->bytes, sizeof entry);
    struct peer_name name = {le64toh(entry.job), (int32_t)le32toh(entry.rank)};
    size_t address_length = le32toh(entry.address_length);
    uint8_t *address = (uint8_t *)rest->bytes + sizeof entry;
    rest->length -= (int64_t)(sizeof entry + address_length);
    if (rest->length < 0 || address_length > JOB_ADDRESS_LIMIT || name.rank < 0)
        return -1;
    rest->bytes = address + address_length;
    if (name.job == job.id)
        return name.rank < job.size ? name.rank : -1;
    return address_length ? peer_introduce(name, address, address_length) : peer_index_of(name);
}

int roster_unpack(struct roster roster, struct rank_map *map)
{
    int *indices = allocate((size_t)roster.length / sizeof(struct roster_entry), sizeof *indices);
    int count = 0;
    int index = 0;
    while (roster.length > 0 && (index = take_entry(&roster)) >= 0)
        indices[count++] = index;
    if (index >= 0)
        *map = rank_map_from_indices(indices, count);
    free(indices);
    return index >= 0 ? MPI_SUCCESS
                      : FAIL(MPI_ERR_OTHER, "the list of the other side's processes is damaged; "
                                            "check that both sides run the same version of Weft");
}

bool roster_is_own_job(const struct rank_map *map)
{
    for (int rank = 0; rank < map->size; rank++)
        if (rank_map_index(map, rank) >= job.size)
            return false;
    return true;
}

uint64_t roster_hash_member(const struct rank_map *map, int rank)
{
    struct peer_name name = peer_name_at(rank_map_index(map, rank));
    return context_of_process(name.job, name.rank);
}

uint64_t roster_hash(const struct rank_map *map)
{
    uint64_t hash = 0;
    for (int rank = 0; rank < map->size; rank++)
        hash = hash_mix(hash, roster_hash_member(map, rank));
    return hash;
}

bool roster_is_named_first(const struct rank_map *ours, const struct rank_map *theirs)
{
    struct peer_name we = peer_name_at(rank_map_index(ours, 0));
    struct peer_name they = peer_name_at(rank_map_index(theirs, 0));
    return we.job != they.job ? we.job < they.job : we.rank < they.rank;
}
