/* Scenarios: what a writer is told, and that its records are stored once, whole and in order. */
#include <inttypes.h>
#include <stdio.h>

#include "replication/client/state.h"
#include "tests/sim/scenario.h"

static const struct produce_message *last_sent(node_id from, node_id to, enum message_type type)
{
    return &scenario_sent(from, to, type, scenario_sent_count(from, to, type) - 1)->produce;
}

/* Redpanda 3003. A's HW passes offset 7 while its write is waiting, but with another record. */
static void scenario_17_a_deposed_leader_acknowledges_nothing(void **state)
{
    (void)state;
    scenario_begin("ABC", "");
    scenario_write(A, 7, 'a');
    scenario_limit(A, B, 7, NEVER);
    scenario_limit(A, C, 7, NEVER);
    struct sim_client *writer = scenario_write_to_leader(A, 1, 'x');

    scenario_fate(A, B, MESSAGE_PRODUCE, FATE_SKIP);
    scenario_elect(B);
    scenario_lift_limit(A, B);
    scenario_write(MOUNT, 1, 'y');
    UNTIL(scenario_log(A)->hw == 8);
    scenario_run(1000);
    assert_string_equal(scenario_stored(A), "7a 1y");
    assert_int_equal(scenario_sent_count(A, B, MESSAGE_PRODUCE), 1);
    assert_true(writer->busy);

    scenario_fate(A, B, MESSAGE_PRODUCE, FATE_PASS);
    scenario_reconnect(A, B);
    assert_int_equal(script_wait(writer), 0);
    scenario_end("7a 1y 1x");
}

/* Redpanda 3039. The next leader knows the batch from its journal. It stores no second copy, and
 * answers only when its own HW has passed the first. */
static void scenario_18_a_resent_batch_is_stored_once(void **state)
{
    (void)state;
    scenario_begin("ABC", "");
    scenario_write(MOUNT, 3, 'a');
    scenario_limit(A, B, 4, 3);
    scenario_fate(A, MOUNT, MESSAGE_PRODUCED, FATE_SKIP);
    struct sim_client *writer = scenario_write_to_leader(MOUNT, 1, 'x');
    assert_int_equal(scenario_log(A)->hw, 4);

    scenario_fate(C, B, MESSAGE_FETCH, FATE_HOLD);
    scenario_kill(A);
    scenario_await_leader(B, 1);
    scenario_run(1000);
    assert_int_equal(last_sent(MOUNT, B, MESSAGE_PRODUCE)->sequence, 4);
    assert_int_equal(scenario_log(B)->leo, 4);
    assert_int_equal(scenario_log(B)->hw, 3);
    assert_true(writer->busy);

    scenario_fate(C, B, MESSAGE_FETCH, FATE_PASS);
    assert_int_equal(script_wait(writer), 0);
    scenario_end("3a 1x");
}

/* KAFKA-15591. A leader that took any number from a producer it did not know would store the second
 * batch first, and then take the first for a duplicate. */
static void scenario_18_a_second_batch_waits_for_the_first(void **state)
{
    (void)state;
    scenario_begin("ABC", "");
    scenario_fate(MOUNT, A, MESSAGE_PRODUCE, FATE_SKIP);
    struct sim_client *first = scenario_start_write(MOUNT, 'x');
    scenario_run(50);
    assert_int_equal(last_sent(MOUNT, A, MESSAGE_PRODUCE)->sequence, 1);

    scenario_fate(MOUNT, A, MESSAGE_PRODUCE, FATE_PASS);
    struct sim_client *second = scenario_start_write(MOUNT, 'y');
    scenario_run(1000);
    assert_int_equal(last_sent(A, MOUNT, MESSAGE_PRODUCED)->sequence, 2);
    assert_int_equal(last_sent(A, MOUNT, MESSAGE_PRODUCED)->error, ERROR_RETRY);
    assert_int_equal(scenario_log(A)->leo, 0);

    scenario_reconnect(MOUNT, A);
    assert_int_equal(script_wait(first), 0);
    assert_int_equal(script_wait(second), 0);
    scenario_end("1x 1y");
}

/* A mount's first batch is sent and does not arrive. Nor will others, until the link is mended. */
static struct sim_client *delay_a_batch(void)
{
    scenario_begin("ABC", "delivery.timeout.ms=1s");
    scenario_fate(MOUNT, A, MESSAGE_PRODUCE, FATE_SKIP);
    struct sim_client *writer = scenario_start_write(MOUNT, 'x');
    assert_int_equal(script_wait(writer), -ETIMEDOUT);
    return writer;
}

