/* Nodes that start from an old copy or an empty directory, and nodes that resume from a pause. */
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

#include "replication/base/text.h"
#include "replication/node/node.h"
#include "tests/sim/backup.h"
#include "tests/sim/script.h"
#include "tests/sim/stream_client.h"

enum { MANY_STARTS = STORAGE_CHAIN_MAX + 8, SETTLE_MS = 2000 };

static struct world *world;
static uint32_t orders;
static uint64_t file;
static struct backup backup;

static const struct metadata *model(void)
{
    return world->oracle->metadata;
}

static void write_through(node_id id)
{
    assert_int_equal(script_write(script_open(world, id, file), 2), 0);
}

static void begin(uint32_t node_count, const char *replicas)
{
    world = script_begin(node_count);
    orders = script_partition(world, "orders", replicas, "");
    file = script_file(world, orders, "f");
    write_through(1);
    world_run(world, SETTLE_MS);
}

static int end(void **state)
{
    (void)state;
    backup_free(&backup);
    world_free(world);
    return 0;
}

/* Copies a stopped node, which then starts again and sees more lines written. */
static void back_up(node_id id)
{
    script_stop(world, id);
    backup_take(&backup, world->machines[id]);
    script_restart(world, id);
    write_through(id);
    world_run(world, SETTLE_MS);
}

/* It exits without having said a word to the quorum. */
static void assert_refused(node_id id, const char *words)
{
    struct machine *machine = world->machines[id];
    struct message_rule rules[] = {{.from = id, .type = MESSAGE_RAFT, .fate = FATE_PASS}};
    world_run(world, 50);
    script_rules(world, rules, COUNT_OF(rules));
    if (machine_start(machine) == 0)
        AWAIT(world, !machine->node);
    world_run(world, 50);
    script_rules(world, NULL, 0);
    assert_non_null(strstr(machine->failure.cause, words));
    assert_non_null(strstr(machine->failure.remedy, "isrfs node replace"));
    assert_int_equal(rules[0].count, 0);
    assert_true(machine_registered_start(machine) < machine->start_count);
}

/* Copies */

static void an_old_copy_is_refused_in_a_cluster_of_any_size(void **state)
{
    for (uint32_t count = 1; count <= MACHINES_MAX; count++) {
        for (enum extent extent = DATA_ONLY; extent <= (count > 1 ? WHOLE_HOST : DATA_ONLY);
             extent++) {
            node_id last = (node_id)count;
            begin(count, text_nodes(nodeset_of(1) | nodeset_of(last)).text);
            back_up(last);
            backup_restore(&backup, world->machines[last], extent);
            assert_refused(last, "older copy");
            backup_restore(&(struct backup){0}, world->machines[last], extent);
            assert_refused(last, "wiped");
            end(state);
        }
    }
    begin(1, "1");
}

static void an_old_copy_gains_nothing_by_starting_where_nobody_hears(void **state)
{
    (void)state;
    begin(3, "1,2,3");
    back_up(3);
    backup_restore(&backup, world->machines[3], WHOLE_HOST);
    script_isolate(world, script_nodes("3"));
    for (int i = 0; i < MANY_STARTS; i++) {
        assert_int_equal(machine_start(world->machines[3]), 0);
        const struct storage_versions *versions = &world->machines[3]->node->versions;
        struct storage_version restored = versions->durable;
        world_run(world, 1500);
        assert_false(storage_version_supersedes(&versions->durable, &restored));
        machine_crash(world->machines[3]);
    }
    script_rejoin(world, script_nodes("3"));
    assert_refused(3, "older copy");
}

static void a_copy_of_a_running_node_is_refused_after_a_blackout(void **state)
{
    (void)state;
    begin(3, "1,2,3");
    backup_take(&backup, world->machines[3]);
    write_through(1);
    world_run(world, 200);
    for (node_id id = 1; id <= 3; id++)
        machine_power_cut(world->machines[id], POWER_CUT_DROP);

    backup_restore(&backup, world->machines[3], WHOLE_HOST);
    assert_int_equal(machine_start(world->machines[1]), 0);
    assert_refused(3, "older copy");
}

