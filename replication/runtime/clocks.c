/* Keeps the cluster's time up to date with the members and their heartbeats. */
#include "replication/node/internal.h"

int64_t node_time_ns(const struct node *node)
{
    return cluster_clock_read(&node->host.cluster_clock).earliest_ns;
}

void clocks_review(struct node *node)
{
    struct cluster_clock *clock = &node->host.cluster_clock;
    const struct roster *roster = &node->members.roster;
    cluster_clock_set_peers(clock, roster->members & ~nodeset_of(node->host.self));

    /* Partitions wait for a time of day on the monotonic clock, which a step leaves behind. */
    int64_t offset_ms = cluster_clock_ms(clock) - (int64_t)node_now(node);
    if (llabs(offset_ms - node->clock_offset_ms) > CLOCK_SKEW_MS_MAX / 2) {
        node->clock_offset_ms = offset_ms;
        local_wake_all(node);
    }
}

void clocks_on_heartbeat(struct node *node, node_id peer, struct clock_report report)
{
    cluster_clock_hear(&node->host.cluster_clock, peer, report);
    clocks_review(node);
}
