#include "replication/node/cluster_status.h"

#include "replication/base/text.h"
#include "replication/node/internal.h"

void cluster_status_explain_covered_files(node_id id, const struct covered_files *files,
                                          struct problem *problem)
{
    struct escaped_text example = text_escape(files->example);
    if (files->count == 1)
        problem_set(problem, -EEXIST, "node %u hides a file under its mount point: %s", id,
                    example.text);
    else
        problem_set(problem, -EEXIST, "node %u hides %s%u files under its mount point, such as %s",
                    id, files->count >= COVERED_FILES_MAX ? "at least " : "", files->count,
                    example.text);
    problem_remedy(problem, "what is there is on that host alone; reach it with 'mount --bind' of "
                            "the parent directory, keep what matters, and remove it");
}

void node_set_covered_files(struct node *node, const struct covered_files *found)
{
    bool news = found->count > 0 && node->options.covered_files.count == 0;
    node->options.covered_files = *found;
    if (!news)
        return;
    struct problem problem;
    cluster_status_explain_covered_files(node->host.self, found, &problem);
    node_report(node, 0, NULL, &problem);
}

struct node_health cluster_status_own_node_health(const struct node *node)
{
    struct node_health health = {.disk_percent = node->space.percent,
                                 .disk_inodes = node->space.inodes};
    health.disk_high = health.disk_percent >= node->options.disk_warn_percent;
    health.clock = cluster_clock_report(&node->host.cluster_clock);
    health.covered_files = node->options.covered_files;
    if (node->repair_task_count == 0)
        return health;

    for (const struct local *local = node->locals; local; local = local->hh.next) {
        if (local->repair_tasks && health.damaged_count++ == 0)
            health.damaged_partition = local->partition.id;
    }
    return health;
}

void node_cluster_status(const struct node *node, struct cluster_status *cluster_status)
{
    node_id self = node->host.self;
    const struct cluster_clock *clock = &node->host.cluster_clock;
    *cluster_status = (struct cluster_status){
        .now_s = node_wall_s(node),
        .founded_s = node->founded_ns / NS_PER_MS / 1000,
        .clocks_decide = clock->decisive,
        .self = self,
        .controller = node->controller,
        .up = node_up(node),
        .stalled = peers_stalled(node),
    };
    NODESET_FOREACH(id, node->metadata->members) {
        cluster_status->certificate_expiry_s[id] = node->metadata->nodes[id]->certificate_expiry_s;
        if (!nodeset_has(cluster_status->up, id))
            continue;
        cluster_status->health[id] = node->peers[id].health;
        cluster_status->clock_error_ms[id] = cluster_clock_error_ms(clock, id);
    }

    /* A node whose certificate has expired may never have got to tell the cluster so. */
    cluster_status->certificate_expiry_s[self] = node->options.certificate_expiry_s;
    cluster_status->health[self] = cluster_status_own_node_health(node);
    cluster_status->clock_error_ms[self] = cluster_status->health[self].clock.error_ms;
}

struct node_figures node_figures(const struct node *node)
{
    return (struct node_figures){
        .disk_used_bytes = node->space.figures.used_bytes,
        .disk_free_bytes = node->space.figures.free_bytes,
        .disk_used_inodes = node->space.figures.used_inodes,
        .disk_free_inodes = node->space.figures.used_inodes ? node->space.figures.free_inodes : 0,
        .disk_full = node->host.disk_full,
        .disk_reserve_bytes = node->options.disk_reserve_bytes,
        .stored_bytes = node->host.stored_bytes,
        .queued_bytes = node->producer_host.queued_bytes,
        .error_count = node->errors.count,
        .stats = &node->host.stats,
    };
}

const struct partition_stats *node_partition_stats(const struct node *node, uint32_t partition)
{
    const struct local *local = local_find(node, partition);
    return local ? &local->partition.stats : NULL;
}
