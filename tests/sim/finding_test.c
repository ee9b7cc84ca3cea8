/* Histories that random seeds and real faults found, each cut down to its cause. */
#include "replication/node/node.h"
#include "replication/replica/replica_log.h"
#include "tests/sim/scene.h"
#include "tests/sim/stream_client.h"

/* x waits for HW while y, written under acks=1, is answered at once. x's answer comes last. */
static void a_sync_covers_lines_that_were_answered_out_of_order(void **state)
{
    (void)state;
    scene_begin("ABC", "acks=close");
    scene_ration(A, B, 0, NEVER);
    struct sim_client *writer = scene_open(MOUNT);
    assert_int_equal(script_write_text(writer, "x\n"), 0);
    UNTIL(scene_log(A)->leo == 1);

    script_configure(scene.world, scene.partition, "acks=1");
    sim_client_write(writer, "y\n");
    UNTIL(scene_sent_count(A, MOUNT, MESSAGE_PRODUCED) == 1);
    scene_lift_ration(A, B);
    assert_int_equal(script_wait(writer), 0);

    assert_int_equal(script_sync(writer), 0);
    assert_int_equal(scene_sent(MOUNT, A, MESSAGE_SYNC, 0)->request.point.end, 2);
    scene_end("1x 1y");
}

/* C holds one record, and has shown four on its leader's word. Then it hears no leader again. */
static void show_more_than_c_holds(void)
{
    scene_begin("ABC", "");
    scene_write(A, 1, 'a');
    scene_await_sync();
    scene_kill(C);
    scene_write(A, 3, 'b');
    scene_flush(A);
    scene_flush(B);
    scene_fate(C, A, MESSAGE_FETCH, FATE_SKIP);
    scene_fate(C, B, MESSAGE_FETCH, FATE_SKIP);
    scene_restart(C);
    assert_int_equal(script_size(scene.world, C, scene.file), 8);
    scene_fate(C, A, MESSAGE_STAT, FATE_SKIP);
    scene_fate(C, B, MESSAGE_STAT, FATE_SKIP);
}

static void hold_a_recovery_election(void)
{
    scene_cut_power(A);
    scene_cut_power(B);
    scene_restart(A);
    scene_restart(B);
    UNTIL(scene_leadership()->leader && scene_leadership()->unclean_epoch != NO_EPOCH);
    UNTIL(scene_partition(C)->leadership.unclean_epoch != NO_EPOCH);
}

static void a_recovery_election_shrinks_no_file(void **state)
{
    (void)state;
    show_more_than_c_holds();
    hold_a_recovery_election();
    assert_int_equal(script_size(scene.world, C, scene.file), -EIO);
    scene_kill(C);
    scene_restart(C);
    assert_int_equal(script_size(scene.world, C, scene.file), -EIO);

    /* A fetch that vanished is only sent again on a new connection. */
    scene_kill(C);
    scene_end("1a 3b");
}

/* The leader once said 8 bytes, and C's own log has shown 12 since. */
static void a_log_that_cannot_be_opened_again_shrinks_no_file(void **state)
{
    (void)state;
    show_more_than_c_holds();
    scene_fate(C, A, MESSAGE_FETCH, FATE_PASS);
    scene_reconnect(C, A);
    scene_write(A, 2, 'c');
    scene_await_sync();
    UNTIL(scene_log(C)->hw == 6);
    assert_int_equal(script_size(scene.world, C, scene.file), 12);

    struct machine *machine = scene.world->machines[C];
    machine->disk->faults.read = 100;
    machine_enter(machine);
    replica_log_break(local_partition_find(&machine->node->runtime, scene.partition)->replica,
                      &(struct problem){.code = -EIO});
    machine_wake(machine, 0);
    UNTIL(!scene_partition(C)->log);
    assert_int_equal(script_size(scene.world, C, scene.file), -EIO);

    machine->disk->faults.read = 0;
    scene_kill(C);
    scene_end("1a 3b 2c");
}

static void a_reader_of_damage_tries_a_replica_that_has_come_back(void **state)
{
    (void)state;
    scene_begin("ABC", "min.insync.replicas=1");
    scene_write(A, 100, 'a');
    scene_await_sync();
    scene_kill(B);
    scene_kill(C);
    assert_true(machine_flip(scene.world->machines[A], scene_data_path(), 2 * 40));
    assert_int_equal(script_read(scene_open(A)), -EIO);

    /* By now A asks only every ten seconds. */
    scene_run(15000);
    scene_restart(B);
    UNTIL(nodeset_has(scene_leadership()->isr, B));
    assert_string_equal(scene_read(A), "100a");
    scene_end("100a");
}

