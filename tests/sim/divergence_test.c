/* Scenarios: logs that have parted, and how leader epochs bring them together again. */
#include "tests/sim/scenario.h"

/* A log of `end` records whose last epoch is `epoch`; or the answer that `epoch` ends at `end`. */
#define POINT(epoch, end) ((struct log_point){epoch, end})

/* Records that the new leader has are kept, though they were never committed. Those that only the
 * old leader had are cut when it returns. */
static void scenario_0c_failover_keeps_the_hidden_middle(void **state)
{
    (void)state;
    scenario_begin("ABC", "");
    scenario_write(A, 95, 'a');
    scenario_limit(A, B, 98, NEVER);
    scenario_limit(A, C, 95, NEVER);
    scenario_write_to_leader(A, 3, 'b');
    scenario_write_to_leader(A, 2, 'c');
    assert_int_equal(scenario_log(A)->leo, 100);
    assert_int_equal(scenario_log(B)->leo, 98);
    assert_int_equal(scenario_log(C)->leo, 95);

    scenario_limit(B, C, 95, NEVER);
    scenario_kill(A);
    scenario_await_leader(B, 1);
    UNTIL(scenario_remote(B, C)->known);
    scenario_run(50);
    assert_int_equal(scenario_log(B)->leo, 98);
    assert_int_equal(scenario_log(B)->hw, 95);

    scenario_lift_limit(B, C);
    UNTIL(scenario_log(B)->hw == 98);
    assert_int_equal(scenario_log(C)->leo, 98);

    scenario_restart(A);
    scenario_expect_divergence(A, B, 0, POINT(0, 100), POINT(0, 98));
    scenario_await_sync();
    assert_string_equal(scenario_saved(A), "");
    assert_int_equal(scenario_partition(A)->stats.truncations, 1);
    assert_int_equal(scenario_partition(A)->stats.truncated_records, 2);
    scenario_end("95a 3b");
}

/* A leader notes its epoch when it is elected; a follower, with that epoch's first record. */
static void scenario_0d_epochs_end_where_the_next_begins(void **state)
{
    (void)state;
    scenario_begin("ABC", "");
    scenario_write(A, 120, 'a');
    scenario_elect(B);
    scenario_run(50);
    assert_string_equal(scenario_epochs(B), "(0,0) (1,120)");
    assert_string_equal(scenario_epochs(C), "(0,0)");

    scenario_write(B, 5, 'b');
    for (node_id id = A; id <= C; id++) {
        assert_string_equal(scenario_epochs(id), "(0,0) (1,120)");
        const struct epoch_cache *cache = log_epochs(scenario_partition(id)->log);
        int64_t leo = (int64_t)scenario_log(id)->leo;
        assert_int_equal(epoch_cache_end_of(cache, 0, leo).offset, 120);
        assert_int_equal(epoch_cache_end_of(cache, 1, leo).offset, 125);
    }
    scenario_end("120a 5b");
}

/* KIP-101. A follower that cut back to its HW on starting would drop a committed record, and lose
 * it for good by being elected before it could fetch. */
static void scenario_1a_a_restart_cuts_nothing(void **state)
{
    (void)state;
    scenario_begin("AB", "min.insync.replicas=2");
    scenario_limit(A, B, 2, 1);
    scenario_write(A, 2, 'a');
    assert_int_equal(scenario_log(A)->hw, 2);

    scenario_kill(B);
    scenario_fate(B, A, MESSAGE_FETCH, FATE_HOLD);
    scenario_restart(B);
    assert_int_equal(scenario_log(B)->hw, 1);
    assert_string_equal(scenario_names(scenario_leadership()->elr), "B");

    scenario_kill(A);
    scenario_await_leader(B, 1);
    assert_int_equal(scenario_log(B)->leo, 2);
    assert_int_equal(scenario_leadership()->unclean_epoch, NO_EPOCH);
    scenario_end("2a");
}

