#include "replication/wire/message.h"

#include <endian.h>
#include <string.h>

#include "replication/base/codec.h"

enum {
    /* Storage versions, and then an id and a point for each partition. */
    HEARTBEAT_PAYLOAD_MAX = 4 * KIB + PARTITIONS_MAX * 16,
    SHORT_REPLY_PAYLOAD_MAX = 4 * KIB,
    REPLY_PAYLOAD_MAX = BATCH_BYTES_MAX + KIB, /* A fetch result holds at least one whole batch. */
};

/* Keeps sums of offsets and lengths far from overflow, signed or not. */
static void code_offset(struct codec *codec, uint64_t *offset)
{
    codec_u64(codec, offset);
    codec_require(codec, *offset <= UINT64_MAX / 4);
}

void message_code_point(struct codec *codec, struct log_point *point)
{
    codec_i32(codec, &point->epoch);
    code_offset(codec, &point->end);
}

static void code_position(struct codec *codec, struct position *position)
{
    code_offset(codec, &position->leo);
    code_offset(codec, &position->counted);
    code_offset(codec, &position->flushed);
    codec_require(codec,
                  position->flushed <= position->counted && position->counted <= position->leo);
}

void message_code_batch(struct codec *codec, struct batch *batch)
{
    code_offset(codec, &batch->base_offset);
    codec_u32(codec, &batch->record_count);
    codec_i32(codec, &batch->epoch);
    codec_i64(codec, &batch->time_ms);
    codec_u64(codec, &batch->file);
    code_offset(codec, &batch->position);
    codec_u32(codec, &batch->length);
    codec_u32(codec, &batch->checksum);
    codec_small(codec, &batch->flags, BATCH_FLAGS);
    codec_u32(codec, &batch->origin);
    codec_u64(codec, &batch->producer);
    codec_u64(codec, &batch->sequence);
    codec_require(codec, batch->record_count > 0 && batch->epoch >= 0 && batch->file != 0 &&
                             batch_well_formed(batch));
    if (!(batch->flags & BATCH_MERGED))
        codec_require(codec,
                      batch->record_count <= batch->length && batch->origin && batch->producer);
}

static void code_clock(struct codec *codec, struct clock_report *clock)
{
    codec_i64(codec, &clock->time_ms);
    codec_i64(codec, &clock->error_ms);
    codec_bool(codec, &clock->checked);
    codec_require(codec, clock->time_ms >= 0 && clock->time_ms <= CLOCK_MS_MAX &&
                             clock->error_ms >= -CLOCK_MS_MAX && clock->error_ms <= CLOCK_MS_MAX);
}

static void code_node_health(struct codec *codec, struct node_health *health)
{
    codec_small(codec, &health->disk_percent, 100);
    codec_bool(codec, &health->disk_high);
    codec_u32(codec, &health->damaged_count);
    codec_u32(codec, &health->damaged_partition);
    codec_bool(codec, &health->disk_inodes);
    codec_bool(codec, &health->disk_hung);
    codec_u32(codec, &health->sync_ms);
    codec_require(codec, health->sync_ms <= SYNC_MS_MAX);
    code_clock(codec, &health->clock);
    codec_u32(codec, &health->covered_files.count);
    codec_string(codec, health->covered_files.example, sizeof health->covered_files.example);
    codec_u32(codec, &health->spool_age_s);
    codec_u64(codec, &health->room_bytes);
    codec_u64(codec, &health->unreached);
}

static void code_session(struct codec *codec, struct message *message)
{
    struct session_message *body = &message->session;
    enum message_type type = message->type;
    codec_u64(codec, &body->id);
    if (type == MESSAGE_FETCH) {
        codec_u64(codec, &body->replica_epoch);
        codec_i32(codec, &body->last_epoch);
        code_position(codec, &body->position);
    } else if (type == MESSAGE_ACK) {
        code_position(codec, &body->position);
        codec_u64(codec, &body->received_bytes);
    } else if (type == MESSAGE_DIVERGED) {
        message_code_point(codec, &body->divergence);
    } else if (type == MESSAGE_APPEND) {
        code_offset(codec, &body->hw);
        code_offset(codec, &body->flush_to);
        codec_bool(codec, &body->has_batch);
        if (body->has_batch)
            message_code_batch(codec, &body->batch);
    }
}

