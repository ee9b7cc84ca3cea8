#include "replication/wire/message.h"

#include <endian.h>
#include <string.h>

#include "replication/base/codec.h"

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
    code_offset(codec, &position->held);
    code_offset(codec, &position->flushed);
    codec_require(codec, position->flushed <= position->held && position->held <= position->leo);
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
    codec_node(codec, &batch->producer.node);
    codec_u32(codec, &batch->producer.incarnation);
    codec_u64(codec, &batch->sequence);
    codec_require(codec, batch->record_count > 0 && batch->epoch >= 0 && batch->file != 0 &&
                             batch_well_formed(batch));
    if (!(batch->flags & BATCH_MERGED))
        codec_require(codec, batch->record_count <= batch->length && batch->producer.node != 0);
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
    code_clock(codec, &health->clock);
    codec_u32(codec, &health->covered_files.count);
    codec_string(codec, health->covered_files.example, sizeof health->covered_files.example);
}

static void code_session(struct codec *codec, enum message_type type, struct session_message *body)
{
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

static void code_produce(struct codec *codec, enum message_type type, struct produce_message *body)
{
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
        codec_require(codec, body->floor <= body->sequence);
    } else {
        codec_small(codec, &body->error, ERROR_CODE_COUNT - 1);
        codec_bool(codec, &body->earlier_lost);
    }
}

static void code_request(struct codec *codec, struct request_message *body)
{
    codec_u64(codec, &body->id);
    codec_bool(codec, &body->repeated);
    codec_bool(codec, &body->durable);
    codec_u64(codec, &body->file);
    code_offset(codec, &body->position);
    codec_u32(codec, &body->size);
    message_code_point(codec, &body->point);
    codec_require(codec, body->size <= READ_BYTES_MAX);
}

static void code_reply(struct codec *codec, struct reply_message *body)
{
    codec_u64(codec, &body->id);
    codec_small(codec, &body->error, ERROR_CODE_COUNT - 1);
    code_offset(codec, &body->offset);
    code_offset(codec, &body->size);
    codec_i64(codec, &body->time_ms);
    codec_bool(codec, &body->agrees);
}

static void code_fields(struct codec *codec, struct message *message)
{
    codec_u64(codec, &message->index);
    enum message_type type = message->type;
    if (message_lane(type) == LANE_DATA) {
        codec_u32(codec, &message->partition);
        codec_i32(codec, &message->epoch);
    }

    if (type == MESSAGE_HEARTBEAT) {
        codec_u32(codec, &message->heartbeat.incarnation);
        codec_bool(codec, &message->heartbeat.stalled);
        storage_version_code(codec, &message->heartbeat.version);
        storage_version_code(codec, &message->heartbeat.your_version);
        codec_bool(codec, &message->heartbeat.rivalled);
        codec_u32(codec, &message->heartbeat.pause_count);
        codec_u32(codec, &message->heartbeat.your_pause_count);
        code_node_health(codec, &message->heartbeat.health);
    } else if (type >= MESSAGE_FETCH && type <= MESSAGE_ACK) {
        code_session(codec, type, &message->session);
    } else if (type == MESSAGE_PRODUCE || type == MESSAGE_PRODUCED) {
        code_produce(codec, type, &message->produce);
    } else if (type == MESSAGE_REPLY || type == MESSAGE_WATCH_REPLY) {
        code_reply(codec, &message->reply);
    } else if (type >= MESSAGE_STAT) {
        code_request(codec, &message->request);
    }
}

static bool valid_payload(const struct message *message)
{
    size_t size = message->payload.size;
    const struct batch *batch = &message->session.batch;
    switch (message->type) {
    case MESSAGE_HEARTBEAT:
        return size <= (size_t)4 * KIB;
    case MESSAGE_RAFT:
    case MESSAGE_PROPOSE:
        return size > 0;
    case MESSAGE_APPEND:
        return size ==
               (message->session.has_batch && !(batch->flags & BATCH_REMOVED) ? batch->length : 0);
    case MESSAGE_PRODUCE:
        return size <= BATCH_BYTES_MAX && (size == 0) == (message->produce.sequence == 0);
    case MESSAGE_WATCH_REPLY:
        return size <= WATCH_REPLY_FILES_MAX * sizeof(uint64_t);
    case MESSAGE_CONSUMER_FETCH:
        return size <= KIB;
    case MESSAGE_REPLY:
        return size <= BATCH_BYTES_MAX + KIB; /* A fetch result holds at least one whole batch. */
    default:
        return size == 0;
    }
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