static void a_copy_of_a_running_node_is_refused_by_its_node_directory(void **state)
{
    (void)state;
    begin(1, "1");
    backup_take(&backup, world->machines[1]);
    write_through(1);
    world_run(world, 200);
    backup_restore(&backup, world->machines[1], DATA_ONLY);
    assert_refused(1, "older copy");
}

/* Node 2 was down throughout the later start of node 3, and would make a majority with its copy. */
static void leave_node_2_unaware(void)
{
    begin(3, "1,2,3");
    script_stop(world, 3);
    backup_take(&backup, world->machines[3]);
    script_stop(world, 2);
    script_restart(world, 3);
    write_through(1);
    world_run(world, SETTLE_MS);
    backup_restore(&backup, world->machines[3], WHOLE_HOST);
}

static void a_copy_waits_for_the_slow_peer_that_can_tell(void **state)
{
    (void)state;
    leave_node_2_unaware();
    links_slow(world->links, 1, 100 * US_PER_MS);
    links_cut(world->links, script_nodes("1"), script_nodes("2"));
    assert_int_equal(machine_start(world->machines[2]), 0);
    assert_refused(3, "older copy");

    /* Its node directory has kept what node 1 said. */
    machine_crash(world->machines[1]);
    assert_refused(3, "older copy");
}

/* The controller's first word comes while the node still waits to hear from the third. */
static void a_start_waits_for_no_resend_of_what_came_during_its_check(void **state)
{
    (void)state;
    begin(3, "1,2,3");
    node_id controller = client_controller(node_client(world->machines[1]->node));
    node_id id = controller % 3 + 1;
    struct message_rule rules[] = {
        {.from = id % 3 + 1, .to = id, .type = MESSAGE_HEARTBEAT, .fate = FATE_HOLD},
        {.from = controller, .to = id, .type = MESSAGE_RAFT, .fate = FATE_PASS},
    };
    script_stop(world, id);
    script_rules(world, rules, COUNT_OF(rules));
    assert_int_equal(machine_start(world->machines[id]), 0);
    AWAIT(world, rules[1].count > 0);
    world_run(world, 10);
    assert_int_equal(client_controller(node_client(world->machines[id]->node)), 0);

    rules[0].fate = FATE_PASS;
    rules[1].fate = FATE_SKIP;
    script_rules(world, rules, COUNT_OF(rules));
    AWAIT(world, client_controller(node_client(world->machines[id]->node)) == controller);
    script_rules(world, NULL, 0);
}

static void a_peer_that_was_away_is_told_by_the_others(void **state)
{
    (void)state;
    leave_node_2_unaware();
    script_restart(world, 2);
    world_run(world, SETTLE_MS);
    machine_crash(world->machines[1]);
    assert_refused(3, "older copy");
}

static void wiped_founders_make_no_second_cluster(void **state)
{
    (void)state;
    begin(3, "1,2,3");
    uint64_t committed = model()->index;
    machine_wipe(world->machines[2]);
    machine_wipe(world->machines[3]);
    links_slow(world->links, 1, 200 * US_PER_MS);
    assert_int_equal(machine_start(world->machines[2]), 0);
    assert_refused(3, "wiped");
    AWAIT(world, !world->machines[2]->node);
    assert_int_equal(model()->index, committed);
}

/* Node 3 has applied nothing, so no metadata of its own names the storage of node 1. */
static void a_founder_is_known_from_its_first_link(void **state)
{
    (void)state;
    world = world_new(&(struct world_options){.seed = 1, .node_count = 3});
    machine_hang_quorum(world->machines[3], true);
    for (node_id id = 1; id <= 3; id++)
        assert_int_equal(machine_start(world->machines[id]), 0);
    AWAIT(world, nodeset_has(model()->live, 1));
    world_run(world, SETTLE_MS);
    machine_crash(world->machines[2]);
    machine_power_cut(world->machines[3], POWER_CUT_DROP);
    machine_hang_quorum(world->machines[3], false);
    machine_wipe(world->machines[1]);

    assert_int_equal(machine_start(world->machines[3]), 0);
    assert_refused(1, "wiped");
}

