/* The files in .cluster. */
#include <string.h>

#include "fs/control.h"
#include "fs/metrics.h"
#include "fs/overview.h"
#include "fs/partition_list.h"
#include "fs/view.h"
#include "fs/view_progress.h"
#include "replication/base/text.h"

static void draw_node(struct buffer *text, const struct view_context *context)
{
    view_format_node(text, node_self(context->node));
}

static void draw_controller(struct buffer *text, const struct view_context *context)
{
    view_format_node(text, node_controller(context->node));
}

static void draw_nodes(struct buffer *text, const struct view_context *context)
{
    nodeset up = node_up(context->node);
    buffer_format(text, "id\taddress\tvoter\tstate\tcertificate-expiry\n");
    NODESET_FOREACH(id, context->metadata->members) {
        const struct meta_node *member = context->metadata->nodes[id];
        int64_t expiry_s = member->certificate_expiry_s; /* 0 until the node first starts. */
        buffer_format(text, "%u\t%s\t%s\t%s\t%s\n", id, member->address,
                      member->voter ? "yes" : "no", nodeset_has(up, id) ? "up" : "down",
                      expiry_s ? text_time(expiry_s * 1000).text : "-");
    }
}

static void draw_config(struct buffer *text, const struct view_context *context)
{
    struct partition_settings defaults = metadata_defaults(context->metadata, 0);
    settings_format(text, &defaults);
}

static void draw_errors(struct buffer *text, const struct view_context *context)
{
    const struct node_error *error;
    for (size_t i = 0; (error = node_error_at(context->node, i)); i++) {
        const char *code = strerrorname_np(-error->problem.code);
        buffer_format(text, "%s\t%s\t%s\t%s\t%s\n", text_time(error->time_ms).text, error->path,
                      code ? code : "-", error->problem.cause,
                      error->problem.remedy[0] ? error->problem.remedy : "-");
    }
}

static void draw_placement(struct buffer *text, const struct node *node,
                           const struct meta_partition *partition)
{
    (void)node;
    const struct leadership *leadership = &partition->leadership;
    buffer_format(text, "{\"name\": \"%s\", \"leader\": %u, \"leader_epoch\": %d, \"ar\": [",
                  partition->name, leadership->leader, leadership->leader_epoch);
    view_format_nodes(text, leadership->replicas, leadership->replica_count);
    buffer_format(text, "], \"isr\": [%s], \"elr\": [%s], \"target\": [",
                  text_nodes(leadership->isr).text, text_nodes(leadership->elr).text);
    view_format_nodes(text, leadership->target.nodes, leadership->target.count);
    buffer_format(text, "]}");
}

static struct view_iterator *begin_layout(struct buffer *text, const struct view_context *context)
{
    const struct metadata *metadata = context->metadata;
    buffer_format(text, "{\"version\": %d, \"hosts\": [%s], \"partitions\": [", CONTROL_VERSION,
                  text_nodes(metadata_hosts(metadata) & metadata->live & ~metadata->full).text);
    return partition_list_begin(context, draw_placement);
}

static const struct view views[] = {
    {.name = "node", .draw = draw_node, .source = VIEW_FROM_NODE},
    {.name = "controller", .draw = draw_controller, .source = VIEW_FROM_NODE},
    {.name = "nodes", .draw = draw_nodes, .source = VIEW_FROM_NODE},
    {.name = "config", .draw = draw_config, .access = VIEW_SETTINGS},
    {.name = "errors", .draw = draw_errors, .source = VIEW_FROM_NODE},
    {.name = LAYOUT_NAME, .begin = begin_layout, .unlisted = true},
    {.name = CONTROL_NAME, .source = VIEW_FROM_NODE, .access = VIEW_CONTROL, .unlisted = true},
    {.name = "metrics", .begin = metrics_begin},
    {.name = OVERVIEW_NAME, .draw = overview_draw, .unlisted = true},
    {.name = PROGRESS_NAME,
     .begin = progress_begin,
     .source = VIEW_FROM_EVERY_LEADER,
     .unlisted = true},
};

const struct view *view_of_cluster(uint32_t entry)
{
    return entry < COUNT_OF(views) ? &views[entry] : NULL;
}
