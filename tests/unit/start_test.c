/* The START of a stream, as people type it. The times were checked with date(1). */
#include "replication/client/streams/start.h"

#include <stdlib.h>
#include <time.h>

#include "tests/unit/words.h"

#define NOON_MS INT64_C(1772366400000) /* 2026-03-01T12:00:00Z */
#define HOUR_MS INT64_C(3600000)

static struct start parsed(const char *text)
{
    struct start start;
    struct problem problem;
    if (start_parse(text, &start, &problem) < 0)
        fail_msg("%s", problem.cause);
    return start;
}

static void assert_time(const char *text, int64_t time_ms)
{
    struct start start = parsed(text);
    if (start.kind != START_TIME || start.time_ms != time_ms)
        fail_msg("'%s' is off by %lld ms", text, (long long)(start.time_ms - time_ms));
}

static void set_zone(const char *zone)
{
    setenv("TZ", zone, 1);
    tzset();
}

static void words_and_offsets(void **state)
{
    (void)state;
    assert_int_equal(parsed("start").kind, START_OLDEST);
    assert_int_equal(parsed("END").kind, START_END);
    assert_int_equal(parsed("0").kind, START_OFFSET);
    assert_int_equal(parsed("010").offset, 10);
    assert_int_equal(parsed("20260301").offset, 20260301);
    assert_int_equal(parsed("4611686018427387903").offset, UINT64_MAX / 4);
    assert_int_equal(parsed("7").epoch, -1);
    assert_false(parsed("7").framed);
}

static void a_zone_decides_the_time(void **state)
{
    (void)state;
    static const char *const noons[] = {
        "2026-03-01T12:00:00Z", "2026-03-01t12:00z",         "2026-03-01 12:00 UTC",
        "2026-3-1_12:00:00GMT", "2026-03-01T13:00:00+01:00", "2026-03-01 17:30:00 +0530",
        "2026-03-01T7:00-05",   "2026-03-02T00:00+12",       "20260301T120000.000Z",
        "20260301T1200Z",       "2026-03-01T11:59:60Z",      "@1772366400",
    };
    set_zone("JST-9");
    for (size_t i = 0; i < COUNT_OF(noons); i++)
        assert_time(noons[i], NOON_MS);
    assert_time("2026-03-01Z", NOON_MS - 12 * HOUR_MS);
    assert_time("2024-02-29 UTC", INT64_C(1709164800000));
    assert_time("1969-12-31T23:59:59Z", -1000);
}

static void without_one_it_is_local(void **state)
{
    (void)state;
    set_zone("CET-1CEST,M3.5.0,M10.5.0/3");
    assert_time("2026-03-01 13:00", NOON_MS);
    assert_time("2026-03-01T13:00:00", NOON_MS);
    assert_time("2026-03-01", NOON_MS - 13 * HOUR_MS);
    assert_time("2026-04-01 14:00", NOON_MS + HOUR_MS * 24 * 31); /* Summer time. */
}

static void fractions_count_to_the_millisecond(void **state)
{
    (void)state;
    assert_time("2026-03-01T12:00:00.5Z", NOON_MS + 500);
    assert_time("2026-03-01T12:00:00,123999999+00:00", NOON_MS + 123);
    assert_time("@1772366400.04", NOON_MS + 40);
}

static void the_framed_form_may_name_an_epoch(void **state)
{
    (void)state;
    struct start start = parsed("framed,12,3");
    assert_true(start.framed);
    assert_int_equal(start.offset, 12);
    assert_int_equal(start.epoch, 3);
    assert_int_equal(parsed("framed,0,-1").epoch, -1);
    assert_int_equal(parsed("framed,0,-1,7").cursor, 7);
    assert_int_equal(parsed("framed,start").kind, START_OLDEST);
    assert_time("framed,2026-03-01T12:00:00,5Z", NOON_MS + 500);
}

static void anything_else_is_refused_by_name(void **state)
{
    (void)state;
    static const char *const texts[] = {
        "",
        "app.log",
        "-1",
        "+1",
        "1.5",
        "1 ",
        "0x10",
        "12,3",
        "4611686018427387904",
        "99999999999999999999",
        "@",
        "@-1",
        "@1.",
        "@253402300800",
        "2026-03",
        "26-03-01",
        "2026-02-29",
        "2026-13-01",
        "2026-00-10",
        "2026-04-31",
        "2026-03-01T",
        "2026-03-01T12",
        "2026-03-01-12:00",
        "2026-03-01T24:00",
        "2026-03-01T12:60",
        "2026-03-01T12:00:61",
        "2026-03-01T12:00:",
        "2026-03-01T12:00+24",
        "2026-03-01T12:00+01:",
        "2026-03-01 12:00 CET",
        "2026-03-01T12:00ZZ",
        "framed,",
        "framed,1,",
        "framed,1,-2",
        "framed,1,2147483648",
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        struct start start = {.offset = 7};
        struct problem problem;
        if (start_parse(texts[i], &start, &problem) != -EINVAL)
            fail_msg("'%s' is accepted", texts[i]);
        assert_problem_says(&problem, texts[i]);
        assert_int_equal(start.offset, 7);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(words_and_offsets),
        cmocka_unit_test(a_zone_decides_the_time),
        cmocka_unit_test(without_one_it_is_local),
        cmocka_unit_test(fractions_count_to_the_millisecond),
        cmocka_unit_test(the_framed_form_may_name_an_epoch),
        cmocka_unit_test(anything_else_is_refused_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
