/* What a rank makes of a launcher's lines, its map of hosts, and a cgroup's quota. */
#include "base/report.h"
#include "hardware/cores.h"
#include "job/channel.h"
#include "job/exchange.h"
#include "job/mapping.h"
#include "job/wire.h"
#include "unit.h"

#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

static void test_fields_come_in_any_order(void **state)
{
    (void)state;
    const char *line = "rc=0  xvalue=1 value=a=b cmd=get_result big=99999999999999999999 n=-4 e=";
    assert_true(wire_equals(line, "cmd", "get_result"));
    assert_false(wire_equals(line, "cmd", "get"));
    assert_true(wire_equals(line, "value", "a=b"));
    assert_null(wire_find(line, "a"));
    assert_int_equal(wire_number(line, "n", 7), -4);
    assert_int_equal(wire_number(line, "big", 7), 7);
    assert_int_equal(wire_number(line, "value", 7), 7);
    assert_int_equal(wire_number(line, "e", 7), 7);
    assert_int_equal(wire_number("e= 5", "e", 7), 7);
}

static void test_bytes_travel_unchanged(void **state)
{
    (void)state;
    uint8_t bytes[256];
    uint8_t decoded[sizeof bytes];
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (uint8_t)i;
    char *digits = wire_encode(bytes, sizeof bytes);
    assert_int_equal(wire_decode(digits, decoded, sizeof decoded), sizeof bytes);
    assert_memory_equal(decoded, bytes, sizeof bytes);
    assert_int_equal(wire_decode(digits, decoded, sizeof decoded - 1), -1);
    assert_int_equal(wire_decode("abc", decoded, sizeof decoded), -1);
    assert_int_equal(wire_decode("0g", decoded, sizeof decoded), -1);
    free(digits);
}

static void check_mapping(const char *text, const char *expected)
{
    int size = (int)strlen(expected);
    int *hosts = mapping_parse(text, size);
    assert_non_null(hosts);
    for (int rank = 0; rank < size; rank++)
        assert_int_equal(hosts[rank], expected[rank] - '0');
    free(hosts);
}