static void code_produce(struct codec *codec, struct message *message)
{
    struct produce_message *body = &message->produce;
    enum message_type type = message->type;
    codec_u32(codec, &body->incarnation);
    codec_u64(codec, &body->sequence);
    message_code_point(codec, &body->point);
    if (type == MESSAGE_PRODUCE) {
        codec_u64(codec, &body->floor);
        codec_u64(codec, &body->chain);
        codec_bool(codec, &body->one_record);
        codec_bool(codec, &body->await_commit);
        codec_bool(codec, &body->flush_now);
        codec_u64(codec, &body->fencing_token);
        codec_bool(codec, &body->numbers_bytes);
        codec_i64(codec, &body->doubtful_since_ms);
        if (!body->sequence)
            codec_u32(codec, &body->probed_bytes);
    } else {
        codec_small(codec, &body->error, ERROR_CODE_COUNT - 1);
        codec_bool(codec, &body->earlier_lost);
    }
    codec_u64(codec, &body->producer);
    codec_require(codec, body->floor <= body->sequence && body->sequence < SEQUENCE_MAX &&
                             (body->producer || !body->sequence));
}

static void code_request(struct codec *codec, struct message *message)
{
    struct request_message *body = &message->request;
    codec_u64(codec, &body->id);
    codec_bool(codec, &body->repeated);
    codec_bool(codec, &body->durable);
    codec_u64(codec, &body->file);
    code_offset(codec, &body->position);
    codec_u32(codec, &body->size);
    message_code_point(codec, &body->point);
    codec_require(codec, body->size <= READ_BYTES_MAX);
}

static void code_reply(struct codec *codec, struct message *message)
{
    struct reply_message *body = &message->reply;
    codec_u64(codec, &body->id);
    codec_small(codec, &body->error, ERROR_CODE_COUNT - 1);
    code_offset(codec, &body->offset);
    code_offset(codec, &body->size);
    codec_i64(codec, &body->time_ms);
    codec_bool(codec, &body->agrees);
}

static void code_heartbeat(struct codec *codec, struct message *message)
{
    struct heartbeat *body = &message->heartbeat;
    codec_u32(codec, &body->incarnation);
    codec_bool(codec, &body->stalled);
    storage_version_code(codec, &body->version);
    storage_version_code(codec, &body->your_version);
    codec_bool(codec, &body->rivalled);
    codec_u32(codec, &body->pause_count);
    codec_u32(codec, &body->your_pause_count);
    code_node_health(codec, &body->health);
    codec_u64(codec, &body->data_bytes);
    codec_u64(codec, &body->blocked_from);
    codec_u64(codec, &body->offered);
}

static void code_mark(struct codec *codec, struct message *message)
{
    codec_u64(codec, &message->mark.sent);
    codec_u64(codec, &message->mark.in_flight);
    codec_u64(codec, &message->mark.time_ms);
}

static void code_piece(struct codec *codec, struct message *message)
{
    struct piece_message *body = &message->piece;
    codec_small(codec, &body->queue, TRAFFIC_COUNT - 1);
    codec_u32(codec, &body->size);
    codec_require(codec, body->size <= FRAME_BYTES_MAX);
}

static void code_poll(struct codec *codec, struct message *message)
{
    struct poll_message *body = &message->poll;
    codec_u64(codec, &body->serial);
    codec_u64(codec, &body->subscription);
    codec_u64(codec, &body->index);
    codec_bool(codec, &body->complete);
    if (message->type == MESSAGE_POLL)
        codec_u64(codec, &body->mount_id);
    if (message->type != MESSAGE_POLLED)
        return;
    codec_u32(codec, &body->refusal);
    codec_bool(codec, &body->names_current);
    codec_node(codec, &body->controller);
    codec_u32(codec, &body->sync_ms);
    codec_require(codec, body->sync_ms <= SYNC_MS_MAX);
    code_clock(codec, &body->clock);
    codec_u64(codec, &body->offered);
    codec_u64(codec, &body->unreached);
}

