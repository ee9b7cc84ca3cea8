/* Keeps the cluster's time up to date with the members and their heartbeats. */
#include "replication/runtime/clocks.h"

#include "replication/runtime/runtime.h"

int64_t clocks_time_ns(const struct runtime *runtime)
{
    return cluster_clock_read(&runtime->host.cluster_clock).earliest_ns;
}

/* A member that has never started has no clock to wait for. */
static nodeset started_members(const struct runtime *runtime)
{
    nodeset started = runtime->host.cluster_clock.heard;
    NODESET_FOREACH(id, runtime->metadata->members)
        started |= runtime->metadata->nodes[id]->incarnation ? nodeset_of(id) : 0;
    return started & runtime->roster.members;
}

void clocks_review(struct runtime *runtime)
{
    struct cluster_clock *clock = &runtime->host.cluster_clock;
    cluster_clock_set_peers(clock, started_members(runtime) & ~nodeset_of(runtime->host.self));

    /* Partitions turn a time of day into a deadline on the monotonic clock. After a jump of the
     * time, they must work that out again. */
    int64_t offset_ms = cluster_clock_ms(clock) - (int64_t)runtime_now(runtime);
    if (llabs(offset_ms - runtime->clock_offset_ms) > CLOCK_SKEW_MS_MAX / 2) {
        runtime->clock_offset_ms = offset_ms;
        local_partitions_wake_all(runtime);
    }
}

void clocks_on_heartbeat(struct runtime *runtime, node_id peer, struct clock_report report)
{
    cluster_clock_hear(&runtime->host.cluster_clock, peer, report);
    clocks_review(runtime);
}
