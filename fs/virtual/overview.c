#include "fs/virtual/overview.h"

#include <jansson.h>
#include <string.h>

#include "fs/virtual/control_protocol.h"
#include "fs/virtual/health.h"
#include "fs/virtual/view.h"
#include "fs/virtual/view_format.h"
#include "replication/base/text.h"

static json_t *members_as_json(const struct metadata *metadata,
                               const struct cluster_status *cluster)
{
    json_t *list = json_array();
    NODESET_FOREACH(id, metadata->members) {
        bool up = nodeset_has(cluster->up, id);
        json_t *percent = up ? json_integer(cluster->health[id].disk_percent) : NULL;
        json_array_append_new(list,
                              json_pack("{si sb so*}", "id", (int)metadata_number(metadata, id),
                                        "up", up, "disk_percent", percent));
    }
    return list;
}

struct causes {
    const struct metadata *metadata;
    json_t *list;
};

static void add_cause(void *context, const struct finding *finding)
{
    const struct causes *causes = context;
    json_t *names = json_array();
    for (uint32_t i = 0; i < finding->example_count; i++)
        json_array_append_new(names, json_string(finding->examples[i]));
    json_array_append_new(causes->list,
                          json_pack("{ss ss ss so si so}", "kind", finding->kind, "cause",
                                    finding->problem.cause, "remedy", finding->problem.remedy,
                                    "nodes", view_nodes_as_json(causes->metadata, finding->nodes),
                                    "partition_count", (int)finding->partition_count, "partitions",
                                    names));
}

static json_t *changes_as_json(const struct view_context *context)
{
    const struct node_stats *stats = client_figures(context->client).stats;
    json_t *list = json_array();
    const struct leadership_change *change;
    for (size_t i = 0; (change = stats_change_at(stats, i)); i++) {
        const struct meta_partition *partition =
            metadata_partition(context->metadata, change->partition);
        if (!partition)
            continue;
        json_array_append_new(
            list,
            json_pack("{sI ss si si ss ss}", "time", (json_int_t)change->time_ms, "name",
                      partition->name, "old_leader",
                      (int)metadata_number(context->metadata, change->old_leader), "new_leader",
                      (int)metadata_number(context->metadata, change->new_leader), "old_isr",
                      metadata_nodes_text(context->metadata, change->old_isr).text, "new_isr",
                      metadata_nodes_text(context->metadata, change->new_isr).text));
    }
    return list;
}

/* A file that a mount point hides was meant for a partition, so only its directory is named. */
static void hide_covered_names(struct cluster_status *cluster)
{
    for (node_id id = 1; id <= NODES_MAX; id++)
        *strchrnul(cluster->health[id].covered_files.example, '/') = '\0';
}

void overview_render(struct buffer *text, const struct view_context *context)
{
    struct cluster_status cluster;
    client_cluster_status(context->client, &cluster);
    if (!context->viewer->administrator)
        hide_covered_names(&cluster);
    struct causes causes = {context->metadata, json_array()};
    health_assess(context->metadata, &cluster, add_cause, &causes);
    view_format_json(text, json_pack("{si si si so so so}", "version", CONTROL_VERSION, "node",
                                     (int)cluster.own_number, "controller",
                                     (int)metadata_number(context->metadata, cluster.controller),
                                     "nodes", members_as_json(context->metadata, &cluster),
                                     "causes", causes.list, "changes", changes_as_json(context)));
}
