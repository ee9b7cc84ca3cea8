/* quota.bytes, under each `acks`. Node 3 writes, and node 1 leads. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "tests/sim/script.h"

static struct world *world;
static uint32_t partition;
static uint64_t file;
static struct sim_client *writer;

/* The quota is 20 bytes, and the file "old" has 12 of them. */
static void begin(const char *acks)
{
    world = script_begin(3);
    partition = script_partition(world, "p", "1,2,3", "quota.bytes=20");
    assert_int_equal(script_write_text(script_open(world, 1, script_file(world, partition, "old")),
                                       "eleven long\n"),
                     0);
    script_configure(world, partition, acks);
    file = script_file(world, partition, "f");
    writer = script_open(world, 3, file);
}

static int end(void **state)
{
    (void)state;
    world_free(world);
    return 0;
}

static void remove_old(void)
{
    struct command command = {.type = COMMAND_REMOVE_FILE, .partition = partition, .name = "old"};
    assert_int_equal(script_submit(world, 3, &command), 0);
}

static void expect_file(const char *text)
{
    assert_int_equal(script_sync(writer), 0);
    struct sim_client *reader = script_open(world, 2, file);
    assert_int_equal(script_read(reader), 0);
    assert_string_equal((const char *)reader->bytes.data, text);
}

static void a_write_that_does_not_fit_fails_at_once_and_alone(void **state)
{
    (void)state;
    begin("acks=all");
    uint64_t began_ms = world_now_ms(world);
    struct sim_client *small = script_open(world, 3, file);
    sim_client_write(writer, "too long\n");
    sim_client_write(small, "exactly\n");
    assert_int_equal(script_wait(writer), -EDQUOT);
    assert_int_equal(script_wait(small), 0);
    assert_int_equal(script_write_text(writer, "\n"), -EDQUOT);
    assert_true(world_now_ms(world) < began_ms + 500);

    remove_old();
    assert_int_equal(script_write_text(writer, "fits now\n"), 0);
    expect_file("exactly\nfits now\n");
}

/* The next leader has the batch, and no room for another like it. */
static void a_batch_that_is_sent_again_is_not_counted_twice(void **state)
{
    (void)state;
    begin("acks=all");
    struct message_rule rule = {.type = MESSAGE_PRODUCED, .fate = FATE_DROP};
    script_rules(world, &rule, 1);
    sim_client_write(writer, "exactly\n");
    AWAIT(world, rule.count > 0);
    machine_crash(world->machines[1]);
    script_rules(world, NULL, 0);
    assert_int_equal(script_wait(writer), 0);
    expect_file("exactly\n");
}

static void accepted_lines_wait_and_calls_fail_meanwhile(void **state)
{
    (void)state;
    begin("acks=close");
    assert_int_equal(script_write_text(writer, "too long\n"), 0);
    sim_client_flush(writer);
    assert_int_equal(script_wait(writer), -EDQUOT);
    assert_int_equal(script_write_text(writer, "a\n"), -EDQUOT);
    world_run(world, 40000);
    assert_int_equal(script_write_text(writer, "b\n"), -EDQUOT);

    remove_old();
    assert_int_equal(script_write_text(writer, "c\n"), 0);
    expect_file("too long\nc\n");
}

static void spooled_lines_wait_and_hold_up_no_other_partition(void **state)
{
    (void)state;
    begin("acks=local");
    uint64_t other = script_file(world, script_partition(world, "q", "1,2,3", "acks=local"), "f");
    assert_int_equal(script_write_text(writer, "too long\n"), 0);
    world_run(world, 40000);
    assert_int_equal(script_write_text(writer, "a\n"), 0);

    struct sim_client *neighbour = script_open(world, 3, other);
    assert_int_equal(script_write(neighbour, 3), 0);
    assert_int_equal(script_sync(neighbour), 0);
    assert_int_equal(script_size(world, 1, file), 0);

    script_configure(world, partition, "quota.bytes=off");
    expect_file("too long\na\n");
}

static void lines_that_wait_leave_the_end_of_the_spool_to_others(void **state)
{
    (void)state;
    begin("acks=local");
    uint64_t other = script_file(world, script_partition(world, "q", "1,2,3", "acks=local"), "f");
    assert_int_equal(script_write_text(writer, "too long\n"), 0);
    world_run(world, 1000);
    for (uint32_t bytes = SPOOL_BYTES / 32; bytes > 0; bytes /= 4) {
        do
            sim_client_write_lines(writer, 1, bytes, false);
        while (script_wait(writer) == 0);
        assert_int_equal(writer->rc, -ENOSPC);
    }
    assert_int_equal(script_write(script_open(world, 3, other), 3), 0);
}

static void retention_makes_room_for_lines_that_wait(void **state)
{
    (void)state;
    begin("acks=local rotate.ms=1s retention.ms=1s");
    assert_int_equal(script_write_text(writer, "too long\n"), 0);
    assert_int_equal(script_sync(writer), 0);
}

#define TEST(name) cmocka_unit_test_teardown(name, end)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_write_that_does_not_fit_fails_at_once_and_alone),
        TEST(a_batch_that_is_sent_again_is_not_counted_twice),
        TEST(accepted_lines_wait_and_calls_fail_meanwhile),
        TEST(spooled_lines_wait_and_hold_up_no_other_partition),
        TEST(lines_that_wait_leave_the_end_of_the_spool_to_others),
        TEST(retention_makes_room_for_lines_that_wait),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
