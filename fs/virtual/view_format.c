#include "fs/virtual/view_format.h"

void view_format_nodes(struct buffer *text, const struct metadata *metadata, const node_id *nodes,
                       uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        buffer_format(text, i ? ",%u" : "%u", metadata_number(metadata, nodes[i]));
}

void view_format_node(struct buffer *text, node_number number)
{
    if (number)
        buffer_format(text, "%u\n", number);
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

json_t *view_nodes_as_json(const struct metadata *metadata, nodeset set)
{
    json_t *list = json_array();
    for (node_id id; (id = node_numbers_take_first(&metadata->numbers, &set));)
        json_array_append_new(list, json_integer(metadata_number(metadata, id)));
    return list;
}

uint64_t view_highest_hw(const struct partition_status *status)
{
    return MAX(status->hw, status->leader.hw);
}
