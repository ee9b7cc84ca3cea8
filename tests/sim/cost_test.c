/* What a node does for a call must not grow with the number of idle things. Two worlds do the same
 * things, one beside a few idle ones of every kind and one beside a crowd, and their work is
 * compared.
 *
 * Work is the number of basic blocks that are entered. For this test the product is compiled to
 * report each (see the Makefile), so no walk goes uncounted, and every run gives the same figures.
 */
#include <inttypes.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include "replication/client/cursors/consumer.h"
#include "replication/client/inotify/notifier.h"
#include "replication/client/locks/locks.h"
#include "tests/sim/crowd.h"
#include "tests/sim/oracle_metadata.h"
#include "tests/sim/script.h"
#include "tests/sim/stream_client.h"

#include <cmocka.h>

enum {
    FEW = 4,
    MANY = 2000,
    REPEATS = 100,
    GROWTH_PERCENT_MAX = 10,

    /* Node 1 leads, 2 and 3 follow, and 4 has no replica. */
    NODE_COUNT = 4,
};

/* Counting */

static uint64_t block_count;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
void __sanitizer_cov_trace_pc(void);
void __sanitizer_cov_trace_pc(void)
{
    block_count++;
}

/* The oracle looks at everything, with the product's own functions. That is left out. */
__typeof__(oracle_metadata_apply) __real_oracle_metadata_apply, __wrap_oracle_metadata_apply;
void __wrap_oracle_metadata_apply(struct oracle *oracle, node_id id,
                                  const struct quorum_event *event)
{
    uint64_t before = block_count;
    __real_oracle_metadata_apply(oracle, id, event);
    block_count = before;
}

