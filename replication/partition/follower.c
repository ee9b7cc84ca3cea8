#include "replication/partition/follower.h"

#include <string.h>

#include "replication/base/checksum.h"
#include "replication/partition/state.h"

/* A follower that waits for its disk says what it has received only this often. That is enough to
 * keep the leader's window open, and saves a small commit half of its acknowledgements. */
enum { UNREPORTED_BYTES_MAX = 128 * KIB };

/* For all partitions together. A batch that does not fit is fetched again. */
enum { HELD_BYTES_MAX = 64 * MIB };

/* The caller frees them. */
static struct buffer take_held(struct partition *partition)
{
    struct buffer held = partition->follower.held;
    partition->follower.held = (struct buffer){0};
    partition->host->held_bytes -= held.size;
    return held;
}

void follower_reset(struct partition *partition)
{
    struct follower *follower = &partition->follower;
    free(take_held(partition).data);
    *follower = (struct follower){.sessions_begun = follower->sessions_begun};
}

static void retry_later(struct partition *partition)
{
    free(take_held(partition).data);
    partition->follower.session = 0;
    backoff_refused(&partition->follower.backoff, partition_now(partition));
}

/* The leader's epoch `theirs.epoch` ends at `theirs.end`. If we have that epoch too, the logs agree
 * up to the earlier of its two ends. If not, all that is sure is that our later epochs must go; the
 * next fetch asks about the one before.
 *
 *     ours  e0[0,2) e2[2,3)       fetch(3,e2) gets (1,4): cut to 2
 *     theirs e0[0,1) e1[1,4)      fetch(2,e0) gets (0,1): cut to 1 */
static void on_diverged(struct partition *partition, struct log_point theirs)
{
    struct log *log = partition->log;
    const struct log_state *state = log_state(log);
    struct epoch_entry ours =
        epoch_cache_end_of(log_epochs(log), theirs.epoch, (int64_t)state->leo);
    if (ours.offset < 0) {
        retry_later(partition);
        return;
    }

    uint64_t cut = MIN((uint64_t)ours.offset, state->leo);
    if (ours.epoch == theirs.epoch)
        cut = MIN(cut, theirs.end);
    if (!log_prepare_cut(log, cut)) {
        retry_later(partition);
        return;
    }

    /* After an unclean election even records above our HW may have been committed, so they are
     * saved in lost+found. */
    int32_t cut_epoch = epoch_cache_epoch_at(log_epochs(log), (int64_t)cut);
    bool save = cut < state->leo && cut_epoch < partition->leadership.unclean_epoch;
    uint64_t old_hw = state->hw;
    uint64_t old_leo = state->leo;

    if (log_truncate(log, cut, save) < 0)
        retry_later(partition);
    else
        follower_reset(partition);
    assert(state->hw <= state->leo && state->leo <= old_leo);
    stats_truncation(&partition->stats, old_leo - state->leo);
    if (state->hw < old_hw)
        partition->host->on_committed_cut(partition);
}

static void hold(struct partition *partition, const struct message *message)
{
    size_t size = sizeof *message + message->payload.size;
    if (partition->host->held_bytes + size > HELD_BYTES_MAX) {
        follower_reset(partition);
        return;
    }
    partition->host->held_bytes += size;
    buffer_append(&partition->follower.held, message, sizeof *message);
    buffer_append(&partition->follower.held, message->payload.data, message->payload.size);
}

/* Returns whether the batch is in the log. */
static bool store(struct partition *partition, const struct message *message)
{
    struct batch batch = message->session.batch;
    struct log *log = partition->log;
    int32_t latest = epoch_cache_latest(log_epochs(log));
    bool removed = batch.flags & BATCH_REMOVED;
    bool gone = !metadata_file(partition->host->metadata, batch.file);

    if (batch.base_offset != log_state(log)->leo || batch.epoch < latest ||
        batch.epoch > message->epoch || (removed && !gone) ||
        (!removed && checksum(0, message->payload.data, batch.length) != batch.checksum)) {
        retry_later(partition);
        return false;
    }

    /* The cache is synced before the epoch's first batch is written. */
    if (batch.epoch > latest) {
        log_begin_epoch(log, batch.epoch);
        hold(partition, message);
        return false;
    }

    if (gone)
        batch.flags |= BATCH_REMOVED;
    if (partition->host->disk_in_doubt ||
        partition_store(partition, &batch, gone ? NULL : message->payload.data) < 0) {
        retry_later(partition);
        return false;
    }
    partition->follower.received_bytes += message_weight(message);
    partition->follower.backoff = (struct backoff){0};
    return true;
}