static bool is_from_node_2(void *context, const struct command *command)
{
    (void)context;
    return command->origin == 2;
}

/* Nobody hears of the last work of node 3, so its copy passes. Node 2 has the lines that it lacks.
 */
static void a_copy_that_passes_cuts_no_committed_lines(void **state)
{
    for (int late = 0; late <= 1; late++) {
        begin(3, "3,2");
        script_configure(world, orders, "min.insync.replicas=2");
        world_run(world, SETTLE_MS);
        backup_take(&backup, world->machines[3]);
        struct message_rule rules[] = {{.from = 3, .type = MESSAGE_HEARTBEAT, .fate = FATE_DROP}};
        script_rules(world, rules, COUNT_OF(rules));
        write_through(2);
        world_run(world, 100);
        int64_t size = script_size(world, 2, file);
        machine_crash(world->machines[2]);
        backup_restore(&backup, world->machines[3], WHOLE_HOST);
        world_run(world, SETTLE_MS);

        /* Node 3 registers first. It is elected only if node 2 comes too late to warn it. */
        script_rules(world, NULL, 0);
        world->holds_command = is_from_node_2;
        if (!late)
            assert_int_equal(machine_start(world->machines[2]), 0);
        script_restart(world, 3);
        AWAIT(world, !late || !nodeset_has(model()->live, 2));
        const struct leadership *leadership = script_leadership(world, orders);
        assert_int_equal(leadership->leader == 3, late);
        assert_int_equal(nodeset_has(leadership->last_known, 3), !late);
        world->holds_command = NULL;
        if (late)
            script_restart(world, 2);
        AWAIT(world, script_in_sync(world, orders));
        assert_int_equal(script_size(world, 3, file), size);
        end(state);
    }
    begin(1, "1");
}

/* Genuine nodes. The simulator fails any that exits without cause. */

static void no_power_cut_gets_a_genuine_node_refused(void **state)
{
    (void)state;
    begin(3, "1,2,3");
    struct machine *machine = world->machines[3];
    machine_crash(machine);
    for (uint64_t calls = 0; calls < 400; calls++) {
        machine_power_cut_after(machine, calls, calls % 2 ? POWER_CUT_DROP : POWER_CUT_RANDOM);
        machine_start(machine);
        write_through(1);
        world_run(world, 300);
        machine_crash(machine);
        machine_crash_after(machine, NEVER);
    }
    script_restart(world, 3);
}

static void a_version_that_never_reached_the_disk_is_not_held_against_a_node(void **state)
{
    (void)state;
    begin(3, "1,2");
    machine_hang_workers(world->machines[3], true);
    script_file(world, orders, "g");
    world_run(world, SETTLE_MS);
    machine_power_cut(world->machines[3], POWER_CUT_DROP);
    machine_hang_workers(world->machines[3], false);
    script_restart(world, 3);
}

static void a_peer_that_has_missed_many_starts_accepts_the_node(void **state)
{
    (void)state;
    begin(3, "1,2,3");
    script_stop(world, 2);
    for (int i = 0; i < MANY_STARTS; i++) {
        machine_crash(world->machines[3]);
        script_restart(world, 3);
        world_run(world, 100);
    }
    machine_crash(world->machines[1]);
    script_restart(world, 2);
}