static void mend_the_link(void)
{
    scenario_fate(MOUNT, A, MESSAGE_PRODUCE, FATE_PASS);
    scenario_reconnect(MOUNT, A);
}

static void assert_the_delayed_batch_is_refused(void)
{
    mend_the_link();
    scenario_run(1000);
    assert_int_equal(scenario_leadership()->leader, A);
    assert_int_equal(scenario_leadership()->leader_epoch, 0);
    links_inject(scenario.world->links, MOUNT, A, LANE_DATA,
                 scenario_sent_frame(MOUNT, A, MESSAGE_PRODUCE, 0));
    scenario_run(50);
    assert_int_equal(last_sent(A, MOUNT, MESSAGE_PRODUCED)->sequence, 1);
    assert_int_equal(last_sent(A, MOUNT, MESSAGE_PRODUCED)->error, ERROR_RETRY);
    assert_int_equal(scenario_log(A)->leo, 0);
}

/* KIP-890. The names, the leader and the epoch are all as they were; only the ids differ. */
static void scenario_20_a_batch_for_a_removed_partition_is_refused(void **state)
{
    (void)state;
    sim_client_close(delay_a_batch());
    scenario_remove_file("f");
    struct command removal = {.type = COMMAND_REMOVE_PARTITION, .name = "orders"};
    assert_int_equal(script_submit(scenario.world, MOUNT, &removal), 0);
    scenario.partition = script_partition(scenario.world, "orders", "5,6,7", "");
    scenario.file = script_file(scenario.world, scenario.partition, "f");

    assert_the_delayed_batch_is_refused();
    scenario_write(MOUNT, 1, 'y');
    scenario_end("1y");
}

static void scenario_20_a_batch_from_an_earlier_start_is_refused(void **state)
{
    (void)state;
    delay_a_batch();
    scenario_kill(MOUNT);
    scenario_restart(MOUNT);

    assert_the_delayed_batch_is_refused();
    scenario_write(MOUNT, 1, 'y');
    scenario_end("1y");
}

/* The fetch speaks for records that C has lost since. Believed, it would put C back in the ISR. */
static void scenario_20_a_fetch_from_an_earlier_start_is_refused(void **state)
{
    (void)state;
    scenario_begin("ABC", "");
    scenario_write(A, 5, 'a');
    scenario_forget_messages();
    scenario_reconnect(A, C);
    assert_int_equal(scenario_sent(C, A, MESSAGE_FETCH, 0)->session.position.leo, 5);

    scenario_cut_power(C);
    scenario_limit(A, C, 0, NEVER);
    scenario_fate(C, A, MESSAGE_FETCH, FATE_SKIP);
    scenario_restart(C);
    scenario_run(1000);
    assert_int_equal(scenario_log(C)->leo, 0);

    scenario_fate(C, A, MESSAGE_FETCH, FATE_PASS);
    links_inject(scenario.world->links, C, A, LANE_DATA,
                 scenario_sent_frame(C, A, MESSAGE_FETCH, 0));
    scenario_run(1000);
    assert_int_equal(scenario_sent_count(A, C, MESSAGE_SESSION_END), 1);
    assert_false(scenario_remote(A, C)->known);
    assert_string_equal(scenario_names(scenario_leadership()->isr), "AB");

    scenario_reconnect(A, C);
    scenario_end("5a");
}

/* The lost batch is sent again under its number, which the next one does not use. */
static void scenario_24_the_batch_after_a_timeout_is_stored(void **state)
{
    (void)state;
    struct sim_client *writer = delay_a_batch();
    mend_the_link();
    assert_int_equal(script_write_text(writer, "y\n"), 0);
    assert_int_equal(last_sent(MOUNT, A, MESSAGE_PRODUCE)->sequence, 2);
    assert_int_equal(last_sent(MOUNT, A, MESSAGE_PRODUCE)->floor, 2);
    scenario_end("1x 1y");
}