/* B loses power. A leads alone, finds a flipped bit, and gives up on mending it. B returns with a
 * good copy and rejoins. A mount without a replica then asks A for those bytes. */
static void damage_is_mended_as_soon_as_a_good_copy_returns(void **state)
{
    (void)state;
    scene_begin("AB", "");
    scene_write(A, 100, 'a');
    scene_await_sync();
    scene_flush(B);
    scene_cut_power(B);
    UNTIL(scene_leadership()->isr == nodeset_of(A));
    assert_true(machine_flip(scene.world->machines[A], scene_data_path(), 2 * 40));
    assert_int_equal(script_read(scene_open(MOUNT)), -EIO);

    scene_run(15000);
    scene_restart(B);
    UNTIL(nodeset_has(scene_leadership()->isr, B));
    scene_run(100);
    assert_string_equal(scene_stored(A), "100a");
    assert_string_equal(scene_read(MOUNT), "100a");
    scene_end("100a");
}

static void a_remote_reader_of_damage_waits_for_the_repair(void **state)
{
    (void)state;
    scene_begin("AB", "");
    scene_write(A, 100, 'a');
    scene_await_sync();
    scene_kill(B);
    assert_true(machine_flip(scene.world->machines[A], scene_data_path(), 2 * 40));
    assert_int_equal(script_read(scene_open(MOUNT)), -EIO);
    scene_fate(A, B, MESSAGE_COPY_BLOCK, FATE_HOLD);
    scene_restart(B);

    struct stream_client stream = {0};
    struct sim_client *reader = scene_open(MOUNT);
    sim_client_read(reader, 0, KIB);
    stream_client_open(&stream, scene.world->machines[MOUNT], scene.partition, scene.file, "start",
                       false);
    UNTIL(!stream.busy);
    stream_client_read(&stream, KIB, true);
    scene_run(500);
    assert_true(reader->busy && stream.busy);

    scene_fate(A, B, MESSAGE_COPY_BLOCK, FATE_PASS);
    UNTIL(!reader->busy && !stream.busy);
    assert_int_equal(reader->rc, 0);
    assert_int_equal(stream.rc, 0);
    assert_string_equal(scene_records(buffer_slice(&reader->bytes)), "100a");
    stream_client_close(&stream);
    scene_end("100a");
}

/* The write reaches A only after B has taken over. Were A's refusal ignored, the write would stay
 * in doubt, and end with ETIMEDOUT after half a minute. */
static void a_former_leaders_refusal_ends_the_doubt(void **state)
{
    (void)state;
    scene_begin("ABC", "");
    scene_write(MOUNT, 1, 'a');
    scene_fate(MOUNT, A, MESSAGE_PRODUCE, FATE_HOLD);
    struct sim_client *writer = scene_start_write(MOUNT, 'x');
    scene_fate(MOUNT, B, MESSAGE_PRODUCE, FATE_HOLD);
    scene_elect(B);
    for (node_id id = A; id <= C; id++)
        machine_fill_disk(scene.world->machines[id], DISK_RESERVE_BYTES);
    UNTIL(nodeset_count(node_metadata(scene.world->machines[B]->node)->full) == 3);
    scene_fate(MOUNT, A, MESSAGE_PRODUCE, FATE_PASS);
    scene_fate(MOUNT, B, MESSAGE_PRODUCE, FATE_PASS);
    assert_int_equal(script_wait(writer), -ENOSPC);

    for (node_id id = A; id <= C; id++)
        machine_fill_disk(scene.world->machines[id], NEVER);
    scene_end("1a");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sync_covers_lines_that_were_answered_out_of_order),
        cmocka_unit_test(a_recovery_election_shrinks_no_file),
        cmocka_unit_test(a_log_that_cannot_be_opened_again_shrinks_no_file),
        cmocka_unit_test(a_reader_of_damage_tries_a_replica_that_has_come_back),
        cmocka_unit_test(damage_is_mended_as_soon_as_a_good_copy_returns),
        cmocka_unit_test(a_remote_reader_of_damage_waits_for_the_repair),
        cmocka_unit_test(a_former_leaders_refusal_ends_the_doubt),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
