/* Counts of what has happened since this node started, for the virtual files and the metrics.
 * Nothing in the protocol depends on them. */
#pragma once

#include "replication/metadata/metadata.h"

enum { LATENCY_BUCKETS = 17, STATS_CHANGES_MAX = 32 };

/* The upper bound of each bucket, inclusive. */
extern const uint32_t latency_bounds_us[LATENCY_BUCKETS];

struct latency {
    uint64_t counts[LATENCY_BUCKETS + 1]; /* Not cumulative. The last has no bound. */
    uint64_t sum_ns;
};

struct partition_stats {
    uint64_t isr_shrinks;
    uint64_t isr_expansions;
    uint64_t elections;
    uint64_t unclean_elections;
    uint64_t truncations;
    uint64_t truncated_records;
};

struct leadership_change {
    int64_t time_ms;
    uint32_t partition;
    node_id old_leader, new_leader;
    nodeset old_isr, new_isr;
};

struct node_stats {
    struct latency commits;
    struct leadership_change changes[STATS_CHANGES_MAX]; /* A ring. */
    uint64_t change_count; /* Ever added. */
};

/* A negative time, from a clock that was set back, is left out. */
void stats_latency(struct latency *latency, int64_t elapsed_ns);

void stats_leadership(struct partition_stats *stats, const struct leadership *old,
                      const struct leadership *now);

void stats_truncation(struct partition_stats *stats, uint64_t record_count);

/* Keeps a change, unless the leader and the ISR are as they were. */
void stats_change(struct node_stats *stats, struct leadership_change change);

/* The latest changes, oldest first. NULL past the last. */
const struct leadership_change *stats_change_at(const struct node_stats *stats, size_t index);
