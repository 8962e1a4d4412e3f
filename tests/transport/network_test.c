/* The parts of the network transports that need no peer. */
#include "base/settings.h"
#include "random.h"
#include "transport/network/packet.h"
#include "transport/network/ports.h"
#include "transport/network/proof.h"
#include "transport/ofi/wire.h"
#include "transport/tcp/frame.h"
#include "transport/tcp/tcp.h"
#include "unit.h"

#include <arpa/inet.h>
#include <glob.h>
#include <stdlib.h>

static struct in6_addr ip(const char *text)
{
    struct in6_addr address = {.s6_addr = {[10] = 0xff, 0xff}};
    assert_true(inet_pton(AF_INET, text, &address.s6_addr[12]) ||
                inet_pton(AF_INET6, text, &address));
    return address;
}

static struct way way(const char *text, int prefix, int port, uint32_t megabits)
{
    bool is_ipv4 = !strchr(text, ':');
    return (struct way){.ip = ip(text),
                        .number = 5000,
                        .prefix = (uint8_t)(prefix + (is_ipv4 ? 96 : 0)),
                        .port = (uint8_t)port,
                        .priority = is_ipv4,
                        .megabits = megabits};
}

/* The example in the appendix of the paper that defines SipHash. */
static void proofs_are_siphash(void **state)
{
    (void)state;
    uint8_t counting[16];
    for (int i = 0; i < 16; i++)
        counting[i] = (uint8_t)i;
    assert_int_equal(proof_of(counting, counting, 15), 0xa129ca6149be45e5);
}

static void a_proof_depends_on_the_secret_the_role_and_every_byte_said(void **state)
{
    (void)state;
    uint8_t secret[JOB_SECRET_BYTES] = {1}, said[2][GREETING_BYTES] = {{1}, {2}};
    uint64_t proof = greeting_proof(secret, true, said[0], said[1]);
    assert_int_not_equal(proof, greeting_proof(secret, false, said[0], said[1]));
    assert_int_not_equal(proof, greeting_proof(secret, true, said[1], said[0]));
    for (size_t at = 0; at < sizeof said + sizeof secret; at++) {
        uint8_t *byte = at < sizeof said ? (uint8_t *)said + at : secret + (at - sizeof said);
        *byte ^= 1;
        assert_int_not_equal(proof, greeting_proof(secret, true, said[0], said[1]));
        *byte ^= 1;
    }
}

static void lists_name_interfaces_and_subnets(void **state)
{
    (void)state;
    static const struct {
        const char *list, *address;
        enum listing answer;
    } cases[] = {
        {"", "192.0.2.1", NOT_LISTED},
        {"eth1", "192.0.2.1", LISTED},
        {"eth", "192.0.2.1", NOT_LISTED},
        {" ib0, eth*\r\n", "192.0.2.1", LISTED},
        {"192.0.2.1", "192.0.2.1", LISTED},
        {"192.0.2.0/25", "192.0.2.127", LISTED},
        {"192.0.2.0/25", "192.0.2.128", NOT_LISTED},
        {"0.0.0.0/0", "2001:db8::1", NOT_LISTED},
        {"::/0", "192.0.2.1", NOT_LISTED},
        {"2001:DB8::/32", "2001:db8::1", LISTED},
        {"eth1,192.0.2.0/33", "192.0.2.1", LIST_MALFORMED},
        {"192.0.2/24", "192.0.2.1", LIST_MALFORMED},
        {"192.0.2.0/", "192.0.2.1", LIST_MALFORMED},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct in6_addr address = ip(cases[i].address);
        if (ways_listed(cases[i].list, "eth1", &address) != cases[i].answer)
            fail_msg("'%s' with %s", cases[i].list, cases[i].address);
    }
}

static struct ways peer_ways(void)
{
    return (struct ways){6,
                         {way("127.0.0.1", 8, 0, 10000), way("203.0.113.1", 24, 1, 100000),
                          way("198.51.100.2", 24, 2, 100000), way("2001:db8::2", 64, 3, 1000),
                          way("192.0.2.2", 24, 3, 1000), way("2001:db8:1::2", 64, 4, 10000)}};
}

