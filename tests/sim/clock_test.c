/* Scenarios of wrong clocks. A record has two bytes, so rotate.bytes=2 gives each a file. The
 * oracle fails any scenario in which a record or a command is dated late. */
#include "replication/metadata/rotation_chain.h"
#include "tests/sim/clocks.h"
#include "tests/sim/scenario.h"

static struct machine *machine(node_id id)
{
    return scenario.world->machines[id];
}

static size_t rotated_count(void)
{
    size_t count = 0;
    const struct meta_file *file =
        rotation_chain_oldest(scenario.world->oracle->metadata, scenario.file);
    for (; file->rotated; file = file->successor)
        count++;
    return count;
}

static void write_through(struct sim_client *writer)
{
    assert_int_equal(script_write_text(writer, "a\n"), 0);
    scenario_run(500);
}

static void end(void)
{
    scenario.file = rotation_chain_live(scenario.world->oracle->metadata, scenario.file)->id;
    scenario_end("");
}

static void play_wrong_leader(int64_t error_ms, bool restart)
{
    scenario_begin("ABC", "rotate.bytes=2 retention.ms=40s");
    struct sim_client *writer = scenario_open(MOUNT);
    write_through(writer);

    clocks_set(machine(A), error_ms);
    if (restart) {
        scenario_kill(A);
        scenario_restart(A);
        scenario_await_sync();
        scenario_elect(A);
    }
    write_through(writer);
    scenario_run(5000);
    scenario_elect(B);
    scenario_run(5000);
    assert_int_equal(rotated_count(), 2);

    scenario_elect(A);
    scenario_run(40000);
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
    NODESET_FOREACH(id, scenario.world->everyone)
        clocks_set(machine(id), error_ms);
    scenario_run(3000);
}

/* Such times are also what a single wrong clock left behind in release 1.0.0. */
static void stored_times_in_the_future_stall_neither_rotation_nor_retention(void **state)
{
    (void)state;
    scenario_begin("ABC", "rotate.ms=5s");
    struct sim_client *writer = scenario_open(MOUNT);
    scenario.world->misdated = true;
    set_every_clock(3650 * DAY_MS);
    write_through(writer);
    UNTIL(rotated_count() == 1);

    set_every_clock(0);
    write_through(writer);
    scenario_run(6000);
    assert_int_equal(rotated_count(), 2);

    /* The later file shows that the first is old, also to a leader that has only now seen it. */
    scenario_run(30000);
    scenario_elect(B);
    script_configure(scenario.world, scenario.partition, "retention.ms=20s");
    scenario_run(1000);
    assert_int_equal(rotated_count(), 0);
    end();
}

static void a_lone_file_from_the_future_is_kept_for_the_whole_time(void **state)
{
    (void)state;
    scenario_begin("ABC", "rotate.bytes=2 retention.ms=20s");
    scenario.world->misdated = true;
    set_every_clock(3650 * DAY_MS);
    write_through(scenario_open(MOUNT));
    set_every_clock(0);
    scenario_run(12000);
    assert_int_equal(rotated_count(), 1);
    scenario_run(12000);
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
