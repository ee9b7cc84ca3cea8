/* Who leads, and who is in the ISR, the ELR and the last-known set; and where replicas go. */
#include "replication/metadata/election.h"

#include <stdio.h>

#include "tests/unit/metadata_sample.h"
#include "tests/unit/words.h"

/* One partition, assigned to 3, 1, 2, with a minimum of two. */
static struct metadata *metadata;
static struct meta_partition partition;
static const struct leadership *const leadership = &partition.leadership;

#define assert_sets(expected_leader, expected_isr, expected_elr, expected_last_known)              \
    do {                                                                                           \
        assert_int_equal(leadership->leader, expected_leader);                                     \
        assert_int_equal(leadership->isr, expected_isr);                                           \
        assert_int_equal(leadership->elr, expected_elr);                                           \
        assert_int_equal(leadership->last_known, expected_last_known);                             \
    } while (0)

static void assign(void)
{
    partition = (struct meta_partition){.leadership = {.replica_count = 3, .replicas = {3, 1, 2}}};
    partition.settings.value[SETTING_MIN_ISR] = 2;
    election_begin(metadata, &partition);
}

static int set_up(void **state)
{
    (void)state;
    metadata = sample_metadata(4);
    assign();
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    metadata_free(metadata);
    return 0;
}

static void set_live(nodeset live)
{
    metadata->live = live;
    election_review(metadata, &partition);
}

static void set_full(nodeset full)
{
    metadata->full = full;
    election_review(metadata, &partition);
}

static void restart(node_id id, bool suspect)
{
    metadata->live |= nodeset_of(id);
    election_reset_replica(metadata, &partition, id, ++metadata->index, suspect);
}

static void the_first_live_assigned_replica_leads(void **state)
{
    (void)state;
    assert_sets(3, NODES(1, 2, 3), 0, 0);
    assert_int_equal(leadership->leader_epoch, 0);
    set_live(NODES(1, 2));
    assert_sets(1, NODES(1, 2), 0, 0);
    assert_int_equal(leadership->leader_epoch, 1);

    uint64_t partition_epoch = leadership->partition_epoch;
    set_live(NODES(1, 2, 3));
    assert_sets(1, NODES(1, 2), 0, 0);
    assert_int_equal(leadership->partition_epoch, partition_epoch);
}

static void a_partition_made_in_an_outage_waits_for_any_replica(void **state)
{
    (void)state;
    metadata->live = NODES(4);
    assign();
    assert_sets(0, 0, NODES(1, 2, 3), 0);
    assert_int_equal(leadership->leader_epoch, NO_EPOCH);
    set_live(NODES(2));
    assert_sets(2, NODES(2), NODES(1, 3), 0);
}

static void the_elr_is_those_who_left_below_the_minimum(void **state)
{
    (void)state;
    set_live(NODES(1, 3));
    set_live(NODES(3));
    assert_sets(3, NODES(3), NODES(1), 0);
    set_live(NODES(2));
    assert_sets(0, 0, NODES(1, 3), 0);
    set_live(NODES(1, 2));
    assert_sets(1, NODES(1), NODES(3), 0);
    assert_int_equal(leadership->unclean_epoch, NO_EPOCH);

    election_set_isr(metadata, &partition, NODES(1, 2));
    assert_sets(1, NODES(1, 2), 0, 0);
}

static void a_lower_minimum_empties_the_elr(void **state)
{
    (void)state;
    set_live(NODES(3));
    restart(1, true);
    assert_sets(3, NODES(3), NODES(2), NODES(1));
    partition.settings.value[SETTING_MIN_ISR] = 1;
    election_review(metadata, &partition);
    assert_sets(3, NODES(3), 0, 0);
}

static void a_restart_always_ends_the_leaders_epoch(void **state)
{
    (void)state;
    restart(3, false);
    assert_sets(1, NODES(1, 2), 0, 0);
    set_live(NODES(1));
    restart(1, false);
    assert_sets(1, NODES(1), NODES(2), 0);
    assert_int_equal(leadership->leader_epoch, 2);
    assert_int_equal(leadership->replica_epochs[1], metadata->index);
}

static void an_outsiders_restart_voids_proposals_too(void **state)
{
    (void)state;
    set_live(NODES(1, 3));
    uint64_t partition_epoch = leadership->partition_epoch;
    restart(2, false);
    assert_true(leadership->partition_epoch > partition_epoch);
}

