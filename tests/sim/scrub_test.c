/* The scrub that each node runs by itself. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "replication/base/storage_envelope.h"
#include "replication/client/cluster_status.h"
#include "replication/log/disk_file.h"
#include "replication/node/node.h"
#include "tests/sim/script.h"

enum { PERIOD_MS = 8000, FILE_KIB = 900 };

static struct world *world;
static uint32_t last_partition;
static uint64_t last_file;

static struct scrub_figures figures(node_id id)
{
    return client_figures(node_client(world->machines[id]->node)).scrub;
}

/* Two partitions of one file each. The next pass has just begun when it returns. */
static void begin(const char *replicas)
{
    world = script_begin_with(
        (struct world_options){.seed = 1, .node_count = 3, .scrub_ms = PERIOD_MS});
    for (const char *const *name = (const char *const[]){"a", "b", NULL}; *name; name++) {
        last_partition = script_partition(world, *name, replicas, "");
        last_file = script_file(world, last_partition, "f");
        struct sim_client *writer = script_open(world, 1, last_file);
        sim_client_write_lines(writer, FILE_KIB, KIB, false);
        assert_int_equal(script_wait(writer), 0);
        sim_client_close(writer);
    }
    AWAIT(world, figures(3).left_bytes > 0);
}

static int end(void **state)
{
    (void)state;
    world_free(world);
    return 0;
}

static void damage_at(node_id id, uint64_t position)
{
    char *directory = log_dir_path(DATA_DIRECTORY "/partitions", "b", last_partition);
    char *path = disk_file_path(directory, disk_file_of(DISK_FILE_DATA, last_file));
    assert_true(machine_flip(world->machines[id], path, position));
    free(path);
    free(directory);
}

/* In what a pass reads last. */
static void damage(node_id id)
{
    damage_at(id, log_file_state(script_log(world, id, last_partition), last_file).size - 1);
}

static void a_pass_is_spread_out_and_comes_once_a_period(void **state)
{
    (void)state;
    begin("1,2,3");
    uint64_t size = figures(3).left_bytes;
    world_run(world, PERIOD_MS / 4);
    assert_in_range(figures(3).total_bytes, size / 3, 2 * size / 3);
    world_run(world, PERIOD_MS / 2);
    assert_int_equal(figures(3).left_bytes, 0);
    uint64_t one_pass = figures(3).total_bytes;
    assert_in_range(one_pass, size - size / 100, size);
    world_run(world, UINT64_C(2) * PERIOD_MS);
    assert_int_equal(figures(3).total_bytes, 3 * one_pass);
}

static void a_long_run_of_damage_is_mended_without_rests(void **state)
{
    (void)state;
    begin("1,2,3");
    for (uint64_t kib = 0; kib < FILE_KIB / 2; kib += 32)
        damage_at(3, kib * KIB);
    AWAIT(world, figures(3).mended_count > 0);
    world_run(world, PERIOD_MS / 40);
    uint64_t soon = figures(3).mended_count;
    world_run(world, PERIOD_MS);
    assert_int_equal(figures(3).mended_count, soon);
}

static void a_node_that_keeps_crashing_still_gets_through(void **state)
{
    (void)state;
    begin("1,2,3");
    damage(3);
    uint64_t deadline_ms = world_now_ms(world) + PERIOD_MS;
    while (figures(3).mended_count == 0) {
        assert_true(world_now_ms(world) < deadline_ms);
        machine_crash(world->machines[3]);
        script_restart(world, 3);
        world_run(world, 300);
    }
    AWAIT(world, script_in_sync(world, last_partition));
}

static void a_restart_between_passes_begins_none(void **state)
{
    (void)state;
    begin("1,2,3");
    AWAIT(world, figures(3).left_bytes == 0);
    script_stop(world, 3);
    script_restart(world, 3);
    world_run(world, 1000);
    assert_int_equal(figures(3).total_bytes, 0);
}

static void a_damaged_bookmark_begins_a_pass(void **state)
{
    (void)state;
    begin("1,2,3");
    AWAIT(world, figures(3).left_bytes == 0);
    script_stop(world, 3);
    assert_true(sim_disk_flip(world->machines[3]->disk, DATA_DIRECTORY "/scrub", 12));
    script_restart(world, 3);
    world_run(world, 1000);
    assert_true(figures(3).total_bytes > 0);
}

/* A date in the future, a place beyond the end of a file, and so on. */
static void no_bookmark_keeps_damage_from_being_found(void **state)
{
    (void)state;
    begin("1,2,3");
    static const uint64_t values[] = {0, 1, 2, 500, INT64_MAX, UINT64_C(1) << 63, UINT64_MAX};
    struct disk *disk = &world->machines[3]->disk->disk;
    for (int i = 0; i < 20; i++) {
        script_stop(world, 3);
        struct buffer envelope = {0};
        struct codec codec = storage_envelope_begin(&envelope);
        for (int field = 0; field < 6; field++) {
            uint64_t value = values[random_below(&world->random, COUNT_OF(values))];
            if (field == 2)
                codec_u32(&codec, &(uint32_t){(uint32_t)value});
            else
                codec_u64(&codec, &value);
        }
        storage_envelope_finish(&envelope);
        assert_int_equal(disk_replace(disk, DATA_DIRECTORY, "scrub", buffer_slice(&envelope)), 0);
        buffer_free(&envelope);
        script_restart(world, 3);
        damage(3);
        world_run(world, UINT64_C(2) * PERIOD_MS);
        assert_int_equal(figures(3).mended_count, 1);
    }
}

static void damage_without_a_good_copy_is_counted_and_passed(void **state)
{
    (void)state;
    begin("3");
    uint64_t finished_ms = figures(3).finished_ms;
    damage(3);
    AWAIT(world, figures(3).finished_ms != finished_ms);
    assert_int_equal(figures(3).unmended_count, 1);
    assert_int_equal(figures(3).mended_count, 0);
}

static bool knows_of_damage(node_id id)
{
    return world->machines[id]->node->replicas.repair_task_count > 0;
}

static void a_restart_forgets_no_damage_that_is_not_mended(void **state)
{
    (void)state;
    begin("3");
    damage(3);
    AWAIT(world, figures(3).unmended_count == 1);
    for (int i = 0; i < 2; i++) {
        script_stop(world, 3);
        script_restart(world, 3);
        world_run(world, 500);
        assert_int_equal(figures(3).total_bytes, 0);
        assert_true(knows_of_damage(3));
    }
}

#define TEST(name) cmocka_unit_test_teardown(name, end)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_pass_is_spread_out_and_comes_once_a_period),
        TEST(a_long_run_of_damage_is_mended_without_rests),
        TEST(a_node_that_keeps_crashing_still_gets_through),
        TEST(a_restart_between_passes_begins_none),
        TEST(a_damaged_bookmark_begins_a_pass),
        TEST(no_bookmark_keeps_damage_from_being_found),
        TEST(damage_without_a_good_copy_is_counted_and_passed),
        TEST(a_restart_forgets_no_damage_that_is_not_mended),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
