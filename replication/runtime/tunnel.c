#include "replication/runtime/tunnel.h"

#include <string.h>
#include <utlist.h>

#include "replication/runtime/runtime.h"

/* Queues of bytes */

struct slice byte_queue_slice(const struct byte_queue *queue)
{
    size_t size = queue->buffer.size - queue->start;
    return (struct slice){size ? queue->buffer.data + queue->start : NULL, size};
}

void byte_queue_add(struct byte_queue *queue, struct slice bytes)
{
    struct slice held = byte_queue_slice(queue);
    if (held.size && queue->start >= held.size) {
        memmove(queue->buffer.data, held.data, held.size);
        queue->buffer.size = held.size;
        queue->start = 0;
    }
    buffer_append(&queue->buffer, bytes.data, bytes.size);
}

void byte_queue_drop(struct byte_queue *queue, size_t size)
{
    queue->start += size;
    if (queue->start < queue->buffer.size)
        return;
    buffer_free(&queue->buffer);
    queue->start = 0;
}

/* Opening and closing */

static struct tunnel_key key_of(node_id neighbor, const struct message *message)
{
    return (struct tunnel_key){neighbor, message_lane(message->type), message->forward.id};
}

static void post(struct tunnel *tunnel, enum forward_kind kind, struct slice payload)
{
    struct message message = {
        .type = tunnel_message_type(tunnel->key.lane),
        .forward = {kind, tunnel->key.id, .position = tunnel->sent, .taken = tunnel->taken},
        .payload = payload,
    };
    tunnel->told = tunnel->taken;
    outbox_send(tunnel->runtime, tunnel->key.neighbor, &message);
}

void tunnel_adopt(struct tunnel *tunnel, struct runtime *runtime,
                  const struct tunnel_handler *handler, node_id neighbor,
                  const struct message *request)
{
    struct tunnels *tunnels = &runtime->tunnels;
    *tunnel =
        (struct tunnel){.key = key_of(neighbor, request), .runtime = runtime, .handler = handler};
    HASH_ADD(hh, tunnels->all, key, sizeof tunnel->key, tunnel);
    multimap_add(&tunnels->by_neighbor, &tunnel->by_neighbor, neighbor);
}

void tunnel_open(struct tunnel *tunnel, struct runtime *runtime,
                 const struct tunnel_handler *handler, node_id neighbor, struct message request)
{
    /* One end of a link takes the even ids, and the other the odd. */
    request.forward.id = 2 * ++runtime->tunnels.last_id + (runtime->host.self < neighbor);
    request.forward.kind = FORWARD_OPEN;
    tunnel_adopt(tunnel, runtime, handler, neighbor, &request);
    outbox_send(runtime, neighbor, &request);
}

void tunnel_accept(struct tunnel *tunnel, struct slice payload)
{
    if (!tunnel->closing)
        post(tunnel, FORWARD_ACCEPT, payload);
}

void tunnels_refuse(struct runtime *runtime, node_id neighbor, const struct message *request)
{
    struct message refusal = {.type = request->type,
                              .forward = {FORWARD_CLOSE, .id = request->forward.id}};
    outbox_send(runtime, neighbor, &refusal);
}

void tunnel_wake(struct tunnel *tunnel)
{
    if (!tunnel->prev)
        DL_APPEND(tunnel->runtime->tunnels.awake, tunnel);
    tunnel->runtime->again = true;
}

void tunnel_close(struct tunnel *tunnel)
{
    tunnel->closing = true;
    tunnel_wake(tunnel);
}

static void abandon(struct tunnel *tunnel)
{
    tunnel->ended = true;
    tunnel_close(tunnel);
}

void tunnels_on_link_down(struct runtime *runtime, node_id neighbor, enum lane lane)
{
    MULTIMAP_FOREACH(entry, &runtime->tunnels.by_neighbor, neighbor) {
        struct tunnel *tunnel = CONTAINER_OF(entry, struct tunnel, by_neighbor);
        if (tunnel->key.lane == lane)
            abandon(tunnel);
    }
}

/* Receiving */

struct tunnel *tunnels_find(const struct runtime *runtime, node_id neighbor,
                            const struct message *message)
{
    struct tunnel_key key = key_of(neighbor, message);
    struct tunnel *tunnel;
    HASH_FIND(hh, runtime->tunnels.all, &key, sizeof key, tunnel);
    return tunnel;
}

