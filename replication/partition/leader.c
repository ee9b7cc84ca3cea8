#include "replication/partition/leader.h"

#include "replication/partition/leader_import.h"
/* How long writes pause for a successor to copy the last of them. */
enum { HANDOVER_DRAIN_MS_MAX = 1000 };

static void on_proposal_end(struct call *call, int rc)
{
    /* If it was granted, leader_update() has already taken the new ISR. If not, it can no longer
     * take effect. Either way HW need not wait for the proposed members any more. */
    struct leader *leader = CONTAINER_OF(call, struct leader, proposal);
    assert(leader->proposing);
    leader->proposing = false;
    leader->progress.proposed = 0;
    if (rc < 0)
        backoff_refused(&leader->backoff, partition_now(leader->partition));
    else
        leader->backoff = (struct backoff){0};
    leader->partition->host->wake(leader->partition);
}

struct leader *leader_start(struct partition *partition)
{
    const struct leadership *leadership = &partition->leadership;
    const struct log_state *state = log_state(partition->log);
    assert(partition->serving && !partition->leader);
    assert(state->hw <= state->leo);

    struct leader *leader = memory_zeroed(sizeof *leader);
    leader->partition = partition;
    leader->epoch = leadership->leader_epoch;
    leader->started_ms = partition_now(partition);
    leader->progress = (struct progress){
        .self = partition->host->self,
        .epoch_start = state->leo,
        .leo = state->leo,
        .hw = state->hw,
        .replica_count = leadership->replica_count,
    };

    /* The ISR gets the whole lag limit in which to find its new leader. */
    for (uint32_t i = 0; i < leadership->replica_count; i++) {
        node_id node = leadership->replicas[i];
        leader->sessions[i].replica_epoch = leadership->replica_epochs[i];
        leader->progress.replicas[i] = (struct replica_progress){
            .node = node,
            .caught_up_ms = nodeset_has(leadership->isr, node) ? leader->started_ms : 0,
        };
    }
    log_begin_epoch(partition->log, leader->epoch);
    leader_update(leader);
    return leader;
}

void leader_stop(struct leader *leader)
{
    if (leader->proposing)
        leader->proposal.interrupt(&leader->proposal);
    for (uint32_t i = 0; i < leader->progress.replica_count; i++)
        follower_session_close(leader, i);
    leader_append_forget(leader, EVERY_PEER);
    rotation_barrier_free(leader);
    free(leader);
}

void leader_update(struct leader *leader)
{
    const struct partition *partition = leader->partition;
    const struct leadership *leadership = &partition->leadership;
    const struct metadata *metadata = partition->host->metadata;
    struct progress *progress = &leader->progress;

    assert(leadership->leader == progress->self && leadership->leader_epoch == leader->epoch);
    assert(leadership->replica_count == progress->replica_count);
    assert(nodeset_has(leadership->isr, progress->self));

    progress->isr = leadership->isr;
    progress->eligible = metadata->live & ~metadata->full;
    progress->min_isr = partition->min_isr;
    progress->lag_max_ms = partition_setting(partition, SETTING_LAG_TIME_MAX_MS);
    progress->tolerated_lag_ms =
        partition_setting(partition, SETTING_ACKS) == ACKS_LEADER
            ? 0
            : partition_setting(partition, SETTING_DELIVERY_TIMEOUT_MS) * 2 / 3;
    progress->commit_flushed = partition_setting(partition, SETTING_FLUSH_MS) == 0;
    rotation_barrier_update(leader);

    if (!leadership->successor)
        leader->successor_ms = 0;
    else if (!leader->successor_ms)
        leader->successor_ms = partition_now(partition);
    leader_transfer_update(leader);

    /* A replica that has restarted or become suspect may have lost what it reported. */
    for (uint32_t i = 0; i < progress->replica_count; i++) {
        assert(progress->replicas[i].node == leadership->replicas[i]);
        if (leader->sessions[i].replica_epoch != leadership->replica_epochs[i]) {
            follower_session_close(leader, i);
            leader->sessions[i].replica_epoch = leadership->replica_epochs[i];
            progress->replicas[i] = (struct replica_progress){.node = leadership->replicas[i]};
        }
    }
}

void leader_on_message(struct leader *leader, node_id from, const struct message *message)
{
    if (message->type == MESSAGE_FETCH)
        follower_session_on_fetch(leader, from, message);
    else if (message->type == MESSAGE_ACK)
        follower_session_on_ack(leader, from, message);
    else if (message->type == MESSAGE_PRODUCE)
        leader_append_on_produce(leader, from, message);
    else if (message->type == MESSAGE_SYNC)
        leader_append_on_sync(leader, from, message);
    else if (message->type == MESSAGE_IMPORT)
        leader_import_on_message(leader, from, message);
}

bool leader_on_link(struct leader *leader, node_id peer)
{
    leader_append_forget(leader, peer);
    int slot = leadership_slot(&leader->partition->leadership, peer);
    if (slot >= 0)
        follower_session_close(leader, (uint32_t)slot);
    return slot >= 0;
}