static void code_forward(struct codec *codec, struct message *message)
{
    struct forward_message *body = &message->forward;
    codec_small(codec, &body->kind, FORWARD_CLOSE);
    codec_u64(codec, &body->id);
    codec_u64(codec, &body->position);
    codec_u64(codec, &body->taken);
    if (body->kind != FORWARD_OPEN)
        return;
    codec_node(codec, &body->target);
    codec_node(codec, &body->source);
    codec_u32(codec, &body->client);
    codec_i64(codec, &body->certificate_expiry_s);
}

/* Each type's lane, the coder of its own fields if it has any, and the bounds of its payload. A
 * sender must cut every list to those bounds. node/dispatch.c has the handlers. */
static const struct format {
    enum lane lane;
    void (*code)(struct codec *codec, struct message *message);
    size_t payload_min, payload_max;
} formats[MESSAGE_TYPE_COUNT] = {
    [MESSAGE_HEARTBEAT] = {LANE_CONTROL, code_heartbeat, 0, HEARTBEAT_PAYLOAD_MAX},
    [MESSAGE_RAFT] = {LANE_CONTROL, NULL, 1, FRAME_BYTES_MAX},
    [MESSAGE_PROPOSE] = {LANE_CONTROL, NULL, 1, FRAME_BYTES_MAX},
    [MESSAGE_FETCH] = {LANE_DATA, code_session, 0, 0},
    [MESSAGE_DIVERGED] = {LANE_DATA, code_session, 0, 0},
    [MESSAGE_SESSION_END] = {LANE_DATA, code_session, 0, 0},
    [MESSAGE_APPEND] = {LANE_DATA, code_session, 0, BATCH_BYTES_MAX},
    [MESSAGE_ACK] = {LANE_DATA, code_session, 0, 0},
    [MESSAGE_PRODUCE] = {LANE_DATA, code_produce, 0, BATCH_BYTES_MAX},
    [MESSAGE_PRODUCED] = {LANE_DATA, code_produce, 0, 0},
    [MESSAGE_STAT] = {LANE_DATA, code_request, 0, 0},
    [MESSAGE_READ] = {LANE_DATA, code_request, 0, 0},
    [MESSAGE_SYNC] = {LANE_DATA, code_request, 0, 0},
    [MESSAGE_STATUS] = {LANE_DATA, code_request, 0, 0},
    [MESSAGE_LOG_INFO] = {LANE_DATA, code_request, 0, 0},
    [MESSAGE_COPY_BLOCK] = {LANE_DATA, code_request, 0, 0},
    [MESSAGE_COPY_ENTRY] = {LANE_DATA, code_request, 0, 0},
    [MESSAGE_VERIFY] = {LANE_DATA, code_request, 0, 0},
    [MESSAGE_CONSUMER_FETCH] = {LANE_DATA, code_request, 0, KIB},
    [MESSAGE_REPLY] = {LANE_DATA, code_reply, 0, REPLY_PAYLOAD_MAX},
    [MESSAGE_WATCH] = {LANE_DATA, code_request, 0, 0},
    [MESSAGE_WATCH_REPLY] = {LANE_DATA, code_reply, 0, WATCH_REPLY_FILES_MAX * sizeof(uint64_t)},
    [MESSAGE_PIECE] = {LANE_DATA, code_piece, 1, FRAME_BYTES_MAX},
    [MESSAGE_PROBE] = {LANE_DATA, NULL, 0, PROBE_BYTES},
    [MESSAGE_MARK] = {LANE_DATA, code_mark, 0, 0},
    [MESSAGE_ECHO] = {LANE_DATA, code_mark, 0, 0},
    [MESSAGE_POLL] = {LANE_DATA, code_poll, 0, 0},
    [MESSAGE_POLLED] = {LANE_DATA, code_poll, 0, 0},
    [MESSAGE_VIEW] = {LANE_DATA, code_poll, 1, BATCH_BYTES_MAX},
    [MESSAGE_DESCRIBE] = {LANE_DATA, code_request, 0, 0},
    [MESSAGE_IMPORT] = {LANE_DATA, code_request, 0, REPLY_PAYLOAD_MAX},
    [MESSAGE_LEASES] = {LANE_CONTROL, NULL, 1, FRAME_BYTES_MAX},
    [MESSAGE_FORWARD_CONTROL] = {LANE_CONTROL, code_forward, 0, FORWARD_BYTES_MAX},
    [MESSAGE_FORWARD_DATA] = {LANE_DATA, code_forward, 0, FORWARD_BYTES_MAX},
};

