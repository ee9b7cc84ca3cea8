/* Slow is not dead: a link that is overloaded makes its users wait, and only one that moves nothing
 * counts against a node. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include "tests/sim/script.h"

#include <cmocka.h>

enum { RATE = 100000, LINE_BYTES = 100, CROWD = 20 };

static struct world *world;

static uint32_t new_partition(uint32_t number, const char *replicas, const char *settings)
{
    char name[16];
    snprintf(name, sizeof name, "p%u", number);
    return script_partition(world, name, replicas, settings);
}

static struct sim_client *new_writer(node_id id, uint32_t partition)
{
    return script_open(world, id, script_file(world, partition, "f"));
}

static void start_writing(struct sim_client *writer, uint32_t size)
{
    sim_client_write_lines(writer, size / LINE_BYTES, LINE_BYTES, false);
}

/* Returns how long it took. */
static uint64_t write_line(struct sim_client *writer)
{
    uint64_t began_ms = world_now_ms(world);
    assert_int_equal(script_write(writer, 1), 0);
    return world_now_ms(world) - began_ms;
}

static nodeset live(void)
{
    return world->oracle->metadata->live;
}

static void a_saturated_link_shrinks_no_isr_and_lets_lines_pass(void **state)
{
    (void)state;
    world = script_begin(3);
    struct sim_client *writers[CROWD + 1];
    for (uint32_t i = 0; i <= CROWD; i++)
        writers[i] = new_writer(1, new_partition(i, "1,2,3", "replica.lag.time.max.ms=2s"));
    links_throttle(world->links, 1, RATE);
    uint64_t index = world->oracle->metadata->index;
    uint64_t began_ms = world_now_ms(world);
    for (uint32_t i = 0; i < CROWD; i++)
        start_writing(writers[i], RATE / 4);

    world_run(world, 3000);
    assert_in_range(write_line(writers[CROWD]), 0, 100);
    for (uint32_t i = 0; i < CROWD; i++)
        assert_int_equal(script_wait(writers[i]), 0);
    assert_true(world_now_ms(world) > began_ms + 6000);
    assert_int_equal(world->oracle->metadata->index, index);
    world_free(world);
}

static void the_first_batch_of_an_epoch_crosses_a_link_once(void **state)
{
    (void)state;
    world = script_begin(3);
    struct sim_client *writer = new_writer(1, new_partition(0, "1,2", ""));
    links_throttle(world->links, 1, RATE / 2);
    uint64_t began_ms = world_now_ms(world);
    start_writing(writer, RATE);
    assert_int_equal(script_wait(writer), 0);
    assert_in_range(world_now_ms(world) - began_ms, 1500, 2500);
    world_free(world);
}

static void a_follower_behind_a_slow_link_leaves_if_that_saves_a_write(void **state)
{
    (void)state;
    world = script_begin(3);
    uint32_t partition = new_partition(
        0, "1,2", "min.insync.replicas=1 replica.lag.time.max.ms=1s delivery.timeout.ms=6s");
    struct sim_client *writer = new_writer(1, partition);
    links_throttle(world->links, 1, RATE / 10);
    start_writing(writer, RATE);
    world_run(world, 3500);
    assert_int_equal(script_leadership(world, partition)->isr, script_nodes("1,2"));
    assert_int_equal(script_wait(writer), 0);
    assert_int_equal(script_leadership(world, partition)->isr, script_nodes("1"));
    world_free(world);
}

static void an_election_waits_for_lines_of_acks_1_that_cross_a_slow_link(void **state)
{
    (void)state;
    world = script_begin(3);
    uint32_t partition = new_partition(0, "1,2", "acks=1");
    struct sim_client *writer = new_writer(1, partition);
    links_throttle(world->links, 1, RATE / 6);
    start_writing(writer, RATE);
    assert_int_equal(script_wait(writer), 0);
    script_configure(world, partition, "acks=all");
    assert_int_equal(script_elect(world, 3, partition, 2, false), 0);
    assert_int_equal(script_sync(writer), 0);
    world_free(world);
}

