/* The metadata's state machine: names, settings, refusals, repeats and limits. */
#include <stdio.h>

#include "tests/unit/metadata_sample.h"
#include "tests/unit/words.h"

enum { ORDERS = 1, FILE_F = 1, NO_SUCH_ID = 99 };

#define PATCH(setting, number) .patch = {1U << (setting), {[setting] = (number)}}

/* Four nodes, and the partition "orders" on the first three, with the file "f". */
static struct metadata *metadata;
static struct change change;

static struct outcome run(node_id origin, struct command command)
{
    sample_sign(metadata, origin, &command);
    change = sample_apply_checked(metadata, &command);
    assert_int_equal(metadata->nodes[origin]->outcomes[0].serial, command.serial);
    return metadata->nodes[origin]->outcomes[0];
}

#define EXPECT_FROM(origin, expected, kind, ...)                                                   \
    assert_int_equal(run(origin, (struct command){.type = COMMAND_##kind, __VA_ARGS__}).refusal,   \
                     REFUSAL_##expected)
#define EXPECT(...) EXPECT_FROM(1, __VA_ARGS__)

static struct meta_partition *orders(void)
{
    return metadata_partition(metadata, ORDERS);
}

static uint64_t partition_epoch(void)
{
    return orders()->leadership.partition_epoch;
}

static void fence(node_id id)
{
    EXPECT_FROM(4, NONE, SET_NODE_STATE, .node = id, .state = NODE_FENCED,
                .node_incarnation = metadata->nodes[id]->incarnation);
}

static int set_up(void **state)
{
    (void)state;
    metadata = sample_metadata(4);
    EXPECT(NONE, CREATE_PARTITION, .name = "orders", .replica_count = 3, .replicas = {1, 2, 3});
    EXPECT(NONE, CREATE_FILE, .partition = ORDERS, .name = "f",
           .attributes = {.mode = 0100640, .uid = 7});
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    metadata_free(metadata);
    return 0;
}

static void a_partition_needs_a_valid_free_name(void **state)
{
    (void)state;
    EXPECT(PARTITION_NAME, CREATE_PARTITION, .name = "");
    EXPECT(PARTITION_NAME, CREATE_PARTITION, .name = ".cluster");
    EXPECT(PARTITION_NAME, CREATE_PARTITION, .name = "a b");
    EXPECT(PARTITION_NAME, CREATE_PARTITION, .name = "a/b");
    EXPECT(EXISTS, CREATE_PARTITION, .name = "orders");
    assert_int_equal(metadata->nodes[1]->outcomes[0].id, ORDERS);

    struct command command = {.type = COMMAND_CREATE_PARTITION};
    memset(command.name, 'n', PARTITION_NAME_BYTES_MAX);
    assert_int_equal(run(1, command).refusal, REFUSAL_NONE);
    command.name[PARTITION_NAME_BYTES_MAX] = 'n';
    assert_int_equal(run(1, command).refusal, REFUSAL_PARTITION_NAME);
}

static void replicas_are_different_members_and_match_the_factor(void **state)
{
    (void)state;
    EXPECT(REPLICAS, CREATE_PARTITION, .name = "p", .replica_count = 2, .replicas = {1, 1});
    EXPECT(REPLICAS, CREATE_PARTITION, .name = "p", .replica_count = 2, .replicas = {1, 5});
    EXPECT(REPLICAS, CREATE_PARTITION, .name = "p", .replica_count = 2, .replicas = {1, 0});
    EXPECT(TOO_FEW_NODES, CREATE_PARTITION, .name = "p", PATCH(SETTING_REPLICATION_FACTOR, 5));
    EXPECT(FACTOR_DIFFERS, CREATE_PARTITION, .name = "p", .replica_count = 1, .replicas = {4},
           PATCH(SETTING_REPLICATION_FACTOR, 2));
    EXPECT(TOO_FEW_NODES, CONFIGURE, PATCH(SETTING_REPLICATION_FACTOR, 5));
    EXPECT(FACTOR_DIFFERS, CONFIGURE, .partition = ORDERS, PATCH(SETTING_REPLICATION_FACTOR, 2));
    EXPECT(NONE, CONFIGURE, .partition = ORDERS, PATCH(SETTING_REPLICATION_FACTOR, 3));
}

static void defaults_apply_only_to_later_partitions(void **state)
{
    (void)state;
    EXPECT(NONE, CONFIGURE, PATCH(SETTING_REPLICATION_FACTOR, 2));
    EXPECT(NONE, CREATE_PARTITION, .name = "pair");
    const struct meta_partition *pair = metadata_partition_named(metadata, "pair");
    assert_int_equal(change.partition, pair->id);
    assert_int_equal(pair->leadership.replica_count, 2);
    assert_int_equal(metadata_min_isr(pair), 1);
    assert_int_equal(orders()->leadership.replica_count, 3);
    assert_int_equal(metadata_min_isr(orders()), 2);

    EXPECT(NONE, CONFIGURE, .partition = ORDERS, PATCH(SETTING_MIN_ISR, 7));
    assert_int_equal(metadata_min_isr(orders()), 3);
}

static void ids_are_never_used_again(void **state)
{
    (void)state;
    EXPECT(NOT_EMPTY, REMOVE_PARTITION, .name = "orders");
    EXPECT(NONE, REMOVE_FILE, .partition = ORDERS, .name = "f");
    assert_int_equal(change.partition, ORDERS);
    assert_int_equal(change.removed.id, FILE_F);
    EXPECT(NONE, REMOVE_PARTITION, .name = "orders");
    assert_int_equal(change.partition, ORDERS);

    EXPECT(NONE, CREATE_PARTITION, .name = "orders");
    EXPECT(NO_PARTITION, CREATE_FILE, .partition = ORDERS, .name = "f");
    EXPECT(NONE, CREATE_FILE, .partition = ORDERS + 1, .name = "f");
    assert_int_equal(metadata->nodes[1]->outcomes[0].id, FILE_F + 1);
}

static void what_does_not_exist_is_refused(void **state)
{
    (void)state;
    for (enum command_type type = COMMAND_REMOVE_PARTITION; type < COMMAND_ADD_NODE; type++) {
        struct command command = {.type = type, .partition = NO_SUCH_ID, .name = "none"};
        if ((type < COMMAND_REGISTER || type > COMMAND_SET_FULL) && type != COMMAND_LOCK)
            assert_int_equal(run(1, command).refusal, REFUSAL_NO_PARTITION);
    }
    EXPECT(NO_FILE, REMOVE_FILE, .partition = ORDERS, .name = "g");
    EXPECT(NO_FILE, RENAME_FILE, .partition = ORDERS, .name = "g", .new_name = "h");
    EXPECT(NO_FILE, SET_ATTRIBUTES, .file = NO_SUCH_ID);
}

static void a_file_name_is_neither_reserved_nor_taken(void **state)
{
    (void)state;
    static const char *const names[] = {"", ".", "..", ".state", ".from", ".follow", "a/b"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct command create = {.type = COMMAND_CREATE_FILE, .partition = ORDERS};
        struct command rename = {.type = COMMAND_RENAME_FILE, .partition = ORDERS, .name = "f"};
        snprintf(create.name, sizeof create.name, "%s", names[i]);
        snprintf(rename.new_name, sizeof rename.new_name, "%s", names[i]);
        assert_int_equal(run(1, create).refusal, REFUSAL_FILE_NAME);
        assert_int_equal(run(1, rename).refusal, REFUSAL_FILE_NAME);
    }
    EXPECT(EXISTS, CREATE_FILE, .partition = ORDERS, .name = "f");
    assert_int_equal(metadata->nodes[1]->outcomes[0].id, FILE_F);
    EXPECT(NONE, CREATE_FILE, .partition = ORDERS, .name = ".hidden \n\xff");
}

static void a_rename_keeps_the_id_and_destroys_nothing(void **state)
{
    (void)state;
    EXPECT(NONE, CREATE_FILE, .partition = ORDERS, .name = "g");
    EXPECT(WOULD_REPLACE, RENAME_FILE, .partition = ORDERS, .name = "f", .new_name = "g");
    EXPECT(NONE, RENAME_FILE, .partition = ORDERS, .name = "f", .new_name = "f");
    EXPECT(NONE, RENAME_FILE, .partition = ORDERS, .name = "f", .new_name = "h");
    assert_null(metadata_file_named(orders(), "f"));
    assert_int_equal(metadata_file_named(orders(), "h")->id, FILE_F);

    EXPECT(NONE, CONFIGURE, .partition = ORDERS, PATCH(SETTING_DELETE, false));
    EXPECT(DELETE_DISABLED, RENAME_FILE, .partition = ORDERS, .name = "h", .new_name = "f");
    EXPECT(DELETE_DISABLED, REMOVE_FILE, .partition = ORDERS, .name = "h");
}

static void a_rename_replaces_a_file_where_rm_could_remove_it(void **state)
{
    (void)state;
    EXPECT(NONE, CREATE_FILE, .partition = ORDERS, .name = "g", .attributes.uid = 7);
    EXPECT(NONE, SET_ATTRIBUTES, .partition = ORDERS, .changed = ATTRIBUTE_MODE,
           .attributes.mode = 01777);
    struct command rename = {
        .type = COMMAND_RENAME_FILE,
        .partition = ORDERS,
        .name = "f",
        .new_name = "g",
        .replace = true,
        .uid = 8,
    };
    assert_int_equal(run(1, rename).refusal, REFUSAL_STICKY);

    rename.uid = 7;
    EXPECT(NONE, CONFIGURE, .partition = ORDERS, PATCH(SETTING_DELETE, false));
    assert_int_equal(run(1, rename).refusal, REFUSAL_DELETE_DISABLED);
    EXPECT(NONE, CONFIGURE, .partition = ORDERS, PATCH(SETTING_DELETE, true));
    assert_int_equal(run(1, rename).refusal, REFUSAL_NONE);
    assert_int_equal(change.removed.id, FILE_F + 1);
    assert_null(metadata_file(metadata, FILE_F + 1));
    assert_int_equal(metadata_file_named(orders(), "g")->id, FILE_F);
}

static void a_retention_lock_cannot_be_undone(void **state)
{
    (void)state;
    const uint64_t *value = orders()->settings.value;
    EXPECT(NONE, CREATE_FILE, .partition = ORDERS, .name = "g");
    EXPECT(NONE, CONFIGURE, .partition = ORDERS, PATCH(SETTING_UNCLEAN_ELECTION, true));
    EXPECT(NONE, CONFIGURE, .partition = ORDERS, PATCH(SETTING_RETENTION_MS, 90000));
    EXPECT(NONE, CONFIGURE, .partition = ORDERS, PATCH(SETTING_RETENTION_BYTES, 1));
    EXPECT(LOCK_WITH_BYTES, CONFIGURE, .partition = ORDERS, PATCH(SETTING_RETENTION_LOCK, true));
    EXPECT(NONE, CONFIGURE, .partition = ORDERS, PATCH(SETTING_RETENTION_BYTES, 0));
    EXPECT(NONE, CONFIGURE, .partition = ORDERS, PATCH(SETTING_RETENTION_LOCK, true));
    assert_false(value[SETTING_DELETE] || value[SETTING_UNCLEAN_ELECTION]);

    EXPECT(LOCKED_SETTING, CONFIGURE, .partition = ORDERS, PATCH(SETTING_RETENTION_LOCK, false));
    EXPECT(LOCKED_SETTING, CONFIGURE, .partition = ORDERS, PATCH(SETTING_DELETE, true));
    EXPECT(LOCKED_SETTING, CONFIGURE, .partition = ORDERS, PATCH(SETTING_UNCLEAN_ELECTION, true));
    EXPECT(LOCKED_SETTING, CONFIGURE, .partition = ORDERS, PATCH(SETTING_RETENTION_BYTES, 1));
    EXPECT(LOCKED_SETTING, CONFIGURE, .partition = ORDERS, PATCH(SETTING_RETENTION_MS, 89999));
    EXPECT(RETENTION_LOCKED, REMOVE_FILE, .partition = ORDERS, .name = "f");
    EXPECT(RETENTION_LOCKED, RENAME_FILE, .partition = ORDERS, .name = "g", .new_name = "f",
           .replace = true);
    EXPECT(RETENTION_LOCKED, REMOVE_PARTITION, .name = "orders");

    /* Off keeps records for ever, so there is no way back from it. */
    EXPECT(NONE, CONFIGURE, .partition = ORDERS, PATCH(SETTING_RETENTION_MS, 90001));
    EXPECT(NONE, CONFIGURE, .partition = ORDERS, PATCH(SETTING_RETENTION_MS, 0));
    EXPECT(LOCKED_SETTING, CONFIGURE, .partition = ORDERS, PATCH(SETTING_RETENTION_MS, 99999));
}

static void a_default_lock_binds_only_the_partitions_that_got_it(void **state)
{
    (void)state;
    EXPECT(NONE, CONFIGURE, PATCH(SETTING_RETENTION_LOCK, true));
    EXPECT(LOCKED_SETTING, CREATE_PARTITION, .name = "p", PATCH(SETTING_RETENTION_BYTES, 1));
    EXPECT(NONE, CREATE_PARTITION, .name = "locked", PATCH(SETTING_RETENTION_MS, 90000));
    EXPECT(NONE, CREATE_PARTITION, .name = "free", PATCH(SETTING_RETENTION_LOCK, false));
    EXPECT(NONE, CONFIGURE, PATCH(SETTING_RETENTION_LOCK, false));
    EXPECT(RETENTION_LOCKED, REMOVE_PARTITION, .name = "locked");
    EXPECT(NONE, REMOVE_PARTITION, .name = "free");
}

static void an_expiry_that_was_proposed_before_the_lock_is_void(void **state)
{
    (void)state;
    EXPECT(NONE, ROTATE_FILE, .partition = ORDERS, .partition_epoch = partition_epoch(),
           .file = FILE_F);
    uint64_t before = partition_epoch();
    EXPECT(NONE, CONFIGURE, .partition = ORDERS, PATCH(SETTING_RETENTION_LOCK, true));
    EXPECT(OUTDATED, EXPIRE_FILE, .partition = ORDERS, .partition_epoch = before, .file = FILE_F);
}

static void only_the_attributes_named_change(void **state)
{
    (void)state;
    const struct meta_file *file = metadata_file(metadata, FILE_F);
    assert_int_equal(file->attributes.mode, 0640);
    EXPECT(NONE, SET_ATTRIBUTES, .file = FILE_F, .changed = ATTRIBUTE_GID | ATTRIBUTE_MTIME,
           .attributes = {0777, 1, 2, 3, 4, 5}, .size = 60);
    assert_int_equal(file->attributes.mode, 0640);
    assert_int_equal(file->attributes.uid, 7);
    assert_int_equal(file->attributes.gid, 2);
    assert_int_equal(file->attributes.mtime_ns, 4);
    assert_int_equal(file->attributes.ctime_ns, metadata->index);
    assert_int_equal(file->mtime_size, 60);

    EXPECT(NONE, SET_ATTRIBUTES, .partition = ORDERS, .changed = ATTRIBUTE_MODE,
           .attributes.mode = 041777);
    EXPECT(NONE, SET_ATTRIBUTES, .changed = ATTRIBUTE_UID, .attributes.uid = 9);
    assert_int_equal(orders()->attributes.mode, 01777);
    assert_int_equal(metadata->root.uid, 9);
    assert_int_equal(metadata->root.gid, OWNER_MOUNTER);
}

static void only_a_fit_replica_can_be_preferred(void **state)
{
    (void)state;
    EXPECT(NOT_REPLICA, PREFER_LEADER, .partition = ORDERS, .node = 4);
    EXPECT_FROM(4, NOT_REPLICA, SUSPECT, .partition = ORDERS);
    EXPECT(NONE, PREFER_LEADER, .partition = ORDERS, .node = 2);
    assert_int_equal(orders()->leadership.leader, 1);
    assert_int_equal(orders()->leadership.successor, 2);
    EXPECT(NONE, PREFER_LEADER, .partition = ORDERS, .node = 1);
    assert_int_equal(orders()->leadership.successor, 0);

    fence(3);
    EXPECT(NOT_IN_SYNC, PREFER_LEADER, .partition = ORDERS, .node = 3);
    EXPECT_FROM(2, NONE, SET_FULL, .full = true);
    EXPECT(DISK_FULL, PREFER_LEADER, .partition = ORDERS, .node = 2);
}

static void only_the_present_leader_changes_the_isr(void **state)
{
    (void)state;
    EXPECT_FROM(2, OUTDATED, ALTER_ISR, .partition = ORDERS, .partition_epoch = partition_epoch(),
                .isr = NODES(1, 2));
    EXPECT(OUTDATED, ALTER_ISR, .partition = ORDERS, .partition_epoch = partition_epoch() - 1,
           .isr = NODES(1, 2));
    EXPECT(OUTDATED, ALTER_ISR, .partition = ORDERS, .partition_epoch = partition_epoch(),
           .isr = NODES(2, 3));
    EXPECT(OUTDATED, ALTER_ISR, .partition = ORDERS, .partition_epoch = partition_epoch(),
           .isr = NODES(1, 4));
    EXPECT(NONE, ALTER_ISR, .partition = ORDERS, .partition_epoch = partition_epoch(),
           .isr = NODES(1));

    fence(2);
    EXPECT_FROM(3, NONE, SET_FULL, .full = true);
    EXPECT(OUTDATED, ALTER_ISR, .partition = ORDERS, .partition_epoch = partition_epoch(),
           .isr = NODES(1, 2));
    EXPECT(OUTDATED, ALTER_ISR, .partition = ORDERS, .partition_epoch = partition_epoch(),
           .isr = NODES(1, 3));
}

static void a_hand_over_goes_to_an_isr_member(void **state)
{
    (void)state;
    fence(3);
    EXPECT(OUTDATED, HAND_OVER, .partition = ORDERS, .partition_epoch = partition_epoch(),
           .node = 3);
    EXPECT(OUTDATED, HAND_OVER, .partition = ORDERS, .partition_epoch = partition_epoch() - 1,
           .node = 2);
    EXPECT_FROM(2, OUTDATED, HAND_OVER, .partition = ORDERS, .partition_epoch = partition_epoch(),
                .node = 2);
    EXPECT(NONE, HAND_OVER, .partition = ORDERS, .partition_epoch = partition_epoch(), .node = 1);
    EXPECT(NONE, HAND_OVER, .partition = ORDERS, .partition_epoch = partition_epoch(), .node = 2);
    assert_int_equal(orders()->leadership.leader, 2);
    assert_int_equal(orders()->leadership.leader_epoch, 2);
}

static void an_unclean_recovery_needs_a_live_replica_and_no_better_choice(void **state)
{
    (void)state;
    EXPECT_FROM(3, NONE, SUSPECT, .partition = ORDERS);
    EXPECT(OUTDATED, ELECT_RECOVERED, .partition = ORDERS, .partition_epoch = partition_epoch(),
           .node = 3, .unclean = true);
    fence(2);
    fence(1);
    EXPECT(OUTDATED, ELECT_RECOVERED, .partition = ORDERS, .partition_epoch = partition_epoch(),
           .node = 3);
    EXPECT(OUTDATED, ELECT_RECOVERED, .partition = ORDERS, .partition_epoch = partition_epoch(),
           .node = 2, .unclean = true);
    EXPECT(OUTDATED, ELECT_RECOVERED, .partition = ORDERS, .partition_epoch = partition_epoch(),
           .node = 4, .unclean = true);
    EXPECT(OUTDATED, ELECT_RECOVERED, .partition = ORDERS, .partition_epoch = 0, .node = 3,
           .unclean = true);
    EXPECT(NONE, ELECT_RECOVERED, .partition = ORDERS, .partition_epoch = partition_epoch(),
           .node = 3, .unclean = true);
    assert_int_equal(orders()->leadership.leader, 3);
}

static void only_a_new_start_undoes_a_stop(void **state)
{
    (void)state;
    EXPECT(OUTDATED, SET_NODE_STATE, .node = 5, .state = NODE_FENCED);
    EXPECT(OUTDATED, SET_NODE_STATE, .node = 2, .node_incarnation = 0, .state = NODE_FENCED);
    EXPECT(NONE, SET_NODE_STATE, .node = 2, .node_incarnation = 1, .state = NODE_STOPPED);
    EXPECT(OUTDATED, SET_NODE_STATE, .node = 2, .node_incarnation = 1, .state = NODE_LIVE);
    EXPECT_FROM(2, NONE, REGISTER, .rebooted = false);
    assert_true(change.every_partition);
    assert_int_equal(metadata->live, NODES(1, 2, 3, 4));
}

static void exceptions_reverse_a_registrations_suspicion(void **state)
{
    (void)state;
    static const uint8_t second_and_unknown[] = {NO_SUCH_ID, 0, 0, 0, 3, 0, 0, 0};
    struct slice exceptions = {second_and_unknown, sizeof second_and_unknown};
    EXPECT(NONE, CREATE_PARTITION, .name = "first", .replica_count = 1, .replicas = {4});
    EXPECT(NONE, CREATE_PARTITION, .name = "second", .replica_count = 1, .replicas = {4});
    const struct leadership *first = &metadata_partition(metadata, 2)->leadership;
    const struct leadership *second = &metadata_partition(metadata, 3)->leadership;

    EXPECT_FROM(4, NONE, REGISTER, .rebooted = true, .exceptions = exceptions);
    assert_int_equal(first->last_known, NODES(4));
    assert_int_equal(second->leader, 4);
    assert_int_equal(second->replica_epochs[0], metadata->index);

    EXPECT(NONE, ELECT_RECOVERED, .partition = 2, .partition_epoch = first->partition_epoch,
           .node = 4);
    EXPECT_FROM(4, NONE, REGISTER, .rebooted = false, .exceptions = exceptions);
    assert_int_equal(first->leader, 4);
    assert_int_equal(second->last_known, NODES(4));
}

static void assert_ignored(const struct command *command)
{
    struct metadata *before = sample_copy(metadata);
    metadata_apply(metadata, ++before->index, command);
    assert_true(sample_equal(before, metadata));
    metadata_free(before);
}

static void a_repeat_changes_nothing(void **state)
{
    (void)state;
    struct command removal = {.type = COMMAND_REMOVE_FILE, .partition = ORDERS, .name = "f"};
    sample_sign(metadata, 2, &removal);
    sample_apply_checked(metadata, &removal);
    EXPECT(NONE, CREATE_FILE, .partition = ORDERS, .name = "f");
    assert_ignored(&removal);
    EXPECT_FROM(2, NONE, SET_FULL, .full = false);
    assert_ignored(&removal);

    struct command registration = {.type = COMMAND_REGISTER};
    sample_sign(metadata, 2, &registration);
    sample_apply_checked(metadata, &registration);
    assert_ignored(&registration);
    assert_ignored(&removal);
}

static void unknown_and_wiped_nodes_are_ignored(void **state)
{
    (void)state;
    assert_ignored(&(struct command){.type = COMMAND_REGISTER, .origin = 5, .incarnation = 1});
    assert_ignored(&(struct command){.type = COMMAND_SET_FULL, .serial = 1, .full = true});
    assert_ignored(&(struct command){
        .type = COMMAND_REGISTER, .origin = 2, .incarnation = 9, .serial = 1, .storage_id = 77});
}

/* Creates names until one is refused, and returns why. */
static enum refusal exhaust(struct command command)
{
    enum refusal refusal = REFUSAL_NONE;
    for (uint32_t i = 0; i <= FILES_MAX && !refusal; i++) {
        snprintf(command.name, sizeof command.name, "%u", i);
        refusal = sample_apply(metadata, 1, command).refusal;
    }
    return refusal;
}

static void counts_and_ids_have_limits(void **state)
{
    (void)state;
    struct command partition = {.type = COMMAND_CREATE_PARTITION, .name = "more"};
    assert_int_equal(exhaust(partition), REFUSAL_PARTITION_LIMIT);
    assert_int_equal(HASH_CNT(by_id, metadata->partitions), PARTITIONS_MAX);
    assert_int_equal(exhaust((struct command){.type = COMMAND_CREATE_FILE, .partition = ORDERS}),
                     REFUSAL_FILE_LIMIT);
    assert_int_equal(HASH_CNT(by_id, metadata->files), FILES_MAX);
    metadata_free(sample_copy(metadata));

    metadata_remove_partition(metadata, metadata_partition_named(metadata, "0"));
    metadata->next_partition_id = PARTITION_ID_MAX;
    assert_int_equal(sample_apply(metadata, 1, partition).id, PARTITION_ID_MAX);
    metadata_remove_partition(metadata, metadata_partition_named(metadata, "more"));
    assert_int_equal(sample_apply(metadata, 1, partition).refusal, REFUSAL_PARTITION_LIMIT);
}

static void file_ids_do_not_wrap(void **state)
{
    (void)state;
    struct command file = {.type = COMMAND_CREATE_FILE, .partition = ORDERS, .name = "last"};
    metadata->next_file_id = FILE_ID_MAX;
    assert_int_equal(sample_apply(metadata, 1, file).id, FILE_ID_MAX);
    file.name[0] = 'p';
    assert_int_equal(sample_apply(metadata, 1, file).refusal, REFUSAL_ID_LIMIT);
    metadata_free(sample_copy(metadata));
}

static void leader_epochs_do_not_wrap(void **state)
{
    (void)state;
    struct leadership *last = &metadata_partition(metadata, ORDERS)->leadership;
    nodeset in_sync = last->isr;
    last->leader_epoch = LEADER_EPOCH_MAX - 1;
    struct command command = {.type = COMMAND_HAND_OVER, .partition = ORDERS, .node = last->leader};
    for (int i = 0; i < 2; i++) {
        command.partition_epoch = last->partition_epoch;
        assert_int_equal(sample_apply(metadata, command.node, command).refusal, REFUSAL_NONE);
        assert_int_equal(last->leader_epoch, LEADER_EPOCH_MAX);
        assert_int_equal(last->leader, i == 0 ? command.node : 0);
    }
    assert_int_equal(last->elr, in_sync);

    command.type = COMMAND_ELECT_RECOVERED;
    command.partition_epoch = last->partition_epoch;
    command.unclean = true;
    assert_int_equal(sample_apply(metadata, 1, command).refusal, REFUSAL_EPOCH_LIMIT);
    metadata_free(sample_copy(metadata));
}

static void every_refusal_has_words(void **state)
{
    (void)state;
    struct problem problem;
    assert_int_equal(refusal_explain(REFUSAL_NONE, &problem), 0);
    for (enum refusal refusal = REFUSAL_NONE + 1; refusal < REFUSAL_COUNT; refusal++) {
        assert_true(refusal_explain(refusal, &problem) < 0);
        assert_true(problem.cause[0] && (problem.remedy[0] || problem.code == -ENOENT));
    }
}

static void random_commands_keep_the_sets_in_order(void **state)
{
    (void)state;
    struct random random = {1};
    uint64_t never_done = (UINT64_C(1) << COMMAND_ADD_NODE) - 1; /* A bit for each type. */
    for (int i = 0; i < 10000 || (never_done && i < 200000); i++) {
        /* Only a node that is leaving gives COMMAND_DRAIN something to do. */
        NODESET_FOREACH(id, metadata->members)
            metadata->nodes[id]->leaving = id == (node_id)i / 100 % 8;
        metadata_derive_node_sets(metadata);
        struct command command = sample_command(metadata, &random);
        sample_apply_checked(metadata, &command);
        if (!metadata->nodes[command.origin]->outcomes[command.slot].refusal)
            never_done &= ~(UINT64_C(1) << command.type);
        for (struct meta_partition *each = metadata->partitions; each; each = each->by_id.next) {
            const struct leadership *leadership = &each->leadership;
            assert_int_equal(leadership->isr & ~metadata->live, 0);
            assert_true(leadership->leader || !(leadership->elr & metadata->live));
            if (nodeset_count(leadership->isr) >= metadata_min_isr(each))
                assert_int_equal(leadership->elr | leadership->last_known, 0);
        }
    }
    assert_int_equal(never_done, 0);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_partition_needs_a_valid_free_name),
        TEST(replicas_are_different_members_and_match_the_factor),
        TEST(defaults_apply_only_to_later_partitions),
        TEST(ids_are_never_used_again),
        TEST(what_does_not_exist_is_refused),
        TEST(a_file_name_is_neither_reserved_nor_taken),
        TEST(a_rename_keeps_the_id_and_destroys_nothing),
        TEST(a_rename_replaces_a_file_where_rm_could_remove_it),
        TEST(a_retention_lock_cannot_be_undone),
        TEST(a_default_lock_binds_only_the_partitions_that_got_it),
        TEST(an_expiry_that_was_proposed_before_the_lock_is_void),
        TEST(only_the_attributes_named_change),
        TEST(only_a_fit_replica_can_be_preferred),
        TEST(only_the_present_leader_changes_the_isr),
        TEST(a_hand_over_goes_to_an_isr_member),
        TEST(an_unclean_recovery_needs_a_live_replica_and_no_better_choice),
        TEST(only_a_new_start_undoes_a_stop),
        TEST(exceptions_reverse_a_registrations_suspicion),
        TEST(a_repeat_changes_nothing),
        TEST(unknown_and_wiped_nodes_are_ignored),
        TEST(counts_and_ids_have_limits),
        TEST(file_ids_do_not_wrap),
        TEST(leader_epochs_do_not_wrap),
        TEST(every_refusal_has_words),
        TEST(random_commands_keep_the_sets_in_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
