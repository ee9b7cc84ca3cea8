/* Nodes that join and leave, and a cluster that loses its majority. */
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

#include "replication/node/cluster_recovery.h"
#include "tests/sim/operator.h"
#include "tests/sim/script.h"

static struct world *world;
static uint32_t orders;
static uint64_t file;

static const struct metadata *model(void)
{
    return world->oracle->metadata;
}

/* A cluster with the partition "orders" on `replicas`, and a file of three lines in it. */
static void begin(uint32_t node_count, const char *replicas)
{
    world = script_begin_with((struct world_options){
        .seed = 1,
        .node_count = node_count,
        .spare_count = MACHINES_MAX - node_count,
        .snapshot_entries = 8,
    });
    orders = script_partition(world, "orders", replicas, "");
    file = script_file(world, orders, "f");
    assert_int_equal(script_write(script_open(world, 1, file), 3), 0);
}

static int end(void **state)
{
    (void)state;
    world_free(world);
    return 0;
}

static node_id add(node_id through, node_id replaced)
{
    assert_int_equal(script_wait(operator_add(world, through, replaced)), 0);
    return model()->last_node_id;
}

static void join(node_id through, node_id replaced)
{
    script_restart(world, add(through, replaced));
}

/* Appends a line after each little while, until the node is no member. */
static void remove_under_writer(node_id id, struct sim_client *writer)
{
    assert_int_equal(script_wait(operator_remove(world, writer->machine->id, id)), 0);
    for (int i = 0; nodeset_has(model()->members, id); i++) {
        assert_true(i < 10000);
        assert_int_equal(script_write(writer, 1), 0);
        world_run(world, 5);
    }
}

static void assert_told_of_removal(node_id id)
{
    struct machine *machine = world->machines[id];
    if (!machine->node && machine_start(machine) == 0)
        AWAIT(world, !machine->node);
    assert_non_null(strstr(machine->failure.cause, "was removed"));
}

static void one_grows_to_seven_and_shrinks_to_another(void **state)
{
    (void)state;
    begin(1, "1");
    struct sim_client *writer = script_open(world, 1, file);
    while (model()->last_node_id < 7) {
        join(1, 0);
        assert_int_equal(script_write(writer, 2), 0);
    }
    AWAIT(world, model()->voters == script_nodes("1,2,3,4,5"));

    writer = script_open(world, 7, file);
    for (node_id id = 1; id < 7; id++) {
        remove_under_writer(id, writer);
        AWAIT(world, !world->machines[id]->node);
        assert_int_equal(world->machines[id]->failure.code, 0);
        assert_told_of_removal(id);
    }
    assert_int_equal(model()->voters, script_nodes("7"));
    assert_true(script_in_sync(world, orders));
}

static void nodes_that_never_start_cost_nothing(void **state)
{
    (void)state;
    begin(1, "1");
    add(1, 0);
    add(1, 0);
    world_run(world, 5000);
    assert_int_equal(model()->voters, script_nodes("1"));

    machine_crash(world->machines[1]);
    script_restart(world, 1);
    remove_under_writer(2, script_open(world, 1, file));
    assert_told_of_removal(2);
}

static void a_node_that_slept_through_every_change_finds_the_cluster(void **state)
{
    (void)state;
    begin(3, "1,2");
    script_stop(world, 3);
    for (int i = 0; i < 3; i++)
        join(1, 0);
    struct sim_client *writer = script_open(world, 6, file);
    remove_under_writer(1, writer);
    remove_under_writer(2, writer);

    script_restart(world, 3);
    assert_int_equal(script_size(world, 3, file), script_size(world, 6, file));
    assert_int_equal(node_metadata(world->machines[3]->node)->members, script_nodes("3,4,5,6"));
}

static void a_wiped_node_is_replaced_while_its_replacement_restarts(void **state)
{
    (void)state;
    begin(3, "3,1,2");
    machine_wipe(world->machines[3]);
    assert_int_equal(machine_start(world->machines[3]), 0);
    AWAIT(world, !world->machines[3]->node);
    assert_non_null(strstr(world->machines[3]->failure.remedy, "isrfs node replace 3 "));

    AWAIT(world, !nodeset_has(model()->live, 3));
    join(1, 3);
    machine_power_cut(world->machines[4], POWER_CUT_DROP);
    script_restart(world, 4);
    AWAIT(world, model()->members == script_nodes("1,2,4") && operator_at_rest(world));
    assert_int_equal(script_leadership(world, orders)->replicas[0], 4);
    assert_int_equal(model()->voters, script_nodes("1,2,4"));

    /* This time its node directory knows nothing, so it gets as far as its peers. */
    machine_wipe(world->machines[3]);
    assert_told_of_removal(3);
}

/* Together the two would be a majority, which knows nothing of what node 2 has committed. */
static void a_wiped_node_is_refused_by_a_peer_that_has_lost_power(void **state)
{
    (void)state;
    world = script_begin(3);
    AWAIT(world, node_metadata(world->machines[3]->node)->nodes[1]->storage_id);
    machine_power_cut(world->machines[3], POWER_CUT_DROP);
    machine_crash(world->machines[2]);
    machine_wipe(world->machines[1]);
    uint64_t committed = model()->index;

    assert_int_equal(machine_start(world->machines[3]), 0);
    assert_int_equal(machine_start(world->machines[1]), 0);
    AWAIT(world, !world->machines[1]->node);
    assert_non_null(strstr(world->machines[1]->failure.cause, "wiped"));
    assert_int_equal(model()->index, committed);
}

