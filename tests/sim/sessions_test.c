/* What a client's session leaves behind when it ends or falls silent, and who gets none. */
#include <setjmp.h>
#include <stdarg.h>

#include "replication/metadata/client_table.h"
#include "replication/node/node.h"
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
    struct machine *host = fleet_mount(world, fleet_add_client(world, "web", "*:append"));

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

static void note_refusal(struct client_wire *wire, struct slice frame)
{
    struct message message;
    assert_int_equal(message_decode(frame, &message), 0);
    if (message.type == MESSAGE_POLLED && message.poll.refusal)
        *(enum refusal *)wire->context = message.poll.refusal;
}

/* What node 1 says to one more mount. */
static enum refusal refusal_of_mount(struct world *world, client_id client)
{
    enum refusal refusal = REFUSAL_NONE;
    struct client_wire wire = {
        .world = world, .client = client, .node = 1, .on_frame = note_refusal, .context = &refusal};
    struct buffer command = {0};
    command_encode(&(struct command){.type = COMMAND_REGISTER, .client = client, .incarnation = 1},
                   &command);
    assert_true(client_wire_connect(&wire));
    client_wire_send_message(&wire, &(struct message){.type = MESSAGE_POLL, .poll.mount_id = 1});
    client_wire_send_message(
        &wire, &(struct message){.type = MESSAGE_PROPOSE, .payload = buffer_slice(&command)});
    AWAIT(world, refusal);
    client_wire_close(&wire);
    buffer_free(&command);
    return refusal;
}

static void a_mount_beyond_a_limit_is_told_which(void **state)
{
    (void)state;
    struct world *world = script_begin(1);
    client_id web = fleet_add_client(world, "web", "*:append");
    struct node *node = world->machines[1]->node;
    client_table_find(node->runtime.metadata, web)->session_count = CLIENT_SESSIONS_MAX;
    assert_int_equal(refusal_of_mount(world, web), REFUSAL_SESSION_LIMIT);
    node->gateway.link_limit.total = 0;
    assert_int_equal(refusal_of_mount(world, web), REFUSAL_LINK_LIMIT);
    world_free(world);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(mounts_that_end_leave_no_metadata_and_no_producer),
        cmocka_unit_test(a_batch_that_outlives_a_silent_session_is_stored_once),
        cmocka_unit_test(a_mount_beyond_a_limit_is_told_which),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
