/* Scenarios: acks=local, whose lines arrive once and in order after any outage, crash or restart.
 */
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "replication/client/cluster_status.h"
#include "replication/metadata/snapshot.h"
#include "replication/quorum/quorum_store.h"
#include "tests/sim/operator.h"
#include "tests/sim/scenario.h"

#define SPOOL_DIRECTORY DATA_DIRECTORY "/spool/"

static struct machine *mount(void)
{
    return scenario.world->machines[MOUNT];
}

static uint64_t spooled_bytes(void)
{
    return client_figures(node_client(mount()->node)).spool_bytes;
}

static void cut_off(void)
{
    script_isolate(scenario.world, nodeset_of(MOUNT));
    scenario_run(20000);
}

static void reconnect(void)
{
    script_rejoin(scenario.world, nodeset_of(MOUNT));
    UNTIL(spooled_bytes() == 0);
}

/* Each write ends before any time has passed. */
static void write_records(struct sim_client *writer, uint32_t count, char letter)
{
    for (; count > 0; count--) {
        sim_client_write(writer, (char[]){letter, '\n', '\0'});
        assert_false(writer->busy);
        assert_int_equal(writer->rc, 0);
    }
}

static void spool_records(uint32_t count, char letter)
{
    struct sim_client *writer = scenario_open(MOUNT);
    write_records(writer, count, letter);
    sim_client_flush(writer);
    assert_false(writer->busy);
    sim_client_close(writer);
}

/* The last of the mount's files whose paths begin so, and how many there are. */
static size_t find_files(const char *prefix, char path[PATH_MAX])
{
    struct buffer paths = {0};
    size_t count = 0;
    sim_disk_paths(mount()->disk, &paths);
    for (size_t at = 0; at < paths.size; at += strlen((char *)paths.data + at) + 1) {
        if (strncmp((char *)paths.data + at, prefix, strlen(prefix)) == 0 && ++count)
            snprintf(path, PATH_MAX, "%s", (char *)paths.data + at);
    }
    buffer_free(&paths);
    return count;
}

static const char *undelivered(void)
{
    char path[PATH_MAX];
    assert_int_equal(find_files(LOST_DIRECTORY "/undelivered/", path), 1);
    return scenario_records(sim_disk_peek(mount()->disk, path));
}

static void lines_outlast_an_outage_a_crash_and_a_power_cut(void **state)
{
    (void)state;
    scenario_begin("ABC", "acks=local");
    spool_records(2, 'a');
    scenario_run(100);
    cut_off();
    spool_records(3, 'b');
    machine_crash(mount());
    assert_int_equal(machine_start(mount()), 0);
    spool_records(4, 'c');
    scenario_run(1000);
    machine_power_cut(mount(), POWER_CUT_DROP);
    assert_int_equal(machine_start(mount()), 0);
    spool_records(5, 'd');
    assert_int_equal(scenario_log(A)->leo, 2);

    reconnect();
    UNTIL(find_files(SPOOL_DIRECTORY, (char[PATH_MAX]){0}) == 0);
    scenario_end("2a 3b 4c 5d");
}

/* The successor cuts the same lines into other batches. */
static void the_leader_drops_the_part_of_a_batch_that_it_has(void **state)
{
    (void)state;
    scenario_begin("ABC", "acks=local");
    scenario_fate(A, MOUNT, MESSAGE_PRODUCED, FATE_SKIP);
    spool_records(2, 'a');
    UNTIL(scenario_log(A)->hw == 2);
    spool_records(3, 'b');
    machine_crash(mount());
    scenario_fate(A, MOUNT, MESSAGE_PRODUCED, FATE_PASS);
    scenario_restart(MOUNT);
    UNTIL(spooled_bytes() == 0);
    scenario_end("2a 3b");
}

/* The leader has more of the old producer than the spool has, and must not take new lines for it.
 */
