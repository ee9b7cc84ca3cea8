/* Scenarios of rotation and retention. A record has two bytes, so rotate.bytes=6 holds three. */
#include "replication/client/inotify/notifier.h"
#include "replication/metadata/rotation_chain.h"
#include "tests/sim/scenario.h"

static const struct metadata *names(void)
{
    return scenario.world->oracle->metadata;
}

static const struct meta_file *live(void)
{
    return rotation_chain_live(names(), scenario.file);
}

static bool rotated(uint64_t file)
{
    return metadata_file(names(), file)->rotated;
}

static const struct rotation_barrier *rotation_barrier_of(node_id leader)
{
    return &scenario_partition(leader)->leader->barrier;
}

static bool reported(node_id id, const char *words)
{
    const struct node_error *error;
    for (size_t i = 0;
         (error = client_error_at(node_client(scenario.world->machines[id]->node), i)); i++) {
        if (strstr(error->problem.cause, words))
            return true;
    }
    return false;
}

/* Ends the scenario with these records in each file of the rotation chain, oldest first, on every
 * replica. */
#define END_WITH(...) end_with((const char *const[]){__VA_ARGS__, NULL})

static void end_with(const char *const *records)
{
    scenario_run(1000);
    const struct meta_file *file = rotation_chain_oldest(names(), scenario.file);
    for (; records[1]; records++, file = file->successor) {
        scenario.file = file->id;
        assert_true(file->rotated);
        assert_string_equal(scenario_read(MOUNT), *records);
        NODESET_FOREACH(id, scenario_leadership()->isr)
            assert_string_equal(scenario_stored(id), *records);
    }
    assert_false(file->rotated);
    scenario.file = file->id;
    scenario_end(*records);
}

static void a_file_is_rotated_when_full_or_before_it_would_overflow(void **state)
{
    (void)state;
    scenario_begin("ABC", "rotate.bytes=6");
    scenario_write(MOUNT, 3, 'a');
    UNTIL(rotated(scenario.file));

    struct sim_client *writer = scenario_open(MOUNT);
    assert_int_equal(script_write_text(writer, "b\nb\n"), 0);
    assert_int_equal(script_write_text(writer, "c\nc\n"), 0);
    assert_int_equal(script_write_text(writer, "d\nd\nd\nd\n"), 0);
    assert_int_equal(script_write_text(writer, "e\n"), 0);
    assert_int_equal(script_sync(writer), 0);
    END_WITH("3a", "2b", "2c", "4d", "1e");
}

static void a_file_keeps_its_name_until_all_of_it_is_committed(void **state)
{
    (void)state;
    scenario_begin("ABC", "rotate.bytes=6 acks=1");
    scenario_limit(A, C, 2, NEVER);
    scenario_write(MOUNT, 3, 'a');
    struct sim_client *writer = scenario_start_write(MOUNT, 'b');
    scenario_run(6000);
    assert_false(rotated(scenario.file));
    assert_true(writer->busy);

    scenario_lift_limit(A, C);
    assert_int_equal(script_wait(writer), 0);
    assert_false(reported(A, "controller"));
    END_WITH("3a", "1b");
}

static void a_rotation_that_its_leader_did_not_outlive_changes_nothing(void **state)
{
    (void)state;
    scenario_begin("ABC", "rotate.bytes=6");
    script_hold_commands(scenario.world, COMMAND_ROTATE_FILE, true);
    scenario_write(MOUNT, 3, 'a');
    struct sim_client *writer = scenario_start_write(MOUNT, 'b');
    UNTIL(scenario_partition(A)->leader->append.waiting);

    scenario_kill(A);
    scenario_await_leader(B, 1);
    script_hold_commands(scenario.world, COMMAND_ROTATE_FILE, false);
    assert_int_equal(script_wait(writer), 0);
    END_WITH("3a", "1b");
}

/* C has a record from epoch 0 that B lacks. If B rotated before C had cut that off, C would commit
 * it to the rotated file on taking over. */
