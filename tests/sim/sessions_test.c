/* What a client's session leaves behind, when it ends by its own wish and when it falls silent. */
#include <setjmp.h>
#include <stdarg.h>

#include "replication/metadata/client_table.h"
#include "tests/sim/fleet.h"
#include "tests/sim/script.h"
#include "tests/sim/turnover.h"

#include <cmocka.h>

static void mounts_that_end_leave_no_metadata_and_no_producer(void **state)
{
    (void)state;
    struct turnover gained = turnover_run(100);
    assert_int_equal(gained.metadata_bytes, 0);
    assert_int_equal(gained.producers, 0);
}

static void a_batch_that_outlives_a_silent_session_is_stored_once(void **state)
{
    (void)state;
    struct world *world = script_begin(3);
    world->oracle->free_text = true;
    uint32_t partition = script_partition(world, "logs", "1,2,3", "delivery.timeout.ms=100s");
    uint64_t file = script_file(world, partition, "f");
    struct fleet_host *host = fleet_mount(world, fleet_add_client(world, "web", "*:append"));

    struct handle *handle;
    struct call call = {0};
    assert_int_equal(handle_open(fleet_enter(host), file, &handle), 0);
    handle_write(handle, 0, 0, (struct slice){(const uint8_t *)"once\n", 5},
                 call_begin(&call, NULL));
    AWAIT(world, script_state(world, 1, partition)->leo == 1);
    fleet_cut(host, world->everyone, true);
    AWAIT(world, !world->oracle->metadata->sessions);
    assert_true(call.pending);

    fleet_cut(host, world->everyone, false);
    AWAIT(world, !call.pending);
    assert_non_null(world->oracle->metadata->sessions);
    assert_int_equal(script_state(world, 1, partition)->leo, 1);
    fleet_free(host);
    world_free(world);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(mounts_that_end_leave_no_metadata_and_no_producer),
        cmocka_unit_test(a_batch_that_outlives_a_silent_session_is_stored_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