/* Both commit a and x, and lose power. Only A had flushed x. B returns first. */
static void return_without_the_last_record(const char *settings)
{
    scenario_begin("AB", settings);
    scenario_write(A, 1, 'a');
    scenario_flush(B);
    scenario_write(A, 1, 'x');
    scenario_flush(A);
    assert_int_equal(scenario_log(A)->flushed, 2);
    scenario_cut_power(B);
    UNTIL(!nodeset_has(scenario_leadership()->isr, B)); /* Or B might begin an epoch. */
    scenario_cut_power(A);
    UNTIL(!scenario_leadership()->isr);
    scenario_restart(B);
    assert_string_equal(scenario_stored(B), "1a");
}

/* KIP-101. The two logs have the same length and the same HW, and yet differ. */
static void scenario_1b_an_unclean_election_cuts_and_saves(void **state)
{
    (void)state;
    return_without_the_last_record("min.insync.replicas=2 unclean.leader.election.enable=true");
    scenario_await_leader(B, 1);
    script_configure(scenario.world, scenario.partition, "min.insync.replicas=1");
    scenario_write(B, 1, 'y');

    scenario_restart(A);
    scenario_expect_divergence(A, B, 0, POINT(0, 2), POINT(0, 1));
    scenario_await_sync();
    assert_string_equal(scenario_saved(A), "1x");
    scenario_end("1a 1y");
}

static void scenario_1b_without_one_the_partition_waits(void **state)
{
    (void)state;
    return_without_the_last_record("min.insync.replicas=2");
    assert_int_equal(script_wait(scenario_start_write(B, 'y')), -EROFS);
    assert_int_equal(scenario_leadership()->leader, 0);

    scenario_restart(A);
    scenario_await_leader(A, 1);
    scenario_end("1a 1x");
}

static void take_turn_alone(node_id gone, node_id back, int32_t epoch)
{
    scenario_kill(gone);
    scenario_restart(back);
    scenario_await_leader(back, epoch);
}

/* KIP-279. Each has led an epoch that the other never saw, so one round is not enough: the
 * leader's first answer names an epoch that the follower does not have. */
static void scenario_2_a_fast_double_failover_takes_two_cuts(void **state)
{
    (void)state;
    scenario_begin("AB", "unclean.leader.election.enable=true");
    scenario_write(A, 1, 'a');
    scenario_kill(B);
    scenario_write(A, 1, 'a');
    take_turn_alone(A, B, 1);
    scenario_write(B, 3, 'b');
    take_turn_alone(B, A, 2);
    scenario_write(A, 1, 'c');
    assert_string_equal(scenario_epochs(A), "(0,0) (2,2)");
    take_turn_alone(A, B, 3);
    scenario_write(B, 2, 'd');
    assert_string_equal(scenario_epochs(B), "(0,0) (1,1) (3,4)");

    scenario_restart(A);
    scenario_expect_divergence(A, B, 0, POINT(2, 3), POINT(1, 4));
    scenario_expect_divergence(A, B, 1, POINT(0, 2), POINT(0, 1));
    assert_int_equal(scenario_log(A)->leo, 1);
    scenario_end("1a 3b 2d");
}

/* KAFKA-7415. A leader that noted its epoch only with its first write could not say where the
 * epoch before ends. */
static void scenario_3_a_leader_that_never_wrote_still_answers(void **state)
{
    (void)state;
    scenario_begin("ABC", "");
    scenario_write(A, 5, 'a');
    scenario_kill(A);
    scenario_await_leader(B, 1);
    scenario_limit(B, C, 5, NEVER);
    scenario_write_to_leader(B, 3, 'b');
    scenario_kill(B);
    scenario_await_leader(C, 2);
    assert_string_equal(scenario_epochs(C), "(0,0) (2,5)");

    scenario_restart(B);
    scenario_expect_divergence(B, C, 0, POINT(1, 8), POINT(0, 5));
    scenario_end("5a");
}

/* KAFKA-10706. A cut that removes no record must still remove the epoch, or the follower asks the
 * same question for ever. */
