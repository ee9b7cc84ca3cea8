#include "replication/base/address.h"

#include "tests/unit/words.h"

static struct address parsed(const char *text)
{
    struct address address;
    struct problem problem;
    assert_int_equal(address_parse(text, &address, &problem), 0);
    return address;
}

static void each_address_has_one_spelling(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"192.0.2.1:7420", "192.0.2.1:7420"},
        {"Alpha.Example:07420", "alpha.example:7420"},
        {"alpha.example.:1", "alpha.example.:1"},
        {"compose_node-1:65535", "compose_node-1:65535"},
        {"[2001:DB8:0:0::1]:7420", "[2001:db8::1]:7420"},
        {"[fe80::1%eth0.7]:7420", "[fe80::1%eth0.7]:7420"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct address address = parsed(cases[i][0]);
        assert_string_equal(address_format(&address).text, cases[i][1]);
    }
}

static void a_bad_address_is_refused_with_its_fault(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"", "no port"},
        {"alpha", "no port"},
        {"[::1]", "no port"},
        {":7420", "no host"},
        {"alpha:", "1 to 65535"},
        {"alpha:0", "1 to 65535"},
        {"alpha:65536", "1 to 65535"},
        {"alpha:-1", "1 to 65535"},
        {"alpha:99999999999999999999999", "1 to 65535"},
        {"::1:7420", "needs brackets"},
        {"[alpha]:7420", "not an IPv6 address"},
        {"[fe80::1%]:7420", "interface"},
        {"tcp://alpha:7420", "URL"},
        {"alpha:7420,beta:7420", "commas"},
        {"192.0.2.256:7420", "four numbers"},
        {"192.0.2:7420", "four numbers"},
        {"192.0.2.010:7420", "leading zeros"},
        {"0x7f000001:7420", "four numbers"},
        {"al pha:7420", "host name"},
        {"alpha..example:7420", "host name"},
        {"-alpha:7420", "host name"},
        {"al\npha:7420", "al\\x0apha"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct address address;
        struct problem problem;
        assert_int_equal(address_parse(cases[i][0], &address, &problem), -EINVAL);
        assert_problem_says(&problem, cases[i][1]);
    }
}

static void the_longest_name_fits(void **state)
{
    (void)state;
    char text[HOST_BYTES_MAX + 16];
    for (size_t i = 0; i <= HOST_BYTES_MAX; i++)
        text[i] = i % 50 == 49 ? '.' : 'a';

    struct address address;
    struct problem problem;
    memcpy(text + HOST_BYTES_MAX + 1, ":65535", sizeof ":65535");
    assert_int_equal(address_parse(text, &address, &problem), -EINVAL);
    address = parsed(text + 1);
    assert_string_equal(address_format(&address).text, text + 1);
}

static void special_addresses_are_known(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        bool loopback, wildcard;
    } cases[] = {
        {"127.0.1.1:1", true, false},    {"[0::1]:1", true, false},  {"LocalHost:1", true, false},
        {"127.example:1", false, false}, {"0.0.0.0:1", false, true}, {"[::0]:1", false, true},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct address address = parsed(cases[i].text);
        assert_int_equal(address_is_loopback(&address), cases[i].loopback);
        assert_int_equal(address_is_wildcard(&address), cases[i].wildcard);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_address_has_one_spelling),
        cmocka_unit_test(a_bad_address_is_refused_with_its_fault),
        cmocka_unit_test(the_longest_name_fits),
        cmocka_unit_test(special_addresses_are_known),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
