#include "replication/partition/follower_session.h"

#include "replication/partition/leader.h"

enum {
    WINDOW_BYTES = 2 * MIB,

    /* This keeps one turn of the loop short. */
    FEED_BATCHES_MAX = 256,

    /* A new HW goes with the next batch, if one comes this soon. The delay does not hold up
     * readers, which ask the leader. */
    HW_DELAY_MS = 5,
};

void follower_session_close(struct leader *leader, uint32_t slot)
{
    struct follower_session *session = &leader->sessions[slot];
    if (session->iterator)
        log_iterator_close(session->iterator);
    *session = (struct follower_session){.replica_epoch = session->replica_epoch};
    leader->progress.replicas[slot].in_session = false;
}

/* How far a follower should flush, for a sync or to join the ISR; 0 if it has. */
static uint64_t wanted_flush(const struct leader *leader, uint32_t slot, uint64_t now_ms)
{
    const struct replica_progress *replica = &leader->progress.replicas[slot];
    uint64_t to_join = progress_flush_to_join(&leader->progress, replica, now_ms);
    uint64_t offset = MAX(leader->flush_to, to_join);
    return offset > replica->flushed ? offset : 0;
}

static bool catching_up(const struct leader *leader, uint32_t slot)
{
    return !progress_awaits(&leader->progress, &leader->progress.replicas[slot],
                            partition_now(leader->partition));
}

/* Sends HW and the offset to flush to, with a batch unless `batch` is NULL. */
static void send_append(struct leader *leader, uint32_t slot, const struct batch *batch,
                        struct slice payload)
{
    struct follower_session *session = &leader->sessions[slot];
    assert(leader->progress.replicas[slot].in_session);
    assert(session->sent_hw <= leader->progress.hw);
    session->sent_hw = leader->progress.hw;
    session->sent_flush_to = MAX(session->sent_flush_to, leader->flush_to);
    session->hw_due_ms = 0;
    struct message message = {
        .type = MESSAGE_APPEND,
        .epoch = leader->epoch,
        .session = {.id = session->id, .hw = session->sent_hw, .flush_to = session->sent_flush_to},
        .payload = payload,
    };
    message.session.catching_up = catching_up(leader, slot);
    if (batch) {
        message.session.has_batch = true;
        message.session.batch = *batch;
        session->next_offset = batch_end(batch);
        session->sent_bytes += message_weight(&message);
    }
    partition_send(leader->partition, leader->progress.replicas[slot].node, &message);
}

/* Closes the session and tells the follower, which fetches again. */
static void end_session(struct leader *leader, uint32_t slot)
{
    struct message message = {
        .type = MESSAGE_SESSION_END,
        .epoch = leader->epoch,
        .session = {.id = leader->sessions[slot].id},
    };
    follower_session_close(leader, slot);
    partition_send(leader->partition, leader->progress.replicas[slot].node, &message);
}

static void record_position(struct leader *leader, uint32_t slot, struct position position)
{
    progress_on_position(&leader->progress, &leader->progress.replicas[slot], position.counted,
                         position.flushed, partition_now(leader->partition));
}

void follower_session_on_fetch(struct leader *leader, node_id from, const struct message *message)
{
    struct partition *partition = leader->partition;
    const struct session_message *fetch = &message->session;
    int found = leadership_slot(&partition->leadership, from);
    bool empty = fetch->last_epoch == NO_EPOCH && fetch->position.leo == 0;
    struct epoch_entry end = epoch_cache_end_of(log_epochs(partition->log), fetch->last_epoch,
                                                (int64_t)leader->progress.leo);
    if (found < 0 || fetch->replica_epoch != leader->sessions[found].replica_epoch ||
        leader->broken || (end.offset < 0 && !empty)) {
        partition_refuse(partition->host, from, message, ERROR_RETRY);
        return;
    }

    uint32_t slot = (uint32_t)found;
    follower_session_close(leader, slot);

    /* The follower has diverged if this log lacks its last epoch, or ends that epoch below its LEO.
     * Its position then counts for nothing, and it is sent no HW: its records at those offsets are
     * not the committed ones. */
    if (!empty && (end.epoch < fetch->last_epoch || (uint64_t)end.offset < fetch->position.leo)) {
        struct message reply = {
            .type = MESSAGE_DIVERGED,
            .epoch = leader->epoch,
            .session = {.id = fetch->id, .divergence = {end.epoch, (uint64_t)end.offset}},
        };
        partition_send(partition, from, &reply);
        return;
    }

    assert(fetch->position.leo <= leader->progress.leo);
    leader->sessions[slot].id = fetch->id;
    leader->sessions[slot].next_offset = fetch->position.leo;
    leader->progress.replicas[slot].in_session = true;
    record_position(leader, slot, fetch->position);
    follower_session_push_hw(leader, from);
}

