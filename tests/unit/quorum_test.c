/* Elections, replication and snapshots. Times are the group's: a message takes a millisecond. */
#include "tests/unit/quorum_group.h"

static node_id next_to(const struct group *group, node_id id)
{
    return id % group->size + 1;
}

static uint64_t term_of(struct group *group, node_id leader)
{
    group_run(group, 100);
    return group_sent(group, leader, QUORUM_APPEND).term;
}

static void single_node_leads_and_commits_in_its_first_steps(void **state)
{
    (void)state;
    struct group *group = group_new(1, 1);
    struct group_node *node = &group->nodes[1];
    assert_int_equal(group_open(group, 1), 0);
    assert_int_equal(node->applied, 0);

    group_run(group, 1);
    assert_int_equal(node->leader, 1);
    group_propose(group, 1, 10);
    group_run(group, 1);
    assert_int_equal(node->commands, 1);

    /* With nobody to hand over to, it serves to the end. */
    group_tell(group, 1, (struct quorum_event){.kind = QUORUM_RETIRE});
    group_propose(group, 1, 10);
    group_run(group, 1);
    assert_int_equal(node->commands, 2);
    group_free(group);
}

static void new_cluster_elects_without_waiting_for_a_timeout(void **state)
{
    (void)state;
    for (uint32_t size = 2; size <= GROUP_NODES_MAX; size++) {
        struct group *group = group_new(size, size);
        node_id leader = group_start(group);
        assert_in_range(group->now_ms, 1, 20);
        assert_int_equal(term_of(group, leader), 2);
        group_free(group);
    }
}

static void late_voter_completes_an_election_at_once(void **state)
{
    (void)state;
    struct group *group = group_new(3, 1);
    assert_int_equal(group_open(group, 3), 0);
    group_run(group, 5000);
    assert_int_equal(group->nodes[3].leader, 0);

    uint64_t began_ms = group->now_ms;
    assert_int_equal(group_open(group, 2), 0);
    node_id leader = group_agree(group, GROUP_ALL);
    assert_in_range(group->now_ms - began_ms, 1, 40);
    assert_int_equal(term_of(group, leader), 2);
    group_free(group);
}

static void proposals_share_one_sync_and_followers_apply_them_at_once(void **state)
{
    (void)state;
    struct group *group = group_new(3, 1);
    node_id leader = group_start(group);
    for (uint32_t round = 1; round <= 10; round++) {
        group_run(group, 600 + 37 * round);
        uint64_t syncs[4];
        for (node_id id = 1; id <= 3; id++)
            syncs[id] = group->nodes[id].disk->sync_count;
        for (int i = 0; i < 100; i++)
            group_propose(group, leader, 50);
        group_propose(group, next_to(group, leader), 50); /* Dropped. */

        /* The step, the entries, the reply, and the news of the commit. */
        group_run(group, 4);
        for (node_id id = 1; id <= 3; id++) {
            assert_int_equal(group->nodes[id].commands, 100 * round);
            assert_int_equal(group->nodes[id].disk->sync_count, syncs[id] + 1);
        }
    }
    group_free(group);
}

static void largest_commands_pass_and_larger_ones_are_reported(void **state)
{
    (void)state;
    struct group *group = group_new(3, 1);
    node_id leader = group_start(group);
    for (int i = 0; i < 100; i++)
        group_propose(group, leader, QUORUM_COMMAND_BYTES_MAX);
    group_propose(group, leader, QUORUM_COMMAND_BYTES_MAX + 1);
    group_run(group, 10);
    for (node_id id = 1; id <= 3; id++)
        assert_int_equal(group->nodes[id].commands, 100);
    assert_int_equal(group->nodes[leader].problem.code, -EMSGSIZE);
    group_free(group);
}

