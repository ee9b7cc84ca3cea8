/* How `isrfs top` draws. */
#include "tools/lib/top_frame.h"

#include "tests/unit/words.h"

static struct top_partition partitions[3];
static struct top_sample sample = {.total = 3, .count = 3, .partitions = partitions};
static struct buffer text;

static int set_up(void **state)
{
    (void)state;
    sample.overview = json_loads("{\"node\": 1, \"controller\": 2, \"causes\": [], \"nodes\": "
                                 "[{\"id\": 1, \"up\": true}, {\"id\": 2, \"up\": false}]}",
                                 0, NULL);
    for (size_t i = 0; i < COUNT_OF(partitions); i++) {
        partitions[i] = (struct top_partition){
            .name = "p",
            .leader = 1,
            .hw = 90,
            .replica_count = 3,
            .replicas = {{1, true, true, 100, 0}, {2, true, true, 90, 5}, {3, false, true, 85, 0}},
        };
    }
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    json_decref(sample.overview);
    buffer_free(&text);
    return 0;
}

static size_t draw(struct top_canvas canvas)
{
    text.size = 0;
    size_t count = top_frame_draw(&text, &sample, canvas);
    buffer_append(&text, "", 1);
    return count;
}

/* On this canvas, with LEOs of three digits, a bar has 20 cells and the mark of HW. */
static void assert_drawn(const char *words)
{
    draw((struct top_canvas){.width = 69, .height = 24});
    if (!strstr((const char *)text.data, words))
        fail_msg("expected '%s' in:\n%s", words, (const char *)text.data);
}

static void bars_meet_at_hw(void **state)
{
    (void)state;
    assert_drawn("  1 leader       ##########|++++++++++  LEO 100\n"
                 "  2 follower     ##########|..........  LEO  90  lag 10, 5 ms\n"
                 "  3 out of sync  #####.....|..........  LEO  85  lag 15, 0 ms\n");
}

static void one_record_among_billions_still_shows(void **state)
{
    (void)state;
    uint64_t leo = UINT64_C(1) << 60;
    partitions[0].hw = partitions[0].replicas[1].leo = leo - 1;
    partitions[0].replicas[0].leo = leo;
    partitions[0].replicas[2].leo = 0;
    assert_drawn("leader       #####|+ ");
    assert_drawn("follower     #####|. ");
    assert_drawn("out of sync  .....|. ");
}

static void an_empty_log_lacks_nothing(void **state)
{
    (void)state;
    partitions[0] = (struct top_partition){
        .leader = 1, .replica_count = 2, .replicas = {{1, true, true, 0, 0}, {.node = 2}}};
    assert_drawn("leader       |                      LEO   0\n");
    assert_drawn("out of sync  |                      not heard from\n");
}

static void trouble_is_named_in_the_heading(void **state)
{
    (void)state;
    partitions[0].leader = 0;
    partitions[1].min_isr = 3;
    partitions[2].leader = 2;
    assert_drawn("NO LEADER");
    assert_drawn("BELOW MIN ISR");
    assert_drawn("LEADER SILENT");
}

static void nothing_overflows_a_screen_of_any_size(void **state)
{
    (void)state;
    memset(partitions[0].name, 'n', PARTITION_NAME_BYTES_MAX);
    for (uint32_t height = 1; height < 20; height++) {
        for (uint32_t width = 1; width < 140; width += 3) {
            size_t count = draw((struct top_canvas){width, height, .unicode = true});
            assert_int_equal(count, height >= 17 ? 3 : height >= 13 ? 2 : 1);
            uint32_t rows = 0;
            uint32_t columns = 0;
            for (const uint8_t *byte = text.data; *byte; byte++) {
                rows += *byte == '\n';
                columns = *byte == '\n' ? 0 : columns + ((*byte & 0xc0) != 0x80);
                assert_true(columns < width);
            }
            assert_int_equal(rows, height);
        }
    }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(bars_meet_at_hw),
        TEST(one_record_among_billions_still_shows),
        TEST(an_empty_log_lacks_nothing),
        TEST(trouble_is_named_in_the_heading),
        TEST(nothing_overflows_a_screen_of_any_size),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
