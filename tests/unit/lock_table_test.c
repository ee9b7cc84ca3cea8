/* Locks and cursors in the metadata's state machine. */
#include <stdio.h>

#include "replication/metadata/cursor_table.h"
#include "replication/metadata/lock_table.h"
#include "replication/metadata/snapshot.h"
#include "tests/unit/metadata_sample.h"
#include "tests/unit/words.h"

enum { ORDERS = 1, FILE_F = 1, FILE_G = 2, JOB = 3 };

/* Four nodes, and the partition "orders" on the first two. Its file "f" has the cursor "job". */
static struct metadata *metadata;

static enum refusal run(node_id origin, struct command command)
{
    sample_sign(metadata, origin, &command);
    sample_apply_checked(metadata, &command);
    return metadata->nodes[origin]->outcomes[0].refusal;
}

#define RUN(origin, kind, ...) run(origin, (struct command){.type = COMMAND_##kind, __VA_ARGS__})
#define MUST(...) assert_int_equal(RUN(__VA_ARGS__), REFUSAL_NONE)
#define REFUSED(refusal, ...) assert_int_equal(RUN(__VA_ARGS__), REFUSAL_##refusal)

static void try(node_id id, enum lock_mode mode)
{
    MUST(id, LOCK, .file = FILE_F, .lock_mode = mode);
}

static void queue(node_id id, enum lock_mode mode)
{
    MUST(id, LOCK, .file = FILE_F, .lock_mode = mode, .queue = true);
}

static nodeset holders(void)
{
    return lock_table_count(lock_table_find(metadata, FILE_F)).holding_nodes;
}

static void set_node_state(node_id id, enum node_state state)
{
    MUST(4, SET_NODE_STATE, .node = id, .state = state,
         .node_incarnation = metadata->nodes[id]->incarnation);
}

static const struct meta_cursor *job(void)
{
    return cursor_table_find(metadata, JOB);
}

/* Returns the index as of which the node holds the cursor. */
static uint64_t take(node_id id)
{
    MUST(id, LOCK, .file = JOB, .lock_mode = LOCK_EXCLUSIVE);
    return metadata->index;
}

static enum refusal move(node_id id, uint64_t taken, uint64_t offset, int32_t epoch)
{
    return RUN(id, MOVE_CURSOR, .partition = ORDERS, .name = "job", .fencing_token = taken,
               .offset = offset, .epoch = epoch);
}

static int set_up(void **state)
{
    (void)state;
    metadata = sample_metadata(4);
    MUST(1, CREATE_PARTITION, .name = "orders", .replica_count = 2, .replicas = {1, 2});
    MUST(1, CREATE_FILE, .partition = ORDERS, .name = "f");
    MUST(1, CREATE_FILE, .partition = ORDERS, .name = "g");
    MUST(1, CREATE_CURSOR, .partition = ORDERS, .name = "job", .file = FILE_F, .new_name = "f");
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    metadata_free(metadata);
    return 0;
}

static void a_lock_is_shared_or_exclusive(void **state)
{
    (void)state;
    try(1, LOCK_SHARED);
    try(2, LOCK_SHARED);
    try(3, LOCK_EXCLUSIVE);
    assert_int_equal(holders(), NODES(1, 2));

    /* A conversion that fails has still let go. */
    try(1, LOCK_EXCLUSIVE);
    assert_int_equal(holders(), NODES(2));
    try(2, LOCK_EXCLUSIVE);
    try(1, LOCK_SHARED);
    assert_int_equal(holders(), NODES(2));

    try(2, LOCK_NONE);
    assert_null(metadata->locks);
}

static void waiting_nodes_take_turns(void **state)
{
    (void)state;
    try(2, LOCK_EXCLUSIVE);
    queue(1, LOCK_EXCLUSIVE);
    queue(3, LOCK_EXCLUSIVE);

    /* Each asks again at once, and so goes to the back. */
    for (node_id holder = 2, i = 0; i < 6; i++, holder = holder % 3 + 1) {
        assert_int_equal(holders(), NODES(holder));
        queue(holder, LOCK_EXCLUSIVE);
    }
}

