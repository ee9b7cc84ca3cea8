/* Locks, commands and streams when a node is killed, and the next one resumes its mount. */
#include <setjmp.h>
#include <stdarg.h>

#include "replication/client/locks/locks.h"
#include "replication/client/requests.h"
#include "replication/client/state.h"
#include "replication/metadata/lock_table.h"
#include "tests/sim/script.h"
#include "tests/sim/stream_client.h"

#include <cmocka.h>

enum { KEPT = 3, OTHER = 2, GRACE_MS = 5000, UNIQUE = 1000, WAITING = 1 };

struct caller {
    struct call call;
    int rc; /* WAITING until it is answered. */
};

/* Three nodes, of which one has a keeper, and one file. */
static struct world *world;
static uint32_t partition;
static uint64_t file;

static struct descriptor descriptor;
static struct lock *kept_lock;
static struct caller waiter;
static struct caller renamer;

static struct client *enter(node_id id)
{
    machine_enter(world->machines[id]);
    machine_wake(world->machines[id], 1);
    return node_client(world->machines[id]->node);
}

static void on_done(struct call *call, int rc)
{
    CONTAINER_OF(call, struct caller, call)->rc = rc;
}

static struct call *begin(struct caller *caller, uint64_t unique)
{
    *caller = (struct caller){.call = {.done = on_done, .unique = unique}, .rc = WAITING};
    return &caller->call;
}

static int answer(const struct caller *caller)
{
    AWAIT(world, caller->rc != WAITING);
    return caller->rc;
}

static const struct metadata *model(void)
{
    return world->oracle->metadata;
}

static void kill_node(void)
{
    machine_crash(world->machines[KEPT]);
    AWAIT(world, !nodeset_has(model()->live, KEPT));
}

static int set_up(void **state)
{
    (void)state;
    world = script_begin_with(
        (struct world_options){.seed = 1, .node_count = 3, .lock_grace_ms = GRACE_MS});
    script_stop(world, KEPT);
    world->machines[KEPT]->keeper.wanted = true;
    script_restart(world, KEPT);
    partition = script_partition(world, "p", "1,2,3", "");
    file = script_file(world, partition, "f");
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    sim_keeper_let_go(&descriptor);
    world->machines[KEPT]->keeper.wanted = false;
    world_free(world);
    return 0;
}

/* Locks */

static void open_lock(struct descriptor *unused)
{
    (void)unused;
    kept_lock = lock_open(enter(KEPT), file);
    lock_set_id(kept_lock, UNIQUE);
}

/* The node with the keeper holds the lock, and another waits for it. */
static void contend(void)
{
    struct caller holder;
    open_lock(NULL);
    sim_keeper_hold(world->machines[KEPT], &descriptor, open_lock);
    lock_set(kept_lock, LOCK_EXCLUSIVE, true, begin(&holder, 0));
    assert_int_equal(answer(&holder), 0);
    ledger_commit(world->machines[KEPT]->keeper.ledger);
    lock_set(lock_open(enter(OTHER), file), LOCK_EXCLUSIVE, true, begin(&waiter, 0));
    AWAIT(world, lock_table_count(lock_table_find(model(), file)).waiting);
}

static void a_quick_restart_keeps_a_lock(void **state)
{
    (void)state;
    contend();
    uint64_t token = model()->nodes[KEPT]->fencing_token;
    for (int i = 0; i < 3; i++) {
        kill_node();
        world_run(world, GRACE_MS / 2);
        script_restart(world, KEPT);
    }
    world_run(world, 2 * GRACE_MS);
    assert_int_equal(lock_held(kept_lock), LOCK_EXCLUSIVE);
    assert_int_equal(model()->nodes[KEPT]->fencing_token, token);
    assert_int_equal(waiter.rc, WAITING);

    enter(KEPT);
    lock_close(kept_lock);
    assert_int_equal(answer(&waiter), 0);
}

static void a_lock_is_lost_when_the_grace_ends(void **state)
{
    (void)state;
    contend();
    uint64_t token = model()->nodes[KEPT]->fencing_token;
    kill_node();
    uint64_t fenced_ms = world_now_ms(world);
    assert_int_equal(answer(&waiter), 0);
    assert_in_range(world_now_ms(world) - fenced_ms, GRACE_MS, GRACE_MS + 1000);
    assert_true(model()->nodes[KEPT]->fencing_token > token);

    script_restart(world, KEPT);
    world_run(world, 1000);
    assert_true(lock_lost(kept_lock));
    kill_node();
    script_restart(world, KEPT);
    assert_true(lock_lost(kept_lock));
}

static void restart_without_metadata(void)
{
    assert_true(sim_disk_flip(world->machines[KEPT]->disk, DATA_DIRECTORY "/quorum/journal", 80));
    script_restart(world, KEPT);
}

static void damaged_metadata_takes_no_lock(void **state)
{
    (void)state;
    contend();
    kill_node();
    restart_without_metadata();
    world_run(world, 2 * GRACE_MS);
    assert_int_equal(lock_held(kept_lock), LOCK_EXCLUSIVE);
    assert_int_equal(waiter.rc, WAITING);
}

