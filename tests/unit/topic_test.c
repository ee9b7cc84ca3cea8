#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "tools/lib/number.h"
#include "tools/lib/topic.h"

static void assert_place(const char *name, size_t topic_size, uint32_t number)
{
    assert_int_equal(topic_place(name).topic_size, topic_size);
    assert_int_equal(topic_place(name).number, number);
}

static void only_a_plain_number_after_the_last_dash_counts(void **state)
{
    (void)state;
    assert_place("orders-12", 6, 12);
    assert_place("a-1-0", 3, 0);
    assert_place("orders", 6, 0);
    assert_place("orders-", 7, 0);
    assert_place("orders-01", 9, 0);
    assert_place("-3", 2, 0);
    assert_place("a-99999999999", 13, 0);
}

static void a_topic_holds_its_own_partitions(void **state)
{
    (void)state;
    assert_true(topic_holds("orders", "orders-3"));
    assert_false(topic_holds("order", "orders-3"));
    assert_false(topic_holds("orders", "orders-eu-3"));
}

static void names_sort_by_topic_then_number(void **state)
{
    (void)state;
    const char *names[] = {"a", "a-0", "a-2", "a-10", "a-1-0", "ab-0", "b"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        assert_int_equal(topic_compare(names[i], names[i]), 0);
        for (size_t j = i + 1; j < COUNT_OF(names); j++)
            assert_true(topic_compare(names[i], names[j]) < 0 &&
                        topic_compare(names[j], names[i]) > 0);
    }
}

static void numbers_are_strict(void **state)
{
    (void)state;
    uint32_t number;
    const char *bad[] = {"", "0", "65", "-1", "+1", " 1", "1 ", "01", "1e1", "4294967297"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(number_parse(bad[i], 1, 64, &number));
    assert_true(number_parse("64", 1, 64, &number));
    assert_int_equal(number, 64);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_plain_number_after_the_last_dash_counts),
        cmocka_unit_test(a_topic_holds_its_own_partitions),
        cmocka_unit_test(names_sort_by_topic_then_number),
        cmocka_unit_test(numbers_are_strict),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