static void lines_after_a_power_cut_are_no_duplicates(void **state)
{
    (void)state;
    scenario_begin("ABC", "acks=local");
    scenario_fate(A, MOUNT, MESSAGE_PRODUCED, FATE_SKIP);
    spool_records(2, 'a');
    scenario_run(1000);
    spool_records(3, 'b');
    UNTIL(scenario_log(A)->hw == 5);
    machine_power_cut(mount(), POWER_CUT_DROP);
    scenario_fate(A, MOUNT, MESSAGE_PRODUCED, FATE_PASS);
    scenario_restart(MOUNT);
    spool_records(1, 'c');
    UNTIL(spooled_bytes() == 0);
    scenario_end("2a 3b 1c");
}

static void a_later_run_waits_for_the_earlier(void **state)
{
    (void)state;
    scenario_begin("ABC", "acks=local");
    scenario_fate(MOUNT, A, MESSAGE_PRODUCE, FATE_SKIP);
    spool_records(1, 'a');
    machine_crash(mount());
    scenario_restart(MOUNT);
    scenario_run(100);
    scenario_fate(MOUNT, A, MESSAGE_PRODUCE, FATE_PASS);
    spool_records(1, 'b');
    scenario_run(100);
    scenario_reconnect(MOUNT, A);
    UNTIL(spooled_bytes() == 0);
    scenario_end("1a 1b");
}

static void a_record_that_the_ledger_lacks_is_written_once(void **state)
{
    (void)state;
    scenario_begin("ABC", "acks=local");
    script_stop(scenario.world, MOUNT);
    mount()->keeper.wanted = true;
    scenario_restart(MOUNT);
    struct sim_client *writer = scenario_open(MOUNT);
    write_records(writer, 1, 'a');

    /* As if it died between the write to the file and the commit. */
    ledger_freeze(mount()->keeper.ledger);
    write_records(writer, 1, 'b');
    machine_crash(mount());
    scenario_restart(MOUNT);
    write_records(writer, 1, 'b');
    assert_int_equal(script_sync(writer), 0);
    assert_int_equal(scenario_log(B)->flushed, 2);
    scenario_end("1a 1b");
}

static void a_write_under_another_acks_overtakes_nothing(void **state)
{
    (void)state;
    scenario_begin("ABC", "acks=local");
    machine_hang_workers(mount(), true);
    mount()->disk->faults.cold = 100;
    struct sim_client *writer = scenario_open(MOUNT);
    write_records(writer, 1, 'a');
    script_configure(scenario.world, scenario.partition, "acks=all");
    sim_client_write(writer, "b\n");
    scenario_run(100);
    mount()->disk->faults.cold = 0;
    machine_hang_workers(mount(), false);
    assert_int_equal(script_wait(writer), 0);
    scenario_end("1a 1b");
}

/* A successor would send them again, and an unclean election may have made room for them. */
static void a_write_under_another_acks_waits_until_delivered_lines_are_deleted(void **state)
{
    (void)state;
    scenario_begin("ABC", "acks=local");
    struct sim_client *writer = scenario_open(MOUNT);
    cut_off();
    write_records(writer, 1, 'a');
    scenario_run(1000);
    reconnect();
    script_configure(scenario.world, scenario.partition, "acks=all");
    char path[PATH_MAX];
    assert_int_equal(find_files(SPOOL_DIRECTORY, path), 1);

    uint64_t began_ms = world_now_ms(scenario.world);
    assert_int_equal(script_write_text(writer, "b\n"), 0);
    assert_in_range(world_now_ms(scenario.world) - began_ms, 0, 100);
    scenario_cut_power(MOUNT);
    assert_int_equal(find_files(SPOOL_DIRECTORY, path), 0);
    scenario_restart(MOUNT);
    scenario_end("1a 1b");
}