static void a_new_leader_rotates_only_once_its_followers_have_fetched(void **state)
{
    (void)state;
    scenario_begin("ABC", "acks=1 min.insync.replicas=1");
    scenario_write(MOUNT, 3, 'a');
    scenario_await_sync();
    scenario_limit(A, B, 3, NEVER);
    scenario_write(MOUNT, 1, 'x');
    UNTIL(scenario_log(C)->leo == 4);

    scenario_fate(C, B, MESSAGE_FETCH, FATE_HOLD);
    scenario_kill(A);
    scenario_await_leader(B, 1);
    script_configure(scenario.world, scenario.partition, "rotate.bytes=6");
    scenario_run(1000);
    assert_int_equal(rotation_barrier_of(B)->files->id, scenario.file);

    scenario_kill(B);
    scenario_await_leader(C, 2);
    scenario_write(MOUNT, 1, 'b');
    END_WITH("3a 1x", "1b");
}

static void a_write_that_a_stalled_rotation_keeps_out_is_refused_for_certain(void **state)
{
    (void)state;
    scenario_begin("ABC", "rotate.bytes=6 delivery.timeout.ms=6s");
    script_hold_commands(scenario.world, COMMAND_ROTATE_FILE, true);
    scenario_write(MOUNT, 3, 'a');
    uint64_t other = script_file(scenario.world, scenario.partition, "other");
    struct sim_client *writer = scenario_start_write(MOUNT, 'x');
    assert_int_equal(script_write_text(script_open(scenario.world, OTHER_MOUNT, other), "y\n"), 0);
    assert_int_equal(script_wait(writer), -EROFS);
    assert_true(reported(A, "ends its rotation"));
    assert_true(reported(MOUNT, "until a controller ends a rotation"));

    script_hold_commands(scenario.world, COMMAND_ROTATE_FILE, false);
    scenario_run(1000);
    scenario_write(MOUNT, 1, 'b');
    END_WITH("3a", "1b");
}

static void a_stalled_rotation_lets_other_files_grow_past_their_limit(void **state)
{
    (void)state;
    scenario_begin("ABC", "rotate.bytes=6");
    script_hold_commands(scenario.world, COMMAND_ROTATE_FILE, true);
    scenario_write(MOUNT, 3, 'a');
    uint64_t other = script_file(scenario.world, scenario.partition, "other");
    struct sim_client *writer = script_open(scenario.world, OTHER_MOUNT, other);
    for (int i = 0; i < 5; i++)
        assert_int_equal(script_write_text(writer, "y\n"), 0);

    script_hold_commands(scenario.world, COMMAND_ROTATE_FILE, false);
    UNTIL(rotated(other));
    scenario_write(MOUNT, 1, 'b');
    END_WITH("3a", "1b");
}

/* The share is filled only in the leader's count, since 100,000 files would take too long. */
static void a_file_is_not_rotated_while_its_owner_has_a_full_share(void **state)
{
    (void)state;
    enum { USER = 1001 };
    scenario_begin("ABC", "rotate.bytes=6");
    uint64_t owned = script_file(scenario.world, scenario.partition, "owned");
    struct command chown = {.type = COMMAND_SET_ATTRIBUTES,
                            .partition = scenario.partition,
                            .file = owned,
                            .changed = ATTRIBUTE_UID,
                            .attributes.uid = USER};
    assert_int_equal(script_submit(scenario.world, A, &chown), 0);
    struct budget *files =
        (struct budget *)&node_metadata(scenario.world->machines[A]->node)->shares.files;
    budget_add(files, USER, FILES_MAX / 2);

    struct sim_client *writer = script_open(scenario.world, OTHER_MOUNT, owned);
    for (int i = 0; i < 5; i++)
        assert_int_equal(script_write_text(writer, "y\n"), 0);
    scenario_write(MOUNT, 3, 'a');
    UNTIL(rotated(scenario.file));
    assert_false(rotated(owned));

    budget_remove(files, USER, FILES_MAX / 2);
    assert_int_equal(script_write_text(writer, "y\n"), 0);
    assert_true(rotated(owned));
    scenario_write(MOUNT, 1, 'b');
    END_WITH("3a", "1b");
}