static void ways_are_tried_best_first(void **state)
{
    (void)state;
    struct ways own = {4,
                       {way("203.0.113.1", 24, 0, 100000), way("192.0.2.1", 24, 1, 1000),
                        way("2001:db8::1", 64, 1, 1000), way("2001:db8:1::1", 64, 2, 10000)}};
    static const char *const expected[] = {"[2001:db8:1::2]:5000", "192.0.2.2:5000",
                                           "[2001:db8::2]:5000", "198.51.100.2:5000",
                                           "203.0.113.1:5000"};
    struct ways theirs = peer_ways();
    char text[WAY_TEXT_BYTES];
    ways_rank(&theirs, &own, false);
    assert_int_equal(theirs.count, COUNT_OF(expected));
    for (int i = 0; i < theirs.count; i++) {
        way_describe(&theirs.way[i], text);
        assert_string_equal(text, expected[i]);
        assert_int_equal(way_adds_bandwidth(&theirs.way[i], &own, 10000), i == 0);
    }
    theirs = peer_ways();
    ways_rank(&theirs, &own, true);
    way_describe(&theirs.way[0], text);
    assert_int_equal(theirs.count, 1);
    assert_string_equal(text, "127.0.0.1:5000");
}

static const char *decode_tcp(const uint8_t *bytes, size_t length)
{
    struct ways ways, own = peer_ways();
    uint8_t again[TCP_ADDRESS_LIMIT];
    const char *reason = ways_decode(bytes, length, &ways);
    if (!reason) {
        assert_int_equal(ways_encode(&ways, again), length);
        assert_memory_equal(again, bytes, length);
        ways_rank(&ways, &own, false);
        assert_true(ways.count > 0);
    }
    return reason;
}

static const char *decode_ofi(const uint8_t *bytes, size_t length)
{
    struct ofi_address address;
    uint8_t again[OFI_ADDRESS_LIMIT];
    const char *reason = ofi_address_decode(bytes, length, &address);
    if (!reason) {
        assert_int_equal(ofi_address_encode(&address, again), length);
        assert_memory_equal(again, bytes, length);
    }
    return reason;
}

/* From the heap, so that a sanitizer sees a read past the end. */
static const char *decode_copy(const char *(*decode)(const uint8_t *, size_t), const uint8_t *bytes,
                               size_t length)
{
    uint8_t *copy = memcpy(malloc(length + !length), bytes, length);
    const char *reason = decode(copy, length);
    free(copy);
    return reason;
}

static void check_damage(const char *(*decode)(const uint8_t *, size_t), uint8_t *bytes,
                         size_t length)
{
    assert_null(decode_copy(decode, bytes, length));
    for (size_t other = 0; other < JOB_ADDRESS_LIMIT; other++)
        if (other != length)
            assert_string_equal(decode_copy(decode, bytes, other), "its address is damaged");
    uint64_t random = 1;
    for (int round = 0; round < 20000; round++) {
        uint8_t damaged[JOB_ADDRESS_LIMIT];
        memcpy(damaged, bytes, sizeof damaged);
        for (int i = 0; i <= round % 3; i++)
            damaged[random_below(&random, (int64_t)length)] = (uint8_t)random_next(&random);
        decode_copy(decode, damaged,
                    round % 2 ? length : (size_t)random_below(&random, sizeof damaged));
    }
    bytes[0]++;
    assert_non_null(strstr(decode(bytes, length), "another version"));
}

static void damaged_addresses_are_refused(void **state)
{
    (void)state;
    uint8_t bytes[JOB_ADDRESS_LIMIT] = {0};
    struct ways ways = peer_ways();
    check_damage(decode_tcp, bytes, ways_encode(&ways, bytes));
    assert_string_equal(decode_tcp(bytes, ways_encode(&(struct ways){0}, bytes)),
                        "it listens on no interface");

    struct ofi_address address = {
        7, 2, {{1, 2, false, 16, "first"}, {3, 0, true, ENDPOINT_NAME_LIMIT, "second"}}};
    check_damage(decode_ofi, bytes, ofi_address_encode(&address, bytes));
    assert_string_equal(decode_ofi(bytes, ofi_address_encode(&(struct ofi_address){0}, bytes)),
                        "it has no endpoint");
}

static void rails_pair_up_by_network(void **state)
{
    (void)state;
    struct ofi_address own = {
        0, 4, {{.network = 9, .ip = 1}, {.network = 5}, {.network = 5}, {.network = 6}}};
    struct ofi_address theirs = {0, 3, {{.network = 9, .ip = 1}, {.network = 6}, {.network = 5}}};
    int partners[OFI_RAIL_LIMIT];
    ofi_address_pair(&own, &theirs, false, partners);
    assert_memory_equal(partners, ((int[]){-1, 2, -1, 1}), sizeof partners);
    ofi_address_pair(&own, &theirs, true, partners);
    assert_memory_equal(partners, ((int[]){0, 2, -1, 1}), sizeof partners);
    ofi_address_pair(&own, &(struct ofi_address){0, 1, {{.network = 4}}}, false, partners);
    assert_memory_equal(partners, ((int[]){0, -1, -1, -1}), sizeof partners);
}

