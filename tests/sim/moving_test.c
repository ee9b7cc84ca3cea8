/* Scenarios: a partition changes its replicas, and the lead returns to the first of them. */
#include <string.h>

#include "replication/metadata/move.h"
#include "replication/node/node.h"
#include "replication/replica/replica.h"
#include "tests/sim/scenario.h"
#include "tests/sim/stream_client.h"

static void reassign(const char *replicas)
{
    struct command command = {.type = COMMAND_REASSIGN, .partition = scenario.partition};
    for (; *replicas; replicas++)
        command.replicas[command.replica_count++] = (node_id)(A + *replicas - 'A');
    assert_int_equal(script_submit(scenario.world, MOUNT, &command), 0);
}

static bool moving(void)
{
    return scenario_leadership()->target.count > 0;
}

static void move(const char *replicas)
{
    reassign(replicas);
    UNTIL(!moving());
    assert_string_equal(scenario_names(leadership_replicas(scenario_leadership())), replicas);
}

static bool stores_any(node_id id)
{
    struct buffer paths = {0};
    sim_disk_paths(scenario.world->machines[id]->disk, &paths);
    bool any = memmem(paths.data, paths.size, "/partitions/", strlen("/partitions/"));
    buffer_free(&paths);
    return any;
}

static void descriptors_outlive_the_loss_and_the_gain_of_a_replica(void **state)
{
    (void)state;
    scenario_begin("AB", "");
    struct sim_client *losing = scenario_open(A), *gaining = scenario_open(C);
    assert_int_equal(script_write_text(losing, "a\n"), 0);
    assert_int_equal(script_read(gaining), 0);
    move("BC");
    UNTIL(!stores_any(A));

    assert_int_equal(script_write_text(losing, "b\n"), 0);
    assert_int_equal(script_write_text(gaining, "c\n"), 0);
    assert_int_equal(script_read(losing), 0);
    assert_string_equal(scenario_records(buffer_slice(&losing->bytes)), "1a 1b 1c");
    sim_client_close(losing);
    sim_client_close(gaining);
    scenario_end("1a 1b 1c");
}

/* B has copied the b's, which only A has on its disk, but need not flush them to join the ISR. */
static void a_flushed_copy_is_not_dropped_for_an_unflushed_one(void **state)
{
    (void)state;
    scenario_begin("A", "");
    scenario_write(A, 5, 'a');
    script_hold_commands(scenario.world, COMMAND_ALTER_ISR, true);
    reassign("B");
    UNTIL(scenario_partition(A)->leader && nodeset_has(scenario_progress(A)->proposed, B));
    scenario_write(A, 5, 'b');
    scenario_flush(A);
    assert_int_equal(scenario_log(B)->flushed, 5);

    machine_hang_workers(scenario.world->machines[B], true);
    script_hold_commands(scenario.world, COMMAND_ALTER_ISR, false);
    scenario_run(1000);
    assert_true(moving());
    machine_hang_workers(scenario.world->machines[B], false);
    UNTIL(!moving());
    scenario_cut_power(B);
    scenario_end("5a 5b");
}

/* A starts from the command that dropped it, with the only copy on its disk. */
static void an_old_drop_that_is_applied_again_deletes_nothing(void **state)
{
    (void)state;
    scenario_begin("A", "");
    scenario_write(A, 5, 'a');
    move("B");
    UNTIL(!stores_any(A));
    move("A");
    UNTIL(!stores_any(B));
    scenario_cut_power(A);
    scenario_end("5a");
}

static void a_deletion_that_is_cut_short_leaves_no_replica_with_holes(void **state)
{
    (void)state;
    for (uint64_t calls = 1, done = false; !done; calls++) {
        scenario_begin("AB", "");
        scenario_write(A, 5, 'a');
        scenario_run(1000);
        script_stop(scenario.world, B);
        scenario_restart(B);
        scenario_await_sync();
        machine_hang_workers(scenario.world->machines[B], true);
        move("A");
        scenario_run(1000);

        machine_crash_after(scenario.world->machines[B], calls);
        machine_hang_workers(scenario.world->machines[B], false);
        scenario_run(1000);
        done = scenario.world->machines[B]->node != NULL;
        if (done)
            scenario_kill(B);
        reassign("B");
        scenario_restart(B);
        UNTIL(!moving());
        move("A");
        UNTIL(!stores_any(B));
        scenario_end("5a");
    }
}

