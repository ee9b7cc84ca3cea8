/* Scenarios: when HW moves, what it waits for, and who may join the ISR. */
#include <stdio.h>

#include "tests/sim/scenario.h"

enum { LAG_MAX_MS = 10000 };

/* A record commits in two rounds: the follower's next word tells the leader that it has it, and the
 * leader's next word tells the follower that it is committed. */
static void scenario_0a_a_commit_takes_two_rounds(void **state)
{
    (void)state;
    scenario_begin("AB", "");
    scenario_fate(B, A, MESSAGE_ACK, FATE_HOLD);
    struct sim_client *writer = scenario_write_to_leader(A, 1, 'a');
    assert_int_equal(scenario_log(A)->leo, 1);
    assert_int_equal(scenario_log(B)->leo, 1);
    assert_int_equal(scenario_remote(A, B)->leo, 0);
    assert_int_equal(scenario_log(A)->hw, 0);
    assert_int_equal(scenario_log(B)->hw, 0);
    assert_true(writer->busy);

    scenario_fate(A, B, MESSAGE_APPEND, FATE_HOLD);
    scenario_fate(B, A, MESSAGE_ACK, FATE_PASS);
    assert_int_equal(script_wait(writer), 0);
    scenario_run(50);
    assert_int_equal(scenario_remote(A, B)->leo, 1);
    assert_int_equal(scenario_log(A)->hw, 1);
    assert_int_equal(scenario_log(B)->hw, 0);

    scenario_fate(A, B, MESSAGE_APPEND, FATE_PASS);
    scenario_run(50);
    assert_int_equal(scenario_log(B)->hw, 1);
    scenario_end("1a");
}

/* With LEOs of 100, 95 and 90, readers get 90 records; and 95 once the slowest has been dropped. */
static void scenario_0b_hw_follows_the_slowest_member(void **state)
{
    (void)state;
    scenario_begin("ABC", "");
    scenario_write(A, 90, 'a');
    scenario_limit(A, B, 95, NEVER);
    scenario_limit(A, C, 90, NEVER);
    scenario_write_to_leader(A, 5, 'b');
    scenario_run(LAG_MAX_MS / 2);
    scenario_write_to_leader(A, 5, 'c');
    assert_int_equal(scenario_log(A)->leo, 100);
    assert_int_equal(scenario_remote(A, B)->leo, 95);
    assert_int_equal(scenario_remote(A, C)->leo, 90);
    assert_int_equal(scenario_log(A)->hw, 90);
    assert_string_equal(scenario_read(A), "90a");
    assert_string_equal(scenario_read(MOUNT), "90a");

    UNTIL(scenario_log(A)->hw != 90);
    assert_string_equal(scenario_names(scenario_leadership()->isr), "AB");
    assert_int_equal(scenario_log(A)->hw, 95);
    assert_string_equal(scenario_read(MOUNT), "90a 5b");
    scenario_end("90a 5b 5c");
}

/* A commits ten records, but B hears of no HW above 6. C takes no more than `c_leo` records. */
static void commit_ten_behind_the_followers_backs(uint64_t c_leo)
{
    scenario_begin("ABC", "");
    scenario_write(A, 6, 'a');
    scenario_await_sync();
    scenario_limit(A, B, 10, 6);
    scenario_limit(A, C, c_leo, 6);
    scenario_fate(B, A, MESSAGE_ACK, FATE_HOLD);
    struct sim_client *writer = scenario_write_to_leader(A, 4, 'a');
    assert_int_equal(scenario_log(C)->leo, c_leo);
    if (c_leo < 10)
        scenario_kill(C);
    scenario_fate(B, A, MESSAGE_ACK, FATE_PASS);
    assert_int_equal(script_wait(writer), 0);
    assert_int_equal(scenario_log(A)->hw, 10);
}

/* KAFKA-7128. A new leader's HW is stale. A follower that joined on reaching it could be elected
 * without records that the old leader had committed. */
