/* Scenarios: a mount's writes through a crash of its node. */
#include <unistd.h>

#include "tests/sim/scenario.h"

static struct machine *mount(void)
{
    return scenario.world->machines[MOUNT];
}

static void begin(const char *settings)
{
    scenario_begin("ABC", settings);
    script_stop(scenario.world, MOUNT);
    mount()->keeper.wanted = true;
    scenario_restart(MOUNT);
}

static void crash_and_restart(void)
{
    machine_crash(mount());
    scenario_restart(MOUNT);
}

static void a_write_that_the_leader_has_is_not_sent_as_a_new_one(void **state)
{
    (void)state;
    begin("");
    scenario_write(MOUNT, 2, 'a');
    scenario_fate(A, MOUNT, MESSAGE_PRODUCED, FATE_SKIP);
    struct sim_client *writer = scenario_write_to_leader(MOUNT, 1, 'x');
    crash_and_restart();
    scenario_run(100);
    assert_true(writer->busy);

    scenario_fate(A, MOUNT, MESSAGE_PRODUCED, FATE_PASS);
    crash_and_restart();
    assert_int_equal(script_wait(writer), 0);
    crash_and_restart();
    assert_int_equal(script_write_text(writer, "y\n"), 0);
    scenario_end("2a 1x 1y");
}

static void half_a_line_and_a_queue_outlive_crashes(void **state)
{
    (void)state;
    begin("acks=close");
    struct sim_client *closed = scenario_open(MOUNT);
    struct sim_client *writer = scenario_open(MOUNT);
    assert_int_equal(script_write_text(closed, "a\n"), 0);
    sim_client_close(closed);
    assert_int_equal(script_write_text(writer, "b\nc"), 0);
    crash_and_restart();
    crash_and_restart();
    assert_int_equal(script_write_text(writer, "\n"), 0);
    assert_int_equal(script_sync(writer), 0);
    scenario_end("1a 1b 1c");
}

/* The mount holds no replica, so each open() needs the leader. */
static void a_size_waits_for_links_that_are_slow_to_come_back(void **state)
{
    (void)state;
    begin("");
    scenario_write(MOUNT, 2, 'a');
    machine_crash(mount());
    script_isolate(scenario.world, nodeset_of(MOUNT));
    machine_start(mount());
    scenario_run(1500);
    struct sim_client *reader = scenario_open(MOUNT);
    sim_client_stat(reader, scenario.file);
    scenario_run(7000);
    script_rejoin(scenario.world, nodeset_of(MOUNT));
    assert_int_equal(script_wait(reader), 0);
    scenario_end("2a");
}

static void a_write_that_was_refused_is_never_sent(void **state)
{
    (void)state;
    begin("delivery.timeout.ms=1s");
    struct sim_client *writer = scenario_open(MOUNT);
    script_isolate(scenario.world, nodeset_of(MOUNT));
    scenario_run(20000);
    assert_int_equal(script_write_text(writer, "x\n"), -EROFS);
    machine_crash(mount());
    script_rejoin(scenario.world, nodeset_of(MOUNT));
    scenario_restart(MOUNT);
    scenario_run(1000);
    assert_int_equal(script_write_text(writer, "y\n"), 0);
    scenario_end("1y");
}

static void an_unreported_error_outlives_a_crash(void **state)
{
    (void)state;
    begin("");
    struct sim_client *writer = scenario_open(MOUNT);
    assert_int_equal(script_write_text(writer, "a\n"), 0);
    handle_repeat_error(writer->handle, -ETIMEDOUT);
    scenario_run(100);
    crash_and_restart();
    assert_int_equal(script_write_text(writer, "x\n"), -ETIMEDOUT);
    crash_and_restart();
    assert_int_equal(script_write_text(writer, "b\n"), 0);
    scenario_end("1a 1b");
}

/* Bytes all over a ledger with one batch that the leader has and one that it lacks. */
static void damage_to_the_ledger_doubles_nothing(void **state)
{
    (void)state;
    for (off_t back = 1; back < 700; back += 41) {
        begin("acks=close");
        struct sim_client *writer = scenario_open(MOUNT);
        scenario_fate(A, MOUNT, MESSAGE_PRODUCED, FATE_SKIP);
        assert_int_equal(script_write_text(writer, "a\n"), 0);
        UNTIL(scenario_log(A)->hw == 1);
        assert_int_equal(script_write_text(writer, "b\n"), 0);
        machine_crash(mount());

        uint64_t end;
        uint8_t byte;
        assert_int_equal(pread(mount()->keeper.fd, &end, sizeof end, 8), sizeof end);
        off_t place = MAX((off_t)end - back, (off_t)end / (64 * KIB) * 64 * KIB);
        assert_int_equal(pread(mount()->keeper.fd, &byte, 1, place), 1);
        assert_int_equal(pwrite(mount()->keeper.fd, &(uint8_t){byte ^ 1}, 1, place), 1);
        scenario_fate(A, MOUNT, MESSAGE_PRODUCED, FATE_PASS);
        scenario_restart(MOUNT);

        assert_int_equal(script_write_text(writer, "x\n"), -EIO);
        assert_int_equal(script_write_text(writer, "c\n"), 0);
        assert_int_equal(script_sync(writer), 0);
        scenario_end("1a 1c");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_write_that_the_leader_has_is_not_sent_as_a_new_one),
        cmocka_unit_test(half_a_line_and_a_queue_outlive_crashes),
        cmocka_unit_test(a_size_waits_for_links_that_are_slow_to_come_back),
        cmocka_unit_test(a_write_that_was_refused_is_never_sent),
        cmocka_unit_test(an_unreported_error_outlives_a_crash),
        cmocka_unit_test(damage_to_the_ledger_doubles_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
