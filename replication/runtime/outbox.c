#include "replication/runtime/outbox.h"

#include <string.h>
#include <utlist.h>

#include "replication/quorum/quorum.h"
#include "replication/runtime/runtime.h"

/* Raft resends whatever is not acknowledged. Without this limit, the backlog to a peer that reads
 * nothing would grow for ever. */
#define CONTROL_BACKLOG_BYTES_MAX ((size_t)QUORUM_SNAPSHOT_BYTES_MAX + (size_t)8 * MIB)

struct loopback {
    struct loopback *prev, *next;
    struct message message; /* Its payload follows this structure. */
};

static void send_to_self(struct runtime *runtime, const struct message *message)
{
    /* Delivering at once saves copying the batch. It is safe because neither handler ends the
     * sender's call: the reply to a batch is queued like any other message. */
    if (message->type == MESSAGE_PRODUCE || message->type == MESSAGE_PROPOSE) {
        runtime->options.deliver(runtime, message);
        return;
    }

    struct loopback *entry = memory_resize(NULL, sizeof *entry + message->payload.size);
    entry->message = *message;
    if (message->payload.size)
        entry->message.payload.data =
            memcpy(entry + 1, message->payload.data, message->payload.size);
    DL_APPEND(runtime->outbox.loopback, entry);
    runtime->again = true;
}

void outbox_send(struct runtime *runtime, node_id peer, struct message *message)
{
    if (runtime->closing || runtime->failure.code ||
        !runtime->options.may_send(runtime, peer, message->type))
        return;
    message->index = runtime->metadata->index;
    if (peer == runtime->host.self) {
        send_to_self(runtime, message);
        return;
    }

    struct network *network = runtime->options.network;
    enum lane lane = message_lane(message->type);
    if (!runtime->peers[peer].linked[lane] ||
        (lane == LANE_CONTROL && network->backlog(network, peer, lane) > CONTROL_BACKLOG_BYTES_MAX))
        return;

    runtime->outbox.scratch.size = 0;
    message_encode(message, &runtime->outbox.scratch);
    network->send(network, peer, lane, buffer_slice(&runtime->outbox.scratch), message->payload);
}

void outbox_deliver(struct runtime *runtime)
{
    while (runtime->outbox.loopback) {
        struct loopback *entry = runtime->outbox.loopback;
        DL_DELETE(runtime->outbox.loopback, entry);
        runtime->options.deliver(runtime, &entry->message);
        free(entry);
    }
}

void outbox_free(struct runtime *runtime)
{
    struct loopback *entry;
    struct loopback *next;
    DL_FOREACH_SAFE(runtime->outbox.loopback, entry, next)
        free(entry);
    buffer_free(&runtime->outbox.scratch);
}
