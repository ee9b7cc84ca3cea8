/* Replicas that are added and replaced unasked. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include <cmocka.h>

#include "replication/metadata/move.h"
#include "replication/node/node.h"
#include "tests/sim/operator.h"
#include "tests/sim/script.h"

static struct world *world;

static const struct metadata *model(void)
{
    return world->oracle->metadata;
}

static void begin(uint32_t node_count)
{
    world = script_begin_with((struct world_options){
        .seed = 1, .node_count = node_count, .spare_count = MACHINES_MAX - node_count});
}

static int end(void **state)
{
    (void)state;
    world_free(world);
    return 0;
}

static void join(void)
{
    assert_int_equal(script_wait(operator_add(world, 1, 0)), 0);
    script_restart(world, model()->last_node_id);
}

static nodeset replicas(uint32_t partition)
{
    return leadership_replicas(script_leadership(world, partition));
}

static bool rests_on(uint32_t partition, const char *nodes)
{
    return replicas(partition) == script_nodes(nodes) &&
           !script_leadership(world, partition)->target.count && script_in_sync(world, partition);
}

static uint64_t min_isr(uint32_t partition)
{
    return metadata_min_isr(metadata_partition(model(), partition));
}

static int reassign(uint32_t partition, node_id id, bool balancing)
{
    struct command command = {.type = COMMAND_REASSIGN,
                              .partition = partition,
                              .replica_count = 1,
                              .replicas = {id},
                              .balancing = balancing};
    return script_submit(world, 1, &command);
}

/* A partition that the cluster places, with a file of about `kib`. */
static uint32_t filled_partition(const char *name, const char *settings, uint32_t kib)
{
    uint32_t partition = script_partition(world, name, "", settings);
    struct sim_client *writer = script_open(world, 1, script_file(world, partition, "f"));
    sim_client_write_lines(writer, kib, KIB, false);
    assert_int_equal(script_wait(writer), 0);
    return partition;
}

static void only_replicas_that_nobody_chose_grow(void **state)
{
    (void)state;
    begin(1);
    uint32_t plain = filled_partition("plain", "", 3);
    uint32_t balanced = script_partition(world, "balanced", "", "");
    assert_int_equal(reassign(balanced, 1, true), 0);
    uint32_t chosen[] = {
        script_partition(world, "listed", "1", ""),
        script_partition(world, "counted", "", "replication.factor=1"),
        script_partition(world, "configured", "", ""),
        script_partition(world, "reassigned", "", ""),
    };
    script_configure(world, chosen[2], "replication.factor=1");
    assert_int_equal(reassign(chosen[3], 1, false), 0);

    for (int i = 0; i < 3; i++)
        join();
    world_run(world, 3000);
    assert_true(nodeset_count(replicas(plain)) == 3);
    assert_int_equal(nodeset_count(replicas(balanced)), 3);
    for (size_t i = 0; i < COUNT_OF(chosen); i++)
        assert_true(rests_on(chosen[i], "1"));

    /* A plan that was made before it grew must not shrink it again. */
    assert_int_not_equal(reassign(plain, 1, true), 0);
}

static void the_minimum_rises_last_and_only_if_nobody_set_it(void **state)
{
    (void)state;
    begin(1);
    uint32_t plain = filled_partition("plain", "", 3);
    uint32_t lenient = filled_partition("lenient", "min.insync.replicas=1", 3);
    struct sim_client *writer = script_open(world, 1, script_file(world, plain, "g"));
    struct message_rule rule = {.type = MESSAGE_FETCH, .fate = FATE_HOLD};
    script_rules(world, &rule, 1);
    join();
    join();
    AWAIT(world, replicas(plain) == script_nodes("1,2,3"));
    assert_int_equal(min_isr(plain), 1);
    assert_int_equal(script_write(writer, 3), 0);

    script_rules(world, NULL, 0);
    AWAIT(world, rests_on(plain, "1,2,3") && rests_on(lenient, "1,2,3"));
    assert_int_equal(min_isr(plain), 2);
    assert_int_equal(min_isr(lenient), 1);
}

static void a_higher_default_counts_from_the_next_new_node(void **state)
{
    (void)state;
    begin(3);
    script_configure(world, 0, "replication.factor=1");
    uint32_t partition = filled_partition("p", "", 1);
    script_configure(world, 0, "replication.factor=2");
    script_stop(world, 3);
    script_restart(world, 3);
    world_run(world, 3000);
    assert_true(rests_on(partition, "1"));

    join();
    world_run(world, 3000);
    assert_int_equal(nodeset_count(replicas(partition)), 2);
}

