/* The registration cache, over a mock NIC that remembers the first word of what it registers, as a
 * real one holds on to the pages. */
#include "random.h"
#include "unit.h"

#include "base/counters.h"
#include "base/lock.h"
#include "base/settings.h"
#include "memory/cache.h"
#include "memory/shareable.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { READ = 1, WRITE = 2, THREADS = 4 };

static size_t page;
static atomic_long created, live, pinned_bytes, pin_limit;
static atomic_uint refused_rights;

static bool create(struct registrar *registrar, struct cache_entry *entry, const void *context)
{
    (void)registrar;
    (void)context;
    long bytes = (long)(entry->range.end - entry->range.start);
    if ((pin_limit && pinned_bytes + bytes > pin_limit) || (entry->access & refused_rights))
        return false;
    long *seen = entry->handle = malloc(sizeof *seen);
    *seen = *(long *)entry->range.start;
    pinned_bytes += bytes;
    created++;
    live++;
    return true;
}

static void destroy(struct registrar *registrar, struct cache_entry *entry)
{
    (void)registrar;
    free(entry->handle);
    pinned_bytes -= (long)(entry->range.end - entry->range.start);
    live--;
}

static struct registrar nic = {.create = create, .destroy = destroy},
                        other_nic = {.create = create, .destroy = destroy};

static int each_is_destroyed_once(void **state)
{
    (void)state;
    shareable_close();
    settings = setting_defaults;
    created = 0;
    pin_limit = 0;
    refused_rights = 0;
    return live || pinned_bytes;
}

static long *map_pages(void *where, size_t pages, long stamp)
{
    long *memory = mmap(where, pages * page, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | (where ? MAP_FIXED : 0), -1, 0);
    *memory = stamp;
    return memory;
}

/* What the NIC would send. */
static long use(const void *memory, size_t length, unsigned access)
{
    struct cache_entry *entry = cache_acquire(&nic, memory, length, access);
    long seen = entry ? *(long *)entry->handle : -1;
    if (entry)
        cache_release(entry);
    return seen;
}

static bool ordinary_memory_is_cached(void)
{
    long *memory = map_pages(NULL, 1, 0);
    use(memory, 1, READ);
    bool cached = live == 1;
    munmap(memory, page);
    cache_flush(&nic);
    created = 0;
    return cached;
}

static char *shareable_pages(size_t pages)
{
    return shareable_allocate(pages * page, page);
}

static void hits_by_containment_for_one_registrar(void **state)
{
    (void)state;
    char *memory = shareable_pages(8);
    use(memory + 10, 4 * page - 10, READ);
    use(memory + page, 3 * page, READ);
    assert_int_equal(created, 1);
    use(memory + page, 3 * page + 1, READ);
    assert_int_equal(created, 2);
    cache_release(cache_acquire(&other_nic, memory, 1, READ));
    use(memory, 8 * page, READ);
    assert_true(created == 4 && live == 2);
    assert_true(cache_flush(&other_nic) && live == 1);
    shareable_free(memory);
}

static void rights_widen_while_a_transfer_runs(void **state)
{
    (void)state;
    char *memory = shareable_pages(2);
    struct cache_entry *busy = cache_acquire(&nic, memory, 2 * page, READ);
    use(memory, 2 * page, WRITE);
    use(memory, page, READ | WRITE);
    assert_true(created == 2 && live == 2 && busy->access == READ);
    cache_release(busy);
    assert_int_equal(live, 1);
    shareable_free(memory);
}

static void refused_widening_falls_back(void **state)
{
    (void)state;
    char *memory = shareable_pages(2);
    use(memory, page, WRITE);
    refused_rights = WRITE;
    assert_int_not_equal(use(memory, 2 * page, READ), -1);
    assert_null(cache_acquire(&nic, memory, 2 * page, WRITE));
    shareable_free(memory);
}

static void idle_entries_yield_to_the_locked_memory_limit(void **state)
{
    (void)state;
    char *memory = shareable_pages(8);
    pin_limit = 4 * (long)page;
    use(memory, 3 * page, READ);
    struct cache_entry *busy = cache_acquire(&nic, memory + 4 * page, 3 * page, READ);
    assert_true(busy && live == 1);
    assert_null(cache_acquire(&nic, memory, 3 * page, READ));
    cache_release(busy);
    shareable_free(memory);
}

static void pages_that_the_pool_gives_back_are_forgotten(void **state)
{
    (void)state;
    long *memory = shareable_allocate(40 * MIB, page);
    use(memory, page, READ);
    assert_int_equal(live, 1);
    shareable_free(memory);
    assert_int_equal(live, 0);
}

static void replaced_pages_are_never_sent(void **state)
{
    (void)state;
    if (!ordinary_memory_is_cached())
        skip();
    long *memory = map_pages(NULL, 4, 1);
    assert_true(use(memory, 4 * page, READ) == 1 && use(memory, page, READ) == 1 && created == 1);

    munmap(memory, 4 * page);
    assert_int_equal(use(map_pages(memory, 4, 2), 4 * page, READ), 2);
    assert_int_equal(use(map_pages(memory, 1, 3), 4 * page, READ), 3);
    madvise(memory, page, MADV_DONTNEED);
    assert_int_equal(use(memory, 4 * page, READ), 0);

    long *elsewhere = map_pages(NULL, 1, 4);
    assert_int_equal(use(elsewhere, page, READ), 4);
    assert_ptr_equal(mremap(elsewhere, page, page, MREMAP_MAYMOVE | MREMAP_FIXED, memory), memory);
    assert_int_equal(use(memory, page, READ), 4);
    assert_int_equal(use(map_pages(elsewhere, 1, 5), page, READ), 5);
    munmap(elsewhere, page);
    munmap(memory, 4 * page);
}