static void a_replica_with_what_an_unclean_election_lost_is_kept(void **state)
{
    (void)state;
    scenario_begin("A", "");
    scenario_write(A, 5, 'a');
    scenario_kill(A);
    reassign("B");
    assert_int_equal(script_elect(scenario.world, MOUNT, scenario.partition, B, true), 0);
    UNTIL(!moving());
    scenario_write(B, 2, 'b');

    scenario_restart(A);
    scenario_run(5000);
    assert_string_equal(scenario_stored(A), "5a");
    assert_string_equal(scenario_read(A), "2b");
    scenario_end("2b");
}

static void a_replica_that_is_away_is_not_dropped_while_the_rest_are_damaged(void **state)
{
    (void)state;
    scenario_begin("AB", "");
    scenario_write(A, 5, 'a');
    scenario_await_sync();
    scenario_kill(B);
    assert_true(machine_flip(scenario.world->machines[A], scenario_data_path(), 2));
    struct sim_client *reader = scenario_open(A);
    assert_int_equal(script_read(reader), -EIO);
    sim_client_close(reader);

    reassign("A");
    scenario_run(30000);
    assert_int_equal(scenario_leadership()->leader, A);
    assert_true(moving());
    scenario_restart(B);
    UNTIL(!moving());
    scenario_end("5a");
}

/* Were C dropped now, it would go on taking its log for the whole truth. */
static void a_replica_in_sync_is_not_dropped_before_it_knows_of_the_move(void **state)
{
    (void)state;
    scenario_begin("ABC", "");
    scenario_write(A, 5, 'a');
    scenario_fate(C, A, MESSAGE_FETCH, FATE_HOLD);
    reassign("AB");
    scenario_run(1000);
    assert_true(moving());

    script_hold_commands(scenario.world, COMMAND_FINISH_MOVE, true);
    scenario_fate(C, A, MESSAGE_FETCH, FATE_PASS);
    scenario_run(1000);
    scenario_forget_messages();
    assert_string_equal(scenario_read(C), "5a");
    assert_int_not_equal(scenario_sent_count(C, A, MESSAGE_STAT), 0);
    script_hold_commands(scenario.world, COMMAND_FINISH_MOVE, false);
    UNTIL(!moving());
    scenario_end("5a");
}

static void a_newcomer_shows_no_less_than_it_did_without_a_replica(void **state)
{
    (void)state;
    scenario_begin("A", "");
    scenario_write(A, 5, 'a');
    assert_int_equal(script_size(scenario.world, B, scenario.file), 10);
    scenario_kill(A);
    reassign("AB");
    scenario_kill(B);
    scenario_restart(B);
    assert_int_equal(script_size(scenario.world, B, scenario.file), -EIO);
    scenario_end("5a");
}

static void a_slow_replacement_costs_no_line_under_acks_1(void **state)
{
    (void)state;
    scenario_begin("AB", "acks=1 replica.lag.time.max.ms=1m");
    scenario_fate(A, B, MESSAGE_APPEND, FATE_HOLD);
    scenario_write(MOUNT, 5, 'a');
    reassign("B");
    for (int i = 0; i < 5; i++) {
        scenario_write(MOUNT, 1, 'b');
        scenario_run(1500);
    }
    assert_int_equal(scenario_leadership()->leader, A);
    scenario_fate(A, B, MESSAGE_APPEND, FATE_PASS);
    UNTIL(!moving());
    scenario_end("5a 5b");
}

static uint32_t count_moves(void)
{
    uint32_t count = 0;
    for (struct partition_model *each = scenario.world->oracle->partitions; each; each = each->next)
        count += each->leadership.target.count > 0;
    return count;
}

