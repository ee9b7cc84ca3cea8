#include "fs/virtual/view_format.h"

void view_format_nodes(struct buffer *text, const node_id *nodes, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        buffer_format(text, i ? ",%u" : "%u", nodes[i]);
}

void view_format_node(struct buffer *text, node_id id)
{
    if (id)
        buffer_format(text, "%u\n", id);
    else
        buffer_format(text, "none\n");
}

void view_format_json(struct buffer *text, json_t *value)
{
    size_t size = json_dumpb(value, NULL, 0, 0);
    json_dumpb(value, (char *)buffer_extend(text, size), size, 0);
    buffer_format(text, "\n");
    json_decref(value);
}

const char *view_role_of(const struct leadership *leadership, node_id id)
{
    if (id == leadership->leader)
        return "leader";
    return nodeset_has(leadership->isr, id) ? "follower" : "out-of-sync";
}

const struct replica_status *view_progress_of(const struct leader_status *leader, node_id id)
{
    for (uint32_t i = 0; i < leader->replica_count; i++) {
        if (leader->replicas[i].node == id && leader->replicas[i].known)
            return &leader->replicas[i];
    }
    return NULL;
}

json_t *view_nodes_as_json(nodeset set)
{
    json_t *list = json_array();
    NODESET_FOREACH(id, set)
        json_array_append_new(list, json_integer(id));
    return list;
}

uint64_t view_highest_hw(const struct partition_status *status)
{
    return MAX(status->hw, status->leader.hw);
}