static void a_replica_goes_only_after_its_time_and_once_its_successor_is_in_sync(void **state)
{
    (void)state;
    begin(4);
    uint32_t partition = filled_partition("p", "replica.replace.ms=5s", 3);
    uint32_t chosen = script_partition(world, "chosen", "1,2,3", "replica.replace.ms=5s");
    uint32_t off = script_partition(world, "off", "", "replica.replace.ms=off");
    nodeset off_replicas = replicas(off);
    assert_int_equal(replicas(partition), script_nodes("1,2,3"));
    node_id dead = nodeset_first(off_replicas & script_nodes("2,3"));

    /* Two short absences do not add up. */
    for (int i = 0; i < 2; i++) {
        script_stop(world, dead);
        world_run(world, 4000);
        assert_int_equal(replicas(partition), script_nodes("1,2,3"));
        script_restart(world, dead);
    }

    struct message_rule rule = {.from = 4, .to = 1, .type = MESSAGE_FETCH, .fate = FATE_DROP};
    script_rules(world, &rule, 1);
    script_stop(world, dead);
    world_run(world, 7000);
    assert_int_equal(replicas(partition), script_nodes("1,2,3,4"));

    script_rules(world, NULL, 0);
    script_stop(world, 4);
    script_restart(world, 4);
    AWAIT(world, rests_on(partition, dead == 2 ? "1,3,4" : "1,2,4"));
    assert_int_equal(replicas(chosen), script_nodes("1,2,3"));
    assert_int_equal(replicas(off), off_replicas);
}

static void a_proposal_that_is_overtaken_by_the_return_is_refused(void **state)
{
    (void)state;
    begin(4);
    uint32_t partition = filled_partition("p", "replica.replace.ms=1s", 3);
    script_hold_commands(world, COMMAND_ADD_REPLICA, true);
    script_stop(world, 3);
    world_run(world, 2000);
    script_restart(world, 3);
    script_hold_commands(world, COMMAND_ADD_REPLICA, false);
    world_run(world, 3000);
    assert_true(rests_on(partition, "1,2,3"));
}

static void a_successor_that_dies_gives_way_to_the_replica_that_is_back(void **state)
{
    (void)state;
    begin(5);
    uint32_t partition = filled_partition("p", "replica.replace.ms=2s", 3);
    script_stop(world, 3);
    AWAIT(world, script_leadership(world, partition)->adding);
    node_id successor = nodeset_first(script_leadership(world, partition)->adding);
    machine_crash(world->machines[successor]);
    script_restart(world, 3);
    AWAIT(world, !script_leadership(world, partition)->target.count);
    assert_int_equal(replicas(partition), script_nodes("1,2,3"));
}

static void a_successor_whose_disk_fills_gives_way_to_a_node_with_room(void **state)
{
    (void)state;
    begin(5);
    uint32_t partition = filled_partition("p", "replica.replace.ms=2s", 3);
    script_hold_commands(world, COMMAND_ALTER_ISR, true);
    script_stop(world, 3);
    AWAIT(world, script_leadership(world, partition)->adding);
    node_id successor = nodeset_first(script_leadership(world, partition)->adding);
    machine_fill_disk(world->machines[successor], DISK_RESERVE_BYTES / 2);
    AWAIT(world, nodeset_has(model()->full, successor));
    script_hold_commands(world, COMMAND_ALTER_ISR, false);
    world_run(world, 1000);
    assert_int_equal(script_leadership(world, partition)->adding, nodeset_of(successor));
    AWAIT(world, rests_on(partition, successor == 4 ? "1,2,5" : "1,2,4"));
}

static void a_witness_gets_no_replica(void **state)
{
    (void)state;
    begin(3);
    uint32_t partition = filled_partition("p", "replica.replace.ms=1s", 3);
    struct command command = {
        .type = COMMAND_ADD_NODE, .node = 4, .address = "node4:1", .witness = true};
    assert_int_equal(script_submit(world, 1, &command), 0);
    script_restart(world, 4);
    script_stop(world, 3);
    world_run(world, 5000);
    assert_int_equal(replicas(partition), script_nodes("1,2,3"));
}