enum lane message_lane(enum message_type type)
{
    assert(type < MESSAGE_TYPE_COUNT);
    return formats[type].lane;
}

enum traffic message_traffic(const struct message *message)
{
    switch (message->type) {
    case MESSAGE_PRODUCE:
        return message->produce.sequence ? TRAFFIC_COMMIT : TRAFFIC_CALL; /* A probe goes ahead. */
    case MESSAGE_IMPORT:
    case MESSAGE_FORWARD_DATA:
        return TRAFFIC_COMMIT;
    case MESSAGE_APPEND:
    case MESSAGE_DIVERGED:
    case MESSAGE_SESSION_END:
        return message->session.catching_up ? TRAFFIC_CATCH_UP : TRAFFIC_COMMIT;
    case MESSAGE_STAT:
    case MESSAGE_READ:
    case MESSAGE_CONSUMER_FETCH:
        return TRAFFIC_SHORT_READ;
    case MESSAGE_REPLY:
        if (message->reply.to_sync)
            return TRAFFIC_CALL;
        return message->payload.size > SHORT_REPLY_PAYLOAD_MAX ? TRAFFIC_READ : TRAFFIC_SHORT_READ;
    case MESSAGE_PIECE:
        return message->piece.queue;
    default:
        return TRAFFIC_CALL;
    }
}

static void code_fields(struct codec *codec, struct message *message)
{
    const struct format *format = &formats[message->type];
    codec_u64(codec, &message->index);
    if (format->lane == LANE_DATA) {
        codec_u32(codec, &message->partition);
        codec_i32(codec, &message->epoch);
    } else {
        codec_u64(codec, &message->names_index);
    }
    if (format->code)
        format->code(codec, message);
}

static bool valid_payload(const struct message *message)
{
    size_t size = message->payload.size;
    if (size < formats[message->type].payload_min || size > formats[message->type].payload_max)
        return false;
    if (message->type == MESSAGE_APPEND) {
        const struct batch *batch = &message->session.batch;
        bool has_bytes = message->session.has_batch && !(batch->flags & BATCH_REMOVED);
        return size == (has_bytes ? batch->length : 0);
    }
    const struct produce_message *produce = &message->produce;
    return message->type != MESSAGE_PRODUCE ||
           ((size == 0) == (produce->sequence == 0) &&
            (!produce->numbers_bytes || size <= produce->sequence));
}

void message_encode(const struct message *message, struct buffer *head)
{
    assert(message->type < MESSAGE_TYPE_COUNT);
    struct codec codec = codec_encoder(head);
    codec_u8(&codec, &(uint8_t){(uint8_t)message->type});
    codec_u16(&codec, &(uint16_t){0}); /* The size of the fields, which is filled in below. */

    size_t start = head->size;
    code_fields(&codec, (struct message *)message);
    assert(!codec.failed && valid_payload(message) && head->size - start <= UINT16_MAX);
    uint16_t size = htole16((uint16_t)(head->size - start));
    memcpy(head->data + start - sizeof size, &size, sizeof size);
}

int message_decode(struct slice frame, struct message *message)
{
    memset(message, 0, sizeof *message); /* An initialiser would zero only one of the union. */
    struct codec codec = codec_decoder(frame);
    uint8_t type;
    uint16_t size;
    codec_u8(&codec, &type);
    codec_u16(&codec, &size);
    if (!codec_require(&codec, size <= codec.input.size))
        return -EPROTO;
    if (type >= MESSAGE_TYPE_COUNT)
        return -ENOMSG;

    message->type = type;
    message->payload = (struct slice){codec.input.data + size, codec.input.size - size};
    codec.input.size = size;
    code_fields(&codec, message);
    return !codec.failed && valid_payload(message) ? 0 : -EPROTO;
}