/* The slot of a node whose session is open, or -1. */
static int open_slot(const struct leader *leader, node_id node)
{
    int slot = leadership_slot(&leader->partition->leadership, node);
    return slot >= 0 && leader->progress.replicas[slot].in_session ? slot : -1;
}

void follower_session_on_ack(struct leader *leader, node_id from, const struct message *message)
{
    const struct session_message *ack = &message->session;
    int slot = open_slot(leader, from);
    if (slot < 0 || leader->sessions[slot].id != ack->id) {
        partition_refuse(leader->partition->host, from, message, ERROR_RETRY);
        return;
    }

    struct follower_session *session = &leader->sessions[slot];
    /* A follower cannot have more than it was sent. */
    if (ack->position.leo > MIN(session->next_offset, leader->progress.leo) ||
        ack->received_bytes > session->sent_bytes) {
        end_session(leader, (uint32_t)slot);
        return;
    }
    session->received_bytes = ack->received_bytes;
    record_position(leader, (uint32_t)slot, ack->position);
}

static bool has_room(const struct leader *leader, uint32_t slot, size_t size)
{
    const struct follower_session *session = &leader->sessions[slot];
    assert(session->received_bytes <= session->sent_bytes);
    struct partition *partition = leader->partition;
    enum traffic traffic = catching_up(leader, slot) ? TRAFFIC_CATCH_UP : TRAFFIC_COMMIT;
    return session->sent_bytes - session->received_bytes < WINDOW_BYTES &&
           !partition->host->congested(partition, leader->progress.replicas[slot].node, traffic,
                                       size);
}

void follower_session_offer(struct leader *leader, const struct batch *batch, struct slice payload)
{
    assert(batch->epoch == leader->epoch && batch->base_offset == leader->progress.leo);
    for (uint32_t slot = 0; slot < leader->progress.replica_count; slot++) {
        if (leader->progress.replicas[slot].in_session &&
            leader->sessions[slot].next_offset == batch->base_offset &&
            has_room(leader, slot, payload.size))
            send_append(leader, slot, batch, payload);
    }
}

void follower_session_push_hw(struct leader *leader, node_id node)
{
    int slot = open_slot(leader, node);
    if (slot >= 0 && leader->sessions[slot].sent_hw < leader->progress.hw)
        send_append(leader, (uint32_t)slot, NULL, (struct slice){0});
}

/* Sends the next batch from the log. Returns whether it did. */
static bool feed(struct leader *leader, uint32_t slot)
{
    struct partition *partition = leader->partition;
    struct follower_session *session = &leader->sessions[slot];
    if (session->prefetched && log_prefetching(partition->log))
        return false;
    if (!session->iterator)
        session->iterator = log_iterator_open(partition->log, session->next_offset);

    struct batch batch;
    struct slice payload = {0};
    struct damage damage;
    int rc = log_iterator_next(session->iterator, session->prefetched, &batch, &payload, &damage);
    session->prefetched = rc == -EAGAIN;
    if (rc == -EBADMSG)
        partition->host->on_damage(partition, &damage);
    if (rc < 0 && rc != -EAGAIN)
        end_session(leader, slot);
    if (rc < 0)
        return false;

    send_append(leader, slot, &batch, batch.flags & BATCH_REMOVED ? (struct slice){0} : payload);
    if (session->next_offset == leader->progress.leo) {
        log_iterator_close(session->iterator);
        session->iterator = NULL;
    }
    return true;
}

static uint64_t step_one(struct leader *leader, uint32_t slot, uint64_t now_ms)
{
    struct follower_session *session = &leader->sessions[slot];
    uint32_t fed = 0;
    while (fed < FEED_BATCHES_MAX && session->next_offset < leader->progress.leo &&
           has_room(leader, slot, BATCH_BYTES_MAX) && feed(leader, slot))
        fed++;
    if (!leader->progress.replicas[slot].in_session)
        return NEVER;

    if (session->sent_hw < leader->progress.hw && !session->hw_due_ms)
        session->hw_due_ms = now_ms + HW_DELAY_MS;
    uint64_t flush_to = wanted_flush(leader, slot, now_ms);
    bool urgent = flush_to > session->sent_flush_to;
    if (urgent)
        session->sent_flush_to = flush_to;
    if (urgent || (session->hw_due_ms && now_ms >= session->hw_due_ms))
        send_append(leader, slot, NULL, (struct slice){0});
    if (fed == FEED_BATCHES_MAX)
        return now_ms + 1;
    return session->hw_due_ms ? session->hw_due_ms : NEVER;
}

uint64_t follower_session_step(struct leader *leader, uint64_t now_ms)
{
    uint64_t deadline = NEVER;
    for (uint32_t slot = 0; slot < leader->progress.replica_count; slot++) {
        uint64_t due =
            leader->progress.replicas[slot].in_session ? step_one(leader, slot, now_ms) : NEVER;
        deadline = MIN(deadline, due);
    }
    return deadline;
}