static bool keeps_the_rules(const struct tunnel *tunnel, const struct message *message)
{
    const struct forward_message *forward = &message->forward;
    return forward->position == tunnel->received &&
           tunnel->received + message->payload.size <= tunnel->told + TUNNEL_WINDOW_BYTES &&
           forward->taken >= tunnel->confirmed && forward->taken <= tunnel->sent;
}

void tunnels_on_message(struct runtime *runtime, node_id neighbor, const struct message *message)
{
    struct tunnel *tunnel = tunnels_find(runtime, neighbor, message);
    if (!tunnel)
        return;
    if (message->forward.kind == FORWARD_CLOSE) {
        abandon(tunnel);
        return;
    }
    if (tunnel->closing || !keeps_the_rules(tunnel, message)) {
        tunnel_close(tunnel);
        return;
    }
    tunnel->confirmed = message->forward.taken;
    if (message->forward.kind == FORWARD_BYTES)
        tunnel->received += message->payload.size;
    if (message->forward.kind == FORWARD_ACCEPT || message->payload.size)
        tunnel->handler->on_message(tunnel, message);
    tunnel_wake(tunnel);
}

/* Sending */

void tunnel_send(struct tunnel *tunnel, struct slice bytes)
{
    if (tunnel->closing || !bytes.size)
        return;
    byte_queue_add(&tunnel->unsent, bytes);
    tunnel_wake(tunnel);
}

static struct slice next_bytes(const struct tunnel *tunnel)
{
    struct slice bytes = byte_queue_slice(&tunnel->unsent);
    uint64_t room = tunnel->confirmed + TUNNEL_WINDOW_BYTES - tunnel->sent;
    bytes.size = MIN(bytes.size, MIN(room, FORWARD_BYTES_MAX));
    return bytes;
}

static void transmit(struct tunnel *tunnel, struct slice bytes)
{
    post(tunnel, FORWARD_BYTES, bytes);
    tunnel->sent += bytes.size;
    byte_queue_drop(&tunnel->unsent, bytes.size);
}

static bool link_is_busy(const struct tunnel *tunnel, size_t size)
{
    struct runtime *runtime = tunnel->runtime;
    if (tunnel->key.lane == LANE_DATA)
        return outbox_congested(runtime, tunnel->key.neighbor, 0, TRAFFIC_COMMIT, size);
    struct network *network = runtime->options.network;
    struct link_state link = network->state(network, tunnel->key.neighbor, LANE_CONTROL);
    return link.backlog >= link.capacity;
}

static void rest(struct tunnel *tunnel)
{
    DL_DELETE(tunnel->runtime->tunnels.awake, tunnel);
    tunnel->prev = NULL;
    tunnel->runtime->again = true; /* For whatever its handler has delivered. */
}

static void end(struct tunnel *tunnel)
{
    struct tunnels *tunnels = &tunnel->runtime->tunnels;
    if (!tunnel->ended) {
        transmit(tunnel, next_bytes(tunnel));
        post(tunnel, FORWARD_CLOSE, (struct slice){0});
    }
    rest(tunnel);
    assert(tunnels->all);
    HASH_DELETE(hh, tunnels->all, tunnel);
    multimap_remove(&tunnels->by_neighbor, &tunnel->by_neighbor);
    buffer_free(&tunnel->unsent.buffer);
    tunnel->handler->on_end(tunnel);
}

/* One that has sent goes to the back, so the tunnels of a busy link take turns. */
static void step(struct tunnel *tunnel)
{
    tunnel->handler->step(tunnel);
    if (tunnel->closing) {
        end(tunnel);
        return;
    }
    struct slice bytes = next_bytes(tunnel);
    bool waits = bytes.size && link_is_busy(tunnel, bytes.size);
    if (!waits)
        rest(tunnel);
    if (!waits && bytes.size) {
        transmit(tunnel, bytes);
        tunnel_wake(tunnel);
    } else if (tunnel->taken >= tunnel->told + TUNNEL_WINDOW_BYTES / 4) {
        post(tunnel, FORWARD_BYTES, (struct slice){0});
    }
}

void tunnels_step(struct runtime *runtime)
{
    struct tunnel *tunnel = runtime->tunnels.awake;
    const struct tunnel *last = tunnel ? tunnel->prev : NULL;
    while (tunnel) {
        struct tunnel *next = tunnel == last ? NULL : tunnel->next;
        step(tunnel);
        tunnel = next;
    }
}

void tunnels_end(struct runtime *runtime)
{
    for (struct tunnel *tunnel = runtime->tunnels.all; tunnel; tunnel = tunnel->hh.next)
        abandon(tunnel);
    while (runtime->tunnels.awake)
        end(runtime->tunnels.awake);
}
