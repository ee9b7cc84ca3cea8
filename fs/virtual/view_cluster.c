/* The files in .cluster. */
#include <string.h>

#include "fs/virtual/control_protocol.h"
#include "fs/virtual/metrics.h"
#include "fs/virtual/overview.h"
#include "fs/virtual/partition_list.h"
#include "fs/virtual/transfer_protocol.h"
#include "fs/virtual/view.h"
#include "fs/virtual/view_format.h"
#include "fs/virtual/view_history.h"
#include "fs/virtual/view_progress.h"
#include "replication/base/text.h"
#include "replication/metadata/client_table.h"

static void render_node(struct buffer *text, const struct view_context *context)
{
    view_format_node(text, client_own_number(context->client));
}

static void render_controller(struct buffer *text, const struct view_context *context)
{
    view_format_node(text, metadata_number(context->metadata, client_controller(context->client)));
}

static void render_nodes(struct buffer *text, const struct view_context *context)
{
    nodeset up = client_up(context->client);
    buffer_format(text, "id\taddress\tvoter\tstate\tcertificate-expiry\n");
    nodeset members = context->metadata->members;
    for (node_id id; (id = node_numbers_take_first(&context->metadata->numbers, &members));) {
        const struct meta_node *member = context->metadata->nodes[id];
        int64_t expiry_s = member->certificate_expiry_s; /* 0 until the node first starts. */
        buffer_format(text, "%u\t%s\t%s\t%s\t%s\n", metadata_number(context->metadata, id),
                      member->address, member->voter ? "yes" : "no",
                      nodeset_has(up, id) ? "up" : "down",
                      expiry_s ? text_time(expiry_s * 1000).text : "-");
    }
}

/* A client sees only its own line, and does not know its other mounts. */
static void render_clients(struct buffer *text, const struct view_context *context)
{
    buffer_format(text, "name\trights\tmounts\tcertificate-expiry\n");
    for (const struct meta_client *each = context->metadata->clients; each; each = each->hh.next) {
        if (each->removed)
            continue;
        buffer_format(text, "%s\t%s\t", each->name, each->rules.text);
        if (client_own_id(context->client))
            buffer_format(text, "-");
        else
            buffer_format(text, "%u", each->session_count);
        buffer_format(text, "\t%s\n", text_time(client_table_expiry_s(each) * 1000).text);
    }
}

static void render_config(struct buffer *text, const struct view_context *context)
{
    struct partition_settings defaults = metadata_defaults(context->metadata, 0);
    settings_format(text, &defaults);
}

static void render_errors(struct buffer *text, const struct view_context *context)
{
    const struct node_error *error;
    for (size_t i = 0; (error = client_error_at(context->client, i)); i++) {
        if (error->partition &&
            !viewer_may_enter(context->viewer,
                              metadata_partition(context->metadata, error->partition)))
            continue;
        const char *code = strerrorname_np(-error->problem.code);
        buffer_format(text, "%s\t%s\t%s\t%s\t%s\n", text_time(error->time_ms).text, error->path,
                      code ? code : "-", error->problem.cause,
                      error->problem.remedy[0] ? error->problem.remedy : "-");
    }
}

static void render_placement(struct buffer *text, const struct client *client,
                             const struct meta_partition *partition)
{
    const struct metadata *metadata = client_metadata(client);
    const struct leadership *leadership = &partition->leadership;
    buffer_format(text, "{\"name\": \"%s\", \"leader\": %u, \"leader_epoch\": %d, \"ar\": [",
                  partition->name, metadata_number(metadata, leadership->leader),
                  leadership->leader_epoch);
    view_format_nodes(text, metadata, leadership->replicas, leadership->replica_count);
    buffer_format(text, "], \"isr\": [%s], \"elr\": [%s], \"target\": [",
                  metadata_nodes_text(metadata, leadership->isr).text,
                  metadata_nodes_text(metadata, leadership->elr).text);
    view_format_nodes(text, metadata, leadership->target.nodes, leadership->target.count);
    buffer_format(text, "]}");
}

static struct view_iterator *begin_layout(struct buffer *text, const struct view_context *context)
{
    const struct metadata *metadata = context->metadata;
    buffer_format(
        text, "{\"version\": %d, \"hosts\": [%s], \"partitions\": [", CONTROL_VERSION,
        metadata_nodes_text(metadata, metadata_hosts(metadata) & metadata->live & ~metadata->full)
            .text);
    return partition_list_begin(context, render_placement);
}

static const struct view views[] = {
    {.name = "node", .render = render_node, .source = VIEW_FROM_NODE},
    {.name = "controller", .render = render_controller, .source = VIEW_FROM_NODE},
    {.name = "nodes", .render = render_nodes, .source = VIEW_FROM_NODE},
    {.name = "config", .render = render_config, .access = VIEW_SETTINGS},
    {.name = "errors", .render = render_errors, .source = VIEW_FROM_NODE, .per_user = true},
    {.name = LAYOUT_NAME, .begin = begin_layout, .unlisted = true},
    {.name = CONTROL_NAME, .source = VIEW_FROM_NODE, .access = VIEW_CONTROL, .unlisted = true},
    {.name = "metrics", .begin = metrics_begin, .per_user = true},
    {.name = OVERVIEW_NAME, .render = overview_render, .per_user = true, .unlisted = true},
    {.name = PROGRESS_NAME,
     .begin = view_progress_begin,
     .source = VIEW_FROM_EVERY_LEADER,
     .unlisted = true},
    {.name = "history", .begin = view_history_begin, .access = VIEW_PRIVATE, .per_user = true},
    {.name = "clients", .render = render_clients},
    {.name = TRANSFER_NAME, .source = VIEW_FROM_NODE, .access = VIEW_TRANSFER, .unlisted = true},
};

const struct view *view_of_cluster(uint32_t entry)
{
    return entry < COUNT_OF(views) ? &views[entry] : NULL;
}
