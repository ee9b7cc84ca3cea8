#include "replication/partition/stats.h"

const uint32_t latency_bounds_us[LATENCY_BUCKETS] = {
    50,    100,    250,    500,    1000,    2500,    5000,    10000,    25000,
    50000, 100000, 250000, 500000, 1000000, 2500000, 5000000, 10000000,
};

void tally_latency(struct latency *latency, int64_t elapsed_ns)
{
    if (elapsed_ns < 0)
        return;
    size_t bucket = 0;
    while (bucket < LATENCY_BUCKETS && elapsed_ns > (int64_t)latency_bounds_us[bucket] * 1000)
        bucket++;
    latency->counts[bucket]++;
    latency->sum_ns += (uint64_t)elapsed_ns;
}

void tally_leadership(struct partition_tally *tally, const struct leadership *old,
                      const struct leadership *now)
{
    tally->isr_shrinks += (old->isr & ~now->isr) != 0;
    tally->isr_expansions += (now->isr & ~old->isr) != 0;
    tally->elections += now->leader && now->leader_epoch != old->leader_epoch;
    tally->unclean_elections += now->unclean_epoch != old->unclean_epoch;
}

void tally_truncation(struct partition_tally *tally, uint64_t record_count)
{
    tally->truncations += record_count > 0;
    tally->truncated_records += record_count;
}

void tally_change(struct node_tally *tally, struct leadership_change change)
{
    if (change.old_leader != change.new_leader || change.old_isr != change.new_isr)
        tally->changes[tally->change_count++ % TALLY_CHANGES_MAX] = change;
}

const struct leadership_change *tally_change_at(const struct node_tally *tally, size_t index)
{
    uint64_t kept = MIN(tally->change_count, TALLY_CHANGES_MAX);
    return index < kept ? &tally->changes[(tally->change_count - kept + index) % TALLY_CHANGES_MAX]
                        : NULL;
}
