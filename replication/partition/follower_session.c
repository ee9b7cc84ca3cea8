/* The leader's side of fetch streams. A follower that is level gets each batch straight from the
 * writer's buffer; one that is behind is fed from the log. Either way a message holds a copy of its
 * bytes, so a later truncation cannot change what is on its way. */
#include "replication/partition/leader.h"

enum {
    WINDOW_BYTES = 2 * MIB,

    /* A lone batch this small passes a congested link, so that one partition's catch-up does not
     * hold up another's writer. */
    SMALL_BATCH_BYTES = 4 * KIB,

    /* HW rides on the next batch, if one comes this soon. Readers do not wait for it: they ask. */
    HW_DELAY_MS = 5,
};

void follower_session_close(struct leader *leader, uint32_t slot)
{
    struct follower_session *stream = &leader->streams[slot];
    if (stream->iterator)
        log_iterator_close(stream->iterator);
    *stream = (struct follower_session){.replica_epoch = stream->replica_epoch};
    leader->progress.replicas[slot].streaming = false;
}

static uint64_t wanted_flush(const struct leader *leader, uint32_t slot, uint64_t now_ms)
{
    const struct replica_progress *replica = &leader->progress.replicas[slot];
    uint64_t to_join = progress_flush_to_join(&leader->progress, replica, now_ms);
    uint64_t offset = MAX(leader->flush_to, to_join);
    return offset > replica->flushed ? offset : 0;
}

/* `batch` may be NULL. */
static void send_append(struct leader *leader, uint32_t slot, const struct batch *batch,
                        struct slice payload)
{
    struct follower_session *stream = &leader->streams[slot];
    stream->sent_hw = leader->progress.hw;
    stream->sent_flush_to = MAX(stream->sent_flush_to, leader->flush_to);
    stream->hw_due_ms = 0;
    struct message message = {
        .type = MESSAGE_APPEND,
        .epoch = leader->epoch,
        .stream = {.stream = stream->id, .hw = stream->sent_hw, .flush_to = stream->sent_flush_to},
        .payload = payload,
    };
    if (batch) {
        message.stream.has_batch = true;
        message.stream.batch = *batch;
        stream->next_offset = batch_end(batch);
        stream->sent_bytes += message_weight(&message);
    }
    partition_send(leader->partition, leader->progress.replicas[slot].node, &message);
}

static void end_stream(struct leader *leader, uint32_t slot)
{
    struct message message = {
        .type = MESSAGE_STREAM_END,
        .epoch = leader->epoch,
        .stream = {.stream = leader->streams[slot].id},
    };
    follower_session_close(leader, slot);
    partition_send(leader->partition, leader->progress.replicas[slot].node, &message);
}

static void record_position(struct leader *leader, uint32_t slot, struct position position)
{
    progress_on_position(&leader->progress, &leader->progress.replicas[slot], position.held,
                         position.flushed, partition_now(leader->partition));
}

void follower_session_on_fetch(struct leader *leader, node_id from, const struct message *message)
{
    struct partition *partition = leader->partition;
    const struct stream_message *fetch = &message->stream;
    int found = leadership_slot(&partition->leadership, from);
    bool empty = fetch->last_epoch == NO_EPOCH && fetch->position.leo == 0;
    struct epoch_entry end = epoch_cache_end_of(log_epochs(partition->log), fetch->last_epoch,
                                                (int64_t)leader->progress.leo);
    if (found < 0 || fetch->replica_epoch != leader->streams[found].replica_epoch ||
        leader->broken || (end.offset < 0 && !empty)) {
        leader_refuse(partition->host, from, message, ERROR_RETRY);
        return;
    }

    uint32_t slot = (uint32_t)found;
    follower_session_close(leader, slot);
    if (!empty && (end.epoch < fetch->last_epoch || (uint64_t)end.offset < fetch->position.leo)) {
        struct message reply = {
            .type = MESSAGE_DIVERGED,
            .epoch = leader->epoch,
            .stream = {.stream = fetch->stream, .divergence = {end.epoch, (uint64_t)end.offset}},
        };
        partition_send(partition, from, &reply);
        return;
    }

    leader->streams[slot].id = fetch->stream;
    leader->streams[slot].next_offset = fetch->position.leo;
    leader->progress.replicas[slot].streaming = true;
    record_position(leader, slot, fetch->position);
    follower_session_push_hw(leader, from);
}

