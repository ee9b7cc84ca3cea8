/* A client that sends every message and command without the right, under others' names, and
 * malformed. intruder.c checks that it learns and changes nothing. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include "replication/log/state.h"
#include "replication/metadata/client_table.h"
#include "replication/metadata/cursor_table.h"
#include "replication/node/node.h"
#include "replication/wire/fetch_result.h"
#include "tests/sim/intruder.h"
#include "tests/sim/script.h"

#include <cmocka.h>

static struct intruder *intruder;
static struct world *world;

static int set_up(void **state)
{
    (void)state;
    intruder = intruder_new(3);
    world = intruder->world;
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    intruder_free(intruder);
    return 0;
}

static struct slice text(const char *string)
{
    return (struct slice){(const uint8_t *)string, strlen(string)};
}

/* As good a message of that type as it can make. `fetch` gets the payload of a stream's request. */
static struct message forge(enum message_type type, size_t place, uint64_t file,
                            struct buffer *fetch)
{
    struct message message = {.type = type, .partition = intruder->partitions[place]};
    message.epoch = script_leadership(world, message.partition)->leader_epoch;
    if (type == MESSAGE_PRODUCE) {
        uint64_t sequence = ++intruder->serial;
        message.produce = (struct produce_message){.incarnation = 1,
                                                   .producer = 5,
                                                   .sequence = sequence,
                                                   .floor = sequence,
                                                   .chain = file,
                                                   .await_commit = true};
    } else if (type >= MESSAGE_STAT && type <= MESSAGE_WATCH && type != MESSAGE_REPLY) {
        message.request =
            (struct request_message){.id = ++intruder->serial, .file = file, .size = 100};
    }
    if (type == MESSAGE_CONSUMER_FETCH) {
        fetch_request_encode(
            &(struct fetch_request){.kind = FETCH_READ, .filter.id = file, .from.epoch = NO_EPOCH},
            fetch);
        message.payload = buffer_slice(fetch);
    } else if (type == MESSAGE_PRODUCE || type == MESSAGE_RAFT || type == MESSAGE_PROPOSE ||
               type == MESSAGE_PIECE || type == MESSAGE_VIEW || type == MESSAGE_LEASES) {
        message.payload = text("forged\n");
    }
    return message;
}

static void send_forged(enum message_type type, size_t place, uint64_t file)
{
    struct buffer fetch = {0};
    struct message message = forge(type, place, file, &fetch);
    intruder_connect(intruder);
    intruder->error = ERROR_CODE_COUNT;
    client_wire_send_message(&intruder->wire, &message);
    buffer_free(&fetch);
    intruder_check(intruder);
}

static enum error_code answer_to(enum message_type type, size_t place, size_t file_place)
{
    send_forged(type, place, intruder->files[file_place]);
    return intruder->error;
}

static void each_request_needs_its_right(void **state)
{
    (void)state;
    assert_int_equal(answer_to(MESSAGE_PRODUCE, PLACE_DROP, PLACE_DROP), ERROR_NONE);
    assert_int_equal(answer_to(MESSAGE_PRODUCE, PLACE_NEWS, PLACE_NEWS), ERROR_DENIED);
    assert_int_equal(answer_to(MESSAGE_PRODUCE, PLACE_DROP, PLACE_PAYROLL), ERROR_NO_FILE);
    assert_int_equal(answer_to(MESSAGE_READ, PLACE_NEWS, PLACE_NEWS), ERROR_NONE);
    assert_int_equal(answer_to(MESSAGE_READ, PLACE_DROP, PLACE_DROP), ERROR_DENIED);
    assert_int_equal(answer_to(MESSAGE_CONSUMER_FETCH, PLACE_NEWS, PLACE_NEWS), ERROR_NONE);
    assert_int_equal(answer_to(MESSAGE_CONSUMER_FETCH, PLACE_DROP, PLACE_DROP), ERROR_DENIED);
    assert_int_equal(answer_to(MESSAGE_DESCRIBE, PLACE_NEWS, PLACE_NEWS), ERROR_NONE);
    assert_int_equal(answer_to(MESSAGE_DESCRIBE, PLACE_DROP, PLACE_DROP), ERROR_DENIED);
    assert_int_equal(answer_to(MESSAGE_STAT, PLACE_NEWS, PLACE_PAYROLL), ERROR_NO_FILE);
    assert_int_equal(answer_to(MESSAGE_STAT, PLACE_PAYROLL, PLACE_PAYROLL), ERROR_RETRY);
}

