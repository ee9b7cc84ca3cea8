/* Histories that random seeds and real faults found, each cut down to its cause. */
#include "replication/metadata/cursor_files.h"
#include "replication/node/node.h"
#include "replication/replica/replica_log.h"
#include "tests/sim/scenario.h"
#include "tests/sim/stream_client.h"

/* x waits for HW while y, written under acks=1, is answered at once. x's answer comes last. */
static void a_sync_covers_lines_that_were_answered_out_of_order(void **state)
{
    (void)state;
    scenario_begin("ABC", "acks=close");
    scenario_limit(A, B, 0, NEVER);
    struct sim_client *writer = scenario_open(MOUNT);
    assert_int_equal(script_write_text(writer, "x\n"), 0);
    UNTIL(scenario_log(A)->leo == 1);

    script_configure(scenario.world, scenario.partition, "acks=1");
    sim_client_write(writer, "y\n");
    UNTIL(scenario_sent_count(A, MOUNT, MESSAGE_PRODUCED) == 1);
    scenario_lift_limit(A, B);
    assert_int_equal(script_wait(writer), 0);

    assert_int_equal(script_sync(writer), 0);
    assert_int_equal(scenario_sent(MOUNT, A, MESSAGE_SYNC, 0)->request.point.end, 2);
    scenario_end("1x 1y");
}

/* C holds one record, and has shown four on its leader's word. Then it hears no leader again. */
static void show_more_than_c_holds(void)
{
    scenario_begin("ABC", "");
    scenario_write(A, 1, 'a');
    scenario_await_sync();
    scenario_kill(C);
    scenario_write(A, 3, 'b');
    scenario_flush(A);
    scenario_flush(B);
    scenario_fate(C, A, MESSAGE_FETCH, FATE_SKIP);
    scenario_fate(C, B, MESSAGE_FETCH, FATE_SKIP);
    scenario_restart(C);
    assert_int_equal(script_size(scenario.world, C, scenario.file), 8);
    scenario_fate(C, A, MESSAGE_STAT, FATE_SKIP);
    scenario_fate(C, B, MESSAGE_STAT, FATE_SKIP);
}

static void hold_a_recovery_election(void)
{
    scenario_cut_power(A);
    scenario_cut_power(B);
    scenario_restart(A);
    scenario_restart(B);
    UNTIL(scenario_leadership()->leader && scenario_leadership()->unclean_epoch != NO_EPOCH);
    UNTIL(scenario_partition(C)->leadership.unclean_epoch != NO_EPOCH);
}

static void a_recovery_election_shrinks_no_file(void **state)
{
    (void)state;
    show_more_than_c_holds();
    hold_a_recovery_election();
    assert_int_equal(script_size(scenario.world, C, scenario.file), -EIO);
    scenario_kill(C);
    scenario_restart(C);
    assert_int_equal(script_size(scenario.world, C, scenario.file), -EIO);

    /* A fetch that vanished is only sent again on a new connection. */
    scenario_kill(C);
    scenario_end("1a 3b");
}

/* The leader once said 8 bytes, and C's own log has shown 12 since. */
static void a_log_that_cannot_be_opened_again_shrinks_no_file(void **state)
{
    (void)state;
    show_more_than_c_holds();
    scenario_fate(C, A, MESSAGE_FETCH, FATE_PASS);
    scenario_reconnect(C, A);
    scenario_write(A, 2, 'c');
    scenario_await_sync();
    UNTIL(scenario_log(C)->hw == 6);
    assert_int_equal(script_size(scenario.world, C, scenario.file), 12);

    struct machine *machine = scenario.world->machines[C];
    machine->disk->faults.read = 100;
    machine_enter(machine);
    replica_log_break(local_partition_find(&machine->node->runtime, scenario.partition)->replica,
                      &(struct problem){.code = -EIO});
    machine_wake(machine, 0);
    UNTIL(!scenario_partition(C)->log);
    assert_int_equal(script_size(scenario.world, C, scenario.file), -EIO);

    machine->disk->faults.read = 0;
    scenario_kill(C);
    scenario_end("1a 3b 2c");
}

static void a_reader_of_damage_tries_a_replica_that_has_come_back(void **state)
{
    (void)state;
    scenario_begin("ABC", "min.insync.replicas=1");
    scenario_write(A, 100, 'a');
    scenario_await_sync();
    scenario_kill(B);
    scenario_kill(C);
    assert_true(machine_flip(scenario.world->machines[A], scenario_data_path(), 2 * 40));
    assert_int_equal(script_read(scenario_open(A)), -EIO);

    /* By now A asks only every ten seconds. */
    scenario_run(15000);
    scenario_restart(B);
    UNTIL(nodeset_has(scenario_leadership()->isr, B));
    assert_string_equal(scenario_read(A), "100a");
    scenario_end("100a");
}

