#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include "replication/metadata/move.h"
#include "tests/unit/metadata_sample.h"

#include <cmocka.h>

static struct metadata *metadata;

static struct meta_partition *partition(void)
{
    return metadata_partition(metadata, 1);
}

static struct leadership *leadership(void)
{
    return &partition()->leadership;
}

/* Nodes are letters here, so that there can be more than nine: "A" is node 1. */
static struct command with_replicas(enum command_type type, const char *letters)
{
    struct command command = {.type = type, .partition = 1, .name = "p"};
    for (; *letters; letters++)
        command.replicas[command.replica_count++] = (node_id)(*letters - 'A' + 1);
    return command;
}

static nodeset set_of(const char *letters)
{
    nodeset set = 0;
    for (; *letters; letters++)
        set |= nodeset_of((node_id)(*letters - 'A' + 1));
    return set;
}

static const char *letters_of(const node_id *nodes, uint32_t count)
{
    static char letters[ASSIGNED_MAX + 1];
    for (uint32_t i = 0; i < count; i++)
        letters[i] = (char)('A' + nodes[i] - 1);
    letters[count] = '\0';
    return letters;
}

#define EXPECT_MOVE(assignment, goal)                                                              \
    do {                                                                                           \
        assert_string_equal(letters_of(leadership()->replicas, leadership()->replica_count),       \
                            assignment);                                                           \
        assert_string_equal(letters_of(leadership()->target.nodes, leadership()->target.count),    \
                            goal);                                                                 \
    } while (0)

static enum refusal apply(node_id origin, struct command command)
{
    command.partition_epoch = partition() ? leadership()->partition_epoch : 0;
    return sample_apply(metadata, origin, command).refusal;
}

static void begin(uint32_t node_count, const char *replicas)
{
    metadata_free(metadata);
    metadata = sample_metadata(node_count);
    assert_int_equal(apply(1, with_replicas(COMMAND_CREATE_PARTITION, replicas)), REFUSAL_NONE);
}

static enum refusal reassign(const char *replicas)
{
    return apply(1, with_replicas(COMMAND_REASSIGN, replicas));
}

static void set_isr(const char *members)
{
    struct command command = {.type = COMMAND_ALTER_ISR, .partition = 1, .isr = set_of(members)};
    assert_int_equal(apply(leadership()->leader, command), REFUSAL_NONE);
}

static void set_node_state(node_id id, enum node_state state)
{
    struct command command = {.type = COMMAND_SET_NODE_STATE, .node = id, .state = state};
    command.node_incarnation = metadata->nodes[id]->incarnation;
    assert_int_equal(apply(id, command), REFUSAL_NONE);
}

static void set_minimum(uint64_t minimum)
{
    partition()->settings.value[SETTING_MIN_ISR] = minimum;
}

static void leave(node_id id, node_id replacement)
{
    metadata->nodes[id]->leaving = true;
    metadata->nodes[id]->replacement = replacement;
    metadata_derive_node_sets(metadata);
}

static enum refusal drain(void)
{
    return apply(1, (struct command){.type = COMMAND_DRAIN, .partition = 1});
}

/* Does what the leaders would. Returns whether the move could be finished. */
static bool finish(void)
{
    node_id finisher = move_finisher(metadata, leadership(), &partition()->settings);
    struct command command = {.type = COMMAND_HAND_OVER, .partition = 1, .node = finisher};
    if (finisher && finisher != leadership()->leader)
        assert_int_equal(apply(leadership()->leader, command), REFUSAL_NONE);
    command.type = COMMAND_FINISH_MOVE;
    return apply(leadership()->leader, command) == REFUSAL_NONE;
}

static void old_replicas_go_in_one_epoch_once_the_new_are_in_sync(void **state)
{
    (void)state;
    begin(5, "ABC");
    assert_int_equal(reassign("DEC"), REFUSAL_NONE);
    EXPECT_MOVE("ABCDE", "DEC");
    assert_int_equal(leadership()->leader_epoch, 1);
    set_isr("ABCD");
    assert_false(finish());

    set_isr("ABCDE");
    assert_int_equal(apply(1, (struct command){.type = COMMAND_FINISH_MOVE, .partition = 1}),
                     REFUSAL_OUTDATED);
    assert_true(finish());
    EXPECT_MOVE("DEC", "");
    assert_int_equal(leadership()->leader, 4);
    assert_int_equal(leadership()->leader_epoch, 3);
    assert_int_equal(leadership()->isr, set_of("CDE"));
    assert_int_equal(leadership()->dropped, set_of("AB"));
    assert_int_equal(metadata->nodes[1]->replica_count, 0);
    assert_int_equal(metadata->nodes[4]->preferred_count, 1);
}

