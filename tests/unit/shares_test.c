/* No user fills a table of the metadata, from however many nodes. */
#include <stdio.h>

#include "replication/metadata/cursor_files.h"
#include "tests/unit/metadata_sample.h"
#include "tests/unit/words.h"

enum { ORDERS = 1, LOG = 1, ALICE = 1001, BOB = 1002, NODE_COUNT = 3 };

/* The partition "orders" with the file "log", both root's. */
static struct metadata *metadata;

static enum refusal run(uint32_t user, struct command command)
{
    command.share_holder = command.attributes.uid = user;
    return sample_apply(metadata, (node_id)(metadata->index % NODE_COUNT) + 1, command).refusal;
}

static int set_up(void **state)
{
    (void)state;
    metadata = sample_metadata(NODE_COUNT);
    run(0, (struct command){.type = COMMAND_CREATE_PARTITION, .name = "orders"});
    run(0, (struct command){.type = COMMAND_CREATE_FILE, .partition = ORDERS, .name = "log"});
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    metadata_free(metadata);
    return 0;
}

static enum refusal add_one(uint32_t user, enum command_type type)
{
    struct command command = {
        .type = type,
        .partition = ORDERS,
        .file = type == COMMAND_LOCK ? metadata->index : LOG,
        .new_name = "log",
        .lock_mode = LOCK_SHARED,
    };
    snprintf(command.name, sizeof command.name, "n%ju", (uintmax_t)metadata->index);
    return run(user, command);
}

static int add_all(uint32_t user, enum command_type type, enum refusal expected)
{
    int count = 0;
    enum refusal refusal;
    while ((refusal = add_one(user, type)) == REFUSAL_NONE)
        count++;
    assert_int_equal(refusal, expected);
    return count;
}

static void assert_shared(enum command_type type, int total, enum refusal refusal)
{
    assert_in_range(add_all(ALICE, type, refusal), total / 2 - 1, total / 2);

    /* A node that starts from a snapshot decides the same. */
    struct metadata *copy = sample_copy(metadata);
    metadata_free(metadata);
    metadata = copy;
    assert_int_equal(add_one(ALICE, type), refusal);
    assert_int_equal(add_one(BOB, type), REFUSAL_NONE);
    assert_int_equal(add_one(0, type), REFUSAL_NONE);
}

static void partitions_are_shared(void **state)
{
    (void)state;
    assert_shared(COMMAND_CREATE_PARTITION, PARTITIONS_MAX, REFUSAL_PARTITION_SHARE);
}

static void locks_are_shared(void **state)
{
    (void)state;
    assert_shared(COMMAND_LOCK, LOCKS_MAX, REFUSAL_LOCK_SHARE);
}

static void files_count_for_their_present_owner(void **state)
{
    (void)state;
    assert_shared(COMMAND_CREATE_FILE, FILES_MAX, REFUSAL_FILE_SHARE);
    for (uint64_t file = LOG + 1; file < LOG + 10; file++)
        run(BOB, (struct command){
                     .type = COMMAND_SET_ATTRIBUTES, .file = file, .changed = ATTRIBUTE_UID});
    assert_int_equal(budget_held(&metadata->shares.files, BOB), 10);
    assert_int_equal(add_one(ALICE, COMMAND_CREATE_FILE), REFUSAL_NONE);
}

static void many_users_leave_cursors_for_root(void **state)
{
    (void)state;
    assert_shared(COMMAND_CREATE_CURSOR, PARTITION_CURSORS_MAX, REFUSAL_CURSOR_SHARE);
    for (uint32_t user = 2000; user < 2200; user++)
        add_all(user, COMMAND_CREATE_CURSOR, REFUSAL_CURSOR_SHARE);
    assert_true(add_all(0, COMMAND_CREATE_CURSOR, REFUSAL_CURSOR_LIMIT) >=
                PARTITION_CURSORS_MAX / 8);
}

static void only_the_cursors_of_a_user_who_has_too_many_give_up_files(void **state)
{
    (void)state;
    add_all(ALICE, COMMAND_CREATE_CURSOR, REFUSAL_CURSOR_SHARE);
    add_one(BOB, COMMAND_CREATE_CURSOR);
    for (int day = 0; day < 300; day++) {
        struct command rename = {.type = COMMAND_RENAME_FILE, .partition = ORDERS, .name = "log"};
        snprintf(rename.new_name, sizeof rename.new_name, "log.%d", day);
        run(0, rename);
        run(0, (struct command){.type = COMMAND_CREATE_FILE, .partition = ORDERS, .name = "log"});
    }
    for (const struct meta_cursor *each = metadata->cursors; each; each = each->by_id.next)
        assert_int_equal(each->overflowed, each->owner == ALICE);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(partitions_are_shared),
        TEST(locks_are_shared),
        TEST(files_count_for_their_present_owner),
        TEST(many_users_leave_cursors_for_root),
        TEST(only_the_cursors_of_a_user_who_has_too_many_give_up_files),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
