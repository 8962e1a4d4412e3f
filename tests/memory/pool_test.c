/* The pool of shareable memory, the tree under it, and attachments. */
#include "random.h"
#include "unit.h"

#include "base/counters.h"
#include "base/settings.h"
#include "memory/interval.h"
#include "memory/shareable.h"

#include <dirent.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static int open_descriptors(void)
{
    int count = 0;
    DIR *folder = opendir("/proc/self/fd");
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

static int64_t free_huge_pages(void)
{
    long count = 0;
    FILE *file = fopen("/sys/kernel/mm/hugepages/hugepages-2048kB/free_hugepages", "r");
    if (file && fscanf(file, "%ld", &count) != 1)
        count = 0;
    if (file)
        fclose(file);
    return count;
}

static struct shareable_place place_of(const void *memory, size_t length)
{
    struct shareable_place place;
    assert_true(shareable_locate(memory, length, &place));
    return place;
}

static int64_t resident_bytes(int descriptor)
{
    struct stat file;
    assert_int_equal(fstat(descriptor, &file), 0);
    return file.st_blocks * 512;
}

static int descriptors_at_start;

static int leaves_nothing(void **state)
{
    (void)state;
    shareable_close();
    settings = setting_defaults;
    return counters.shareable_bytes || counters.huge_page_bytes ||
           open_descriptors() != descriptors_at_start;
}

static void tree_finds_what_a_scan_finds(void **state)
{
    (void)state;
    static struct interval ranges[200];
    static bool present[COUNT_OF(ranges)];
    struct interval *root = NULL;
    uint64_t seed = 1;
    for (int step = 0; step < 20000; step++) {
        int64_t i = random_below(&seed, COUNT_OF(ranges));
        uintptr_t start = random_below(&seed, 500);
        uintptr_t end = start + 1 + random_below(&seed, 40);
        if (present[i]) {
            interval_remove(&root, &ranges[i]);
        } else {
            ranges[i].start = random_below(&seed, 500);
            ranges[i].end = ranges[i].start + 1 + random_below(&seed, step % 7 ? 10 : 200);
            interval_insert(&root, &ranges[i]);
        }
        present[i] = !present[i];
        int missing = 0;
        for (size_t j = 0; j < COUNT_OF(ranges); j++)
            missing += present[j] && ranges[j].start < end && start < ranges[j].end;
        for (struct interval *at = NULL; (at = interval_next(root, start, end, at)); missing--)
            assert_true(present[at - ranges] && at->start < end && start < at->end);
        assert_int_equal(missing, 0);
    }
}

static void random_blocks_keep_their_contents(void **state)
{
    (void)state;
    static struct {
        unsigned char *memory;
        size_t size;
    } blocks[200];
    uint64_t seed = 2;
    for (size_t step = 0; step < 6000 + COUNT_OF(blocks); step++) {
        size_t i = step < 6000 ? (size_t)random_below(&seed, COUNT_OF(blocks)) : step - 6000;
        size_t size = blocks[i].size;
        if (blocks[i].memory) {
            for (size_t at = 0; at < size; at += 1 + size / 16)
                assert_int_equal(blocks[i].memory[at] & blocks[i].memory[size - 1 - at], i);
            assert_true(shareable_free(blocks[i].memory));
            blocks[i].memory = NULL;
        } else if (step < 6000) {
            size_t alignment = (size_t)1 << random_below(&seed, 23);
            size = blocks[i].size = random_below(&seed, 2 << random_below(&seed, 24));
            blocks[i].memory = shareable_allocate(size, alignment);
            assert_non_null(blocks[i].memory);
            assert_int_equal((uintptr_t)blocks[i].memory % larger(alignment, CACHE_LINE), 0);
            for (size_t at = 0; at < size; at += 1 + size / 16)
                blocks[i].memory[at] = blocks[i].memory[size - 1 - at] = i;
            place_of(blocks[i].memory, size);
        }
    }
}

static void many_small_blocks_are_dense(void **state)
{
    (void)state;
    static char *blocks[100000];
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        *(blocks[i] = shareable_allocate(128, 1)) = 1;
    assert_int_equal(counters.shareable_bytes, 128 * COUNT_OF(blocks));
    assert_int_equal(open_descriptors(),
                     descriptors_at_start + 2); /* with the socket that passes them */
    assert_in_range(resident_bytes(place_of(blocks[0], 1).segment.descriptor), 1, 16 * MIB);
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        assert_true(shareable_free(blocks[i]));
}

static void descriptors_stay_few(void **state)
{
    (void)state;
    static char *blocks[2000];
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        assert_non_null(blocks[i] = shareable_allocate(MIB, 1));
    assert_in_range(open_descriptors() - descriptors_at_start, 1, 16);
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        assert_true(shareable_free(blocks[i]));
}

static void freed_pages_go_back_even_if_a_peer_has_them_mapped(void **state)
{
    (void)state;
    char *memory = memset(shareable_allocate(40 * MIB, 1), 1, 40 * MIB);
    struct shareable_place place = place_of(memory, 40 * MIB);
    int descriptor = dup(place.segment.descriptor);
    assert_true(resident_bytes(descriptor) >= 40 * MIB);
    shareable_free(memory);
    assert_int_equal(resident_bytes(descriptor), 0);
    close(descriptor);
}

static void only_live_blocks_are_freed_or_located(void **state)
{
    char *memory = shareable_allocate(256, 1);
    struct shareable_place place = place_of(memory, 256);
    assert_false(shareable_locate(state, 1, &place));
    assert_false(shareable_locate(memory, place.segment_size + 1, &place));
    assert_false(shareable_free(state));
    assert_false(shareable_free(memory + CACHE_LINE));
    assert_true(shareable_free(memory));
    assert_false(shareable_free(memory));
}

static void too_much_is_refused(void **state)
{
    (void)state;
    assert_null(shareable_allocate(SIZE_MAX, 1));
    assert_null(shareable_allocate((size_t)1 << 55, 1));
    assert_null(shareable_allocate((size_t)1 << 44, 1));

    struct rlimit before;
    getrlimit(RLIMIT_FSIZE, &before);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){4 * MIB, before.rlim_max});
    void *common = shareable_allocate_common(8 * MIB, 1);
    void *own = memset(shareable_allocate(8 * MIB, 1), 1, 8 * MIB);
    setrlimit(RLIMIT_FSIZE, &before);
    assert_null(common);
    assert_false(shareable_locate(own, 1, &(struct shareable_place){0}));
    assert_true(shareable_free(own));
}