static void a_dead_node_is_drained_a_few_partitions_at_a_time(void **state)
{
    (void)state;
    scenario_begin("ABC", "");
    scenario_write(A, 5, 'a');
    for (char name[] = "pa"; name[1] < 'a' + 2 * MOVES_AT_ONCE; name[1]++)
        script_partition(scenario.world, name, "5,6,7", "");
    scenario_kill(C);
    for (node_id id = 1; id < A; id++)
        scenario_fate(id, A, MESSAGE_FETCH, FATE_HOLD);
    struct command command = {.type = COMMAND_REMOVE_NODE, .node = C};
    assert_int_equal(script_submit(scenario.world, MOUNT, &command), 0);
    scenario_run(5000);
    assert_int_equal(count_moves(), MOVES_AT_ONCE);

    for (node_id id = 1; id < A; id++)
        scenario_fate(id, A, MESSAGE_FETCH, FATE_PASS);
    const struct metadata *metadata = scenario.world->oracle->metadata;
    UNTIL(!metadata->nodes[C] || metadata->nodes[C]->replica_count == 0);
    for (node_id id = 1; id < A; id++)
        assert_in_range(metadata->nodes[id]->replica_count, 4, 5);
    scenario_end("5a");
}

static uint64_t deadline_of(node_id id)
{
    const struct local_partition *local =
        local_partition_find(&scenario.world->machines[id]->node->runtime, scenario.partition);
    return timer_due_ms(&local->runtime->timers, &local->timer);
}

static void the_lead_returns_once_the_first_replica_has_been_in_sync_for_a_while(void **state)
{
    (void)state;
    scenario_begin("ABC", "leader.return.ms=20s flush.ms=1s");
    scenario_kill(A);
    scenario_write(B, 5, 'a');
    scenario_restart(A);
    scenario_await_sync();
    scenario_run(15000);

    /* The while begins again. */
    scenario_kill(A);
    scenario_restart(A);
    scenario_await_sync();
    scenario_run(19000);
    assert_int_equal(scenario_leadership()->leader, B);
    scenario_run(2000);
    assert_int_equal(scenario_leadership()->leader, A);

    scenario_run(10000);
    assert_int_equal(deadline_of(A), NEVER);
    scenario_end("5a");
}

static void a_leader_that_was_chosen_stays_until_it_fails(void **state)
{
    (void)state;
    scenario_begin("ABC", "leader.return.ms=1s");
    scenario_elect(C);
    scenario_run(10000);
    assert_int_equal(scenario_leadership()->leader, C);
    assert_int_equal(deadline_of(C), NEVER);

    scenario_kill(A);
    scenario_kill(C);
    scenario_restart(C);
    UNTIL(nodeset_has(scenario_leadership()->isr, C));
    scenario_kill(B);
    assert_int_equal(scenario_leadership()->leader, C);
    scenario_restart(A);
    UNTIL(scenario_leadership()->leader == A);
    scenario_end("");
}

