/* Scenarios: a partition changes its replicas, and the lead returns to the first of them. */
#include <string.h>

#include "replication/metadata/move.h"
#include "replication/node/node.h"
#include "tests/sim/scene.h"

static void reassign(const char *replicas)
{
    struct command command = {.type = COMMAND_REASSIGN, .partition = scene.partition};
    for (; *replicas; replicas++)
        command.replicas[command.replica_count++] = (node_id)(A + *replicas - 'A');
    assert_int_equal(script_submit(scene.world, MOUNT, &command), 0);
}

static bool moving(void)
{
    return scene_leadership()->target.count > 0;
}

static void move(const char *replicas)
{
    reassign(replicas);
    UNTIL(!moving());
    assert_string_equal(scene_names(leadership_replicas(scene_leadership())), replicas);
}

static bool stores_any(node_id id)
{
    struct buffer paths = {0};
    sim_disk_paths(scene.world->machines[id]->disk, &paths);
    bool any = memmem(paths.data, paths.size, "/partitions/", strlen("/partitions/"));
    buffer_free(&paths);
    return any;
}

static void descriptors_outlive_the_loss_and_the_gain_of_a_replica(void **state)
{
    (void)state;
    scene_begin("AB", "");
    struct sim_client *losing = scene_open(A), *gaining = scene_open(C);
    assert_int_equal(script_write_text(losing, "a\n"), 0);
    assert_int_equal(script_read(gaining), 0);
    move("BC");
    UNTIL(!stores_any(A));

    assert_int_equal(script_write_text(losing, "b\n"), 0);
    assert_int_equal(script_write_text(gaining, "c\n"), 0);
    assert_int_equal(script_read(losing), 0);
    assert_string_equal(scene_records(buffer_slice(&losing->bytes)), "1a 1b 1c");
    sim_client_close(losing);
    sim_client_close(gaining);
    scene_end("1a 1b 1c");
}

/* B has copied the b's, which only A has on its disk, but need not flush them to join the ISR. */
static void a_flushed_copy_is_not_dropped_for_an_unflushed_one(void **state)
{
    (void)state;
    scene_begin("A", "");
    scene_write(A, 5, 'a');
    script_hold_commands(scene.world, COMMAND_ALTER_ISR, true);
    reassign("B");
    UNTIL(scene_partition(A)->leader && nodeset_has(scene_progress(A)->proposed, B));
    scene_write(A, 5, 'b');
    scene_flush(A);
    assert_int_equal(scene_log(B)->flushed, 5);

    machine_hang_workers(scene.world->machines[B], true);
    script_hold_commands(scene.world, COMMAND_ALTER_ISR, false);
    scene_run(1000);
    assert_true(moving());
    machine_hang_workers(scene.world->machines[B], false);
    UNTIL(!moving());
    scene_cut_power(B);
    scene_end("5a 5b");
}

/* A starts from the command that dropped it, with the only copy on its disk. */
static void an_old_drop_that_is_applied_again_deletes_nothing(void **state)
{
    (void)state;
    scene_begin("A", "");
    scene_write(A, 5, 'a');
    move("B");
    UNTIL(!stores_any(A));
    move("A");
    UNTIL(!stores_any(B));
    scene_cut_power(A);
    scene_end("5a");
}

static void a_deletion_that_is_cut_short_leaves_no_replica_with_holes(void **state)
{
    (void)state;
    for (uint64_t calls = 1, done = false; !done; calls++) {
        scene_begin("AB", "");
        scene_write(A, 5, 'a');
        scene_run(1000);
        script_stop(scene.world, B);
        scene_restart(B);
        scene_await_sync();
        machine_hang_workers(scene.world->machines[B], true);
        move("A");
        scene_run(1000);

        machine_crash_after(scene.world->machines[B], calls);
        machine_hang_workers(scene.world->machines[B], false);
        scene_run(1000);
        done = scene.world->machines[B]->node != NULL;
        if (done)
            scene_kill(B);
        reassign("B");
        scene_restart(B);
        UNTIL(!moving());
        move("A");
        UNTIL(!stores_any(B));
        scene_end("5a");
    }
}

