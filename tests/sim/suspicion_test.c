/* Scenarios: replicas that come back with less than they had, or to less than they left. */
#include <string.h>

#include "tests/sim/scenario.h"

/* Long enough for any election that is going to be held. */
enum { ELECTION_MS = 5000 };

static void assert_leaderless(const char *elr, const char *last_known)
{
    scenario_run(ELECTION_MS);
    assert_int_equal(scenario_leadership()->leader, 0);
    assert_string_equal(scenario_names(scenario_leadership()->elr), elr);
    assert_string_equal(scenario_names(scenario_leadership()->last_known), last_known);
}

static void delete_replica(node_id id)
{
    struct sim_disk *disk = scenario.world->machines[id]->disk;
    struct buffer paths = {0};
    sim_disk_paths(disk, &paths);
    for (size_t at = 0; at < paths.size; at += strlen((char *)paths.data + at) + 1) {
        const char *path = (char *)paths.data + at;
        if (strstr(path, "/partitions/"))
            assert_int_equal(disk->disk.remove(&disk->disk, path), 0);
    }
    buffer_free(&paths);
    oracle_damage(scenario.world->oracle, id, "orders", strlen("orders"));
}

static bool was_refused(node_id id, enum refusal refusal)
{
    for (size_t slot = 0; slot < COMMAND_SLOTS; slot++) {
        if (scenario.world->oracle->metadata->nodes[id]->outcomes[slot].refusal == refusal)
            return true;
    }
    return false;
}

/* KIP-903. The leader vouched for a log that is gone by the time the controller hears of it. */
static void scenario_12_an_emptied_node_does_not_join(void **state)
{
    (void)state;
    scenario_begin("ABC", "");
    scenario_kill(B);
    scenario_write(A, 50, 'a');
    script_hold_commands(scenario.world, COMMAND_ALTER_ISR, true);
    scenario_restart(B);
    UNTIL(nodeset_has(scenario_progress(A)->proposed, B));
    assert_int_equal(scenario_remote(A, B)->leo, 50);

    machine_crash(scenario.world->machines[B]);
    delete_replica(B);
    scenario_fate(B, A, MESSAGE_FETCH, FATE_HOLD);
    scenario_restart(B);
    assert_int_equal(scenario_log(B)->leo, 0);
    assert_true(nodeset_has(scenario_progress(A)->proposed, B));

    script_hold_commands(scenario.world, COMMAND_ALTER_ISR, false);
    UNTIL(!scenario_progress(A)->proposed);
    assert_true(was_refused(A, REFUSAL_OUTDATED));
    scenario_run(1000);
    assert_string_equal(scenario_names(scenario_leadership()->isr), "AC");
    assert_int_equal(scenario_remote(A, B)->leo, 0);
    scenario_end("50a");
}

/* KIP-966. The last member of the ISR loses its unflushed tail. B left while the ISR was at its
 * minimum, so nothing was committed without it; C left before. */
static void scenario_14_the_last_replica_standing_does_not_lead(void **state)
{
    (void)state;
    scenario_begin("ABC", "");
    scenario_write(A, 80, 'a');
    scenario_kill(C);
    scenario_write(A, 10, 'b');
    scenario_flush(A);
    scenario_write(A, 10, 'c');
    scenario_kill(B);
    assert_string_equal(scenario_names(scenario_leadership()->isr), "A");

    scenario_cut_power(A);
    scenario_restart(A);
    scenario_restart(C);
    assert_int_equal(scenario_log(A)->leo, 90);
    assert_int_equal(scenario_log(C)->leo, 80);
    assert_leaderless("B", "A");

    scenario_restart(B);
    scenario_await_leader(B, 1);
    assert_int_equal(scenario_progress(B)->epoch_start, 100);
    scenario_end("80a 10b 10c");
}

/* KAFKA-12996. The records that C needs next belong to a file that no longer exists. */
static void scenario_16_a_follower_catches_up_past_removed_files(void **state)
{
    (void)state;
    scenario_begin("ABC", "");
    scenario_write(A, 10, 'f');
    scenario_kill(C);
    scenario_write(A, 30, 'f');
    scenario_elect(B);
    scenario_write(B, 30, 'f');
    uint64_t removed = scenario.file;
    uint64_t kept = script_file(scenario.world, scenario.partition, "g");
    scenario_remove_file("f");
    UNTIL(!*scenario_stored(B));
    assert_string_equal(scenario_stored(C), "10f");
    scenario.file = kept;
    scenario_write(B, 5, 'g');

    scenario_restart(C);
    scenario_await_sync();
    assert_int_equal(scenario_log(C)->leo, 75);
    assert_string_equal(scenario_epochs(C), "(0,0) (1,40)");
    scenario.file = removed;
    UNTIL(!*scenario_stored(C));
    scenario.file = kept;
    scenario_end("5g");
}