/* Whatever is accepted is within the limits that the readers rely on. */
static void random_frames_and_packets_stay_in_bounds(void **state)
{
    (void)state;
    uint64_t random = 2;
    int frames = 0, packets = 0;
    for (int round = 0; round < 200000; round++) {
        uint8_t bytes[GREETING_BYTES];
        for (size_t at = 0; at < sizeof bytes; at++)
            bytes[at] =
                random_below(&random, 2) ? 0 : (uint8_t)(random_next(&random) >> (56 + round % 8));
        struct frame frame;
        if (frame_decode(bytes, &frame)) {
            frames++;
            assert_true(frame_size(&frame) <= FRAME_BYTES + AM_HEADER_LIMIT + PAYLOAD_LIMIT);
            assert_true(frame_size(&frame) % 8 == 0 &&
                        (frame.kind != FRAME_AM || frame.handler < HANDLER_COUNT));
        }
        struct am_prefix prefix;
        size_t length = (size_t)random_below(&random, sizeof bytes);
        const uint8_t *header = am_read(&(struct reader){.next = bytes, .left = length}, &prefix);
        if (header) {
            packets++;
            assert_true(header + prefix.header_length + prefix.length <= bytes + length &&
                        prefix.handler < HANDLER_COUNT);
        }
    }
    assert_true(frames > 100 && packets > 100);
}

static void a_greeting_survives_the_wire(void **state)
{
    (void)state;
    struct greeting said = {.from = {UINT64_MAX, 3}, .to = {7, INT32_MAX}, .nonce = 99}, heard;
    uint8_t bytes[GREETING_BYTES];
    memset(said.host, 'h', sizeof said.host);
    greeting_encode(&said, bytes);
    assert_true(greeting_decode(bytes, &heard));
    assert_true(names_equal(heard.from, said.from) && names_equal(heard.to, said.to) &&
                heard.nonce == 99);
    assert_int_equal(strlen(heard.host), CONTACT_HOST_BYTES - 1);
    bytes[7]++;
    assert_false(greeting_decode(bytes, &heard));
}

static size_t count_files(const char *pattern)
{
    glob_t found;
    glob(pattern, 0, NULL, &found);
    size_t count = found.gl_pathc;
    globfree(&found);
    return count;
}

static void tcp_opens_on_loopback_alone_and_closes_without_a_trace(void **state)
{
    (void)state;
    job = (struct job){.size = 1, .host_count = 1};
    size_t descriptors = count_files("/proc/self/fd/*");
    for (int round = 0; round < 20; round++) {
        uint8_t address[JOB_ADDRESS_LIMIT];
        struct ways ways;
        assert_null(tcp_transport.open(true));
        assert_null(ways_decode(address, tcp_transport.address(address, sizeof address), &ways));
        assert_int_equal(ways.count, 1);
        assert_int_equal(ways_listed("127.0.0.0/8,::1", "", &ways.way[0].ip), LISTED);
        assert_false(tcp_transport.poller.poll());
        tcp_transport.close();
    }
    assert_int_equal(count_files("/proc/self/fd/*"), descriptors);
}

static void tcp_declines_with_a_reason(void **state)
{
    (void)state;
    job = (struct job){.size = 2, .host_count = 2};
    settings.tcp_include = "nothing0";
    assert_non_null(strstr(tcp_transport.open(true), "leave no interface"));
    settings.tcp_exclude = "192.0.2.0/99";
    assert_non_null(strstr(tcp_transport.open(true), "take interfaces and subnets"));
    settings = setting_defaults;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(proofs_are_siphash),
        cmocka_unit_test(a_proof_depends_on_the_secret_the_role_and_every_byte_said),
        cmocka_unit_test(lists_name_interfaces_and_subnets),
        cmocka_unit_test(ways_are_tried_best_first),
        cmocka_unit_test(damaged_addresses_are_refused),
        cmocka_unit_test(rails_pair_up_by_network),
        cmocka_unit_test(random_frames_and_packets_stay_in_bounds),
        cmocka_unit_test(a_greeting_survives_the_wire),
        cmocka_unit_test(tcp_opens_on_loopback_alone_and_closes_without_a_trace),
        cmocka_unit_test(tcp_declines_with_a_reason),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
