/* The files in a partition's .state directory. */
#include <inttypes.h>
#include <jansson.h>
#include <string.h>

#include "fs/virtual/view.h"
#include "fs/virtual/view_cursors.h"
#include "fs/virtual/view_format.h"
#include "replication/base/text.h"

enum { STATUS_VERSION = 1 };

static nodeset out_of_sync(const struct leadership *leadership)
{
    return leadership_replicas(leadership) & ~leadership->isr;
}

static uint64_t lag_records(const struct leader_status *leader,
                            const struct replica_status *replica)
{
    return leader->leo - MIN(replica->leo, leader->leo);
}

static size_t epoch_count(const struct view_context *context)
{
    return context->status.epochs ? context->status.epochs->count : 0;
}

static void render_leo(struct buffer *text, const struct view_context *context)
{
    buffer_format(text, "%" PRIu64 "\n", context->status.leo);
}

static void render_hw(struct buffer *text, const struct view_context *context)
{
    buffer_format(text, "%" PRIu64 "\n", context->status.hw);
}

static void render_isr(struct buffer *text, const struct view_context *context)
{
    buffer_format(text, "%s\n",
                  metadata_nodes_text(context->metadata, context->partition->leadership.isr).text);
}

static void render_osr(struct buffer *text, const struct view_context *context)
{
    buffer_format(
        text, "%s\n",
        metadata_nodes_text(context->metadata, out_of_sync(&context->partition->leadership)).text);
}

static void render_ar(struct buffer *text, const struct view_context *context)
{
    const struct leadership *leadership = &context->partition->leadership;
    view_format_nodes(text, context->metadata, leadership->replicas, leadership->replica_count);
    buffer_format(text, "\n");
}

static void render_elr(struct buffer *text, const struct view_context *context)
{
    buffer_format(text, "%s\n",
                  metadata_nodes_text(context->metadata, context->partition->leadership.elr).text);
}

static void render_leader(struct buffer *text, const struct view_context *context)
{
    view_format_node(text,
                     metadata_number(context->metadata, context->partition->leadership.leader));
}

static void render_leader_epoch(struct buffer *text, const struct view_context *context)
{
    buffer_format(text, "%d\n", context->partition->leadership.leader_epoch);
}

static void render_epoch_cache(struct buffer *text, const struct view_context *context)
{
    for (size_t i = 0; i < epoch_count(context); i++) {
        const struct epoch_entry *entry = &context->status.epochs->entries[i];
        buffer_format(text, "%d %" PRId64 "\n", entry->epoch, entry->offset);
    }
}

static void render_replicas(struct buffer *text, const struct view_context *context)
{
    const struct leadership *leadership = &context->partition->leadership;
    const struct leader_status *leader = &context->status.leader;
    buffer_format(text, "node\trole\tleo\tlag-records\tlag-ms\n");
    NODESET_FOREACH(id, leadership_replicas(leadership)) {
        const struct replica_status *replica = view_progress_of(leader, id);
        buffer_format(text, "%u\t%s\t", metadata_number(context->metadata, id),
                      view_role_of(leadership, id));
        if (replica)
            buffer_format(text, "%" PRIu64 "\t%" PRIu64 "\t%" PRIu64 "\n", replica->leo,
                          lag_records(leader, replica), replica->lag_ms);
        else
            buffer_format(text, "-\t-\t-\n");
    }
}

static void render_config(struct buffer *text, const struct view_context *context)
{
    settings_format(text, &context->partition->settings);
}

static json_t *number_as_json(uint64_t number)
{
    return json_integer((json_int_t)number);
}

static json_t *ordered_nodes_as_json(const struct metadata *metadata, const node_id *nodes,
                                     uint32_t count)
{
    json_t *list = json_array();
    for (uint32_t i = 0; i < count; i++)
        json_array_append_new(list, number_as_json(metadata_number(metadata, nodes[i])));
    return list;
}

static json_t *epochs_as_json(const struct view_context *context)
{
    json_t *list = json_array();
    for (size_t i = 0; i < epoch_count(context); i++) {
        const struct epoch_entry *entry = &context->status.epochs->entries[i];
        json_array_append_new(
            list, json_pack("{si sI}", "epoch", entry->epoch, "offset", (json_int_t)entry->offset));
    }
    return list;
}