static void setting_a_time_splits_no_line_whose_end_is_waiting(void **state)
{
    (void)state;
    scenario_begin("ABC", "acks=local");
    machine_hang_workers(mount(), true);
    mount()->disk->faults.cold = 100;
    struct sim_client *writer = scenario_open(MOUNT);
    assert_int_equal(script_write_text(writer, "a\nb"), 0);
    script_configure(scenario.world, scenario.partition, "acks=all");
    sim_client_write(writer, "\n");
    sim_client_commit_file(scenario_open(MOUNT), scenario.file);
    scenario_run(100);
    mount()->disk->faults.cold = 0;
    machine_hang_workers(mount(), false);
    assert_int_equal(script_wait(writer), 0);
    assert_int_equal(scenario_log(A)->leo, 2);
    scenario_end("1a 1b");
}

static void remove_g(void)
{
    struct command removal = {
        .type = COMMAND_REMOVE_FILE, .partition = scenario.partition, .name = "g"};
    assert_int_equal(script_submit(scenario.world, A, &removal), 0);
}

static void lines_of_a_removed_file_go_to_lost_and_found(void **state)
{
    (void)state;
    scenario_begin("ABC", "acks=local");
    uint64_t kept = scenario.file;
    scenario.file = script_file(scenario.world, scenario.partition, "g");
    cut_off();
    spool_records(2, 'x');
    scenario.file = kept;
    spool_records(1, 'a');
    remove_g();
    reconnect();
    assert_string_equal(undelivered(), "2x");
    scenario_end("1a");
}

static void lines_of_a_removed_partition_go_to_lost_and_found(void **state)
{
    (void)state;
    scenario_begin("ABC", "acks=local");
    cut_off();
    spool_records(3, 'x');
    machine_crash(mount());
    struct command removal = {
        .type = COMMAND_REMOVE_FILE, .partition = scenario.partition, .name = "f"};
    assert_int_equal(script_submit(scenario.world, A, &removal), 0);
    removal = (struct command){.type = COMMAND_REMOVE_PARTITION, .name = "orders"};
    assert_int_equal(script_submit(scenario.world, A, &removal), 0);
    assert_int_equal(machine_start(mount()), 0);
    reconnect();
    assert_string_equal(undelivered(), "3x");
    UNTIL(find_files(SPOOL_DIRECTORY, (char[PATH_MAX]){0}) == 0);
    world_free(scenario.world);
}

static void ignore_event(void *context, const struct quorum_event *event)
{
    (void)context, (void)event;
}

/* As if the mount's node had stored this metadata just before it died. */
static void give_metadata(const struct metadata *metadata)
{
    struct quorum_options options = {.disk = &mount()->disk->disk,
                                     .directory = DATA_DIRECTORY "/quorum",
                                     .self = MOUNT,
                                     .node_count = C,
                                     .output = {NULL, ignore_event}};
    struct quorum_store store;
    struct problem problem;
    struct buffer state = {0};
    snapshot_encode(metadata, &state);
    assert_int_equal(quorum_store_open(&store, &options, &problem), 0);
    struct quorum_snapshot snapshot = {.last = {.term = store.vote.term, .index = metadata->index},
                                       .members = {.voters = metadata->voters},
                                       .members_index = metadata->index,
                                       .state = buffer_slice(&state)};
    quorum_store_stage_snapshot(&store, &snapshot, 0);
    assert_int_equal(quorum_store_flush(&store, &problem), 0);
    quorum_store_close(&store);
    buffer_free(&state);
}

static void a_node_that_starts_removed_saves_its_spool(void **state)
{
    (void)state;
    scenario_begin("ABC", "acks=local");
    struct world *world = scenario.world;
    const struct machine *other = world->machines[OTHER_MOUNT];
    scenario_fate(MOUNT, A, MESSAGE_PRODUCE, FATE_SKIP);
    spool_records(3, 'a');
    scenario_run(1000);
    scenario_kill(MOUNT);
    assert_int_equal(script_wait(operator_remove(world, OTHER_MOUNT, MOUNT)), 0);
    UNTIL(!nodeset_has(node_metadata(other->node)->members, MOUNT));
    give_metadata(node_metadata(other->node));

    assert_int_equal(machine_start(mount()), 0);
    UNTIL(!mount()->node);
    assert_non_null(strstr(mount()->failure.cause, "was removed"));
    assert_string_equal(undelivered(), "3a");
    assert_int_equal(find_files(SPOOL_DIRECTORY, (char[PATH_MAX]){0}), 0);
    assert_int_equal(machine_start(mount()), -EPERM);
    world_free(world);
}

