#include "replication/node/relay.h"

#include "replication/node/node.h"

struct relay_end {
    struct tunnel tunnel;
    struct relay_end *other; /* NULL once that has ended. */
    size_t charged_bytes; /* To the client at either end. */
    node_id asker;
};

static struct relay_end *end_of(struct tunnel *tunnel)
{
    return CONTAINER_OF(tunnel, struct relay_end, tunnel);
}

/* What a node showed when its link came up. A client neither shows nor learns any of that. */
static struct buffer encode_peer(struct runtime *runtime, node_id asker, node_id id, enum lane lane)
{
    struct buffer bytes = {0};
    struct codec codec = codec_encoder(&bytes);
    if (!client_links_is_peer(asker)) {
        node_lap_code(&codec, &runtime->roster.numbers.laps[id]);
        storage_chain_code(&codec, &runtime->peers[id].chain[lane]);
    }
    return bytes;
}

static void charge(struct relay_end *end, size_t bytes)
{
    client_links_count_waiting(end->tunnel.runtime, end->asker,
                               (ssize_t)bytes - (ssize_t)end->charged_bytes);
    end->charged_bytes = bytes;
}

static void on_message(struct tunnel *tunnel, const struct message *message)
{
    const struct relay_end *end = end_of(tunnel);
    if (!end->other)
        return;
    if (message->forward.kind == FORWARD_BYTES) {
        tunnel_send(&end->other->tunnel, message->payload);
    } else if (tunnel->key.neighbor != end->asker) {
        struct buffer peer =
            encode_peer(tunnel->runtime, end->asker, tunnel->key.neighbor, tunnel->key.lane);
        tunnel_accept(&end->other->tunnel, buffer_slice(&peer));
        buffer_free(&peer);
    }
}

/* Bytes count as taken from one tunnel only when they have left by the other. */
static void step(struct tunnel *tunnel)
{
    struct relay_end *end = end_of(tunnel);
    charge(end, sizeof *end + tunnel->unsent.buffer.capacity);
    if (end->other && end->other->tunnel.taken < tunnel->sent) {
        end->other->tunnel.taken = tunnel->sent;
        tunnel_wake(&end->other->tunnel);
    }
}

static void on_end(struct tunnel *tunnel)
{
    struct relay_end *end = end_of(tunnel);
    charge(end, 0);
    if (end->other) {
        end->other->other = NULL;
        tunnel_close(&end->other->tunnel);
    }
    free(end);
}

static const struct tunnel_handler handler = {on_message, step, on_end};

/* So a client's mount holds at most one for each node. */
static void close_earlier(struct runtime *runtime, node_id client_peer, node_id target)
{
    MULTIMAP_FOREACH(entry, &runtime->tunnels.by_neighbor, client_peer) {
        struct relay_end *end = end_of(CONTAINER_OF(entry, struct tunnel, by_neighbor));
        if (end->other && end->other->tunnel.key.neighbor == target)
            tunnel_close(&end->tunnel);
    }
}

void relay_open(struct node *node, node_id from, const struct message *request)
{
    struct runtime *runtime = &node->runtime;
    node_id target = request->forward.target;
    struct buffer peer = encode_peer(runtime, from, from, message_lane(request->type));

    /* Who asks is known from the certificate of the link, and never taken from the request. */
    struct message onward = {
        .type = request->type, .forward = {.target = target}, .payload = buffer_slice(&peer)};
    const struct client_link *link = client_links_find(runtime, from);
    if (link) {
        onward.forward.client = link->client;
        onward.forward.certificate_expiry_s = link->certificate_expiry_s;
        close_earlier(runtime, from, target);
    } else {
        onward.forward.source = from;
    }

    struct relay_end *near = memory_zeroed(sizeof *near);
    struct relay_end *far = memory_zeroed(sizeof *far);
    *near = (struct relay_end){.other = far, .asker = from};
    *far = (struct relay_end){.other = near, .asker = from};
    tunnel_adopt(&near->tunnel, runtime, &handler, from, request);
    tunnel_open(&far->tunnel, runtime, &handler, target, onward);
    buffer_free(&peer);
}