static void damaged_metadata_hides_no_loss(void **state)
{
    (void)state;
    contend();
    kill_node();
    assert_int_equal(answer(&waiter), 0);
    restart_without_metadata();
    assert_true(lock_lost(kept_lock));
}

static void a_late_end_of_one_grace_does_not_end_the_next(void **state)
{
    (void)state;
    contend();
    script_hold_commands(world, COMMAND_END_GRACE, true);
    kill_node();
    world_run(world, GRACE_MS + 1000);
    script_restart(world, KEPT);
    script_hold_commands(world, COMMAND_END_GRACE, false);
    world_run(world, 2000);
    assert_int_equal(lock_held(kept_lock), LOCK_EXCLUSIVE);
    assert_int_equal(waiter.rc, WAITING);
}

static void a_mount_that_ends_has_no_grace(void **state)
{
    (void)state;
    contend();
    uint64_t began_ms = world_now_ms(world);
    script_stop(world, KEPT);
    assert_int_equal(answer(&waiter), 0);
    assert_true(world_now_ms(world) - began_ms < GRACE_MS);
}

static void a_new_mount_ends_the_grace_of_the_last(void **state)
{
    (void)state;
    contend();
    uint64_t token = model()->nodes[KEPT]->fencing_token;
    kill_node();
    sim_keeper_give_up(world->machines[KEPT]);
    script_restart(world, KEPT);
    assert_int_equal(lock_table_count(lock_table_find(model(), file)).holding_nodes,
                     nodeset_of(OTHER));
    assert_true(model()->nodes[KEPT]->fencing_token > token);
    assert_int_equal(answer(&waiter), 0);
}

static void a_lock_whose_owner_has_gone_is_released(void **state)
{
    (void)state;
    contend();
    kill_node();
    sim_keeper_let_go(&descriptor);
    script_restart(world, KEPT);
    assert_int_equal(answer(&waiter), 0);
}

static void touch_lock(struct descriptor *unused)
{
    (void)unused;
    lock_close(lock_open(enter(KEPT), file));
}

/* The owner has gone, and another process touches the lock before the node has registered. */
static void a_lock_without_an_owner_waits_for_its_lines(void **state)
{
    (void)state;
    script_configure(world, partition, "acks=close");
    contend();
    struct message_rule rule = {KEPT, 1, MESSAGE_PRODUCE, FATE_HOLD, 0};
    script_rules(world, &rule, 1);
    assert_int_equal(script_write(script_open(world, KEPT, file), 1), 0);
    AWAIT(world, rule.count);
    kill_node();
    sim_keeper_let_go(&descriptor);
    sim_keeper_hold(world->machines[KEPT], &descriptor, touch_lock);
    script_restart(world, KEPT);
    world_run(world, 1000);
    assert_int_equal(waiter.rc, WAITING);

    script_rules(world, NULL, 0);
    assert_int_equal(answer(&waiter), 0);
    assert_true(script_size(world, OTHER, file) > 0);
}

/* The line has left the queue, so only the saved producer knows that it is above HW. */
static void a_kept_lock_waits_for_lines_that_only_the_leader_has(void **state)
{
    (void)state;
    script_configure(world, partition, "acks=1");
    contend();
    struct message_rule rule = {1, OTHER, MESSAGE_APPEND, FATE_HOLD, 0};
    script_rules(world, &rule, 1);
    assert_int_equal(script_write(script_open(world, KEPT, file), 1), 0);
    kill_node();
    script_restart(world, KEPT);
    enter(KEPT);
    lock_close(kept_lock);
    world_run(world, 1000);
    assert_int_equal(waiter.rc, WAITING);

    script_rules(world, NULL, 0);
    assert_int_equal(answer(&waiter), 0);
    assert_true(script_size(world, OTHER, file) > 0);
}

/* Commands */

static bool exists(const char *name)
{
    return metadata_file_named(metadata_partition(model(), partition), name);
}

static void rename_f(struct descriptor *unused)
{
    (void)unused;
    struct command command = {.type = COMMAND_RENAME_FILE,
                              .partition = partition,
                              .name = "f",
                              .new_name = "g",
                              .replace = true};
    client_repeat_request(enter(KEPT), UNIQUE);
    client_submit(enter(KEPT), &command, begin(&renamer, UNIQUE));
}

static void begin_rename(void)
{
    rename_f(NULL);
    sim_keeper_hold(world->machines[KEPT], &descriptor, rename_f);
}

/* A second rename would put the new f in the place of the old. */
static void expect_one_rename(void)
{
    uint64_t second = script_file(world, partition, "f");
    script_restart(world, KEPT);
    assert_int_equal(answer(&renamer), 0);
    world_run(world, 1000);
    assert_string_equal(metadata_file(model(), second)->name, "f");
    assert_string_equal(metadata_file(model(), file)->name, "g");
}

