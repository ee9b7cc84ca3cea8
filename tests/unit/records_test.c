/* Counting lines. */
#include "replication/partition/records.h"

#include "replication/base/memory.h"
#include "tests/sim/random.h"
#include "tests/unit/words.h"

static void an_unfinished_line_is_a_record_but_not_a_whole_line(void **state)
{
    (void)state;
    assert_int_equal(records_count((struct slice){0}), 0);
    assert_int_equal(records_count(slice_of("\n\n")), 2);
    assert_int_equal(records_count(slice_of("a\r\nb")), 2);
    assert_int_equal(records_whole_size((struct slice){0}), 0);
    assert_int_equal(records_whole_size(slice_of("abc")), 0);
    assert_int_equal(records_whole_size(slice_of("a\nb\ncd")), 4);
    assert_int_equal(records_whole_size((struct slice){(const uint8_t *)"\0\n", 2}), 2);
}

static void a_batch_of_empty_lines_overflows_no_counter(void **state)
{
    (void)state;
    uint8_t *bytes = memset(memory_zeroed(BATCH_BYTES_MAX), '\n', BATCH_BYTES_MAX);
    assert_int_equal(records_count((struct slice){bytes, BATCH_BYTES_MAX}), BATCH_BYTES_MAX);
    free(bytes);
}

static void every_length_and_alignment_counts_as_a_plain_loop_does(void **state)
{
    (void)state;
    struct random random = {1};
    uint8_t bytes[5000];
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (uint8_t)RANDOM_OF(&random, '\n', '\n' | 0x80, 'a', 0);

    for (size_t start = 0; start < 16; start++) {
        uint32_t lines = 0;
        for (size_t end = start + 1; end <= sizeof bytes; end++) {
            bool ends_line = bytes[end - 1] == '\n';
            assert_int_equal(records_count((struct slice){bytes + start, end - start}), lines + 1);
            lines += ends_line;
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_unfinished_line_is_a_record_but_not_a_whole_line),
        cmocka_unit_test(a_batch_of_empty_lines_overflows_no_counter),
        cmocka_unit_test(every_length_and_alignment_counts_as_a_plain_loop_does),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
