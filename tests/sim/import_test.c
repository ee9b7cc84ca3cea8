/* Scenarios of a leader that takes a source's records, as for `isrfs mirror` and `restore`. */
#include <stdio.h>

#include "replication/base/clock.h"
#include "replication/client/transfer.h"
#include "replication/metadata/manifest.h"
#include "replication/node/node.h"
#include "replication/replica/replica.h"
#include "replication/wire/fetch_result.h"
#include "tests/sim/scenario.h"

enum { SOURCE_EPOCH = 4 };

static struct call call;
static int outcome;

static struct client *enter(node_id id)
{
    struct machine *machine = scenario.world->machines[id];
    machine_enter(machine);
    machine_wake(machine, 0);
    return node_client(machine->node);
}

static void submit(struct import_step step)
{
    struct buffer bytes = {0};
    step.head.source = (struct import_source){"ab", 1, "source"};
    import_step_encode(&step, &bytes);
    struct command command = {.type = COMMAND_IMPORT,
                              .partition = scenario.partition,
                              .name = "orders",
                              .import_step = buffer_slice(&bytes)};
    assert_int_equal(script_submit(scenario.world, MOUNT, &command), 0);
    buffer_free(&bytes);
}

static void begin_mirror(void)
{
    scenario_begin("ABC", "");
    scenario_remove_file("f");
    scenario.world->oracle->free_text = true;
    submit((struct import_step){.action = IMPORT_BEGIN_MIRROR});
    submit((struct import_step){.action = IMPORT_PUT_FILE, .file.name = "f"});
    scenario.file = scenario.world->oracle->metadata->next_file_id - 1;
}

static void on_done(struct call *done, int rc)
{
    (void)done;
    outcome = rc;
}

/* Starts to send the records from `from` up to `until`, each a batch "a\n". */
static void start(uint64_t from, uint64_t until, int32_t epoch, uint64_t awaited)
{
    struct fetch_result records = {.next = {epoch, until}, .hw = until};
    for (uint64_t offset = from; offset < until; offset++) {
        struct fetched_batch batch = {
            .offset = offset,
            .record_count = 1,
            .epoch = epoch,
            .time_ms = client_time_ns(enter(MOUNT)) / NS_PER_MS,
            .file = scenario.file,
            .length = 2,
            .position = 2 * offset,
            .origin = 1,
        };
        buffer_append(&records.batches, &batch, sizeof batch);
        buffer_append(&records.bytes, "a\n", 2);
    }
    struct buffer bytes = {0};
    fetch_result_encode(&records, &bytes);
    struct request_message request = {.position = from, .point.end = awaited};
    transfer_import(enter(MOUNT), scenario.partition, request, buffer_slice(&bytes),
                    call_begin(&call, on_done));
    buffer_free(&bytes);
    fetch_result_free(&records);
}

/* Returns the leader's LEO, or a negative errno. */
static int64_t await_reply(void)
{
    UNTIL(!call.pending);
    return outcome < 0 ? outcome : (int64_t)call.size;
}

static int64_t send_records(uint64_t from, uint64_t until)
{
    start(from, until, SOURCE_EPOCH, 0);
    return await_reply();
}

static void records_that_come_again_are_stored_once(void **state)
{
    (void)state;
    begin_mirror();
    assert_int_equal(send_records(0, 3), 3);
    assert_int_equal(send_records(0, 2), 3);
    assert_int_equal(send_records(1, 5), 5);
    scenario_end("5a");
}

static void a_new_leader_asks_for_what_was_not_committed(void **state)
{
    (void)state;
    begin_mirror();
    scenario_limit(A, B, 2, NEVER);
    scenario_limit(A, C, 2, NEVER);
    assert_int_equal(send_records(0, 4), 4);
    start(4, 5, SOURCE_EPOCH, 4);
    scenario_run(200);
    assert_true(call.pending);

    scenario_kill(A);
    assert_int_equal(await_reply(), 2);
    assert_int_equal(call.id, SOURCE_EPOCH + 1);
    assert_int_equal(send_records(0, 5), 5);
    scenario_end("5a");
}

static void records_of_another_history_are_refused(void **state)
{
    (void)state;
    begin_mirror();
    assert_int_equal(send_records(0, 2), 2);
    start(0, 4, SOURCE_EPOCH + 1, 0);
    assert_int_equal(await_reply(), -EBADMSG);
    scenario_end("2a");
}

static void the_leader_takes_records_only_from_the_source_or_only_from_writers(void **state)
{
    (void)state;
    begin_mirror();
    assert_int_equal(send_records(0, 1), 1);
    assert_int_equal(script_write_text(scenario_open(MOUNT), "b\n"), -EACCES);

    submit((struct import_step){.action = IMPORT_SETTLE, .head.end.end = 1});
    submit((struct import_step){.action = IMPORT_RELEASE});
    assert_int_equal(send_records(1, 2), -EINVAL);
    scenario_write(MOUNT, 1, 'c');
    scenario_end("1a 1c");
}

static void on_described(struct call *done, int rc)
{
    struct manifest manifest;
    assert_int_equal(rc, 0);
    assert_true(done->bytes.size > MIB);
    assert_int_equal(manifest_decode(done->bytes, &manifest), 0);
    outcome = (int)(manifest.files.size / sizeof(struct manifest_file));
    manifest_free(&manifest);
}

/* A changed program asks for a manifest again and again, and never for its last part. */
static void hog_manifest(void)
{
    enter(A);
    struct replica *replica =
        local_partition_find(&scenario.world->machines[A]->node->runtime, scenario.partition)
            ->replica;
    for (uint64_t position = 0; position < 2; position++) {
        struct message message = {
            .type = MESSAGE_DESCRIBE,
            .partition = scenario.partition,
            .client = CLIENT_ID_MIN,
            .request = {.file = replica->description.checksum, .position = position},
        };
        description_on_request(replica, OTHER_MOUNT, &message);
    }
}

static void two_mounts_each_get_a_manifest_that_takes_several_messages(void **state)
{
    (void)state;
    enum { FILE_COUNT = 3000 };
    static struct call creations[FILE_COUNT];
    scenario_begin("ABC", "");
    scenario_remove_file("f");
    for (int i = 0; i < FILE_COUNT; i++) {
        struct command command = {.type = COMMAND_CREATE_FILE, .partition = scenario.partition};
        snprintf(command.name, sizeof command.name, "%0255d", i);
        client_submit(enter(MOUNT), &command, call_begin(&creations[i], NULL));
        if (i % 500 == 499)
            UNTIL(!creations[i].pending);
    }
    scenario_run(1000);

    struct call other = {0};
    transfer_describe(enter(MOUNT), scenario.partition, call_begin(&call, on_described));
    transfer_describe(enter(OTHER_MOUNT), scenario.partition, call_begin(&other, on_described));
    UNTIL(!call.pending && !other.pending);
    assert_int_equal(outcome, FILE_COUNT);

    hog_manifest();
    transfer_describe(enter(MOUNT), scenario.partition, call_begin(&call, on_described));
    for (; call.pending; hog_manifest())
        scenario_run(20);
    world_free(scenario.world);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(records_that_come_again_are_stored_once),
        cmocka_unit_test(a_new_leader_asks_for_what_was_not_committed),
        cmocka_unit_test(records_of_another_history_are_refused),
        cmocka_unit_test(the_leader_takes_records_only_from_the_source_or_only_from_writers),
        cmocka_unit_test(two_mounts_each_get_a_manifest_that_takes_several_messages),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
