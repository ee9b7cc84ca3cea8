/* A slow disk is waited for, and one that hangs is fenced. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include "replication/client/cluster_status.h"
#include "replication/log/state.h"
#include "replication/node/node.h"
#include "tests/sim/script.h"

#include <cmocka.h>

enum { SECOND_US = 1000 * US_PER_MS };

static struct world *world;
static uint32_t partition;
static uint64_t file;

static void begin(const char *settings)
{
    world = script_begin(3);
    partition = script_partition(world, "p", "1,2,3", settings);
    file = script_file(world, partition, "f");
}

static int end(void **state)
{
    (void)state;
    world_free(world);
    return 0;
}

static void slow_down(nodeset nodes)
{
    NODESET_FOREACH(id, nodes)
        world->machines[id]->sync_time.sync_us = SECOND_US;
}

static node_id controller(void)
{
    return client_controller(node_client(world->machines[1]->node));
}

static void start_a_command(node_id through)
{
    struct command command = {.type = COMMAND_CONFIGURE, .partition = partition};
    sim_client_submit(sim_client_new(world, through), &command);
}

static void the_survivors_elect_a_controller_with_syncs_of_a_second(void **state)
{
    (void)state;
    begin("");
    node_id dead = controller(), other = dead % 3 + 1;
    assert_int_equal(script_elect(world, other, partition, dead, false), 0);
    slow_down(world->everyone);
    machine_power_cut(world->machines[dead], POWER_CUT_DROP);
    assert_int_equal(script_write(script_open(world, other, file), 1), 0);

    script_restart(world, dead);
    AWAIT(world, script_in_sync(world, partition));
}

static void a_controller_whose_disk_alone_turns_slow_stays(void **state)
{
    (void)state;
    begin("");
    slow_down(nodeset_of(controller()));
    world->only_slow = true;
    for (unsigned i = 0; i < 10; i++) {
        struct command command = {.type = COMMAND_CREATE_FILE, .partition = partition};
        snprintf(command.name, sizeof command.name, "f%u", i);
        assert_int_equal(script_submit(world, 1 + i % 3, &command), 0);
    }
}

static void a_follower_with_a_slow_disk_keeps_up_with_the_metadata(void **state)
{
    (void)state;
    begin("");
    node_id slow = controller() % 3 + 1;
    slow_down(nodeset_of(slow));
    world->only_slow = true;
    for (unsigned i = 0; i < 100; i++) {
        start_a_command(controller());
        world_run(world, 20);
    }
    uint64_t index = world->oracle->metadata->index;
    world_run(world, 3000);
    assert_true(node_metadata(world->machines[slow]->node)->index >= index);
}

static void many_commands_of_one_node_share_their_syncs(void **state)
{
    (void)state;
    enum { COUNT = 200 };
    begin("");
    slow_down(world->everyone);
    uint64_t index = world->oracle->metadata->index;
    for (unsigned i = 0; i < COUNT; i++)
        start_a_command(2);
    world_run(world, 3500);
    assert_true(world->oracle->metadata->index >= index + COUNT);
}

static enum fate count_long_frames(void *count, const struct delivery *delivery)
{
    bool is_long = delivery->frame.size > (size_t)16 * KIB;
    *(unsigned *)count += is_long;
    return is_long ? FATE_SKIP : FATE_PASS;
}

/* Each drop would cost the follower two syncs. The link's capacity is the least that a real one
 * has, and the burst about what fills the slots of three nodes. */
static void a_burst_of_entries_is_not_dropped_on_its_way_out(void **state)
{
    (void)state;
    enum { FRAMES = 28 };
    static const uint8_t entries[16 * KIB];
    world = script_begin_with(
        (struct world_options){.seed = 1, .frame_weight = MIB / LINK_CAPACITY_MIN});
    unsigned count = 0;
    links_set_filter(world->links, count_long_frames, &count);
    for (unsigned i = 0; i < FRAMES; i++)
        outbox_send(&world->machines[1]->node->runtime, 2,
                    &(struct message){.type = MESSAGE_RAFT, .payload = {entries, sizeof entries}});
    world_run(world, 100);
    links_set_filter(world->links, NULL, NULL);
    assert_int_equal(count, FRAMES);
}

static void hundreds_of_partitions_restart_together_in_a_few_syncs(void **state)
{
    (void)state;
    enum { COUNT = 300 };
    begin("");
    for (unsigned i = 0; i < COUNT; i++) {
        char name[16];
        snprintf(name, sizeof name, "p%u", i);
        partition = script_partition(world, name, "1,2,3", "");
        struct sim_client *writer = script_open(world, 1, script_file(world, partition, "f"));
        assert_int_equal(script_write(writer, 1), 0);
        sim_client_close(writer);
    }
    NODESET_FOREACH(id, world->everyone)
        machine_crash(world->machines[id]);
    slow_down(world->everyone);
    uint64_t began_ms = world_now_ms(world);
    NODESET_FOREACH(id, world->everyone)
        assert_int_equal(machine_start(world->machines[id]), 0);
    AWAIT(world, world_founded(world) && script_in_sync(world, partition));
    assert_in_range(world_now_ms(world) - began_ms, 0, 60000);
}

static void a_disk_that_hangs_is_fenced_and_blamed(void **state)
{
    (void)state;
    begin("replica.lag.time.max.ms=3000");
    machine_hang_workers(world->machines[1], true);
    assert_int_equal(script_write(script_open(world, 2, file), 1), 0);
    assert_false(nodeset_has(world->oracle->metadata->live, 1));
    struct cluster_status status;
    client_cluster_status(node_client(world->machines[2]->node), &status);
    assert_true(status.stalled == nodeset_of(1) && status.health[1].disk_hung);

    machine_hang_workers(world->machines[1], false);
    AWAIT(world, script_in_sync(world, partition));
}

#define TEST(name) cmocka_unit_test_teardown(name, end)

static void a_cut_below_the_checkpoint_does_not_hold_the_loop(void **state)
{
    (void)state;
    world = script_begin_with(
        (struct world_options){.seed = 1, .node_count = 3, .segment_entries = 16});
    partition = script_partition(world, "p", "1,2,3", "acks=1 flush.ms=1000");
    struct sim_client *writer = script_open(world, 1, script_file(world, partition, "f"));
    struct message_rule rule = {.from = 1, .type = MESSAGE_APPEND, .fate = FATE_SKIP};
    script_rules(world, &rule, 1);
    assert_int_equal(script_write(writer, 40), 0);
    AWAIT(world, script_log(world, 1, partition)->checkpoint.recovery_point > 0);

    slow_down(nodeset_of(1));
    world->only_slow = true;
    assert_int_equal(script_elect(world, 2, partition, 2, false), 0);
    AWAIT(world, script_state(world, 1, partition)->leo == 0);
    world_run(world, 5000);
    assert_int_equal(world->oracle->metadata->live, world->everyone);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(the_survivors_elect_a_controller_with_syncs_of_a_second),
        TEST(a_controller_whose_disk_alone_turns_slow_stays),
        TEST(a_follower_with_a_slow_disk_keeps_up_with_the_metadata),
        TEST(many_commands_of_one_node_share_their_syncs),
        TEST(a_burst_of_entries_is_not_dropped_on_its_way_out),
        TEST(hundreds_of_partitions_restart_together_in_a_few_syncs),
        TEST(a_disk_that_hangs_is_fenced_and_blamed),
        TEST(a_cut_below_the_checkpoint_does_not_hold_the_loop),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
