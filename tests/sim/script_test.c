/* The world obeys a script. */
#include <setjmp.h>
#include <stdarg.h>

#include "tests/sim/script.h"

#include <cmocka.h>

static void a_write_waits_for_a_held_acknowledgement(void **state)
{
    (void)state;
    struct world *world = script_begin(3);
    uint32_t orders = script_partition(world, "orders", "1,2,3", "");
    struct sim_client *writer = script_open(world, 1, script_file(world, orders, "f"));
    assert_int_equal(script_write(writer, 2), 0);

    struct message_rule hold = {.from = 3, .type = MESSAGE_ACK, .fate = FATE_HOLD};
    script_rules(world, &hold, 1);
    sim_client_write_lines(writer, 1, 10, false);
    AWAIT(world, script_state(world, 3, orders)->leo == 3);
    world_run(world, 100);
    assert_true(writer->busy);
    assert_int_equal(script_state(world, 1, orders)->hw, 2);

    script_rules(world, NULL, 0);
    assert_int_equal(script_wait(writer), 0);
    assert_int_equal(script_state(world, 1, orders)->hw, 3);
    world_free(world);
}

static void a_crashed_leader_is_replaced_and_catches_up(void **state)
{
    (void)state;
    struct world *world = script_begin(3);
    uint32_t orders = script_partition(world, "orders", "1,2,3", "");
    uint64_t file = script_file(world, orders, "f");
    struct sim_client *writer = script_open(world, 3, file);
    assert_int_equal(script_write_text(writer, "one\n"), 0);

    machine_crash(world->machines[1]);
    assert_int_equal(script_write_text(writer, "two\n"), 0);
    assert_int_equal(script_leadership(world, orders)->leader, 2);

    script_restart(world, 1);
    AWAIT(world, script_in_sync(world, orders));
    struct sim_client *reader = script_open(world, 1, file);
    assert_int_equal(script_read(reader), 0);
    assert_string_equal((char *)reader->bytes.data, "one\ntwo\n");
    world_free(world);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_write_waits_for_a_held_acknowledgement),
        cmocka_unit_test(a_crashed_leader_is_replaced_and_catches_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