static void on_append(struct partition *partition, const struct message *message)
{
    const struct log_state *state = log_state(partition->log);
    uint64_t hw_before = state->hw;

    /* HW usually covers all but this batch. Committing before the append is then a commit up to
     * LEO, which is cheap: it reads no journal entry. */
    log_commit(partition->log, message->session.hw);
    if (message->session.has_batch && !store(partition, message))
        return;
    partition->follower.flush_to = message->session.flush_to;
    log_commit(partition->log, message->session.hw);
    assert(hw_before <= state->hw && state->hw <= state->leo);
}

void follower_on_message(struct partition *partition, node_id from, const struct message *message)
{
    const struct follower *follower = &partition->follower;
    if (!follower->session || message->session.id != follower->session ||
        from != partition->leadership.leader ||
        message->epoch != partition->leadership.leader_epoch)
        return;

    assert(partition->serving && !partition->leader);
    if (message->type == MESSAGE_APPEND && follower->held.size)
        hold(partition, message);
    else if (message->type == MESSAGE_APPEND)
        on_append(partition, message);
    else if (message->type == MESSAGE_DIVERGED)
        on_diverged(partition, message->session.divergence);
    else
        retry_later(partition);
}

/* Any of them may begin another epoch, or end the session. */
static void release_held(struct partition *partition)
{
    struct buffer held = take_held(partition);
    struct message message;
    for (size_t at = 0; at < held.size; at += sizeof message + message.payload.size) {
        memcpy(&message, held.data + at, sizeof message);
        message.payload.data = held.data + at + sizeof message;
        follower_on_message(partition, partition->leadership.leader, &message);
    }
    buffer_free(&held);
    partition->host->wake(partition);
}

static void send_position(struct partition *partition, enum message_type type)
{
    struct follower *follower = &partition->follower;
    const struct leadership *leadership = &partition->leadership;
    int slot = leadership_slot(leadership, partition->host->self);
    assert(slot >= 0 && follower->session);

    follower->reported = partition_position(partition);
    follower->reported_bytes = follower->received_bytes;
    struct message message = {
        .type = type,
        .epoch = leadership->leader_epoch,
        .session =
            {
                .id = follower->session,
                .replica_epoch = leadership->replica_epochs[slot],
                .last_epoch = epoch_cache_latest(log_epochs(partition->log)),
                .position = follower->reported,
                .received_bytes = follower->received_bytes,
            },
    };
    partition_send(partition, leadership->leader, &message);
}

/* A replica whose disk is full follows only while it is in the ISR, where HW waits for it. */
static bool may_follow(const struct partition *partition)
{
    const struct partition_host *host = partition->host;
    node_id leader = partition->leadership.leader;
    bool full = nodeset_has(host->metadata->full, host->self);
    return leader != host->self && nodeset_has(host->linked, leader) &&
           (!full || partition_in_sync(partition));
}

/* It waits until a truncation or a new epoch is durable, so that a crash cannot undo what the
 * fetch reports. */
static uint64_t fetch(struct partition *partition)
{
    struct follower *follower = &partition->follower;
    if (!log_state(partition->log)->appendable)
        return NEVER;
    if (partition_now(partition) < follower->backoff.until_ms)
        return follower->backoff.until_ms;

    follower->session = ++follower->sessions_begun;
    follower->received_bytes = follower->flush_to = 0;
    send_position(partition, MESSAGE_FETCH);
    return NEVER;
}

uint64_t follower_step(struct partition *partition)
{
    struct follower *follower = &partition->follower;
    assert(partition->serving && !partition->leader);
    if (!may_follow(partition)) {
        follower_reset(partition);
        return NEVER;
    }
    if (follower->held.size && log_state(partition->log)->appendable)
        release_held(partition);
    if (!follower->session)
        return fetch(partition);

    partition_flush_to(partition, follower->flush_to);
    struct position position = partition_position(partition);
    if (position.counted != follower->reported.counted ||
        position.flushed != follower->reported.flushed ||
        follower->received_bytes - follower->reported_bytes >= UNREPORTED_BYTES_MAX)
        send_position(partition, MESSAGE_ACK);
    return NEVER;
}