/* Jepsen on NATS 2.12.1, where one damaged node could be elected and spread its loss. */
static void scenario_19_a_flipped_bit_bars_a_replica_until_it_is_mended(void **state)
{
    (void)state;
    scenario_begin("ACB", "");
    scenario_write(A, 100, 'a');
    scenario_await_sync();
    assert_true(machine_flip(scenario.world->machines[C], scenario_data_path(), 2 * 40));
    scenario_fate(C, A, MESSAGE_COPY_BLOCK, FATE_SKIP);
    scenario_fate(C, B, MESSAGE_COPY_BLOCK, FATE_SKIP);
    assert_string_equal(scenario_read(C), "100a");
    assert_string_not_equal(scenario_stored(C), "100a");
    assert_string_equal(scenario_names(scenario_leadership()->isr), "AB");
    assert_int_equal(script_elect(scenario.world, MOUNT, scenario.partition, C, false), -EAGAIN);

    scenario_kill(A);
    scenario_await_leader(B, 1);
    scenario_fate(C, B, MESSAGE_COPY_BLOCK, FATE_PASS);
    UNTIL(nodeset_has(scenario_leadership()->isr, C));
    assert_string_equal(scenario_stored(C), "100a");
    scenario_elect(C);
    scenario_end("100a");
}

/* C is back from a power cut before anyone has missed it, and then is the only replica up. */
static void scenario_19_lost_writes_bar_a_replica(void **state)
{
    (void)state;
    scenario_begin("ACB", "");
    scenario_write(A, 40, 'a');
    scenario_flush(C);
    scenario_write(A, 60, 'b');
    scenario_cut_power(C);
    scenario_fate(C, A, MESSAGE_FETCH, FATE_HOLD);
    scenario_fate(C, B, MESSAGE_FETCH, FATE_HOLD);
    scenario_restart(C);
    assert_int_equal(scenario_log(C)->leo, 40);

    scenario_kill(B);
    scenario_kill(A);
    assert_leaderless("AB", "");
    scenario_end("40a 60b");
}

static void start_with_damaged_metadata(bool knows_how_far_it_was)
{
    scenario_begin("ABC", "");
    scenario_write(A, 100, 'a');
    scenario_kill(A);
    struct machine *machine = scenario.world->machines[A];
    const char *journal = DATA_DIRECTORY "/quorum/journal";
    assert_true(machine_flip(machine, journal, sim_disk_peek(machine->disk, journal).size / 4));
    if (!knows_how_far_it_was)
        assert_true(machine_flip(machine, DATA_DIRECTORY "/applied", 0));

    script_isolate(scenario.world, nodeset_of(A));
    assert_int_equal(machine_start(machine), 0);
    scenario_run(ELECTION_MS);
    assert_null(metadata_partition(node_metadata(machine->node), scenario.partition));
    assert_string_equal(scenario_stored(A), "100a");
    assert_int_equal(scenario_leadership()->leader, B);

    script_rejoin(scenario.world, nodeset_of(A));
    scenario_end("100a");
}

/* A node whose copy of the metadata no longer lists the partition must not take it for removed. */
static void scenario_19_damaged_metadata_deletes_nothing(void **state)
{
    (void)state;
    start_with_damaged_metadata(true);
    start_with_damaged_metadata(false);
}

/* B's log ends in the latest epoch of the three, but B had left the ISR when x was committed. */
static void scenario_21_a_stale_suspects_epoch_does_not_win(void **state)
{
    (void)state;
    scenario_begin("ABC", "");
    scenario_write(A, 1, 'a');
    scenario_limit(A, B, 1, NEVER);
    scenario_write_to_leader(OTHER_MOUNT, 1, 'x');
    scenario_kill(OTHER_MOUNT);
    scenario_fate(C, B, MESSAGE_FETCH, FATE_HOLD);
    scenario_elect(B);
    scenario_write_to_leader(B, 1, 'y');
    scenario_flush(B);
    scenario_cut_power(B);

    scenario_await_leader(A, 2);
    assert_int_equal(script_sync(scenario_open(MOUNT)), 0);
    assert_int_equal(scenario_progress(A)->flushed_mark, 2);
    scenario_cut_power(A);
    scenario_cut_power(C);
    UNTIL(!scenario_leadership()->isr);

    scenario_restart(B);
    assert_string_equal(scenario_stored(B), "1a 1y");
    assert_string_equal(scenario_epochs(B), "(0,0) (1,1)");
    scenario_restart(A);
    assert_leaderless("C", "A");
    scenario_restart(C);
    UNTIL(scenario_leadership()->leader);
    assert_int_not_equal(scenario_leadership()->leader, B);
    scenario_end("1a 1x");
}