/* The leader would otherwise count on the entries that the first storage acknowledged. */
static void a_newcomer_that_is_wiped_before_it_registers_is_refused(void **state)
{
    (void)state;
    begin(3, "1,2,3");
    script_hold_commands(world, COMMAND_REGISTER, true);
    struct machine *newcomer = world->machines[add(1, 0)];
    assert_int_equal(machine_start(newcomer), 0);
    AWAIT(world, node_metadata(newcomer->node)->nodes[4]);

    machine_wipe(newcomer);
    assert_int_equal(machine_start(newcomer), 0);
    AWAIT(world, !newcomer->node);
    assert_non_null(strstr(newcomer->failure.cause, "wiped"));
    assert_int_equal(model()->voters, script_nodes("1,2,3"));
}

static void a_removal_outlasts_the_controller(void **state)
{
    (void)state;
    begin(5, "1,2,3");
    node_id controller = client_controller(node_client(world->machines[5]->node));
    node_id leaver = controller == 2 ? 3 : 2;
    assert_int_equal(script_wait(operator_remove(world, 5, leaver)), 0);
    machine_power_cut(world->machines[controller], POWER_CUT_RANDOM);
    AWAIT(world, !nodeset_has(model()->live, controller));
    script_restart(world, controller);
    AWAIT(world, !nodeset_has(model()->members, leaver));
    assert_int_equal(script_leadership(world, orders)->replica_count, 3);
}

static void a_node_that_is_removed_while_cut_off_is_told_when_it_is_back(void **state)
{
    (void)state;
    begin(3, "3,1,2");
    script_isolate(world, script_nodes("3"));
    AWAIT(world, !nodeset_has(model()->live, 3));
    remove_under_writer(3, script_open(world, 1, file));

    script_rejoin(world, script_nodes("3"));
    AWAIT(world, !world->machines[3]->node);
    script_stop(world, 1);
    script_stop(world, 2);
    assert_told_of_removal(3);
}

static int try_cluster_recovery(node_id id, nodeset survivors)
{
    struct cluster_recovery recovery;
    struct problem problem;
    int rc = cluster_recovery_open(&recovery, &world->machines[id]->disk->disk, NODE_DIRECTORY,
                                   DATA_DIRECTORY, &world->cluster, id, &problem);
    if (rc == 0)
        rc = cluster_recovery_commit(&recovery, survivors, FOUNDED_NS, &problem);
    cluster_recovery_close(&recovery);
    return rc;
}

static void a_recovery_survives_a_power_cut_at_any_call(void **state)
{
    for (uint64_t calls = 0;; calls++) {
        begin(5, "3,1,4");
        assert_int_equal(script_sync(script_open(world, 1, file)), 0);
        int64_t size = script_size(world, 1, file);
        world_run(world, 2000);
        for (node_id id = 3; id <= 5; id++)
            machine_power_cut(world->machines[id], POWER_CUT_DROP);
        script_stop(world, 1);

        struct sim_disk *disk = world->machines[1]->disk;
        sim_disk_crash_after(disk, calls);
        bool finished = try_cluster_recovery(1, script_nodes("2")) == 0 && !disk->dead;
        sim_disk_crash_after(disk, NEVER);
        machine_power_cut(world->machines[1], POWER_CUT_RANDOM);
        if (!finished)
            assert_int_equal(try_cluster_recovery(1, script_nodes("2")), 0);

        script_restart(world, 1);
        AWAIT(world, model()->members == script_nodes("1,2") && operator_at_rest(world));
        assert_int_equal(script_size(world, 2, file), size);
        assert_int_equal(script_write(script_open(world, 2, file), 1), 0);
        assert_told_of_removal(3);
        if (finished)
            return;
        end(state);
    }
}

/* Node 2 is told to leave just as it gets its vote. It has a replica that cannot move, so each plan
 * wants it to vote only if it voted when that plan was made. */
static void the_voters_settle_when_a_newcomer_is_removed_at_once(void **state)
{
    for (uint32_t delay_ms = 0; delay_ms < 40; delay_ms++) {
        if (delay_ms > 0)
            end(state);
        begin(1, "1");
        add(1, 0);
        script_partition(world, "stuck", "1,2", "min.insync.replicas=1");
        script_hold_commands(world, COMMAND_DRAIN, true);
        world->machines[1]->sync_time.sync_us = 10 * US_PER_MS;
        world->machines[2]->sync_time.sync_us = 10 * US_PER_MS;
        assert_int_equal(machine_start(world->machines[2]), 0);
        AWAIT(world, nodeset_has(model()->live, 2));
        world_run(world, delay_ms);
        assert_int_equal(script_wait(operator_remove(world, 1, 2)), 0);
        world_run(world, 1000);
        uint64_t index = model()->index;
        world_run(world, 200);
        assert_int_equal(model()->index, index);
    }
}

#define TEST(name) cmocka_unit_test_teardown(name, end)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(one_grows_to_seven_and_shrinks_to_another),
        TEST(nodes_that_never_start_cost_nothing),
        TEST(a_node_that_slept_through_every_change_finds_the_cluster),
        TEST(a_wiped_node_is_replaced_while_its_replacement_restarts),
        TEST(a_wiped_node_is_refused_by_a_peer_that_has_lost_power),
        TEST(a_newcomer_that_is_wiped_before_it_registers_is_refused),
        TEST(a_removal_outlasts_the_controller),
        TEST(a_node_that_is_removed_while_cut_off_is_told_when_it_is_back),
        TEST(a_recovery_survives_a_power_cut_at_any_call),
        TEST(the_voters_settle_when_a_newcomer_is_removed_at_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