static void a_busy_stale_entry_is_retired_later(void **state)
{
    (void)state;
    long *memory = map_pages(NULL, 1, 1);
    struct cache_entry *busy = cache_acquire(&nic, memory, page, READ);
    assert_int_equal(use(map_pages(memory, 1, 2), page, READ), 2);
    assert_int_equal(*(long *)busy->handle, 1);
    long before = live;
    cache_release(busy);
    assert_int_equal(live, before - 1);
    munmap(memory, page);
}

static void the_kernel_still_writes_to_watched_memory(void **state)
{
    (void)state;
    long *memory = map_pages(NULL, 2, 1);
    use(memory, 2 * page, READ);
    madvise(memory, 2 * page, MADV_DONTNEED);
    assert_non_null(getcwd((char *)memory, 2 * page));
    munmap(memory, 2 * page);
}

static void a_mapping_can_grow_after_a_part_was_registered(void **state)
{
    (void)state;
    char *memory = (char *)map_pages(NULL, 8, 1);
    use(memory + 2 * page, page, 1);
    char *grown = mremap(memory, 8 * page, 1000 * page, MREMAP_MAYMOVE);
    assert_ptr_not_equal(grown, MAP_FAILED);
    munmap(grown, 1000 * page);
}

static void a_hole_in_a_mapped_file_is_never_sent_stale(void **state)
{
    (void)state;
    int file = memfd_create("test", 0);
    assert_int_equal(ftruncate(file, (off_t)page), 0);
    long *memory = mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    *memory = 7;
    assert_int_equal(use(memory, page, 1), 7);
    assert_int_equal(fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, (off_t)page),
                     0);
    assert_int_equal(use(memory, page, 1), 0);
    munmap(memory, page);
    close(file);
}

static void assert_child_succeeds(pid_t child)
{
    int status = -1;
    waitpid(child, &status, 0);
    assert_int_equal(status, 0);
}

static void a_fork_disturbs_neither_process(void **state)
{
    (void)state;
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    long *memory = map_pages(NULL, 1, 1);
    use(memory, page, READ);
    pid_t child = fork();
    if (child == 0) {
        close(ends[1]);
        bool right = use(map_pages(memory, 1, 2), page, READ) == 2 &&
                     use(map_pages(memory, 1, 3), page, READ) == 3;
        _exit(read(ends[0], memory, 1) != 0 || !right);
    }
    assert_int_equal(use(map_pages(memory, 1, 4), page, READ), 4);
    struct cache_entry *busy = cache_acquire(&nic, memory, page, READ);
    cache_close();
    munmap(memory, page); /* would hang if the child had kept the userfaultfd */
    cache_release(busy);
    close(ends[0]);
    close(ends[1]);
    assert_child_succeeds(child);
}

static void without_userfaultfd_only_shareable_memory_is_cached(void **state)
{
    (void)state;
    pid_t child = fork();
    if (child == 0) {
        struct sock_filter filter[] = {
            BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
            BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_userfaultfd, 0, 1),
            BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
            BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){COUNT_OF(filter), filter});
        bool cached = ordinary_memory_is_cached();
        use(shareable_pages(1), page, READ);
        _exit(cached || live != 1);
    }
    assert_child_succeeds(child);
}

static char *common;

/* Addresses pass from thread to thread, and the common pages are evicted as others look them up. */
static void *churn(void *argument)
{
    uint64_t seed = (uintptr_t)argument;
    intptr_t stale = 0;
    for (int step = 0; step < 1500; step++) {
        long stamp = (long)(random_next(&seed) >> 1);
        long *memory = map_pages(NULL, 1, stamp);
        stale += use(memory, page, READ) != stamp;
        munmap(memory, page);
        stale += use(common + random_below(&seed, 4) * page, page, 1 + step % 3) == -1;
    }
    return (void *)stale;
}

static void threads_race_releases_lookups_and_unmappings(void **state)
{
    (void)state;
    settings.registration_cache_limit = 6 * (int64_t)page;
    common = shareable_pages(4);
    pthread_t threads[THREADS];
    for (uintptr_t i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, churn, (void *)(i + 1));
    for (int i = 0; i < THREADS; i++) {
        void *stale = NULL;
        pthread_join(threads[i], &stale);
        assert_null(stale);
    }
    shareable_free(common);
}

#define TEST(name) cmocka_unit_test_teardown(name, each_is_destroyed_once)

int main(void)
{
    page = (size_t)getpagesize();
    const struct CMUnitTest tests[] = {
        TEST(without_userfaultfd_only_shareable_memory_is_cached), /* before any is opened */
        TEST(hits_by_containment_for_one_registrar),
        TEST(rights_widen_while_a_transfer_runs),
        TEST(refused_widening_falls_back),
        TEST(idle_entries_yield_to_the_locked_memory_limit),
        TEST(pages_that_the_pool_gives_back_are_forgotten),
        TEST(replaced_pages_are_never_sent),
        TEST(a_busy_stale_entry_is_retired_later),
        TEST(the_kernel_still_writes_to_watched_memory),
        TEST(a_mapping_can_grow_after_a_part_was_registered),
        TEST(a_hole_in_a_mapped_file_is_never_sent_stale),
        TEST(a_fork_disturbs_neither_process),
        TEST(threads_race_releases_lookups_and_unmappings),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
