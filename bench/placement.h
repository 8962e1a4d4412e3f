/* How far apart the cores of two ranks are just now, which a virtual machine's host may change at
 * any time. It is measured with no library, through the empty file that $PLACEMENT_FILE names. */
#pragma once

#include <fcntl.h>
#include <mpi.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { PLACEMENT_SLOTS = 64, PLACEMENT_TRIPS = 4000 };

struct placement_slot {
    _Alignas(128) _Atomic uint64_t stamp;
};

static inline struct placement_slot *map_placement_slots(const char *path)
{
    size_t bytes = 2 * sizeof(struct placement_slot) * PLACEMENT_SLOTS;
    int file = open(path, O_RDWR);
    void *slots = file < 0 || ftruncate(file, (off_t)bytes)
                      ? MAP_FAILED
                      : mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (slots == MAP_FAILED)
        MPI_Abort(MPI_COMM_WORLD, 1);
    close(file);
    return slots;
}

/* Nanoseconds to hand a cache line over, as in bare.c; or 0 if nobody has asked. */
static inline double hand_over_nanoseconds(int own_rank, int ranks)
{
    static struct placement_slot *slots;
    static uint64_t trips;
    const char *path = getenv("PLACEMENT_FILE");
    if (!path || ranks != 2)
        return 0;
    slots = slots ? slots : map_placement_slots(path);
    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    for (int i = 0; i < PLACEMENT_TRIPS; i++) {
        trips++;
        for (int turn = 0; turn < 2; turn++) {
            _Atomic uint64_t *stamp =
                &slots[turn * PLACEMENT_SLOTS + trips % PLACEMENT_SLOTS].stamp;
            if (turn == own_rank)
                atomic_store_explicit(stamp, trips, memory_order_release);
            while (turn != own_rank && atomic_load_explicit(stamp, memory_order_acquire) != trips)
                continue;
        }
    }
    return (MPI_Wtime() - start) * 1e9 / (2 * PLACEMENT_TRIPS);
}
