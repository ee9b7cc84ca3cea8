/* COMMAND_IMPORT: where an import may begin, what a mirror refuses, and what it cannot do to a
 * partition with retention.lock, and what a client hears of it. */
#include <stdio.h>

#include "replication/base/clock.h"
#include "replication/metadata/cursor_files.h"
#include "replication/metadata/manifest.h"
#include "replication/metadata/rotation_chain.h"
#include "replication/metadata/snapshot.h"
#include "replication/metadata/view.h"
#include "tests/unit/metadata_sample.h"
#include "tests/unit/words.h"

enum { ORDINARY = 1, COPY = 2, ORDINARY_FILE = 1, HOUR_MS = 3600 * 1000 };

/* An ordinary partition with a file, and a mirror whose first copy has begun. */
static struct metadata *metadata;
static int64_t now_ms;
static uint64_t source_index;

/* A client that may read the mirror. Its view follows every command. */
static const struct lock_holder reader = {CLIENT_ID_MIN, 1};
static struct metadata *view;
static uint32_t snapshot_count;

static void check_view(void)
{
    struct buffer wanted = {0}, got = {0};
    view->index = metadata->index;
    view->next_file_id = metadata->next_file_id;
    view->next_partition_id = metadata->next_partition_id;
    view->root = metadata->root;
    snapshot_encode_seen(metadata, client_table_find(metadata, reader.origin), &wanted);
    snapshot_encode_seen(view, client_table_find(view, reader.origin), &got);
    assert_int_equal(got.size, wanted.size);
    assert_memory_equal(got.data, wanted.data, got.size);
    buffer_free(&wanted);
    buffer_free(&got);
}

static void tell_reader(const struct command *command, struct change change)
{
    struct buffer bytes = {0};
    if (!view || !view_encode_change(metadata, reader, command, &change, &bytes)) {
        view_encode_snapshot(metadata, reader, &bytes);
        snapshot_count++;
    }
    struct metadata *old = view;
    if (bytes.size) {
        struct view_update update;
        assert_null(memmem(bytes.data, bytes.size, "source", strlen("source")));
        assert_int_equal(view_decode(buffer_slice(&bytes), &update), 0);
        assert_int_equal(view_apply(&view, &update, &change), 0);
    }
    if (old && old != view)
        metadata_free(old);
    buffer_free(&bytes);
    check_view();
}

static struct outcome run(struct command command)
{
    sample_sign(metadata, 1, &command);
    command.time_ns = now_ms * NS_PER_MS;
    tell_reader(&command, sample_apply_checked(metadata, &command));
    return metadata->nodes[1]->outcomes[0];
}

static struct outcome take(uint32_t partition, const char *name, uint64_t file,
                           struct import_step step)
{
    struct buffer bytes = {0};
    step.index = source_index;
    step.head.source = (struct import_source){"ab", 7, "source"};
    import_step_encode(&step, &bytes);
    struct command command = {.type = COMMAND_IMPORT,
                              .partition = partition,
                              .file = file,
                              .import_step = buffer_slice(&bytes)};
    snprintf(command.name, sizeof command.name, "%s", name);
    struct outcome outcome = run(command);
    buffer_free(&bytes);
    return outcome;
}

