#include "replication/base/settings.h"

#include "tests/unit/words.h"

struct reading {
    int rc;
    struct settings_patch patch;
    struct node_settings node;
    struct problem problem;
};

static struct reading read_bytes(struct slice text)
{
    struct reading reading = {0};
    settings_node_defaults(&reading.node);
    reading.rc = settings_parse(text, &reading.patch, &reading.node, &reading.problem);
    return reading;
}

static struct reading accepted(const char *text)
{
    struct reading reading = read_bytes(slice_of(text));
    if (reading.rc != 0)
        fail_msg("%s", reading.problem.cause);
    return reading;
}

static void assert_refused(struct slice text, const char *words)
{
    struct reading reading = read_bytes(text);
    assert_int_equal(reading.rc, -EINVAL);
    assert_problem_says(&reading.problem, words);
}

static void defaults_are_printed_and_read_back(void **state)
{
    (void)state;
    struct partition_settings settings = settings_partition_defaults();
    settings.value[SETTING_REPLICATION_FACTOR] = 3;
    settings.value[SETTING_MIN_ISR] = 2;
    struct buffer text = {0};
    settings_format(&text, &settings);
    assert_string_equal((char *)text.data, "replication.factor=3\n"
                                           "min.insync.replicas=2\n"
                                           "replica.lag.time.max.ms=10000\n"
                                           "unclean.leader.election.enable=false\n"
                                           "acks=all\n"
                                           "framing=line\n"
                                           "flush.ms=0\n"
                                           "delivery.timeout.ms=30000\n"
                                           "delete.enable=true\n"
                                           "leader.return.ms=60000\n"
                                           "rotate.bytes=off\n"
                                           "rotate.ms=off\n"
                                           "retention.bytes=off\n"
                                           "retention.ms=off\n"
                                           "retention.lock=false\n"
                                           "quota.bytes=off\n"
                                           "replica.replace.ms=3600000\n");
    struct reading reading = accepted((char *)text.data);
    struct partition_settings again = {0};
    settings_apply(&again, &reading.patch);
    assert_memory_equal(&again, &settings, sizeof settings);
    buffer_free(&text);
}

static void text_reads_the_same_however_it_was_saved(void **state)
{
    (void)state;
    static const char *const texts[] = {
        "data.dir=/a b#c\nnode.timeout.ms=1500\n",
        "data.dir=/a b#c\nnode.timeout.ms=1500",
        "data.dir=/a b#c\r\nnode.timeout.ms=1500\r\n",
        "data.dir=/a b#c\rnode.timeout.ms=1500\r",
        "\357\273\277data.dir=/a b#c\n\357\273\277node.timeout.ms=1500\n",
        "DATA.DIR = /a b#c \t\n\n\n    Node.Timeout.MS\t=\t1.5S\n",
        "data.dir\302\240=\302\240/a b#c\302\240\nnode.timeout.ms=1500\302\240ms\n",
        "data.dir: /a b#c\nnode.timeout.ms: 1500\n",
        "data.dir=\"/a b#c\"\nnode.timeout.ms='1500' # quoted\n",
        "# caf\351\n ; it's x=1\ndata.dir=/a b#c # it's here\nnode.timeout.ms=1500 ; slow\n",
        "node.timeout.ms=1500\ndata.dir=/a b#c\nnode.timeout.ms=1.5s\n",
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        struct reading reading = accepted(texts[i]);
        assert_string_equal(reading.node.data_dir, "/a b#c");
        assert_int_equal(reading.node.timeout_ms, 1500);
        assert_int_equal(reading.patch.given, 0);
    }
    assert_string_equal(accepted("data.dir=\" /a ; b # c\"").node.data_dir, " /a ; b # c");
}

static void long_lines_are_neither_cut_nor_split(void **state)
{
    (void)state;
    char *text = memory_format("#%*sacks=1\ndata.dir=/%0*d\nflush.ms%*s=%*s7\n", 198, "", 3000, 0,
                               300, "", 300, "");
    struct reading reading = accepted(text);
    assert_int_equal(reading.patch.given, 1U << SETTING_FLUSH_MS);
    assert_int_equal(reading.patch.value[SETTING_FLUSH_MS], 7);
    assert_int_equal(strlen(reading.node.data_dir), 3001);
    free(text);

    text = memory_format("data.dir=/%0*d", PATH_MAX, 0);
    assert_refused(slice_of(text), "too long");
    free(text);
}

static void units_and_words_have_their_values(void **state)
{
    (void)state;
    assert_int_equal(accepted("disk.reserve.bytes=512MiB").node.disk_reserve_bytes, 512 << 20);
    assert_int_equal(accepted("disk.reserve.bytes=0.5 g").node.disk_reserve_bytes, 512 << 20);
    assert_int_equal(accepted("disk.reserve.bytes=2MB").node.disk_reserve_bytes, 2000000);
    assert_int_equal(accepted("disk.reserve.bytes=0").node.disk_reserve_bytes, 0);
    assert_int_equal(accepted("flush.ms=010").patch.value[SETTING_FLUSH_MS], 10);
    assert_int_equal(accepted("flush.ms=10m").patch.value[SETTING_FLUSH_MS], 600000);
    assert_int_equal(accepted("acks=-1").patch.value[SETTING_ACKS], ACKS_ALL);
    assert_int_equal(accepted("acks=1").patch.value[SETTING_ACKS], ACKS_LEADER);
    assert_int_equal(accepted("acks=Close").patch.value[SETTING_ACKS], ACKS_CLOSE);
    assert_int_equal(accepted("delete.enable=Yes").patch.value[SETTING_DELETE], 1);
    assert_string_equal(accepted("listen=[0::1]:7420").node.listen, "[::1]:7420");
}