static void scenario_9_no_one_joins_on_a_stale_hw(void **state)
{
    (void)state;
    commit_ten_behind_the_followers_backs(7);
    scenario_kill(A);
    scenario_await_leader(B, 1);
    assert_int_equal(scenario_log(B)->leo, 10);
    assert_int_equal(scenario_log(B)->hw, 6);

    scenario_limit(B, C, 7, NEVER);
    scenario_restart(C);
    for (uint64_t leo = 7; leo < 10; leo++) {
        scenario_limit(B, C, leo, NEVER);
        UNTIL(scenario_remote(B, C)->leo == leo);
        scenario_flush(C);
        scenario_run(1000);
        assert_string_equal(scenario_names(scenario_leadership()->isr), "B");
    }

    scenario_lift_limit(B, C);
    UNTIL(nodeset_has(scenario_leadership()->isr, C));
    assert_int_equal(scenario_log(C)->leo, 10);
    assert_int_equal(scenario_log(C)->flushed, 10);
    scenario_end("10a");
}

/* KIP-207. Until its HW has caught up, a new leader gives no size at all rather than a smaller. */
static void scenario_10_the_end_never_goes_backwards(void **state)
{
    (void)state;
    commit_ten_behind_the_followers_backs(10);
    assert_string_equal(scenario_read(MOUNT), "10a");
    scenario_fate(C, B, MESSAGE_FETCH, FATE_HOLD);
    scenario_kill(A);
    scenario_await_leader(B, 1);
    assert_int_equal(scenario_log(B)->leo, 10);
    assert_int_equal(scenario_log(B)->hw, 6);
    assert_int_equal(script_size(scenario.world, MOUNT, scenario.file), 2 * 10);

    struct sim_client *reader = scenario_open(MOUNT);
    struct sim_client *newcomer = scenario_open(OTHER_MOUNT);
    sim_client_read(reader, 0, READ_BYTES_MAX);
    sim_client_stat(newcomer, scenario.file);
    scenario_run(500);
    assert_int_equal(scenario_sent(B, OTHER_MOUNT, MESSAGE_REPLY, 0)->reply.error, ERROR_NOT_FRESH);
    assert_true(reader->busy && newcomer->busy);

    scenario_fate(C, B, MESSAGE_FETCH, FATE_PASS);
    assert_int_equal(script_wait(reader), 0);
    assert_string_equal(scenario_records(buffer_slice(&reader->bytes)), "10a");
    assert_int_equal(script_wait(newcomer), 0);
    assert_int_equal(newcomer->size, 2 * 10);
    scenario_end("10a");
}

/* C is behind, and shows a size that it has only heard of. It restarts out of the leader's reach.
 * That file keeps its size, the bytes that C lacks are an error, and other files are unaffected. */
static void scenario_10_nor_does_it_across_a_restart(void **state)
{
    (void)state;
    scenario_begin("ABC", "");
    uint64_t growing = scenario.file;
    uint64_t whole = scenario.file = script_file(scenario.world, scenario.partition, "whole");
    scenario_write(A, 3, 'w');
    scenario.file = growing;
    scenario_write(A, 4, 'a');
    scenario_await_sync();

    scenario_kill(C);
    scenario_write(A, 2, 'b');
    scenario_fate(C, A, MESSAGE_FETCH, FATE_SKIP);
    scenario_restart(C);
    assert_int_equal(script_size(scenario.world, C, growing), 2 * 6);

    scenario_kill(C);
    script_isolate(scenario.world, nodeset_of(C));
    machine_start(scenario.world->machines[C]);
    assert_int_equal(script_size(scenario.world, C, growing), 2 * 6);
    struct sim_client *reader = scenario_open(C);
    assert_int_equal(script_read(reader), 0);
    assert_string_equal(scenario_records(buffer_slice(&reader->bytes)), "4a");
    sim_client_read(reader, reader->bytes.size, READ_BYTES_MAX);
    assert_int_equal(script_wait(reader), -EIO);
    scenario.file = whole;
    assert_string_equal(scenario_read(C), "3w");

    scenario.file = growing;
    script_rejoin(scenario.world, nodeset_of(C));
    scenario_fate(C, A, MESSAGE_FETCH, FATE_PASS);
    scenario_end("4a 2b");
}

/* KIP-497. For all that the leader knows, the controller has added C already and may elect it. So
 * HW waits for C, however long the answer takes and though C has stopped fetching. */