static void lines_that_are_refused_for_space_hold_up_no_other_partition(void **state)
{
    (void)state;
    scenario_begin("ABC", "acks=local");
    uint32_t other = script_partition(scenario.world, "other", "2,3", "acks=local");
    struct sim_client *writer =
        script_open(scenario.world, MOUNT, script_file(scenario.world, other, "g"));
    for (node_id id = A; id <= C; id++)
        machine_fill_disk(scenario.world->machines[id], DISK_RESERVE_BYTES / 2);
    spool_records(2, 'a');
    scenario_run(60000);
    spool_records(1, 'b');
    write_records(writer, 1, 'x');
    assert_int_equal(script_sync(writer), 0);
    assert_true(spooled_bytes() > 0);

    for (node_id id = A; id <= C; id++)
        machine_fill_disk(scenario.world->machines[id], NEVER);
    UNTIL(spooled_bytes() == 0);
    scenario_end("2a 1b");
}

static void a_short_spool_gives_its_whole_records_and_names_the_rest(void **state)
{
    (void)state;
    scenario_begin("ABC", "acks=local");
    cut_off();
    spool_records(2, 'a');
    assert_int_equal(script_write_text(scenario_open(MOUNT), "x\ny\n"), 0);
    machine_crash(mount());
    char path[PATH_MAX];
    assert_int_equal(find_files(SPOOL_DIRECTORY, path), 1);
    struct disk *disk = &mount()->disk->disk;
    int fd = disk->open(disk, path, DISK_WRITE);
    assert_int_equal(disk->truncate(disk, fd, sim_disk_peek(mount()->disk, path).size - 2), 0);
    disk->close(disk, fd);

    assert_int_equal(machine_start(mount()), 0);
    spool_records(1, 'b');
    reconnect();
    assert_string_equal(undelivered(), "1x");
    scenario_end("2a 1b");
}

static void damage_costs_only_its_record(void **state)
{
    (void)state;
    scenario_begin("ABC", "acks=local");
    cut_off();
    spool_records(1, 'a');
    char path[PATH_MAX];
    assert_int_equal(find_files(SPOOL_DIRECTORY, path), 1);
    spool_records(1, 'x');
    size_t end = sim_disk_peek(mount()->disk, path).size;
    spool_records(1, 'b');
    assert_true(sim_disk_flip(mount()->disk, path, end - 3));
    reconnect();
    assert_string_equal(undelivered(), "1x");
    scenario_end("1a 1b");
}

/* The first was sent, and no answer came. The second was spooled when there was no link. */
static void the_next_sync_reports_a_loss_once(void **state)
{
    (void)state;
    scenario_begin("ABC", "acks=local");
    cut_off();
    struct sim_client *writer = scenario_open(MOUNT);
    write_records(writer, 1, 'a');
    write_records(writer, 1, 'x');
    char path[PATH_MAX];
    assert_int_equal(find_files(SPOOL_DIRECTORY, path), 1);
    assert_true(sim_disk_flip(mount()->disk, path, sim_disk_peek(mount()->disk, path).size - 3));
    reconnect();
    assert_int_equal(script_sync(writer), -EIO);
    write_records(writer, 1, 'b');
    assert_int_equal(script_sync(writer), 0);
    scenario_end("1a 1b");
}

static void a_writer_from_before_the_spool_hears_that_its_file_was_removed(void **state)
{
    (void)state;
    scenario_begin("ABC", "");
    uint64_t kept = scenario.file;
    scenario.file = script_file(scenario.world, scenario.partition, "g");
    struct sim_client *earlier = scenario_open(MOUNT);
    assert_int_equal(script_write_text(earlier, "a\n"), 0);
    script_configure(scenario.world, scenario.partition, "acks=local");
    cut_off();
    spool_records(1, 'x');
    remove_g();
    reconnect();
    assert_int_equal(script_sync(earlier), -ESTALE);
    scenario.file = kept;
    scenario_end("");
}