static void asking_again_changes_nothing(void **state)
{
    (void)state;
    begin(4, "ABC");
    uint64_t version = leadership()->partition_epoch;
    assert_int_equal(reassign("ABC"), REFUSAL_NONE);
    assert_int_equal(leadership()->partition_epoch, version);
    assert_int_equal(reassign("ABD"), REFUSAL_NONE);
    version = leadership()->partition_epoch;
    assert_int_equal(reassign("ABD"), REFUSAL_NONE);
    assert_int_equal(leadership()->partition_epoch, version);
}

static void bad_targets_are_refused(void **state)
{
    (void)state;
    begin(4, "ABC");
    leave(4, 0);
    assert_int_equal(reassign(""), REFUSAL_REPLICAS);
    assert_int_equal(reassign("AA"), REFUSAL_REPLICAS);
    assert_int_equal(reassign("AE"), REFUSAL_REPLICAS);
    assert_int_equal(reassign("AD"), REFUSAL_NODE_LEAVING);
    EXPECT_MOVE("ABC", "");
}

static void no_copy_in_sync_is_dropped_for_one_that_is_not(void **state)
{
    (void)state;
    begin(4, "ABC");
    set_minimum(1);
    set_isr("AB");
    assert_int_equal(reassign("BC"), REFUSAL_NONE);
    assert_false(finish());
    assert_int_equal(reassign("C"), REFUSAL_NONE);
    assert_false(finish());

    /* A replica that stays may be out of sync, if the partition is no worse off. */
    assert_int_equal(reassign("DBC"), REFUSAL_NONE);
    set_isr("ABD");
    assert_true(finish());
    assert_int_equal(leadership()->isr, set_of("BD"));
}

static void a_move_does_not_end_below_the_minimum(void **state)
{
    (void)state;
    begin(4, "ABC");
    set_minimum(3);
    set_isr("AB");
    assert_int_equal(reassign("DBC"), REFUSAL_NONE);
    set_isr("ABD");
    assert_false(finish());
    set_isr("ABCD");
    assert_true(finish());
}

static void a_newcomer_that_turns_suspect_starts_again(void **state)
{
    (void)state;
    begin(2, "A");
    assert_int_equal(reassign("B"), REFUSAL_NONE);
    set_isr("AB");
    assert_int_equal(apply(2, (struct command){.type = COMMAND_SUSPECT, .partition = 1}),
                     REFUSAL_NONE);
    assert_false(finish());
}

static void undoing_drops_a_newcomer_only_if_no_election_may_need_it(void **state)
{
    (void)state;
    begin(5, "ABC");
    assert_int_equal(reassign("DE"), REFUSAL_NONE);
    assert_int_equal(reassign("ABC"), REFUSAL_NONE);
    EXPECT_MOVE("ABC", "");
    assert_int_equal(leadership()->dropped, set_of("DE"));

    assert_int_equal(reassign("DE"), REFUSAL_NONE);
    assert_int_equal(leadership()->dropped, 0);
    set_isr("AD");
    set_node_state(4, NODE_FENCED);
    assert_int_equal(leadership()->elr, set_of("D"));
    assert_int_equal(reassign("ABC"), REFUSAL_NONE);
    EXPECT_MOVE("ABCD", "ABC");
    assert_false(finish());
    set_isr("AB");
    assert_true(finish());
    EXPECT_MOVE("ABC", "");
}

static void seven_replicas_move_to_seven_others(void **state)
{
    (void)state;
    begin(15, "ABCDEFG");
    assert_int_equal(reassign("HIJKLMN"), REFUSAL_NONE);
    assert_int_equal(reassign("HIJKLMO"), REFUSAL_NONE);
    set_isr("ABCDEFGHIJKLMO");
    metadata_free(sample_copy(metadata));
    assert_int_equal(reassign("HIJKLMN"), REFUSAL_MOVE_TOO_WIDE);
    assert_true(finish());
    EXPECT_MOVE("HIJKLMO", "");
}

static void a_recovery_during_a_wide_move_leaves_valid_metadata(void **state)
{
    (void)state;
    begin(14, "ABCDEFG");
    assert_int_equal(reassign("HIJKLMN"), REFUSAL_NONE);
    assert_int_equal(apply(1, (struct command){.type = COMMAND_RECOVER, .lost = set_of("B")}),
                     REFUSAL_NONE);
    metadata_free(sample_copy(metadata));
    assert_true(finish());
    EXPECT_MOVE("ACDEFGH", "");
}

