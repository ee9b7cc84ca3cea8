/* Who may join and leave, who is to vote, and what a recovery does to partitions. */
#include <stdio.h>

#include "replication/metadata/membership.h"
#include "tests/unit/metadata_sample.h"
#include "tests/unit/words.h"

/* Three nodes, and the partition "orders" on all of them. */
static struct metadata *metadata;

static struct outcome run(node_id origin, struct command command)
{
    sample_sign(metadata, origin, &command);
    command.storage_id = command.type == COMMAND_REGISTER ? origin : command.storage_id;
    sample_apply_checked(metadata, &command);
    assert_int_equal(metadata->nodes[origin]->outcomes[0].serial, command.serial);
    return metadata->nodes[origin]->outcomes[0];
}

#define EXPECT_FROM(origin, expected, kind, ...)                                                   \
    assert_int_equal(run(origin, (struct command){.type = COMMAND_##kind, __VA_ARGS__}).refusal,   \
                     REFUSAL_##expected)
#define EXPECT(...) EXPECT_FROM(1, __VA_ARGS__)

static void fence(node_id id)
{
    EXPECT(NONE, SET_NODE_STATE, .node = id, .state = NODE_FENCED,
           .node_incarnation = metadata->nodes[id]->incarnation);
}

static node_id add(void)
{
    node_number number = node_number_after(metadata_last_number(metadata), metadata->members);
    struct command command = {
        .type = COMMAND_ADD_NODE, .node = node_id_of(number), .lap = node_lap_of(number)};
    snprintf(command.address, sizeof command.address, "added%u.invalid:7420", command.node);
    assert_int_equal(run(1, command).refusal, REFUSAL_NONE);
    return command.node;
}

static void start(node_id id)
{
    EXPECT_FROM(id, NONE, REGISTER, .rebooted = false);
}

static const struct leadership *leadership_of(const char *name)
{
    return &metadata_partition_named(metadata, name)->leadership;
}

static int set_up(void **state)
{
    (void)state;
    metadata = sample_metadata(3);
    EXPECT(NONE, CREATE_PARTITION, .name = "orders", .replica_count = 3, .replicas = {1, 2, 3});
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    metadata_free(metadata);
    return 0;
}

static void a_newcomer_needs_the_next_id_and_an_address_of_its_own(void **state)
{
    (void)state;
    EXPECT(OUTDATED, ADD_NODE, .node = 5, .address = "d:1");
    EXPECT(ADDRESS, ADD_NODE, .node = 4, .address = "no port");
    EXPECT(ADDRESS, ADD_NODE, .node = 4, .address = "0.0.0.0:1");
    EXPECT(ADDRESS, ADD_NODE, .node = 4, .address = "NODE2.invalid:7420");
    EXPECT(ADDRESS_TAKEN, ADD_NODE, .node = 4, .address = "node2.invalid:7420");
    EXPECT(NONE, ADD_NODE, .node = 4, .address = "d:1");
    EXPECT(OUTDATED, ADD_NODE, .node = 4, .address = "e:1");
}

/* The command can still commit: when that node returns, and before it has registered. */
static void one_of_two_voters_cannot_be_replaced(void **state)
{
    (void)state;
    membership_set_voters(metadata, nodeset_of(1) | nodeset_of(2));
    fence(2);
    EXPECT(MAJORITY, ADD_NODE, .node = 4, .replaced = 2, .address = "d:1");
}

static void ids_are_never_given_out_again(void **state)
{
    (void)state;
    while (metadata->last_node_id < NODES_MAX) {
        node_id id = add();
        EXPECT(NONE, REMOVE_NODE, .node = id);
        EXPECT(NONE, EXPEL_NODE, .node = id);
    }
    assert_int_equal(metadata->members, NODES(1, 2, 3));
    EXPECT(OUTDATED, ADD_NODE, .node = 4, .address = "d:1");

    struct roster roster;
    membership_roster(metadata, &roster);
    assert_int_equal(roster_shut_out(&roster), ~NODES(1, 2, 3));

    /* Node 68 has the place of node 4, and no command of that node or about it counts. */
    assert_int_equal(metadata_number(metadata, add()), 68);
    struct roster older = roster, newer;
    membership_roster(metadata, &newer);
    roster_merge(&roster, &newer);
    roster_merge(&roster, &older);
    assert_true(roster_refuses(&roster, 4, 0) && !roster_refuses(&roster, 4, 1));
    assert_false(roster_refuses(&older, 4, 1));
    EXPECT(NO_NODE, REMOVE_NODE, .node = 4);
    EXPECT(NO_NODE, MOVE_NODE, .node = 4, .address = "d:1");
    struct command late = {.type = COMMAND_REGISTER, .origin = 4, .incarnation = 9};
    metadata_apply(metadata, metadata->index + 1, &late);
    assert_int_equal(metadata->nodes[4]->incarnation, 0);

    while (nodeset_count(metadata->members) < NODES_MAX)
        add();
    EXPECT(NODE_LIMIT, ADD_NODE, .node = 4, .lap = 2, .address = "d:1");
}

static void a_node_moves_only_to_an_address_of_its_own(void **state)
{
    (void)state;
    struct roster roster;
    membership_roster(metadata, &roster);
    EXPECT(NO_NODE, MOVE_NODE, .node = 4, .address = "d:1");
    EXPECT(ADDRESS, MOVE_NODE, .node = 3, .address = "0.0.0.0:1");
    EXPECT(ADDRESS_TAKEN, MOVE_NODE, .node = 3, .address = "node2.invalid:7420");
    EXPECT(NONE, MOVE_NODE, .node = 3, .address = "node3.invalid:7420");
    assert_false(membership_has_news(metadata, &roster));
    EXPECT(NONE, MOVE_NODE, .node = 3, .address = "d:1");
    assert_true(membership_has_news(metadata, &roster));
    EXPECT(NONE, MOVE_NODE, .node = 2, .address = "node3.invalid:7420");
}

static void a_newcomer_follows_once_seen_and_votes_once_live(void **state)
{
    (void)state;
    add();
    assert_int_equal(membership_plan(metadata).members, NODES(1, 2, 3, 4));
    assert_int_equal(membership_plan(metadata).followers, NODES(1, 2, 3));

    EXPECT(NONE, RECORD_STORAGE, .node = 4, .storage_id = 4);
    EXPECT(OUTDATED, RECORD_STORAGE, .node = 4, .storage_id = 5);
    assert_int_equal(membership_plan(metadata).followers, NODES(1, 2, 3, 4));
    assert_int_equal(membership_plan(metadata).voters, NODES(1, 2, 3));
    start(4);
    assert_int_equal(membership_plan(metadata).voters, NODES(1, 2, 3, 4));
}

static void the_first_five_vote_in_whatever_order_they_start(void **state)
{
    (void)state;
    for (node_id id = 4; id <= 7; id++)
        add();
    start(7);
    start(6);
    membership_set_voters(metadata, membership_plan(metadata).voters);
    assert_int_equal(metadata->voters, NODES(1, 2, 3, 6, 7));
    start(4);
    start(5);
    fence(2);
    assert_int_equal(membership_plan(metadata).voters, NODES(1, 2, 3, 4, 5));
}

static void new_partitions_count_only_on_nodes_that_have_started(void **state)
{
    (void)state;
    metadata_free(metadata);
    metadata = sample_metadata(1);
    add();
    add();
    EXPECT(NONE, CREATE_PARTITION, .name = "early");
    assert_int_equal(leadership_replicas(leadership_of("early")), NODES(1));

    start(2);
    start(3);
    add();
    fence(3);
    EXPECT(NONE, CREATE_PARTITION, .name = "late");
    assert_int_equal(leadership_replicas(leadership_of("late")), NODES(1, 2, 3));
}

static void a_removal_leaves_a_majority_up(void **state)
{
    (void)state;
    EXPECT(NO_NODE, REMOVE_NODE, .node = 4);
    fence(3);
    EXPECT(MAJORITY, REMOVE_NODE, .node = 2);
    EXPECT(NONE, REMOVE_NODE, .node = 3);
    EXPECT(NONE, REMOVE_NODE, .node = 3);
    EXPECT(NONE, REMOVE_NODE, .node = 2);
    add();
    EXPECT(LAST_NODE, REMOVE_NODE, .node = 1);
}

static void a_last_replica_goes_only_while_it_can_be_copied(void **state)
{
    (void)state;
    EXPECT(NONE, CREATE_PARTITION, .name = "lone", .replica_count = 1, .replicas = {3});
    fence(3);
    EXPECT(LAST_REPLICA, ADD_NODE, .node = 4, .address = "d:1", .replaced = 3);
    EXPECT(LAST_REPLICA, REMOVE_NODE, .node = 3);
    assert_int_equal(metadata->nodes[1]->outcomes[0].id,
                     metadata_partition_named(metadata, "lone")->id);
    start(3);
    EXPECT(NONE, REMOVE_NODE, .node = 3);
}

static void a_node_is_expelled_only_when_it_has_nothing_left(void **state)
{
    (void)state;
    EXPECT(NONE, REMOVE_NODE, .node = 3);
    assert_int_equal(membership_plan(metadata).voters, NODES(1, 2, 3));
    EXPECT(NONE, REMOVE_PARTITION, .name = "orders");
    assert_int_equal(membership_plan(metadata).voters, NODES(1, 2));

    EXPECT(OUTDATED, EXPEL_NODE, .node = 3);
    membership_set_voters(metadata, NODES(1, 2));
    EXPECT(OUTDATED, EXPEL_NODE, .node = 3);
    fence(3);
    EXPECT(NONE, EXPEL_NODE, .node = 3);
    assert_int_equal(metadata->members, NODES(1, 2));
}

static void a_replaced_node_is_shut_out_and_its_replacement_can_be_replaced(void **state)
{
    (void)state;
    EXPECT(NODE_UP, ADD_NODE, .node = 4, .address = "node3.invalid:7420", .replaced = 3);
    fence(3);
    EXPECT(NONE, ADD_NODE, .node = 4, .address = "node3.invalid:7420", .replaced = 3);
    EXPECT(HAS_REPLACEMENT, ADD_NODE, .node = 5, .address = "e:1", .replaced = 3);

    struct command registration = {.type = COMMAND_REGISTER};
    sample_sign(metadata, 3, &registration);
    sample_apply_checked(metadata, &registration);
    assert_int_equal(metadata->live, NODES(1, 2));

    EXPECT(NONE, ADD_NODE, .node = 5, .address = "node3.invalid:7420", .replaced = 4);
    assert_int_equal(metadata->nodes[3]->replacement, 5);
    EXPECT(NONE, EXPEL_NODE, .node = 4);
}

static void recovery_leaves_each_partition_to_its_best_survivor(void **state)
{
    (void)state;
    EXPECT(NONE, CREATE_PARTITION, .name = "behind", .replica_count = 2, .replicas = {2, 1});
    EXPECT(NONE, CREATE_PARTITION, .name = "elsewhere", .replica_count = 2, .replicas = {2, 3});
    const struct meta_partition *behind = metadata_partition_named(metadata, "behind");
    EXPECT_FROM(2, NONE, ALTER_ISR, .partition = behind->id, .isr = NODES(2),
                .partition_epoch = behind->leadership.partition_epoch);
    EXPECT(NONE, REMOVE_NODE, .node = 1);

    EXPECT(NO_NODE, RECOVER, .lost = NODES(1, 2));
    EXPECT(NONE, RECOVER, .lost = NODES(2, 3));
    assert_int_equal(metadata->leaving, NODES(2, 3));
    assert_int_equal(leadership_of("orders")->leader, 1);
    assert_int_equal(metadata_min_isr(metadata_partition_named(metadata, "orders")), 1);
    assert_int_equal(leadership_of("behind")->last_known, NODES(1));
    assert_int_equal(leadership_of("elsewhere")->last_known, NODES(1));
    assert_int_equal(metadata->nodes[1]->replica_count, 3);

    membership_set_voters(metadata, NODES(1));
    assert_int_equal(membership_released(metadata), NODES(2, 3));
}

static node_id add_witness(void)
{
    EXPECT(NONE, ADD_NODE, .node = 4, .address = "d:1", .witness = true);
    start(4);
    return 4;
}

static void a_witness_votes_and_is_given_no_replica(void **state)
{
    (void)state;
    node_id witness = add_witness();
    assert_int_equal(membership_plan(metadata).voters, NODES(1, 2, 3, 4));
    EXPECT(WITNESS, CREATE_PARTITION, .name = "p", .replica_count = 1, .replicas = {witness});
    uint32_t orders = metadata_partition_named(metadata, "orders")->id;
    EXPECT(WITNESS, REASSIGN, .partition = orders, .replica_count = 1, .replicas = {witness});

    EXPECT(NONE, REMOVE_NODE, .node = 3);
    EXPECT(NONE, DRAIN, .partition = orders);
    assert_int_equal(placement_set(&leadership_of("orders")->target), NODES(1, 2));
    fence(2);
    EXPECT(NONE, CREATE_PARTITION, .name = "p");
    assert_int_equal(leadership_replicas(leadership_of("p")), NODES(1, 2));
    start(2);
    EXPECT(NONE, REMOVE_NODE, .node = 2);
    EXPECT(LAST_NODE, REMOVE_NODE, .node = 1);
}

static void a_witness_is_replaced_by_a_witness(void **state)
{
    (void)state;
    fence(add_witness());
    EXPECT(NONE, ADD_NODE, .node = 5, .address = "d:1", .replaced = 4);
    assert_int_equal(metadata->witnesses, NODES(4, 5));
}

static void a_recovered_witness_takes_replicas_only_if_it_is_alone(void **state)
{
    (void)state;
    node_id witness = add_witness();
    EXPECT(NONE, CREATE_PARTITION, .name = "lone", .replica_count = 1, .replicas = {3});
    EXPECT_FROM(witness, NONE, RECOVER, .lost = NODES(2, 3));
    assert_int_equal(leadership_replicas(leadership_of("lone")), NODES(1));
    assert_int_equal(metadata->witnesses, NODES(4));

    EXPECT_FROM(witness, NONE, RECOVER, .lost = NODES(1));
    assert_int_equal(leadership_replicas(leadership_of("lone")), NODES(4));
    assert_int_equal(metadata->witnesses, 0);
}

static void rosters_merge_whichever_is_older(void **state)
{
    (void)state;
    struct roster old;
    struct roster recent;
    membership_roster(metadata, &old);
    fence(3);
    EXPECT(NONE, ADD_NODE, .node = 4, .address = "d:1", .replaced = 3);
    membership_roster(metadata, &recent);

    roster_merge(&recent, &old);
    roster_merge(&old, &recent);
    assert_true(old.members == NODES(1, 2, 4) && recent.members == old.members);
    assert_int_equal(roster_shut_out(&old), NODES(3));
    assert_string_equal(old.address[4], "d:1");
}

static void mix_in_membership(struct command *command, struct random *random)
{
    command->type = RANDOM_OF(random, COMMAND_ADD_NODE, COMMAND_ADD_NODE, COMMAND_REMOVE_NODE,
                              COMMAND_RECORD_STORAGE, COMMAND_EXPEL_NODE, COMMAND_EXPEL_NODE,
                              COMMAND_EXPEL_NODE, COMMAND_RECOVER);
    command->lost = nodeset_of(command->node);
    command->storage_id = command->node;
    if (command->type == COMMAND_ADD_NODE) {
        command->replaced = random_percent(random, 50) ? command->node : 0;
        command->witness = random_percent(random, 25);
        command->node = MIN(metadata->last_node_id + 1, NODES_MAX);
        snprintf(command->address, sizeof command->address, "n%u:1", command->node);
    }
    sample_sign(metadata, command->origin, command);
}

/* Each command also goes through its encoding, and the result through a snapshot. */
static void random_commands_always_leave_somewhere_to_go(void **state)
{
    (void)state;
    struct random random = {1};
    uint32_t successes[COMMAND_TYPE_COUNT] = {0};
    for (int i = 0; i < 4000; i++) {
        struct command command = sample_command(metadata, &random);
        if (random_percent(&random, 4))
            mix_in_membership(&command, &random);
        struct buffer bytes = {0};
        command_encode(&command, &bytes);
        assert_int_equal(command_decode(buffer_slice(&bytes), &command), 0);
        sample_apply_checked(metadata, &command);
        buffer_free(&bytes);

        const struct outcome *outcome = &metadata->nodes[command.origin]->outcomes[command.slot];
        successes[command.type] += outcome->serial == command.serial && !outcome->refusal;
        assert_int_not_equal(metadata_settled(metadata), 0);
        assert_int_equal(metadata->lost & metadata->live, 0);
        NODESET_FOREACH(id, metadata->witnesses)
            assert_int_equal(metadata->nodes[id]->replica_count, 0);
        if (membership_plan(metadata).voters && random_percent(&random, 10))
            membership_set_voters(metadata, membership_plan(metadata).voters);
    }
    for (enum command_type type = COMMAND_ADD_NODE; type <= COMMAND_RECOVER; type++)
        assert_int_not_equal(successes[type], 0);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_newcomer_needs_the_next_id_and_an_address_of_its_own),
        TEST(one_of_two_voters_cannot_be_replaced),
        TEST(ids_are_never_given_out_again),
        TEST(a_node_moves_only_to_an_address_of_its_own),
        TEST(a_newcomer_follows_once_seen_and_votes_once_live),
        TEST(the_first_five_vote_in_whatever_order_they_start),
        TEST(new_partitions_count_only_on_nodes_that_have_started),
        TEST(a_removal_leaves_a_majority_up),
        TEST(a_last_replica_goes_only_while_it_can_be_copied),
        TEST(a_node_is_expelled_only_when_it_has_nothing_left),
        TEST(a_replaced_node_is_shut_out_and_its_replacement_can_be_replaced),
        TEST(recovery_leaves_each_partition_to_its_best_survivor),
        TEST(a_witness_votes_and_is_given_no_replica),
        TEST(a_witness_is_replaced_by_a_witness),
        TEST(a_recovered_witness_takes_replicas_only_if_it_is_alone),
        TEST(rosters_merge_whichever_is_older),
        TEST(random_commands_always_leave_somewhere_to_go),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
