/* The counts behind .cluster/metrics. */
#include "replication/partition/stats.h"

#include "tests/unit/metadata_sample.h"
#include "tests/unit/words.h"

static void a_bucket_includes_its_bound(void **state)
{
    (void)state;
    struct latency latency = {0};
    stats_latency(&latency, 50000);
    stats_latency(&latency, 50001);
    stats_latency(&latency, INT64_C(10000000001));
    stats_latency(&latency, -1);
    const uint64_t expected[LATENCY_BUCKETS + 1] = {1, 1, [LATENCY_BUCKETS] = 1};
    assert_memory_equal(latency.counts, expected, sizeof expected);
    assert_int_equal(latency.sum_ns, INT64_C(10000100002));
}

static void losing_a_leader_is_no_election(void **state)
{
    (void)state;
    const struct leadership history[] = {
        {.leader = 1, .isr = NODES(1, 2)},
        {.leader_epoch = 1},
        {.leader = 3, .leader_epoch = 2, .unclean_epoch = 2, .isr = NODES(3)},
        {.leader = 3, .leader_epoch = 2, .unclean_epoch = 2, .isr = NODES(1, 3)},
    };
    struct partition_stats stats = {0};
    for (size_t i = 1; i < COUNT_OF(history); i++)
        stats_leadership(&stats, &history[i - 1], &history[i]);
    stats_truncation(&stats, 0);
    struct partition_stats expected = {
        .isr_shrinks = 1, .isr_expansions = 2, .elections = 1, .unclean_elections = 1};
    assert_memory_equal(&stats, &expected, sizeof expected);
}

static void the_latest_changes_are_kept_in_order(void **state)
{
    (void)state;
    struct node_stats stats = {0};
    stats_change(&stats, (struct leadership_change){.old_leader = 1, .new_leader = 1});
    assert_null(stats_change_at(&stats, 0));
    for (uint32_t i = 0; i < STATS_CHANGES_MAX + 5; i++)
        stats_change(&stats, (struct leadership_change){.partition = i, .new_leader = 1});
    for (uint32_t i = 0; i < STATS_CHANGES_MAX; i++)
        assert_int_equal(stats_change_at(&stats, i)->partition, i + 5);
    assert_null(stats_change_at(&stats, STATS_CHANGES_MAX));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_bucket_includes_its_bound),
        cmocka_unit_test(losing_a_leader_is_no_election),
        cmocka_unit_test(the_latest_changes_are_kept_in_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