static void scenario_4_an_empty_epoch_is_dropped(void **state)
{
    (void)state;
    scenario_begin("CAB", "");
    scenario_write(C, 5, 'a');
    scenario_elect(A);
    assert_string_equal(scenario_epochs(A), "(0,0) (1,5)");

    scenario_elect(B);
    scenario_expect_divergence(A, B, 0, POINT(1, 5), POINT(0, 5));
    scenario_run(5000);
    assert_string_equal(scenario_epochs(A), "(0,0)");
    assert_int_equal(scenario_sent_count(B, A, MESSAGE_DIVERGED), 1);
    assert_true(scenario_remote(B, A)->in_session);
    assert_int_equal(scenario_remote(B, A)->leo, 5);
    scenario_end("5a");
}

/* KAFKA-7164. To C, which has heard no news, A has led all along, and its offset is within A's log.
 * Only the leader epoch in its fetch shows that it is wrong. */
static void scenario_5_a_fetch_from_a_missed_epoch_is_refused(void **state)
{
    (void)state;
    scenario_begin("BAC", "");
    scenario_elect(A);
    scenario_write(A, 6, 'a');
    scenario_limit(A, B, 6, NEVER);
    scenario_write_to_leader(A, 4, 'x');
    assert_string_equal(scenario_stored(C), "6a 4x");

    machine_hang_quorum(scenario.world->machines[C], true);
    scenario_fate(C, A, MESSAGE_FETCH, FATE_HOLD);
    scenario_kill(A);
    scenario_await_leader(B, 2);
    scenario_lift_limit(A, B);
    scenario_restart(A);
    scenario_write(B, 6, 'y');
    UNTIL(scenario_leadership()->isr == (nodeset_of(A) | nodeset_of(B)));
    scenario_elect(A);
    assert_string_equal(scenario_epochs(A), "(1,0) (2,6) (3,12)");

    scenario_forget_messages();
    scenario_fate(C, A, MESSAGE_FETCH, FATE_PASS);
    scenario_run(50);
    assert_int_equal(scenario_sent(C, A, MESSAGE_FETCH, 0)->epoch, 1);
    assert_int_equal(scenario_sent_count(A, C, MESSAGE_SESSION_END), 1);
    assert_false(scenario_remote(A, C)->known);

    machine_hang_quorum(scenario.world->machines[C], false);
    scenario_expect_divergence(C, A, 0, POINT(1, 10), POINT(1, 6));
    scenario_end("6a 6y");
}

/* All hold five records. A alone appends `count` more, whose writer dies and will not resend. */
static void leave_an_orphaned_tail(const char *replicas, uint32_t count)
{
    scenario_begin(replicas, "");
    scenario_write(A, 5, 'a');
    scenario_await_sync();
    scenario_limit(A, B, 5, NEVER);
    scenario_limit(A, C, 5, NEVER);
    scenario_write_to_leader(OTHER_MOUNT, count, 'x');
    scenario_kill(OTHER_MOUNT);
}

/* KAFKA-13141. A is in the ISR and fetches at 9, which is the leader's LEO too. Counting that would
 * commit four records that only the leader has. */
static void scenario_6_a_diverged_fetch_is_no_progress(void **state)
{
    (void)state;
    leave_an_orphaned_tail("AB", 4);
    scenario_elect(B);
    struct sim_client *writer = scenario_write_to_leader(B, 4, 'y');
    assert_string_equal(scenario_epochs(B), "(0,0) (1,5)");

    scenario_fate(B, A, MESSAGE_DIVERGED, FATE_HOLD);
    scenario_lift_limit(A, B);
    scenario_expect_divergence(A, B, 0, POINT(0, 9), POINT(0, 5));
    scenario_run(1000);
    assert_string_equal(scenario_names(scenario_leadership()->isr), "AB");
    assert_false(scenario_remote(B, A)->known);
    assert_int_equal(scenario_log(B)->hw, 5);
    assert_true(writer->busy);
    scenario_end("5a 4y");
}