static void ordinary_pages_stand_in_for_huge_ones(void **state)
{
    (void)state;
    int64_t size = (free_huge_pages() + 2) * 2 * MIB;
    if (size > 256 * MIB)
        skip();
    char *memory = memset(shareable_allocate(size, 1), 1, size);
    assert_int_equal(counters.shareable_bytes, size);
    assert_int_equal(counters.huge_page_bytes, 0);
    shareable_free(memory);
}

static void huge_pages_are_used_and_returned(void **state)
{
    (void)state;
    int64_t before = free_huge_pages();
    if (before < 2)
        skip();
    char *memory = memset(shareable_allocate(3 * MIB, 1), 7, 3 * MIB);
    assert_int_equal(counters.huge_page_bytes, 4 * MIB);
    struct shareable_place place = place_of(memory + 2 * MIB + 5, 1);
    struct attachment *attachment = NULL;
    assert_int_equal(*(char *)shareable_attach(&place, 1, &attachment), 7);
    shareable_release(attachment);
    shareable_free(memory);
    assert_int_equal(free_huge_pages(), before);
}

/* Attaches the bytes, checks their ends, and says whether that needed a new mapping. */
static bool attach_misses(char *memory, size_t length)
{
    static char stamp;
    int64_t misses = counters.cache_misses;
    struct shareable_place place = place_of(memory, length);
    struct attachment *attachment = NULL;
    char *view = shareable_attach(&place, length, &attachment);
    assert_true(view && view != memory);
    memory[0] = memory[length - 1] = ++stamp;
    assert_true(view[0] == stamp && view[length - 1] == stamp);
    shareable_release(attachment);
    return counters.cache_misses > misses;
}

