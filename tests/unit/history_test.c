/* What the history records, and how much of it is kept. */
#include "tests/unit/metadata_sample.h"
#include "tests/unit/words.h"

#define RUN(kind, ...)                                                                             \
    sample_apply(metadata, 1, (struct command){.type = COMMAND_##kind, .uid = 7, __VA_ARGS__})
#define PATCH(setting, number) .patch = {1U << (setting), {[setting] = (number)}}

static struct metadata *metadata;
static uint64_t seen;

static int set_up(void **state)
{
    (void)state;
    metadata = sample_metadata(4);
    seen = 0;
    RUN(CREATE_PARTITION, .name = "p", .replica_count = 3, .replicas = {1, 2, 3});
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    metadata_free(metadata);
    return 0;
}

/* But for its time. */
static void assert_next(const char *expected)
{
    const struct history_entry *entry = history_after(&metadata->history, seen);
    assert_non_null(entry);
    struct buffer text = {0};
    history_format(&text, metadata, entry);
    assert_string_equal(strchr((const char *)text.data, '\t') + 1, expected);
    buffer_free(&text);
    seen = entry->serial;
}

static void changes_are_listed_in_order(void **state)
{
    (void)state;
    RUN(CONFIGURE, .partition = 1, PATCH(SETTING_ACKS, ACKS_CLOSE));
    RUN(CREATE_FILE, .partition = 1, .name = "a\nb\tc\\");
    RUN(CREATE_FILE, .partition = 1, .name = "f");
    RUN(RENAME_FILE, .partition = 1, .name = "f", .new_name = "a\nb\tc\\", .replace = true);
    RUN(CONFIGURE, PATCH(SETTING_MIN_ISR, 1));
    RUN(REMOVE_FILE, .partition = 1, .name = "a\nb\tc\\");
    RUN(REASSIGN, .partition = 1, .replica_count = 2, .replicas = {1, 2});
    RUN(REMOVE_PARTITION, .name = "p");
    RUN(ADD_NODE, .node = 5, .address = "e:7420", .witness = true);
    RUN(REMOVE_NODE, .node = 5);
    RUN(EXPEL_NODE, .node = 5);
    RUN(RECOVER, .lost = NODES(3, 4));

    assert_next("node 1\t7\tset p: acks=close (was all)");
    assert_next("node 1\t7\treplace p/a\\x0ab\\x09c\\x5c");
    assert_next("node 1\t7\tset .cluster/config: min.insync.replicas=1");
    assert_next("node 1\t7\tremove p/a\\x0ab\\x09c\\x5c");
    assert_next("node 1\t7\treassign p to nodes 1,2: replication.factor=2 (was 3)");
    assert_next("node 1\t7\trmdir p");
    assert_next("node 1\t7\tadd node 5 at e:7420, as a witness");
    assert_next("node 1\t7\tremove node 5");
    assert_next("node 1\t-\tnode 5 has left");
    assert_next("node 1\t-\trecover, giving up nodes: 3,4");
    assert_null(history_after(&metadata->history, seen));
}

static void clients_are_listed_and_named_as_origins(void **state)
{
    (void)state;
    RUN(CREATE_FILE, .partition = 1, .name = "f");
    RUN(ADD_CLIENT, .name = "web", .target = CLIENT_ID_MIN, .rules = slice_of("p:append"));
    RUN(SET_CLIENT, .name = "web", .rules = slice_of("p:manage"));
    RUN(SET_CLIENT, .name = "web", .rules = slice_of("a\nb:read"));
    struct command command = {
        .type = COMMAND_REGISTER, .client = CLIENT_ID_MIN, .mount_id = 1, .incarnation = 1};
    metadata_apply(metadata, metadata->index + 1, &command);
    command.type = COMMAND_REMOVE_FILE;
    command.session_token = metadata->index;
    command.serial = command.partition = 1;
    command.name[0] = 'f';
    metadata_apply(metadata, metadata->index + 1, &command);
    RUN(REMOVE_CLIENT, .name = "web");

    assert_next("node 1\t7\tadd client web: p:append");
    assert_next("node 1\t7\tset client web: p:manage");
    assert_next("client web\t0\tremove p/f");
    assert_next("node 1\t7\tremove client web");
}

static void what_changes_nothing_leaves_no_entry(void **state)
{
    (void)state;
    RUN(CONFIGURE, .partition = 1, PATCH(SETTING_ACKS, ACKS_ALL));
    RUN(REMOVE_FILE, .partition = 1, .name = "missing");
    assert_null(history_after(&metadata->history, 0));
}

/* A node that got its result in a snapshot of that release would have none. */
static void a_command_of_the_first_release_leaves_no_entry(void **state)
{
    (void)state;
    assert_int_equal(RUN(REMOVE_PARTITION, .name = "p", .format_1 = true).refusal, REFUSAL_NONE);
    assert_null(history_after(&metadata->history, 0));
}

static void remove_files(size_t count)
{
    for (size_t i = 0; i < count; i++) {
        RUN(CREATE_FILE, .partition = 1, .name = "f");
        RUN(REMOVE_FILE, .partition = 1, .name = "f");
    }
}

static void removed_files_push_out_only_each_other(void **state)
{
    (void)state;
    RUN(CONFIGURE, .partition = 1, PATCH(SETTING_FLUSH_MS, 5));
    remove_files(HISTORY_ENTRIES_MAX + 3);
    struct metadata *original = metadata;
    struct metadata *copy = sample_copy(original);
    remove_files(2);
    metadata = copy;
    remove_files(2);
    assert_true(sample_equal(original, copy));
    metadata_free(original);

    assert_next("node 1\t7\tset p: flush.ms=5 (was 0)");
    for (size_t i = 0; i < HISTORY_ENTRIES_MAX; i++) {
        assert_next("node 1\t7\tremove p/f");
        assert_int_equal(seen, 7 + i);
    }
    assert_null(history_after(&metadata->history, seen));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(changes_are_listed_in_order),
        TEST(clients_are_listed_and_named_as_origins),
        TEST(what_changes_nothing_leaves_no_entry),
        TEST(a_command_of_the_first_release_leaves_no_entry),
        TEST(removed_files_push_out_only_each_other),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
