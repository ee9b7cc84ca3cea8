/* Which files a cursor reads, in the metadata's state machine. */
#include "replication/metadata/cursor_files.h"

#include <stdio.h>

#include "tests/unit/metadata_sample.h"
#include "tests/unit/words.h"

enum { ORDERS = 1, LOG = 1 };

/* One node, which leads "orders" and holds the cursor "job" on its file "log". */
static struct metadata *metadata;
static bool format_1;

static uint64_t must(struct command command)
{
    command.partition = ORDERS;
    command.format_1 = format_1;
    sample_sign(metadata, 1, &command);
    sample_apply_checked(metadata, &command);
    assert_int_equal(metadata->nodes[1]->outcomes[0].refusal, REFUSAL_NONE);
    return metadata->nodes[1]->outcomes[0].id;
}

#define MUST(kind, ...) must((struct command){.type = COMMAND_##kind, __VA_ARGS__})
#define AS_LEADER(kind, ...)                                                                       \
    MUST(kind, .partition_epoch = metadata->partitions->leadership.partition_epoch, __VA_ARGS__)

static const struct meta_cursor *job(void)
{
    return cursor_table_named(metadata->partitions, "job");
}

static uint64_t from(const char *name)
{
    return cursor_files_from(job(), metadata_file_named(metadata->partitions, name));
}

static void move(uint64_t offset)
{
    MUST(MOVE_CURSOR, .name = "job", .fencing_token = metadata->index, .offset = offset);
}

static int set_up(void **state)
{
    (void)state;
    format_1 = false;
    metadata = sample_metadata(1);
    MUST(CREATE_PARTITION, .name = "orders");
    MUST(CREATE_FILE, .name = "log");
    uint64_t cursor = MUST(CREATE_CURSOR, .name = "job", .file = LOG, .new_name = "log");
    MUST(LOCK, .file = cursor, .lock_mode = LOCK_EXCLUSIVE);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    metadata_free(metadata);
    return 0;
}

static void it_returns_only_as_far_as_a_renamed_file_may_reach(void **state)
{
    (void)state;
    move(5);
    MUST(CREATE_FILE, .name = "new");
    assert_int_equal(from("new"), NEVER);
    move(9);
    MUST(RENAME_FILE, .name = "log", .new_name = "old");
    MUST(RENAME_FILE, .name = "new", .new_name = "log");
    assert_int_equal(job()->offset, 5);
    assert_int_equal(from("old"), 9);
    assert_int_equal(from("log"), 0);
}

static void a_move_from_before_a_rename_counts_only_for_the_other_files(void **state)
{
    (void)state;
    MUST(CREATE_FILE, .name = "new");
    MUST(RENAME_FILE, .name = "log", .new_name = "old");
    uint64_t taken = metadata->index;
    MUST(RENAME_FILE, .name = "new", .new_name = "log");
    MUST(MOVE_CURSOR, .name = "job", .fencing_token = taken, .offset = 7);
    assert_int_equal(job()->offset, 0);
    assert_int_equal(from("old"), 7);
    assert_int_equal(from("log"), 0);
}

static void a_removal_is_kept_until_the_cursor_has_passed_its_end(void **state)
{
    (void)state;
    MUST(REMOVE_FILE, .name = "log");
    move(4);
    assert_int_equal(cursor_files_pending(metadata->partitions), LOG);
    AS_LEADER(END_REMOVED_FILE, .file = LOG, .offset = 6, .size = 9);
    assert_int_equal(cursor_files_pending(metadata->partitions), 0);
    assert_int_equal(cursor_files_lost_until(job(), LOG, 5, 6), 6);
    assert_int_equal(cursor_files_lost_until(job(), LOG + 7, 4, 5), 0);
    assert_int_equal(cursor_files_lost_until(job(), 0, 4, 9), 6);
    assert_int_equal(cursor_files_lost_until(job(), 0, 6, 9), 0);
    move(6);
    assert_int_equal(metadata->shares.cursor_files.used, 0);
}

