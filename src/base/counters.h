/* Counts of which paths ran, for mpiexec's summary and for MPI_T. Threads may lose an increment:
 * an exact count would cost every message an atomic operation. */
#pragma once

#include "base/compiler.h"

#include <stdatomic.h>

// clang-format off
#define COUNTERS(COUNTER) \
    COUNTER(messages_unexpected, "Messages that arrived before their receive was posted") \
    COUNTER(messages_immediate, "Messages sent inside their call, with no request") \
    COUNTER(messages_virtual_endpoint, "Those of them that threads sent by queues of their own") \
    COUNTER(messages_eager, "Other messages that did not wait for their receive") \
    COUNTER(messages_rendezvous, "Messages that waited for their receive") \
    COUNTER(messages_rendezvous_get, "Those of them that the receiver was asked to get") \
    COUNTER(sends_backlogged, "Sends that found the transport full and were queued") \
    COUNTER(fastboxes_claimed, "Times that a busy sender took a queue of its own to a rank") \
    COUNTER(fastboxes_left, "Times that an idle sender gave such a queue up to others") \
    COUNTER(bytes_pipelined, "Bytes of large messages copied through the transport's buffers") \
    COUNTER(bytes_single_copy, "Bytes read from another process with process_vm_readv") \
    COUNTER(bytes_attached, "Bytes read with plain loads from a mapping of a peer's memory") \
    COUNTER(bytes_shuttled, "Bytes sent in buffers that two ranks hand back and forth") \
    COUNTER(bytes_non_temporal, "Bytes written past the caches for a distant core") \
    COUNTER(bytes_read_for_ownership, "Bytes read so that this core can write their lines next") \
    COUNTER(payloads_demoted, "Payloads marked to leave the L1 cache while their sender waits") \
    COUNTER(sleeps, "Times that a waiting thread slept") \
    COUNTER(progress_thread_visits, "Times that the progress thread worked for the program") \
    COUNTER(collectives_shared, "Collectives run directly on shared memory") \
    COUNTER(collectives_scheduled, "Collectives run as schedules of messages") \
    COUNTER(shareable_bytes, "Bytes of shareable memory in use") \
    COUNTER(huge_page_bytes, "Bytes of shareable memory on huge pages") \
    COUNTER(cache_hits, "Registrations and attachments found in the cache") \
    COUNTER(cache_misses, "Registrations and attachments that had to be made") \
    COUNTER(cache_evictions, "Idle cache entries dropped to stay under the limit") \
    COUNTER(cache_invalidations, "Cache entries dropped because their memory was unmapped") \
    COUNTER(window_direct, "One-sided operations done with loads, stores and atomics") \
    COUNTER(window_rdma, "One-sided operations done by the network's RDMA") \
    COUNTER(window_messages, "One-sided operations sent as messages") \
    COUNTER(device_copies, "Copies that a GPU was asked for") \
    COUNTER(device_kernels, "Kernels that packed, unpacked or reduced on a GPU") \
    COUNTER(device_bytes_staged, "Bytes of messages pipelined to or from a GPU through pinned memory") \
    COUNTER(device_bytes_direct, "Bytes of messages that came from a GPU to a GPU without the host") \
    COUNTER(tcp_bytes, "Bytes sent over tcp") \
    COUNTER(ofi_bytes, "Bytes sent, put or got over ofi") \
    COUNTER(ucx_bytes, "Bytes sent, put or got over ucx") \
    COUNTER(portals4_bytes, "Bytes sent, put or got over portals4")
// clang-format on

#define COUNTER_FIELD(name, help) _Atomic int64_t name;

struct counters {
    COUNTERS(COUNTER_FIELD)
};

INTERNAL struct counters counters;

struct counter {
    const char *name, *help;
    _Atomic int64_t *value;
};

extern const struct counter counter_table[];
extern const size_t counter_count;

static inline void counter_add(_Atomic int64_t *counter, int64_t change)
{
    atomic_store_explicit(counter, atomic_load_explicit(counter, memory_order_relaxed) + change,
                          memory_order_relaxed);
}