/* B loses power. A leads alone, finds a flipped bit, and gives up on mending it. B returns with a
 * good copy and rejoins. A mount without a replica then asks A for those bytes. */
static void damage_is_mended_as_soon_as_a_good_copy_returns(void **state)
{
    (void)state;
    scenario_begin("AB", "");
    scenario_write(A, 100, 'a');
    scenario_await_sync();
    scenario_flush(B);
    scenario_cut_power(B);
    UNTIL(scenario_leadership()->isr == nodeset_of(A));
    assert_true(machine_flip(scenario.world->machines[A], scenario_data_path(), 2 * 40));
    assert_int_equal(script_read(scenario_open(MOUNT)), -EIO);

    scenario_run(15000);
    scenario_restart(B);
    UNTIL(nodeset_has(scenario_leadership()->isr, B));
    scenario_run(100);
    assert_string_equal(scenario_stored(A), "100a");
    assert_string_equal(scenario_read(MOUNT), "100a");
    scenario_end("100a");
}

static void a_remote_reader_of_damage_waits_for_the_repair(void **state)
{
    (void)state;
    scenario_begin("AB", "");
    scenario_write(A, 100, 'a');
    scenario_await_sync();
    scenario_kill(B);
    assert_true(machine_flip(scenario.world->machines[A], scenario_data_path(), 2 * 40));
    assert_int_equal(script_read(scenario_open(MOUNT)), -EIO);
    scenario_fate(A, B, MESSAGE_COPY_BLOCK, FATE_HOLD);
    scenario_restart(B);

    struct stream_client stream = {0};
    struct sim_client *reader = scenario_open(MOUNT);
    sim_client_read(reader, 0, KIB);
    stream_client_open(&stream, scenario.world->machines[MOUNT], scenario.partition, scenario.file,
                       "start", false);
    UNTIL(!stream.busy);
    stream_client_read(&stream, KIB, true);
    scenario_run(500);
    assert_true(reader->busy && stream.busy);

    scenario_fate(A, B, MESSAGE_COPY_BLOCK, FATE_PASS);
    UNTIL(!reader->busy && !stream.busy);
    assert_int_equal(reader->rc, 0);
    assert_int_equal(stream.rc, 0);
    assert_string_equal(scenario_records(buffer_slice(&reader->bytes)), "100a");
    stream_client_close(&stream);
    scenario_end("100a");
}

/* The write reaches A only after B has taken over. Were A's refusal ignored, the write would stay
 * in doubt, and end with ETIMEDOUT after half a minute. */
static void a_former_leaders_refusal_ends_the_doubt(void **state)
{
    (void)state;
    scenario_begin("ABC", "");
    scenario_write(MOUNT, 1, 'a');
    scenario_fate(MOUNT, A, MESSAGE_PRODUCE, FATE_HOLD);
    struct sim_client *writer = scenario_start_write(MOUNT, 'x');
    scenario_fate(MOUNT, B, MESSAGE_PRODUCE, FATE_HOLD);
    scenario_elect(B);
    for (node_id id = A; id <= C; id++)
        machine_fill_disk(scenario.world->machines[id], DISK_RESERVE_BYTES);
    UNTIL(nodeset_count(node_metadata(scenario.world->machines[B]->node)->full) == 3);
    scenario_fate(MOUNT, A, MESSAGE_PRODUCE, FATE_PASS);
    scenario_fate(MOUNT, B, MESSAGE_PRODUCE, FATE_PASS);
    assert_int_equal(script_wait(writer), -ENOSPC);

    for (node_id id = A; id <= C; id++)
        machine_fill_disk(scenario.world->machines[id], NEVER);
    scenario_end("1a");
}

/* Only C has x when B takes over and the file is removed. B dies before C has fetched from it, so C
 * commits x after all. Had B said where the file ended, the cursor would pass x without a word. */