/* Moves HW. The leader counts in it as a follower does, with the position that it could report. */
static void advance(struct leader *leader, uint64_t now_ms)
{
    struct partition *partition = leader->partition;
    struct progress *progress = &leader->progress;
    struct position own = partition_position(partition);
    assert(own.leo == progress->leo);
    progress_on_position(progress, progress_replica(progress, progress->self), own.counted,
                         own.flushed, now_ms);

    for (uint32_t i = 0; i < progress->replica_count; i++) {
        struct replica_progress *replica = &progress->replicas[i];
        replica->saturated_ms = partition->host->saturated_ms[replica->node];
    }

    uint64_t old_hw = progress->hw;
    progress_advance(progress, now_ms);
    if (progress->hw > old_hw) {
        leader->advanced_ms = now_ms;
        log_commit(partition->log, progress->hw);
    }
}

/* The successor may lack lines that were acknowledged under acks=1, whatever `acks` is by now. So
 * it is waited for while they cross a slow link, for as long as it stays in the ISR. */
static uint64_t hand_over_by_ms(const struct leader *leader)
{
    const struct partition *partition = leader->partition;
    uint64_t since_ms = leader->successor_ms;
    if (partition_setting(partition, SETTING_ACKS) == ACKS_LEADER ||
        leader->progress.hw < leader->append.acknowledged)
        since_ms = MAX(since_ms, partition->host->saturated_ms[partition->leadership.successor]);
    return since_ms + HANDOVER_DRAIN_MS_MAX + partition->host->disk_allowance_ms;
}

/* Returns whether there is something to ask of the controller. */
static bool next_proposal(const struct leader *leader, uint64_t now_ms, struct command *command)
{
    const struct leadership *leadership = &leader->partition->leadership;
    node_id successor = leadership->successor;
    bool hand_over =
        leader->broken || (successor && (leader_drained(leader, nodeset_of(successor)) ||
                                         now_ms >= hand_over_by_ms(leader)));
    nodeset isr = progress_wanted_isr(&leader->progress, now_ms);
    if (!hand_over && isr == leadership->isr)
        return leader_transfer_proposal(leader, command);

    *command = (struct command){
        .type = hand_over ? COMMAND_HAND_OVER : COMMAND_ALTER_ISR,
        .partition = leader->partition->id,
        .partition_epoch = leadership->partition_epoch,
        .node = successor ? successor : leadership->leader,
        .isr = hand_over ? 0 : isr,
    };
    return true;
}

/* Proposals go one at a time, and none is withdrawn on a timeout: it may yet be applied, and HW
 * must wait for its members until then. Returns when to look again. */
static uint64_t propose(struct leader *leader, uint64_t now_ms)
{
    struct command command;
    if (leader->proposing)
        return NEVER;
    if (!next_proposal(leader, now_ms, &command))
        return leader->successor_ms ? hand_over_by_ms(leader) : NEVER;
    if (now_ms < leader->backoff.until_ms)
        return leader->backoff.until_ms;

    assert(!leader->progress.proposed);
    leader->proposing = true;
    leader->progress.proposed = command.isr;
    leader->proposal = (struct call){.done = on_proposal_end};
    leader->partition->host->propose(leader->partition->host, &command, &leader->proposal);
    return NEVER;
}

uint64_t leader_step(struct leader *leader)
{
    uint64_t appending = leader_append_resume(leader);
    uint64_t rotating = rotation_barrier_step(leader);
    uint64_t now_ms = partition_now(leader->partition);
    advance(leader, now_ms);
    leader_append_release(leader, now_ms);
    partition_flush_to(leader->partition, leader->flush_to);

    uint64_t sending = follower_session_step(leader, now_ms);
    uint64_t transferring = leader_transfer_step(leader, now_ms);
    uint64_t proposing = propose(leader, now_ms);
    uint64_t lagging = progress_deadline(&leader->progress, now_ms);
    return MIN(MIN(MIN(appending, rotating), MIN(sending, transferring)), MIN(proposing, lagging));
}

bool leader_fresh(const struct leader *leader)
{
    /* Readers are answered from the log, whose HW stays behind if it could not be stored. */
    const struct progress *progress = &leader->progress;
    return progress->hw >= progress->epoch_start &&
           log_state(leader->partition->log)->hw >= progress->hw;
}

bool leader_drained(const struct leader *leader, nodeset replicas)
{
    return progress_drained(&leader->progress, replicas);
}

void leader_status(const struct leader *leader, struct leader_status *status)
{
    const struct progress *progress = &leader->progress;
    uint64_t now_ms = partition_now(leader->partition);
    *status = (struct leader_status){
        .leader = progress->self,
        .leo = progress->leo,
        .hw = progress->hw,
        .replica_count = progress->replica_count,
    };
    for (uint32_t i = 0; i < progress->replica_count; i++) {
        const struct replica_progress *replica = &progress->replicas[i];
        bool own = replica->node == progress->self;
        uint64_t lag_ms = progress_lag_ms(progress, replica, now_ms);
        status->replicas[i] = (struct replica_status){
            .node = replica->node,
            .known = replica->known || own,
            .leo = own ? progress->leo : replica->leo,
            .lag_ms = lag_ms == NEVER ? now_ms - leader->started_ms : lag_ms,
        };
    }
}