/* The slow link is the leader's own, and then the one from the writers to the leader. */
static void writes_that_queue_for_longer_than_their_timeout_succeed(void **state)
{
    (void)state;
    static const struct {
        node_id mount, slow;
        const char *settings;
    } cases[] = {{1, 1, "acks=all"},
                 {4, 1, "acks=all"},
                 {4, 4, "acks=all"},
                 {4, 1, "acks=close"},
                 {4, 4, "acks=local"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        world = script_begin(4);
        uint32_t partition = new_partition(0, "1,2,3", "delivery.timeout.ms=2s");
        script_configure(world, partition, cases[i].settings);
        struct sim_client *bulk = new_writer(cases[i].mount, partition);
        struct sim_client *behind = script_open(world, cases[i].mount, bulk->file);
        links_throttle(world->links, cases[i].slow, RATE / 4);
        uint64_t began_ms = world_now_ms(world);
        start_writing(bulk, 2 * RATE);
        write_line(behind);
        assert_int_equal(script_sync(behind), 0);
        assert_int_equal(script_wait(bulk), 0);
        assert_true(world_now_ms(world) > began_ms + 6000);
        world_free(world);
    }
}

static void a_write_behind_a_silent_isr_fails_in_time(void **state)
{
    (void)state;
    world = script_begin(4);
    struct sim_client *writer = new_writer(4, new_partition(0, "1,2,3", "delivery.timeout.ms=2s"));
    struct message_rule rules[] = {{.to = 1, .type = MESSAGE_ACK, .fate = FATE_SKIP}};
    world_run(world, 2000);
    script_rules(world, rules, COUNT_OF(rules));
    uint64_t began_ms = world_now_ms(world);
    assert_int_equal(script_write(writer, 1), -ETIMEDOUT);
    assert_in_range(world_now_ms(world) - began_ms, 2000, 2100);
    world_free(world);
}

static void reads_that_queue_for_longer_than_their_timeout_succeed(void **state)
{
    (void)state;
    world = script_begin(4);
    struct sim_client *writer = new_writer(1, new_partition(0, "1,2,3", ""));
    start_writing(writer, RATE);
    assert_int_equal(script_wait(writer), 0);
    struct sim_client *remote_writer = script_open(world, 4, writer->file);

    links_throttle(world->links, 1, RATE / 2);
    uint64_t began_ms = world_now_ms(world);
    struct sim_client *readers[CROWD];
    for (uint32_t i = 0; i < CROWD; i++) {
        readers[i] = script_open(world, 4, writer->file);
        sim_client_read(readers[i], 0, RATE / 2);
    }
    world_run(world, 1000);
    assert_in_range(write_line(remote_writer), 0, 200);
    for (uint32_t i = 0; i < CROWD; i++) {
        assert_int_equal(script_wait(readers[i]), 0);
        assert_int_equal(readers[i]->bytes.size, RATE / 2);
    }
    assert_true(world_now_ms(world) > began_ms + 18000);
    world_free(world);
}

static void a_crowd_of_stats_waits_for_fresh_sizes_and_lets_lines_pass(void **state)
{
    (void)state;
    world = script_begin(4);
    uint32_t partition = new_partition(0, "1,2,3", "");
    struct sim_client *writer = new_writer(1, partition);
    struct sim_client *other = script_open(world, 4, script_file(world, partition, "other"));
    assert_int_equal(script_size(world, 4, writer->file), 0);
    assert_int_equal(script_write_text(writer, "a\n"), 0);

    links_throttle(world->links, 1, RATE / 5);
    uint64_t began_ms = world_now_ms(world);
    for (uint32_t i = 0; i < 200 * CROWD; i++)
        sim_client_stat(sim_client_new(world, 4), other->file);
    struct sim_client *last = sim_client_new(world, 4);
    sim_client_stat(last, writer->file);
    world_run(world, 1000);
    assert_in_range(write_line(other), 0, 1000);
    assert_int_equal(script_sync(other), 0);
    assert_true(last->busy);
    assert_int_equal(script_wait(last), 0);
    assert_int_equal(last->size, 2);
    assert_true(world_now_ms(world) > began_ms + 6000);
    world_free(world);
}

static void a_stat_waits_for_a_new_epoch_whose_lines_cross_a_slow_link(void **state)
{
    (void)state;
    world = script_begin(4);
    uint32_t partition = new_partition(0, "1,2,3", "acks=1");
    struct sim_client *writer = new_writer(1, partition);
    assert_int_equal(script_size(world, 4, writer->file), 0);
    links_throttle(world->links, 1, RATE / 5);
    start_writing(writer, RATE);
    assert_int_equal(script_wait(writer), 0);

    struct command shorten = {
        .type = COMMAND_REASSIGN, .partition = partition, .replicas = {1, 2}, .replica_count = 2};
    assert_int_equal(script_submit(world, 2, &shorten), 0);
    world_run(world, 1000);
    uint64_t began_ms = world_now_ms(world);
    assert_true(script_size(world, 4, writer->file) >= RATE);
    assert_true(world_now_ms(world) > began_ms + 6000);
    world_free(world);
}

static void a_remote_writer_keeps_its_turn_through_slow_rotations(void **state)
{
    (void)state;
    world = script_begin(4);
    struct sim_client *near = new_writer(1, new_partition(0, "1,2,3", "rotate.bytes=20000"));
    struct sim_client *far = script_open(world, 4, near->file);
    links_throttle(world->links, 1, RATE / 5);
    start_writing(near, RATE / 5);
    world_run(world, 100);
    start_writing(far, RATE / 5);
    for (uint32_t rounds = 0; far->busy; rounds++) {
        assert_in_range(rounds, 0, 2);
        assert_int_equal(script_wait(near), 0);
        start_writing(near, RATE / 5);
    }
    assert_int_equal(far->rc, 0);
    world_free(world);
}

/* A reply can be stuck in a socket behind them. Here none comes at all. */
static void a_stat_waits_while_other_bytes_trickle_in_but_not_for_ever(void **state)
{
    (void)state;
    world = script_begin(4);
    struct sim_client *bulk = new_writer(1, new_partition(0, "1,4", "acks=1"));
    uint64_t file = new_writer(1, new_partition(1, "1,2,3", "delivery.timeout.ms=10s"))->file;
    assert_int_equal(script_size(world, 4, file), 0);
    struct message_rule rule = {.type = MESSAGE_STAT, .fate = FATE_SKIP};
    script_rules(world, &rule, 1);
    links_throttle(world->links, 1, RATE / 10);
    start_writing(bulk, 2 * RATE);

    uint64_t began_ms = world_now_ms(world);
    assert_int_equal(script_size(world, 4, file), 0);
    assert_in_range(world_now_ms(world) - began_ms, 9000, 11000);
    world_free(world);
}

static void a_busy_link_keeps_no_reader_waiting_for_an_isr_that_is_too_small(void **state)
{
    (void)state;
    world = script_begin(4);
    uint32_t partition = new_partition(0, "1,2,4", "acks=1 min.insync.replicas=3");
    struct sim_client *writer = new_writer(1, partition);
    struct sim_client *bulk = new_writer(1, new_partition(1, "1,2", "acks=1"));
    machine_crash(world->machines[4]);
    AWAIT(world, script_leadership(world, partition)->isr == script_nodes("1,2"));
    write_line(writer);
    assert_int_equal(script_elect(world, 3, partition, 2, false), 0);
    assert_int_equal(script_elect(world, 3, partition, 1, false), 0);

    links_throttle(world->links, 1, RATE / 10);
    start_writing(bulk, 3 * RATE);
    world_run(world, 2000);
    uint64_t began_ms = world_now_ms(world);
    assert_int_equal(script_size(world, 1, writer->file), 0);
    assert_in_range(world_now_ms(world) - began_ms, 0, 1000);
    world_free(world);
}

static enum fate keep_commands_from(void *context, const struct delivery *delivery)
{
    return delivery->message->type == MESSAGE_RAFT && delivery->to == *(node_id *)context
               ? FATE_SKIP
               : FATE_PASS;
}

static void a_message_ahead_of_the_metadata_holds_up_only_its_partition(void **state)
{
    (void)state;
    world = script_begin(5);
    node_id behind = 5;
    uint32_t changed = new_partition(0, "1,5", "");
    struct sim_client *parked = new_writer(1, changed);
    struct sim_client *other = new_writer(1, new_partition(1, "1,5", ""));
    write_line(parked);
    write_line(other);

    links_set_filter(world->links, keep_commands_from, &behind);
    script_file(world, changed, "new");
    start_writing(parked, LINE_BYTES);
    world_run(world, 100);
    assert_in_range(write_line(other), 0, 100);
    assert_true(parked->busy);
    links_set_filter(world->links, NULL, NULL);
    assert_int_equal(script_wait(parked), 0);
    world_free(world);
}

static void a_follower_that_is_behind_the_metadata_asks_the_leader_for_a_size(void **state)
{
    (void)state;
    world = script_begin(5);
    node_id behind = 5;
    uint32_t partition =
        new_partition(0, "1,5", "min.insync.replicas=1 replica.lag.time.max.ms=200");
    struct sim_client *writer = new_writer(1, partition);
    links_set_filter(world->links, keep_commands_from, &behind);
    script_file(world, partition, "new");
    assert_int_equal(script_write_text(writer, "a\n"), 0);

    struct sim_client *reader = sim_client_new(world, behind);
    sim_client_stat(reader, writer->file);
    links_set_filter(world->links, NULL, NULL);
    assert_int_equal(script_wait(reader), 0);
    assert_int_equal(reader->size, 2);
    world_free(world);
}

/* At first only node 2 has anything long to send, so it looks as much at fault as node 1. */
static void a_node_that_gets_heartbeats_but_no_data_is_fenced_until_it_does(void **state)
{
    (void)state;
    world = script_begin(3);
    uint32_t partition = new_partition(0, "1,2,3", "");
    struct sim_client *writer = new_writer(2, partition);
    write_line(writer);
    links_block(world->links, script_nodes("2,3"), script_nodes("1"));
    start_writing(writer, 3000);
    AWAIT(world, live() != world->everyone);
    assert_int_equal(live(), script_nodes("2,3"));
    assert_int_equal(script_wait(writer), 0);

    uint64_t index = world->oracle->metadata->index;
    world_run(world, 20000);
    assert_int_equal(world->oracle->metadata->index, index);
    script_rejoin(world, script_nodes("1"));
    AWAIT(world, live() == world->everyone && script_in_sync(world, partition));
    world_free(world);
}

static void of_two_nodes_with_a_blocked_lane_one_is_fenced(void **state)
{
    (void)state;
    world = script_begin(3);
    struct sim_client *writer = new_writer(3, new_partition(0, "2,1,3", ""));
    write_line(writer);
    links_block(world->links, script_nodes("2"), script_nodes("1"));
    start_writing(writer, 3000);
    assert_int_equal(script_wait(writer), 0);
    world_run(world, 20000);
    assert_int_equal(live(), script_nodes("1,3"));
    write_line(writer);
    world_free(world);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_saturated_link_shrinks_no_isr_and_lets_lines_pass),
        cmocka_unit_test(the_first_batch_of_an_epoch_crosses_a_link_once),
        cmocka_unit_test(a_follower_behind_a_slow_link_leaves_if_that_saves_a_write),
        cmocka_unit_test(an_election_waits_for_lines_of_acks_1_that_cross_a_slow_link),
        cmocka_unit_test(writes_that_queue_for_longer_than_their_timeout_succeed),
        cmocka_unit_test(a_write_behind_a_silent_isr_fails_in_time),
        cmocka_unit_test(reads_that_queue_for_longer_than_their_timeout_succeed),
        cmocka_unit_test(a_crowd_of_stats_waits_for_fresh_sizes_and_lets_lines_pass),
        cmocka_unit_test(a_stat_waits_for_a_new_epoch_whose_lines_cross_a_slow_link),
        cmocka_unit_test(a_remote_writer_keeps_its_turn_through_slow_rotations),
        cmocka_unit_test(a_stat_waits_while_other_bytes_trickle_in_but_not_for_ever),
        cmocka_unit_test(a_busy_link_keeps_no_reader_waiting_for_an_isr_that_is_too_small),
        cmocka_unit_test(a_message_ahead_of_the_metadata_holds_up_only_its_partition),
        cmocka_unit_test(a_follower_that_is_behind_the_metadata_asks_the_leader_for_a_size),
        cmocka_unit_test(a_node_that_gets_heartbeats_but_no_data_is_fenced_until_it_does),
        cmocka_unit_test(of_two_nodes_with_a_blocked_lane_one_is_fenced),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