static void a_record_lock_stays_shared_until_it_is_exclusive(void **state)
{
    (void)state;
    uint64_t records = FILE_F | SUBJECT_RECORDS;
    try(4, LOCK_EXCLUSIVE);
    MUST(1, LOCK, .file = records, .lock_mode = LOCK_SHARED);
    MUST(2, LOCK, .file = records, .lock_mode = LOCK_SHARED);
    MUST(3, LOCK, .file = records, .lock_mode = LOCK_EXCLUSIVE, .queue = true);
    const struct meta_lock *lock = lock_table_find(metadata, records);

    MUST(1, LOCK, .file = records, .lock_mode = LOCK_EXCLUSIVE);
    assert_int_equal(lock_table_held(lock, (struct lock_holder){1, 0}), LOCK_SHARED);
    MUST(1, LOCK, .file = records, .lock_mode = LOCK_EXCLUSIVE, .queue = true);
    assert_int_equal(lock_table_held(lock, (struct lock_holder){1, 0}), LOCK_SHARED);

    set_node_state(2, NODE_FENCED);
    assert_int_equal(lock_table_held(lock, (struct lock_holder){1, 0}), LOCK_EXCLUSIVE);
    assert_int_equal(lock_table_count(lock).waiting, 1);
    assert_int_equal(lock_table_awaited(lock, (struct lock_holder){3, 0}), LOCK_EXCLUSIVE);
    assert_int_equal(holders(), NODES(4));
}

static void the_fencing_token_rises_when_locks_are_taken_away(void **state)
{
    (void)state;
    uint64_t token = metadata->nodes[1]->fencing_token;
    assert_int_not_equal(token, 0);
    try(1, LOCK_EXCLUSIVE);
    try(1, LOCK_NONE);
    set_node_state(2, NODE_FENCED);
    assert_int_equal(metadata->nodes[1]->fencing_token, token);
    set_node_state(1, NODE_FENCED);
    assert_int_equal(metadata->nodes[1]->fencing_token, token + 1);
}

static void sharers_are_let_in_together(void **state)
{
    (void)state;
    try(1, LOCK_EXCLUSIVE);
    queue(2, LOCK_EXCLUSIVE);
    queue(3, LOCK_SHARED);
    queue(4, LOCK_SHARED);

    /* Going down to shared gives the exclusive waiter no opening. */
    try(1, LOCK_SHARED);
    assert_int_equal(holders(), NODES(1, 3, 4));
    try(1, LOCK_NONE);
    try(3, LOCK_NONE);
    try(4, LOCK_NONE);
    assert_int_equal(holders(), NODES(2));
}

static void a_node_that_stops_waiting_gets_nothing(void **state)
{
    (void)state;
    try(1, LOCK_EXCLUSIVE);
    queue(2, LOCK_EXCLUSIVE);
    try(2, LOCK_NONE);
    try(1, LOCK_NONE);
    assert_null(metadata->locks);
}

static void fencing_and_restarting_release_a_nodes_locks(void **state)
{
    (void)state;
    try(1, LOCK_EXCLUSIVE);
    queue(2, LOCK_EXCLUSIVE);
    queue(3, LOCK_EXCLUSIVE);
    set_node_state(2, NODE_FENCED);
    set_node_state(1, NODE_FENCED);
    assert_int_equal(holders(), NODES(3));

    MUST(3, REGISTER, .rebooted = false);
    assert_null(metadata->locks);
    REFUSED(OUTDATED, 1, LOCK, .file = FILE_F, .lock_mode = LOCK_SHARED);
}

static void a_lock_outlives_its_file(void **state)
{
    (void)state;
    try(1, LOCK_EXCLUSIVE);
    MUST(1, REMOVE_FILE, .partition = ORDERS, .name = "f");
    try(2, LOCK_EXCLUSIVE);
    assert_int_equal(holders(), NODES(1));
}

static void locks_and_cursors_have_limits(void **state)
{
    (void)state;
    struct command cursor = {
        .type = COMMAND_CREATE_CURSOR, .partition = ORDERS, .file = FILE_G, .new_name = "g"};
    for (int count = 1; count <= PARTITION_CURSORS_MAX; count++) {
        snprintf(cursor.name, sizeof cursor.name, "c%d", count);
        assert_int_equal(sample_apply(metadata, 1, cursor).refusal,
                         count < PARTITION_CURSORS_MAX ? REFUSAL_NONE : REFUSAL_CURSOR_LIMIT);
    }

    struct command lock = {.type = COMMAND_LOCK, .lock_mode = LOCK_SHARED};
    for (lock.file = 1; lock.file <= LOCKS_MAX; lock.file++)
        assert_int_equal(sample_apply(metadata, 1, lock).refusal, REFUSAL_NONE);
    assert_int_equal(sample_apply(metadata, 1, lock).refusal, REFUSAL_LOCK_LIMIT);
    lock.file = FILE_F;
    assert_int_equal(sample_apply(metadata, 2, lock).refusal, REFUSAL_NONE);
}

