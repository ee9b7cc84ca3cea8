#include "replication/node/status.h"

#include "replication/node/node.h"
#include "replication/replica/replica.h"

void node_set_covered_files(struct node *node, const struct covered_files *found)
{
    bool first_found = found->count > 0 && node->options.covered_files.count == 0;
    node->options.covered_files = *found;
    if (!first_found)
        return;
    struct problem problem;
    cluster_status_explain_covered_files(runtime_own_number(&node->runtime), found, &problem);
    errors_add(&node->runtime, ERROR_ANY_PARTITION, NULL, &problem);
}

struct node_health status_own_health(const struct node *node)
{
    struct node_health health = {.disk_percent = node->replicas.space.percent,
                                 .disk_inodes = node->replicas.space.inodes};
    health.disk_high = health.disk_percent >= node->options.disk_warn_percent;
    health.room_bytes = node->replicas.space.offered_bytes;
    health.disk_hung = node->runtime.peers[node->runtime.host.self].health.disk_hung;
    health.sync_ms = node->runtime.peers[node->runtime.host.self].health.sync_ms;
    health.clock = cluster_clock_report(&node->runtime.host.cluster_clock);
    health.unreached = reachability_unreached(node);
    health.covered_files = node->options.covered_files;
    health.spool_age_s = (uint32_t)MIN(spools_age_ms(&node->client) / 1000, UINT32_MAX);
    if (node->replicas.repair_task_count == 0)
        return health;

    for (const struct local_partition *local = node->runtime.partitions; local;
         local = local->hh.next) {
        if (local->replica->repair_tasks && health.damaged_count++ == 0)
            health.damaged_partition = local->partition.id;
    }
    return health;
}

void status_of_cluster(const struct node *node, struct cluster_status *cluster_status)
{
    const struct runtime *runtime = &node->runtime;
    node_id self = runtime->host.self;
    const struct cluster_clock *clock = &runtime->host.cluster_clock;
    *cluster_status = (struct cluster_status){
        .now_s = runtime_wall_s(runtime),
        .founded_s = node->founded_ns / NS_PER_MS / 1000,
        .clocks_decide = clock->decisive,
        .self = self,
        .own_number = runtime_own_number(runtime),
        .controller = runtime->controller,
        .up = peers_up(runtime),
        .stalled = peers_stalled(runtime),
    };
    NODESET_FOREACH(id, runtime->metadata->members) {
        cluster_status->certificate_expiry_s[id] =
            runtime->metadata->nodes[id]->certificate_expiry_s;
        cluster_status->blocked[id] = data_lanes_blocked(runtime, id);
        if (!nodeset_has(cluster_status->up | cluster_status->stalled, id))
            continue;
        cluster_status->health[id] = runtime->peers[id].health;
        cluster_status->clock_error_ms[id] = cluster_clock_error_ms(clock, id);
    }

    /* A node whose certificate has expired may never have got to tell the cluster so. */
    cluster_status->certificate_expiry_s[self] = node->options.certificate_expiry_s;
    cluster_status->health[self] = status_own_health(node);
    cluster_status->clock_error_ms[self] = cluster_status->health[self].clock.error_ms;
}

struct node_figures status_figures(const struct node *node)
{
    const struct runtime *runtime = &node->runtime;
    const struct periodic_scrub *scrub = &node->replicas.scrub;
    return (struct node_figures){
        .disk_used_bytes = node->replicas.space.figures.used_bytes,
        .disk_free_bytes = node->replicas.space.figures.free_bytes,
        .disk_used_inodes = node->replicas.space.figures.used_inodes,
        .disk_free_inodes =
            node->replicas.space.figures.used_inodes ? node->replicas.space.figures.free_inodes : 0,
        .disk_full = runtime->host.disk_full,
        .disk_reserve_bytes = node->options.disk_reserve_bytes,
        .stored_bytes = runtime->host.stored_bytes,
        .queued_bytes = node->client.producer_shared.queued.used,
        .spool_bytes = node->client.spools.bytes,
        .spool_limit_bytes = node->options.spool_bytes,
        .scrub =
            {
                .period_ms = runtime->client ? 0 : scrub->period_ms,
                .age_ms = periodic_scrub_age_ms(&node->replicas),
                .finished_ms = (uint64_t)MAX(scrub->bookmark.finished_ms, 0),
                .left_bytes = scrub->left_bytes,
                .total_bytes = scrub->total_bytes,
                .mended_count = scrub->mended_count,
                .unmended_count = scrub->unmended_count,
            },
        .error_count = runtime->errors.count,
        .stats = &runtime->host.stats,
    };
}