/* The lines are stored, and only the answer is lost. The writer's buffer grows while it retries. */
static void a_write_that_is_repeated_after_a_timeout_is_stored_once(void **state)
{
    (void)state;
    scenario_begin("ABC", "delivery.timeout.ms=1s");
    struct sim_client *writer = scenario_open(MOUNT);
    assert_int_equal(script_write_text(writer, "a"), 0);
    scenario_fate(A, MOUNT, MESSAGE_PRODUCED, FATE_SKIP);
    assert_int_equal(script_write_text(writer, "\nb\nc"), -ETIMEDOUT);
    assert_int_equal(scenario_log(A)->hw, 2);
    assert_int_equal(script_write_text(writer, "\nb\nc\n"), -ETIMEDOUT);

    scenario_fate(A, MOUNT, MESSAGE_PRODUCED, FATE_PASS);
    scenario_reconnect(MOUNT, A);
    assert_int_equal(script_write_text(writer, "\nb\nc\nd\n"), 0);
    scenario_end("1a 1b 1c 1d");
}

/* EROFS would have the writer send the line once more, perhaps through another descriptor. */
static void only_a_write_that_is_no_repeat_is_refused_in_an_outage(void **state)
{
    (void)state;
    struct sim_client *writer = delay_a_batch();
    assert_int_equal(script_write_text(writer, "x\n"), -ETIMEDOUT);
    assert_int_equal(script_write_text(writer, "x\n"), -ETIMEDOUT);
    assert_int_equal(script_write_text(writer, "y\n"), -EROFS);
    mend_the_link();
    scenario_run(1000);
    scenario_end("1x");
}

enum { LINE_BYTES = 2, LINE_COUNT = WRITE_BYTES_MAX / LINE_BYTES, SHORTFALL = 47 };

/* Writes the bytes from `start` to `end` of an endless text of equal lines. */
static int write_part(struct sim_client *writer, size_t start, size_t end)
{
    struct buffer text = {0};
    for (size_t at = start; at < end; at++)
        buffer_append(&text, (at + 1) % LINE_BYTES ? "x" : "\n", 1);
    buffer_append(&text, "", 1);
    int rc = script_write_text(writer, (const char *)text.data);
    buffer_free(&text);
    return rc;
}

/* A write of the greatest size times out. The next has the same bytes, but ends a little sooner. */
static struct sim_client *begin_a_split_repeat(void)
{
    scenario_begin("ABC", "delivery.timeout.ms=1s");
    struct sim_client *writer = scenario_open(MOUNT);
    scenario_fate(MOUNT, A, MESSAGE_PRODUCE, FATE_SKIP);
    assert_int_equal(write_part(writer, 0, WRITE_BYTES_MAX), -ETIMEDOUT);
    assert_int_equal(write_part(writer, 0, WRITE_BYTES_MAX - SHORTFALL), -ETIMEDOUT);
    mend_the_link();
    scenario_run(1000);
    assert_int_equal(write_part(writer, 0, WRITE_BYTES_MAX - SHORTFALL), 0);
    assert_int_equal(scenario_log(A)->hw, LINE_COUNT);
    return writer;
}

static void end_with_lines(uint64_t count)
{
    char records[32];
    snprintf(records, sizeof records, "%" PRIu64 "x", count);
    scenario_end(records);
}

static void a_repeat_that_the_kernel_splits_is_stored_once(void **state)
{
    (void)state;
    struct sim_client *writer = begin_a_split_repeat();
    assert_int_equal(write_part(writer, WRITE_BYTES_MAX - SHORTFALL, WRITE_BYTES_MAX + LINE_BYTES),
                     0);
    assert_int_equal(script_sync(writer), 0);
    end_with_lines(LINE_COUNT + 1);
}

static void a_write_that_only_begins_like_a_repeat_is_stored(void **state)
{
    (void)state;
    struct sim_client *writer = begin_a_split_repeat();
    assert_int_equal(script_write_text(writer, "\n"), 0);
    end_with_lines(LINE_COUNT + LINE_COUNT - SHORTFALL / LINE_BYTES);
}

static void a_sync_stores_a_write_that_only_began_like_a_repeat(void **state)
{
    (void)state;
    struct sim_client *writer = begin_a_split_repeat();
    assert_int_equal(script_sync(writer), 0);
    assert_int_equal(scenario_log(A)->hw, LINE_COUNT + LINE_COUNT - SHORTFALL / LINE_BYTES);
    assert_int_equal(script_write_text(writer, "\n"), 0);
    end_with_lines(LINE_COUNT + LINE_COUNT - SHORTFALL / LINE_BYTES);
}