static void the_cluster_has_a_limit_of_cursors_too(void **state)
{
    (void)state;
    struct command partition = {.type = COMMAND_CREATE_PARTITION};
    struct command file = {.type = COMMAND_CREATE_FILE, .name = "f"};
    struct command cursor = {.type = COMMAND_CREATE_CURSOR, .new_name = "f"};
    for (int count = 0; count < CURSORS_MAX; count++) {
        if (count % PARTITION_CURSORS_MAX == 0) {
            snprintf(partition.name, sizeof partition.name, "p%d", count);
            cursor.partition = file.partition = (uint32_t)sample_apply(metadata, 1, partition).id;
            cursor.file = sample_apply(metadata, 1, file).id;
        }
        snprintf(cursor.name, sizeof cursor.name, "c%d", count);
        assert_int_equal(sample_apply(metadata, 1, cursor).refusal,
                         count + 1 < CURSORS_MAX ? REFUSAL_NONE : REFUSAL_CURSOR_LIMIT);
    }

    MUST(1, REMOVE_CURSOR, .partition = ORDERS, .name = "job");
    assert_int_equal(run(1, cursor), REFUSAL_NONE);
}

static void a_cursor_needs_a_file_and_a_valid_free_name(void **state)
{
    (void)state;
    REFUSED(EXISTS, 1, CREATE_CURSOR, .partition = ORDERS, .name = "job", .file = FILE_G);
    assert_int_equal(metadata->nodes[1]->outcomes[0].id, JOB);
    REFUSED(CURSOR_NAME, 1, CREATE_CURSOR, .partition = ORDERS, .name = "a b", .file = FILE_G);
    REFUSED(NO_FILE, 1, CREATE_CURSOR, .partition = ORDERS, .name = "new", .file = JOB);
    REFUSED(NO_CURSOR, 1, SET_CURSOR, .partition = ORDERS, .name = "new");
    REFUSED(NO_CURSOR, 1, REMOVE_CURSOR, .partition = ORDERS, .name = "new");
}

static void only_the_holder_moves_a_cursor(void **state)
{
    (void)state;
    assert_int_equal(move(1, metadata->index, 1, 0), REFUSAL_DEPOSED);
    uint64_t first = take(3);
    assert_int_equal(move(1, take(1), 1, 0), REFUSAL_DEPOSED);
    assert_int_equal(move(3, first, 5, 0), REFUSAL_NONE);

    set_node_state(3, NODE_FENCED);
    assert_int_equal(move(3, first, 6, 0), REFUSAL_DEPOSED);

    /* The same node holds it again, but for another consumer. */
    set_node_state(3, NODE_LIVE);
    uint64_t second = take(3);
    assert_int_equal(move(3, first, 6, 0), REFUSAL_DEPOSED);
    assert_int_equal(job()->offset, 5);
    assert_int_equal(move(3, second, 7, 0), REFUSAL_NONE);
}

static void a_holder_cannot_undo_a_setting_that_it_has_not_seen(void **state)
{
    (void)state;
    uint64_t taken = take(1);
    MUST(2, SET_CURSOR, .partition = ORDERS, .name = "job", .offset = 2);
    assert_int_equal(move(1, taken, 9, 0), REFUSAL_DEPOSED);
    assert_int_equal(move(1, metadata->index, 3, 0), REFUSAL_NONE);
}

static size_t snapshot_size(void)
{
    struct buffer bytes = {0};
    snapshot_encode(metadata, &bytes);
    size_t size = bytes.size;
    buffer_free(&bytes);
    return size;
}

static void moving_does_not_grow_the_metadata(void **state)
{
    (void)state;
    uint64_t taken = take(1);
    size_t size = snapshot_size();
    for (uint64_t offset = 1; offset <= 100; offset++)
        assert_int_equal(move(1, taken, offset, 0), REFUSAL_NONE);
    assert_int_equal(snapshot_size(), size);
}

static void rotate(uint64_t file, uint64_t end_offset)
{
    MUST(1, ROTATE_FILE, .partition = ORDERS, .file = file, .offset = end_offset,
         .partition_epoch = metadata->partitions->leadership.partition_epoch);
}

