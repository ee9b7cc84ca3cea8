/* Scenarios of wrong clocks. A record has two bytes, so rotate.bytes=2 gives each a file. The
 * oracle fails any scenario in which a record or a command is dated late. */
#include "replication/metadata/rotation_chain.h"
#include "tests/sim/clocks.h"
#include "tests/sim/scene.h"

static struct machine *machine(node_id id)
{
    return scene.world->machines[id];
}

static size_t rotated_count(void)
{
    size_t count = 0;
    const struct meta_file *file = rotation_chain_oldest(scene.world->oracle->metadata, scene.file);
    for (; file->rotated; file = file->successor)
        count++;
    return count;
}

static void write_through(struct sim_client *writer)
{
    assert_int_equal(script_write_text(writer, "a\n"), 0);
    scene_run(500);
}

static void end(void)
{
    scene.file = rotation_chain_live(scene.world->oracle->metadata, scene.file)->id;
    scene_end("");
}

static void play_wrong_leader(int64_t error_ms, bool restart)
{
    scene_begin("ABC", "rotate.bytes=2 retention.ms=40s");
    struct sim_client *writer = scene_open(MOUNT);
    write_through(writer);

    clocks_set(machine(A), error_ms);
    if (restart) {
        scene_kill(A);
        scene_restart(A);
        scene_await_sync();
        scene_elect(A);
    }
    write_through(writer);
    scene_run(5000);
    scene_elect(B);
    scene_run(5000);
    assert_int_equal(rotated_count(), 2);

    scene_elect(A);
    scene_run(40000);
    assert_int_equal(rotated_count(), 0);
    end();
}

static void a_leader_whose_clock_is_wrong_expires_on_time(void **state)
{
    (void)state;
    for (int restart = 0; restart < 2; restart++) {
        play_wrong_leader(60 * DAY_MS, restart);
        play_wrong_leader(-60 * DAY_MS, restart);
    }
}

static void set_every_clock(int64_t error_ms)
{
    NODESET_FOREACH(id, scene.world->everyone)
        clocks_set(machine(id), error_ms);
    scene_run(3000);
}

/* Such times are also what a single wrong clock left behind in release 1.0.0. */
static void stored_times_in_the_future_stall_neither_rotation_nor_retention(void **state)
{
    (void)state;
    scene_begin("ABC", "rotate.ms=5s");
    struct sim_client *writer = scene_open(MOUNT);
    scene.world->misdated = true;
    set_every_clock(3650 * DAY_MS);
    write_through(writer);
    UNTIL(rotated_count() == 1);

    set_every_clock(0);
    write_through(writer);
    scene_run(6000);
    assert_int_equal(rotated_count(), 2);

    /* The later file shows that the first is old, also to a leader that has only now seen it. */
    scene_run(30000);
    scene_elect(B);
    script_configure(scene.world, scene.partition, "retention.ms=20s");
    scene_run(1000);
    assert_int_equal(rotated_count(), 0);
    end();
}

static void a_lone_file_from_the_future_is_kept_for_the_whole_time(void **state)
{
    (void)state;
    scene_begin("ABC", "rotate.bytes=2 retention.ms=20s");
    scene.world->misdated = true;
    set_every_clock(3650 * DAY_MS);
    write_through(scene_open(MOUNT));
    set_every_clock(0);
    scene_run(12000);
    assert_int_equal(rotated_count(), 1);
    scene_run(12000);
    assert_int_equal(rotated_count(), 0);
    end();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_leader_whose_clock_is_wrong_expires_on_time),
        cmocka_unit_test(stored_times_in_the_future_stall_neither_rotation_nor_retention),
        cmocka_unit_test(a_lone_file_from_the_future_is_kept_for_the_whole_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
