/* Whatever a client sends, it crashes no node, and learns and changes nothing beyond its rights:
 * see tests/sim/intruder.h. The input is frames, each after a byte that says how to take it and a
 * byte for its size. Random bytes seldom name anything, so most are laid over a sound message or
 * command of the type that the first byte picks. That byte can also send the frame through a tunnel
 * to a second node. */
#include "replication/wire/fetch_result.h"
#include "tests/sim/intruder.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum { FRAMES_MAX = 16, RAW = 0x7f, COMMANDS_FROM = 0x20, TUNNELED = 0x80, FAR_NODE = 2 };

/* The latest tunnel's id, and the position in it. */
static struct forward_message tunnel;

static void encode_model(const struct intruder *intruder, uint8_t kind, size_t place,
                         struct buffer *frame)
{
    static const enum message_type types[] = {
        MESSAGE_PRODUCE, MESSAGE_STAT,           MESSAGE_READ,  MESSAGE_SYNC,
        MESSAGE_STATUS,  MESSAGE_CONSUMER_FETCH, MESSAGE_WATCH, MESSAGE_POLL,
        MESSAGE_MARK,    MESSAGE_ECHO,           MESSAGE_PIECE, MESSAGE_FORWARD_DATA};
    struct message message = {.type = kind >= COMMANDS_FROM ? MESSAGE_PROPOSE
                                                            : types[kind % COUNT_OF(types)],
                              .partition = intruder->partitions[place]};
    uint64_t file = intruder->files[place];
    struct buffer payload = {0};
    if (message.type == MESSAGE_PROPOSE) {
        struct command command = {.type = kind % COMMAND_TYPE_COUNT,
                                  .client = intruder->wire.client,
                                  .incarnation = 1,
                                  .serial = intruder->serial,
                                  .session_token = intruder->session_token,
                                  .partition = message.partition,
                                  .file = file,
                                  .name = "n",
                                  .new_name = "f"};
        command_encode(&command, &payload);
    } else if (message.type == MESSAGE_PRODUCE) {
        message.produce = (struct produce_message){.incarnation = 1,
                                                   .producer = 5,
                                                   .sequence = intruder->serial,
                                                   .floor = intruder->serial,
                                                   .chain = file};
        buffer_format(&payload, "a\nb\n");
    } else if (message.type == MESSAGE_POLL) {
        message.poll = (struct poll_message){.mount_id = INTRUDER_MOUNT_ID};
    } else if (message.type == MESSAGE_FORWARD_DATA) {
        message.forward = tunnel;
        message.forward.kind = kind / COUNT_OF(types) ? FORWARD_BYTES : FORWARD_OPEN;
        if (message.forward.kind == FORWARD_BYTES)
            buffer_format(&payload, "a frame");
    } else if (message.type == MESSAGE_PIECE) {
        message.piece.size = 14;
        buffer_format(&payload, "a piece");
    } else if (message.type != MESSAGE_MARK && message.type != MESSAGE_ECHO) {
        message.request = (struct request_message){.id = intruder->serial, .file = file, .size = 9};
    }
    if (message.type == MESSAGE_CONSUMER_FETCH)
        fetch_request_encode(&(struct fetch_request){.kind = FETCH_READ, .filter.id = file},
                             &payload);
    message.payload = buffer_slice(&payload);
    message_encode(&message, frame);
    buffer_append(frame, payload.data, payload.size);
    buffer_free(&payload);
}

/* A new tunnel, since the node ends one that brings anything malformed. It begins with a poll. */
static void send_through_tunnel(struct intruder *intruder, struct buffer *frame)
{
    tunnel = (struct forward_message){FORWARD_OPEN, 2 * intruder->serial, .target = FAR_NODE};
    struct message message = {MESSAGE_FORWARD_DATA, .forward = tunnel};
    client_wire_send_message(&intruder->wire, &message);

    struct buffer poll = {0}, bytes = {0};
    struct codec codec = codec_encoder(&bytes);
    message_encode(
        &(struct message){MESSAGE_POLL, .poll = {.mount_id = INTRUDER_MOUNT_ID, .subscription = 1}},
        &poll);
    codec_buffer(&codec, &poll);
    codec_buffer(&codec, frame);
    message.forward.kind = FORWARD_BYTES;
    message.payload = buffer_slice(&bytes);
    client_wire_send_message(&intruder->wire, &message);
    tunnel.position = bytes.size;
    buffer_free(&poll);
    buffer_free(&bytes);
}

/* `changes` is a byte that picks the partition, and then pairs of a position and a value. */
static void send_frame(struct intruder *intruder, uint8_t kind, struct slice changes)
{
    struct buffer frame = {0};
    bool tunneled = kind & TUNNELED;
    kind &= RAW;
    intruder->serial++;
    if (kind == RAW || changes.size == 0) {
        buffer_append(&frame, changes.data, changes.size);
    } else {
        encode_model(intruder, kind, changes.data[0] % PLACE_COUNT, &frame);
        for (size_t at = 1; at + 1 < changes.size; at += 2)
            frame.data[changes.data[at] % frame.size] = changes.data[at + 1];
    }
    if (tunneled)
        send_through_tunnel(intruder, &frame);
    else
        client_wire_send(&intruder->wire, buffer_slice(&frame), (struct slice){0});
    buffer_free(&frame);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    /* One node is quicker, but a tunnel needs more. */
    struct intruder *intruder = intruder_new(size > 0 && (data[0] & TUNNELED) ? 3 : 1);
    tunnel = (struct forward_message){.target = FAR_NODE};
    for (size_t count = 0; size >= 2 && count < FRAMES_MAX; count++) {
        size_t taken = MIN(data[1], size - 2);
        intruder_connect(intruder);
        send_frame(intruder, data[0], (struct slice){data + 2, taken});
        intruder_check(intruder);
        data += 2 + taken;
        size -= 2 + taken;
    }
    intruder_free(intruder);
    return 0;
}