static void the_minimum_rises_with_the_count_and_never_falls(void **state)
{
    (void)state;
    begin(3, "A");
    assert_int_equal(reassign("ABC"), REFUSAL_NONE);
    assert_int_equal(metadata_min_isr(partition()), 1);
    set_isr("ABC");
    assert_true(finish());
    assert_int_equal(partition()->settings.value[SETTING_REPLICATION_FACTOR], 3);
    assert_int_equal(metadata_min_isr(partition()), 2);

    assert_int_equal(reassign("A"), REFUSAL_NONE);
    assert_true(finish());
    assert_int_equal(partition()->settings.value[SETTING_MIN_ISR], 2);
    assert_int_equal(metadata_min_isr(partition()), 1);

    /* Newcomers do not raise the cap, which would stop writes until they had caught up. */
    assert_int_equal(reassign("AB"), REFUSAL_NONE);
    assert_int_equal(metadata_min_isr(partition()), 1);
}

static void a_replica_that_an_unclean_election_passed_over_is_not_deleted(void **state)
{
    (void)state;
    begin(2, "A");
    assert_int_equal(reassign("B"), REFUSAL_NONE);
    set_node_state(1, NODE_FENCED);
    struct command elect_recovered = {
        .type = COMMAND_ELECT_RECOVERED, .partition = 1, .node = 2, .unclean = true};
    assert_int_equal(apply(2, elect_recovered), REFUSAL_NONE);
    assert_true(finish());
    EXPECT_MOVE("B", "");
    assert_int_equal(leadership()->dropped, 0);
}

static void a_leaving_node_is_replaced_by_its_replacement_or_the_least_loaded(void **state)
{
    (void)state;
    begin(5, "ABC");
    assert_int_equal(drain(), REFUSAL_OUTDATED);
    struct command other = with_replicas(COMMAND_CREATE_PARTITION, "D");
    other.name[0] = 'q';
    assert_int_equal(apply(1, other), REFUSAL_NONE);

    leave(2, 4);
    set_node_state(4, NODE_FENCED);
    assert_int_equal(drain(), REFUSAL_OUTDATED);
    set_node_state(4, NODE_LIVE);
    leave(2, 0);
    assert_int_equal(drain(), REFUSAL_NONE);
    EXPECT_MOVE("ABCE", "AEC");

    leave(5, 4);
    assert_int_equal(drain(), REFUSAL_NONE);
    EXPECT_MOVE("ABCD", "ADC");
}

static void the_count_shrinks_only_when_no_node_is_left(void **state)
{
    (void)state;
    begin(4, "ABC");
    leave(3, 0);
    set_node_state(4, NODE_FENCED);
    assert_int_equal(drain(), REFUSAL_OUTDATED);
    leave(4, 0);
    assert_int_equal(drain(), REFUSAL_NONE);
    assert_true(finish());
    EXPECT_MOVE("AB", "");

    struct command other = {.type = COMMAND_CREATE_PARTITION, .name = "q"};
    assert_int_equal(apply(1, other), REFUSAL_NONE);
    assert_int_equal(leadership_replicas(&metadata_partition(metadata, 2)->leadership),
                     set_of("AB"));
}

static int tear_down(void **state)
{
    (void)state;
    metadata_free(metadata);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(old_replicas_go_in_one_epoch_once_the_new_are_in_sync),
        cmocka_unit_test(asking_again_changes_nothing),
        cmocka_unit_test(bad_targets_are_refused),
        cmocka_unit_test(no_copy_in_sync_is_dropped_for_one_that_is_not),
        cmocka_unit_test(a_move_does_not_end_below_the_minimum),
        cmocka_unit_test(a_newcomer_that_turns_suspect_starts_again),
        cmocka_unit_test(undoing_drops_a_newcomer_only_if_no_election_may_need_it),
        cmocka_unit_test(seven_replicas_move_to_seven_others),
        cmocka_unit_test(a_recovery_during_a_wide_move_leaves_valid_metadata),
        cmocka_unit_test(the_minimum_rises_with_the_count_and_never_falls),
        cmocka_unit_test(a_replica_that_an_unclean_election_passed_over_is_not_deleted),
        cmocka_unit_test(a_leaving_node_is_replaced_by_its_replacement_or_the_least_loaded),
        cmocka_unit_test(the_count_shrinks_only_when_no_node_is_left),
    };
    return cmocka_run_group_tests(tests, NULL, tear_down);
}
