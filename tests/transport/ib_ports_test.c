/* Which ports a rank gives to UCX, on hosts that are made up. */
#include "transport/ucx/ib_ports.h"
#include "unit.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { NEAR = 10, FAR = 32 };

static const char *choice(struct ib_ports ports, unsigned turn)
{
    static char names[64];
    ib_ports_choose(&ports, turn);
    for (int i = 0; i < ports.count; i++)
        names[i] = ports.port[i].name[0];
    names[ports.count] = '\0';
    return names;
}

static void a_rank_takes_the_nearest(void **state)
{
    (void)state;
    struct ib_ports ports = {2, {{"a", "1", false, 200, FAR}, {"b", "1", false, 200, NEAR}}};
    assert_string_equal(choice(ports, 0), "b");
    assert_string_equal(choice(ports, 1), "b");
    assert_string_equal(choice((struct ib_ports){0}, 0), "");
}

static void a_near_port_of_another_network_does_not_count(void **state)
{
    (void)state;
    struct ib_ports ports = {
        3,
        {{"a", "1", true, 200, NEAR}, {"b", "1", false, 100, NEAR}, {"c", "1", false, 200, FAR}}};
    assert_string_equal(choice(ports, 0), "c");
}

static void ranks_share_out_many_near_ports(void **state)
{
    (void)state;
    struct ib_ports ports = {.count = 4};
    for (int i = 0; i < ports.count; i++)
        ports.port[i] = (struct ib_port){{(char)('a' + i)}, "1", false, 400, NEAR};
    assert_string_equal(choice(ports, 0), "ab");
    assert_string_equal(choice(ports, 1), "cd");
    assert_string_equal(choice(ports, 2), "ab");
}

static void each_plane_keeps_a_port(void **state)
{
    (void)state;
    struct ib_ports ports = {
        3,
        {{"a", "1", false, 200, FAR}, {"b", "2", false, 200, FAR}, {"c", "1", false, 200, NEAR}}};
    assert_string_equal(choice(ports, 0), "cb");
}

static void only_active_ports_of_channel_adapters_are_found(void **state)
{
    (void)state;
    char root[] = "/tmp/weft-ports-XXXXXX", script[1024];
    assert_non_null(mkdtemp(root));
    snprintf(script, sizeof script,
             "cd %s; port() { p=$1/ports/$2; mkdir -p $p/gids; echo $3 >$1/node_type; "
             "echo $4 >$p/state; echo Ethernet >$p/link_layer; echo '100 Gb/sec (4X)' >$p/rate; "
             "echo fe80:0000:0000:0001:2:3:4:5 >$p/gids/0; }; "
             "port mlx5_0 1 '1: CA' '1: DOWN'; port mlx5_0 2 '1: CA' '4: ACTIVE'; "
             "port siw0 1 '4: RNIC' '4: ACTIVE'",
             root);
    assert_int_equal(system(script), 0); // NOLINT(cert-env33-c)
    struct ib_ports ports;
    ib_ports_discover(root, &ports);
    snprintf(script, sizeof script, "rm -r %s", root);
    assert_int_equal(system(script), 0); // NOLINT(cert-env33-c)
    assert_int_equal(ports.count, 1);
    assert_string_equal(ports.port[0].name, "mlx5_0:2");
    assert_string_equal(ports.port[0].subnet, "fe80:0000:0000:0001");
    assert_true(ports.port[0].is_ethernet && ports.port[0].gigabits == 100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_rank_takes_the_nearest),
        cmocka_unit_test(a_near_port_of_another_network_does_not_count),
        cmocka_unit_test(ranks_share_out_many_near_ports),
        cmocka_unit_test(each_plane_keeps_a_port),
        cmocka_unit_test(only_active_ports_of_channel_adapters_are_found),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
