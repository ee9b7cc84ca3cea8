/* Rotation chains in the metadata: the names of rotated files, their order, and what rm and mv do.
 */
#include "replication/metadata/rotation_chain.h"

#include <stdio.h>

#include "replication/base/clock.h"
#include "tests/unit/metadata_sample.h"
#include "tests/unit/words.h"

enum { ORDERS = 1, LOG = 1 };

#define NOON_MS INT64_C(1772366400000) /* 2026-03-01T12:00:00Z */

static struct metadata *metadata;

static struct meta_partition *orders(void)
{
    return metadata_partition(metadata, ORDERS);
}

static struct outcome run_at(int64_t time_ms, struct command command)
{
    command.partition = ORDERS;
    command.partition_epoch = orders() ? orders()->leadership.partition_epoch : 0;
    sample_sign(metadata, 1, &command);
    command.time_ns = time_ms * NS_PER_MS;
    sample_apply_checked(metadata, &command);
    return metadata->nodes[1]->outcomes[0];
}

#define RUN(kind, ...) run_at(0, (struct command){.type = COMMAND_##kind, __VA_ARGS__})

static uint64_t create(const char *name)
{
    struct command command = {.type = COMMAND_CREATE_FILE, .attributes = {0640, 7, 8}};
    snprintf(command.name, sizeof command.name, "%s", name);
    return run_at(0, command).id;
}

/* Rotates the rotation chain's live file, and returns it. */
static const struct meta_file *rotate(uint64_t chain, int64_t time_ms, uint64_t offset)
{
    const struct meta_file *file = rotation_chain_live(metadata, chain);
    struct command command = {
        .type = COMMAND_ROTATE_FILE, .file = file->id, .size = 1, .offset = offset};
    assert_int_equal(run_at(time_ms, command).refusal, REFUSAL_NONE);
    return file;
}

static int set_up(void **state)
{
    (void)state;
    metadata = sample_metadata(3);
    RUN(CREATE_PARTITION, .name = "orders", .replica_count = 1, .replicas = {1});
    return create("log") != LOG;
}

static int tear_down(void **state)
{
    (void)state;
    metadata_free(metadata);
    return 0;
}

static void the_successor_takes_the_name_mode_and_owner(void **state)
{
    (void)state;
    const struct meta_file *old = rotate(LOG, NOON_MS + 42, 5);
    const struct meta_file *live = metadata_file_named(orders(), "log");
    assert_string_equal(old->name, "log.20260301T120000.042Z");
    assert_ptr_equal(old->successor, live);
    assert_ptr_equal(rotation_chain_live(metadata, LOG), live);
    assert_ptr_equal(rotation_chain_oldest(metadata, LOG), old);
    assert_int_equal(live->start_offset, 5);
    assert_int_equal(live->attributes.mode, 0640);
    assert_int_equal(live->attributes.uid, 7);
    assert_int_equal(live->attributes.gid, 8);
    assert_int_equal(RUN(ROTATE_FILE, .file = LOG).refusal, REFUSAL_OUTDATED);
    assert_int_equal(RUN(EXPIRE_FILE, .file = live->id).refusal, REFUSAL_OUTDATED);
}

static void names_rise_despite_clashes_and_clocks_that_step_back(void **state)
{
    (void)state;
    create("log.20260301T120000.001Z");
    assert_string_equal(rotate(LOG, NOON_MS, 1)->name, "log.20260301T120000.000Z");
    assert_string_equal(rotate(LOG, NOON_MS, 2)->name, "log.20260301T120000.002Z");
    assert_string_equal(rotate(LOG, NOON_MS - 5000, 3)->name, "log.20260301T120000.003Z");
    assert_string_equal(rotate(create("early"), -5000, 4)->name, "early.19700101T000000.000Z");
}

static void a_long_name_is_cut_between_characters(void **state)
{
    (void)state;
    char name[FILE_NAME_BYTES_MAX + 1] = {0};
    memset(name, 'x', FILE_NAME_BYTES_MAX);
    const char *first = rotate(create(name), NOON_MS, 1)->name;
    assert_string_equal(first + 233, "x.20260301T120000.000Z");

    name[FILE_NAME_BYTES_MAX - 1] = 'y';
    assert_string_equal(rotate(create(name), NOON_MS, 2)->name + 233, "x.20260301T120000.001Z");
    name[233] = '\xc3';
    name[234] = '\xa9';
    assert_string_equal(rotate(create(name), NOON_MS, 3)->name + 232, "x.20260301T120000.000Z");
}