/* KAFKA-14704. A hears that HW is 9 while its own log has nine records, four of them wrong. */
static void scenario_7_no_hw_is_taken_before_the_cut(void **state)
{
    (void)state;
    leave_an_orphaned_tail("ABC", 4);
    scenario_kill(A);
    scenario_write(MOUNT, 4, 'y');
    assert_int_equal(scenario_log(B)->hw, 9);

    scenario_fate(B, A, MESSAGE_DIVERGED, FATE_SKIP);
    scenario_restart(A);
    scenario_expect_divergence(A, B, 0, POINT(0, 9), POINT(0, 5));
    assert_string_equal(scenario_read(A), "5a 4y");
    assert_int_equal(script_size(scenario.world, A, scenario.file), 2 * 9);
    assert_string_equal(scenario_read(A), "5a 4y");
    assert_string_equal(scenario_stored(A), "5a 4x");
    assert_int_equal(scenario_log(A)->hw, 5);

    scenario_fate(B, A, MESSAGE_DIVERGED, FATE_PASS);
    scenario_limit(B, A, 5, NEVER);
    scenario_reconnect(A, B);
    assert_int_equal(scenario_log(A)->leo, 5);
    assert_int_equal(scenario_log(A)->hw, 5);
    assert_string_equal(scenario_saved(A), "");
    scenario_end("5a 4y");
}

/* A reads x from its log for C, and that reply is delayed. A is deposed and stores y in x's place.
 * Then the reply arrives. */
static void deliver_a_reply_from_before_the_cut(bool c_hears_of_the_election)
{
    leave_an_orphaned_tail("ABC", 1);
    scenario_forget_messages();
    scenario_reconnect(A, C);
    assert_int_equal(scenario_sent(C, A, MESSAGE_FETCH, 0)->session.position.leo, 5);

    machine_hang_quorum(scenario.world->machines[C], !c_hears_of_the_election);
    scenario_fate(C, B, MESSAGE_FETCH, FATE_HOLD);
    scenario_elect(B);
    scenario_lift_limit(A, B);
    scenario_write_to_leader(B, 1, 'y');
    assert_string_equal(scenario_stored(A), "5a 1y");

    scenario_lift_limit(A, C);
    scenario_run(50);
    size_t count = scenario_sent_count(A, C, MESSAGE_APPEND);
    assert_string_equal(scenario_records(scenario_sent(A, C, MESSAGE_APPEND, count - 1)->payload),
                        "1x");
}

/* KAFKA-18723. Kafka queued a range of the file, and so sent new bytes as the old epoch's. */
static void scenario_8_a_queued_reply_keeps_its_bytes(void **state)
{
    (void)state;
    deliver_a_reply_from_before_the_cut(false);
    assert_string_equal(scenario_stored(C), "5a 1x");
    assert_string_equal(scenario_epochs(C), "(0,0)");
    machine_hang_quorum(scenario.world->machines[C], false);
    scenario_end("5a 1y");
}

static void scenario_8_a_deposed_leaders_reply_is_dropped(void **state)
{
    (void)state;
    deliver_a_reply_from_before_the_cut(true);
    assert_string_equal(scenario_stored(C), "5a");
    scenario_end("5a 1y");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(scenario_0c_failover_keeps_the_hidden_middle),
        cmocka_unit_test(scenario_0d_epochs_end_where_the_next_begins),
        cmocka_unit_test(scenario_1a_a_restart_cuts_nothing),
        cmocka_unit_test(scenario_1b_an_unclean_election_cuts_and_saves),
        cmocka_unit_test(scenario_1b_without_one_the_partition_waits),
        cmocka_unit_test(scenario_2_a_fast_double_failover_takes_two_cuts),
        cmocka_unit_test(scenario_3_a_leader_that_never_wrote_still_answers),
        cmocka_unit_test(scenario_4_an_empty_epoch_is_dropped),
        cmocka_unit_test(scenario_5_a_fetch_from_a_missed_epoch_is_refused),
        cmocka_unit_test(scenario_6_a_diverged_fetch_is_no_progress),
        cmocka_unit_test(scenario_7_no_hw_is_taken_before_the_cut),
        cmocka_unit_test(scenario_8_a_queued_reply_keeps_its_bytes),
        cmocka_unit_test(scenario_8_a_deposed_leaders_reply_is_dropped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