static void a_replica_with_what_an_unclean_election_lost_is_kept(void **state)
{
    (void)state;
    scene_begin("A", "");
    scene_write(A, 5, 'a');
    scene_kill(A);
    reassign("B");
    assert_int_equal(script_elect(scene.world, MOUNT, scene.partition, B, true), 0);
    UNTIL(!moving());
    scene_write(B, 2, 'b');

    scene_restart(A);
    scene_run(5000);
    assert_string_equal(scene_stored(A), "5a");
    assert_string_equal(scene_read(A), "2b");
    scene_end("2b");
}

static void a_replica_that_is_away_is_not_dropped_while_the_rest_are_damaged(void **state)
{
    (void)state;
    scene_begin("AB", "");
    scene_write(A, 5, 'a');
    scene_await_sync();
    scene_kill(B);
    assert_true(machine_flip(scene.world->machines[A], scene_data_path(), 2));
    struct sim_client *reader = scene_open(A);
    assert_int_equal(script_read(reader), -EIO);
    sim_client_close(reader);

    reassign("A");
    scene_run(30000);
    assert_int_equal(scene_leadership()->leader, A);
    assert_true(moving());
    scene_restart(B);
    UNTIL(!moving());
    scene_end("5a");
}

/* Were C dropped now, it would go on taking its log for the whole truth. */
static void a_replica_in_sync_is_not_dropped_before_it_knows_of_the_move(void **state)
{
    (void)state;
    scene_begin("ABC", "");
    scene_write(A, 5, 'a');
    scene_fate(C, A, MESSAGE_FETCH, FATE_HOLD);
    reassign("AB");
    scene_run(1000);
    assert_true(moving());

    script_hold_commands(scene.world, COMMAND_FINISH_MOVE, true);
    scene_fate(C, A, MESSAGE_FETCH, FATE_PASS);
    scene_run(1000);
    scene_forget_messages();
    assert_string_equal(scene_read(C), "5a");
    assert_int_not_equal(scene_sent_count(C, A, MESSAGE_STAT), 0);
    script_hold_commands(scene.world, COMMAND_FINISH_MOVE, false);
    UNTIL(!moving());
    scene_end("5a");
}

static void a_newcomer_shows_no_less_than_it_did_without_a_replica(void **state)
{
    (void)state;
    scene_begin("A", "");
    scene_write(A, 5, 'a');
    assert_int_equal(script_size(scene.world, B, scene.file), 10);
    scene_kill(A);
    reassign("AB");
    scene_kill(B);
    scene_restart(B);
    assert_int_equal(script_size(scene.world, B, scene.file), -EIO);
    scene_end("5a");
}

static void a_slow_replacement_costs_no_line_under_acks_1(void **state)
{
    (void)state;
    scene_begin("AB", "acks=1 replica.lag.time.max.ms=1m");
    scene_fate(A, B, MESSAGE_APPEND, FATE_HOLD);
    scene_write(MOUNT, 5, 'a');
    reassign("B");
    for (int i = 0; i < 5; i++) {
        scene_write(MOUNT, 1, 'b');
        scene_run(1500);
    }
    assert_int_equal(scene_leadership()->leader, A);
    scene_fate(A, B, MESSAGE_APPEND, FATE_PASS);
    UNTIL(!moving());
    scene_end("5a 5b");
}

static uint32_t count_moves(void)
{
    uint32_t count = 0;
    for (struct partition_model *each = scene.world->oracle->partitions; each; each = each->next)
        count += each->leadership.target.count > 0;
    return count;
}

static void a_dead_node_is_drained_a_few_partitions_at_a_time(void **state)
{
    (void)state;
    scene_begin("ABC", "");
    scene_write(A, 5, 'a');
    for (char name[] = "pa"; name[1] < 'a' + 2 * MOVES_AT_ONCE; name[1]++)
        script_partition(scene.world, name, "5,6,7", "");
    scene_kill(C);
    for (node_id id = 1; id < A; id++)
        scene_fate(id, A, MESSAGE_FETCH, FATE_HOLD);
    struct command command = {.type = COMMAND_REMOVE_NODE, .node = C};
    assert_int_equal(script_submit(scene.world, MOUNT, &command), 0);
    scene_run(5000);
    assert_int_equal(count_moves(), MOVES_AT_ONCE);

    for (node_id id = 1; id < A; id++)
        scene_fate(id, A, MESSAGE_FETCH, FATE_PASS);
    const struct metadata *metadata = scene.world->oracle->metadata;
    UNTIL(!metadata->nodes[C] || metadata->nodes[C]->replica_count == 0);
    for (node_id id = 1; id < A; id++)
        assert_in_range(metadata->nodes[id]->replica_count, 4, 5);
    scene_end("5a");
}