static void no_message_on_any_file_gets_it_anything(void **state)
{
    (void)state;
    for (enum message_type type = 0; type < MESSAGE_TYPE_COUNT; type++) {
        for (size_t i = 0; i < (size_t)PLACE_COUNT * PLACE_COUNT; i++)
            send_forged(type, i / PLACE_COUNT, intruder->files[i % PLACE_COUNT]);
    }
    send_forged(MESSAGE_FETCH, PLACE_NEWS, 0);
    assert_int_equal(intruder->wire.peer, 0);
    assert_int_equal(intruder->heard[MESSAGE_APPEND] + intruder->heard[MESSAGE_HEARTBEAT], 0);
}

static struct command forge_command(enum command_type type, size_t place, const char *name)
{
    const struct leadership *leadership = script_leadership(world, intruder->partitions[place]);
    struct command command = {
        .type = type,
        .origin = 1,
        .partition = intruder->partitions[place],
        .partition_epoch = leadership->partition_epoch,
        .file = intruder->files[place],
        .new_name = "g",
        .changed = ATTRIBUTE_MODE,
        .patch = {.given = 1U << SETTING_ACKS, .value[SETTING_ACKS] = ACKS_LEADER},
        .node = 2,
        .node_incarnation = 1,
        .state = NODE_FENCED,
        .isr = nodeset_of(1),
        .offset = 1,
        .lock_mode = LOCK_EXCLUSIVE,
        .target = intruder->victim_id,
    };
    snprintf(command.name, sizeof command.name, "%s", name);
    if (type == COMMAND_ADD_CLIENT || type == COMMAND_SET_CLIENT)
        command.rules = text("*:manage");
    return command;
}

static void propose(struct command command)
{
    intruder_connect(intruder);
    intruder_propose(intruder, command);
    intruder_check(intruder);
}

static void no_command_changes_what_it_may_not(void **state)
{
    (void)state;
    static const char *const names[] = {"f", "bookmark", "victim", "news"};
    for (enum command_type type = 0; type < COMMAND_TYPE_COUNT; type++) {
        for (size_t i = 0; i < PLACE_COUNT * COUNT_OF(names); i++) {
            /* What it makes under a name, it would be told of. */
            if (type != COMMAND_CREATE_FILE && type != COMMAND_CREATE_CURSOR)
                propose(forge_command(type, i % PLACE_COUNT, names[i / PLACE_COUNT]));
        }
    }
    for (size_t place = 0; place < PLACE_COUNT; place++) {
        propose(forge_command(COMMAND_CREATE_FILE, place, "new"));
        propose(forge_command(COMMAND_CREATE_CURSOR, place, "new"));
    }
    assert_int_equal(HASH_CNT(by_id, world->oracle->metadata->files), PLACE_COUNT + 1);
    assert_int_equal(HASH_CNT(by_id, world->oracle->metadata->cursors), 3);
}

static void it_cannot_speak_for_another_session(void **state)
{
    (void)state;
    uint64_t mount_id = client_mount_id(node_client(intruder->victim->node));
    const struct meta_session *session =
        client_table_session(world->oracle->metadata, intruder->victim_id, mount_id);
    intruder->serial += session->outcomes[0].serial;
    struct command command = {
        .client = intruder->victim_id,
        .target = intruder->victim_id,
        .mount_id = mount_id,
        .incarnation = session->incarnation,
        .session_token = session->fencing_token,
        .file = intruder->files[PLACE_DROP],
    };
    command.type = COMMAND_LOCK;
    propose(command);
    command.type = COMMAND_END_SESSION;
    propose(command);
    propose((struct command){
        .type = COMMAND_LOCK, .file = intruder->victim_cursor, .lock_mode = LOCK_EXCLUSIVE});
}

