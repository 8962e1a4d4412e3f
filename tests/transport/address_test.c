#include "transport/address.h"
#include "unit.h"

#include <string.h>

static struct address sample(void)
{
    uint8_t long_part[300];
    memset(long_part, 7, sizeof long_part);
    struct address address;
    address_start(&address);
    assert_true(address_append(&address, 1, "abc", 3));
    assert_true(address_append(&address, 200, long_part, sizeof long_part));
    assert_true(address_append(&address, 2, "", 0));
    return address;
}

static void parts_are_found_past_unknown_ones(void **state)
{
    (void)state;
    struct address address = sample();
    size_t length = 99;
    assert_null(address_fault(&address));
    assert_memory_equal(address.bytes, "\1\1\0\3abc\310\1\54", 10);
    assert_memory_equal(address_part(&address, 1, &length), "abc", 3);
    assert_int_equal(length, 3);
    assert_non_null(address_part(&address, 2, &length));
    assert_int_equal(length, 0);
    assert_null(address_part(&address, 3, &length));
}

static void damaged_addresses_are_named_and_yield_nothing(void **state)
{
    (void)state;
    struct address address = sample();
    size_t whole = address.length;
    size_t length = 0;
    for (address.length = 2; address.length < whole; address.length++) {
        bool between_parts = address.length == 7 || address.length == 310;
        assert_int_equal(address_fault(&address) == NULL, between_parts);
        assert_int_equal(address_part(&address, 1, &length) != NULL, between_parts);
    }
    address.length = 0;
    assert_non_null(strstr(address_fault(&address), "empty"));
    address.length = JOB_ADDRESS_LIMIT + 1;
    assert_non_null(strstr(address_fault(&address), "too long"));
    address.length = whole;
    address.bytes[0]++;
    assert_non_null(strstr(address_fault(&address), "version"));
}

static void a_full_address_still_has_room_for_the_secret(void **state)
{
    (void)state;
    static const uint8_t filler[JOB_ADDRESS_LIMIT];
    struct address address = sample();
    assert_true(address_append(&address, 3, filler, address_room(&address)));
    assert_true(address_append(&address, ADDRESS_SECRET, filler, JOB_SECRET_BYTES));
    assert_false(address_append(&address, 4, filler, 0));
    assert_null(address_fault(&address));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(parts_are_found_past_unknown_ones),
        cmocka_unit_test(damaged_addresses_are_named_and_yield_nothing),
        cmocka_unit_test(a_full_address_still_has_room_for_the_secret),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
