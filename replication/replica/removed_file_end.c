#include "replication/replica/removed_file_end.h"

#include "replication/metadata/cursor_files.h"
#include "replication/partition/leader.h"
#include "replication/replica/replica.h"

static void on_proposal_end(struct call *call, int rc)
{
    (void)rc; /* After a refusal the file is still pending, for the next step or the next leader. */
    struct replica *replica = CONTAINER_OF(call, struct replica, removed_file_end.call);
    local_partition_wake(replica->local);
    local_partition_release(replica->local);
}

uint64_t removed_file_end_step(struct replica *replica)
{
    const struct partition *partition = replica->partition;
    if (!partition->leader || replica->removed_file_end.call.pending)
        return NEVER;

    /* A member of the ELR, or one of the ISR that has yet to fetch, may hold more of the file than
     * this leader does, and may be elected. */
    if (partition->leadership.elr || !progress_isr_has_fetched(&partition->leader->progress))
        return NEVER;
    uint64_t file =
        cursor_files_pending(metadata_partition(replica->runtime->metadata, partition->id));
    if (!file)
        return NEVER;
    if (proposals_backlogged(replica->runtime))
        return runtime_now(replica->runtime) + BACKOFF_MS_MAX;

    struct command command = {
        .type = COMMAND_END_REMOVED_FILE,
        .partition = partition->id,
        .partition_epoch = partition->leadership.partition_epoch,
        .file = file,
        .offset = log_file_end(partition->log, file).offset,
        .size = log_state(partition->log)->leo,
    };
    local_partition_hold(replica->local);
    proposals_submit(replica->runtime, &command,
                     call_begin(&replica->removed_file_end.call, on_proposal_end));
    return NEVER;
}