/* The second start is on the same boot as the first, so it looks like a mere crash. */
static void scenario_22_suspicion_outlives_a_crash(void **state)
{
    (void)state;
    scenario_begin("AB", "min.insync.replicas=2");
    scenario_write(A, 5, 'a');
    scenario_flush(A);
    scenario_write(A, 5, 'b');
    scenario_kill(B);
    scenario_cut_power(A);

    struct machine *machine = scenario.world->machines[A];
    script_isolate(scenario.world, nodeset_of(A));
    assert_int_equal(machine_start(machine), 0);
    assert_leaderless("AB", "");
    assert_true(machine_registered_start(machine) < machine->start_count);
    machine_crash(machine);

    script_rejoin(scenario.world, nodeset_of(A));
    scenario_restart(A);
    assert_int_equal(scenario_log(A)->leo, 5);
    assert_leaderless("B", "A");
    scenario_end("5a 5b");
}

/* Under flush.ms=0 a reboot makes no one suspect, and the metadata still says that A leads. But its
 * followers have a record of that epoch which it has lost. */
static void scenario_23_a_leader_never_resumes_its_epoch(void **state)
{
    (void)state;
    scenario_begin("ABC", "flush.ms=0");
    scenario_write(A, 3, 'a');
    struct machine *machine = scenario.world->machines[A];
    machine_hang_workers(machine, true);
    scenario_write_to_leader(A, 1, 'x');
    assert_string_equal(scenario_stored(B), "3a 1x");
    scenario_cut_power(A);
    machine_hang_workers(machine, false);

    script_hold_commands(scenario.world, COMMAND_REGISTER, true);
    assert_int_equal(machine_start(machine), 0);
    struct sim_client *writer = scenario_start_write(A, 'y');
    scenario_run(1000);
    assert_int_equal(scenario_partition(A)->leadership.leader, A);
    assert_int_equal(scenario_partition(A)->leadership.leader_epoch, 0);
    assert_null(scenario_partition(A)->leader);
    assert_string_equal(scenario_stored(A), "3a");

    script_hold_commands(scenario.world, COMMAND_REGISTER, false);
    assert_int_equal(script_wait(writer), 0);
    assert_string_equal(scenario_epochs(B), "(0,0) (1,4)");
    scenario_end("3a 1x 1y");
}

/* The new process finds no strict mark, but a power cut brings it back to excuse the reboot. */
static void an_unsynced_end_of_strictness_commits_nothing_unflushed(void **state)
{
    (void)state;
    scenario_begin("A", "flush.ms=0");
    scenario_write(A, 3, 'a');
    UNTIL(scenario_log(A)->checkpointed);
    struct machine *machine = scenario.world->machines[A];
    machine_hang_workers(machine, true);
    script_configure(scenario.world, scenario.partition, "flush.ms=1s");
    scenario_write_to_leader(A, 1, 'x');
    scenario_kill(A);

    scenario_restart(A);
    scenario_run(100);
    assert_non_null(scenario_partition(A)->leader);
    assert_false(scenario_log(A)->strict);
    assert_int_equal(scenario_log(A)->leo, 4);
    assert_int_equal(scenario_log(A)->hw, 3);
    scenario_cut_power(A);
    machine_hang_workers(machine, false);
    scenario_end("3a");
}

/* Recovery cuts at the first entry whose bytes are missing. Those of a removed file are not. */
static void scenario_25_a_removal_does_not_cut_the_tail(void **state)
{
    (void)state;
    scenario_begin("A", "");
    uint64_t removed = scenario.file;
    uint64_t kept = script_file(scenario.world, scenario.partition, "g");
    scenario_write(A, 3, 'f');
    scenario.file = kept;
    scenario_write(A, 4, 'g');

    scenario_remove_file("f");
    scenario.file = removed;
    UNTIL(!*scenario_stored(A));
    scenario.file = kept;
    assert_false(scenario_log(A)->checkpointed);
    scenario_kill(A);

    scenario_restart(A);
    assert_int_equal(scenario_log(A)->leo, 7);
    scenario_await_leader(A, 1);
    assert_int_equal(scenario_leadership()->unclean_epoch, NO_EPOCH);
    assert_string_equal(scenario_saved(A), "");
    scenario_end("4g");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(scenario_12_an_emptied_node_does_not_join),
        cmocka_unit_test(scenario_14_the_last_replica_standing_does_not_lead),
        cmocka_unit_test(scenario_16_a_follower_catches_up_past_removed_files),
        cmocka_unit_test(scenario_19_a_flipped_bit_bars_a_replica_until_it_is_mended),
        cmocka_unit_test(scenario_19_lost_writes_bar_a_replica),
        cmocka_unit_test(scenario_19_damaged_metadata_deletes_nothing),
        cmocka_unit_test(scenario_21_a_stale_suspects_epoch_does_not_win),
        cmocka_unit_test(scenario_22_suspicion_outlives_a_crash),
        cmocka_unit_test(scenario_23_a_leader_never_resumes_its_epoch),
        cmocka_unit_test(an_unsynced_end_of_strictness_commits_nothing_unflushed),
        cmocka_unit_test(scenario_25_a_removal_does_not_cut_the_tail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