static void years_of_rotations_without_a_consumer_stay_bounded(void **state)
{
    (void)state;
    for (uint64_t day = 1, file = LOG; day <= 2000; day++) {
        MUST(REMOVE_FILE, .name = "log");
        AS_LEADER(END_REMOVED_FILE, .file = file, .offset = 10 * day, .size = 10 * day);
        assert_true(cursor_files_lost_until(job(), file, 10 * day - 1, 10 * day));
        file = MUST(CREATE_FILE, .name = "log");
    }
    assert_int_equal(metadata->shares.cursor_files.used, 1 + CURSOR_REMOVALS_MAX);
    assert_true(cursor_files_lost_until(job(), LOG, 0, 1));
}

static void at_the_limit_a_cursor_gives_way_and_says_so(void **state)
{
    (void)state;
    struct command cursor = {
        .type = COMMAND_CREATE_CURSOR, .partition = ORDERS, .file = LOG, .new_name = "log"};
    for (int count = 1; count < PARTITION_CURSORS_MAX; count++) {
        snprintf(cursor.name, sizeof cursor.name, "c%d", count);
        sample_apply(metadata, 1, cursor);
    }
    struct command rename = {.type = COMMAND_RENAME_FILE, .partition = ORDERS, .name = "log"};
    struct command create = {.type = COMMAND_CREATE_FILE, .partition = ORDERS, .name = "log"};
    for (int day = 1; day <= CURSOR_FILES_MAX / PARTITION_CURSORS_MAX; day++) {
        assert_false(job()->overflowed);
        snprintf(rename.new_name, sizeof rename.new_name, "log.%d", day);
        sample_apply(metadata, 1, rename);
        assert_int_equal(sample_apply(metadata, 1, create).refusal, REFUSAL_NONE);
    }
    assert_true(job()->overflowed);
    assert_int_equal(metadata->shares.cursor_files.used, CURSOR_FILES_MAX);
    assert_int_equal(from("log.1"), NEVER);
    assert_int_equal(from("log"), 0);
}

/* A snapshot of that release has only the rotation chain, so its commands must leave nothing more.
 */
static void a_cursor_of_release_1_keeps_its_rules_until_the_upgrade(void **state)
{
    (void)state;
    MUST(REMOVE_CURSOR, .name = "job");
    format_1 = true;
    MUST(CREATE_CURSOR, .name = "doomed", .file = MUST(CREATE_FILE, .name = "other"));
    MUST(REMOVE_FILE, .name = "other");
    assert_null(metadata->cursors);

    MUST(CREATE_CURSOR, .name = "job", .file = LOG);
    AS_LEADER(ROTATE_FILE, .file = LOG, .offset = 10);
    AS_LEADER(EXPIRE_FILE, .file = LOG);
    MUST(RENAME_FILE, .name = "log", .new_name = "moved");
    MUST(CREATE_FILE, .name = "log");
    assert_null(job()->file_name);
    assert_int_equal(metadata->shares.cursor_files.used, 1);

    format_1 = false;
    MUST(REGISTER, .storage_id = metadata->nodes[1]->storage_id);
    assert_string_equal(job()->file_name, "moved");
    assert_int_equal(from("moved"), 0);
    assert_int_equal(from("log"), NEVER);
    assert_int_equal(cursor_files_lost_until(job(), LOG, 0, 1), 10);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(it_returns_only_as_far_as_a_renamed_file_may_reach),
        TEST(a_move_from_before_a_rename_counts_only_for_the_other_files),
        TEST(a_removal_is_kept_until_the_cursor_has_passed_its_end),
        TEST(years_of_rotations_without_a_consumer_stay_bounded),
        TEST(at_the_limit_a_cursor_gives_way_and_says_so),
        TEST(a_cursor_of_release_1_keeps_its_rules_until_the_upgrade),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