/* Only the first write after the timeout is a repeat, and it too is acknowledged only when safe. */
static void a_repeat_waits_for_the_batch_that_timed_out(void **state)
{
    (void)state;
    scenario_begin("ABC", "");
    scenario_fate(MOUNT, A, MESSAGE_PRODUCE, FATE_SKIP);
    struct sim_client *writer = scenario_start_write(MOUNT, 'x');
    scenario_run(50);
    sim_client_interrupt(writer);
    assert_int_equal(script_wait(writer), -ETIMEDOUT);
    assert_int_equal(script_write_text(writer, "x\n"), -ETIMEDOUT);

    mend_the_link();
    assert_int_equal(script_write_text(writer, "x\n"), 0);
    assert_int_equal(scenario_log(A)->hw, 1);
    assert_int_equal(script_write_text(writer, "x\n"), 0);
    scenario_end("2x");
}

/* Nothing was promised, so the stop neither waits long nor fails. */
static void a_stopping_node_gives_up_a_batch_that_timed_out(void **state)
{
    (void)state;
    delay_a_batch();
    struct machine *machine = scenario.world->machines[MOUNT];
    machine_stop(machine);
    UNTIL(!machine->node);
    assert_int_equal(machine->failure.code, 0);
    scenario_restart(MOUNT);
    scenario_end("");
}

/* The next leader sees a gap in the mount's numbers that no retry will fill. */
static void scenario_24_the_batch_after_a_lost_tail_is_stored(void **state)
{
    (void)state;
    scenario_begin("ABC", "acks=1");
    scenario_write(MOUNT, 3, 'a');
    scenario_await_sync();
    scenario_limit(A, B, 3, NEVER);
    scenario_limit(A, C, 3, NEVER);
    struct sim_client *writer = scenario_start_write(MOUNT, 'x');
    assert_int_equal(script_wait(writer), 0);
    scenario_kill(A);
    scenario_await_leader(B, 1);
    assert_int_equal(scenario_log(B)->leo, 3);

    assert_int_equal(script_write_text(writer, "y\n"), 0);
    assert_int_equal(last_sent(MOUNT, B, MESSAGE_PRODUCE)->sequence, 5);
    assert_int_equal(script_sync(writer), -EIO); /* Its writer hears that x is gone. */
    scenario_end("3a 1y");
}

/* "ab" is kept back, and the write that would have ended its line fails. Whatever that descriptor
 * wrote next would be the end of another line, so it resumes with the line after that. */
static void scenario_27_a_line_is_never_spliced(void **state)
{
    (void)state;
    scenario_begin("ABC", "min.insync.replicas=3 delivery.timeout.ms=1s");
    struct sim_client *waits = scenario_open(MOUNT);
    struct sim_client *fails_at_once = scenario_open(MOUNT);
    assert_int_equal(script_write_text(waits, "ab"), 0);
    assert_int_equal(script_write_text(fails_at_once, "ab"), 0);
    scenario_kill(C);
    scenario_run(50);
    assert_int_equal(script_write_text(waits, "c\nde"), -EROFS);
    assert_int_equal(script_write_text(fails_at_once, "c\nde"), -EROFS);

    scenario_restart(C);
    scenario_await_sync();
    scenario_run(50);
    scenario_write(MOUNT, 1, 'g');
    assert_int_equal(script_write_text(waits, "f\nh\n"), 0);
    assert_int_equal(script_write_text(fails_at_once, "f"), 0);
    assert_int_equal(script_write_text(fails_at_once, "f\n"), 0);
    assert_int_equal(script_write_text(fails_at_once, "i\n"), 0);
    sim_client_close(waits);
    sim_client_close(fails_at_once);
    scenario_run(1000);
    scenario_end("1g 1h 1i");
}

/* A writer that repeats the refused write loses nothing, wherever the refusal found it. */
static void a_repeated_write_finishes_its_line(void **state)
{
    (void)state;
    scenario_begin("ABC", "min.insync.replicas=3 delivery.timeout.ms=1s");
    struct sim_client *waits = scenario_open(MOUNT);
    struct sim_client *fails_at_once = scenario_open(MOUNT);
    assert_int_equal(script_write_text(waits, "a"), 0);
    scenario_kill(C);
    scenario_run(50);
    assert_int_equal(script_write_text(waits, "\nb"), -EROFS);
    assert_int_equal(script_write_text(waits, "\nb"), -EROFS);
    assert_int_equal(script_write_text(fails_at_once, "c\nd"), -EROFS);

    scenario_restart(C);
    scenario_await_sync();
    scenario_run(50);
    assert_int_equal(script_write_text(waits, "\nb"), 0);
    assert_int_equal(script_write_text(waits, "\n"), 0);
    assert_int_equal(script_write_text(fails_at_once, "c\nd\n"), 0);
    scenario_end("1a 1b 1c 1d");
}