static void idle_quorum_wakes_only_for_heartbeats(void **state)
{
    (void)state;
    struct group *group = group_new(3, 1);
    node_id leader = group_start(group);
    group_run(group, 1000);
    uint64_t calls[4];
    for (node_id id = 1; id <= 3; id++) {
        group->nodes[id].step_count = 0;
        calls[id] = group->nodes[id].disk->call_count;
    }
    group_run(group, 10000);
    for (node_id id = 1; id <= 3; id++) {
        assert_int_equal(group->nodes[id].step_count, id == leader ? 200 : 100);
        assert_int_equal(group->nodes[id].disk->call_count, calls[id]);
    }
    group_free(group);
}

static void silent_leader_is_replaced_after_a_timeout(void **state)
{
    (void)state;
    struct group *group = group_new(3, 1);
    node_id leader = group_start(group);
    group_commit(group, 3);
    uint64_t began_ms = group->now_ms;
    group_vanish(group, leader);
    assert_int_not_equal(group_agree(group, GROUP_ALL), leader);
    assert_in_range(group->now_ms - began_ms, 500, 800);
    group_commit(group, 1);
    group_free(group);
}

/* The survivors hear the news at different times and more than once, and some lack an entry. */
static void ended_leader_is_replaced_in_one_quick_election(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 200; seed++) {
        struct group *group = group_new(seed % 2 ? 3 : 5, seed);
        node_id leader = group_start(group);
        uint64_t term = term_of(group, leader);
        group_split(group, nodeset_of(leader) | (random_next(&group->random) & 0x1f));
        group_propose(group, leader, 8);
        group_run(group, 3);
        group_split(group, 0);
        group_vanish(group, leader);

        uint64_t began_ms = group->now_ms;
        struct quorum_event news = {.kind = QUORUM_PEER_GONE, .peer = leader};
        for (int left_ms = 8; left_ms > 0; left_ms--) {
            for (node_id id = 1; id <= group->size; id++) {
                if (left_ms == 1 || random_percent(&group->random, 20))
                    group_tell(group, id, news);
            }
            group_run(group, 1);
        }
        leader = group_agree(group, GROUP_ALL);
        assert_in_range(group->now_ms - began_ms, 1, 90);
        assert_int_equal(term_of(group, leader), term + 1);
        group_free(group);
    }
}

static void false_news_and_a_returning_node_do_not_unseat_a_leader(void **state)
{
    (void)state;
    struct group *group = group_new(3, 1);
    node_id leader = group_start(group), other = next_to(group, leader);
    uint64_t term = term_of(group, leader);

    group_tell(group, other, (struct quorum_event){.kind = QUORUM_PEER_GONE, .peer = leader});
    group_run(group, 1000);
    group_split(group, nodeset_of(other));
    group_run(group, 5000);
    assert_int_equal(group->nodes[other].leader, 0);
    group_split(group, 0);
    assert_int_equal(group_agree(group, GROUP_ALL), leader);
    assert_int_equal(term_of(group, leader), term);
    group_free(group);
}

static void cut_off_leader_steps_down_and_its_entries_are_replaced(void **state)
{
    (void)state;
    struct group *group = group_new(3, 1);
    node_id old = group_start(group);
    group_split(group, nodeset_of(old));
    for (int i = 0; i < 5; i++)
        group_propose(group, old, 8);
    group_propose(group, group_agree(group, ~nodeset_of(old)), 8);
    group_run(group, 300);
    assert_int_equal(group->nodes[old].leader, 0);

    group_split(group, 0);
    group_agree(group, GROUP_ALL);
    group_kill(group, old);
    sim_disk_power_cut(group->nodes[old].disk, POWER_CUT_DROP);
    group_start(group);
    assert_int_equal(group->nodes[old].commands, 1);
    group_free(group);
}

static void retiring_leader_hands_over_to_an_up_to_date_voter(void **state)
{
    (void)state;
    struct group *group = group_new(3, 1);
    node_id old = group_start(group), behind = next_to(group, old),
            replacement = next_to(group, behind);
    group->nodes[behind].deaf_to = nodeset_of(old);
    group_propose(group, old, 8);
    group_tell(group, old, (struct quorum_event){.kind = QUORUM_RETIRE});
    group_run(group, 12);
    assert_int_equal(group->nodes[old].leader, replacement);
    assert_int_equal(group->nodes[replacement].commands, 1);

    /* It still votes, but never stands. */
    group_split(group, 0);
    group_agree(group, GROUP_ALL);
    group_kill(group, replacement);
    assert_int_equal(group_agree(group, GROUP_ALL), behind);
    group_free(group);
}

