#include "replication/partition/stats.h"

const uint32_t latency_bounds_us[LATENCY_BUCKETS] = {
    50,    100,    250,    500,    1000,    2500,    5000,    10000,    25000,
    50000, 100000, 250000, 500000, 1000000, 2500000, 5000000, 10000000,
};

void stats_latency(struct latency *latency, int64_t elapsed_ns)
{
    if (elapsed_ns < 0)
        return;
    size_t bucket = 0;
    while (bucket < LATENCY_BUCKETS && elapsed_ns > (int64_t)latency_bounds_us[bucket] * 1000)
        bucket++;
    latency->counts[bucket]++;
    latency->sum_ns += (uint64_t)elapsed_ns;
}

void stats_leadership(struct partition_stats *stats, const struct leadership *old,
                      const struct leadership *now)
{
    stats->isr_shrinks += (old->isr & ~now->isr) != 0;
    stats->isr_expansions += (now->isr & ~old->isr) != 0;
    stats->elections += now->leader && now->leader_epoch != old->leader_epoch;
    stats->unclean_elections += now->unclean_epoch != old->unclean_epoch;
}

void stats_truncation(struct partition_stats *stats, uint64_t record_count)
{
    stats->truncations += record_count > 0;
    stats->truncated_records += record_count;
}

void stats_change(struct node_stats *stats, struct leadership_change change)
{
    if (change.old_leader != change.new_leader || change.old_isr != change.new_isr)
        stats->changes[stats->change_count++ % STATS_CHANGES_MAX] = change;
}

const struct leadership_change *stats_change_at(const struct node_stats *stats, size_t index)
{
    uint64_t kept = MIN(stats->change_count, STATS_CHANGES_MAX);
    return index < kept ? &stats->changes[(stats->change_count - kept + index) % STATS_CHANGES_MAX]
                        : NULL;
}