static void a_cursor_hears_of_a_removed_record_that_a_later_leader_commits(void **state)
{
    (void)state;
    scenario_begin("ABC", "acks=1 min.insync.replicas=1");
    const struct metadata *metadata = scenario.world->oracle->metadata;
    struct command command = {.type = COMMAND_CREATE_CURSOR,
                              .partition = scenario.partition,
                              .name = "job",
                              .new_name = "f",
                              .file = scenario.file};
    assert_int_equal(script_submit(scenario.world, MOUNT, &command), 0);
    scenario_write(MOUNT, 3, 'a');
    scenario_await_sync();
    scenario_limit(A, B, 3, NEVER);
    scenario_write(MOUNT, 1, 'x');
    UNTIL(scenario_log(C)->leo == 4);

    scenario_fate(C, B, MESSAGE_FETCH, FATE_HOLD);
    scenario_kill(A);
    scenario_await_leader(B, 1);
    scenario_remove_file("f");
    scenario_run(1000);
    scenario_kill(B);
    scenario_await_leader(C, 2);
    UNTIL(scenario_log(C)->hw == 4);
    UNTIL(!cursor_files_pending(metadata_partition(metadata, scenario.partition)));
    assert_int_equal(cursor_files_lost_until(metadata->cursors, scenario.file, 3, 4), 4);
    script_rules(scenario.world, NULL, 0);
    world_free(scenario.world);
    scenario_forget_messages();
}

static void a_read_that_was_once_refused_as_not_fresh_waits_for_its_answer(void **state)
{
    (void)state;
    scenario_begin("ABC", "");
    scenario_write(A, 2, 'a');
    scenario_fate(C, A, MESSAGE_ACK, FATE_HOLD);
    scenario_write_to_leader(A, 1, 'b');
    UNTIL(scenario_log(B)->leo == 3);
    scenario_fate(C, B, MESSAGE_FETCH, FATE_HOLD);
    scenario_kill(A);
    scenario_await_leader(B, 1);

    struct sim_client *reader = scenario_open(MOUNT);
    scenario_forget_messages();
    sim_client_read(reader, 0, KIB);
    UNTIL(scenario_sent_count(B, MOUNT, MESSAGE_REPLY) > 0);
    assert_int_equal(scenario_sent(B, MOUNT, MESSAGE_REPLY, 0)->reply.error, ERROR_NOT_FRESH);
    scenario_fate(MOUNT, B, MESSAGE_READ, FATE_HOLD);
    scenario_fate(C, B, MESSAGE_FETCH, FATE_PASS);
    scenario_run(4000);
    scenario_fate(MOUNT, B, MESSAGE_READ, FATE_PASS);
    assert_int_equal(script_wait(reader), 0);
    assert_string_equal(scenario_records(buffer_slice(&reader->bytes)), "2a 1b");
    scenario_end("2a 1b");
}

static void a_change_to_acks_1_keeps_no_earlier_write_waiting_for_ever(void **state)
{
    (void)state;
    scenario_begin("ABC", "min.insync.replicas=3 delivery.timeout.ms=5s");
    scenario_kill(C);
    struct sim_client *writer = scenario_start_write(MOUNT, 'x');
    script_configure(scenario.world, scenario.partition, "acks=1");
    assert_int_equal(script_wait(writer), -EROFS);
    scenario_run(1000);
    scenario_write(MOUNT, 1, 'a');
    scenario_end("1a");
}

/* Setting the file's time sends the first half. Both halves are then refused. */
static void a_line_after_one_that_failed_in_two_batches_is_kept(void **state)
{
    (void)state;
    scenario_begin("ABC", "min.insync.replicas=3 delivery.timeout.ms=5s");
    struct sim_client *writer = scenario_open(MOUNT);
    assert_int_equal(script_write_text(writer, "x"), 0);
    scenario_kill(C);
    sim_client_commit_file(scenario_open(MOUNT), scenario.file);
    assert_int_equal(script_write_text(writer, "y\n"), -EROFS);

    scenario_restart(C);
    scenario_await_sync();
    scenario_run(1000);
    assert_int_equal(script_write_text(writer, "a\n"), 0);
    scenario_end("1a");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_read_that_was_once_refused_as_not_fresh_waits_for_its_answer),
        cmocka_unit_test(a_sync_covers_lines_that_were_answered_out_of_order),
        cmocka_unit_test(a_recovery_election_shrinks_no_file),
        cmocka_unit_test(a_log_that_cannot_be_opened_again_shrinks_no_file),
        cmocka_unit_test(a_reader_of_damage_tries_a_replica_that_has_come_back),
        cmocka_unit_test(damage_is_mended_as_soon_as_a_good_copy_returns),
        cmocka_unit_test(a_remote_reader_of_damage_waits_for_the_repair),
        cmocka_unit_test(a_former_leaders_refusal_ends_the_doubt),
        cmocka_unit_test(a_cursor_hears_of_a_removed_record_that_a_later_leader_commits),
        cmocka_unit_test(a_change_to_acks_1_keeps_no_earlier_write_waiting_for_ever),
        cmocka_unit_test(a_line_after_one_that_failed_in_two_batches_is_kept),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