/* Its link is up, and it has yet to say which process it is. */
static void a_fenced_node_stays_fenced_until_it_has_registered(void **state)
{
    (void)state;
    begin(7, "6,7");
    machine_crash(world->machines[7]);
    AWAIT(world, !nodeset_has(model()->live, 7));

    struct message_rule rules[] = {{.from = 7, .type = MESSAGE_HEARTBEAT, .fate = FATE_HOLD}};
    script_rules(world, rules, COUNT_OF(rules));
    assert_int_equal(machine_start(world->machines[7]), 0);
    uint64_t index = model()->index;
    world_run(world, 900);
    assert_int_equal(model()->index, index);
    script_rules(world, NULL, 0);
    AWAIT(world, nodeset_has(model()->live, 7));
}

/* Pauses */

/* Returns the size of the file, which has grown while the node was paused. It hears nothing yet. */
static uint64_t pause_through_a_write(node_id id, node_id other)
{
    machine_pause(world->machines[id], true);
    AWAIT(world, !nodeset_has(model()->live, id));
    write_through(other);
    uint64_t size = (uint64_t)script_size(world, other, file);
    links_slow(world->links, other, 50 * US_PER_MS);
    machine_pause(world->machines[id], false);
    return size;
}

static void a_resumed_leader_or_follower_shows_nothing_stale(void **state)
{
    (void)state;
    begin(3, "1,2,3");
    for (node_id id = 1; id <= 3; id++) {
        node_id other = id % 3 + 1;
        AWAIT(world, script_in_sync(world, orders));
        world_run(world, SETTLE_MS);
        struct sim_client *reader = script_open(world, id, file);
        struct sim_client *sizer = sim_client_new(world, id);
        uint64_t size = pause_through_a_write(id, other);

        struct stream_client stream = {0};
        sim_client_stat(sizer, file);
        sim_client_read(reader, 0, MIB);
        stream_client_open(&stream, world->machines[id], orders, file, "start", false);
        AWAIT(world, !stream.busy && !sizer->busy && !reader->busy);
        while (!stream.ended && stream.rc == 0) {
            stream_client_read(&stream, MIB, true);
            AWAIT(world, !stream.busy);
        }
        assert_int_equal(sizer->size, size);
        assert_int_equal(reader->bytes.size, size);
        assert_int_equal(stream.text.size, size);
        stream_client_close(&stream);
        links_slow(world->links, other, 0);
    }
}

static void a_resumed_node_shows_no_stale_names(void **state)
{
    (void)state;
    begin(3, "1,2,3");
    machine_pause(world->machines[3], true);
    uint64_t added = script_file(world, orders, "g");
    machine_pause(world->machines[3], false);

    struct sim_client *client = sim_client_new(world, 3);
    sim_client_await_names(client);
    assert_int_equal(script_wait(client), 0);
    assert_non_null(metadata_file(node_metadata(world->machines[3]->node), added));
}

#define TEST(name) cmocka_unit_test_teardown(name, end)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(an_old_copy_is_refused_in_a_cluster_of_any_size),
        TEST(an_old_copy_gains_nothing_by_starting_where_nobody_hears),
        TEST(a_copy_of_a_running_node_is_refused_after_a_blackout),
        TEST(a_copy_of_a_running_node_is_refused_by_its_node_directory),
        TEST(a_copy_waits_for_the_slow_peer_that_can_tell),
        TEST(a_start_waits_for_no_resend_of_what_came_during_its_check),
        TEST(a_peer_that_was_away_is_told_by_the_others),
        TEST(wiped_founders_make_no_second_cluster),
        TEST(a_founder_is_known_from_its_first_link),
        TEST(a_copy_that_passes_cuts_no_committed_lines),
        TEST(no_power_cut_gets_a_genuine_node_refused),
        TEST(a_version_that_never_reached_the_disk_is_not_held_against_a_node),
        TEST(a_peer_that_has_missed_many_starts_accepts_the_node),
        TEST(a_fenced_node_stays_fenced_until_it_has_registered),
        TEST(a_resumed_leader_or_follower_shows_nothing_stale),
        TEST(a_resumed_node_shows_no_stale_names),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