static void scenario_11_hw_waits_for_a_pending_addition(void **state)
{
    (void)state;
    scenario_begin("ABC", "");
    scenario_kill(C);
    scenario_write(A, 20, 'a');
    script_hold_commands(scenario.world, COMMAND_ALTER_ISR, true);
    scenario_restart(C);
    UNTIL(scenario_progress(A)->proposed);
    assert_string_equal(scenario_names(scenario_progress(A)->proposed), "ABC");

    scenario_fate(C, A, MESSAGE_FETCH, FATE_HOLD);
    scenario_reconnect(A, C);
    struct sim_client *writer = scenario_write_to_leader(A, 1, 'b');
    scenario_run(LAG_MAX_MS + 1000);
    assert_false(scenario_remote(A, C)->in_session);
    assert_string_equal(scenario_names(scenario_progress(A)->isr), "AB");
    assert_int_equal(scenario_remote(A, B)->leo, 21);
    assert_int_equal(scenario_log(A)->hw, 20);
    assert_true(writer->busy);

    script_hold_commands(scenario.world, COMMAND_ALTER_ISR, false);
    UNTIL(nodeset_has(scenario_leadership()->isr, C));
    assert_int_equal(scenario_log(A)->hw, 20);
    scenario_end("20a 1b");
}

/* KIP-497. The request to drop B is lost, so the controller may still elect B. */
static void scenario_11_hw_waits_for_a_pending_removal(void **state)
{
    (void)state;
    scenario_begin("ABC", "");
    scenario_write(A, 20, 'a');
    script_hold_commands(scenario.world, COMMAND_ALTER_ISR, true);
    scenario_limit(A, B, 20, NEVER);
    struct sim_client *writer = scenario_write_to_leader(A, 1, 'b');
    UNTIL(scenario_progress(A)->proposed);
    assert_string_equal(scenario_names(scenario_progress(A)->proposed), "AC");

    scenario_write_to_leader(A, 1, 'c'); /* So that HW is worked out again. */
    scenario_run(LAG_MAX_MS);
    assert_int_equal(scenario_remote(A, C)->leo, 22);
    assert_int_equal(scenario_log(A)->hw, 20);
    assert_true(writer->busy);

    script_hold_commands(scenario.world, COMMAND_ALTER_ISR, false);
    assert_int_equal(script_wait(writer), 0);
    assert_string_equal(scenario_names(scenario_leadership()->isr), "AC");
    assert_int_equal(scenario_log(B)->leo, 20);
    scenario_end("20a 1b 1c");
}

/* Jepsen, 2013. Kafka's leader shrank the ISR to itself and went on acknowledging. Here it still
 * reaches the controller and shrinks the ISR, but HW stands still. */
static void scenario_13_an_isr_of_one_acknowledges_nothing(void **state)
{
    (void)state;
    scenario_begin("ABC", "");
    scenario_write(A, 3, 'a');
    nodeset followers = nodeset_of(B) | nodeset_of(C);
    struct message_rule no_relay[] = {{.type = MESSAGE_FORWARD_CONTROL, .fate = FATE_SKIP},
                                      {.type = MESSAGE_FORWARD_DATA, .fate = FATE_SKIP}};
    script_rules(scenario.world, no_relay, COUNT_OF(no_relay));
    links_cut(scenario.world->links, nodeset_of(A), followers);
    links_cut(scenario.world->links, followers, nodeset_of(A));
    struct sim_client *writer = scenario_write_to_leader(A, 1, 'b');
    UNTIL(scenario_progress(A)->isr == nodeset_of(A));
    assert_true(writer->busy);

    assert_int_equal(script_wait(writer), -ETIMEDOUT);
    assert_int_equal(script_wait(scenario_start_write(MOUNT, 'c')), -EROFS);
    assert_int_equal(scenario_log(A)->leo, 4);
    assert_int_equal(scenario_log(A)->hw, 3);
    assert_string_equal(scenario_read(A), "3a");

    script_rejoin(scenario.world, nodeset_of(A));
    UNTIL(scenario_log(A)->hw == 4);
    scenario_end("3a 1b");
}