static void a_suspect_is_last_known_only_in_place_of_the_elr(void **state)
{
    (void)state;
    restart(2, true);
    assert_sets(3, NODES(1, 3), 0, 0);
    restart(1, true);
    assert_sets(3, NODES(3), 0, NODES(1));
    restart(3, true);
    restart(2, true);
    restart(1, false);
    assert_sets(0, 0, 0, NODES(1, 3));
}

static void only_an_unclean_election_forgets_the_others(void **state)
{
    (void)state;
    restart(2, true);
    restart(1, true);
    restart(3, true);
    election_elect_recovered(metadata, &partition, 1, false);
    assert_sets(1, NODES(1), 0, NODES(3));
    assert_int_equal(leadership->unclean_epoch, 1);

    set_live(NODES(2));
    election_elect_recovered(metadata, &partition, 2, true);
    assert_sets(2, NODES(2), 0, 0);
    assert_int_equal(leadership->unclean_epoch, 2);
}

static void the_successor_is_elected_if_the_leader_dies_first(void **state)
{
    (void)state;
    partition.leadership.successor = 2;
    set_live(NODES(1, 2));
    assert_int_equal(leadership->leader, 2);
    assert_int_equal(leadership->successor, 0);

    partition.leadership.successor = 1;
    set_live(NODES(2));
    assert_int_equal(leadership->successor, 0);
}

static void full_followers_leave_down_to_the_minimum(void **state)
{
    (void)state;
    set_full(NODES(1));
    assert_sets(3, NODES(2, 3), 0, 0);
    set_full(NODES(1, 2));
    assert_sets(3, NODES(2, 3), 0, 0);
    assert_true(metadata_out_of_space(metadata, &partition));
    set_live(NODES(1, 2));
    assert_int_equal(leadership->leader, 2);
}

static void a_full_leader_hands_over_and_leaves(void **state)
{
    (void)state;
    set_full(NODES(3));
    assert_int_equal(leadership->leader, 3);
    assert_int_equal(leadership->successor, 1);
    election_hand_over(metadata, &partition, 1);
    assert_sets(1, NODES(1, 2), 0, 0);
}

static void placement_spreads_leaders_replicas_and_replacements(void **state)
{
    (void)state;
    nodeset replacements[5] = {0};
    for (int i = 0; i < 24; i++) {
        struct command command = {.type = COMMAND_CREATE_PARTITION};
        snprintf(command.name, sizeof command.name, "%d", i);
        uint32_t id = (uint32_t)sample_apply(metadata, 1, command).id;
        const struct leadership *placed = &metadata_partition(metadata, id)->leadership;
        assert_int_equal(nodeset_count(placed->isr), 3);
        replacements[placed->leader] |= nodeset_of(placed->replicas[1]);
    }
    NODESET_FOREACH(id, metadata->members) {
        assert_int_equal(metadata->nodes[id]->preferred_count, 6);
        assert_in_range(metadata->nodes[id]->replica_count, 17, 19);
        assert_true(nodeset_count(replacements[id]) > 1);
    }
}

static void placement_takes_the_sick_last(void **state)
{
    (void)state;
    struct leadership placed = {0};
    metadata->live = NODES(2, 3, 4);
    metadata->full = NODES(2);
    election_place(metadata, 2, &placed);
    assert_int_equal(leadership_replicas(&placed), NODES(3, 4));
    election_place(metadata, 4, &placed);
    assert_int_equal(placed.replicas[0], 3);
    assert_int_equal(leadership_replicas(&placed), metadata->members);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(the_first_live_assigned_replica_leads),
        TEST(a_partition_made_in_an_outage_waits_for_any_replica),
        TEST(the_elr_is_those_who_left_below_the_minimum),
        TEST(a_lower_minimum_empties_the_elr),
        TEST(a_restart_always_ends_the_leaders_epoch),
        TEST(an_outsiders_restart_voids_proposals_too),
        TEST(a_suspect_is_last_known_only_in_place_of_the_elr),
        TEST(only_an_unclean_election_forgets_the_others),
        TEST(the_successor_is_elected_if_the_leader_dies_first),
        TEST(full_followers_leave_down_to_the_minimum),
        TEST(a_full_leader_hands_over_and_leaves),
        TEST(placement_spreads_leaders_replicas_and_replacements),
        TEST(placement_takes_the_sick_last),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