/* Returns the sum of a whole check of one replica. */
static struct verification verify(node_id id)
{
    struct sim_client *client = sim_client_new(scenario.world, MOUNT);
    struct verification sum = {0};
    do {
        sim_client_verify(client, scenario.partition, id);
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
    scenario_begin("AB", "");
    scenario_write(A, 100, 'a');
    scenario_await_sync();
    const char *journal = DATA_DIRECTORY "/partitions/orders.1/00000000000000000000.journal";
    assert_true(machine_flip(scenario.world->machines[B], journal, 100));
    assert_true(machine_flip(scenario.world->machines[B], scenario_data_path(), 50));
    scenario_kill(A);
    struct verification sum = verify(B);
    assert_int_equal(sum.records, 99);
    assert_int_equal(sum.bytes, 200);
    assert_int_equal(sum.unmended, 2);

    scenario_restart(A);
    scenario_run(500);
    assert_int_equal(verify(B).unmended, 0);
    sum = verify(B);
    assert_int_equal(sum.records, 100);
    assert_int_equal(sum.mended + sum.unmended, 0);
    scenario_end("100a");
}

static void a_check_waits_for_a_replica_whose_predecessor_is_being_deleted(void **state)
{
    (void)state;
    scenario_begin("AB", "");
    scenario_write(A, 5, 'a');
    struct machine *machine = scenario.world->machines[B];
    const struct replica *replica =
        local_partition_find(&machine->node->runtime, scenario.partition)->replica;
    struct sim_client *client = sim_client_new(scenario.world, MOUNT);
    sim_client_submit(client, &(struct command){.type = COMMAND_REASSIGN,
                                                .partition = scenario.partition,
                                                .replicas = {A},
                                                .replica_count = 1});
    UNTIL(!replica->local->has_replica && replica->stray_log == STRAY_LOG_NONE);
    machine_hang_workers(machine, true);
    reassign("AB");

    script_wait(client);
    sim_client_verify(client, scenario.partition, B);
    scenario_run(500);
    assert_true(client->busy);
    machine_hang_workers(machine, false);
    assert_int_equal(script_wait(client), 0);
    scenario_end("5a");
}

static void a_replica_that_is_given_back_at_once_is_copied_afresh(void **state)
{
    (void)state;
    scenario_begin("AB", "");
    scenario_write(A, 5, 'a');
    script_hold_commands(scenario.world, COMMAND_FINISH_MOVE, true);
    reassign("A");
    scenario_run(100);

    /* B applies the drop and its undoing in one turn. To recover its log could sync on the loop. */
    machine_hang_quorum(scenario.world->machines[B], true);
    script_hold_commands(scenario.world, COMMAND_FINISH_MOVE, false);
    UNTIL(!moving());
    reassign("AB");
    machine_hang_quorum(scenario.world->machines[B], false);
    UNTIL(!moving());
    assert_int_equal(scenario.world->reached[PATH_DROP_DELETED], 1);
    scenario_end("5a");
}

/* C could have answered by itself when it asked, so it gave the leader only five seconds. */
static void a_stat_whose_replica_moves_away_meanwhile_waits_longer(void **state)
{
    (void)state;
    scenario_begin("ABC", "");
    scenario_write(A, 2, 'a');
    scenario_await_sync();
    scenario_limit(A, C, NEVER, 2);
    scenario_write(A, 1, 'b');
    scenario_fate(C, A, MESSAGE_STAT, FATE_SKIP);
    struct sim_client *reader = scenario_open(C);
    sim_client_stat(reader, scenario.file);
    UNTIL(scenario_sent_count(C, A, MESSAGE_STAT) > 0);

    scenario_lift_limit(A, C);
    reassign("AB");
    scenario_run(3000);
    assert_true(reader->busy && !moving());
    scenario_fate(C, A, MESSAGE_STAT, FATE_PASS);
    assert_int_equal(script_wait(reader), 0);
    assert_int_equal(reader->size, 6);
    scenario_end("2a 1b");
}

/* The move may be finished, and more committed, before C hears of it. */
static void a_follower_that_is_to_be_dropped_asks_the_leader_for_the_end(void **state)
{
    (void)state;
    scenario_begin("ABC", "");
    scenario_write(A, 2, 'a');
    script_hold_commands(scenario.world, COMMAND_FINISH_MOVE, true);
    reassign("AB");
    scenario_run(100);
    scenario_forget_messages();
    assert_int_equal(script_size(scenario.world, C, scenario.file), 4);
    assert_int_equal(scenario_sent_count(C, A, MESSAGE_STAT), 1);

    struct stream_client stream = {0};
    stream_client_open(&stream, scenario.world->machines[C], scenario.partition, scenario.file,
                       "end", false);
    UNTIL(!stream.busy);
    assert_int_equal(scenario_sent_count(C, A, MESSAGE_CONSUMER_FETCH), 1);
    stream_client_close(&stream);
    script_hold_commands(scenario.world, COMMAND_FINISH_MOVE, false);
    UNTIL(!moving());
    scenario_end("2a");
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
        cmocka_unit_test(a_check_waits_for_a_replica_whose_predecessor_is_being_deleted),
        cmocka_unit_test(a_replica_that_is_given_back_at_once_is_copied_afresh),
        cmocka_unit_test(a_stat_whose_replica_moves_away_meanwhile_waits_longer),
        cmocka_unit_test(a_follower_that_is_to_be_dropped_asks_the_leader_for_the_end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