__typeof__(oracle_metadata_compare) __real_oracle_metadata_compare, __wrap_oracle_metadata_compare;
void __wrap_oracle_metadata_compare(struct oracle *oracle, node_id id,
                                    const struct metadata *metadata)
{
    uint64_t before = block_count;
    __real_oracle_metadata_compare(oracle, id, metadata);
    block_count = before;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

/* The stage */

/* The calls that wait for one file of the crowd. */
struct idler {
    struct call reads[NODE_COUNT];
    struct call held, awaited;
    struct call cursor_read;
};

static struct stage {
    struct world *world;
    uint32_t partition;
    uint64_t file; /* The busy one. */
    struct sim_client *writer;
    struct stream_client follower;
    struct call watchers[NODE_COUNT];
    uint32_t size;
    uint64_t first_idle_file;
    struct idler *idlers;
} stage;

static struct client *enter(node_id id)
{
    machine_enter(stage.world->machines[id]);
    machine_wake(stage.world->machines[id], 1);
    return node_client(stage.world->machines[id]->node);
}

static struct call *begin(struct call *call)
{
    return call_begin(call, NULL);
}

static void expect_success(struct call *call, int rc)
{
    (void)call;
    assert_int_equal(rc, 0);
}

static struct call *begin_sure(struct call *call)
{
    return call_begin(call, expect_success);
}

static void submit(struct command command)
{
    command.partition = stage.partition;
    assert_int_equal(script_submit(stage.world, 2, &command), 0);
}

/* Takes inotify events as fast as they come. */
static void watch(struct call *call, int rc)
{
    node_id id = (node_id)(call - stage.watchers) + 1;
    if (rc == 0)
        client_await_notification(enter(id), call_begin(call, watch));
}

static struct reader *follow(node_id id, uint32_t partition, struct file_filter filter)
{
    struct reader_options options = {
        .partition = partition, .filter = filter, .start.kind = START_END, .follow = true};
    options.path = "stream";
    struct reader *reader;
    struct call seek = {0};
    assert_int_equal(reader_open(enter(id), &options, &reader), 0);
    reader_seek(reader, begin_sure(&seek));
    AWAIT(stage.world, !seek.pending);
    enter(id);
    return reader;
}

static void never_ready(void *context)
{
    (void)context;
    assert_true(!stage.idlers); /* Only as the world ends. */
}

/* A descriptor that has written, streams on all nodes, and a lock with a waiter. */
static void add_idler(struct idler *idler, uint64_t file)
{
    struct file_filter filter = {.id = file, .chain = true};
    for (node_id id = 1; id <= NODE_COUNT; id++) {
        struct reader *reader = follow(id, stage.partition, filter);
        if ((file + id) % 2)
            reader_read(reader, KIB, true, begin(&idler->reads[id - 1]));
        else
            assert_false(reader_poll(reader, never_ready, NULL));
    }
    lock_set(lock_open(enter(1), file), LOCK_EXCLUSIVE, true, begin_sure(&idler->held));
}

static void add_idle_files(void)
{
    struct world *world = stage.world;
    stage.first_idle_file = crowd_files(world, stage.partition, "idle", stage.size);
    for (uint32_t i = 0; i < stage.size; i++) {
        struct sim_client *writer = script_open(world, 2 + 2 * (i % 2), stage.first_idle_file + i);
        assert_int_equal(script_write(writer, 1), 0);
    }
    for (uint32_t i = 0; i < stage.size; i++)
        add_idler(&stage.idlers[i], stage.first_idle_file + i);
    for (uint32_t i = 0; i < stage.size; i++) {
        AWAIT(world, !stage.idlers[i].held.pending);
        lock_set(lock_open(enter(2), stage.first_idle_file + i), LOCK_EXCLUSIVE, true,
                 begin(&stage.idlers[i].awaited));
    }
}

/* Each has a timer for the end of its period. */
static void add_idle_partitions(void)
{
    uint32_t count = stage.size / 4;
    uint32_t first = crowd_partitions(stage.world, "idle", count, "rotate.ms=1000d");
    uint64_t first_file = stage.world->oracle->metadata->next_file_id;
    for (uint32_t i = 0; i < count; i++)
        crowd_files(stage.world, first + i, "idle", 1);
    crowd_write(stage.world, first_file);
}

static uint64_t create_cursor(const char *name, uint64_t file)
{
    struct command command = {.type = COMMAND_CREATE_CURSOR, .file = file};
    snprintf(command.name, sizeof command.name, "%s", name);
    const struct metadata *metadata = stage.world->oracle->metadata;
    snprintf(command.new_name, sizeof command.new_name, "%s", metadata_file(metadata, file)->name);
    submit(command);
    return metadata->next_file_id - 1;
}

static void add_idle_cursors(void)
{
    for (uint32_t i = 0; i < stage.size / 4; i++) {
        char name[32];
        snprintf(name, sizeof name, "idle%u", i);
        uint64_t file = stage.first_idle_file + i;
        struct file_filter filter = {file, true, create_cursor(name, file)};
        reader_read(follow(1 + i % NODE_COUNT, stage.partition, filter), KIB, true,
                    begin(&stage.idlers[i].cursor_read));
    }
}

static void read_on(struct stream_client *client)
{
    if (client->rc == 0)
        stream_client_read(client, KIB, true);
}

static void set_stage(uint32_t size)
{
    stage = (struct stage){.size = size, .idlers = memory_zeroed(size * sizeof *stage.idlers)};
    struct world *world = stage.world =
        script_begin_with((struct world_options){.seed = 1,
                                                 .node_count = NODE_COUNT,
                                                 .snapshot_entries = 1000000,
                                                 .descriptors_max = 8 * MANY});
    stage.partition = script_partition(world, "p", "1,2,3", "");
    stage.file = script_file(world, stage.partition, "busy");
    stage.writer = script_open(world, 4, stage.file);
    for (node_id id = 1; id <= NODE_COUNT; id++) {
        client_track_partition(enter(id), stage.partition);
        watch(&stage.watchers[id - 1], 0);
    }
    add_idle_files();
    add_idle_partitions();
    stage.follower.on_answer = read_on;
    stream_client_open(&stage.follower, world->machines[2], stage.partition, stage.file, "end",
                       true);
}

static void clear_stage(void)
{
    struct idler *idlers = stage.idlers;
    for (uint32_t i = 0; i < stage.size; i++)
        assert_true(idlers[i].awaited.pending &&
                    idlers[i].reads[0].pending != idlers[i].reads[1].pending);
    assert_true(stage.follower.text.size > 0);
    stream_client_close(&stage.follower);
    stage.idlers = NULL;
    world_free(stage.world);
    free(idlers);
}

/* What is done beside the crowd */

static void rest(void)
{
    world_run(stage.world, 100);
}

static void append(void)
{
    assert_int_equal(script_write(stage.writer, 1), 0);
}

static void open_append_and_close(void)
{
    struct sim_client *client = script_open(stage.world, 2, stage.file);
    assert_int_equal(script_write(client, 1), 0);
    sim_client_commit_file(client, stage.file);
    assert_int_equal(script_wait(client), 0);
    sim_client_close(client);
}

static void open_and_close_a_stream(void)
{
    reader_close(follow(4, stage.partition, (struct file_filter){stage.file, true, 0}));
}

static void lock_and_unlock(void)
{
    struct call call = {0};
    struct lock *lock = lock_open(enter(2), stage.file);
    lock_set(lock, LOCK_EXCLUSIVE, true, begin_sure(&call));
    AWAIT(stage.world, !call.pending);
    enter(2);
    lock_set(lock, LOCK_NONE, false, begin_sure(&call));
    AWAIT(stage.world, !call.pending);
    lock_close(lock);
}

static void create_rename_and_remove(void)
{
    submit((struct command){.type = COMMAND_CREATE_FILE, .name = "new"});
    submit((struct command){.type = COMMAND_RENAME_FILE, .name = "new", .new_name = "old"});
    submit((struct command){.type = COMMAND_REMOVE_FILE, .name = "old"});
}

static void begin_rotating(void)
{
    script_configure(stage.world, stage.partition, "rotate.bytes=100 retention.ms=1ms");
}

static void fill_a_file(void)
{
    sim_client_write_lines(stage.writer, 1, 200, false);
    assert_int_equal(script_wait(stage.writer), 0);
    world_run(stage.world, 50);
}

static struct consumer *consumer;

/* These come last: a change of names does look at each of its partition's cursors, of which there
 * are at most PARTITION_CURSORS_MAX. */
static void begin_consuming(void)
{
    script_configure(stage.world, stage.partition, "rotate.bytes=off retention.ms=off");
    uint64_t file = script_file(stage.world, stage.partition, "consumed");
    add_idle_cursors();
    create_cursor("busy", file);
    struct consumer_options options = {
        .partition = stage.partition, .cursor = "busy", .file_name = "consumed"};
    struct call call = {0};
    consumer = consumer_open(enter(2), &options);
    consumer_take(consumer, true, begin_sure(&call));
    AWAIT(stage.world, !call.pending);
}

static void move_a_cursor(void)
{
    struct call call = {0};
    enter(2);
    consumer_move(consumer, 0, NO_EPOCH, begin_sure(&call));
    AWAIT(stage.world, !call.pending);
}

static const struct activity {
    const char *name;
    void (*run)(void);
    void (*prepare)(void); /* Or NULL. It is not counted. */
} activities[] = {
    {"resting", rest, NULL},
    {"an append", append, NULL},
    {"open, append and close", open_append_and_close, NULL},
    {"opening a stream", open_and_close_a_stream, NULL},
    {"lock and unlock", lock_and_unlock, NULL},
    {"create, rename and remove", create_rename_and_remove, NULL},
    {"rotation and retention", fill_a_file, begin_rotating},
    {"a cursor's move", move_a_cursor, begin_consuming},
    {"an append beside cursors", append, NULL},
};

static void measure(uint32_t size, uint64_t blocks[static COUNT_OF(activities)])
{
    set_stage(size);
    for (size_t i = 0; i < COUNT_OF(activities); i++) {
        if (activities[i].prepare)
            activities[i].prepare();
        world_run(stage.world, 5000);
        block_count = 0;
        for (int repeat = 0; repeat < REPEATS; repeat++)
            activities[i].run();
        blocks[i] = block_count / REPEATS;
    }
    clear_stage();
}

static void idle_things_add_no_work(void **state)
{
    (void)state;
    uint64_t few[COUNT_OF(activities)];
    uint64_t many[COUNT_OF(activities)];
    measure(FEW, few);
    measure(MANY, many);
    bool grows = false;
    for (size_t i = 0; i < COUNT_OF(activities); i++) {
        printf("%-28s %7" PRIu64 " blocks beside %d of each kind, %7" PRIu64 " beside %d\n",
               activities[i].name, few[i], FEW, many[i], MANY);
        assert_true(few[i] > 0);
        grows |= 100 * many[i] > (100 + GROWTH_PERCENT_MAX) * few[i];
    }
    assert_false(grows);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(idle_things_add_no_work)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