/* The slot of a node whose stream is open, or -1. */
static int open_slot(const struct leader *leader, node_id node)
{
    int slot = leadership_slot(&leader->partition->leadership, node);
    return slot >= 0 && leader->progress.replicas[slot].streaming ? slot : -1;
}

void follower_session_on_ack(struct leader *leader, node_id from, const struct message *message)
{
    const struct stream_message *ack = &message->stream;
    int slot = open_slot(leader, from);
    if (slot < 0 || leader->streams[slot].id != ack->stream) {
        leader_refuse(leader->partition->host, from, message, ERROR_RETRY);
        return;
    }

    struct follower_session *stream = &leader->streams[slot];
    if (ack->position.leo > MIN(stream->next_offset, leader->progress.leo) ||
        ack->received_bytes > stream->sent_bytes) {
        end_stream(leader, (uint32_t)slot);
        return;
    }
    stream->received_bytes = ack->received_bytes;
    record_position(leader, (uint32_t)slot, ack->position);
}

static bool has_room(const struct leader *leader, uint32_t slot, size_t size)
{
    const struct follower_session *stream = &leader->streams[slot];
    uint64_t in_flight = stream->sent_bytes - stream->received_bytes;
    if (in_flight == 0 && size <= SMALL_BATCH_BYTES)
        return true;
    return in_flight < WINDOW_BYTES && !leader->partition->host->congested(
                                           leader->partition, leader->progress.replicas[slot].node);
}

void follower_session_offer(struct leader *leader, const struct batch *batch, struct slice payload)
{
    for (uint32_t slot = 0; slot < leader->progress.replica_count; slot++) {
        if (leader->progress.replicas[slot].streaming &&
            leader->streams[slot].next_offset == batch->base_offset &&
            has_room(leader, slot, payload.size))
            send_append(leader, slot, batch, payload);
    }
}

void follower_session_push_hw(struct leader *leader, node_id node)
{
    int slot = open_slot(leader, node);
    if (slot >= 0 && leader->streams[slot].sent_hw < leader->progress.hw)
        send_append(leader, (uint32_t)slot, NULL, (struct slice){0});
}

/* Sends the next batch from the log. Returns whether it did. */
static bool feed(struct leader *leader, uint32_t slot)
{
    struct partition *partition = leader->partition;
    struct follower_session *stream = &leader->streams[slot];
    if (stream->prefetched && log_prefetching(partition->log))
        return false;
    if (!stream->iterator)
        stream->iterator = log_iterator_open(partition->log, stream->next_offset);

    struct batch batch;
    struct slice payload = {0};
    struct damage damage;
    int rc = log_iterator_next(stream->iterator, stream->prefetched, &batch, &payload, &damage);
    stream->prefetched = rc == -EAGAIN;
    if (rc == -EBADMSG)
        partition->host->on_damage(partition, &damage);
    if (rc < 0 && rc != -EAGAIN)
        end_stream(leader, slot);
    if (rc < 0)
        return false;

    send_append(leader, slot, &batch, batch.flags & BATCH_REMOVED ? (struct slice){0} : payload);
    if (stream->next_offset == leader->progress.leo) {
        log_iterator_close(stream->iterator);
        stream->iterator = NULL;
    }
    return true;
}

static uint64_t step_one(struct leader *leader, uint32_t slot, uint64_t now_ms)
{
    struct follower_session *stream = &leader->streams[slot];
    while (stream->next_offset < leader->progress.leo && has_room(leader, slot, BATCH_BYTES_MAX)) {
        if (!feed(leader, slot))
            break;
    }
    if (!leader->progress.replicas[slot].streaming)
        return NEVER;

    if (stream->sent_hw < leader->progress.hw && !stream->hw_due_ms)
        stream->hw_due_ms = now_ms + HW_DELAY_MS;
    uint64_t flush_to = wanted_flush(leader, slot, now_ms);
    bool urgent = flush_to > stream->sent_flush_to;
    if (urgent)
        stream->sent_flush_to = flush_to;
    if (urgent || (stream->hw_due_ms && now_ms >= stream->hw_due_ms))
        send_append(leader, slot, NULL, (struct slice){0});
    return stream->hw_due_ms ? stream->hw_due_ms : NEVER;
}

uint64_t follower_session_step(struct leader *leader, uint64_t now_ms)
{
    uint64_t deadline = NEVER;
    for (uint32_t slot = 0; slot < leader->progress.replica_count; slot++) {
        uint64_t due =
            leader->progress.replicas[slot].streaming ? step_one(leader, slot, now_ms) : NEVER;
        deadline = MIN(deadline, due);
    }
    return deadline;
}