#define STEP(file, kind, ...)                                                                      \
    take(COPY, "copy", file, (struct import_step){.action = IMPORT_##kind, __VA_ARGS__})
#define COMMAND(kind, ...) run((struct command){.type = COMMAND_##kind, __VA_ARGS__})
#define EXPECT(expected, outcome) assert_int_equal((outcome).refusal, REFUSAL_##expected)

static const struct settings_patch locked_for_an_hour = {
    .given = 1U << SETTING_RETENTION_LOCK | 1U << SETTING_RETENTION_MS,
    .value = {[SETTING_RETENTION_LOCK] = true, [SETTING_RETENTION_MS] = HOUR_MS},
};

static int set_up(void **state)
{
    (void)state;
    metadata = sample_metadata(3);
    now_ms = (int64_t)100 * HOUR_MS;
    source_index = 10;
    EXPECT(NONE, COMMAND(ADD_CLIENT, .name = "reader", .target = reader.origin,
                         .rules = {(const uint8_t *)"copy:read", strlen("copy:read")}));
    EXPECT(NONE, COMMAND(CREATE_PARTITION, .name = "ordinary"));
    EXPECT(NONE, COMMAND(CREATE_FILE, .partition = ORDINARY, .name = "f"));
    EXPECT(NONE, STEP(0, BEGIN_MIRROR));
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    metadata_free(metadata);
    metadata_free(view);
    view = NULL;
    return 0;
}

static void nothing_is_imported_into_another_partition(void **state)
{
    (void)state;
    struct import_step begin = {.action = IMPORT_BEGIN_RESTORE};
    struct import_step put = {.action = IMPORT_PUT_FILE, .file.name = "forged"};
    EXPECT(EXISTS, take(0, "ordinary", 0, begin));
    EXPECT(EXISTS, take(0, "copy", 0, begin));
    EXPECT(NOT_IMPORTING, take(ORDINARY, "", 0, put));
    EXPECT(OUTDATED, STEP(ORDINARY_FILE, PUT_FILE, .file.name = "forged"));
    EXPECT(OUTDATED, STEP(0, PUT_FILE, .file = {.name = "forged", .chain = ORDINARY_FILE}));
    EXPECT(OUTDATED, STEP(ORDINARY_FILE, REMOVE_FILE));

    EXPECT(NONE, COMMAND(CREATE_PARTITION, .name = "audit", .patch = locked_for_an_hour));
    EXPECT(EXISTS, take(0, "audit", 0, begin));
    EXPECT(NONE, STEP(0, SETTLE));
    EXPECT(NONE, STEP(0, RELEASE));
    EXPECT(NOT_IMPORTING, take(COPY, "", 0, put));
}

static void a_cursor_gets_the_files_that_bore_its_name_at_the_source(void **state)
{
    (void)state;
    uint64_t early = STEP(0, PUT_FILE, .file.name = "early").id;
    EXPECT(NONE, STEP(0, PUT_CURSOR, .cursor = {.name = "workers", .file_name = "queue"}));
    EXPECT(NONE, STEP(0, SETTLE));
    const struct meta_partition *copy = metadata_partition(metadata, COPY);
    assert_int_equal(copy->import.state, IMPORT_MIRROR);

    struct former_names names = {0};
    former_names_add(&names, "early", false);
    uint64_t other = STEP(0, PUT_FILE, .file = {.name = "other", .former_names = names}).id;
    former_names_add(&names, "queue", false);
    EXPECT(NONE, STEP(early, PUT_FILE, .file = {.name = "queue.2", .former_names = names}));
    uint64_t late = STEP(0, PUT_FILE, .file = {.name = "queue.1", .former_names = names}).id;

    const struct meta_cursor *cursor = cursor_table_named(copy, "workers");
    assert_int_equal(cursor_files_from(cursor, metadata_file(metadata, early)), 0);
    assert_int_equal(cursor_files_from(cursor, metadata_file(metadata, late)), 0);
    assert_int_equal(cursor_files_from(cursor, metadata_file(metadata, other)), NEVER);
    assert_int_equal(copy->import.state, IMPORT_UPDATING);
}

static void a_name_counts_again_if_it_is_borne_again(void **state)
{
    (void)state;
    struct manifest_file file = {.name = "old"};
    former_names_add(&file.former_names, "queue", false);
    uint64_t id = STEP(0, PUT_FILE, .file = file).id;
    EXPECT(NONE, STEP(0, PUT_CURSOR, .cursor = {.name = "workers", .file_name = "queue"}));
    const struct meta_cursor *cursor =
        cursor_table_named(metadata_partition(metadata, COPY), "workers");

    former_names_add(&file.former_names, "old", false);
    EXPECT(NONE, STEP(id, PUT_FILE, .file = file));
    assert_int_equal(cursor_files_from(cursor, metadata_file(metadata, id)), NEVER);
    former_names_add(&file.former_names, "queue", false);
    EXPECT(NONE, STEP(id, PUT_FILE, .file = file));
    assert_int_equal(cursor_files_from(cursor, metadata_file(metadata, id)), 0);
}

static void a_name_that_a_rotated_file_bore_brings_no_successor(void **state)
{
    (void)state;
    struct manifest_file file = {.name = "log"};
    uint64_t id = STEP(0, PUT_FILE, .file = file).id;
    EXPECT(NONE, STEP(0, PUT_CURSOR, .cursor = {.name = "workers", .file_name = "queue"}));

    file = (struct manifest_file){.name = "old", .rotated = true, .successor = 99};
    former_names_add(&file.former_names, "queue", true);
    uint64_t successor = STEP(id, PUT_FILE, .file = file).id;
    const struct meta_cursor *cursor =
        cursor_table_named(metadata_partition(metadata, COPY), "workers");
    assert_int_equal(cursor_files_from(cursor, metadata_file(metadata, id)), 0);
    assert_int_equal(cursor_files_from(cursor, metadata_file(metadata, successor)), NEVER);
}

static void a_cursor_whose_files_have_no_room_is_refused_whole(void **state)
{
    (void)state;
    struct manifest_cursor cursor = {.name = "workers", .file_name = "a"};
    struct manifest_source sources[] = {{.file = STEP(0, PUT_FILE, .file.name = "a").id},
                                        {.file = STEP(0, PUT_FILE, .file.name = "b").id}};
    buffer_append(&cursor.sources, sources, sizeof sources);
    struct buffer bytes = {0};
    import_step_encode(
        &(struct import_step){.action = IMPORT_PUT_CURSOR, .index = source_index, .cursor = cursor},
        &bytes);
    struct command put = {
        .type = COMMAND_IMPORT, .partition = COPY, .import_step = buffer_slice(&bytes)};

    budget_add(&metadata->shares.cursor_files, HOLDER_ROOT, CURSOR_FILES_MAX - 1);
    EXPECT(CURSOR_FILE_LIMIT, sample_apply(metadata, 1, put));
    assert_null(metadata_partition(metadata, COPY)->cursors);
    budget_remove(&metadata->shares.cursor_files, HOLDER_ROOT, 1);
    EXPECT(NONE, sample_apply(metadata, 1, put));
    EXPECT(NONE, sample_apply(metadata, 1, put));
    assert_int_equal(cursor_source_count(metadata_partition(metadata, COPY)->cursors), 2);
    buffer_free(&bytes);
    manifest_cursor_free(&cursor);
}

static void a_mirror_is_changed_only_by_its_source(void **state)
{
    (void)state;
    uint64_t file = STEP(0, PUT_FILE, .file.name = "f").id;
    EXPECT(UNFINISHED, STEP(0, RELEASE));
    EXPECT(NONE, STEP(0, SETTLE));
    EXPECT(MIRROR, COMMAND(CREATE_FILE, .partition = COPY, .name = "g"));
    EXPECT(MIRROR, COMMAND(RENAME_FILE, .partition = COPY, .name = "f", .new_name = "g"));
    EXPECT(MIRROR, COMMAND(REMOVE_FILE, .partition = COPY, .name = "f"));
    EXPECT(MIRROR, COMMAND(SET_ATTRIBUTES, .file = file, .changed = ATTRIBUTE_MODE));
    EXPECT(MIRROR, COMMAND(CONFIGURE, .partition = COPY, .patch = locked_for_an_hour));
    EXPECT(NONE, COMMAND(CONFIGURE, .partition = COPY,
                         .patch = {1U << SETTING_MIN_ISR, {[SETTING_MIN_ISR] = 1}}));
}

static void a_late_step_does_not_undo_a_later_one(void **state)
{
    (void)state;
    uint64_t file = STEP(0, PUT_FILE, .file.name = "new").id;
    source_index--;
    EXPECT(OUTDATED, STEP(file, PUT_FILE, .file.name = "old"));
    EXPECT(OUTDATED, STEP(file, REMOVE_FILE));
}

static void two_tools_cannot_both_make_a_file(void **state)
{
    (void)state;
    uint64_t file = STEP(0, PUT_FILE, .file.name = "f").id;
    struct manifest_file rotated = {.name = "f.1", .rotated = true, .successor = 2};
    EXPECT(NONE, STEP(file, PUT_FILE, .file = rotated));
    EXPECT(OUTDATED, STEP(file, PUT_FILE, .file = rotated));

    source_index++;
    EXPECT(NONE, STEP(0, ADVANCE));
    source_index--;
    EXPECT(OUTDATED, STEP(0, PUT_FILE, .file.name = "late"));
}

static void an_unfinished_copy_can_be_removed_under_any_defaults(void **state)
{
    (void)state;
    EXPECT(NONE, COMMAND(CONFIGURE, .patch = locked_for_an_hour));
    EXPECT(NONE, COMMAND(REMOVE_PARTITION, .name = "copy"));
    EXPECT(NONE, take(0, "copy", 0, (struct import_step){.action = IMPORT_BEGIN_RESTORE}));
    uint32_t id = metadata_partition_named(metadata, "copy")->id;
    EXPECT(NONE, take(id, "", 0, (struct import_step){IMPORT_PUT_FILE, .file.name = "f"}));
    EXPECT(NONE, COMMAND(REMOVE_FILE, .partition = id, .name = "f"));
    EXPECT(NOT_IMPORTING, take(id, "", 0, (struct import_step){.action = IMPORT_SETTLE}));
    EXPECT(NONE, COMMAND(REMOVE_PARTITION, .name = "copy"));
}

static void a_source_cannot_empty_a_locked_mirror(void **state)
{
    (void)state;
    uint64_t file = STEP(0, PUT_FILE, .file.name = "f").id;
    EXPECT(NONE, STEP(0, SETTLE, .head.settings = locked_for_an_hour));
    EXPECT(RETENTION_LOCKED, STEP(file, REMOVE_FILE));
    EXPECT(RETENTION_LOCKED, STEP(file, PUT_FILE, .file.name = "hidden"));
    EXPECT(LOCKED_SETTING, STEP(0, SETTLE, .head.settings.given = 1U << SETTING_RETENTION_LOCK));

    /* It claims that the file was rotated in 1970, and then claims that again. */
    for (int i = 0; i < 2; i++) {
        EXPECT(NONE, STEP(file, PUT_FILE, .file = {.name = "f.old", .rotated = true}));
        EXPECT(RETENTION_LOCKED, STEP(file, REMOVE_FILE));
    }
    now_ms += HOUR_MS;
    EXPECT(NONE, STEP(file, REMOVE_FILE));
}

static void a_rotated_size_counts_only_once_the_records_are_there(void **state)
{
    (void)state;
    struct manifest_file given = {.name = "a", .rotated = true, .rotation.end_offset = 5};
    uint64_t copied = STEP(0, PUT_FILE, .file = given).id;
    assert_false(rotation_chain_intact(metadata_file(metadata, copied)));
    EXPECT(NONE, STEP(0, SETTLE, .head.end.end = 5));
    given.name[0] = 'b';
    given.rotation.end_offset = 9;
    uint64_t lacking = STEP(0, PUT_FILE, .file = given).id;
    uint64_t live =
        STEP(0, PUT_FILE, .file = {.name = "c", .chain = lacking, .start_offset = 9}).id;

    EXPECT(NONE, STEP(0, RELEASE));
    assert_true(rotation_chain_intact(metadata_file(metadata, copied)));
    assert_false(rotation_chain_intact(metadata_file(metadata, lacking)));
    assert_int_equal(metadata_file(metadata, live)->start_offset, 5);
}

static void a_mirror_that_follows_costs_its_clients_no_snapshot(void **state)
{
    (void)state;
    snapshot_count = 0;
    uint64_t file = STEP(0, PUT_FILE, .file.name = "f").id;
    EXPECT(NONE, STEP(file, PUT_FILE, .file = {.name = "f.1", .rotated = true, .successor = 2}));
    EXPECT(NONE, STEP(file, REMOVE_FILE));
    for (uint64_t offset = 1; offset <= 3; offset++, source_index++) {
        EXPECT(NONE, STEP(0, PUT_CURSOR, .cursor = {"other", "f", .offset = offset}));
        EXPECT(NONE, STEP(0, PUT_CURSOR,
                          .cursor = {"own", "f", .client = reader.origin, .offset = offset}));
        EXPECT(NONE, STEP(0, SETTLE, .head.end.end = offset));
    }
    assert_int_equal(snapshot_count, 0);
}

static void a_reader_learns_the_origins_that_another_copy_brings(void **state)
{
    (void)state;
    EXPECT(NONE, take(0, "hidden", 0, (struct import_step){.action = IMPORT_BEGIN_MIRROR}));
    struct import_step step = {IMPORT_PUT_CLIENT, .client = {reader.origin + 1, "far"}};
    EXPECT(NONE, take(metadata_partition_named(metadata, "hidden")->id, "", 0, step));
    assert_non_null(client_table_find(view, step.client.id));
}

/* An archive may say anything. sample_apply_checked() finds metadata that no snapshot could hold.
 */
static void no_series_of_steps_breaks_the_metadata(void **state)
{
    (void)state;
    struct random random = {1};
    uint32_t taken = 0;
    for (int i = 0; i < 3000; i++) {
        uint64_t ids[4];
        for (size_t j = 0; j < COUNT_OF(ids); j++)
            ids[j] = random_between(&random, 0, 2)
                         ? metadata->next_file_id - random_between(&random, 1, 8)
                         : 0;
        uint64_t bits = random_between(&random, 0, 0xffff);
        struct manifest_source sources[] = {{ids[2], 3, bits & 1, bits & 2},
                                            {ids[3], 0, bits & 4, bits & 8}};
        struct import_step step = {
            .action = (enum import_action)random_between(&random, IMPORT_PUT_FILE - 1,
                                                         IMPORT_REMOVE_CURSOR),
            .file = {.chain = ids[1],
                     .source_id = 1,
                     .successor = bits >> 4 & 1,
                     .name = {(char)('a' + (bits >> 5 & 7))},
                     .rotated = bits >> 8 & 1},
            .cursor = {.name = {(char)('a' + (bits >> 9 & 1))},
                       .file_name = {(char)('a' + (bits >> 10 & 7))},
                       .client = random_between(&random, 0, 3) ? 0 : reader.origin,
                       .offset = bits >> 13,
                       .sources = {(uint8_t *)sources, sizeof sources, 0}},
        };
        step.action = MAX(step.action, IMPORT_PUT_FILE);
        taken += !take(COPY, "a", ids[0], step).refusal;
    }
    assert_true(taken > 100);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(nothing_is_imported_into_another_partition),
        TEST(a_mirror_is_changed_only_by_its_source),
        TEST(a_cursor_gets_the_files_that_bore_its_name_at_the_source),
        TEST(a_name_counts_again_if_it_is_borne_again),
        TEST(a_name_that_a_rotated_file_bore_brings_no_successor),
        TEST(a_cursor_whose_files_have_no_room_is_refused_whole),
        TEST(a_late_step_does_not_undo_a_later_one),
        TEST(two_tools_cannot_both_make_a_file),
        TEST(an_unfinished_copy_can_be_removed_under_any_defaults),
        TEST(a_source_cannot_empty_a_locked_mirror),
        TEST(a_rotated_size_counts_only_once_the_records_are_there),
        TEST(a_mirror_that_follows_costs_its_clients_no_snapshot),
        TEST(a_reader_learns_the_origins_that_another_copy_brings),
        TEST(no_series_of_steps_breaks_the_metadata),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