static void bad_text_is_refused_with_its_cause(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"node.timout.ms=1s", "nearest valid key is node.timeout.ms"},
        {"MIN_INSYNC_REPLICAS=1", "nearest valid key is min.insync.replicas"},
        {"lag=1", "nearest valid key is replica.lag.time.max.ms"},
        {"acks=most", "all, close, local or 1"},
        {"acks=0", "all, close, local or 1"},
        {"acks=", "invalid value for acks"},
        {"acks", "key=value"},
        {"acks=1\n  close\n", "line 2, 'close'"},
        {"acks=1\r\n\r\nacks=all\r\n", "line 3, 'acks=all': acks is given twice"},
        {"[node]\nacks=1", "no sections"},
        {"replication.factor=0", "1 to 7"},
        {"min.insync.replicas=8", "1 to 7"},
        {"flush.ms=-1", "0 to 1d"},
        {"flush.ms=2.000", "flush.ms=2.000"},
        {"flush.ms=2,000", "flush.ms=2,000"},
        {"flush.ms=0.5ms", "flush.ms=0.5ms"},
        {"flush.ms=1MiB", "flush.ms=1MiB"},
        {"flush.ms=18446744073709551617", "0 to 1d"},
        {"flush.ms=18446744073709552s", "0 to 1d"},
        {"node.timeout.ms=2", "100ms to 1h"},
        {"retention.ms=6M", "6min, or 180d"},
        {"rotate.ms=1.5 M", "the unit M is ambiguous"},
        {"node.timeout.ms=1M", "the unit M is ambiguous"},
        {"retention.ms=1", "ambiguous without a unit"},
        {"retention.ms=365", "365d for days"},
        {"retention.ms='059999'", "59999ms"},
        {"listen=7420", "no port"},
        {"data.dir= # none", "is empty"},
        {"data.dir=~/data", "shell"},
        {"data.dir=/srv/$USER", "shell"},
        {"data.dir=\"/a", "quotes"},
        {"data.dir=\"/a\"/b", "quotes"},
        {"data.dir=\342\200\234/a\342\200\235", "typographic"},
        {"data.dir=/a\\\n", "backslash"},
        {"data.dir=/caf\351", "not UTF-8"},
        {"\033[2J=1", "\\x1b"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_refused(slice_of(cases[i][0]), cases[i][1]);

    assert_refused((struct slice){(const uint8_t *)"\377\376a\0", 4}, "UTF-16");
    assert_refused((struct slice){(const uint8_t *)"acks=1\n\0\0", 9}, "byte 8 is NUL");
}

static void a_small_retention_is_printed_with_its_unit(void **state)
{
    (void)state;
    static const char *const values[] = {"1ms", "59999ms", "60000", "off"};
    for (size_t i = 0; i < COUNT_OF(values); i++) {
        char *line = memory_format("retention.ms=%s", values[i]);
        struct buffer text = {0};
        settings_format_value(&text, SETTING_RETENTION_MS,
                              accepted(line).patch.value[SETTING_RETENTION_MS]);
        assert_string_equal((char *)text.data, values[i]);
        buffer_free(&text);
        free(line);
    }
}

static void a_setting_of_the_other_kind_is_pointed_home(void **state)
{
    (void)state;
    struct reading reading = {0};
    assert_int_equal(settings_parse(slice_of("acks=1"), NULL, &reading.node, &reading.problem),
                     -EINVAL);
    assert_problem_says(&reading.problem, ".state/config");
    assert_int_equal(
        settings_parse(slice_of("data.dir=/a"), &reading.patch, NULL, &reading.problem), -EINVAL);
    assert_problem_says(&reading.problem, "isrfs.conf");
}

static void a_refusal_changes_nothing(void **state)
{
    (void)state;
    struct reading reading = read_bytes(slice_of("acks=1\nnode.timeout.ms=5s\nframing=none\n"));
    assert_int_equal(reading.rc, -EINVAL);
    assert_int_equal(reading.patch.given, 0);
    assert_int_equal(reading.node.timeout_ms, 2000);
}

static void stored_values_are_held_to_the_same_ranges(void **state)
{
    (void)state;
    assert_true(settings_valid(SETTING_MIN_ISR, REPLICAS_MAX));
    assert_false(settings_valid(SETTING_MIN_ISR, 0));
    assert_true(settings_valid(SETTING_ACKS, ACKS_LOCAL));
    assert_false(settings_valid(SETTING_ACKS, ACKS_LOCAL + 1));
    assert_false(settings_valid(SETTING_DELETE, 2));
    assert_false(settings_valid(SETTING_COUNT, 0));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(defaults_are_printed_and_read_back),
        cmocka_unit_test(text_reads_the_same_however_it_was_saved),
        cmocka_unit_test(long_lines_are_neither_cut_nor_split),
        cmocka_unit_test(units_and_words_have_their_values),
        cmocka_unit_test(bad_text_is_refused_with_its_cause),
        cmocka_unit_test(a_setting_of_the_other_kind_is_pointed_home),
        cmocka_unit_test(a_small_retention_is_printed_with_its_unit),
        cmocka_unit_test(a_refusal_changes_nothing),
        cmocka_unit_test(stored_values_are_held_to_the_same_ranges),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
