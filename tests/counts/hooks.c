/* What -fsanitize=thread makes the core call at each load and store, and the functions that the
 * linker wraps. Each tells the model, and does what was asked. */
#include "lines.h"

#include "progress/progress.h"

#include <sys/types.h>

// NOLINTBEGIN: the compiler and the linker give these names and signatures
#pragma GCC diagnostic ignored "-Wmissing-prototypes"
#pragma GCC diagnostic ignored "-Wunused-parameter"
#define ORDER __ATOMIC_SEQ_CST

// clang-format off
void __tsan_init(void) {}
void __tsan_func_entry(void *caller) {}
void __tsan_func_exit(void *unused) {}
void __tsan_atomic_signal_fence(int order) {}
void __tsan_atomic_thread_fence(int order) { __atomic_thread_fence(ORDER); }
void __tsan_read_range(void *address, size_t length) { lines_access(address, length, false); }
void __tsan_write_range(void *address, size_t length) { lines_access(address, length, true); }

#define PLAIN(bytes) \
    void __tsan_read##bytes(void *address) { lines_access(address, bytes, false); } \
    void __tsan_write##bytes(void *address) { lines_access(address, bytes, true); }

PLAIN(1) PLAIN(2) PLAIN(4) PLAIN(8) PLAIN(16)

#define UPDATE(bits, name, builtin) \
    uint##bits##_t __tsan_atomic##bits##_##name(uint##bits##_t *word, uint##bits##_t value, int order) \
    { lines_access(word, sizeof *word, true); return builtin(word, value, ORDER); }

#define COMPARE(bits, strength) \
    bool __tsan_atomic##bits##_compare_exchange_##strength(uint##bits##_t *word, \
        uint##bits##_t *expected, uint##bits##_t value, int order, int failure_order) \
    { \
        lines_access(word, sizeof *word, true); \
        return __atomic_compare_exchange_n(word, expected, value, false, ORDER, ORDER); \
    }

#define ATOMIC(bits) \
    uint##bits##_t __tsan_atomic##bits##_load(uint##bits##_t *word, int order) \
    { lines_access(word, sizeof *word, false); return __atomic_load_n(word, ORDER); } \
    void __tsan_atomic##bits##_store(uint##bits##_t *word, uint##bits##_t value, int order) \
    { lines_access(word, sizeof *word, true); __atomic_store_n(word, value, ORDER); } \
    UPDATE(bits, exchange, __atomic_exchange_n) \
    UPDATE(bits, fetch_add, __atomic_fetch_add) UPDATE(bits, fetch_sub, __atomic_fetch_sub) \
    UPDATE(bits, fetch_and, __atomic_fetch_and) UPDATE(bits, fetch_or, __atomic_fetch_or) \
    UPDATE(bits, fetch_xor, __atomic_fetch_xor) COMPARE(bits, strong) COMPARE(bits, weak)

ATOMIC(8) ATOMIC(16) ATOMIC(32) ATOMIC(64)

#define COPY(name) \
    void *__real_##name(void *to, const void *from, size_t length); \
    void *__wrap_##name(void *to, const void *from, size_t length) \
    { \
        lines_access(from, length, false); \
        lines_access(to, length, true); \
        return __real_##name(to, from, length); \
    }

COPY(memcpy) COPY(memmove)

#define MAP(name) \
    void *__real_##name(void *address, size_t length, int rights, int flags, int file, off_t at); \
    void *__wrap_##name(void *address, size_t length, int rights, int flags, int file, off_t at) \
    { mappings_have_changed = true; return __real_##name(address, length, rights, flags, file, at); }

MAP(mmap) MAP(mmap64)
    // clang-format on

    int __real_munmap(void *address, size_t length);
int __wrap_munmap(void *address, size_t length)
{
    mappings_have_changed = true;
    return __real_munmap(address, length);
}

void *__real_memset(void *to, int value, size_t length);
void *__wrap_memset(void *to, int value, size_t length)
{
    lines_access(to, length, true);
    return __real_memset(to, value, length);
}

/* On the pretend host each rank has a core, so none waits long enough to sleep. Its polls of its
 * own message queues meanwhile are not counted. */
int __real_progress_wait(struct wait *wait);
int __wrap_progress_wait(struct wait *wait)
{
    bool was_followed = lines_are_followed;
    lines_are_followed = false;
    int error = __real_progress_wait(was_followed ? &(struct wait){0} : wait);
    lines_are_followed = was_followed;
    return error;
}

void __real_breath_take(void);
void __wrap_breath_take(void)
{
    bool was_followed = lines_are_followed;
    lines_are_followed = false;
    __real_breath_take();
    lines_are_followed = was_followed;
}
// NOLINTEND