static void attachments_merge_and_end_on_boundaries(void **state)
{
    (void)state;
    char *memory = shareable_allocate(32 * MIB, 1);
    memory -= place_of(memory, 1).offset;
    assert_true(attach_misses(memory, 2 * MIB));
    assert_false(attach_misses(memory + 2 * MIB - 1, 1));
    assert_true(attach_misses(memory + 2 * MIB, 1));
    assert_true(attach_misses(memory + 4 * MIB, 4 * MIB));
    assert_true(attach_misses(memory + 2 * MIB - 1, 2 * MIB + 2));
    assert_false(attach_misses(memory, 8 * MIB));
    assert_true(attach_misses(memory + 32 * MIB - 1, 1));

    struct shareable_place place = place_of(memory, 1);
    struct attachment *attachment = NULL;
    assert_null(shareable_attach(&place, place.segment_size + 1, &attachment));
    shareable_free(memory);
}

static void attachments_follow_an_owner_that_frees_and_allocates(void **state)
{
    (void)state;
    for (int round = 0; round < 6; round++) {
        size_t size = round % 3 == 2 ? 48 * MIB : 100000; /* the larger takes its segment with it */
        char *memory = shareable_allocate(size, 1);
        attach_misses(memory, size);
        shareable_free(memory);
    }
}

static void the_least_recent_attachment_is_evicted(void **state)
{
    (void)state;
    settings.registration_cache_limit = 4 * MIB;
    char *memory = shareable_allocate(8 * MIB, 1);
    assert_true(attach_misses(memory, 1) && attach_misses(memory + 2 * MIB, 1));
    assert_false(attach_misses(memory, 1));
    assert_true(attach_misses(memory + 4 * MIB, 1));
    assert_false(attach_misses(memory, 1));
    assert_true(attach_misses(memory + 2 * MIB, 1));
    shareable_free(memory);
}

static void another_process_attaches(void **state)
{
    (void)state;
    char *memory = memset(shareable_allocate(5000, 1), 0, 5000);
    struct shareable_place place = place_of(memory + 4999, 1);
    if (fork() == 0) {
        struct attachment *attachment = NULL;
        *(char *)shareable_attach(&place, 1, &attachment) = 42;
        _exit(0);
    }
    wait(NULL);
    assert_int_equal(memory[4999], 42);
    shareable_free(memory);
}

int main(void)
{
    descriptors_at_start = open_descriptors();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tree_finds_what_a_scan_finds),
        cmocka_unit_test_teardown(random_blocks_keep_their_contents, leaves_nothing),
        cmocka_unit_test_teardown(many_small_blocks_are_dense, leaves_nothing),
        cmocka_unit_test_teardown(descriptors_stay_few, leaves_nothing),
        cmocka_unit_test_teardown(freed_pages_go_back_even_if_a_peer_has_them_mapped,
                                  leaves_nothing),
        cmocka_unit_test_teardown(only_live_blocks_are_freed_or_located, leaves_nothing),
        cmocka_unit_test_teardown(too_much_is_refused, leaves_nothing),
        cmocka_unit_test_teardown(ordinary_pages_stand_in_for_huge_ones, leaves_nothing),
        cmocka_unit_test_teardown(huge_pages_are_used_and_returned, leaves_nothing),
        cmocka_unit_test_teardown(attachments_merge_and_end_on_boundaries, leaves_nothing),
        cmocka_unit_test_teardown(attachments_follow_an_owner_that_frees_and_allocates,
                                  leaves_nothing),
        cmocka_unit_test_teardown(the_least_recent_attachment_is_evicted, leaves_nothing),
        cmocka_unit_test_teardown(another_process_attaches, leaves_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
