/* Many files that fall due together, and calls that must not wait for others. */
#include <setjmp.h>
#include <stdarg.h>

#include "replication/node/node.h"
#include "tests/sim/crowd.h"
#include "tests/sim/script.h"
#include "tests/sim/stream_client.h"

#include <cmocka.h>

enum { FILE_COUNT = 3 * COMMAND_SLOTS, SYNC_US = 20000, WRITE_MS_MAX = 1000 };

static uint32_t rotated_count(const struct world *world, uint32_t partition)
{
    uint32_t count = 0;
    const struct meta_file *file = metadata_partition(world->oracle->metadata, partition)->rotated;
    for (; file; file = file->newer)
        count++;
    return count;
}

/* Makes files with a line each, and then makes the disks slow. Returns the first. */
static uint64_t fill_and_slow_down(struct world *world, uint32_t partition, uint32_t count)
{
    uint64_t first = crowd_files(world, partition, "f", count);
    crowd_write(world, first);
    NODESET_FOREACH(id, world->everyone)
        world->machines[id]->sync_time.sync_us = SYNC_US;
    return first;
}

static void write_in_time(struct sim_client *writer)
{
    assert_int_equal(script_write(writer, 1), 0);
    assert_in_range(world_now_ms(writer->machine->world) - writer->began_ms, 0, WRITE_MS_MAX);
}

static void the_end_of_a_period_holds_no_write_for_long(void **state)
{
    (void)state;
    struct world *world = script_begin(3);
    uint32_t partition = script_partition(world, "p", "1,2,3", "rotate.ms=1m");
    uint64_t first = fill_and_slow_down(world, partition, FILE_COUNT);
    assert_int_equal(rotated_count(world, partition), 0);
    AWAIT(world, metadata_partition(world->oracle->metadata, partition)->rotated);

    /* These files would be the last to be rotated, if no writer waited for them. */
    uint64_t file = first;
    for (; rotated_count(world, partition) < FILE_COUNT; file++)
        write_in_time(script_open(world, 2, file));
    assert_in_range(file - first, 1, FILE_COUNT / 100);

    struct sim_client *writer = script_open(world, 3, file);
    uint64_t began_ms = world_now_ms(world);
    script_configure(world, partition, "retention.ms=1ms");
    while (rotated_count(world, partition) > 0)
        write_in_time(writer);
    assert_in_range(world_now_ms(world) - began_ms, 0, FILE_COUNT * SYNC_US / US_PER_MS / 20);
    world_free(world);
}

static void a_long_write_does_not_wait_for_a_sync_of_each_file(void **state)
{
    (void)state;
    struct world *world =
        script_begin_with((struct world_options){.seed = 1, .ring_bytes = 16 * MIB});
    uint32_t partition = script_partition(world, "p", "1,2,3", "");
    uint64_t first = fill_and_slow_down(world, partition, COMMAND_SLOTS);

    /* It is too long for the ring, so the files are synced. */
    struct sim_client *writer = script_open(world, 1, first);
    sim_client_write_lines(writer, 50, 10000, false);
    assert_int_equal(script_wait(writer), 0);
    assert_in_range(world_now_ms(world) - writer->began_ms, 0, WRITE_MS_MAX);
    world_free(world);
}

static void a_parked_follower_wakes_for_a_later_file_of_its_chain(void **state)
{
    (void)state;
    struct world *world = script_begin(3);
    uint32_t partition = script_partition(world, "p", "1,2,3", "rotate.bytes=1");
    uint64_t file = script_file(world, partition, "f");
    struct sim_client *writer = script_open(world, 1, file);
    struct stream_client follower = {0};
    stream_client_open(&follower, world->machines[2], partition, file, "start", true);
    AWAIT(world, !follower.busy);
    for (int i = 0; i < 3; i++) {
        stream_client_read(&follower, KIB, true);
        world_run(world, 500);
        assert_int_equal(script_write_text(writer, "a\n"), 0);
        AWAIT(world, !follower.busy);
    }
    assert_string_equal((const char *)follower.text.data, "a\na\na\n");
    stream_client_close(&follower);
    world_free(world);
}

static void retention_takes_no_file_before_an_older_one(void **state)
{
    (void)state;
    struct world *world = script_begin(3);
    uint32_t partition = script_partition(world, "p", "1,2,3", "rotate.bytes=1 retention.ms=1d");
    assert_int_equal(script_write(script_open(world, 1, script_file(world, partition, "f")), 2), 0);
    AWAIT(world, rotated_count(world, partition) == 2);

    /* As if the command for the older file had been lost on its way. */
    struct command command = {
        .type = COMMAND_EXPIRE_FILE,
        .partition = partition,
        .partition_epoch = script_leadership(world, partition)->partition_epoch,
        .file = metadata_partition(world->oracle->metadata, partition)->rotated->newer->id,
    };
    struct call call = {0};
    proposals_submit(&world->machines[1]->node->runtime, &command, call_begin(&call, NULL));
    AWAIT(world, !call.pending);
    assert_int_equal(rotated_count(world, partition), 2);
    world_free(world);
}

static uint64_t lookup_ms(struct world *world, node_id id)
{
    struct sim_client *client = sim_client_new(world, id);
    sim_client_await_names(client);
    assert_int_equal(script_wait(client), 0);
    return world_now_ms(world) - client->began_ms;
}

/* Returns once the node has heard that its peers have applied the command. */
static void get_ahead_of(struct world *world, node_id id, struct command command)
{
    const struct runtime *behind = &world->machines[id]->node->runtime;
    struct call call = {0};
    proposals_submit(&world->machines[behind->controller]->node->runtime, &command,
                     call_begin(&call, NULL));
    AWAIT(world, !call.pending && behind->highest_index == world->oracle->metadata->index);
}

static void a_lookup_waits_for_new_names_but_not_for_cursors_or_locks(void **state)
{
    (void)state;
    struct world *world = script_begin(3);
    uint32_t partition = script_partition(world, "p", "1,2,3", "");
    uint64_t file = script_file(world, partition, "f");
    node_id slow = client_controller(node_client(world->machines[1]->node)) == 3 ? 2 : 3;
    machine_hang_quorum(world->machines[slow], true);

    get_ahead_of(
        world, slow,
        (struct command){.type = COMMAND_MOVE_CURSOR, .partition = partition, .name = "c"});
    get_ahead_of(world, slow, (struct command){.type = COMMAND_LOCK, .file = file});
    assert_int_equal(lookup_ms(world, slow), 0);

    get_ahead_of(
        world, slow,
        (struct command){.type = COMMAND_CREATE_FILE, .partition = partition, .name = "g"});
    assert_true(lookup_ms(world, slow) > 100);
    world_free(world);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_end_of_a_period_holds_no_write_for_long),
        cmocka_unit_test(a_long_write_does_not_wait_for_a_sync_of_each_file),
        cmocka_unit_test(a_parked_follower_wakes_for_a_later_file_of_its_chain),
        cmocka_unit_test(retention_takes_no_file_before_an_older_one),
        cmocka_unit_test(a_lookup_waits_for_new_names_but_not_for_cursors_or_locks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
