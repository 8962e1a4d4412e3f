/* What the kernel's files say of a host, against the numbering that made them. */
#include "base/allocate.h"
#include "hardware/topology.h"
#include "unit.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* Two sockets of two NUMA nodes of two L3 caches of three cores of two threads. As on some servers,
 * numbers alternate between the sockets, and second threads come last. */
enum { THREADS = 48 };
static const int SIZES[LEVELS] = {[LEVEL_THREAD] = 1, [LEVEL_CORE] = 2,    [LEVEL_L3] = 6,
                                  [LEVEL_NUMA] = 12,  [LEVEL_SOCKET] = 24, [LEVEL_HOST] = THREADS};

static int number_at(int position)
{
    return 1000 + position % 2 * 24 + position % 24 / 2 * 2 + position / 24;
}

static void write_list(char *path, const struct processors *mask)
{
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, S_IRWXU);
    }
    FILE *file = fopen(path, "w");
    char *list = processor_list_format(mask);
    fprintf(file, "%s\n", list);
    fclose(file);
    free(list);
    free(path);
}

static struct processors part_around(int position, enum level level)
{
    struct processors mask = {0};
    for (int i = 0; i < SIZES[level]; i++)
        processors_add(&mask, number_at(position / SIZES[level] * SIZES[level] + i));
    return mask;
}

static void write_host(const char *root)
{
    static const char *const FILES[LEVELS] = {[LEVEL_CORE] = "topology/thread_siblings_list",
                                              [LEVEL_L3] = "cache/index3/shared_cpu_list",
                                              [LEVEL_SOCKET] = "topology/core_siblings_list"};
    struct processors nodes = {0};
    for (int position = 0; position < THREADS; position++) {
        for (enum level level = LEVEL_CORE; level < LEVELS; level++) {
            struct processors mask = part_around(position, level);
            int node = position / SIZES[LEVEL_NUMA] * 2; /* the odd ones are memory alone */
            processors_add(&nodes, node);
            if (level == LEVEL_NUMA)
                write_list(text_format("%s/node/node%d/cpulist", root, node), &mask);
            else if (FILES[level])
                write_list(text_format("%s/cpu/cpu%d/%s", root, number_at(position), FILES[level]),
                           &mask);
        }
    }
    write_list(text_format("%s/node/has_cpu", root), &nodes);
}

static int remove_entry(const char *path, const struct stat *file, int kind, struct FTW *walk)
{
    (void)file;
    (void)kind;
    (void)walk;
    return remove(path);
}

static void test_parts_and_their_order(void **state)
{
    (void)state;
    char root[] = "/tmp/weft-test-XXXXXX";
    write_host(mkdtemp(root));
    struct processors all = part_around(0, LEVEL_HOST);
    struct topology topology = topology_from_kernel(root, &all, false);
    nftw(root, remove_entry, 4, FTW_DEPTH);
    assert_int_equal(topology.count, THREADS);
    for (int position = 0; position < THREADS; position++) {
        assert_int_equal(topology.processors[position].number, number_at(position));
        for (enum level level = LEVEL_THREAD; level < LEVELS; level++)
            assert_int_equal(topology.processors[position].part[level],
                             SIZES[level] ? position / SIZES[level] : NO_PART);
    }
    struct processors cache = part_around(30, LEVEL_L3);
    assert_int_equal(topology_part_holding(&topology, LEVEL_CORE, &cache), NO_PART);
    assert_int_equal(topology_part_holding(&topology, LEVEL_L2, &cache), NO_PART);
    assert_int_equal(topology_part_holding(&topology, LEVEL_L3, &cache), number_at(30));
    assert_int_equal(topology_part_holding(&topology, LEVEL_SOCKET, &cache), number_at(24));
    free(topology.processors);
}

static void test_with_no_files_each_processor_is_a_core(void **state)
{
    (void)state;
    struct processors some = part_around(0, LEVEL_L3);
    struct topology topology = topology_from_kernel("/nowhere", &some, true);
    assert_int_equal(topology_count(&topology, LEVEL_CORE), SIZES[LEVEL_L3]);
    assert_int_equal(topology_count(&topology, LEVEL_L3), 0);
    assert_int_equal(topology_count(&topology, LEVEL_SOCKET), 1);
    free(topology.processors);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_parts_and_their_order),
        cmocka_unit_test(test_with_no_files_each_processor_is_a_core),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