static void handover_passes_over_a_voter_that_is_retiring_too(void **state)
{
    (void)state;
    struct group *group = group_new(3, 1);
    assert_int_equal(group_start(group), 1);
    group_tell(group, 2, (struct quorum_event){.kind = QUORUM_RETIRE});
    group_tell(group, 1, (struct quorum_event){.kind = QUORUM_RETIRE});
    group_run(group, 70);
    assert_int_equal(group->nodes[1].leader, 3);
    group_free(group);
}

static void stand_bys_follow_but_make_no_majority(void **state)
{
    (void)state;
    struct group *group = group_new(7, 1);
    group_start(group);
    group_commit(group, 2);
    assert_int_equal(group->nodes[7].commands, 2);

    for (node_id id = 1; id <= 3; id++)
        group_kill(group, id);
    group_run(group, 5000);
    for (node_id id = 4; id <= 7; id++)
        assert_int_equal(group->nodes[id].leader, 0);

    /* Three of seven are enough, if they are three of the five voters. */
    group_kill(group, 6);
    group_kill(group, 7);
    assert_int_equal(group_open(group, 1), 0);
    group_commit(group, 1);
    group_free(group);
}

static void restarted_node_replays_what_it_knew_and_catches_up_at_once(void **state)
{
    (void)state;
    struct group *group = group_new(3, 1);
    node_id leader = group_start(group);
    struct group_node *node = &group->nodes[next_to(group, leader)];
    group_commit(group, 5);
    node->known_applied = node->applied - 2;
    group_kill(group, node->id);
    group_commit(group, 20);
    group_run(group, 2050);

    assert_int_equal(group_open(group, node->id), 0);
    assert_int_equal(node->commands, 3);
    group_run(group, 8);
    assert_int_equal(node->leader, leader);
    assert_int_equal(node->commands, 25);
    group_free(group);
}

static void node_far_behind_fetches_a_large_snapshot_despite_losses(void **state)
{
    (void)state;
    for (uint32_t loss_percent = 0; loss_percent <= 20; loss_percent += 20) {
        struct group *group = group_new(3, 1);
        group->snapshot_entries = 10;
        group->snapshot_padding_bytes = 3 * QUORUM_MESSAGE_BYTES_MAX + 1;
        struct group_node *node = &group->nodes[next_to(group, group_start(group))];
        group_kill(group, node->id);
        group_commit(group, 25);

        uint64_t began_ms = group->now_ms;
        group->loss_percent = group->duplicate_percent = loss_percent;
        group_start(group);
        assert_int_equal(node->restores, 1);
        assert_int_equal(node->commands, 25);
        if (loss_percent == 0)
            assert_in_range(group->now_ms - began_ms, 1, 50);

        /* The snapshot is its own now. */
        group_kill(group, node->id);
        sim_disk_power_cut(node->disk, POWER_CUT_DROP);
        assert_int_equal(group_open(group, node->id), 0);
        assert_int_equal(node->restores, 1);
        group_free(group);
    }
}

/* The leader's majority is itself and a node that lacks about a MiB. */
static void catch_up_slowly(bool by_snapshot, uint32_t bytes_per_ms, uint32_t latency_ms)
{
    struct group *group = group_new(3, 1);
    group->snapshot_entries = by_snapshot ? 10 : 10000;
    group->snapshot_padding_bytes = MIB;
    struct group_node *leader = &group->nodes[group_start(group)];
    struct group_node *node = &group->nodes[next_to(group, leader->id)];
    group_kill(group, node->id);
    for (int i = 0; i < 1024; i++)
        group_propose(group, leader->id, KIB);
    uint64_t term = term_of(group, leader->id);

    group->bytes_per_ms = bytes_per_ms;
    group->latency_ms = latency_ms;
    leader->sent_bytes = 0;
    group_kill(group, next_to(group, node->id));
    assert_int_equal(group_open(group, node->id), 0);
    group_run(group, GROUP_TIMEOUT_MS);
    assert_int_equal(node->restores, by_snapshot);
    assert_int_equal(node->commands, 1024);
    assert_int_equal(term_of(group, leader->id), term);
    assert_in_range(leader->sent_bytes, MIB, 2 * MIB);
    group_free(group);
}