static void mv_changes_only_a_name(void **state)
{
    (void)state;
    const struct meta_file *first = rotate(LOG, NOON_MS, 1);
    RUN(RENAME_FILE, .name = "log.20260301T120000.000Z", .new_name = "first");
    RUN(RENAME_FILE, .name = "log", .new_name = "moved");
    assert_string_equal(rotate(LOG, NOON_MS + 1000, 2)->name, "moved.20260301T120001.000Z");
    assert_ptr_equal(rotation_chain_oldest(metadata, LOG), first);
    assert_string_equal(first->name, "first");
}

static void mv_leaves_no_name_that_refuses_appends(void **state)
{
    (void)state;
    const struct meta_file *first = rotate(LOG, NOON_MS, 1);
    struct command rename = {.type = COMMAND_RENAME_FILE,
                             .name = "log.20260301T120000.000Z",
                             .new_name = "log",
                             .replace = true};
    assert_int_equal(run_at(0, rename).refusal, REFUSAL_ROTATED);
    assert_non_null(rotation_chain_live(metadata, LOG));
    RUN(REMOVE_FILE, .name = "log");
    assert_int_equal(run_at(0, rename).refusal, REFUSAL_ROTATED);

    /* A command that 1.0.0 logged keeps its outcome. */
    rename.format_1 = true;
    rename.replace = false;
    assert_int_equal(run_at(0, rename).refusal, REFUSAL_NONE);
    assert_string_equal(first->name, "log");
}

static void rm_leaves_a_gap_or_takes_the_head_or_ends_the_rotation_chain(void **state)
{
    (void)state;
    const struct meta_file *first = rotate(LOG, NOON_MS, 10);
    rotate(LOG, NOON_MS + 1, 20);
    const struct meta_file *third = rotate(LOG, NOON_MS + 2, 30);
    RUN(REMOVE_FILE, .name = "log.20260301T120000.001Z");
    assert_ptr_equal(first->successor, third);
    assert_int_equal(rotation_chain_kept_from(metadata, LOG), 0);

    RUN(EXPIRE_FILE, .file = first->id);
    assert_int_equal(rotation_chain_kept_from(metadata, LOG), 20);
    assert_string_equal(rotation_chain_live(metadata, LOG)->name, "log");

    RUN(REMOVE_FILE, .name = "log");
    assert_int_not_equal(metadata_file(metadata, create("log"))->chain, LOG);
    assert_null(rotation_chain_live(metadata, LOG));
    assert_ptr_equal(rotation_chain_oldest(metadata, LOG), third);
    RUN(EXPIRE_FILE, .file = third->id);
    assert_null(metadata->chains);
    assert_null(orders()->rotated);
}

static void a_snapshot_keeps_the_order_of_rotations(void **state)
{
    (void)state;
    uint64_t other = create("other");
    rotate(other, NOON_MS, 1);
    rotate(LOG, NOON_MS - 1, 2);
    struct metadata *copy = sample_copy(metadata);
    const struct meta_file *oldest = metadata_partition(copy, ORDERS)->rotated;
    assert_int_equal(oldest->id, other);
    assert_int_equal(oldest->newer->id, LOG);
    assert_ptr_equal(oldest->successor, rotation_chain_live(copy, other));
    metadata_free(copy);
}

static void a_rotation_needs_room_for_one_more_file(void **state)
{
    (void)state;
    struct command command = {.type = COMMAND_CREATE_FILE, .partition = ORDERS};
    for (int i = 1; i < FILES_MAX; i++) {
        snprintf(command.name, sizeof command.name, "%d", i);
        sample_apply(metadata, 1, command);
    }
    command.type = COMMAND_ROTATE_FILE;
    command.file = LOG;
    command.partition_epoch = orders()->leadership.partition_epoch;
    assert_int_equal(sample_apply(metadata, 1, command).refusal, REFUSAL_FILE_LIMIT);
    assert_string_equal(metadata_file(metadata, LOG)->name, "log");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(the_successor_takes_the_name_mode_and_owner),
        TEST(names_rise_despite_clashes_and_clocks_that_step_back),
        TEST(a_long_name_is_cut_between_characters),
        TEST(mv_changes_only_a_name),
        TEST(mv_leaves_no_name_that_refuses_appends),
        TEST(rm_leaves_a_gap_or_takes_the_head_or_ends_the_rotation_chain),
        TEST(a_snapshot_keeps_the_order_of_rotations),
        TEST(a_rotation_needs_room_for_one_more_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