static json_t *replicas_as_json(const struct view_context *context)
{
    const struct leadership *leadership = &context->partition->leadership;
    const struct leader_status *leader = &context->status.leader;
    json_t *list = json_array();
    NODESET_FOREACH(id, leadership_replicas(leadership)) {
        const struct replica_status *replica = view_progress_of(leader, id);
        json_t *leo = replica ? number_as_json(replica->leo) : NULL;
        json_t *records = replica ? number_as_json(lag_records(leader, replica)) : NULL;
        json_t *ms = replica ? number_as_json(replica->lag_ms) : NULL;
        json_array_append_new(list, json_pack("{si ss so? so? so?}", "node",
                                              (int)metadata_number(context->metadata, id), "role",
                                              view_role_of(leadership, id), "leo", leo,
                                              "lag_records", records, "lag_ms", ms));
    }
    return list;
}

/* Values are strings, exactly as `config` shows them. */
static json_t *config_as_json(const struct partition_settings *settings)
{
    json_t *config = json_object();
    struct buffer value = {0};
    for (enum setting setting = 0; setting < SETTING_COUNT; setting++) {
        value.size = 0;
        settings_format_value(&value, setting, settings->value[setting]);
        json_object_set_new(config, settings_name(setting),
                            json_stringn((const char *)value.data, value.size));
    }
    buffer_free(&value);
    return config;
}

static void render_status(struct buffer *text, const struct view_context *context)
{
    const struct leadership *leadership = &context->partition->leadership;
    const struct leader_status *leader = &context->status.leader;
    const struct {
        const char *key;
        json_t *value;
    } members[] = {
        {"version", number_as_json(STATUS_VERSION)},
        {"name", json_string(context->partition->name)},
        {"leo", number_as_json(context->status.leo)},
        {"hw", number_as_json(context->status.hw)},
        {"isr", view_nodes_as_json(context->metadata, leadership->isr)},
        {"osr", view_nodes_as_json(context->metadata, out_of_sync(leadership))},
        {"ar",
         ordered_nodes_as_json(context->metadata, leadership->replicas, leadership->replica_count)},
        {"target", ordered_nodes_as_json(context->metadata, leadership->target.nodes,
                                         leadership->target.count)},
        {"chosen", json_boolean(!leadership->automatic.factor)},
        {"elr", view_nodes_as_json(context->metadata, leadership->elr)},
        {"leader", leadership->leader
                       ? number_as_json(metadata_number(context->metadata, leadership->leader))
                       : json_null()},
        {"leader_epoch", json_integer(leadership->leader_epoch)},
        {"leader_hw", leader->leader ? number_as_json(leader->hw) : json_null()},
        {"leader_epoch_cache", epochs_as_json(context)},
        {"replicas", replicas_as_json(context)},
        {"config", config_as_json(&context->partition->settings)},
        {"cursors", view_cursors_as_json(context)},
    };
    json_t *status = json_object();
    for (size_t i = 0; i < COUNT_OF(members); i++)
        json_object_set_new(status, members[i].key, members[i].value);

    /* On one line, so that a grep of the whole directory stays short. */
    view_format_json(text, status);
}

static const struct view views[] = {
    {.name = "leo", .render = render_leo, .source = VIEW_FROM_REPLICA},
    {.name = "hw", .render = render_hw, .source = VIEW_FROM_LEADER},
    {.name = "isr", .render = render_isr},
    {.name = "osr", .render = render_osr},
    {.name = "ar", .render = render_ar},
    {.name = "elr", .render = render_elr},
    {.name = "leader", .render = render_leader},
    {.name = "leader-epoch", .render = render_leader_epoch},
    {.name = "leader-epoch-cache", .render = render_epoch_cache, .source = VIEW_FROM_NODE},
    {.name = "replicas", .render = render_replicas, .source = VIEW_FROM_LEADER},
    {.name = "config", .render = render_config, .access = VIEW_SETTINGS},
    {.name = "status.json", .render = render_status, .source = VIEW_FROM_LEADER, .per_user = true},
    {.name = "cursors",
     .render = view_cursors_render,
     .source = VIEW_FROM_LEADER,
     .access = VIEW_CURSORS,
     .per_user = true},
};

const struct view *view_of_state(uint32_t entry)
{
    return entry < COUNT_OF(views) ? &views[entry] : NULL;
}