/* Node 4 holds no replica, so only the metadata tells it which file bears the name. */
static void the_new_file_takes_no_append_until_every_mount_knows_of_it(void **state)
{
    (void)state;
    scenario_begin("ABC", "rotate.bytes=6");
    scenario_write(MOUNT, 2, 'a');
    struct message_rule delay = {.to = 4, .type = MESSAGE_RAFT, .fate = FATE_HOLD};
    script_rules(scenario.world, &delay, 1);
    scenario_write(MOUNT, 1, 'a');
    struct sim_client *writer = scenario_start_write(MOUNT, 'b');
    UNTIL(rotated(scenario.file));
    scenario_run(200);
    assert_false(
        metadata_file(node_metadata(scenario.world->machines[4]->node), scenario.file)->rotated);
    assert_true(writer->busy);

    script_rules(scenario.world, NULL, 0);
    assert_int_equal(script_wait(writer), 0);
    END_WITH("3a", "1b");
}

static void without_a_controller_writers_go_on_and_rotation_waits(void **state)
{
    (void)state;
    scenario_begin("ABC", "rotate.bytes=6");
    struct sim_client *writer = scenario_open(A);
    script_isolate(scenario.world, script_nodes("5,6,7"));
    NODESET_FOREACH(id, script_nodes("1,2,3"))
        machine_crash(scenario.world->machines[id]);
    scenario_run(3000);
    for (int i = 0; i < 5; i++)
        assert_int_equal(script_write_text(writer, "a\n"), 0);
    assert_true(reported(A, "rotation is put off"));

    script_rejoin(scenario.world, script_nodes("5,6,7"));
    NODESET_FOREACH(id, script_nodes("1,2,3"))
        machine_start(scenario.world->machines[id]);
    UNTIL(rotated(scenario.file));
    assert_int_equal(script_write_text(writer, "b\n"), 0);
    scenario_run(5000);
    END_WITH("5a", "1b");
}

/* C hears of the rotation, but never that the last record is committed. */
static void a_lagging_mount_does_not_show_a_rotated_file_short(void **state)
{
    (void)state;
    scenario_begin("ABC", "rotate.bytes=6");
    scenario_limit(A, C, NEVER, 2);
    scenario_write(MOUNT, 3, 'a');
    UNTIL(metadata_file(node_metadata(scenario.world->machines[C]->node), scenario.file)->rotated);
    script_isolate(scenario.world, nodeset_of(C));
    assert_int_equal(script_size(scenario.world, C, scenario.file), 6);

    script_rejoin(scenario.world, nodeset_of(C));
    scenario_lift_limit(A, C);
    scenario_run(5000);
    scenario_write(MOUNT, 1, 'b');
    END_WITH("3a", "1b");
}

static void a_period_ends_for_a_quiet_file_under_any_leader(void **state)
{
    (void)state;
    scenario_begin("ABC", "rotate.ms=10s");
    scenario_write(MOUNT, 2, 'a');
    UNTIL(rotated(scenario.file));
    assert_in_range(live()->predecessor->rotation.time_ms % 10000, 0, 100);

    uint64_t second = live()->id;
    scenario_run(25000);
    assert_false(rotated(second));
    assert_int_equal(rotation_barrier_of(A)->period_end_ms, 0);
    scenario_write(MOUNT, 1, 'b');
    scenario_kill(A);
    UNTIL(rotated(second));
    scenario_write(MOUNT, 1, 'c');
    END_WITH("2a", "1b", "1c");
}

static void retention_counts_live_files_and_takes_the_oldest_rotated(void **state)
{
    (void)state;
    scenario_begin("ABC", "rotate.bytes=6 retention.bytes=10");
    scenario_kill(C);
    struct sim_client *writer = scenario_open(MOUNT);
    handle_forgo_reading(writer->handle);
    scenario_write(MOUNT, 3, 'a');
    scenario_write(MOUNT, 3, 'b');
    scenario_write(MOUNT, 1, 'c');
    scenario_run(1000);
    assert_int_equal(rotation_chain_kept_from(names(), scenario.file), 0);

    uint64_t other = script_file(scenario.world, scenario.partition, "other");
    assert_int_equal(script_write_text(script_open(scenario.world, MOUNT, other), "y\n"), 0);
    UNTIL(rotation_chain_kept_from(names(), scenario.file) == 3);
    assert_int_equal(script_write_text(writer, "d\n"), 0);
    assert_int_equal(script_sync(writer), 0);
    END_WITH("3b", "1c 1d");
}

static uint64_t grown_file;

static void on_grown(struct call *call, int rc)
{
    (void)call;
    const char *partition;
    if (rc == 0)
        grown_file = client_notification(node_client(scenario.world->machines[B]->node), &partition)
                         ->file.id;
}

