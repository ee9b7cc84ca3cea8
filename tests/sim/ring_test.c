/* Scenarios: acknowledged records that a power cut leaves only in the write-ahead ring. */
#include <string.h>

#include "tests/sim/scenario.h"

#define RING_PATH DATA_DIRECTORY "/ring"

static void begin_strict(void)
{
    scenario_begin("ABC", "flush.ms=0");
    scenario_write(A, 1, 'a');
    UNTIL(scenario_log(A)->checkpointed && scenario_log(B)->checkpointed &&
          scenario_log(C)->checkpointed);
}

static void cut_all_power(void)
{
    for (node_id id = A; id <= C; id++)
        scenario_cut_power(id);
}

static void commits_survive_in_the_ring_alone(void **state)
{
    (void)state;
    begin_strict();
    scenario_write(A, 3, 'b');
    cut_all_power();
    assert_string_equal(scenario_stored(B), "1a");

    scenario_restart(B);
    assert_string_equal(scenario_stored(B), "1a 3b");
    assert_false(scenario_log(B)->suspect);
    scenario_end("1a 3b");
}

static void commits_survive_after_the_ring_has_wrapped(void **state)
{
    (void)state;
    begin_strict();
    scenario_write(A, 200, 'b');
    cut_all_power();
    scenario_end("1a 200b");
}

/* The first start has replayed the records, and emptied the ring. */
static void commits_survive_a_second_power_cut(void **state)
{
    (void)state;
    begin_strict();
    scenario_write(A, 3, 'b');
    cut_all_power();
    assert_int_equal(machine_start(scenario.world->machines[B]), 0);
    scenario_cut_power(B);
    assert_string_equal(scenario_stored(B), "1a 3b");
    scenario_end("1a 3b");
}

static void expect_that_b_does_not_lead(void)
{
    assert_int_equal(machine_start(scenario.world->machines[B]), 0);
    assert_true(scenario_log(B)->suspect);
    assert_int_equal(scenario_log(B)->leo, 1);
    scenario_run(5000);
    assert_int_not_equal(scenario_leadership()->leader, B);
    assert_false(nodeset_has(scenario_leadership()->isr | scenario_leadership()->elr, B));
    scenario_end("1a 3b");
}

static void a_damaged_ring_makes_its_replicas_suspect(void **state)
{
    (void)state;
    begin_strict();
    scenario_write(A, 3, 'b');
    cut_all_power();

    /* A payload follows its length. */
    struct slice ring = sim_disk_peek(scenario.world->machines[B]->disk, RING_PATH);
    const uint8_t *first = memmem(ring.data, ring.size, "\2\0\0\0b\n", 6);
    assert_non_null(first);
    assert_true(machine_flip(scenario.world->machines[B], RING_PATH, (size_t)(first - ring.data)));
    expect_that_b_does_not_lead();
}

static void a_missing_ring_makes_its_replicas_suspect(void **state)
{
    (void)state;
    begin_strict();
    scenario_write(A, 3, 'b');
    cut_all_power();

    struct disk *disk = &scenario.world->machines[B]->disk->disk;
    assert_int_equal(disk->remove(disk, RING_PATH), 0);
    oracle_damage(scenario.world->oracle, B, "orders", strlen("orders"));
    expect_that_b_does_not_lead();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(commits_survive_in_the_ring_alone),
        cmocka_unit_test(commits_survive_after_the_ring_has_wrapped),
        cmocka_unit_test(commits_survive_a_second_power_cut),
        cmocka_unit_test(a_damaged_ring_makes_its_replicas_suspect),
        cmocka_unit_test(a_missing_ring_makes_its_replicas_suspect),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