static void a_command_that_its_node_never_saw_applied_is_applied_once(void **state)
{
    (void)state;
    machine_hang_quorum(world->machines[KEPT], true);
    begin_rename();
    AWAIT(world, exists("g"));
    assert_int_equal(renamer.rc, WAITING);
    kill_node();
    machine_hang_quorum(world->machines[KEPT], false);
    expect_one_rename();
}

/* A large batch makes a node send in the middle of a turn, and the command leaves with it. */
static void a_command_that_left_in_an_unfinished_turn_is_applied_once(void **state)
{
    (void)state;
    begin_rename();
    struct runtime *runtime = enter(KEPT)->runtime;
    assert_int_not_equal(runtime->controller, KEPT);
    proposals_step(runtime);
    runtime->host.send_now(&runtime->host);
    machine_pause(world->machines[KEPT], true); /* A crash may lose what is still on its way. */
    AWAIT(world, exists("g"));
    kill_node();
    expect_one_rename();
}

static void an_outcome_outlasts_the_reuse_of_its_slot(void **state)
{
    (void)state;
    begin_rename();
    assert_int_equal(answer(&renamer), 0); /* But the kernel never hears of it. */
    struct command other = {.type = COMMAND_CREATE_FILE, .partition = partition, .name = "h"};
    assert_int_equal(script_submit(world, KEPT, &other), 0);
    kill_node();
    expect_one_rename();
}

static void a_command_that_was_lost_is_sent_again(void **state)
{
    (void)state;
    script_hold_commands(world, COMMAND_RENAME_FILE, true);
    begin_rename();
    world_run(world, 100);
    kill_node();
    script_restart(world, KEPT);
    assert_false(exists("g"));
    script_hold_commands(world, COMMAND_RENAME_FILE, false);
    assert_int_equal(answer(&renamer), 0);
    assert_true(exists("g"));
}

/* Streams */

static void read_until(struct stream_client *stream, size_t size)
{
    while (stream->text.size < size) {
        stream_client_read(stream, MIN(size - stream->text.size, 5), true);
        AWAIT(world, !stream->busy);
        assert_int_equal(stream->rc, 0);
    }
}

static void a_stream_goes_on_from_any_byte(void **state)
{
    (void)state;
    static const char expected[] = "0\tf\tone\n1\tf\ttwo\n2\tf\tthree\n";
    struct sim_client *writer = script_open(world, OTHER, file);
    assert_int_equal(script_write_text(writer, "one\ntwo\n"), 0);
    assert_int_equal(script_write_text(writer, "three\n"), 0);
    struct stream_client stream = {0};
    stream_client_open(&stream, world->machines[KEPT], partition, 0, "start", true);
    AWAIT(world, !stream.busy);
    for (size_t size = 1; size < sizeof expected; size++) {
        read_until(&stream, size);
        kill_node();
        script_restart(world, KEPT);
    }
    assert_string_equal(stream.text.data, expected);
    stream_client_close(&stream);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

/* Without its `applied` file the node starts from older metadata, which has no such partition. */
static void a_mount_that_is_resumed_with_old_metadata_loses_no_line(void **state)
{
    (void)state;
    struct machine *machine = world->machines[KEPT];
    script_configure(world, partition, "acks=close");
    struct sim_client *writer = script_open(world, KEPT, file);
    assert_int_equal(script_write_text(writer, "a\n"), 0);
    assert_int_equal(script_sync(writer), 0);
    assert_int_equal(script_write_text(writer, "queued\n"), 0);
    kill_node();
    assert_true(machine_flip(machine, DATA_DIRECTORY "/applied", 8));
    script_restart(world, KEPT);

    writer = script_open(world, KEPT, file);
    assert_int_equal(script_write_text(writer, "b\n"), 0);
    assert_int_equal(script_sync(writer), 0);
    assert_int_equal(script_size(world, OTHER, file), 4);
    struct buffer paths = {0};
    sim_disk_paths(machine->disk, &paths);
    assert_non_null(memmem(paths.data, paths.size, "/undelivered/", strlen("/undelivered/")));
    buffer_free(&paths);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_quick_restart_keeps_a_lock),
        TEST(a_lock_is_lost_when_the_grace_ends),
        TEST(damaged_metadata_takes_no_lock),
        TEST(damaged_metadata_hides_no_loss),
        TEST(a_late_end_of_one_grace_does_not_end_the_next),
        TEST(a_mount_that_ends_has_no_grace),
        TEST(a_new_mount_ends_the_grace_of_the_last),
        TEST(a_lock_whose_owner_has_gone_is_released),
        TEST(a_lock_without_an_owner_waits_for_its_lines),
        TEST(a_kept_lock_waits_for_lines_that_only_the_leader_has),
        TEST(a_command_that_its_node_never_saw_applied_is_applied_once),
        TEST(a_command_that_left_in_an_unfinished_turn_is_applied_once),
        TEST(an_outcome_outlasts_the_reuse_of_its_slot),
        TEST(a_command_that_was_lost_is_sent_again),
        TEST(a_stream_goes_on_from_any_byte),
        TEST(a_mount_that_is_resumed_with_old_metadata_loses_no_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