/* The kernel's lock that this writer holds is the first file's, so the live one can be touched. */
static void a_writer_that_outlived_its_file_holds_back_no_inotify_event(void **state)
{
    (void)state;
    scenario_begin("ABC", "rotate.bytes=8 retention.bytes=2");
    struct sim_client *writer = scenario_open(B);
    handle_forgo_reading(writer->handle);
    struct sim_client *remote = scenario_open(MOUNT);
    scenario_write(MOUNT, 4, 'a');
    scenario_write(MOUNT, 1, 'z');
    UNTIL(!metadata_file(names(), scenario.file));
    scenario_run(1000);

    struct node *node = scenario.world->machines[B]->node;
    struct call call = {.done = on_grown};
    client_track_partition(node_client(node), scenario.partition);
    client_await_notification(node_client(node), &call);
    scenario_fate(B, A, MESSAGE_PRODUCE, FATE_SKIP);
    sim_client_write(writer, "c\n");
    assert_int_equal(script_write_text(remote, "b\n"), 0);
    scenario_run(1000);
    assert_true(writer->busy);
    assert_int_equal(grown_file, live()->id);

    scenario_fate(B, A, MESSAGE_PRODUCE, FATE_PASS);
    scenario_reconnect(A, B);
    assert_int_equal(script_wait(writer), 0);
    END_WITH("1z 1b 1c");
}

static void retention_by_age_counts_from_the_rotation(void **state)
{
    (void)state;
    scenario_begin("ABC", "rotate.bytes=6 retention.ms=20s");
    scenario_write(MOUNT, 2, 'a');
    scenario_run(30000);
    scenario_write(MOUNT, 2, 'a');
    scenario_kill(A);
    scenario_run(12000); /* The hosts' clocks are up to 5 s apart. */
    assert_non_null(metadata_file(names(), scenario.file));
    scenario_run(14000);
    END_WITH("1a");
}

static int configure(enum setting setting, uint64_t value)
{
    struct command command = {
        .type = COMMAND_CONFIGURE, .partition = scenario.partition, .patch.given = 1U << setting};
    command.patch.value[setting] = value;
    return script_submit(scenario.world, MOUNT, &command);
}

static void a_locked_file_stays_for_its_time_whatever_is_set(void **state)
{
    (void)state;
    scenario_begin("ABC", "rotate.bytes=6 retention.ms=20s retention.lock=true");
    scenario_write(MOUNT, 4, 'a');
    assert_int_equal(configure(SETTING_RETENTION_MS, 1), -EPERM);
    assert_int_equal(configure(SETTING_RETENTION_BYTES, 1), -EPERM);
    assert_int_equal(configure(SETTING_RETENTION_LOCK, false), -EPERM);
    scenario_kill(A);
    scenario_run(5000);
    assert_true(rotated(scenario.file));
    scenario_run(25000);
    END_WITH("1a");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_file_is_rotated_when_full_or_before_it_would_overflow),
        cmocka_unit_test(a_file_keeps_its_name_until_all_of_it_is_committed),
        cmocka_unit_test(a_rotation_that_its_leader_did_not_outlive_changes_nothing),
        cmocka_unit_test(a_new_leader_rotates_only_once_its_followers_have_fetched),
        cmocka_unit_test(a_write_that_a_stalled_rotation_keeps_out_is_refused_for_certain),
        cmocka_unit_test(a_stalled_rotation_lets_other_files_grow_past_their_limit),
        cmocka_unit_test(a_file_is_not_rotated_while_its_owner_has_a_full_share),
        cmocka_unit_test(the_new_file_takes_no_append_until_every_mount_knows_of_it),
        cmocka_unit_test(without_a_controller_writers_go_on_and_rotation_waits),
        cmocka_unit_test(a_lagging_mount_does_not_show_a_rotated_file_short),
        cmocka_unit_test(a_period_ends_for_a_quiet_file_under_any_leader),
        cmocka_unit_test(retention_counts_live_files_and_takes_the_oldest_rotated),
        cmocka_unit_test(a_writer_that_outlived_its_file_holds_back_no_inotify_event),
        cmocka_unit_test(retention_by_age_counts_from_the_rotation),
        cmocka_unit_test(a_locked_file_stays_for_its_time_whatever_is_set),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
