#include "replication/replica/removed_end.h"

#include "replication/metadata/cursor_files.h"
#include "replication/node/internal.h"

static void on_told(struct call *call, int rc)
{
    (void)rc; /* After a refusal the file is still pending, for the next step or the next leader. */
    struct local *local = CONTAINER_OF(call, struct local, removed_end.call);
    local->removed_end.busy = false;
    local_wake(local);
    local_release(local);
}

uint64_t removed_end_step(struct local *local)
{
    const struct partition *partition = &local->partition;
    if (!partition->leader || local->removed_end.busy)
        return NEVER;
    uint64_t file = cursor_files_pending(metadata_partition(local->node->metadata, partition->id));
    if (!file)
        return NEVER;
    if (proposals_crowded(local->node))
        return node_now(local->node) + BACKOFF_MS_MAX;

    struct command command = {
        .type = COMMAND_END_REMOVED_FILE,
        .partition = partition->id,
        .version = partition->leadership.version,
        .file = file,
        .offset = log_file_end(partition->log, file).offset,
        .size = log_state(partition->log)->leo,
    };
    local->removed_end = (struct removed_end){.busy = true, .call = {.done = on_told}};
    local_hold(local);
    proposals_submit(local->node, &command, &local->removed_end.call);
    return NEVER;
}
