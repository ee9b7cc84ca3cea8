/* Scenarios: replicas whose journals have been merged meet ones that have not. */
#include "replication/log/disk_file.h"
#include "replication/log/entry.h"
#include "tests/sim/scenario.h"

/* More than a log of the default size lets go to waste. */
enum { MANY = 4200 };

/* The batch that holds a committed offset on a node. */
static struct batch batch_at(node_id id, uint64_t offset)
{
    struct log_walk walk = {.offset = offset};
    struct batch batch;
    struct damage damage;
    struct log *log = script_log(scenario.world, id, scenario.partition);
    assert_int_equal(log_walk_next(log, &walk, true, &batch, &damage), 0);
    return batch;
}

/* The first segment of a journal. The caller frees it. */
static char *segment_path(uint32_t generation)
{
    char *directory = log_dir_path(DATA_DIRECTORY "/partitions", "orders", scenario.partition);
    char *path = disk_file_path(directory, (struct disk_file){DISK_FILE_SEGMENT, 0, generation});
    free(directory);
    return path;
}

/* The log becomes one record of f, then those of a file that is removed, then two more of f.
 * C is killed with ten of the removed ones, and `more`. A and B merge them. */
static void leave_c_inside_a_run(const char *settings, uint32_t more)
{
    scenario_begin("ABC", settings);
    scenario_write(A, 1, 'a');
    uint64_t kept = scenario.file;
    scenario.file = script_file(scenario.world, scenario.partition, "g");
    scenario_write(MOUNT, 10, 'g');
    scenario_write(OTHER_MOUNT, more, 'g');
    scenario_kill(C);
    scenario_write(OTHER_MOUNT, MANY - more, 'g');
    scenario_write(MOUNT, 1, 'g');
    scenario.file = kept;
    scenario_write(A, 2, 'b');

    scenario_remove_file("g");
    UNTIL(batch_at(A, 1).record_count == 10 + MANY && batch_at(B, 1).record_count == 10 + MANY);
}

static void a_follower_is_sent_the_rest_of_a_merged_batch(void **state)
{
    (void)state;
    leave_c_inside_a_run("", 0);
    scenario_restart(C);
    scenario_await_sync();
    assert_int_equal(batch_at(C, 11).base_offset, 11);
    assert_int_equal(batch_at(C, 11).record_count, MANY);

    /* It could lead: it knows which batches are duplicates. */
    for (node_id mount = MOUNT; mount <= OTHER_MOUNT; mount++) {
        producer_id producer = client_mount_id(node_client(scenario.world->machines[mount]->node));
        struct log *log = script_log(scenario.world, C, scenario.partition);
        assert_int_equal(log_last_sequence(log, producer), mount == MOUNT ? 11 : MANY);
    }
    scenario_end("1a 2b");
}

static void return_to_an_unclean_leader(uint32_t more)
{
    leave_c_inside_a_run("min.insync.replicas=1 unclean.leader.election.enable=true", more);
    scenario_kill(B);
    scenario_kill(A);
    scenario_restart(C);
    scenario_await_leader(C, 1);
    scenario_write(C, 1, 'c');
    scenario_restart(A);
}

static void an_unclean_leader_may_end_inside_a_merged_batch(void **state)
{
    (void)state;
    return_to_an_unclean_leader(0);
    UNTIL(scenario_log(A)->leo == 12 && scenario_log(A)->hw == 12);
    assert_int_equal(scenario.world->reached[PATH_CUT_MERGED], 1);
    assert_string_equal(scenario_saved(A), "2b");
    scenario_end("1a 1c");
}

static void a_cut_between_merged_batches_forgets_no_producer(void **state)
{
    (void)state;
    return_to_an_unclean_leader(MANY);
    UNTIL(nodeset_has(scenario_leadership()->isr, A));
    producer_id producer = client_mount_id(node_client(scenario.world->machines[MOUNT]->node));
    struct log *log = script_log(scenario.world, A, scenario.partition);
    assert_int_equal(log_last_sequence(log, producer), 10);
    scenario_end("1a 1c");
}

static void a_merged_segment_is_mended_from_a_peer(void **state)
{
    (void)state;
    leave_c_inside_a_run("", 0);
    UNTIL(scenario_log(A)->checkpointed);
    char *path = segment_path(1);
    for (uint64_t i = 1; i <= 3; i++)
        assert_true(machine_flip(scenario.world->machines[A], path, i * ENTRY_BYTES));
    free(path);

    /* A finds the damage while it feeds C. */
    scenario_restart(C);
    UNTIL(scenario.world->reached[PATH_ENTRY_REPAIRED] > 0);
    scenario_await_sync();
    assert_int_equal(batch_at(A, 1).record_count, 10 + MANY);
    scenario_end("1a 2b");
}

static void a_crash_as_the_old_segment_goes_loses_nothing(void **state)
{
    (void)state;
    scenario_begin("A", "");
    scenario_write(A, MANY, 'f');
    scenario.file = script_file(scenario.world, scenario.partition, "g");
    scenario_write(A, 1, 'g');
    scenario_remove_file("f");
    char *path = segment_path(0);
    UNTIL(sim_disk_peek(scenario.world->machines[A]->disk, path).size == 0);
    free(path);

    scenario_kill(A);
    scenario_restart(A);
    assert_int_equal(batch_at(A, 0).record_count, MANY);
    scenario_end("1g");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_follower_is_sent_the_rest_of_a_merged_batch),
        cmocka_unit_test(an_unclean_leader_may_end_inside_a_merged_batch),
        cmocka_unit_test(a_cut_between_merged_batches_forgets_no_producer),
        cmocka_unit_test(a_merged_segment_is_mended_from_a_peer),
        cmocka_unit_test(a_crash_as_the_old_segment_goes_loses_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