/* The same, but cut off from the controller too: it never hears that another leads. */
static void scenario_13_an_isolated_leader_acknowledges_nothing(void **state)
{
    (void)state;
    scenario_begin("ABC", "");
    scenario_write(A, 3, 'a');
    script_isolate(scenario.world, nodeset_of(A));
    struct sim_client *writer = scenario_write_to_leader(A, 1, 'x');
    scenario_await_leader(B, 1);
    scenario_write(MOUNT, 1, 'y');

    assert_int_equal(script_wait(writer), -ETIMEDOUT);
    assert_int_equal(scenario_progress(A)->hw, 3);
    assert_string_equal(scenario_stored(A), "3a 1x");

    /* A cuts its x. The batch that timed out is still queued on its mount, and goes to B. */
    script_rejoin(scenario.world, nodeset_of(A));
    scenario_end("3a 1y 1x");
}

/* KAFKA-15021 and KAFKA-13091. HW waits for an outsider that keeps up, but not for one that has
 * said goodbye, though its stream is open and its lag within the limit. */
static void scenario_15_hw_does_not_wait_for_the_departed(void **state)
{
    (void)state;
    scenario_begin("ABC", "");
    scenario_write(A, 30, 'a');
    scenario_limit(A, C, 30, NEVER);
    scenario_write_to_leader(A, 5, 'b');
    assert_int_equal(scenario_remote(A, B)->leo, 35);
    assert_int_equal(scenario_log(A)->hw, 30);

    machine_hang_workers(scenario.world->machines[C], true); /* Its last flush keeps it alive. */
    machine_stop(scenario.world->machines[C]);
    UNTIL(!nodeset_has(scenario_progress(A)->isr, C));
    assert_true(scenario_remote(A, C)->in_session);
    assert_int_equal(scenario_remote(A, C)->leo, 30);
    assert_int_equal(scenario_log(A)->hw, 35);

    machine_hang_workers(scenario.world->machines[C], false);
    UNTIL(!scenario.world->machines[C]->node);
    scenario_end("30a 5b");
}

/* C is far away and the writer waits for no follower, so C is behind whenever it reports. It joins
 * all the same, because it reaches what was the leader's LEO a moment ago. */
static void scenario_26_a_follower_rejoins_under_load(void **state)
{
    (void)state;
    scenario_begin("ABC", "acks=1");
    scenario_kill(C);
    scenario_write(MOUNT, 100, 'a');
    links_slow(scenario.world->links, C, 40 * US_PER_MS);
    assert_int_equal(machine_start(scenario.world->machines[C]), 0);

    struct sim_client *writer = scenario_open(MOUNT);
    uint64_t limit_ms = world_now_ms(scenario.world) + LAG_MAX_MS / 2;
    uint32_t count = 100;
    for (; !nodeset_has(scenario_leadership()->isr, C); count++) {
        assert_int_equal(script_write_text(writer, "a\n"), 0);
        assert_true(scenario_remote(A, C)->leo + 1 < scenario_log(A)->leo);
        assert_true(world_now_ms(scenario.world) < limit_ms);
    }

    char records[16];
    snprintf(records, sizeof records, "%ua", count);
    scenario_end(records);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(scenario_0a_a_commit_takes_two_rounds),
        cmocka_unit_test(scenario_0b_hw_follows_the_slowest_member),
        cmocka_unit_test(scenario_9_no_one_joins_on_a_stale_hw),
        cmocka_unit_test(scenario_10_the_end_never_goes_backwards),
        cmocka_unit_test(scenario_10_nor_does_it_across_a_restart),
        cmocka_unit_test(scenario_11_hw_waits_for_a_pending_addition),
        cmocka_unit_test(scenario_11_hw_waits_for_a_pending_removal),
        cmocka_unit_test(scenario_13_an_isr_of_one_acknowledges_nothing),
        cmocka_unit_test(scenario_13_an_isolated_leader_acknowledges_nothing),
        cmocka_unit_test(scenario_15_hw_does_not_wait_for_the_departed),
        cmocka_unit_test(scenario_26_a_follower_rejoins_under_load),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
