#include "replication/partition/leader_transfer.h"

#include "replication/metadata/move.h"
#include "replication/partition/leader.h"

enum {
    PAUSE_MS_MAX = 1000,
    RETRY_MS = 3000,

    /* So that partitions do not all pause at once, each adds to the setting one of this many
     * delays, up to a quarter of it. */
    RETURN_TURNS = 64,
};

/* The first assigned replica, if the lead should return to it; or 0. */
static node_id preferred_transferee(const struct partition *partition)
{
    const struct leadership *leadership = &partition->leadership;
    const struct metadata *metadata = partition->host->metadata;
    node_id first = leadership->replicas[0];
    nodeset fit = leadership->isr & ~metadata->full & ~metadata->leaving;
    bool wanted = first != leadership->leader && leadership->chosen != leadership->leader &&
                  partition_setting(partition, SETTING_LEADER_RETURN_MS) > 0;
    return wanted && nodeset_has(fit, first) ? first : 0;
}

void leader_transfer_update(struct leader *leader)
{
    const struct partition *partition = leader->partition;
    const struct leadership *leadership = &partition->leadership;
    node_id transferee = 0;
    if (!leadership->successor)
        transferee = leadership->target.count ? move_finisher(partition->host->metadata, leadership,
                                                              &partition->settings)
                                              : preferred_transferee(partition);
    assert(!transferee || nodeset_has(leadership->isr, transferee));
    if (transferee == leader->transfer.transferee)
        return;

    leader->transfer = (struct leader_transfer){.transferee = transferee,
                                                .since_ms = partition_now(partition),
                                                .leo = leader->progress.leo};
    if (transferee == leadership->leader)
        leader->flush_to = MAX(leader->flush_to, leader->transfer.leo);
}

static uint64_t due_ms(const struct leader *leader)
{
    const struct partition *partition = leader->partition;
    uint64_t delay_ms = partition->leadership.target.count
                            ? 0
                            : partition_setting(partition, SETTING_LEADER_RETURN_MS);
    delay_ms += delay_ms / 4 * (partition->id % RETURN_TURNS) / RETURN_TURNS;
    return MAX(leader->transfer.since_ms + delay_ms, leader->transfer.retry_ms);
}

uint64_t leader_transfer_step(struct leader *leader, uint64_t now_ms)
{
    struct leader_transfer *transfer = &leader->transfer;
    struct partition_host *host = leader->partition->host;
    bool handing_over = leader->proposing && !leader->progress.proposed;
    if (!transfer->transferee || transfer->transferee == host->self || handing_over)
        return NEVER;

    if (!transfer->paused_ms && now_ms < due_ms(leader))
        return due_ms(leader);
    if (!transfer->paused_ms)
        transfer->paused_ms = now_ms;

    /* Without a controller the proposal would stand, and writes wait, until one came back. */
    uint64_t limit_ms = transfer->paused_ms + PAUSE_MS_MAX + host->disk_allowance_ms;
    if (now_ms < limit_ms && host->in_touch(host))
        return limit_ms;
    transfer->paused_ms = 0;
    transfer->retry_ms = now_ms + RETRY_MS;
    return transfer->retry_ms;
}

/* Whether a move may drop its old replicas. Three things must hold:
 *
 * - Those that stay have flushed all that the log held when the move became ready.
 * - Those that go have fetched in this epoch. So they know of the move, and no longer answer
 *   readers without asking the leader.
 * - This log has no damage, of which one that goes might have the only good copy. */
static bool may_drop(const struct leader *leader)
{
    const struct progress *progress = &leader->progress;
    nodeset outgoing = move_outgoing(&leader->partition->leadership);
    const struct metadata *metadata = leader->partition->host->metadata;
    if (leader->partition->damaged && (outgoing & ~metadata->lost))
        return false;

    for (uint32_t i = 0; i < progress->replica_count; i++) {
        const struct replica_progress *replica = &progress->replicas[i];
        bool safe =
            nodeset_has(outgoing, replica->node) || replica->flushed >= leader->transfer.leo;
        if (nodeset_has(progress->isr, replica->node) && !(replica->known && safe))
            return false;
    }
    return true;
}

bool leader_transfer_proposal(const struct leader *leader, struct command *command)
{
    const struct leader_transfer *transfer = &leader->transfer;
    if (!transfer->transferee)
        return false;
    bool finishing = transfer->transferee == leader->progress.self;
    if (finishing ? !may_drop(leader)
                  : !transfer->paused_ms ||
                        !progress_drained(&leader->progress, nodeset_of(transfer->transferee)))
        return false;

    *command = (struct command){
        .type = finishing ? COMMAND_FINISH_MOVE : COMMAND_HAND_OVER,
        .partition = leader->partition->id,
        .partition_epoch = leader->partition->leadership.partition_epoch,
        .node = transfer->transferee,
    };
    return true;
}
