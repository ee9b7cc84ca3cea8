#include "fs/virtual/view_progress.h"

#include <inttypes.h>

#include "fs/virtual/control_protocol.h"
#include "fs/virtual/partition_list.h"
#include "fs/virtual/view_format.h"

static void render_replicas(struct buffer *text, const struct metadata *metadata,
                            const struct leadership *leadership, const struct leader_status *leader)
{
    const char *separator = "";
    NODESET_FOREACH(id, leadership_replicas(leadership)) {
        const struct replica_status *replica = view_progress_of(leader, id);
        buffer_format(text, "%s{\"node\": %u, \"role\": \"%s\"", separator,
                      metadata_number(metadata, id), view_role_of(leadership, id));
        if (replica)
            buffer_format(text, ", \"leo\": %" PRIu64 ", \"lag_ms\": %" PRIu64, replica->leo,
                          replica->lag_ms);
        buffer_append(text, "}", 1);
        separator = ", ";
    }
}

static void render_partition(struct buffer *text, const struct client *client,
                             const struct meta_partition *meta)
{
    struct partition_status status = {0};
    client_status(client, meta->id, &status);
    const struct leadership *leadership = &meta->leadership;
    buffer_format(text,
                  "{\"name\": \"%s\", \"leader\": %u, \"leader_epoch\": %d, \"hw\": %" PRIu64
                  ", \"config\": {\"min.insync.replicas\": \"%u\"}, \"replicas\": [",
                  meta->name, metadata_number(client_metadata(client), leadership->leader),
                  leadership->leader_epoch, view_highest_hw(&status), metadata_min_isr(meta));
    render_replicas(text, client_metadata(client), leadership, &status.leader);
    buffer_append(text, "]}", 2);
}

struct view_iterator *view_progress_begin(struct buffer *text, const struct view_context *context)
{
    buffer_format(text, "{\"version\": %d, \"partitions\": [", CONTROL_VERSION);
    return partition_list_begin(context, render_partition);
}