/* As under python -u, which writes no newline after a text that failed. */
static void a_print_after_a_failed_one_is_whole(void **state)
{
    (void)state;
    scenario_begin("ABC", "min.insync.replicas=3 delivery.timeout.ms=1s");
    struct sim_client *writer = scenario_open(MOUNT);
    assert_int_equal(script_write_text(writer, "a"), 0);
    assert_int_equal(script_write_text(writer, "\n"), 0);
    scenario_kill(C);
    scenario_run(50);
    assert_int_equal(script_write_text(writer, "b\nc"), -EROFS);

    scenario_restart(C);
    scenario_await_sync();
    scenario_run(50);
    assert_int_equal(script_write_text(writer, "d\ne"), 0);
    assert_int_equal(script_write_text(writer, "\n"), 0);
    scenario_end("1a 1d 1e");
}

/* The first line reaches the leader and the second does not. Neither is dropped or doubled. */
static void accepted_lines_outlast_any_outage(void **state)
{
    (void)state;
    scenario_begin("ABC", "acks=close delivery.timeout.ms=1s");
    scenario_fate(A, MOUNT, MESSAGE_PRODUCED, FATE_SKIP);
    struct sim_client *writer = scenario_start_write(MOUNT, 'x');
    assert_int_equal(script_wait(writer), 0);
    UNTIL(scenario_log(A)->hw == 1);
    scenario_fate(MOUNT, A, MESSAGE_PRODUCE, FATE_SKIP);
    assert_int_equal(script_write_text(writer, "y\n"), 0);
    assert_int_equal(script_sync(writer), -ETIMEDOUT);
    scenario_run(60000);
    assert_int_equal(script_write_text(writer, "n\n"), -EROFS);

    scenario_fate(A, MOUNT, MESSAGE_PRODUCED, FATE_PASS);
    scenario_fate(MOUNT, A, MESSAGE_PRODUCE, FATE_PASS);
    scenario_reconnect(MOUNT, A);
    assert_int_equal(script_write_text(writer, "z\n"), 0);
    assert_int_equal(script_sync(writer), 0);
    scenario_end("1x 1y 1z");
}

static void records_that_no_write_waits_for_leave_together(void **state)
{
    (void)state;
    scenario_begin("ABC", "acks=close framing=write");
    struct sim_client *writer = script_open(scenario.world, A, scenario.file);
    assert_int_equal(script_write_text(writer, "x\n"), 0);
    assert_int_equal(script_write_text(writer, "y\n"), 0);
    assert_int_equal(scenario_log(A)->leo, 0);
    UNTIL(scenario_log(A)->hw == 2);
    scenario_end("1x 1y");
}

static struct machine *stop_with_a_queue(void)
{
    scenario_begin("ABC", "acks=close delivery.timeout.ms=20s");
    scenario_fate(MOUNT, A, MESSAGE_PRODUCE, FATE_HOLD);
    assert_int_equal(script_wait(scenario_start_write(MOUNT, 'x')), 0);
    struct machine *machine = scenario.world->machines[MOUNT];
    machine_stop(machine);
    scenario_run(19000);
    assert_non_null(machine->node);
    return machine;
}

static void a_stopping_node_waits_for_its_queue(void **state)
{
    (void)state;
    struct machine *machine = stop_with_a_queue();
    scenario_fate(MOUNT, A, MESSAGE_PRODUCE, FATE_PASS);
    UNTIL(!machine->node);
    assert_int_equal(machine->failure.code, 0);
    scenario_restart(MOUNT);
    scenario_end("1x");
}

static void a_stopping_node_fails_if_its_queue_stands_still(void **state)
{
    (void)state;
    struct machine *machine = stop_with_a_queue();
    scenario_run(4000);
    assert_null(machine->node);
    assert_int_equal(machine->failure.code, -ECANCELED);
    scenario_fate(MOUNT, A, MESSAGE_PRODUCE, FATE_SKIP);
    scenario_restart(MOUNT);
    scenario_end("");
}