/* Two leaders ask at once, and node 3 has room for either partition but not for both. */
static void compete_for_room(uint32_t delay_ms)
{
    enum { PARTITION_KIB = 600 };
    begin(2);
    uint32_t first = filled_partition("first", "", PARTITION_KIB);
    uint32_t second = filled_partition("second", "", PARTITION_KIB);
    assert_int_not_equal(script_leadership(world, first)->leader,
                         script_leadership(world, second)->leader);

    /* The lower default holds the moves off until the disk has filled. */
    script_hold_commands(world, COMMAND_ADD_REPLICA, true);
    join();
    script_configure(world, 0, "replication.factor=2");
    script_hold_commands(world, COMMAND_ADD_REPLICA, false);
    uint64_t bytes = MAX(log_disk_bytes(script_log(world, 1, first)),
                         log_disk_bytes(script_log(world, 1, second)));
    machine_fill_disk(world->machines[3], DISK_RESERVE_BYTES +
                                              world->machines[3]->disk->used_bytes / 8 +
                                              3 * bytes / 2);
    world_run(world, 5000);

    script_hold_commands(world, COMMAND_ADD_REPLICA, true);
    script_configure(world, 0, "replication.factor=3");
    world_run(world, 2000 + delay_ms);
    script_hold_commands(world, COMMAND_FINISH_MOVE, true); /* It would prompt a heartbeat. */
    script_hold_commands(world, COMMAND_ADD_REPLICA, false);
    world_run(world, 1000);
    script_hold_commands(world, COMMAND_FINISH_MOVE, false);
    world_run(world, 5000);
    assert_true(rests_on(first, "1,2,3") != rests_on(second, "1,2,3"));
    assert_true(rests_on(first, "1,2") || rests_on(second, "1,2"));
    assert_int_equal(model()->full, 0);

    machine_fill_disk(world->machines[3], NEVER);
    AWAIT(world, rests_on(first, "1,2,3") && rests_on(second, "1,2,3"));
}

/* The first copy may end at any moment between two heartbeats. */
static void room_is_not_promised_twice(void **state)
{
    for (uint32_t delay_ms = 0; delay_ms < 120; delay_ms += 30) {
        if (delay_ms > 0)
            end(state);
        compete_for_room(delay_ms);
    }
}

static void the_others_hear_at_once_that_room_has_gone(void **state)
{
    (void)state;
    begin(2);
    struct machine *machine = world->machines[2];
    const uint64_t *offered = &machine->node->replicas.space.offered_bytes;
    for (uint64_t free_mib = 64; free_mib > 1; free_mib /= 2) {
        uint64_t before = *offered;
        machine_fill_disk(machine, DISK_RESERVE_BYTES + free_mib * MIB);
        AWAIT(world, *offered < before || *offered == 0);
        world_run(world, 5);
        assert_int_equal(world->machines[1]->node->runtime.peers[2].health.room_bytes, *offered);
    }
}

/* Returns whether all have three replicas. */
static bool check_moves(uint32_t *most)
{
    uint32_t copying = 0;
    bool grown = true;
    for (const struct meta_partition *each = model()->partitions; each; each = each->by_id.next) {
        copying += move_copying(model(), &each->leadership);
        grown &= each->leadership.replica_count == 3 && !each->leadership.target.count;
    }
    *most = MAX(*most, copying);
    return grown;
}

static void all_leaders_together_copy_a_few_partitions_at_a_time(void **state)
{
    (void)state;
    begin(2);
    for (int i = 0; i < 5 * MOVES_AT_ONCE; i++) {
        char name[16];
        snprintf(name, sizeof name, "p%d", i);
        script_partition(world, name, "", "");
    }
    script_hold_commands(world, COMMAND_ADD_REPLICA, true);
    join();
    world_run(world, 2000);
    script_hold_commands(world, COMMAND_ADD_REPLICA, false);
    uint32_t most = 0;
    AWAIT(world, check_moves(&most));
    assert_int_equal(most, MOVES_AT_ONCE);
}

#define TEST(name) cmocka_unit_test_teardown(name, end)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(only_replicas_that_nobody_chose_grow),
        TEST(the_minimum_rises_last_and_only_if_nobody_set_it),
        TEST(a_higher_default_counts_from_the_next_new_node),
        TEST(a_replica_goes_only_after_its_time_and_once_its_successor_is_in_sync),
        TEST(a_proposal_that_is_overtaken_by_the_return_is_refused),
        TEST(a_successor_that_dies_gives_way_to_the_replica_that_is_back),
        TEST(a_successor_whose_disk_fills_gives_way_to_a_node_with_room),
        TEST(a_witness_gets_no_replica),
        TEST(room_is_not_promised_twice),
        TEST(the_others_hear_at_once_that_room_has_gone),
        TEST(all_leaders_together_copy_a_few_partitions_at_a_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