static void needed_node_catches_up_over_a_slow_or_long_link(void **state)
{
    (void)state;
    for (int by_snapshot = 1; by_snapshot >= 0; by_snapshot--) {
        catch_up_slowly(by_snapshot, 125, 0);
        catch_up_slowly(by_snapshot, 1250, 150);
    }
}

static uint64_t largest_journal(size_t snapshot_bytes)
{
    struct group *group = group_new(1, 1);
    group->snapshot_padding_bytes = snapshot_bytes;
    group_start(group);
    size_t largest = 0;
    for (int round = 0; round < 300; round++) {
        for (int i = 0; i < 100; i++)
            group_propose(group, 1, 100);
        group_run(group, 1);
        largest = MAX(largest, sim_disk_peek(group->nodes[1].disk, GROUP_JOURNAL).size);
    }
    group_free(group);
    return largest;
}

static void snapshots_bound_the_journal_but_wait_until_they_pay(void **state)
{
    (void)state;
    /* An entry takes 133 bytes, and 30,000 are written. Up to 64 KiB of zeros follow them. */
    assert_in_range(largest_journal(0), 3900 * 133, 4200 * 133 + 64 * KIB);
    assert_in_range(largest_journal(2 * (size_t)MIB), 3 * MIB, 4 * MIB);
}

static void best_log_with_an_old_term_learns_the_term_and_wins(void **state)
{
    (void)state;
    struct group *group = group_new(3, 1);
    assert_int_equal(group_start(group), 1);
    group_kill(group, 3);
    group_commit(group, 1);
    group_kill(group, 1);
    group_kill(group, 2);

    assert_int_equal(group_open(group, 3), 0);
    group_inject(group, 1, 3, (struct quorum_message){.kind = QUORUM_VOTE, .term = 9});
    assert_int_equal(group_open(group, 2), 0);
    assert_int_equal(group_agree(group, GROUP_ALL), 2);
    group_free(group);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(single_node_leads_and_commits_in_its_first_steps),
        cmocka_unit_test(new_cluster_elects_without_waiting_for_a_timeout),
        cmocka_unit_test(late_voter_completes_an_election_at_once),
        cmocka_unit_test(proposals_share_one_sync_and_followers_apply_them_at_once),
        cmocka_unit_test(largest_commands_pass_and_larger_ones_are_reported),
        cmocka_unit_test(idle_quorum_wakes_only_for_heartbeats),
        cmocka_unit_test(silent_leader_is_replaced_after_a_timeout),
        cmocka_unit_test(ended_leader_is_replaced_in_one_quick_election),
        cmocka_unit_test(false_news_and_a_returning_node_do_not_unseat_a_leader),
        cmocka_unit_test(cut_off_leader_steps_down_and_its_entries_are_replaced),
        cmocka_unit_test(retiring_leader_hands_over_to_an_up_to_date_voter),
        cmocka_unit_test(handover_passes_over_a_voter_that_is_retiring_too),
        cmocka_unit_test(stand_bys_follow_but_make_no_majority),
        cmocka_unit_test(restarted_node_replays_what_it_knew_and_catches_up_at_once),
        cmocka_unit_test(node_far_behind_fetches_a_large_snapshot_despite_losses),
        cmocka_unit_test(needed_node_catches_up_over_a_slow_or_long_link),
        cmocka_unit_test(snapshots_bound_the_journal_but_wait_until_they_pay),
        cmocka_unit_test(best_log_with_an_old_term_learns_the_term_and_wins),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