static void only_what_may_have_been_sent_is_given_up_after_a_week(void **state)
{
    (void)state;
    scenario_begin("ABC", "acks=local");
    scenario_fate(A, MOUNT, MESSAGE_PRODUCED, FATE_SKIP);
    spool_records(1, 'a');
    UNTIL(scenario_log(A)->hw == 1);
    cut_off();
    spool_records(1, 'c');
    machine_crash(mount());

    scenario.world->misdated = true;
    NODESET_FOREACH(id, scenario.world->everyone)
        scenario.world->machines[id]->wall_offset_ns +=
            (int64_t)(PRODUCER_EXPIRY_MS + 60000) * NS_PER_MS;
    scenario_run(60000);
    struct sim_client *other = scenario_open(OTHER_MOUNT);
    write_records(other, 1, 'b');
    assert_int_equal(script_sync(other), 0);
    machine_enter(scenario.world->machines[A]);
    log_checkpoint(script_log(scenario.world, A, scenario.partition));
    scenario_run(1000);

    scenario_fate(A, MOUNT, MESSAGE_PRODUCED, FATE_PASS);
    assert_int_equal(machine_start(mount()), 0);
    reconnect();
    assert_string_equal(undelivered(), "1a");
    scenario_end("1a 1b 1c");
}

static void a_full_spool_refuses_at_once_and_a_sync_times_out(void **state)
{
    (void)state;
    scenario_begin("ABC", "acks=local delivery.timeout.ms=1s");
    cut_off();
    struct sim_client *writer = scenario_open(MOUNT);
    write_records(writer, 1, 'a');
    assert_int_equal(script_sync(writer), -ETIMEDOUT);
    machine_fill_disk(mount(), DISK_RESERVE_BYTES / 2);
    scenario_run(61000);
    assert_int_equal(script_write_text(writer, "x\n"), -ENOSPC);

    struct cluster_status status;
    client_cluster_status(node_client(mount()->node), &status);
    assert_in_range(status.health[MOUNT].spool_age_s, 61, 64);
    reconnect();
    machine_fill_disk(mount(), NEVER);
    scenario_run(1000);
    write_records(writer, 1, 'b');
    assert_int_equal(script_sync(writer), 0);
    scenario_end("1a 1b");
}

static void cut_all_power(void)
{
    for (node_id id = A; id <= C; id++)
        scenario_cut_power(id);
    for (node_id id = A; id <= C; id++)
        scenario_restart(id);
}

static void lines_leave_the_spool_only_once_they_are_flushed(void **state)
{
    (void)state;
    scenario_begin("ABC", "acks=local");
    struct sim_client *writer = scenario_open(MOUNT);
    write_records(writer, 2, 'a');
    UNTIL(spooled_bytes() == 0);
    write_records(writer, 3, 'b');
    for (node_id id = A; id <= C; id++)
        machine_hang_workers(scenario.world->machines[id], true);
    UNTIL(scenario_log(A)->hw == 5);
    scenario_run(100);
    cut_all_power();
    for (node_id id = A; id <= C; id++)
        machine_hang_workers(scenario.world->machines[id], false);
    assert_int_equal(script_sync(writer), 0);
    scenario_end("2a 3b");
}

static void a_sync_reports_a_loss_from_before_the_spool(void **state)
{
    (void)state;
    scenario_begin("ABC", "acks=all");
    struct sim_client *writer = scenario_open(MOUNT);
    assert_int_equal(script_write_text(writer, "a\n"), 0);
    cut_all_power();
    script_configure(scenario.world, scenario.partition, "acks=local");
    write_records(writer, 1, 'b');
    assert_int_equal(script_sync(writer), -EIO);
    scenario_end("1b");
}