static void the_victims_producer_id_gets_none_of_its_lines_dropped(void **state)
{
    (void)state;
    struct message message = forge(MESSAGE_PRODUCE, PLACE_DROP, intruder->files[PLACE_DROP], NULL);
    message.produce.producer = client_mount_id(node_client(intruder->victim->node));
    message.produce.sequence = message.produce.floor = SEQUENCE_MAX - 1;
    client_wire_send_message(&intruder->wire, &message);
    intruder_check(intruder);

    struct handle *handle;
    struct call call = {0};
    assert_int_equal(
        handle_open(fleet_enter(intruder->victim), intruder->files[PLACE_DROP], &handle), 0);
    handle_write(handle, 0, 0, text("honest\n"), call_begin(&call, NULL));
    AWAIT(world, !call.pending);
    struct sim_client *reader = script_open(world, 1, intruder->files[PLACE_DROP]);
    assert_int_equal(script_read(reader), 0);
    assert_string_equal(reader->bytes.data, "confidential\nforged\nhonest\n");
}

static void every_cut_and_flipped_byte_is_survived(void **state)
{
    (void)state;
    static const enum message_type types[] = {MESSAGE_PRODUCE, MESSAGE_READ, MESSAGE_SYNC,
                                              MESSAGE_CONSUMER_FETCH, MESSAGE_WATCH};
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        size_t place = types[i] == MESSAGE_PRODUCE ? PLACE_DROP : PLACE_NEWS;
        struct buffer fetch = {0}, frame = {0};
        struct message message = forge(types[i], place, intruder->files[place], &fetch);
        message_encode(&message, &frame);
        buffer_append(&frame, message.payload.data, message.payload.size);
        for (size_t at = 0; at < frame.size; at++) {
            intruder_connect(intruder);
            frame.data[at] ^= 0x21;
            client_wire_send(&intruder->wire, buffer_slice(&frame), (struct slice){0});
            frame.data[at] ^= 0x21;
            client_wire_send(&intruder->wire, (struct slice){frame.data, at}, (struct slice){0});
            intruder_check(intruder);
        }
        buffer_free(&fetch);
        buffer_free(&frame);
    }
}

static void what_it_makes_a_node_hold_is_bounded_and_freed(void **state)
{
    (void)state;
    static const struct budget_limit small = {.total = 4 * (uint64_t)MIB};
    static uint8_t lines[64 * KIB];
    struct client_links *links = &world->machines[1]->node->runtime.client_links;
    links->memory.limit = &small;
    struct message parked = forge(MESSAGE_PRODUCE, PLACE_DROP, intruder->files[PLACE_DROP], NULL);
    parked.index = UINT64_MAX;
    parked.payload = (struct slice){lines, sizeof lines};
    for (size_t i = 0; i < small.total / sizeof lines; i++)
        client_wire_send_message(&intruder->wire, &parked);
    intruder_check(intruder);
    assert_int_equal(intruder->wire.peer, 0);
    assert_int_equal(budget_held(&links->memory, shares_holder(intruder->wire.client, 0)), 0);
    assert_true(intruder->victim->uplinks->wires[1].peer);
}

static void a_client_that_reads_nothing_holds_up_no_change(void **state)
{
    (void)state;
    intruder->wire.deaf = true;
    uint64_t began_ms = world_now_ms(world);
    script_file(world, intruder->partitions[PLACE_NEWS], "g");
    assert_true(world_now_ms(world) < began_ms + OUTAGE_TIMEOUT_MS / 2);
}

static void a_flood_of_requests_is_taken_a_few_at_a_turn(void **state)
{
    (void)state;
    enum { REQUESTS = 2000 };
    struct message stat = forge(MESSAGE_STAT, PLACE_NEWS, intruder->files[PLACE_NEWS], NULL);
    for (size_t i = 0; i < REQUESTS; i++)
        client_wire_send_message(&intruder->wire, &stat);
    AWAIT(world, intruder->wire.declined || !intruder->wire.to_node);
    assert_non_null(intruder->wire.to_node);
    AWAIT(world, intruder->heard[MESSAGE_REPLY] == REQUESTS);
}