static void test_mappings(void **state)
{
    (void)state;
    check_mapping("(vector,(0,1,1))", "000");
    check_mapping("(vector,(0,1,2),(1,2,1))", "0012001");
    check_mapping("(vector,(0,1000000000,1000000000))", "00");
    check_mapping("(vector,[(0,2,1)]x2,2,[1,(3,1,2)]x2)", "01012133133");
    check_mapping("(vector,[(0,2,2)]x1000000000)", "00110");
    const char *bad[] = {"",
                         "(vector)",
                         "(vector,[(0,1,1)])",
                         "(vector,[[0]x2]x2)",
                         "(vector,[0]x0)",
                         "(vector,",
                         "(vector,(0,0,1))",
                         "(vector,(0,1,1)",
                         "(vector,(-1,1,1))",
                         "(vector,(0,1,1),)",
                         "(vector,(0,1,99999999999999999999))"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_null(mapping_parse(bad[i], 4));
}

static void test_a_written_mapping_reads_back(void **state)
{
    (void)state;
    enum { SIZE = 8, HOSTS = 3, MAPS = 6561 };
    for (int map = 0; map < MAPS; map++) {
        int hosts[SIZE];
        for (int rank = 0, rest = map; rank < SIZE; rank++, rest /= HOSTS)
            hosts[rank] = rest % HOSTS;
        char *text = mapping_format(hosts, SIZE);
        int *again = mapping_parse(text, SIZE);
        assert_memory_equal(again, hosts, sizeof hosts);
        free(again);
        free(text);
    }
    assert_int_equal(mapping_period((int[]){0, 0, 1, 0, 0, 1, 0}, 7), 3);
}

/* Four ranks on two hosts, each bound to the processor of its rank; this process is the first. */
static uint8_t card[2 * sizeof(struct processors)];
static size_t card_length;
static bool all_on_one_processor;

static bool put(const char *key, const void *value, size_t length)
{
    (void)key;
    memcpy(card, value, card_length = length);
    return true;
}

static bool barrier(void)
{
    return true;
}

static ssize_t get(int rank, const char *key, void *value, size_t capacity)
{
    (void)key;
    memcpy(value, card, card_length);
    if (!rank || all_on_one_processor)
        return (ssize_t)card_length;
    /* A card ends in its mask. */
    struct processors mask = {0};
    processors_add(&mask, PROCESSOR_LIMIT - 1 - rank);
    memcpy((char *)value + capacity - sizeof mask, &mask, sizeof mask);
    return (ssize_t)capacity;
}

static void join_four_ranks(void)
{
    job = (struct job){.size = 4};
    int *hosts = mapping_parse("(vector,(7,1,1),(3,1,1))", job.size);
    assert_int_equal(exchange_join(&(struct store){put, barrier, get}, hosts), 0);
    assert_int_equal(job.host_count, 2);
    assert_int_equal(job.local_size, 2);
    assert_true(job_host_of(0) == 1 && job_host_of(1) == 0 && job_host_of(2) == 1);
    free(launcher_hosts);
    launcher_hosts = NULL;
}

static void test_bound_ranks_are_crowded_only_if_they_share(void **state)
{
    (void)state;
    cpu_set_t mask;
    CPU_ZERO(&mask);
    CPU_SET((size_t)sched_getcpu(), &mask);
    assert_int_equal(sched_setaffinity(0, sizeof mask, &mask), 0);
    join_four_ranks();
    assert_int_equal(job.crowded, cores_in_quota("/proc/self/cgroup", "/sys/fs/cgroup") < 2);
    all_on_one_processor = true;
    join_four_ranks();
    assert_true(job.crowded);
}

static void test_slurms_refusal_of_a_spawn_needs_no_newline(void **state)
{
    (void)state;
    static const char REFUSAL[] = "cmd=spawn-response;rc=-1;errmsg=spawn failed;";
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    assert_true(wire_send(ends[1], REFUSAL, strlen(REFUSAL)));
    channel_open(ends[0]);
    struct job_command command = {
        .count = 1, .arguments = {(char *[]){"x", NULL}, 1}, .directory = "/"};
    assert_int_equal(pmi_launcher.spawn(&command, 1, "port"), MPI_ERR_SPAWN);
    channel_close();
    close(ends[1]);
}

static void write_file(const char *path, const char *text)
{
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fputs(text, file);
    fclose(file);
}

static int remove_entry(const char *path, const struct stat *file, int kind, struct FTW *walk)
{
    (void)file;
    (void)kind;
    (void)walk;
    return remove(path);
}

static void test_quotas(void **state)
{
    (void)state;
    char root[] = "/tmp/weft-test-XXXXXX";
    assert_int_equal(chdir(mkdtemp(root)), 0);
    assert_int_equal(mkdir("a", S_IRWXU) | mkdir("a/b", S_IRWXU) | mkdir("cpu", S_IRWXU), 0);
    write_file("listing", "0::/a/b\n");
    write_file("a/b/cpu.max", "max 100000\n");
    assert_int_equal(cores_in_quota("listing", root), INT_MAX);
    write_file("a/cpu.max", "350000 100000\n");
    assert_int_equal(cores_in_quota("listing", root), 3);
    write_file("cpu.max", "5000 100000\n");
    assert_int_equal(cores_in_quota("listing", root), 1);

    /* In a container, the group's own folder is mounted as the root. */
    write_file("listing", "5:cpuset:/a\n4:cpu,cpuacct:/docker/1234\n");
    write_file("cpu/cpu.cfs_period_us", "100000\n");
    write_file("cpu/cpu.cfs_quota_us", "-1\n");
    assert_int_equal(cores_in_quota("listing", root), INT_MAX);
    write_file("cpu/cpu.cfs_quota_us", "400000\n");
    assert_int_equal(cores_in_quota("listing", root), 4);
    nftw(root, remove_entry, 4, FTW_DEPTH);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_fields_come_in_any_order),
        cmocka_unit_test(test_bytes_travel_unchanged),
        cmocka_unit_test(test_mappings),
        cmocka_unit_test(test_a_written_mapping_reads_back),
        cmocka_unit_test(test_bound_ranks_are_crowded_only_if_they_share),
        cmocka_unit_test(test_slurms_refusal_of_a_spawn_needs_no_newline),
        cmocka_unit_test(test_quotas),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