static void fail_reads_for(uint64_t duration_ms, char letter)
{
    spool_records(1, letter);
    mount()->disk->faults.read = 100;
    scenario_run(duration_ms);
    mount()->disk->faults.read = 0;
    UNTIL(spooled_bytes() == 0);
}

static void read_errors_cost_lines_only_if_they_last_a_minute(void **state)
{
    (void)state;
    scenario_begin("ABC", "acks=local");
    fail_reads_for(50000, 'a');
    fail_reads_for(65000, 'b');
    fail_reads_for(1000, 'c');
    scenario_end("1a 1c");
}

static int write_and_fail(struct disk *disk, int fd, const void *data, size_t size,
                          uint64_t position)
{
    assert_int_equal(disk->write(disk, fd, data, size, position), 0);
    mount()->disk->faults.write = 100; /* So that it cannot be cut off again. */
    return -EIO;
}

/* The record is whole on the disk all the same. */
static void fail_record(struct sim_client *writer)
{
    struct disk sound = mount()->disk->disk;
    mount()->disk->disk.write_bulk = write_and_fail;
    sim_client_write(writer, "x\n");
    assert_int_equal(writer->rc, -EIO);
    mount()->disk->disk.write_bulk = sound.write_bulk;
    mount()->disk->faults.write = 0;
}

static void a_failed_write_that_stays_on_the_disk_costs_no_later_line(void **state)
{
    (void)state;
    scenario_begin("ABC", "acks=local");
    struct sim_client *writer = scenario_open(MOUNT);
    write_records(writer, 1, 'a');
    fail_record(writer);
    write_records(writer, 1, 'b');
    assert_int_equal(script_sync(writer), 0);

    cut_off();
    write_records(writer, 1, 'c');
    fail_record(writer);
    write_records(writer, 2, 'd');
    sim_client_close(writer);
    machine_crash(mount());
    assert_int_equal(machine_start(mount()), 0);
    reconnect();
    scenario_end("1a 1b 1c 1x 2d");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lines_outlast_an_outage_a_crash_and_a_power_cut),
        cmocka_unit_test(the_leader_drops_the_part_of_a_batch_that_it_has),
        cmocka_unit_test(lines_after_a_power_cut_are_no_duplicates),
        cmocka_unit_test(a_later_run_waits_for_the_earlier),
        cmocka_unit_test(a_record_that_the_ledger_lacks_is_written_once),
        cmocka_unit_test(a_write_under_another_acks_overtakes_nothing),
        cmocka_unit_test(a_write_under_another_acks_waits_until_delivered_lines_are_deleted),
        cmocka_unit_test(setting_a_time_splits_no_line_whose_end_is_waiting),
        cmocka_unit_test(lines_of_a_removed_file_go_to_lost_and_found),
        cmocka_unit_test(lines_of_a_removed_partition_go_to_lost_and_found),
        cmocka_unit_test(a_node_that_starts_removed_saves_its_spool),
        cmocka_unit_test(lines_that_are_refused_for_space_hold_up_no_other_partition),
        cmocka_unit_test(a_short_spool_gives_its_whole_records_and_names_the_rest),
        cmocka_unit_test(damage_costs_only_its_record),
        cmocka_unit_test(the_next_sync_reports_a_loss_once),
        cmocka_unit_test(a_writer_from_before_the_spool_hears_that_its_file_was_removed),
        cmocka_unit_test(only_what_may_have_been_sent_is_given_up_after_a_week),
        cmocka_unit_test(a_full_spool_refuses_at_once_and_a_sync_times_out),
        cmocka_unit_test(lines_leave_the_spool_only_once_they_are_flushed),
        cmocka_unit_test(a_sync_reports_a_loss_from_before_the_spool),
        cmocka_unit_test(read_errors_cost_lines_only_if_they_last_a_minute),
        cmocka_unit_test(a_failed_write_that_stays_on_the_disk_costs_no_later_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