/* Each simulated writer is a user of its own. These two fill a share by counting alone. */
static struct producer_shared *shared_on(node_id id)
{
    return &node_client(scenario.world->machines[id]->node)->producer_shared;
}

static uint64_t fill_share(struct budget *budget, const struct sim_client *writer)
{
    uint64_t room = budget_room(budget, writer->number);
    budget_add(budget, writer->number, room);
    return room;
}

static void a_user_with_a_full_queue_waits_and_others_do_not(void **state)
{
    (void)state;
    scenario_begin("ABC", "acks=close");
    struct sim_client *greedy = script_open(scenario.world, MOUNT, scenario.file);
    struct sim_client *other = script_open(scenario.world, MOUNT, scenario.file);
    uint64_t filled = fill_share(&shared_on(MOUNT)->queued, greedy);
    scenario_fate(MOUNT, A, MESSAGE_PRODUCE, FATE_SKIP);
    assert_int_equal(script_write_text(greedy, "a\n"), 0);
    assert_int_equal(script_write_text(other, "b\n"), 0);
    sim_client_write(greedy, "c\n");
    scenario_run(1000);
    assert_true(greedy->busy);

    mend_the_link();
    assert_int_equal(script_wait(greedy), 0);
    budget_remove(&shared_on(MOUNT)->queued, greedy->number, filled);
    assert_int_equal(script_sync(greedy), 0);
    assert_int_equal(shared_on(MOUNT)->written.used, 0);
    scenario_end("1a 1b 1c");
}

static void a_write_without_room_fails_at_once_and_can_be_repeated(void **state)
{
    (void)state;
    scenario_begin("ABC", "");
    struct sim_client *greedy = script_open(scenario.world, MOUNT, scenario.file);
    assert_int_equal(script_write_text(greedy, "a"), 0);
    uint64_t filled = fill_share(&shared_on(MOUNT)->written, greedy);
    assert_int_equal(script_write_text(greedy, "\nc\n"), -ENOBUFS);
    scenario_write(MOUNT, 1, 'b');

    budget_remove(&shared_on(MOUNT)->written, greedy->number, filled);
    assert_int_equal(script_write_text(greedy, "\nc\n"), 0);
    scenario_end("1b 1a 1c");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(scenario_17_a_deposed_leader_acknowledges_nothing),
        cmocka_unit_test(scenario_18_a_resent_batch_is_stored_once),
        cmocka_unit_test(scenario_18_a_second_batch_waits_for_the_first),
        cmocka_unit_test(scenario_20_a_batch_for_a_removed_partition_is_refused),
        cmocka_unit_test(scenario_20_a_batch_from_an_earlier_start_is_refused),
        cmocka_unit_test(scenario_20_a_fetch_from_an_earlier_start_is_refused),
        cmocka_unit_test(scenario_24_the_batch_after_a_timeout_is_stored),
        cmocka_unit_test(scenario_24_the_batch_after_a_lost_tail_is_stored),
        cmocka_unit_test(scenario_27_a_line_is_never_spliced),
        cmocka_unit_test(a_repeated_write_finishes_its_line),
        cmocka_unit_test(a_write_that_is_repeated_after_a_timeout_is_stored_once),
        cmocka_unit_test(only_a_write_that_is_no_repeat_is_refused_in_an_outage),
        cmocka_unit_test(a_repeat_that_the_kernel_splits_is_stored_once),
        cmocka_unit_test(a_write_that_only_begins_like_a_repeat_is_stored),
        cmocka_unit_test(a_sync_stores_a_write_that_only_began_like_a_repeat),
        cmocka_unit_test(a_repeat_waits_for_the_batch_that_timed_out),
        cmocka_unit_test(a_stopping_node_gives_up_a_batch_that_timed_out),
        cmocka_unit_test(a_print_after_a_failed_one_is_whole),
        cmocka_unit_test(accepted_lines_outlast_any_outage),
        cmocka_unit_test(records_that_no_write_waits_for_leave_together),
        cmocka_unit_test(a_stopping_node_waits_for_its_queue),
        cmocka_unit_test(a_stopping_node_fails_if_its_queue_stands_still),
        cmocka_unit_test(a_user_with_a_full_queue_waits_and_others_do_not),
        cmocka_unit_test(a_write_without_room_fails_at_once_and_can_be_repeated),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
