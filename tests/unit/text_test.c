/* Values as people read them. */
#include "replication/base/node_numbers.h"
#include "replication/base/text.h"

#include "tests/unit/words.h"

static void sets_are_listed_in_order(void **state)
{
    (void)state;
    struct node_numbers numbers = {0};
    assert_string_equal(node_numbers_text(&numbers, 0).text, "");
    assert_string_equal(
        node_numbers_text(&numbers, nodeset_of(64) | nodeset_of(10) | nodeset_of(1)).text,
        "1,10,64");
    assert_non_null(strstr(node_numbers_text(&numbers, UINT64_MAX).text, ",62,63,64"));
    node_numbers_put(&numbers, 68);
    assert_string_equal(node_numbers_text(&numbers, nodeset_of(4) | nodeset_of(5)).text, "5,68");
}

static void names_cannot_drive_a_terminal(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"plain name.log", "plain name.log"},
        {"\u00e9\u20ac\U0001f600", "\u00e9\u20ac\U0001f600"},
        {"a\nb\x1b[2J\x7f", "a\\x0ab\\x1b[2J\\x7f"},
        {"\\x0a", "\\x5cx0a"},
        {"\xc2\x9b", "\\xc2\\x9b"}, /* A control character beyond ASCII. */
        {"\xc0\xaf", "\\xc0\\xaf"}, /* Overlong. */
        {"\xed\xa0\x80", "\\xed\\xa0\\x80"}, /* A surrogate. */
        {"\xf4\x90\x80\x80", "\\xf4\\x90\\x80\\x80"}, /* Past the last code point. */
        {"\x80\xff\xe2\x82", "\\x80\\xff\\xe2\\x82"}, /* Stray, and cut short. */
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(text_escape(cases[i][0]).text, cases[i][1]);
}

static void the_longest_name_fits_and_longer_text_is_cut(void **state)
{
    (void)state;
    char name[2 * FILE_NAME_BYTES_MAX] = "";
    memset(name, '\n', FILE_NAME_BYTES_MAX);
    assert_int_equal(strlen(text_escape(name).text), 4 * FILE_NAME_BYTES_MAX);
    memset(name, '\n', sizeof name - 1);
    name[0] = 'a';
    assert_int_equal(strlen(text_escape(name).text), 1 + 4 * (FILE_NAME_BYTES_MAX - 1));
}

static void times_are_utc_to_the_millisecond(void **state)
{
    (void)state;
    assert_string_equal(text_time(1772366400007).text, "2026-03-01T12:00:00.007Z");
    assert_string_equal(text_time(INT64_MIN).text, "1970-01-01T00:00:00.000Z");
    assert_string_equal(text_time(INT64_MAX).text, "292278994-08-17T07:12:55.807Z");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sets_are_listed_in_order),
        cmocka_unit_test(names_cannot_drive_a_terminal),
        cmocka_unit_test(the_longest_name_fits_and_longer_text_is_cut),
        cmocka_unit_test(times_are_utc_to_the_millisecond),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
