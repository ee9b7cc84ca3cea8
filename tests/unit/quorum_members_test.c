/* Changes of a quorum's members, and its recovery. The group checks that each moves one vote. */
#include "replication/quorum/quorum_recovery.h"
#include "tests/unit/metadata_sample.h"
#include "tests/unit/quorum_group.h"

/* All of its nodes run, though only the founders are members. */
static struct group *founded(uint32_t founder_count, uint32_t size)
{
    struct group *group = group_new(size, 1);
    group->founder_count = founder_count;
    for (node_id id = 1; id <= size; id++)
        assert_int_equal(group_open(group, id), 0);
    assert_int_equal(group_agree(group, roster_ids(founder_count)), 1);
    return group;
}

/* Returns the voters after long enough to reach the plan, if that can be done. */
static nodeset pursue(struct group *group, nodeset members, nodeset voters)
{
    group->plan = (struct quorum_plan){members, members, voters};
    group_run(group, 4000);
    return group->voters;
}

static void one_grows_to_seven_and_shrinks_to_another(void **state)
{
    (void)state;
    struct group *group = founded(1, 7);
    assert_int_equal(pursue(group, roster_ids(7), roster_ids(5)), roster_ids(5));
    group_commit(group, 2);
    assert_int_equal(group->nodes[7].commands, 2);

    assert_int_equal(pursue(group, NODES(7), NODES(7)), NODES(7));
    for (node_id id = 1; id < 7; id++)
        group_kill(group, id);
    group_commit(group, 1);
    assert_int_equal(group->nodes[7].commands, 3);
    group_free(group);
}

static void a_spare_gets_no_entries(void **state)
{
    (void)state;
    struct group *group = founded(1, 2);
    group->plan = (struct quorum_plan){NODES(1, 2), NODES(1), NODES(1, 2)};
    group_run(group, 2000);
    assert_true(group->nodes[2].applied <= 1 && group->nodes[1].applied > 1);
    assert_int_equal(group->voters, NODES(1));
    group_free(group);
}

static void a_node_that_does_not_answer_gets_no_vote(void **state)
{
    (void)state;
    struct group *group = founded(1, 2);
    group_vanish(group, 2);
    assert_int_equal(pursue(group, NODES(1, 2), NODES(1, 2)), NODES(1));
    group_commit(group, 1);
    group_free(group);
}

static void a_vote_that_the_majority_needs_is_not_taken(void **state)
{
    (void)state;
    struct group *group = founded(3, 3);
    group_kill(group, 3);
    assert_int_equal(pursue(group, NODES(1, 3), NODES(1, 3)), NODES(1, 2, 3));
    group_commit(group, 1);

    assert_int_equal(group_open(group, 3), 0);
    assert_int_equal(pursue(group, NODES(1, 3), NODES(1, 3)), NODES(1, 3));
    group_free(group);
}

static void a_leader_that_dies_during_a_demotion_is_succeeded(void **state)
{
    (void)state;
    struct group *group = founded(4, 4);
    group->nodes[2].deaf_to = group->nodes[3].deaf_to = NODES(1);
    group->plan = (struct quorum_plan){NODES(1, 2, 3), NODES(1, 2, 3), NODES(1, 2, 3)};
    group_run(group, 150);
    group_kill(group, 1);
    group->plan = (struct quorum_plan){0};
    group_commit(group, 1);
    group_free(group);
}

static void a_log_cut_back_to_a_sole_voter_elects_nobody(void **state)
{
    (void)state;
    struct group *group = founded(1, 3);
    assert_int_equal(pursue(group, NODES(1, 2, 3), NODES(1, 2, 3)), NODES(1, 2, 3));
    group_commit(group, 3);
    for (node_id id = 1; id <= 3; id++)
        group_kill(group, id);

    struct disk *disk = &group->nodes[1].disk->disk;
    assert_int_equal(disk->remove(disk, GROUP_JOURNAL), 0);
    assert_int_equal(group_open(group, 1), 0);
    group_run(group, 2000);
    assert_int_equal(group->nodes[1].leader, 0);

    group_start(group);
    assert_int_equal(group->nodes[1].commands, 3);
    group_free(group);
}

/* Node 2 missed its demotion, and node 1 then committed alone. */
static void one_of_two_that_became_the_only_voter_keeps_its_floor(void **state)
{
    (void)state;
    struct group *group = founded(2, 2);
    group_vanish(group, 2);
    group->plan = (struct quorum_plan){NODES(1, 2), NODES(1, 2), NODES(1)};
    group_run(group, 200);
    assert_int_equal(group->voters, NODES(1));
    group_commit(group, 1);

    group_kill(group, 1);
    struct disk *disk = &group->nodes[1].disk->disk;
    assert_int_equal(disk->remove(disk, GROUP_JOURNAL), 0);
    assert_int_equal(group_open(group, 1), 0);
    assert_int_equal(group_open(group, 2), 0);
    group_run(group, 3000);
    assert_int_equal(group->nodes[2].leader, 0);
    group_free(group);
}

