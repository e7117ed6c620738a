#include "support/test.h"

#include <net/if.h>

#include "driver/net/kernel.h"
#include "unit/driver/net/loopback.h"

static void assert_address(struct lgn_address address, const char *expected)
{
    char text[LGN_ADDRESS_TEXT_MAX];
    assert_string_equal(lgn_address_format(&address, text), expected);
}

static void literals_of_both_families_survive_parsing_and_formatting(void **state)
{
    assert_address(test_address("192.0.2.1:0"), "192.0.2.1:0");
    assert_address(test_address("[2001:db8:0::1]:65535"), "[2001:db8::1]:65535");
    assert_int_equal(test_address("[fe80::1%lo]:1").v6.sin6_scope_id, if_nametoindex("lo"));
    assert_int_equal(test_address("[fe80::1%7]:1").v6.sin6_scope_id, 7);
}

static void a_malformed_address_is_shown_the_right_form(void **state)
{
    const char *const texts[] = {
        "",        "host",     "host:",    ":1",      "host:65536",
        "host:-1", "::1:5",    "host:1:2", "[::1]",   "[::1",
        "[::1]5",  "[host]:1", "[]:1",     "host:1 ", "host:99999999999999999999"};
    struct lgn_host_port name;
    for (size_t i = 0; i < LGN_COUNT_OF(texts); i++)
        assert_fails(lgn_host_port_parse(&name, texts[i]), -EINVAL, "host:port");
}

static void a_name_needs_a_lookup_which_prefers_ipv4(void **state)
{
    const struct lgn_host_port name = {"localhost", 80};
    struct lgn_address address;
    assert_false(lgn_address_from_literal(&address, &name));
    assert_ok(lgn_system_network()->ops->resolve(lgn_system_network(), &name, &address));
    assert_address(address, "127.0.0.1:80");
}

static bool equal(const char *a, const char *b)
{
    const struct lgn_address first = test_address(a);
    const struct lgn_address second = test_address(b);
    return lgn_address_equals(&first, &second);
}

static void addresses_differ_by_host_port_family_or_stated_scope(void **state)
{
    assert_true(equal("192.0.2.1:1", "192.0.2.1:1"));
    assert_true(equal("[fe80::1%1]:1", "[fe80::1]:1"));
    assert_false(equal("192.0.2.1:1", "192.0.2.2:1"));
    assert_false(equal("192.0.2.1:1", "192.0.2.1:2"));
    assert_false(equal("0.0.0.0:1", "[::]:1"));
    assert_false(equal("[fe80::1%1]:1", "[fe80::1%2]:1"));
}

static void the_control_group_follows_an_odd_data_group_without_carry(void **state)
{
    struct lgn_address group = test_address("239.1.1.255:9");
    assert_true(lgn_address_is_multicast(&group));
    assert_ok(lgn_address_control_group(&group, &group));
    assert_address(group, "239.1.1.0:9");
    assert_fails(lgn_address_control_group(&group, &group), -EINVAL, "odd");

    group = test_address("[ff05::1:3]:9");
    assert_true(lgn_address_is_multicast(&group));
    assert_ok(lgn_address_control_group(&group, &group));
    assert_address(group, "[ff05::1:4]:9");
}

static int choose(const char *text, sa_family_t family, struct lgn_interface *chosen)
{
    const struct {
        char *name;
        unsigned flags;
        const char *address, *mask;
    } table[] = {
        {"lo", IFF_UP | IFF_LOOPBACK | IFF_MULTICAST, "127.0.0.1:0", "255.255.255.255:0"},
        {"wide", IFF_UP | IFF_MULTICAST, "192.0.2.1:0", "255.255.0.0:0"},
        {"narrow", IFF_UP | IFF_MULTICAST, "192.0.2.129:0", "255.255.255.128:0"},
        {"down", IFF_MULTICAST, "198.51.100.1:0", "255.255.255.252:0"},
        {"tunnel", IFF_UP, "203.0.113.1:0", "255.255.255.255:0"},
        {"wide", IFF_UP | IFF_MULTICAST, "[fe80::1]:0", "[ffff:ffff::]:0"},
        {"wide", IFF_UP | IFF_MULTICAST, "[2001:db8::1]:0", "[ffff::]:0"},
    };
    enum { COUNT = LGN_COUNT_OF(table) };
    struct lgn_address addresses[COUNT], masks[COUNT];
    struct ifaddrs list[COUNT + 1] = {[COUNT] = {.ifa_name = "bare", .ifa_flags = IFF_UP}};
    for (int i = 0; i < COUNT; i++) {
        addresses[i] = test_address(table[i].address);
        masks[i] = test_address(table[i].mask);
        list[i] = (struct ifaddrs){&list[i + 1], table[i].name, table[i].flags,
                                   .ifa_addr = &addresses[i].any, .ifa_netmask = &masks[i].any};
    }
    return lgn_interface_choose(list, text, family, chosen);
}

static void assert_chooses(const char *text, sa_family_t family, const char *expected)
{
    struct lgn_interface chosen;
    assert_ok(choose(text, family, &chosen));
    assert_address(chosen.address, expected);
}

static void an_interface_is_chosen_by_address_subnet_or_name(void **state)
{
    assert_chooses(NULL, AF_INET, "192.0.2.129:0");
    assert_chooses(NULL, AF_INET6, "[2001:db8::1]:0");
    assert_chooses("localhost", AF_INET, "127.0.0.1:0");
    assert_chooses("192.0.2.0:5/25", AF_INET, "192.0.2.1:5");
    assert_chooses("192.0.2.0/24", AF_INET, "192.0.2.129:0");
    assert_chooses("203.0.113.1", AF_INET, "203.0.113.1:0");
    assert_chooses("[fe80::]:6/10", AF_INET6, "[fe80::1]:6");
    assert_chooses("{wide}:7", AF_INET, "192.0.2.1:7");
    assert_chooses("0.0.0.0:8", AF_INET, "0.0.0.0:8");
}

static void an_absent_or_malformed_interface_is_refused(void **state)
{
    struct lgn_interface chosen;
    assert_fails(choose("198.51.100.1", AF_INET, &chosen), -ENODEV, "198.51.100.1");
    assert_fails(choose("{narrow}", AF_INET6, &chosen), -ENODEV, "IPv6");
    const char *const texts[] = {"",           "{}",           "{wide",
                                 "{wide}7",    "{wide}:65536", "192.0.2.1/33",
                                 "192.0.2.1/", "192.0.2.1:x",  "[::1"};
    for (size_t i = 0; i < LGN_COUNT_OF(texts); i++)
        assert_fails(choose(texts[i], AF_INET, &chosen), -EINVAL, "host[:port][/prefix]");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(literals_of_both_families_survive_parsing_and_formatting),
        cmocka_unit_test(a_malformed_address_is_shown_the_right_form),
        cmocka_unit_test(a_name_needs_a_lookup_which_prefers_ipv4),
        cmocka_unit_test(addresses_differ_by_host_port_family_or_stated_scope),
        cmocka_unit_test(the_control_group_follows_an_odd_data_group_without_carry),
        cmocka_unit_test(an_interface_is_chosen_by_address_subnet_or_name),
        cmocka_unit_test(an_absent_or_malformed_interface_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
