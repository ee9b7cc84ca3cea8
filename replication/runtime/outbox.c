#include "replication/runtime/outbox.h"

#include <string.h>
#include <utlist.h>

#include "replication/quorum/quorum.h"
#include "replication/runtime/runtime.h"

/* Raft resends whatever is not acknowledged. Without this limit, the backlog to a peer that reads
 * nothing would grow for ever. */
#define CONTROL_BACKLOG_BYTES_MAX ((size_t)QUORUM_SNAPSHOT_BYTES_MAX + (size_t)8 * MIB)

enum { LONG_RAFT_BYTES_MIN = 4 * KIB, RAFT_BACKLOG_TURNS = 16, RAFT_BACKLOG_BYTES_MIN = 512 * KIB };

struct loopback {
    struct loopback *prev, *next;
    struct message message; /* Its payload follows this structure. */
};

static void wake_partition(void *context, uint32_t partition)
{
    struct local_partition *local = local_partition_find(context, partition);
    if (local)
        local_partition_wake(local);
}

void outbox_init(struct runtime *runtime)
{
    for (node_id id = 1; id <= NODES_MAX; id++)
        runtime->outbox.links[id] = (struct link_scheduler){.network = runtime->options.network,
                                                            .clock = runtime->options.clock,
                                                            .commits = &runtime->outbox.commits,
                                                            .peer = id,
                                                            .wake = wake_partition,
                                                            .context = runtime};
}

static void note_queued(struct runtime *runtime, node_id peer)
{
    if (runtime->outbox.links[peer].queues)
        runtime->outbox.queued |= nodeset_of(peer);
}

/* The receiver need not wait for commands that concern only other partitions. */
static uint64_t index_for(const struct runtime *runtime, const struct message *message)
{
    if (message_lane(message->type) == LANE_CONTROL)
        return runtime->metadata->index;
    if (!message->partition)
        return 0;
    const struct local_partition *local = local_partition_find(runtime, message->partition);
    return local ? MAX(local->changed_index, runtime->shared_index) : runtime->metadata->index;
}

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

/* Heartbeats must not wait for long behind Raft's entries. It sends those that are dropped here
 * again, but only after two more of the follower's syncs, so a burst of commands is let through. */
static bool control_lane_takes(struct network *network, node_id peer, const struct message *message)
{
    struct link_state link = network->state(network, peer, LANE_CONTROL);
    bool bulk = message->type == MESSAGE_RAFT && message->payload.size >= LONG_RAFT_BYTES_MIN;
    size_t bulk_max = MAX(RAFT_BACKLOG_TURNS * link.capacity, RAFT_BACKLOG_BYTES_MIN);
    return link.backlog <= (bulk ? bulk_max : CONTROL_BACKLOG_BYTES_MAX);
}

static struct slice encode(struct runtime *runtime, const struct message *message)
{
    runtime->outbox.scratch.size = 0;
    message_encode(message, &runtime->outbox.scratch);
    return buffer_slice(&runtime->outbox.scratch);
}

void outbox_send(struct runtime *runtime, node_id peer, struct message *message)
{
    if (runtime->closing || runtime->failure.code ||
        !(client_links_is_peer(peer) || runtime->options.may_send(runtime, peer, message->type)))
        return;
    message->index = index_for(runtime, message);
    message->names_index = runtime->names_index;
    if (client_links_is_peer(peer)) {
        client_links_send(runtime, peer, message, encode(runtime, message));
        return;
    }
    if (peer == runtime->host.self) {
        send_to_self(runtime, message);
        return;
    }

    struct network *network = runtime->options.network;
    enum lane lane = message_lane(message->type);
    if (!runtime->peers[peer].linked[lane] ||
        (lane == LANE_CONTROL && !control_lane_takes(network, peer, message)))
        return;

    struct slice head = encode(runtime, message);
    if (lane == LANE_CONTROL) {
        network->send(network, peer, lane, head, message->payload);
        return;
    }
    link_scheduler_send(&runtime->outbox.links[peer], message, head);
    note_queued(runtime, peer);
}

bool outbox_congested(struct runtime *runtime, node_id peer, uint32_t partition,
                      enum traffic traffic, size_t size)
{
    if (client_links_is_peer(peer))
        return client_links_congested(runtime, peer, partition, traffic, size);
    return link_scheduler_congested(&runtime->outbox.links[peer], partition, traffic, size);
}

void outbox_send_now(struct runtime *runtime)
{
    NODESET_FOREACH(id, runtime->outbox.queued)
        link_scheduler_transmit(&runtime->outbox.links[id]);
    runtime->options.network->send_now(runtime->options.network);
}

uint64_t outbox_step(struct runtime *runtime)
{
    uint64_t deadline = NEVER;
    struct outbox *outbox = &runtime->outbox;
    client_links_step(runtime);
    NODESET_FOREACH(id, outbox->queued) {
        if (link_scheduler_step(&outbox->links[id]))
            runtime->host.saturated_ms[id] = runtime_now(runtime);
        if (!outbox->links[id].queues)
            outbox->queued &= ~nodeset_of(id);
        deadline = earlier_deadline(deadline, link_scheduler_deadline(&outbox->links[id]));
    }
    return deadline;
}

void outbox_on_link(struct runtime *runtime, node_id peer)
{
    link_scheduler_clear(&runtime->outbox.links[peer]);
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
    NODESET_FOREACH(id, runtime->outbox.queued)
        link_scheduler_clear(&runtime->outbox.links[id]);
}