static void ignore(void *context, const struct quorum_event *event)
{
    (void)context;
    (void)event;
}

/* Recovers from a stopped node, if the one other survivor consents. */
static enum quorum_opinion try_recovery(struct group *group, node_id id, node_id survivor)
{
    struct quorum_options options = {
        .disk = &group->nodes[id].disk->disk,
        .directory = GROUP_DIRECTORY,
        .self = id,
        .node_count = group->founder_count,
        .output.post = ignore,
    };
    struct quorum_store store;
    struct problem problem;
    struct buffer question = {0};
    assert_int_equal(quorum_recovery_open(&store, &options, &problem), 0);
    quorum_recovery_ask(&store, &question);
    group_tell(group, survivor,
               (struct quorum_event){
                   .kind = QUORUM_MESSAGE, .peer = id, .bytes = buffer_slice(&question)});
    buffer_free(&question);

    enum quorum_opinion opinion =
        quorum_recovery_opinion(buffer_slice(&group->nodes[survivor].sent[QUORUM_VOTE_REPLY]));
    if (opinion == QUORUM_CONSENTS) {
        struct slice command = {(const uint8_t *)"rescue", 6};
        assert_int_equal(quorum_recovery_commit(&store, NODES(survivor), command, &problem), 0);
        group->voters = NODES(id);
    }
    quorum_store_close(&store);
    return opinion;
}

static void only_the_survivor_with_the_latest_log_is_recovered(void **state)
{
    (void)state;
    struct group *group = founded(5, 5);
    group_kill(group, 5);
    group_commit(group, 2);
    for (node_id id = 1; id <= 3; id++)
        group_kill(group, id);
    group_run(group, 1000);
    assert_int_equal(try_recovery(group, 5, 4), QUORUM_OBJECTS);

    group_kill(group, 4);
    assert_int_equal(group_open(group, 5), 0);
    assert_int_equal(try_recovery(group, 4, 5), QUORUM_CONSENTS);
    assert_int_equal(group_open(group, 4), 0);
    assert_int_equal(group_agree(group, GROUP_ALL), 4);
    assert_int_equal(group->nodes[5].commands, 3);
    assert_int_equal(pursue(group, NODES(4, 5), NODES(4, 5)), NODES(4, 5));
    group_free(group);
}

/* Its first entry names the founder whose id it has, as the only voter. */
static void a_newcomer_does_not_stand_for_an_earlier_node(void **state)
{
    (void)state;
    struct group *group = group_new(1, 1);
    group->nodes[1].newcomer = true;
    assert_int_equal(group_open(group, 1), 0);
    group_run(group, GROUP_TIMEOUT_MS);
    assert_int_equal(group->nodes[1].leader, 0);

    group_tell(group, 1, (struct quorum_event){.kind = QUORUM_ADMITTED});
    assert_int_equal(group_agree(group, GROUP_ALL), 1);
    group_free(group);
}

static void the_vote_of_a_later_node_does_not_count_for_an_earlier(void **state)
{
    (void)state;
    struct group *group = group_new(3, 1);
    group->nodes[1].uncounted = NODES(2);
    group->nodes[2].newcomer = true;
    assert_int_equal(group_open(group, 1), 0);
    assert_int_equal(group_open(group, 2), 0);
    group_run(group, GROUP_TIMEOUT_MS);
    assert_int_equal(group->nodes[1].leader, 0);

    group->nodes[1].uncounted = 0;
    assert_int_equal(group_agree(group, GROUP_ALL), 1);
    group_free(group);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_grows_to_seven_and_shrinks_to_another),
        cmocka_unit_test(a_newcomer_does_not_stand_for_an_earlier_node),
        cmocka_unit_test(the_vote_of_a_later_node_does_not_count_for_an_earlier),
        cmocka_unit_test(a_spare_gets_no_entries),
        cmocka_unit_test(a_node_that_does_not_answer_gets_no_vote),
        cmocka_unit_test(a_vote_that_the_majority_needs_is_not_taken),
        cmocka_unit_test(a_leader_that_dies_during_a_demotion_is_succeeded),
        cmocka_unit_test(a_log_cut_back_to_a_sole_voter_elects_nobody),
        cmocka_unit_test(one_of_two_that_became_the_only_voter_keeps_its_floor),
        cmocka_unit_test(only_the_survivor_with_the_latest_log_is_recovered),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
