#include "replication/quorum/quorum_message.h"

/* More than a message, or an entry, needs besides its commands. */
enum { OVERHEAD_BYTES = 64 };

/* Leaves room for more elections than there will ever be, below what the store can hold. */
static const uint64_t counter_max = INT64_MAX / 2;

/* `storage` receives the entries, and is NULL when encoding. */
static void code_append(struct codec *codec, struct quorum_message *message,
                        struct quorum_entry *storage)
{
    struct quorum_append *append = &message->append;
    quorum_code_position(codec, &append->previous);
    quorum_code_counter(codec, &append->commit);
    codec_bool(codec, &append->news);
    codec_u32(codec, &append->count);
    if (!codec_require(codec, append->count <= QUORUM_MESSAGE_ENTRIES_MAX))
        return;

    uint64_t term = append->previous.term;
    for (uint32_t i = 0; i < append->count; i++) {
        struct quorum_entry entry = storage ? (struct quorum_entry){0} : append->entries[i];
        quorum_code_entry(codec, &entry);
        codec_require(codec, entry.term >= term);
        term = entry.term;
        if (storage)
            storage[i] = entry;
    }
    codec_require(codec, term <= message->term);
    if (storage)
        append->entries = storage;
}

static void code_chunk(struct codec *codec, struct quorum_message *message)
{
    struct quorum_snapshot *snapshot = &message->chunk.snapshot;
    quorum_code_snapshot(codec, snapshot, QUORUM_CHUNK_BYTES_MAX);
    codec_u32(codec, &message->chunk.offset);
    codec_u32(codec, &message->chunk.total_bytes);
    codec_require(codec, snapshot->last.index != 0 && snapshot->last.index <= counter_max &&
                             snapshot->last.term <= message->term);
    codec_require(codec, message->chunk.total_bytes <= QUORUM_SNAPSHOT_BYTES_MAX);
    codec_require(codec, (uint64_t)message->chunk.offset + snapshot->state.size <=
                             message->chunk.total_bytes);
}

static void code_last(struct codec *codec, struct quorum_position *last, uint64_t term)
{
    quorum_code_position(codec, last);
    codec_require(codec, last->term <= term);
}

static void code_message(struct codec *codec, struct quorum_message *message,
                         struct quorum_entry *storage)
{
    codec_small(codec, &message->kind, QUORUM_TIMEOUT_NOW);
    codec_u64(codec, &message->term);

    switch ((enum quorum_message_kind)message->kind) {
    case QUORUM_APPEND:
        code_append(codec, message, storage);
        break;
    case QUORUM_APPEND_REPLY:
        quorum_code_counter(codec, &message->append_reply.rejected);
        quorum_code_counter(codec, &message->append_reply.last_index);
        break;
    case QUORUM_VOTE:
        code_last(codec, &message->vote.last, message->term);
        codec_bool(codec, &message->vote.pre_vote);
        codec_bool(codec, &message->vote.invited);
        break;
    case QUORUM_VOTE_REPLY:
        codec_bool(codec, &message->vote_reply.pre_vote);
        codec_bool(codec, &message->vote_reply.granted);
        break;
    case QUORUM_CHUNK:
        code_chunk(codec, message);
        break;
    case QUORUM_CHUNK_REQUEST:
        quorum_code_counter(codec, &message->chunk_request.index);
        codec_u32(codec, &message->chunk_request.offset);
        break;
    case QUORUM_TIMEOUT_NOW:
        code_last(codec, &message->timeout_now.last, message->term);
        break;
    }
    codec_require(codec, message->term != 0 && message->term <= counter_max);
}

void quorum_message_encode(const struct quorum_message *message, struct buffer *output)
{
    struct codec codec = codec_encoder(output);
    struct quorum_message copy = *message;
    codec_u8(&codec, &(uint8_t){QUORUM_WIRE_VERSION});
    code_message(&codec, &copy, NULL);
}

int quorum_message_decode(struct slice bytes, struct quorum_message *message,
                          struct quorum_entry entries[QUORUM_MESSAGE_ENTRIES_MAX])
{
    if (bytes.size == 0 || bytes.size > QUORUM_MESSAGE_BYTES_MAX)
        return -EPROTO;
    if (bytes.data[0] != QUORUM_WIRE_VERSION)
        return -ENOTSUP;

    struct codec codec = codec_decoder((struct slice){bytes.data + 1, bytes.size - 1});
    *message = (struct quorum_message){.chunk = {.offset = 0}}; /* The union's largest member. */
    code_message(&codec, message, entries);
    return codec_complete(&codec) ? 0 : -EPROTO;
}

uint32_t quorum_message_capacity(const struct quorum_entry *entries, uint32_t count)
{
    count = MIN(count, QUORUM_MESSAGE_ENTRIES_MAX);
    size_t size = OVERHEAD_BYTES;
    for (uint32_t i = 0; i < count; i++) {
        size += OVERHEAD_BYTES + entries[i].command.size;
        if (i > 0 && size > QUORUM_CHUNK_BYTES_MAX)
            return i;
    }
    return count;
}

struct quorum_append quorum_append_skip(struct quorum_append append, uint32_t count)
{
    assert(count <= append.count);
    if (count > 0) {
        append.previous.term = append.entries[count - 1].term;
        append.previous.index += count;
        append.entries += count;
        append.count -= count;
    }
    return append;
}
