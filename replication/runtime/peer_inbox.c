#include "replication/runtime/peer_inbox.h"

#include <string.h>
#include <uthash.h>
#include <utlist.h>

struct unfinished_frame {
    uint64_t key;
    struct buffer bytes; /* Its capacity is the size of the whole. */
    UT_hash_handle hh;
};

struct parked_message {
    struct parked_message *prev, *next;
    struct message message; /* Its payload follows. */
};

struct parked_partition {
    uint32_t id;
    struct parked_message *messages; /* Oldest first, and never none. */
    UT_hash_handle hh;
};

/* Pieces */

static size_t charge_for(size_t frame_size)
{
    return sizeof(struct unfinished_frame) + frame_size;
}

/* Returns its bytes. */
static struct buffer drop_unfinished(struct peer_inbox *inbox, struct unfinished_frame *frame)
{
    struct buffer bytes = frame->bytes;
    inbox->unfinished_bytes -= charge_for(bytes.capacity);
    HASH_DELETE(hh, inbox->unfinished, frame);
    free(frame);
    return bytes;
}

int peer_inbox_join(struct peer_inbox *inbox, const struct message *piece, struct buffer *frame)
{
    size_t size = piece->piece.size;
    uint64_t key = (uint64_t)piece->partition * TRAFFIC_COUNT + piece->piece.queue;
    struct unfinished_frame *unfinished;
    HASH_FIND(hh, inbox->unfinished, &key, sizeof key, unfinished);
    if (!unfinished) {
        if (inbox->unfinished_bytes + charge_for(size) > PEER_INBOX_UNFINISHED_BYTES_MAX)
            return -EPROTO;
        inbox->unfinished_bytes += charge_for(size);
        unfinished = memory_zeroed(sizeof *unfinished);
        unfinished->key = key;
        unfinished->bytes = (struct buffer){memory_resize(NULL, size), 0, size};
        HASH_ADD(hh, inbox->unfinished, key, sizeof key, unfinished);
    }

    struct buffer *bytes = &unfinished->bytes;
    if (size != bytes->capacity || piece->payload.size > size - bytes->size)
        return -EPROTO;
    buffer_append(bytes, piece->payload.data, piece->payload.size);
    if (bytes->size < size)
        return -EAGAIN;
    *frame = drop_unfinished(inbox, unfinished);
    return 0;
}

/* Parking */

bool peer_inbox_park(struct peer_inbox *inbox, const struct message *message, uint64_t index)
{
    struct parked_partition *partition;
    HASH_FIND(hh, inbox->parked, &message->partition, sizeof message->partition, partition);
    if (!partition && message->index <= index)
        return false;
    if (!partition) {
        partition = memory_zeroed(sizeof *partition);
        partition->id = message->partition;
        HASH_ADD(hh, inbox->parked, id, sizeof partition->id, partition);
    }

    struct slice payload = message->payload;
    struct parked_message *parked = memory_resize(NULL, sizeof *parked + payload.size);
    parked->message = *message;
    if (payload.size)
        parked->message.payload.data = memcpy(parked + 1, payload.data, payload.size);
    DL_APPEND(partition->messages, parked);
    inbox->parked_bytes += sizeof *parked + payload.size;
    return true;
}

bool peer_inbox_has_parked(const struct peer_inbox *inbox, uint32_t partition_id)
{
    const struct parked_partition *partition;
    HASH_FIND(hh, inbox->parked, &partition_id, sizeof partition_id, partition);
    return partition;
}

void peer_inbox_release(struct peer_inbox *inbox, uint64_t index,
                        void (*handle)(void *context, const struct message *message), void *context)
{
    struct parked_partition *partition;
    struct parked_partition *next;
    HASH_ITER(hh, inbox->parked, partition, next) {
        while (partition->messages && partition->messages->message.index <= index) {
            struct parked_message *parked = partition->messages;
            DL_DELETE(partition->messages, parked);
            inbox->parked_bytes -= sizeof *parked + parked->message.payload.size;
            if (handle)
                handle(context, &parked->message);
            free(parked);
        }
        if (!partition->messages) {
            HASH_DELETE(hh, inbox->parked, partition);
            free(partition);
        }
    }
}

void peer_inbox_clear(struct peer_inbox *inbox)
{
    while (inbox->unfinished)
        free(drop_unfinished(inbox, inbox->unfinished).data);
    peer_inbox_release(inbox, UINT64_MAX, NULL, NULL);
}