static void a_cursor_outlasts_its_files_but_not_its_partition(void **state)
{
    (void)state;
    rotate(FILE_F, 10);
    MUST(1, EXPIRE_FILE, .partition = ORDERS, .file = FILE_F,
         .partition_epoch = metadata->partitions->leadership.partition_epoch);
    MUST(1, REMOVE_FILE, .partition = ORDERS, .name = "g");
    assert_non_null(job());

    MUST(1, CREATE_CURSOR, .partition = ORDERS, .name = "late", .file = FILE_F, .new_name = "f");
    assert_int_equal(cursor_table_named(metadata->partitions, "late")->offset, 10);
    rotate(metadata_file_named(metadata->partitions, "f")->id, 20);
    MUST(1, REMOVE_FILE, .partition = ORDERS, .name = "f");
    MUST(1, EXPIRE_FILE, .partition = ORDERS, .file = metadata->files->id,
         .partition_epoch = metadata->partitions->leadership.partition_epoch);
    assert_non_null(job());
    MUST(1, REMOVE_PARTITION, .name = "orders");
    assert_null(metadata->cursors);
}

/* Node 2 is elected by a recovery, with HW 4 and records up to `epoch`. */
static void elect_recovered(int32_t epoch)
{
    set_node_state(2, NODE_FENCED);
    set_node_state(1, NODE_FENCED);
    set_node_state(2, NODE_LIVE);
    MUST(4, ELECT_RECOVERED, .partition = ORDERS, .node = 2, .unclean = true, .offset = 4,
         .epoch = epoch, .partition_epoch = metadata->partitions->leadership.partition_epoch);
}

static void a_cursor_from_an_epoch_that_is_lost_returns_to_hw(void **state)
{
    (void)state;
    uint64_t taken = take(3);
    assert_int_equal(move(3, taken, 9, 1), REFUSAL_NONE);
    elect_recovered(0);
    assert_true(job()->offset == 4 && job()->epoch == NO_EPOCH && job()->shaken);
    assert_int_equal(move(3, taken, 10, 1), REFUSAL_DEPOSED);
    assert_int_equal(move(3, metadata->index, 4, 0), REFUSAL_NONE);
    assert_false(job()->shaken);
}

static void a_cursor_whose_epoch_survives_is_left_to_the_stream(void **state)
{
    (void)state;
    assert_int_equal(move(3, take(3), 9, 0), REFUSAL_NONE);
    elect_recovered(0);
    assert_true(job()->offset == 9 && job()->epoch == 0 && job()->shaken);
}

static void revive_instead(node_id id, int32_t epoch)
{
    set_node_state(metadata->partitions->leadership.leader, NODE_FENCED);
    set_node_state(id, NODE_LIVE);
    MUST(4, ELECT_RECOVERED, .partition = ORDERS, .node = id, .unclean = true, .offset = 7,
         .epoch = epoch, .partition_epoch = metadata->partitions->leadership.partition_epoch);
}

static void a_cursor_returns_to_the_start_if_a_cut_log_comes_back(void **state)
{
    (void)state;
    elect_recovered(0);
    int32_t epoch = metadata->partitions->leadership.leader_epoch;
    assert_int_equal(move(3, take(3), 9, epoch), REFUSAL_NONE);
    revive_instead(1, epoch);
    assert_int_equal(job()->offset, 9);
    revive_instead(2, 0);
    assert_true(job()->offset == 0 && job()->shaken);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_lock_is_shared_or_exclusive),
        TEST(waiting_nodes_take_turns),
        TEST(a_record_lock_stays_shared_until_it_is_exclusive),
        TEST(the_fencing_token_rises_when_locks_are_taken_away),
        TEST(sharers_are_let_in_together),
        TEST(a_node_that_stops_waiting_gets_nothing),
        TEST(fencing_and_restarting_release_a_nodes_locks),
        TEST(a_lock_outlives_its_file),
        TEST(locks_and_cursors_have_limits),
        TEST(the_cluster_has_a_limit_of_cursors_too),
        TEST(a_cursor_needs_a_file_and_a_valid_free_name),
        TEST(only_the_holder_moves_a_cursor),
        TEST(a_holder_cannot_undo_a_setting_that_it_has_not_seen),
        TEST(moving_does_not_grow_the_metadata),
        TEST(a_cursor_outlasts_its_files_but_not_its_partition),
        TEST(a_cursor_from_an_epoch_that_is_lost_returns_to_hw),
        TEST(a_cursor_whose_epoch_survives_is_left_to_the_stream),
        TEST(a_cursor_returns_to_the_start_if_a_cut_log_comes_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