/* It waits for no commit, and each sync takes up to 200 ms. */
static void a_flood_of_lines_gets_only_a_window_ahead_of_the_disks(void **state)
{
    (void)state;
    static uint8_t line[512 * KIB];
    enum { WINDOW = CLIENT_WINDOW_BYTES / sizeof line, LINES = 5 * WINDOW };
    memset(line, 'x', sizeof line - 1);
    line[sizeof line - 1] = '\n';
    NODESET_FOREACH(id, world->everyone)
        world->machines[id]->sync_time.sync_us = 200 * US_PER_MS;
    for (size_t i = 0; i < LINES; i++) {
        struct message message =
            forge(MESSAGE_PRODUCE, PLACE_DROP, intruder->files[PLACE_DROP], NULL);
        message.produce.await_commit = false;
        message.payload = (struct slice){line, sizeof line};
        client_wire_send_message(&intruder->wire, &message);
    }

    const struct log_state *log = script_state(world, 1, intruder->partitions[PLACE_DROP]);
    uint64_t end = log->leo + LINES;
    AWAIT(world, log->hw == end || log->leo > log->hw + WINDOW);
    assert_int_equal(log->hw, end);
    assert_true(intruder->heard[MESSAGE_PROBE] > 0);
}

static void it_can_save_up_only_a_window_for_the_next_command(void **state)
{
    (void)state;
    static uint8_t line[512 * KIB];
    enum { LINES = 2 * CLIENT_WINDOW_BYTES / sizeof line };
    for (size_t i = 0; i < LINES; i++) {
        struct message message =
            forge(MESSAGE_PRODUCE, PLACE_NEWS, intruder->files[PLACE_NEWS], NULL);
        message.index = world->oracle->metadata->index + 1;
        message.payload = (struct slice){line, sizeof line};
        client_wire_send_message(&intruder->wire, &message);
    }
    intruder_check(intruder);
    assert_true(intruder->wire.declined);
    script_file(world, intruder->partitions[PLACE_DROP], "g");
    AWAIT(world, intruder->heard[MESSAGE_PRODUCED] == LINES);
}

static void its_cold_reads_do_not_pile_up_before_the_disk(void **state)
{
    (void)state;
    enum { READS = 2000 };
    struct machine *machine = world->machines[1];
    machine->disk->faults.cold = 100;
    machine_hang_workers(machine, true);
    for (size_t i = 0; i < READS; i++) {
        struct message read = forge(MESSAGE_READ, PLACE_NEWS, intruder->files[PLACE_NEWS], NULL);
        client_wire_send_message(&intruder->wire, &read);
    }
    world_run(world, 100);
    assert_in_range(script_log(world, 1, intruder->partitions[PLACE_NEWS])->prefetch_count, 1,
                    READS / 4);
    machine_hang_workers(machine, false);
    AWAIT(world, intruder->heard[MESSAGE_REPLY] == READS);
}

static void it_makes_only_so_many_files_a_second(void **state)
{
    (void)state;
    static const struct budget_limit small = {.total = 1000};
    struct gateway *gateway = &world->machines[1]->node->gateway;
    uint64_t review_ms = gateway->review_ms;
    AWAIT(world, gateway->review_ms != review_ms);
    gateway->work.limit = &small;
    for (unsigned i = 0; i < 200; i++) {
        struct command command = forge_command(COMMAND_CREATE_FILE, PLACE_DROP, "");
        snprintf(command.name, sizeof command.name, "%u", i);
        intruder_propose(intruder, command);
    }
    intruder_check(intruder);
    world_run(world, 500);
    assert_int_equal(HASH_CNT(by_id, world->oracle->metadata->files), PLACE_COUNT + 100);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(each_request_needs_its_right),
        TEST(no_message_on_any_file_gets_it_anything),
        TEST(no_command_changes_what_it_may_not),
        TEST(it_cannot_speak_for_another_session),
        TEST(the_victims_producer_id_gets_none_of_its_lines_dropped),
        TEST(every_cut_and_flipped_byte_is_survived),
        TEST(what_it_makes_a_node_hold_is_bounded_and_freed),
        TEST(a_client_that_reads_nothing_holds_up_no_change),
        TEST(a_flood_of_requests_is_taken_a_few_at_a_turn),
        TEST(a_flood_of_lines_gets_only_a_window_ahead_of_the_disks),
        TEST(it_can_save_up_only_a_window_for_the_next_command),
        TEST(its_cold_reads_do_not_pile_up_before_the_disk),
        TEST(it_makes_only_so_many_files_a_second),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
