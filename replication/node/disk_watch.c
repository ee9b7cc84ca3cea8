#include "replication/node/disk_watch.h"

#include "replication/node/node.h"

enum {
    STANDSTILL_MS_MIN = 2000, /* However short the settings are, a slow sync is no hang. */
    ONE_SYNC_MS_MAX = 60000, /* For one that never ends, while others do. */
};

/* No partition should wait for this node for longer than its leader would wait for a follower. */
static uint64_t shortest_lag_limit_ms(const struct runtime *runtime)
{
    uint64_t limit_ms = NEVER;
    for (const struct local_partition *local = runtime->partitions; local; local = local->hh.next) {
        if (local->has_replica)
            limit_ms = MIN(limit_ms, partition_setting(&local->partition, SETTING_LAG_TIME_MAX_MS));
    }
    return limit_ms != NEVER ? limit_ms
                             : runtime->metadata->defaults.value[SETTING_LAG_TIME_MAX_MS];
}

static bool is_hung(const struct runtime *runtime, struct disk_pace pace)
{
    uint64_t waited_ms = pace.oldest_ms > ONE_SYNC_MS_MAX ? pace.oldest_ms : pace.standstill_ms;
    return waited_ms > MAX(runtime->options.timeout_ms, STANDSTILL_MS_MIN) &&
           waited_ms > shortest_lag_limit_ms(runtime);
}

void disk_watch_review(struct node *node)
{
    struct runtime *runtime = &node->runtime;
    struct node_health *own = &runtime->peers[runtime->host.self].health;
    struct disk_pace pace = node->options.disk->pace(node->options.disk);
    bool was_hung = own->disk_hung;
    own->sync_ms = (uint32_t)MIN(pace.sync_ms, SYNC_MS_MAX);
    own->disk_hung = is_hung(runtime, pace);
    if (was_hung || !own->disk_hung)
        return;

    struct problem problem;
    problem_set(&problem, -EIO,
                "a flush has taken longer than replica.lag.time.max.ms, so this node steps aside "
                "until it ends");
    problem_remedy(&problem, "check the disk that holds %s", node->replicas.storage.directory);
    errors_add(runtime, 0, NULL, &problem);
}

void disk_watch_pass_on(struct node *node)
{
    struct quorum_event event = {.kind = QUORUM_ALLOWANCE,
                                 .allowance_ms = peers_disk_allowance_ms(&node->runtime)};
    if (event.allowance_ms != node->runtime.host.disk_allowance_ms)
        node_post_to_quorum(node, &event);
    node->runtime.host.disk_allowance_ms = event.allowance_ms;
}