static uint64_t deadline_of(node_id id)
{
    return local_partition_find(&scene.world->machines[id]->node->runtime, scene.partition)
        ->deadline_ms;
}

static void the_lead_returns_once_the_first_replica_has_been_in_sync_for_a_while(void **state)
{
    (void)state;
    scene_begin("ABC", "leader.return.ms=20s flush.ms=1s");
    scene_kill(A);
    scene_write(B, 5, 'a');
    scene_restart(A);
    scene_await_sync();
    scene_run(15000);

    /* The while begins again. */
    scene_kill(A);
    scene_restart(A);
    scene_await_sync();
    scene_run(19000);
    assert_int_equal(scene_leadership()->leader, B);
    scene_run(2000);
    assert_int_equal(scene_leadership()->leader, A);

    scene_run(10000);
    assert_int_equal(deadline_of(A), NEVER);
    scene_end("5a");
}

static void a_leader_that_was_chosen_stays_until_it_fails(void **state)
{
    (void)state;
    scene_begin("ABC", "leader.return.ms=1s");
    scene_elect(C);
    scene_run(10000);
    assert_int_equal(scene_leadership()->leader, C);
    assert_int_equal(deadline_of(C), NEVER);

    scene_kill(A);
    scene_kill(C);
    scene_restart(C);
    UNTIL(nodeset_has(scene_leadership()->isr, C));
    scene_kill(B);
    assert_int_equal(scene_leadership()->leader, C);
    scene_restart(A);
    UNTIL(scene_leadership()->leader == A);
    scene_end("");
}

/* Returns the sum of a whole check of one replica. */
static struct verification verify(node_id id)
{
    struct sim_client *client = sim_client_new(scene.world, MOUNT);
    struct verification sum = {0};
    do {
        sim_client_verify(client, scene.partition, id);
        assert_int_equal(script_wait(client), 0);
        sum.records += client->verification.records;
        sum.bytes += client->verification.bytes;
        sum.mended += client->verification.mended;
        sum.unmended += client->verification.unmended;
    } while (!client->verification.finished);
    sim_client_free(client);
    return sum;
}

static void a_check_goes_on_past_what_cannot_be_mended(void **state)
{
    (void)state;
    scene_begin("AB", "");
    scene_write(A, 100, 'a');
    scene_await_sync();
    const char *journal = DATA_DIRECTORY "/partitions/orders.1/00000000000000000000.journal";
    assert_true(machine_flip(scene.world->machines[B], journal, 100));
    assert_true(machine_flip(scene.world->machines[B], scene_data_path(), 50));
    scene_kill(A);
    struct verification sum = verify(B);
    assert_int_equal(sum.records, 99);
    assert_int_equal(sum.bytes, 200);
    assert_int_equal(sum.unmended, 2);

    scene_restart(A);
    scene_run(500);
    assert_int_equal(verify(B).unmended, 0);
    sum = verify(B);
    assert_int_equal(sum.records, 100);
    assert_int_equal(sum.mended + sum.unmended, 0);
    scene_end("100a");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(descriptors_outlive_the_loss_and_the_gain_of_a_replica),
        cmocka_unit_test(a_flushed_copy_is_not_dropped_for_an_unflushed_one),
        cmocka_unit_test(an_old_drop_that_is_applied_again_deletes_nothing),
        cmocka_unit_test(a_deletion_that_is_cut_short_leaves_no_replica_with_holes),
        cmocka_unit_test(a_replica_with_what_an_unclean_election_lost_is_kept),
        cmocka_unit_test(a_replica_that_is_away_is_not_dropped_while_the_rest_are_damaged),
        cmocka_unit_test(a_replica_in_sync_is_not_dropped_before_it_knows_of_the_move),
        cmocka_unit_test(a_newcomer_shows_no_less_than_it_did_without_a_replica),
        cmocka_unit_test(a_slow_replacement_costs_no_line_under_acks_1),
        cmocka_unit_test(a_dead_node_is_drained_a_few_partitions_at_a_time),
        cmocka_unit_test(the_lead_returns_once_the_first_replica_has_been_in_sync_for_a_while),
        cmocka_unit_test(a_leader_that_was_chosen_stays_until_it_fails),
        cmocka_unit_test(a_check_goes_on_past_what_cannot_be_mended),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
