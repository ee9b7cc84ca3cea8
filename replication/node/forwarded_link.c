/* In the tunnel, each frame follows its size, a u32. */
#include "replication/node/forwarded_link.h"

#include <endian.h>

#include "replication/node/node.h"

static struct forwarded_link *link_of(struct tunnel *tunnel)
{
    return CONTAINER_OF(tunnel, struct forwarded_link, tunnel);
}

bool forwarded_link_read_peer(struct slice payload, struct link_event *event)
{
    struct codec codec = codec_decoder(payload);
    if (payload.size) {
        node_lap_code(&codec, &event->lap);
        storage_chain_code(&codec, &event->chain);
    }
    return !codec.failed;
}

bool forwarded_link_is_refused(const struct node *node, const struct link_event *event)
{
    return !node->runtime.client && roster_refuses(&node->runtime.roster, event->peer, event->lap);
}

void forwarded_link_send(struct forwarded_link *link, struct slice head, struct slice body)
{
    uint32_t size = htole32((uint32_t)(head.size + body.size));
    if (!link->up)
        return;
    tunnel_send(&link->tunnel, (struct slice){(const uint8_t *)&size, sizeof size});
    tunnel_send(&link->tunnel, head);
    tunnel_send(&link->tunnel, body);
}

struct link_state forwarded_link_state(const struct forwarded_link *link)
{
    const struct tunnel *tunnel = &link->tunnel;
    if (!link->up)
        return (struct link_state){0};
    struct network *network = link->node->forwarding.host_network;
    size_t capacity = network->state(network, tunnel->key.neighbor, tunnel->key.lane).capacity;
    size_t backlog = byte_queue_slice(&tunnel->unsent).size;
    return (struct link_state){
        .backlog = backlog,
        .capacity = capacity ? MIN(capacity, FORWARD_BYTES_MAX) : LINK_CAPACITY_MIN,
        .sent_bytes = tunnel->sent + backlog,
        .received_bytes = tunnel->received,
    };
}

void forwarded_link_resume(struct forwarded_link *link)
{
    link->paused = false;
    tunnel_wake(&link->tunnel);
}

static void announce(struct forwarded_link *link, enum link_change change)
{
    struct link_event event = link->event;
    event.change = change;
    link->up = change == LINK_UP;
    const struct network_receiver *receiver = &link->node->forwarding.receiver;
    receiver->on_link(receiver->context, &event);
}

static void go_down(struct forwarded_link *link)
{
    bool was_up = link->up;
    link->accepted = link->up = false;
    if (link->on_gone)
        link->on_gone(link);
    link->on_gone = NULL;
    if (was_up && !link->node->runtime.closing)
        announce(link, LINK_DOWN);
}

void forwarded_link_end(struct forwarded_link *link)
{
    tunnel_close(&link->tunnel);
    go_down(link);
}

static void on_message(struct tunnel *tunnel, const struct message *message)
{
    struct forwarded_link *link = link_of(tunnel);
    if (message->forward.kind == FORWARD_BYTES)
        byte_queue_add(&link->arrived, message->payload);
    else if (link->accepted || !forwarded_link_read_peer(message->payload, &link->event) ||
             forwarded_link_is_refused(link->node, &link->event))
        tunnel_close(tunnel);
    else
        link->accepted = true;
}

/* Returns whether there may be another. */
static bool deliver_frame(struct forwarded_link *link)
{
    struct codec codec = codec_decoder(byte_queue_slice(&link->arrived));
    uint32_t size;
    codec_u32(&codec, &size);
    if (size > FRAME_BYTES_MAX)
        forwarded_link_end(link);
    if (!link->up || codec.failed || size > codec.input.size)
        return false;
    const struct network_receiver *receiver = &link->node->forwarding.receiver;
    link->paused = !receiver->on_frame(receiver->context, link->event.peer, link->event.lane,
                                       (struct slice){codec.input.data, size});
    if (!link->paused)
        byte_queue_drop(&link->arrived, sizeof size + size);
    return !link->paused;
}

/* What came before the other end closed is still delivered. After a reset here, nothing is. */
static void step(struct tunnel *tunnel)
{
    struct forwarded_link *link = link_of(tunnel);
    if (link->accepted && !link->up)
        announce(link, LINK_UP);
    while (link->up && !link->paused && tunnel->closing == tunnel->ended && deliver_frame(link))
        continue;
    if (link->up && !link->paused)
        tunnel->taken = tunnel->received;
}

static void on_end(struct tunnel *tunnel)
{
    struct forwarded_link *link = link_of(tunnel);
    go_down(link);
    buffer_free(&link->arrived.buffer);
    free(link);
}

const struct tunnel_handler forwarded_link_handler = {on_message, step, on_end};
